"""COCO's three ways to write a mask: polygons, run lengths, and run lengths packed into text."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask as coco_tools

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.labels import numbers


class CocoMask:
    """A `Sample.read_mask` whose runs can be checked without filling an image."""

    def runs(self, height: int, width: int) -> np.ndarray:
        """Lengths of background and face in turn, down each column."""
        raise NotImplementedError

    def __call__(self, height: int, width: int) -> np.ndarray:
        runs = self.runs(height, width)
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape((height, width), order="F")


@dataclass(frozen=True, eq=False)
class RunLengthMask(CocoMask):
    size: tuple[int, int]
    counts: np.ndarray | str

    def runs(self, height: int, width: int) -> np.ndarray:
        if self.size != (height, width):
            raise InputError(f"the mask is {self.size[1]}x{self.size[0]}, but the photo is {width}x{height}")
        runs = _unpack(self.counts) if isinstance(self.counts, str) else self.counts
        if runs.min() < 0 or runs.sum(dtype=np.float64) != height * width:
            raise InputError(f"the mask's run lengths do not add up to the photo's {width}x{height} pixels")
        return runs


@dataclass(frozen=True, eq=False)
class PolygonMask(CocoMask):
    polygons: list[np.ndarray]

    def runs(self, height: int, width: int) -> np.ndarray:
        # pycocotools takes memory for every step along an outline, inside the photo or not.
        if not all((np.abs(polygon) <= 4 * max(height, width)).all() for polygon in self.polygons):
            raise InputError(f"the mask's polygon reaches far outside the {width}x{height} photo")
        parts = coco_tools.frPyObjects([polygon.tolist() for polygon in self.polygons], height, width)
        return _unpack(coco_tools.merge(parts)["counts"].decode())


def read_segmentation(segmentation: Any) -> CocoMask | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        height, width = map(int, segmentation["size"])
        counts = segmentation["counts"]
        if not isinstance(counts, str):
            counts = np.array(counts, np.int32).ravel()
        if not len(counts):
            raise ValueError("the mask has no run lengths")
        return RunLengthMask((height, width), counts)
    polygons = [numbers(polygon, "the mask's polygons") for polygon in segmentation]
    polygons = [polygon for polygon in polygons if polygon.size]
    if any(polygon.ndim != 1 or polygon.size % 2 or polygon.size < 6 for polygon in polygons):
        raise ValueError("each of the mask's polygons must be a list of x, y for three corners or more")
    return PolygonMask(polygons) if polygons else None


def _unpack(text: str) -> np.ndarray:
    """The runs in COCO's compressed form. pycocotools does not give them out, and its own decoder
    returns uninitialised memory when they fall short of the photo.

    Each number is signed, and takes five bits from each of its characters, lowest first. A sixth bit
    says that more follow. From the fourth on, a number is the change from the run two places back.
    """
    codes = np.frombuffer(text.encode("ascii", "replace"), np.uint8).astype(np.int64) - ord("0")
    if not text.isascii() or not re.fullmatch(r"(?:[P-o]{0,6}[0-O])++", text):
        raise InputError("the mask's compressed run lengths are damaged")
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    digits = codes & 31
    digits[ends] -= 32 * (digits[ends] >= 16)
    runs = np.add.reduceat(digits * 32 ** (np.arange(len(codes)) - np.repeat(starts, lengths)), starts)
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs
