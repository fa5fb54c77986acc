"""Choosing the parts of host images that go to the device, and where each face then finds its pixels."""

from collections import defaultdict

import numpy as np

from gpuforest.backend import constants


def pack_regions(images: list[np.ndarray], windows: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Regions to lay end to end, and the faces' views with addresses counted from the first's start."""
    faces_of = defaultdict(list)
    for face, image in enumerate(images):
        faces_of[image.ctypes.data, image.shape, image.strides].append(face)

    regions, layouts, offset = [], [(0, 0, 0, 0)] * len(images), 0
    bounds = windows.tolist()
    for faces in faces_of.values():
        for (left, top, right, bottom), readers in _cheapest_cover(faces, bounds):
            region = images[faces[0]][top : bottom + 1, left : right + 1]
            # Channels travel in the order of memory, which makes the copy of a row one memcpy.
            channel_step = int(np.sign(region.strides[2]))
            region = region[..., ::channel_step] if channel_step else region[..., :1]
            pixel_step = region.shape[2]
            row_step = region.shape[1] * pixel_step
            origin = offset + 2 * (channel_step < 0) - top * row_step - left * pixel_step
            for face in readers:
                layouts[face] = origin, row_step, pixel_step, channel_step
            regions.append(region)
            offset += region.nbytes

    return regions, np.array(layouts, np.int64).reshape(-1, constants.VIEW_LEFT)


def _cheapest_cover(faces: list[int], bounds: list[list[int]]) -> list[tuple[list[int], list[int]]]:
    """A rectangle for each face of an image, or one around all if that is smaller; and who reads each."""
    own = [bounds[face] for face in faces]
    lefts, tops, rights, bottoms = zip(*own, strict=True)
    around = [min(lefts), min(tops), max(rights), max(bottoms)]
    if _area(around) <= sum(map(_area, own)):
        return [(around, faces)]
    return [(bounds[face], [face]) for face in faces]


def _area(window: list[int]) -> int:
    left, top, right, bottom = window
    return (right - left + 1) * (bottom - top + 1)
