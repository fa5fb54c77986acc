"""Convolutions and dense layers, as direct products.

At these sizes, unfolding for BLAS and its packing of the matrices cost as much as the sums themselves.
A tile of outputs is held in vector registers instead, which Numba can only be told in LLVM's own terms.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types

from gpuforest.backend.cpu.compiling import flat, intrinsic, kernel

LANES, ROWS = (16, 12) if binding.get_host_cpu_features().get("avx512f") else (8, 6)
FLOAT, INDEX = ir.FloatType(), ir.IntType(64)
VECTOR, LANE_NUMBERS = ir.VectorType(FLOAT, LANES), ir.VectorType(ir.IntType(32), LANES)


def _spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INDEX(0))
    return builder.shuffle_vector(vector, vector, LANE_NUMBERS(None))


def _tile(vectors: int) -> Any:
    """Make the function that fills ROWS rows by `vectors` vectors of outputs, from `column` on.

    outputs[ends[r] + n] = max(floor, bias[n] + sum over runs q and steps k of
                               inputs[starts[r] + runs[q] + k] * weights[(q * length + k) * width + n])
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        inputs, starts, runs, run_count, length, weights, bias, width, column, floor, outputs, ends = arguments
        fuse = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(VECTOR, [VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        def at(pointer: ir.Value, *offsets: Any) -> ir.Value:
            for offset in offsets:
                pointer = builder.gep(pointer, [INDEX(offset) if isinstance(offset, int) else offset])
            return pointer

        def vector_at(pointer: ir.Value, *offsets: Any) -> ir.Value:
            return builder.bitcast(at(pointer, *offsets), VECTOR.as_pointer())

        biases = [builder.load(vector_at(bias, column, part * LANES), align=4) for part in range(vectors)]
        sums = [[cgutils.alloca_once_value(builder, start) for start in biases] for _ in range(ROWS)]
        with cgutils.for_range(builder, run_count) as run:
            offset = builder.load(at(runs, run.index))
            sources = [at(inputs, builder.load(at(starts, row)), offset) for row in range(ROWS)]
            with cgutils.for_range(builder, length) as step:
                line = builder.mul(builder.add(builder.mul(run.index, length), step.index), width)
                factors = [
                    builder.load(vector_at(weights, line, column, part * LANES), align=4) for part in range(vectors)
                ]
                for source, totals in zip(sources, sums, strict=True):
                    value = _spread(builder, builder.load(at(source, step.index)))
                    for factor, total in zip(factors, totals, strict=True):
                        builder.store(builder.call(fuse, [value, factor, builder.load(total)]), total)
        least = _spread(builder, floor)
        for row, totals in enumerate(sums):
            for part, total in enumerate(map(builder.load, totals)):
                target = vector_at(outputs, builder.load(at(ends, row)), column, part * LANES)
                builder.store(builder.select(builder.fcmp_ordered("<", total, least), least, total), target, align=4)

    def tile(  # type: ignore[no-untyped-def]
        context, inputs, starts, runs, run_count, length, weights, bias, width, column, floor, outputs, ends
    ):
        whole, floats, indices = types.int64, types.CPointer(types.float32), types.CPointer(types.int64)
        layout = (
            floats,
            indices,
            indices,
            whole,
            whole,
            floats,
            floats,
            whole,
            whole,
            types.float32,
            floats,
            indices,
        )
        return types.void(*layout), generate

    return intrinsic(tile)


_narrow_tile, _wide_tile = _tile(1), _tile(2)


@intrinsic
def vector_sum(context: Any, values: Any, start: Any, count: Any) -> Any:
    """Of `count` floats, a multiple of LANES. A plain loop must add them one by one, to keep their order."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        pointer, first, length = arguments
        vectors = builder.bitcast(builder.gep(pointer, [first]), VECTOR.as_pointer())
        total = cgutils.alloca_once_value(builder, VECTOR(None))
        with cgutils.for_range(builder, builder.sdiv(length, INDEX(LANES))) as step:
            vector = builder.load(builder.gep(vectors, [step.index]), align=4)
            builder.store(builder.fadd(builder.load(total), vector), total)
        layout = ir.FunctionType(FLOAT, [FLOAT, VECTOR])
        add_lanes = cgutils.get_or_insert_function(builder.module, layout, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add_lanes, [FLOAT(0), builder.load(total)], fastmath=("reassoc",))

    return types.float32(values, types.int64, types.int64), generate


@kernel
def multiply(
    inputs: Any,
    starts: np.ndarray,
    runs: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    floor: float,
    outputs: Any,
    ends: np.ndarray,
) -> None:
    """All rows, between two pointers. `starts` and `ends` repeat their last entry up to a multiple of ROWS."""
    width, length, column = len(bias), len(weights) // len(runs), 0
    while column < width:
        wide = column + 2 * LANES <= width
        column = min(column, width - LANES)  # The last tile may overlap the one before.
        for row in range(0, len(starts), ROWS):
            rest = (flat(runs), len(runs), length, flat(weights), flat(bias), width, column, floor, outputs)
            if wide:
                _wide_tile(inputs, flat(starts[row:]), *rest, flat(ends[row:]))
            else:
                _narrow_tile(inputs, flat(starts[row:]), *rest, flat(ends[row:]))
        column += LANES + LANES * wide


@kernel
def padded_range(count: int) -> np.ndarray:
    numbers = np.empty(-(-count // ROWS) * ROWS, np.int64)
    for index in range(len(numbers)):
        numbers[index] = min(index, count - 1)
    return numbers


@kernel
def convolve(
    maps: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    size: int,
    stride: int,
    dilation: int,
    padding: int,
    floor: float,
    outputs: np.ndarray,
) -> None:
    height, width, channels = maps.shape[1:]
    rows, columns, line = outputs.shape[1], outputs.shape[2], (width + 2 * padding) * channels
    ends = padded_range(rows * columns)
    starts, row, column = np.empty_like(ends), 0, 0
    for index in range(len(ends)):
        starts[index] = stride * (row * line + column * channels)
        ends[index] *= len(bias)
        if index + 1 < rows * columns:
            row, column = (row, column + 1) if column + 1 < columns else (row + 1, 0)
    each = size if dilation > 1 else 1  # Runs in a window's row: its pixels are adjacent unless dilated.
    runs = np.array([dilation * (run // each * line + run % each * channels) for run in range(size * each)])
    padded = np.zeros((height + 2 * padding) * line * (padding > 0), np.float32)
    for face in range(len(maps)):
        if padding:
            for row in range(height):
                values, target = (
                    flat(maps[face, row]),
                    flat(padded[(row + padding) * line + padding * channels :]),
                )
                for index in range(width * channels):
                    target[index] = values[index]
        multiply(
            flat(padded) if padding else flat(maps[face]), starts, runs, weights, bias, floor, flat(outputs[face]), ends
        )


@kernel
def dense_by_part(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, floor: float, outputs: np.ndarray) -> None:
    faces, parts, length = inputs.shape
    rows, one_run, width = padded_range(faces), np.zeros(1, np.int64), bias.shape[1]
    starts, ends = rows * parts * length, rows * parts * width
    sources, targets = inputs.reshape(-1), outputs.reshape(-1)
    for part in range(parts):
        source, target = flat(sources[part * length :]), flat(targets[part * width :])
        multiply(source, starts, one_run, weights[part], bias[part], floor, target, ends)
