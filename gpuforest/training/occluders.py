"""Things to paste over faces: the user's cut-outs, real occluders lifted from masked faces, and drawn shapes.

Each is an RGBA picture with premultiplied colour, and a 2x3 matrix from its pixels to face units.
"""

import cmath
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from gpuforest.core.arrays import as_pairs
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import Crop, affine_matrices, to_face
from gpuforest.core.schemes import Scheme
from gpuforest.training.corpus import Corpus, TrainingSample
from gpuforest.training.shapes import draw_outline, outline_growth

Random = np.random.Generator
CUT_OUT_SIZE = 112
LIFTED = Crop(112, 64, 0.1)
DRAWN_SIZE = 64
FACE_MASK = Crop(112, 70)
# White, blue, green, black, pink and beige. The last two are easily taken for skin.
CLOTH_COLOURS = np.array(
    [[225, 225, 228], [150, 195, 220], [140, 200, 190], [25, 25, 30], [225, 175, 180], [205, 175, 150]]
)
MOST_LIFTED = 1500
MASK_EMPHASIS = 3  # Nothing else hides so much of so many faces.
LOOSE_SHARE = 0.65  # Of the drawn masks. If all hugged the jaw, a model would take the edge of any mask for it.


@dataclass(frozen=True)
class Occluder:
    """`centre` and `across` (the picture's x axis, at its full width) are in face units."""

    picture: np.ndarray
    centre: complex
    across: complex
    tallness: float = 1.0
    flipped: bool = False
    skin: bool = False
    grey: bool = False

    def matrix(self, similarity: np.ndarray) -> np.ndarray:
        height, width = self.picture.shape[:2]
        step = similarity[0] * self.across / width
        right, down = -step if self.flipped else step, 1j * step * self.tallness
        origin = similarity[0] * self.centre + similarity[1] - right * (width - 1) / 2 - down * (height - 1) / 2
        return np.array([[right.real, down.real, origin.real], [right.imag, down.imag, origin.imag]])


def premultiplied(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.dstack([colour, alpha]), cv2.COLOR_RGBA2mRGBA)


def _scatter(random: Random, spread: float) -> complex:
    return complex(*random.normal(0, spread, 2))


def _turned(random: Random, degrees: float) -> complex:
    return cmath.exp(1j * np.radians(random.normal(0, degrees)))


def read_cut_outs(folder: Path) -> dict[str, list[np.ndarray]]:
    """The pictures with transparency below `folder`, by the name of the folder that each is in."""
    kinds = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in (".png", ".webp", ".tif", ".tiff") and not path.name.startswith("."):
            try:
                with Image.open(path) as image:
                    picture = image.convert("RGBA")
            except OSError as error:
                raise InputError(f"cannot read the occluder {path}: {error}") from error
            if not picture.getbbox():
                raise InputError(f"the occluder {path} is wholly transparent")
            picture = picture.crop(picture.getbbox()).convert("RGBa")
            picture.thumbnail((CUT_OUT_SIZE, CUT_OUT_SIZE))
            kinds[path.parent.name.lower()].append(np.asarray(picture))
    if not kinds:
        raise InputError(f"there are no PNG, WebP or TIFF cut-outs in {folder}")
    return dict(kinds)


def _lift(face: TrainingSample, growth: float) -> Occluder | None:
    """Whatever covers a masked face (hair, a hat, a hand), with some of its surroundings."""
    if face.mask is None or face.guessed_mask:  # What a model leaves out may be a beard or a shadow.
        return None
    if min(face.mask.shape) < 1.5 * abs(face.similarity[0]):  # A tight photo shows too little of it.
        return None
    transform = face.similarity[None] @ LIFTED.matrix()
    warp = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REPLICATE}
    image, mask = (
        cv2.warpAffine(layer, affine_matrices(transform)[0], (LIFTED.size, LIFTED.size), **warp)  # type: ignore[call-overload]
        for layer in (face.image, face.mask)
    )
    outline = draw_outline(to_face(transform, face.points)[0], LIFTED.size, 0.85 * growth, -0.2j * LIFTED.face)
    covered = cv2.morphologyEx(((outline > 0) & (mask < 128)).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    if covered.sum() < 0.05 * LIFTED.face**2:
        return None
    near = np.clip((0.36 * LIFTED.face - cv2.distanceTransform(1 - covered, cv2.DIST_L2, 3)) / 5, 0, 1)
    picture = premultiplied(image, (near * (255 - mask)).astype(np.uint8))
    return Occluder(picture, -1j * LIFTED.lift, LIFTED.size / LIFTED.face, grey=np.ptp(image, axis=2).max() < 8)


class Occluders:
    """Draws an occluder, and a place for it, for a face."""

    def __init__(self, corpus: Corpus, cut_outs: dict[str, list[np.ndarray]]) -> None:
        self.scheme: Scheme = corpus.scheme
        self.cut_outs = cut_outs
        self.textures = [face.image for face in corpus.training]
        growth = outline_growth(corpus.mean_shape)
        lifted: dict[int, list[Occluder]] = defaultdict(list)
        for face in corpus.training:
            if len(lifted[face.source]) < MOST_LIFTED and (found := _lift(face, growth)):
                lifted[face.source].append(found)
        self.lifted = [group for group in lifted.values() if group]
        sources: list[tuple[Callable[[np.ndarray, Random], Occluder], float]] = [
            (self._cut_out, 0.48 * bool(cut_outs)),
            (self._lifted, 0.22 * bool(self.lifted)),
            (self._drawn_shape, 0.12),
            (self._drawn_face_mask, 0.18),
        ]
        self.sources = [source for source, _ in sources]
        self.source_bounds = np.cumsum([share for _, share in sources])
        self.kind_bounds = np.cumsum(
            [len(pictures) ** 0.5 * (MASK_EMPHASIS if "mask" in kind else 1) for kind, pictures in cut_outs.items()]
        )

    def draw(self, shape: np.ndarray, random: Random) -> Occluder:
        """`shape` is the face's points in face units."""
        return self.sources[_pick(self.source_bounds, random)](shape, random)

    def _middle(self, shape: np.ndarray, regions: tuple[str, ...], otherwise: complex) -> complex:
        points = [index for region in regions for index in self.scheme.regions.get(region, ())]
        return shape[points].mean() if points else otherwise

    def _cut_out(self, shape: np.ndarray, random: Random) -> Occluder:
        kind, pictures = list(self.cut_outs.items())[_pick(self.kind_bounds, random)]
        picture, flipped = pictures[random.integers(len(pictures))], random.random() < 0.5
        aspect = picture.shape[0] / picture.shape[1]
        if "glasses" in kind:
            centre = self._middle(shape, ("left_eye", "right_eye"), -0.25j) + 0.03j + _scatter(random, 0.015)
            across = random.uniform(0.85, 1.1) * _turned(random, 3)
            return Occluder(picture, centre, across, random.uniform(0.8, 1.15), flipped)
        if "mask" in kind or "scarf" in kind or "scarves" in kind:
            width, height = random.uniform(0.95, 1.55), random.uniform(0.6, 1.05)
            top = self._middle(shape, ("mouth",), 0.25j) - 1j * random.uniform(0, 0.45)
            centre = 0.6 * top.real + 1j * (top.imag + height / 2)
            return Occluder(picture, centre, width * _turned(random, 6), height / width / aspect, flipped)
        if kind in ("hair", "hats"):  # Its lower edge hangs over the forehead, or over one side of the face.
            across = random.uniform(1.1, 1.5) * _turned(random, 45 if kind == "hair" else 10)
            edge = random.uniform(-0.45, -0.05) if kind == "hair" else random.uniform(-0.55, -0.22)
            centre = 1j * (edge * across / abs(across) - aspect * across / 2)
            return Occluder(picture, centre, across, flipped=flipped)
        across = random.uniform(0.55, 1.35) / max(aspect, 1) * _turned(random, 70)
        centre = cmath.rect(random.uniform(0.1, 0.7), random.uniform(0, 2 * np.pi)) + 0.15j
        return Occluder(picture, centre, across, random.uniform(0.85, 1.2), flipped, skin="hand" in kind)

    def _lifted(self, shape: np.ndarray, random: Random) -> Occluder:
        group = self.lifted[random.integers(len(self.lifted))]
        found = group[random.integers(len(group))]
        centre = found.centre + _scatter(random, 0.07) + 1j * random.uniform(0, 0.2)
        across = found.across * random.uniform(0.9, 1.2) * _turned(random, 14)
        return Occluder(found.picture, centre, across, flipped=random.random() < 0.5, grey=found.grey)

    def _texture(self, random: Random, plain: float) -> np.ndarray:
        """A corner of some training photo, or with probability `plain` one colour with a trace of it."""
        photo = self.textures[random.integers(len(self.textures))]
        height, width = (max(int(side * random.uniform(0.15, 0.35)), 1) for side in photo.shape[:2])
        corner = photo[:: random.choice((-1, 1)), :: random.choice((-1, 1))][:height, :width]
        texture = cv2.resize(np.ascontiguousarray(corner), (DRAWN_SIZE, DRAWN_SIZE))
        if random.random() >= plain:
            return texture
        trace = random.uniform(0, 0.3)
        colour = random.uniform(0, 255) + random.normal(0, 30, 3)
        return cv2.transform(texture, np.c_[trace * np.eye(3), (1 - trace) * colour])

    def _drawn_shape(self, shape: np.ndarray, random: Random) -> Occluder:
        alpha = np.zeros((DRAWN_SIZE, DRAWN_SIZE), np.uint8)
        form = random.integers(4)
        if form == 0:  # Strands, fingers or bars.
            for _ in range(random.integers(1, 6)):
                start, end = random.integers(4, DRAWN_SIZE - 4, 2).tolist()
                cv2.line(alpha, (start, 3), (end, DRAWN_SIZE - 4), 255, int(random.integers(2, 8)), cv2.LINE_AA)
        else:
            corners = (4, 24, int(random.integers(3, 10)))[form - 1]
            radii = random.uniform(0.5 if form == 3 else 0.97, 1, corners) * (DRAWN_SIZE / 2 - 1)
            rim = radii * np.exp(2j * np.pi * (np.arange(corners) + 0.5) / corners) + DRAWN_SIZE / 2 * (1 + 1j)
            cv2.fillPoly(alpha, [np.c_[rim.real, rim.imag].astype(np.int32)], 255, cv2.LINE_AA)
        centre = cmath.rect(random.uniform(0.05, 0.7), random.uniform(0, 2 * np.pi))
        across = random.uniform(0.35, 1.1) * _turned(random, 60)
        return Occluder(premultiplied(self._texture(random, 0.3), alpha), centre, across, random.uniform(0.5, 1.8))

    def _drawn_face_mask(self, shape: np.ndarray, random: Random) -> Occluder:
        """Cloth from the nose down, which follows the jaw, with pleats, shading and straps."""
        crop, size = FACE_MASK, FACE_MASK.size
        nose = self._middle(shape, ("nose",), 0j) - 1j * random.uniform(-0.1, 0.2)
        edge = nose.imag + random.uniform(0.02, 0.2)
        lower = shape[shape.imag > edge] * random.uniform(0.98, 1.12)
        sides = np.array([shape.real.min(), shape.real.max()]) * random.uniform(0.8, 1.03) + 1j * edge
        corners = np.array([nose - 0.05, nose + 0.05, *sides, *lower, nose + 0.5j])
        alpha = draw_outline(crop.to_pixels(corners), size)
        for side in sides if random.random() < 0.6 else ():
            ear = complex(np.sign(side.real) * (abs(side.real) + 0.12), edge - random.uniform(0.05, 0.2))
            cv2.polylines(alpha, [as_pairs(crop.to_pixels(np.array([side, ear]))).astype(np.int32)], False, 255)
        cloth = self._texture(random, 0.85)
        if random.random() < 0.6:
            colour = CLOTH_COLOURS[random.integers(len(CLOTH_COLOURS))] + random.normal(0, 10, 3)
            cloth = cv2.transform(cloth, np.c_[np.full((3, 3), 0.02), colour])
        sideways, down = np.linspace(-0.8, 0.8, size, dtype=np.float32) - nose.real, np.arange(size)[:, None]
        folds = (down + random.uniform(-40, 20) * sideways**2) * random.uniform(0.06, 0.2) + random.random()
        light = (
            1
            - random.uniform(0, 0.22) * (folds % 1) ** 2
            - random.uniform(0, 0.7) * (sideways - random.normal(0, 0.1)) ** 2
        )
        shading = cv2.cvtColor(cv2.convertScaleAbs(np.maximum(light, 0), alpha=255), cv2.COLOR_GRAY2RGB)
        cloth = cv2.multiply(cv2.resize(cloth, (size, size)), shading, scale=1 / 255)
        picture, across = premultiplied(cloth, alpha), complex(size / crop.face)
        if random.random() >= LOOSE_SHARE:
            return Occluder(picture, 0j, across)
        across *= random.uniform(0.95, 1.35) * _turned(random, 7)
        return Occluder(picture, _scatter(random, 0.05) - 0.02j, across, random.uniform(0.8, 1.1))


def _pick(bounds: np.ndarray, random: Random) -> int:
    return int(np.searchsorted(bounds, random.random() * bounds[-1], side="right"))
