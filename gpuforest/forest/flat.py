"""Trees as flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from gpuforest.backend import constants
from gpuforest.core.errors import ModelFileError

LEAF = -1


def read_offsets(reads: np.ndarray, height: int, width: int) -> np.ndarray:
    """(..., 3) plane, row, column as (...) int32 offsets from a site in a stack of planes of this size."""
    return (reads.astype(np.int64) @ np.array([height * width, width, 1])).astype(np.int32)


@dataclass(frozen=True)
class Trees:
    """N nodes. Leaves are numbered in the order of their nodes.

    reads: (N, 2, 3) int8. The two pixels of a node's test: a plane, and a row and column from the site.
    thresholds: (N,) int16. A walk goes to the first child where `first pixel - second pixel < threshold`.
    children: (N,) int32. The first child, which the second follows; LEAF in a leaf.
    roots: (T,) int32.
    """

    reads: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    roots: np.ndarray

    @property
    def leaf_count(self) -> int:
        return int((self.children == LEAF).sum())

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Trees":
        return cls(*(arrays[field.name] for field in fields(cls)))

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        starts = np.cumsum([0] + [len(part.children) for part in parts[:-1]], dtype=np.int32)
        shifted = list(zip(parts, starts, strict=True))
        return cls(
            np.concatenate([part.reads for part in parts]),
            np.concatenate([part.thresholds for part in parts]),
            np.concatenate([np.where(part.children == LEAF, LEAF, part.children + start) for part, start in shifted]),
            np.concatenate([part.roots + start for part, start in shifted]),
        )

    def check(self, planes: int, reach: int) -> None:
        """Every walk must end in a leaf, and read only these planes, no further than `reach` from its site."""
        count = self.children.size
        expected = [
            (np.int8, (count, 2, 3)),
            (np.int16, (count,)),
            (np.int32, (count,)),
            (np.int32, (self.roots.size,)),
        ]
        for (name, array), (dtype, shape) in zip(self.arrays().items(), expected, strict=True):
            if array.dtype != dtype or array.shape != shape or not array.size:
                raise ModelFileError(
                    f"the trees' {name} are {array.dtype} {array.shape}; expected {np.dtype(dtype)} {shape}"
                )
        downward = (self.children > np.arange(count)) & (self.children < count - 1)
        if not (downward | (self.children == LEAF)).all() or self.roots.min() < 0 or self.roots.max() >= count:
            raise ModelFileError("a tree's root or child is not one of the nodes below it")
        if self.reads[..., 0].min() < 0 or self.reads[..., 0].max() >= planes:
            raise ModelFileError(f"a tree reads a plane outside 0 to {planes - 1}")
        if self.reads[..., 1:].min() < -reach or self.reads[..., 1:].max() > reach:
            raise ModelFileError(f"a tree reads more than {reach} pixels from its site")

    def nodes(self, height: int, width: int) -> np.ndarray:
        """(N, 4) int32 for the `traverse` kernel, on planes of this size."""
        leaf = self.children == LEAF
        nodes = np.empty((len(leaf), 4), np.int32)
        nodes[:, [constants.NODE_OFFSET_A, constants.NODE_OFFSET_B]] = read_offsets(self.reads, height, width)
        nodes[:, constants.NODE_THRESHOLD] = np.where(leaf, constants.LEAF_THRESHOLD, self.thresholds)
        nodes[:, constants.NODE_CHILD] = np.where(leaf, -np.cumsum(leaf), self.children)
        return nodes
