"""What the detector learns from: single faces with their surroundings, and whole photos whose faces are known."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from gpuforest.core.geometry import to_image
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid
from gpuforest.detect.verifiers import Verifier
from gpuforest.training.augmentation import compose

CROWDS = "wider"  # The folder of whole photos with every face boxed.
KEPT_FACE, KEPT_SPAN = 56, 2.8  # Pixels, and faces of surroundings.
SMALLEST_FACE = 11  # Pixels. A smaller one would teach the detector to find blobs.
TIGHT_PHOTO = 1.6  # In faces.
PROFILE_WEIGHT = 4
HARD_WEIGHT, HARD_SCORE, HARD_SPREAD = 4, 5.0, 1.5  # What a face gains as its log-odds fall past this score.


@dataclass(frozen=True)
class Face:
    """points: (L,), and similarity: (2,), in the pixels of `image`. If not `posed`, they come from a box alone.

    crowded: whether other faces are likely near it.
    """

    image: np.ndarray
    points: np.ndarray
    similarity: np.ndarray
    posed: bool
    source: str

    @property
    def crowded(self) -> bool:
        return self.source == CROWDS

    @property
    def tight(self) -> bool:
        """Whether its photo shows little around it."""
        return min(self.image.shape[:2]) < TIGHT_PHOTO * abs(self.similarity[0])


@dataclass(frozen=True)
class Photo:
    """faces: the (K, 2) similarities of all its faces, but for those within the (J, 4) `ignored` boxes."""

    image: np.ndarray
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.complex64))
    ignored: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.float32))


@dataclass(frozen=True)
class DetectorData:
    """`probabilities` are those of drawing each face."""

    faces: list[Face]
    probabilities: np.ndarray
    photos: list[Photo]

    @classmethod
    def of(
        cls, faces: Iterable[Face], photos: list[Photo], mean_shape: np.ndarray, shares: Mapping[str, float]
    ) -> "DetectorData":
        """shares: of each source of faces."""
        small = [*map(_cut, faces)]
        return cls(small, _probabilities(small, mean_shape, shares), photos)


def with_hard_faces_first(data: DetectorData, verifiers: Sequence[Verifier]) -> DetectorData:
    """Faces that the networks doubt as they were photographed, most of them profiles, are drawn more often."""
    pyramid = Pyramid.of(verifiers[0].backend, [face.image for face in data.faces])
    similarities = np.array([face.similarity for face in data.faces], np.complex64)
    found = Candidates(np.arange(len(pyramid)), similarities, np.zeros(len(pyramid), np.float32))
    for verifier in verifiers:
        found = verifier(pyramid, found)
    weights = data.probabilities * (1 + HARD_WEIGHT / (1 + np.exp((found.scores - HARD_SCORE) / HARD_SPREAD)))
    return replace(data, probabilities=weights / weights.sum())


def _cut(face: Face) -> Face:
    size, centre = abs(face.similarity[0]), np.array([face.similarity[1].real, face.similarity[1].imag])
    limits = np.array(face.image.shape[1::-1])
    x0, y0 = corner = np.clip(centre - KEPT_SPAN / 2 * size, 0, limits - 1).astype(int)
    x1, y1 = np.clip(centre + KEPT_SPAN / 2 * size + 1, corner + 1, limits).astype(int)
    scale = max(min(KEPT_FACE / size, 1.0), 1 / min(x1 - x0, y1 - y0))
    image = cv2.resize(face.image[y0:y1, x0:x1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    moved = np.array([[scale, (0.5 + 0.5j - complex(x0, y0)) * scale - (0.5 + 0.5j)]], np.complex64)
    return replace(
        face, image=image, points=to_image(moved, face.points)[0], similarity=compose(moved, face.similarity[None])[0]
    )


def _probabilities(faces: Sequence[Face], mean_shape: np.ndarray, shares: Mapping[str, float]) -> np.ndarray:
    """Each set has its share. Within it, turned faces are rare and so weigh more, and tiny ones less."""
    oddness = np.array([np.abs((f.points - f.similarity[1]) / f.similarity[0] - mean_shape).mean() for f in faces])
    posed = np.array([face.posed for face in faces])
    # The faces that no model was sure of are the hard ones.
    weights = np.where(posed, np.clip((oddness / np.median(oddness[posed])) ** 1.2, 1, PROFILE_WEIGHT), 2.0)
    weights *= np.minimum([abs(face.similarity[0]) / (2.5 * SMALLEST_FACE) for face in faces], 1) ** 1.5
    sources = np.array([face.source for face in faces])
    for source in set(sources):
        weights[sources == source] *= shares[source] / weights[sources == source].sum()
    return weights / weights.sum()
