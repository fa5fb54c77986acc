"""Random arguments for each kernel, and the sizes at which the tests try them.

`python -m tests.backend.cases` runs them all on the emulator, for AddressSanitizer to watch.
"""

import sys
from dataclasses import dataclass

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend import get_backend
from gpuforest.backend.base import Cascades
from gpuforest.core.arrays import as_complex, to_host
from tests.harness import standin

WILD = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**22) - 1, -1e-20], np.float32)
LAYOUTS = {
    "rgb": lambda image: image,
    "bgr": lambda image: image[..., ::-1],
    "grey": lambda image: np.broadcast_to(image[..., 0].copy()[..., None], image.shape),
    "rgba": lambda image: np.dstack([image, image[..., :1]])[..., :3],
    "planar": lambda image: image.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "upside_down": lambda image: image[::-1, ::-1],
    "transposed": lambda image: image.transpose(1, 0, 2).copy().transpose(1, 0, 2),
}


def noise(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def pictures(rng, *shape):
    """Each image has its own contrast, from nearly flat to all black and white."""
    contrast = rng.permutation(np.resize([10, 3000, 40, 1], shape[0])).reshape(-1, 1, 1, 1)
    return np.clip(128 + contrast * rng.normal(size=shape), 0, 255).astype(np.uint8)


def _floats(rng, low, high, shape, wild):
    values = rng.uniform(low, high, shape).astype(np.float32)
    values = np.where(rng.random(shape) < 0.2, values.round(), values)
    return np.where(rng.random(shape) < 0.4 * wild, rng.choice(WILD, shape), values)


def crop(rng, faces=3, height=9, width=11, channels=3, step=1.0, layout="rgb", wild=False):
    photos = [LAYOUTS[layout](noise(rng, 70 + index, 90, 3)) for index in range(2)]
    windows = np.hstack([rng.integers(0, 8, (faces, 2)), rng.integers(50, 70, (faces, 2))])
    windows[2::5, 2:] = windows[2::5, :2]
    turns = step * np.exp(1j * rng.uniform(-4, 4, faces) * (np.arange(faces) > 0))
    transforms = np.stack([turns, rng.uniform(5, 40, faces) + 1j * rng.uniform(5, 40, faces)], 1).astype(np.complex64)
    parts = transforms.view(np.float32)
    parts[:] = np.where(rng.random(parts.shape) < 0.4 * wild, rng.choice(WILD, parts.shape), parts)
    return [photos[face % 2] for face in range(faces)], windows, transforms, height, width, channels


def colour_crop(rng, size=5, channels=3, mirrored=False, **sizes):
    return *crop(rng, **sizes)[:3], size, channels, bool(mirrored)


def gradient_planes(rng, faces=4, height=20, width=24, channels=1, count=c.GRADIENT_PLANES, margin=0, floor=192):
    return pictures(rng, faces, channels, height, width), count, margin, floor


def face_planes(rng, faces=4, height=20, width=24, margin=0, radius=4):
    angles = np.arange(c.HULL_SIDES) * 2 * np.pi / c.HULL_SIDES
    normals = np.round(np.stack([np.cos(angles), np.sin(angles)], 1) * 2**c.HULL_BITS).astype(np.int32)
    reaches = radius * 2**c.HULL_BITS * rng.uniform(0.8, 1, (faces, c.HULL_SIDES))
    hulls = (normals @ [width / 4, height / 4] + reaches).astype(np.int32)
    planes = noise(rng, faces, c.GRADIENT_PLANES + c.FACE_PLANES + 1, height // 2 + 2 * margin, width // 2 + 2 * margin)
    return pictures(rng, faces, 3, height, width), normals, hulls, planes


def box_means(rng, faces=2, height=12, width=15, radius=2, count=2, to=None):
    """With `to`, the planes are their own source."""
    source = pictures(rng, faces, 5, height, width)
    if to is None:
        return source, 1, count, radius, noise(rng, faces, 4, height, width), 2
    return source, 1, count, radius, source, to


def gather(rng, faces=2, height=10, width=13, points=5, sites=9, count=8, wild=False):
    places = as_complex(_floats(rng, -3, width + 3, (faces, points, 2), wild))
    return noise(rng, faces, 10, height, width), count, places, rng.integers(-4, 5, (sites, 2), np.int32)


def differences(rng, nodes=3, samples=8, tests=5):
    offsets = rng.integers(-300, 301, (nodes, tests, 2), np.int32)
    return noise(rng, 4, 3, 10, 10), rng.integers(300, 900, (nodes, samples)), offsets


def traverse(rng, faces=2, trees=3, sites=20, splits=60):
    children, tips = [-1] * trees, list(range(trees))
    for _ in range(splits):
        children[tips.pop(rng.integers(len(tips)))] = len(children)
        tips += [len(children), len(children) + 1]
        children += [-1, -1]
    nodes = rng.integers(-40, 41, (len(children), 4), np.int32)
    nodes[:, c.NODE_CHILD] = children
    nodes[tips] = [(0, 0, c.LEAF_THRESHOLD, ~leaf) for leaf in range(len(tips))]
    roots = rng.integers(0, trees, (trees, sites), np.int32)
    return noise(rng, faces, 3, 10, 10) // 4, rng.integers(40, 260, sites, np.int32), roots, nodes


def halve(rng, faces=2, height=21, width=34, count=3, layout="rgb"):
    return [LAYOUTS[layout](noise(rng, height + 3 * index, width + index, 3)) for index in range(faces)], count


def scan(rng, faces=3, height=17, width=22, trees=6, cascades=2):
    """Each face is a tile, of its own shape."""
    reach, count = c.SCAN_REACH, 2**c.SCAN_DEPTH - 1
    reads = rng.integers([0, -reach, -reach], [c.SCAN_PLANES, reach + 1, reach + 1], (cascades, trees, count, 2, 3))
    reads[:, 0, 0] = [(0, -reach, -reach), (c.SCAN_PLANES - 1, reach, reach)]
    splits = np.concatenate(
        [reads.reshape(cascades, trees, count, 6), rng.choice([*range(1, 41), 129, 256], (cascades, trees, count, 1))],
        3,
    )
    values, least = rng.integers(-9, 10, (trees, count + 1)), rng.integers(-16, -3, (2, trees))
    shapes = np.array([height, width]) + np.arange(faces)[:, None] * [1, 2]
    photos, windows, transforms = crop(rng, faces, step=0.6)[:3]
    transforms[:, 0] = rng.uniform(0.3, 1, faces)
    return (
        photos,
        windows,
        transforms,
        shapes,
        np.arange(faces) % 2,
        Cascades(*(part.astype(np.int32) for part in (splits, values, least))),
    )


def patches(rng, faces=4, half=6):
    return (pictures(rng, faces, 3, 2 * half, 2 * half),)


def fuse_mask(rng, faces=2, trees=3, sites=20, side=12, size=30):
    corners = rng.integers(0, size - side + 1, (sites, 2), np.int32)
    corners[:1], corners[-1:] = 0, size - side
    leaves = rng.integers(0, 50, (faces, trees, sites), np.int32)
    return leaves, corners, rng.integers(0, 7, 50, np.int32), noise(rng, 7, side, side), size


def vote(rng, faces=2, trees=3, sites=30, points=10, size=12, shift=2, each=4, wild=False):
    span = size << shift
    offsets, distances = (-span // 3, span // 3 + 1), (0, min(span * span // 6 + 1, 2**15))
    columns = [(0, points), offsets, offsets, (-600, 4096), distances]
    votes = np.stack([rng.integers(*column, (200, each)) for column in columns], -1).astype(np.int16)
    votes[..., c.VOTE_WEIGHT] = np.maximum(votes[..., c.VOTE_WEIGHT], 0)
    columns = [(-4, 5), (-4, 5), (0, span * span // 4 + 1), (0, 257)]
    vote_windows = np.stack([rng.integers(*column, (faces, points)) for column in columns], -1).astype(np.int32)
    if wild:
        vote_windows = np.where(
            rng.random(vote_windows.shape) < 0.3,
            rng.choice(np.int32([-(2**31), 2**31 - 1]), vote_windows.shape),
            vote_windows,
        )
        votes[::7, 0, c.VOTE_X : c.VOTE_Y + 1] = -(2**15)
    leaves = rng.integers(0, 200, (faces, trees, sites), np.int32)
    centres = rng.integers(0, (span >> c.VOTE_BITS) + 1, (sites, 2), np.int32)
    return leaves, centres, noise(rng, faces, sites), votes, vote_windows, size, shift


def find_modes(rng, faces=2, points=5, size=12, widest=3.0, filled=0.3, heaviest=1000):
    shape = faces, points, size, size
    maps = rng.integers(1, heaviest + 1, shape, np.int32) * (rng.random(shape) < filled)
    priors = noise(rng, points, size, size) if heaviest > 1 else np.ones(shape[1:], np.uint8)
    bandwidths = rng.integers(8, int(widest * 2**c.MODE_BITS), points, np.int32)
    falloff = np.round(255 * np.exp(-np.arange(c.FALLOFF_LENGTH) / c.FALLOFF_STEPS / 2)).astype(np.int32)
    return maps, priors, bandwidths, falloff


def unfold(rng, faces=2, height=7, width=9, channels=3, size=3, stride=1, dilation=1, padding=1):
    return (
        rng.normal(size=(faces, height, width, channels)).astype(np.float32),
        size,
        stride,
        dilation,
        padding,
    )


def sample(rng, faces=2, height=7, width=9, channels=5, points=30, wild=False):
    maps = rng.normal(size=(faces, height, width, channels)).astype(np.float32)
    return maps, _floats(rng, -2, width + 2, (faces, points, 2), wild)


@dataclass(frozen=True)
class Case:
    make: object
    sizes: dict
    seed: int = 0

    def __str__(self):
        return "-".join([self.kernel, *(f"{name}={size}" for name, size in self.sizes.items())])

    @property
    def kernel(self):
        return self.make.__name__

    def arguments(self):
        return self.make(np.random.default_rng(self.seed), **self.sizes)

    def run(self, backend):
        """The kernel's outputs, as a tuple of host arrays."""
        arguments = self.arguments()
        with backend.active():
            if self.make in (halve, scan):
                return (_halved if self.make is halve else _scanned)(backend, *arguments)
            if self.make in (crop, colour_crop):
                arguments = backend.view_images(*arguments[:2]), *arguments[2:]
            uploaded = {id(value): backend.upload(value) for value in arguments if isinstance(value, np.ndarray)}
            arguments = [uploaded.get(id(value), value) for value in arguments]
            outputs = getattr(backend, self.kernel)(*arguments)
            if outputs is None:
                outputs = arguments[3 if self.make is face_planes else 4]
            return tuple(map(to_host, outputs if isinstance(outputs, tuple) else (outputs,)))


def _halved(backend, images, count):
    """All the octaves' pixels in a row."""
    whole = np.array([[0, 0, image.shape[1] - 1, image.shape[0] - 1] for image in images], np.int64).reshape(-1, 4)
    sizes = -(-(whole[:, None, 2:] + 1) // 2 ** np.arange(1, count)[:, None])
    lengths = 3 * sizes.prod(axis=2)
    pixels, views = backend.xp.empty(lengths.sum(), np.uint8), backend.view_images(images, whole)
    table = np.zeros((len(images), count, c.VIEW_COLUMNS), np.int64)
    table[:, 0], table[:, 1:, c.VIEW_RIGHT :] = to_host(views.table), sizes - 1
    table[:, 1:, c.VIEW_ADDRESS] = backend.address(pixels) + lengths.cumsum().reshape(lengths.shape) - lengths
    table[:, 1:, c.VIEW_ROW_STEP], table[:, 1:, c.VIEW_PIXEL_STEP : c.VIEW_LEFT] = 3 * sizes[..., 0], (3, 1)
    backend.halve(backend.upload(table), 1000)
    return (to_host(pixels),)


def _scanned(backend, photos, windows, transforms, shapes, bands, cascades):
    on_device = Cascades(*map(backend.upload, cascades))
    peaks = backend.scan(backend.view_images(photos, windows), backend.upload(transforms), shapes, bands, on_device)
    return (peaks[np.lexsort(peaks.T[::-1])],)


def _cases(make, *sizes):
    return [Case(make, each) for each in ({}, *sizes)]


def _areas(*areas, **sizes):
    return [{"height": height, "width": width, **sizes} for height, width in areas]


def _each(name, values, **sizes):
    return [{name: value, **sizes} for value in values]


# Sizes straddle a block of 256 threads, a warp, and the tiles and bands of backend/cuda/layout.py.
CASES = [
    *_cases(
        crop,
        *_areas((1, 1), (15, 17), (16, 16), (1, 257), channels=1),
        *_each("step", [0, 0.3, 2, 2.9, 7, 10.5], height=5),
        *_each("layout", LAYOUTS),
        {"wild": True, "faces": 24, "height": 3, "width": 4},
    ),
    *_cases(
        colour_crop,
        *_each("size", [1, 17, 21], faces=2, step=0.9),
        *_each("step", [0, 1.2, 3.5], mirrored=True, size=4),
        *_each("layout", LAYOUTS, size=3),
        {"layout": "grey", "channels": 1},
        {"step": 40, "size": 1},
        {"wild": True, "faces": 4, "size": 1, "mirrored": True},
    ),
    *_cases(
        gradient_planes,
        *_areas((2, 2), (5, 7), (54, 58), (56, 56), (59, 115), (6, 301), (301, 6)),
        {"floor": 1},
        {"channels": 3, "count": 17, "margin": 3, "height": 61},
    ),
    *_cases(
        face_planes,
        *_areas((2, 2), (30, 34), (32, 32), (3, 515), (112, 113), margin=2, radius=9),
        *_each("radius", [-5, 10000]),
    ),
    *_cases(
        box_means,
        *_areas((1, 1), (31, 33), (32, 32), (65, 3)),
        *_each("radius", [0, 16, 17, 30], height=100, width=34, count=1),
        *_each("to", [0, 1, 3], height=40, width=40),
        {"radius": 20},
    ),
    *_cases(gather, *_each("points", [255, 256, 257], faces=1, sites=1, count=1), *_areas((1, 1)), {"wild": True}),
    *_cases(differences, *_each("tests", [1, 255, 257, 400]), {"samples": 512, "tests": 3}),
    *_cases(traverse, *_each("sites", [1, 255, 256, 257], trees=1), {"splits": 0}, {"splits": 3000}),
    *_cases(halve, *_areas((1, 1), (2, 300), (64, 70)), *_each("layout", LAYOUTS), {"count": 1}),
    *_cases(scan, *_areas((3, 40), (15, 15), (15, 45), (28, 28), faces=2), {"cascades": 1, "trees": 40}),
    *_cases(patches, *_each("half", [1, 14, c.LARGEST_PATCH // 2])),
    *_cases(
        fuse_mask,
        *_each("side", [1, 13, 30]),
        *_each("size", [96, 97, 160], sites=200),
        {"faces": 9, "sites": 17},
        {"sites": 0},
    ),
    *_cases(
        vote,
        *_each("points", [68, 128, 129, 300], size=4, shift=4, sites=200),
        *_each("size", [1, 48, 96, 97, 140], sites=171),
        {"faces": 9, "shift": 0},
        {"wild": True},
        {"sites": 0},
    ),
    *_cases(
        find_modes,
        *_each("size", [1, 31, 32, 33, 96], points=3),
        {"size": 4, "points": 68, "faces": 1},
        {"size": 5, "widest": 12},
        {"filled": 0},
        {"heaviest": 1, "filled": 0.01, "size": 40},
        {"heaviest": 2**30, "filled": 1},
    ),
    *_cases(
        unfold,
        *_each("channels", [1, 4, 16], stride=2),
        *_each("channels", [3, 8], dilation=2, padding=2),
        {"size": 1, "padding": 0},
        {"size": 7, "padding": 0},
    ),
    *_cases(sample, *_each("channels", [1, 64]), *_areas((1, 1)), {"wild": True}),
]
MAKERS = list(dict.fromkeys(case.make for case in CASES))
EMPTY = [Case(make, {{differences: "nodes", traverse: "sites"}.get(make, "faces"): 0}) for make in MAKERS]

if __name__ == "__main__":
    sys.modules["cupy"] = standin.make_cupy()
    for each in CASES + EMPTY:
        each.run(get_backend("cuda"))
    print(len(CASES + EMPTY), "cases ran")
