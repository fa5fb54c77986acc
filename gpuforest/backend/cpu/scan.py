"""Sliding a cascade of boosted trees over planes.

A run of neighbouring sites shares one vector. Making every test of a small tree for all of them takes about as
long as one site's walk, and the run is left as soon as all of its sites are rejected.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import flat, inlined, intrinsic, kernel, plus, times
from gpuforest.backend.cpu.planes import gradient_planes
from gpuforest.backend.cpu.resize import resize

LANES = 32
TREE_LEAVES = 1 << c.SCAN_DEPTH
TREE_SPLITS = TREE_LEAVES - 1
FOUR_TIMES = 0x01010101


@intrinsic
def _score_run(
    context: Any, pixels: Any, site: Any, nodes: Any, values: Any, trees: Any, least: Any, scores: Any
) -> Any:
    """Add the trees to the scores of the LANES sites from `site` on, until all of them are rejected.

    Tests and leaves are in bytes. Their tables hold each byte four times, since a word is the quickest to spread.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pixels, site, nodes, values, trees, least, scores = arguments
        short, word, whole, mask = (ir.IntType(bits) for bits in (16, 32, 64, LANES))
        shorts, octets = ir.VectorType(short, LANES), ir.VectorType(ir.IntType(8), LANES)
        layout = ir.FunctionType(octets, [octets, octets])
        subtract = cgutils.get_or_insert_function(builder.module, layout, f"llvm.usub.sat.v{LANES}i8")

        def entry(table: Any, per_tree: int, index: int) -> Any:
            return builder.load(builder.gep(builder.gep(table, [builder.mul(tree, whole(per_tree))]), [whole(index)]))

        def spread(value: Any, vector: Any) -> Any:
            count = LANES * vector.element.width // value.type.width
            first = builder.insert_element(ir.VectorType(value.type, count)(None), value, whole(0))
            return builder.bitcast(builder.shuffle_vector(first, first, ir.VectorType(word, count)(None)), vector)

        def read(offset: Any) -> Any:
            address = builder.gep(builder.gep(pixels, [site]), [offset])
            return builder.load(builder.bitcast(address, octets.as_pointer()), align=1)

        def value_below(node: int) -> Any:
            if node >= TREE_SPLITS:
                return spread(entry(values, TREE_LEAVES, node - TREE_SPLITS), octets)
            a, b, most = (entry(nodes, 3 * TREE_SPLITS, 3 * node + column) for column in range(3))
            first = builder.icmp_unsigned("<=", builder.call(subtract, [read(a), read(b)]), spread(most, octets))
            return builder.select(first, value_below(2 * node + 1), value_below(2 * node + 2))

        run = builder.bitcast(builder.gep(scores, [site]), shorts.as_pointer())
        sums = cgutils.alloca_once_value(builder, builder.load(run, align=2))
        alive = cgutils.alloca_once_value(builder, mask(-1))
        with cgutils.for_range(builder, trees) as loop:
            tree = loop.index
            builder.store(builder.add(builder.load(sums), builder.sext(value_below(0), shorts)), sums)
            bound = spread(builder.trunc(entry(least, 1, 0), short), shorts)
            passed = builder.bitcast(builder.icmp_signed(">=", builder.load(sums), bound), mask)
            builder.store(builder.and_(builder.load(alive), passed), alive)
            with builder.if_then(builder.icmp_unsigned("==", builder.load(alive), mask(0))):
                loop.do_break()
        kept = builder.bitcast(builder.load(alive), ir.VectorType(ir.IntType(1), LANES))
        builder.store(builder.select(kept, builder.load(sums), spread(short(c.SCAN_REJECTED), shorts)), run, align=2)

    return types.void(pixels, types.int64, nodes, values, types.int64, least, scores), generate


@inlined
def _node_terms(splits: np.ndarray, terms: np.ndarray) -> None:
    """A node's two offsets, and its largest difference, as `terms` of so many planes, so many rows and a rest."""
    given, planes, rows, rests = flat(splits), flat(terms[0]), flat(terms[1]), flat(terms[2])
    for node in range(terms.shape[1] // 3):
        at, to = node * c.SPLIT_COLUMNS, 3 * node
        for side, column in enumerate((at + c.SPLIT_A, at + c.SPLIT_B)):
            planes[to + side], rows[to + side], rests[to + side] = given[column], given[column + 1], given[column + 2]
        planes[to + 2], rows[to + 2], rests[to + 2] = 0, 0, (given[at + c.SPLIT_THRESHOLD] - 1) * FOUR_TIMES


@inlined
def _place_nodes(terms: np.ndarray, height: int, width: int, nodes: np.ndarray) -> None:
    """The nodes for planes of this size, in one loop that the compiler vectorises."""
    planes, rows, rests, out = flat(terms[0]), flat(terms[1]), flat(terms[2]), flat(nodes)
    for at in range(len(nodes)):
        out[at] = plus(times(planes[at], height * width), times(rows[at], width)) + rests[at]


@inlined
def _score(
    planes: np.ndarray, nodes: np.ndarray, values: np.ndarray, rejection_thresholds: np.ndarray, scores: np.ndarray
) -> None:
    """Sites are taken as flat. A run may pass the last window, since a spare plane and LANES scores follow it."""
    height, width = planes.shape[2:]
    pixels, out, least = flat(planes), flat(scores), flat(rejection_thresholds)
    for site in range(len(scores)):
        out[site] = c.SCAN_REJECTED
    for row in range(c.SCAN_REACH, height - c.SCAN_REACH):
        for site in range(row * width + c.SCAN_REACH, (row + 1) * width - c.SCAN_REACH):
            out[site] = 0
    site, end = c.SCAN_REACH * (width + 1), (height - c.SCAN_REACH) * width - c.SCAN_REACH
    while site < end:
        if out[site] == c.SCAN_REJECTED:
            site += 1
            continue
        _score_run(pixels, site, flat(nodes), flat(values), len(rejection_thresholds), least, out)
        site += LANES


@inlined
def _add_peaks(scores: np.ndarray, width: int, tile: int, cascade: int, peaks: np.ndarray, count: int) -> int:
    score = flat(scores)
    for site in range(len(scores)):
        own = score[site]
        if own == c.SCAN_REJECTED:
            continue
        before = max(score[site - 1], score[site - width - 1], score[site - width], score[site - width + 1])
        after = max(score[site + 1], score[site + width - 1], score[site + width], score[site + width + 1])
        if own > before and own >= after:
            peaks[count, c.PEAK_TILE], peaks[count, c.PEAK_CASCADE], peaks[count, c.PEAK_SCORE] = tile, cascade, own
            peaks[count, c.PEAK_ROW], peaks[count, c.PEAK_COLUMN] = divmod(site, width)
            count += 1
    return count


@kernel
def scan(
    views: np.ndarray,
    transforms: np.ndarray,
    shapes: np.ndarray,
    bands: np.ndarray,
    splits: np.ndarray,
    values: np.ndarray,
    rejection_thresholds: np.ndarray,
) -> np.ndarray:
    """One tile goes from pixels to peaks while it is in the cache."""
    nodes = np.empty(3 * len(values) * TREE_SPLITS, np.int32)
    terms = np.empty((len(splits), 3, len(nodes)), np.int32)
    for cascade in range(len(splits)):
        _node_terms(splits[cascade], terms[cascade])
    leaves, given = np.empty(values.size, np.int32), flat(values)
    for at in range(values.size):
        leaves[at] = (given[at] & 255) * FOUR_TIMES
    cells = count = np.int64(0)
    for tile in range(len(shapes)):
        cells += shapes[tile, 0] * shapes[tile, 1]
    peaks = np.empty((len(splits) * cells // 4, c.PEAK_COLUMNS), np.int32)
    for tile in range(len(shapes)):
        height, width = shapes[tile, 0], shapes[tile, 1]
        luma = np.empty((1, 1, 2 * height, 2 * width), np.uint8)
        resize(views[tile], transforms[tile], luma[0, 0])
        planes = np.empty((1, c.SCAN_PLANES + 1, height, width), np.uint8)
        spare = flat(planes)
        for at in range(c.GRADIENT_PLANES * height * width, planes.size):
            spare[at] = 0
        gradient_planes(luma, c.SCAN_FLOOR, planes)
        scores = np.empty(height * width + LANES, np.int16)
        for cascade in range(len(splits)):
            _place_nodes(terms[cascade], height, width, nodes)
            _score(planes, nodes, leaves, rejection_thresholds[bands[tile]], scores)
            count = _add_peaks(scores, width, tile, cascade, peaks, count)
    return peaks[:count]
