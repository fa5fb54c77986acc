"""A model: a point scheme and a list of stages, and the calls that run faces through them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.backend import Backend, get_backend
from gpuforest.core.arrays import Array, as_complex, as_pairs, present, to_host
from gpuforest.core.errors import InputError, ModelFileError
from gpuforest.core.geometry import (
    affine_matrices,
    box_similarities,
    rounded_product,
    similarity_boxes,
    similarity_fitter,
)
from gpuforest.core.selection import Selection
from gpuforest.core.terms import RESEARCH_ONLY, terms_of
from gpuforest.detect import Candidates, Detector, bundled_detector, checked_detector
from gpuforest.faces import Faces
from gpuforest.faces.pose import pose_network_for
from gpuforest.io import inputs
from gpuforest.io.inputs import DEFAULT_MIN_SIZE, Images, checked_boxes
from gpuforest.io.model_files import read_model_file
from gpuforest.stages import FaceBatch, Stage, order_fault
from gpuforest.stages.files import BUNDLED, OPEN, OPEN_DETECTOR, PRETRAINED, blaming, read_stages, write_stages
from gpuforest.streaming.stream import stream
from gpuforest.video.tracking import Tracker

DEFAULT_MODEL = "accurate"
SAME_BOX = (1.0, 0.0, 0.0)


class Model:
    """Get one from `load` or `train`. It may be shared between threads.

    detection_box: the scale, and the x and y shift in box sizes, from its detector's boxes to boxes like those
    that the model was trained on. training: the settings and data that made it. own_detector: the arrays of a
    detector that it carries, in place of the default one.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        detection_box: Sequence[float] = SAME_BOX,
        training: Mapping[str, Any] | None = None,
        own_detector: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.stages, self.training, self.own_detector = list(stages), dict(training or {}), dict(own_detector or {})
        self.scheme, self.backend, self.mean_shape = stages[0].scheme, stages[0].backend, stages[0].mean_shape
        scale, x, y = self.detection_box = tuple(map(float, detection_box))
        self._from_detection = np.array([[scale, complex(x, y)], [0, 1]], np.complex128)
        self._fitter = similarity_fitter(self.mean_shape).astype(np.complex128)
        mask_sizes = [size for stage in stages if (size := stage.mask_size(stage.settings))]
        # One network may give both points and a mask, though nothing taught it where a face ends.
        self.has_masks = bool(mask_sizes) and bool(self.training.get("learnt_masks", True))
        self._mask_size = mask_sizes[-1] if mask_sizes else 0
        self._pose_network = pose_network_for(self.training.get("data", ()))
        self._faces = partial(Faces, self.scheme, pose_network=self._pose_network)
        self.chunk = self.backend.chunk(max(stage.face_bytes for stage in stages))
        """How many faces go through the stages together."""
        self.batch_size = int(np.clip(self.chunk, 32, 512))
        """How many images make a good call."""

    def __repr__(self) -> str:
        stages = " > ".join(stage.kind for stage in self.stages)
        return f"<Model: {len(self.scheme)} points, {stages}, on {self.backend.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built afresh, on the device of the same name."""
        return Model, (self.stages, self.detection_box, self.training, self.own_detector)

    @property
    def terms(self) -> str:
        """Whether its weights, or the detector that it uses, exclude commercial use. This is no legal advice."""
        return terms_of(self.training, bool(self.own_detector))

    @cached_property
    def face_detector(self) -> Detector:
        """The one that `predict` uses when it is given no boxes."""
        return (
            checked_detector(self.own_detector, self.backend) if self.own_detector else bundled_detector(self.backend)
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides the model's results."""
        digest = hashlib.sha256(repr((self.scheme, self.detection_box, self.has_masks, self._pose_network)).encode())
        for stage in self.stages:
            digest.update(repr(stage.settings).encode())
            for name in sorted(stage.arrays):
                digest.update(name.encode() + stage.arrays[name].tobytes())
        for name in sorted(self.own_detector):
            digest.update(name.encode() + self.own_detector[name].tobytes())
        return digest.hexdigest()

    def save(self, path: str | PathLike[str]) -> None:
        write_stages(Path(path), self.stages, self.detection_box, self.training, self.own_detector)

    def predict(
        self,
        images: Any,
        boxes: Any = None,
        *,
        color: str = "rgb",
        detector: Callable[[Any], Any] | None = None,
        min_size: float = DEFAULT_MIN_SIZE,
        min_score: float | None = None,
        max_faces: int | None = None,
        rolls: str = "auto",
    ) -> Faces:
        """The faces in one image or a sequence of them: paths, or arrays in the channel order `color`.

        boxes: for each image, (k, 4) x0, y0, x1, y1. Each gives exactly one face, in order.
        detector: without boxes, a function from an RGB image to its (k, 4) boxes, in place of the bundled one.
        min_size: the smallest face, in pixels, that the bundled detector looks for.
        min_score, max_faces: keep, of each image's faces, those that score at least so much, and the surest so many.
        rolls: the bundled detector looks for sideways and upside-down faces where it is sure of no upright one
        ("auto"), always ("all") or never ("upright").
        """
        if boxes is not None and detector is not None:
            raise InputError("give boxes or a detector, not both")
        selection = Selection(min_score, max_faces)

        def fit(group: Images, names: Callable[[int], str], given: Any) -> Faces:
            if given is None and detector is None:
                return self._fit_found(group, self.face_detector(group, min_size, rolls), selection)
            if detector is not None:
                given = [detector(to_host(group[index])) for index in range(len(group))]
            image_index, rows = inputs.face_rows(group, given, (4,), checked_boxes, names)
            faces = self._fit(group, image_index, box_similarities(rows, group.xp), rows)
            if selection == Selection():
                return faces
            return faces[group.hold(selection.rows(to_host(image_index), to_host(faces.scores)))]

        return self._over_images(images, boxes, "boxes", color, fit)

    def refine(self, images: Any, points: Any, *, color: str = "rgb") -> Faces:
        """As `predict`, but from points near each face's own: for each image, (k, L, 2).

        Only their position, size and roll are used, so errors do not build up when a result is fed back.
        """
        count = len(self.scheme)

        def fit(group: Images, names: Callable[[int], str], given: Any) -> Faces:
            def check(values: Any, name: str) -> np.ndarray:
                return inputs.checked_points(values, count, name)

            image_index, rows = inputs.face_rows(group, given, (count, 2), check, names)
            similarities = rounded_product(as_complex(rows), group.hold(self._fitter))
            return self._fit(group, image_index, similarities, None)

        return self._over_images(images, points, "points", color, fit)

    def stream(self, images: Iterable[Any], boxes: Iterable[Any] | None = None, **options: Any) -> Iterator[Faces]:
        """One `Faces` for each image of any iterable, in order and in bounded memory."""
        return stream(self, images, boxes, **options)

    def tracker(self, **options: Any) -> Tracker:
        """Follows faces through one video: call its `update` with each frame."""
        return Tracker(self, **options)

    def _fit_found(self, images: Images, found: Candidates, selection: Selection) -> Faces:
        similarities = rounded_product(found.similarities, self._from_detection)
        faces = self._fit(
            images, *map(images.hold, (found.image_index, similarities, similarity_boxes(found.similarities)))
        )
        scores = to_host(faces.scores)
        real = self.face_detector.confirmed(found, scores)
        rows = real[selection.rows(found.image_index[real], scores[real])]
        return faces if np.array_equal(rows, np.arange(len(faces))) else faces[images.hold(rows)]

    def _over_images(self, images: Any, given: Any, what: str, color: str, fit: Callable[..., Faces]) -> Faces:
        with self.backend.active():
            images, given = inputs.borrowed(images, self.backend), inputs.borrowed(given, self.backend)
            stack = inputs.as_stack(images, color, self.backend)
            if inputs.is_one_image(images):
                images, given = [images], inputs.for_one_image(given, 2 if what == "boxes" else 3)
            elif stack is None:
                images = inputs.as_list(images, "images")
            if given is not None:
                given = given if hasattr(given, "shape") else inputs.as_list(given, what)
                if len(given) != len(images):
                    raise InputError(f"there are {len(images)} images, but {what} for {len(given)}")
            parts = []
            for first, group in [(0, stack)] if stack is not None else inputs.image_groups(images, color, self.backend):

                def names(index: int, first: int = first) -> str:
                    return inputs.image_name(images[first + index], first + index)

                faces = fit(group, names, None if given is None else given[first : first + len(group)])
                parts.append(replace(faces, image_index=faces.image_index + first) if first else faces)
            joined = Faces.concatenate(parts)
        return _handed_over(joined, self.backend)

    def _fit(self, images: Images, image_index: Array, similarities: Array, boxes: Array | None) -> Faces:
        """Run the stages on a chunk of faces at a time. The arguments are where `images` holds its arrays."""
        xp, sizes = self.backend.xp, images.sizes()[image_index]

        def fit(rows: slice) -> Faces:
            faces = FaceBatch(
                images.views_around(image_index[rows], similarities[rows]), images.send(similarities[rows])
            )
            for stage in self.stages:
                stage.apply(faces)
            given = None if boxes is None else images.send(boxes[rows])
            return self._result(faces, images.send(image_index[rows]), images.send(sizes[rows]), given)

        if not len(similarities):
            return self._no_faces(images.xp)
        # An even number of equal chunks keeps two cores busy to the end.
        count = (
            1
            if len(similarities) <= self.chunk
            else min(2 * -(-len(similarities) // (2 * self.chunk)), len(similarities))
        )
        chunks = [slice(*ends) for ends in pairwise(len(similarities) * part // count for part in range(count + 1))]
        faces = Faces.concatenate(self.backend.map(fit, chunks), xp)
        return faces if images.xp is xp else faces.to_host()

    def _result(self, faces: FaceBatch, image_index: Array, sizes: Array, boxes: Array | None) -> Faces:
        xp, points = self.backend.xp, as_pairs(present(faces.points))
        scores = faces.rough_scores if faces.fit_logits is None else self.backend.sigmoid(faces.fit_logits).prod(axis=1)
        boxes = similarity_boxes(faces.similarities, xp) if boxes is None else boxes
        if faces.mask is None or not self.has_masks:
            return self._faces(image_index, sizes, boxes, present(scores), points)
        inside = (points >= -0.5) & (points <= sizes[:, None, ::-1].astype(np.float32) - 0.5)
        visibility = present(faces.visibility) * (inside[..., 0] & inside[..., 1])
        masks = faces.mask.values
        if masks.dtype != np.uint8:
            masks = self.backend.to_bytes(masks)
        matrices = affine_matrices(faces.mask.transforms, xp)
        return self._faces(image_index, sizes, boxes, present(scores), points, visibility, masks, matrices)

    def _no_faces(self, xp: Any) -> Faces:
        count = len(self.scheme)
        layouts: list[tuple[tuple[int, ...], type]] = [((), np.int64), ((2,), np.int64), ((4,), np.float32)]
        layouts += [((), np.float32), ((count, 2), np.float32)]
        if self.has_masks:
            layouts += [((count,), np.float32), ((self._mask_size,) * 2, np.uint8), ((2, 3), np.float32)]
        return self._faces(*(xp.zeros((0, *shape), dtype) for shape, dtype in layouts))


def _handed_over(faces: Faces, backend: Backend) -> Faces:
    """A result that the caller may use on its own stream."""
    if isinstance(faces.points, np.ndarray):
        return faces
    return replace(faces, **{field.name: backend.hand_over(getattr(faces, field.name)) for field in fields(faces)})


def load(model: str | PathLike[str] = DEFAULT_MODEL, device: str = "auto") -> Model:
    """A bundled model ("accurate", "fast", "points", "open") or a model file, on "auto", "cpu", "cuda" or "cuda:N"."""
    backend = get_backend(device)
    if isinstance(model, str) and model in BUNDLED:
        parts = [read_stages(PRETRAINED / f"{part}.npz", backend) for part in BUNDLED[model]]
        training = parts[-1].header["training"] | {RESEARCH_ONLY: model != OPEN}
        detector = read_model_file(PRETRAINED / f"{OPEN_DETECTOR}.npz")[1] if model == OPEN else None
        return Model([stage for part in parts for stage in part.stages], SAME_BOX, training, detector)
    path = Path(model)
    if not path.exists():
        raise ModelFileError(f"there is no model file {path}; the bundled models are {', '.join(BUNDLED)}")
    stages, header, detector = read_stages(path, backend)
    with blaming(path):
        if fault := order_fault([(stage.kind, stage.settings) for stage in stages]):
            raise ModelFileError(f"its stages: {fault}")
        loaded = Model(stages, header["detection_box"], header["training"], detector)
        # The stages have checked all that a kernel indexes with. This finds layers that do not fit together.
        loaded.predict(np.zeros((8, 8, 3), np.uint8), boxes=[[0, 0, 8, 8]])
        if detector:
            loaded.predict(np.zeros((8, 8, 3), np.uint8))
    return loaded
