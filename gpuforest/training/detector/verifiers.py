"""Training a verifier on the candidates that the steps before it let through."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuforest.backend import Window
from gpuforest.core.arrays import Array, as_pairs
from gpuforest.core.progress import progress
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid
from gpuforest.detect.verifiers import MOVE_UNIT, Architecture, crop_features, verifier_network
from gpuforest.training.augmentation import compose, jitter
from gpuforest.training.descent import Learner
from gpuforest.training.detector.pictures import Portraits
from gpuforest.training.job import Arrays, Job

RATE, DECAY = 4e-3, 0.15
MOVE_WEIGHT = 0.15


class VerifierLearner(Learner):
    def convolve(
        self, name: str, maps: Array, width: int, window: Window, relu: bool = False, skip: Array | None = None
    ) -> Array:
        """Also those whose windows tile the maps: these are dense layers on blocks."""
        if window.stride == 1:
            return super().convolve(name, maps, width, window, relu, skip)
        blocks = self.backend.unfold(maps, *window)
        if self.tape:
            split = (*blocks.shape[:3], window.size, -1)
            self.tape.append(lambda gradient: gradient.reshape(split).swapaxes(2, 3).reshape(maps.shape))
        return self.dense(name, blocks, width, relu=relu)

    def flatten(self, maps: Array) -> Array:
        self.tape.append(lambda gradient: gradient.reshape(maps.shape))
        return super().flatten(maps)


@dataclass(frozen=True)
class Source:
    """Candidates, of which each batch takes `share`, by (F,) `weights`."""

    pyramid: Pyramid
    found: Candidates
    weights: np.ndarray
    share: int


def train_verifier(
    job: Job, architecture: Architecture, portraits: Portraits, faces: Source, others: Sequence[Source], steps: int
) -> Arrays:
    """Every batch is cropped afresh, a little off its candidates' similarities."""
    xp, upload, random = job.backend.xp, job.backend.upload, job.random("detector", architecture.name)
    learner, sources = VerifierLearner(job.backend, random), [faces, *(each for each in others if len(each.found))]
    draws = [
        random.choice(len(each.found), (steps, each.share), p=each.weights / each.weights.sum(dtype=np.float64))
        for each in sources
    ]
    labels = upload((np.arange(sum(each.share for each in sources)) < faces.share).astype(np.float32))
    for step in progress(range(steps), f"Network: {architecture.name}"):
        batch = [each.found[rows[step]] for each, rows in zip(sources, draws, strict=True)]
        similarities = [compose(found.similarities, jitter(random, len(found), 0.03, 0.05, 4)) for found in batch]
        seen = zip(sources, batch, similarities, strict=True)
        maps = xp.concatenate(
            [crop_features(architecture, each.pyramid, found.image_index, at) for each, found, at in seen]
        )
        outputs = verifier_network(learner, architecture, learner.centred(maps))
        moves = (portraits.similarities[batch[0].image_index] - similarities[0]) / (similarities[0][:, :1] * MOVE_UNIT)
        misses = outputs[: faces.share, 1:] - upload(as_pairs(moves).reshape(-1, 4))
        gradient = xp.zeros_like(outputs)
        gradient[:, 0] = job.backend.sigmoid(outputs[:, 0]) - labels
        gradient[: faces.share, 1:] = MOVE_WEIGHT * misses / xp.sqrt(misses * misses + 0.1)
        learner.backward(gradient)
        learner.update(step, steps, RATE, DECAY)
    return learner.export()
