"""Training a verifier on the candidates that the steps before it let through, most of all on those that fool it."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gpuforest.backend import get_backend
from gpuforest.core.arrays import as_pairs, to_host
from gpuforest.core.settings import DescentSettings
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.cascade import QUARTER_TURNS
from gpuforest.detect.pyramid import Pyramid
from gpuforest.detect.verifiers import MOVE_UNIT, Architecture, Verifier
from gpuforest.nets.layers import centred
from gpuforest.nets.ranges import RangeObserver
from gpuforest.nets.weights import dequantise, quantise
from gpuforest.training.augmentation import compose, jitter
from gpuforest.training.detector.portraits import Portraits, cut_off
from gpuforest.training.detector.scenes import Scenes
from gpuforest.training.job import Arrays, Job
from gpuforest.training.occluders import Random
from gpuforest.training.torch_descent import Batch, TorchLoop

logger = logging.getLogger(__name__)

MOVE_WEIGHT, UNPOSED_WEIGHT = 0.12, 0.3
FACE_SHARE, TURNED_SHARE, DETAIL_SHARE = 0.44, 0.06, 0.08  # Of a batch. The rest comes from the scenes.
CHECKING_BATCHES, CALIBRATION_BATCHES = 16, 2


@dataclass(frozen=True)
class Lot:
    """Fresh pictures, and the candidates in them."""

    portraits: Portraits
    in_portraits: Candidates
    scenes: Scenes
    in_scenes: Candidates

    def through(self, verifier: Verifier, least: float) -> "Lot":
        """With the candidates that score over `least`, as the verifier corrects them."""
        in_portraits, in_scenes = (
            verifier(self.portraits.pyramid, self.in_portraits),
            verifier(self.scenes.pyramid, self.in_scenes),
        )
        return replace(
            self, in_portraits=in_portraits[in_portraits.scores > least], in_scenes=in_scenes[in_scenes.scores > least]
        )


@dataclass(frozen=True)
class Schedule:
    """A network takes `steps` batches of `batch` candidates from each of `lots`, of so many portraits and scenes.

    by_height: whether it learns to size a face by its height, so that a profile's box holds all of it.
    """

    lots: int
    steps: int
    batch: int
    portraits: int
    scenes: int
    by_height: bool
    rate: float = 4e-3


class VerifierTrainer(TorchLoop):
    """`lot_at` makes the lot of each number, and `checking` is one of held-out pictures."""

    def __init__(
        self, job: Job, architecture: Architecture, schedule: Schedule, lot_at: Callable[[int], Lot], checking: Lot
    ) -> None:
        self.name, self.architecture, self.schedule = architecture.chain.name, architecture, schedule
        steps = schedule.lots * schedule.steps
        settings = DescentSettings(
            optimiser="muon", rate=schedule.rate, batch=schedule.batch, epochs=0, max_steps=steps
        )
        super().__init__(job, settings, steps)
        self.lot_at, self.cpu = lot_at, get_backend("cpu")
        self.checks = list(self._draw(checking, None, CHECKING_BATCHES, job.random(self.name, "check")))

    def start_from(self, other: Architecture, arrays: Arrays) -> None:
        """Take the stored weights of a network of the same shape."""
        self._check(self.checks[:1])  # Layers make their weights on first use.
        self.ops.adopt({name.replace(other.chain.name, self.name): each for name, each in dequantise(arrays).items()})
        with self.ops.measuring_norms():
            self._check(self.checks[:1])

    def checking_batches(self) -> list[Batch]:
        return self.checks

    def batches(self, first: int) -> Iterator[Batch]:
        steps = self.schedule.steps
        for number in range(first // steps, self.schedule.lots):
            done = max(first - number * steps, 0)
            if number and not done:  # Checkpoints keep it, so that a resumed run draws the same batches.
                self.state["miner"] = {name: torch.from_numpy(array) for name, array in self.stored().items()}
            arrays = {name: values.numpy() for name, values in self.state.get("miner", {}).items()}
            miner = Verifier(self.job.backend, self.architecture, arrays) if arrays else None
            drawn = self._draw(self.lot_at(number), miner, steps, self.job.random(self.name, number))
            yield from (self.on_device(batch) for step, batch in enumerate(drawn) if step >= done)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self.architecture.chain.forward(self.ops, centred(batch["patches"].float())).float()
        misses = ((outputs[:, 1:] - batch["moves"]).square() + 0.05).sqrt() * batch["weights"]
        return {
            "face": functional.binary_cross_entropy_with_logits(outputs[:, 0], batch["labels"]),
            "moves": MOVE_WEIGHT * misses.sum(1).mean(),
        }

    def stored(self) -> Arrays:
        """The network as it is now, in 8 bits."""
        weights = self.ops.export()
        observer = RangeObserver(self.cpu, weights)
        for batch in self.checks[:CALIBRATION_BATCHES]:
            self.architecture.chain.trunk(observer, centred(batch["patches"].numpy().astype(np.float32)))
        return quantise(weights | observer.ranges())

    def _draw(self, lot: Lot, miner: Verifier | None, steps: int, random: Random) -> Iterator[Batch]:
        """A candidate is drawn more often the worse the `miner` does on it, or else the step before."""
        portraits, scenes, size = lot.portraits, lot.scenes, self.schedule.batch
        faces = lot.in_portraits[portraits.on_face(lot.in_portraits)]
        turned = faces[np.arange(0, len(faces), 3)]
        turned.similarities[:, 0] *= random.choice(QUARTER_TURNS[1:], len(turned))
        groups = [
            (portraits.pyramid, faces, FACE_SHARE),
            (portraits.pyramid, turned[np.abs(np.angle(portraits.offsets(turned)[:, 0], deg=True)) > 80], TURNED_SHARE),
            (portraits.pyramid, lot.in_portraits[portraits.on_detail(lot.in_portraits)], DETAIL_SHARE),
            (scenes.pyramid, scenes.false_alarms(lot.in_scenes), 1 - FACE_SHARE - TURNED_SHARE - DETAIL_SHARE),
        ]
        logger.debug("%s: %s candidates", self.name, [len(found) for _, found, _ in groups])
        draws = []
        for pyramid, found, share in (group for group in groups if len(group[1])):
            scores = (miner(pyramid, found) if miner else found).scores
            if found is faces:
                weights = (_ranks(-scores) + len(found) / 20) ** -0.5 / np.bincount(found.image_index)[
                    found.image_index
                ]
            else:
                weights = 1 / (_ranks(scores) + len(found) / 150)
            rows = random.choice(len(found), (steps, max(round(share * size), 1)), p=weights / weights.sum())
            draws.append((pyramid, found, rows))
        for step in range(steps):
            parts = [
                self._examples(pyramid, found[rows[step]], portraits if found is faces else None, random)
                for pyramid, found, rows in draws
            ]
            yield {name: torch.from_numpy(np.concatenate([part[name] for part in parts])) for name in parts[0]}

    def _examples(self, pyramid: Pyramid, found: Candidates, portraits: Portraits | None, random: Random) -> Arrays:
        """Crops a little off the candidates, half of them mirrored. They are faces if their `portraits` are given."""
        crop, count = self.architecture.crop, len(found)
        seen = compose(found.similarities, jitter(random, count, 0.035, 0.06, 5))
        if portraits:
            truth = portraits.similarities[found.image_index]
            truth[:, 0] *= portraits.tallness[found.image_index] if self.schedule.by_height else 1
        located = pyramid.locate(found.image_index, seen @ crop.matrix())
        crops = to_host(self.job.backend.crop(*located, crop.size, crop.size, 3))
        moves, weights = np.zeros((count, 2), np.complex64), np.zeros((count, 4), np.float32)
        if portraits:
            moves[:] = (truth - seen) / (seen[:, :1] * MOVE_UNIT)
            weights[:] = np.where(portraits.posed[found.image_index, None], 1, UNPOSED_WEIGHT)
        else:  # As the portraits are, or an edge would be a sign of a face.
            for planes in crops:
                planes[:] = cut_off(planes.transpose(1, 2, 0), np.array([crop.face, crop.centre]), random).transpose(
                    2, 0, 1
                )
        half = count // 2
        crops[:half], moves[:half] = crops[:half, ..., ::-1], moves[:half].conj() * np.array([1, -1])
        return {
            "patches": self.cpu.patches(crops),
            "labels": np.full(count, portraits is not None, np.float32),
            "moves": as_pairs(moves).reshape(-1, 4),
            "weights": weights,
        }


def _ranks(scores: np.ndarray) -> np.ndarray:
    """0 for the highest."""
    return np.argsort(np.argsort(-scores, kind="stable"))
