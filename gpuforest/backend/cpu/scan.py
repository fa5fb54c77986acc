"""Sliding a cascade of boosted trees over planes.

A run of neighbouring sites shares one vector. Making every test of a small tree for all of them takes about as
long as one site's walk, and the run is left as soon as all of its sites are rejected.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import flat, kernel

LANES = 32
TREE_LEAVES = 1 << c.SCAN_DEPTH
TREE_NODES = 2 * TREE_LEAVES - 1


@intrinsic
def _add_tree(context: Any, pixels: Any, site: Any, nodes: Any, values: Any, tree: Any, floor: Any, run: Any) -> Any:
    """Add one tree to the scores of the LANES sites from `site` on. Gives whether any is still not rejected."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pixels, site, nodes, values, tree, floor, run = arguments
        short, whole = ir.IntType(16), ir.IntType(64)
        shorts, octets = ir.VectorType(short, LANES), ir.VectorType(ir.IntType(8), LANES)

        def entry(table: Any, per_tree: int, index: int) -> Any:
            return builder.load(builder.gep(builder.gep(table, [builder.mul(tree, whole(per_tree))]), [whole(index)]))

        def spread(value: Any) -> Any:
            first = builder.insert_element(shorts(None), builder.trunc(value, short), whole(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        def read(offset: Any) -> Any:
            address = builder.gep(builder.gep(pixels, [site]), [offset])
            return builder.zext(builder.load(builder.bitcast(address, octets.as_pointer()), align=1), shorts)

        def value_below(node: int) -> Any:
            if node >= TREE_LEAVES - 1:
                return spread(entry(values, TREE_LEAVES, node - (TREE_LEAVES - 1)))
            a, b, threshold = (
                entry(nodes, 4 * TREE_NODES, 4 * node + column)
                for column in (c.NODE_OFFSET_A, c.NODE_OFFSET_B, c.NODE_THRESHOLD)
            )
            first = builder.icmp_signed("<", builder.sub(read(a), read(b)), spread(threshold))
            return builder.select(first, value_below(2 * node + 1), value_below(2 * node + 2))

        scores = builder.bitcast(run, shorts.as_pointer())
        sums = builder.add(builder.load(scores, align=2), value_below(0))
        alive = builder.icmp_signed(">=", sums, spread(floor))
        builder.store(builder.select(alive, sums, spread(short(c.SCAN_REJECTED))), scores, align=2)
        return builder.icmp_unsigned("!=", builder.bitcast(alive, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(pixels, types.int64, nodes, values, types.int64, floor, run), generate


@kernel
def _scan_runs(
    planes: np.ndarray,
    first: int,
    end: int,
    nodes: np.ndarray,
    values: np.ndarray,
    rejection_thresholds: np.ndarray,
    run: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the trees to the scores of one image's sites from `first` to `end`, taken as flat."""
    pixels, out, sums = flat(planes), flat(scores), flat(run)
    for start in range(first, end, LANES):
        # The last run steps back to stay inside the planes, and skips the sites that are done.
        site = max(min(start, end - LANES), first)
        skipped, count = start - site, min(LANES, end - site)
        for lane in range(LANES):
            sums[lane] = out[site + lane] if skipped <= lane < count else c.SCAN_REJECTED
        for tree in range(len(rejection_thresholds)):
            if not _add_tree(pixels, site, flat(nodes), flat(values), tree, flat(rejection_thresholds)[tree], sums):  # type: ignore[call-arg]
                break
        for lane in range(skipped, count):
            out[site + lane] = sums[lane]


@kernel
def scan(
    planes: np.ndarray,
    reach: int,
    nodes: np.ndarray,
    values: np.ndarray,
    rejection_thresholds: np.ndarray,
    scores: np.ndarray,
) -> None:
    height, width = scores.shape[1:]
    first, end = reach * width + reach, (height - reach) * width - reach
    run = np.empty(LANES, np.int16)
    scores[:] = c.SCAN_REJECTED
    for image in range(len(planes) if min(height, width) > 2 * reach else 0):
        scores[image, reach : height - reach, reach : width - reach] = 0
        stack = planes[image].reshape(-1)
        if end - first < LANES:  # The one run would read past the planes.
            stack = np.concatenate((stack, np.zeros(LANES, np.uint8)))
        _scan_runs(stack, first, end, nodes, values, rejection_thresholds, run, scores[image])
