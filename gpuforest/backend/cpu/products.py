"""Dense layers in 16-bit integers.

Their weights take half the memory of floats, which is what one face waits for, and a vector multiplies twice as many.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from gpuforest.backend.cpu.compiling import flat, intrinsic, kernel

COLUMNS = 16  # Outputs that are summed together.
PAIRS = 2  # Of inputs, in each turn of the loop. Each has a sum of its own, so that they do not wait for each other.
LARGEST_INPUT = np.float32(np.iinfo(np.int16).max)


def packed(weights: np.ndarray) -> np.ndarray:
    """(P, K, N) whole numbers as int16 (P, blocks of COLUMNS, pairs of inputs, COLUMNS, 2), padded with zeros."""
    parts, length, width = weights.shape
    padded = np.pad(weights.astype(np.int16), [(0, 0), (0, -length % (2 * PAIRS)), (0, -width % COLUMNS)])
    return padded.reshape(parts, padded.shape[1] // 2, 2, -1, COLUMNS).transpose(0, 3, 1, 4, 2).copy()


@intrinsic
def _sum_block(context: Any, inputs: Any, weights: Any, pairs: Any, sums: Any) -> Any:
    """Write COLUMNS int32 sums of products. All but `pairs` are addresses.

    The compiler finds the multiply-and-add of pairs in this form, and in none that Numba writes.
    """
    i16, i32 = ir.IntType(16), ir.IntType(32)
    narrow, wide, total = ir.VectorType(i16, 2 * COLUMNS), ir.VectorType(i32, 2 * COLUMNS), ir.VectorType(i32, COLUMNS)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pick(vector: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(i32, len(lanes)), lanes))

        def load(address: Any, kind: Any, index: Any) -> Any:
            return builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [index]), align=2)

        inputs, weights, pairs, sums = arguments
        totals = [cgutils.alloca_once_value(builder, total(None)) for _ in range(PAIRS)]
        with cgutils.for_range_slice(builder, pairs.type(0), pairs, pairs.type(PAIRS)) as (first, _):
            for number, running in enumerate(totals):
                pair = builder.add(first, pairs.type(number))
                both = builder.bitcast(pick(load(inputs, ir.VectorType(i32, 1), pair), [0] * COLUMNS), narrow)
                products = builder.mul(builder.sext(both, wide), builder.sext(load(weights, narrow, pair), wide))
                even, odd = (pick(products, list(range(lane, 2 * COLUMNS, 2))) for lane in range(2))
                builder.store(builder.add(builder.load(running), builder.add(even, odd)), running)
        builder.store(builder.add(*map(builder.load, totals)), builder.inttoptr(sums, total.as_pointer()), align=4)

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@kernel
def dense(
    inputs: np.ndarray, gain: float, weights: np.ndarray, terms: np.ndarray, least: float, outputs: np.ndarray
) -> None:
    """(F, P, N) `max(rint(gain * inputs) @ weights * units + biases, least)` from (F, P, K) float32 inputs.

    weights: `packed`. terms: (P, 2, N) float32 units and biases.
    """
    (faces, parts, length), (blocks, pairs), width = inputs.shape, weights.shape[1:3], outputs.shape[2]
    # A row is read up to a whole turn, and so on into the next, where its weights are 0.
    levels, sums = np.empty(inputs.size + 2 * PAIRS, np.int16), np.empty(COLUMNS, np.int32)
    given, rounded, out, factors = flat(inputs), flat(levels), flat(outputs), flat(terms)
    for at in range(inputs.size):
        level = np.rint(given[at] * np.float32(gain))
        rounded[at] = np.int32(min(level, LARGEST_INPUT) if level > -LARGEST_INPUT else -LARGEST_INPUT)
    for part in range(parts):
        for block in range(blocks):
            columns = weights.ctypes.data + (part * blocks + block) * weights.strides[1]
            first = 2 * part * width + block * COLUMNS
            for face in range(faces):
                row = face * parts + part
                _sum_block(levels.ctypes.data + 2 * row * length, columns, pairs, sums.ctypes.data)
                for at in range(min(COLUMNS, width - block * COLUMNS)):
                    value = np.float32(sums[at]) * factors[first + at] + factors[first + width + at]
                    out[row * width + block * COLUMNS + at] = max(value, np.float32(least))
