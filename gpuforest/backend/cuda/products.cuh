// Convolutions and dense layers, as one product of windows and weights that is never unfolded into memory.
//
// A row of the product is an output pixel, a column is an output channel, and a term is one channel of one tap.
// A warp makes 32 rows by 32 or 64 columns on its own, from operands that it reads through the L1 cache straight
// into registers. Each sum takes its terms in one fixed order, so it does not depend on the rest of the batch.
//
// Lane 4 g + t keeps rows g, g + 8, g + 16 and g + 24, and of every 32 columns those from 8 t to 8 t + 7.
#pragma once
#include "common.cuh"
#include "tensor_cores.cuh"

constexpr int LANE_ROWS = 4, LANE_COLUMNS = 8;

struct Layer {
    const float *maps, *weights, *bias, *residual;
    float* outputs;
    int height, width, channels, size, stride, dilation, padding, out_height, out_width;
    int rows, columns, parts;  // Each part has its own channels of a pixel, its own weights and its own columns.
    int relu, fours;           // `fours` is 1 where channels and columns can be moved 16 bytes at a time.
};

// The top left tap of a row's window.
struct Origin {
    const float* at;
    int y, x;
};

__device__ inline Origin origin_of(const Layer& layer, unsigned row, int part) {
    const unsigned line = row / layer.out_width, face = line / layer.out_height;
    const int y = (line - face * layer.out_height) * layer.stride - layer.padding;
    const int x = (row - line * layer.out_width) * layer.stride - layer.padding;
    const i64 pixel = (i64(face) * layer.height + y) * layer.width + x;
    return {layer.maps + (pixel * layer.parts + part) * layer.channels, y, x};
}

// A place among the terms, which moves on without a division.
struct Term {
    int number, y, x, channel;

    __device__ void advance(const Layer& layer, int count) {
        number += count;
        for (channel += count; channel >= layer.channels; channel -= layer.channels) {
            x += layer.dilation;
            if (x == layer.size * layer.dilation) x = 0, y += layer.dilation;
        }
    }
};

struct Four {
    float values[4];
};

__device__ inline Four read_four(const float* at, bool wanted) {
    const float4 four = wanted ? __ldg(reinterpret_cast<const float4*>(at)) : float4{};
    return {{four.x, four.y, four.z, four.w}};
}

// Four terms of each of the lane's rows: 0 in the padding, and past the last term.
template <bool FOURS>
__device__ inline void read_windows(
    const Layer& layer, const Origin (&origins)[LANE_ROWS], int terms, Term term, Four (&windows)[LANE_ROWS]
) {
#pragma unroll
    for (int index = 0; index < (FOURS ? 1 : 4); ++index) {
        const int offset = (term.y * layer.width + term.x) * layer.parts * layer.channels + term.channel;
#pragma unroll
        for (int row = 0; row < LANE_ROWS; ++row) {
            const Origin& origin = origins[row];
            const bool inside = (term.number < terms) & (unsigned(origin.y + term.y) < unsigned(layer.height)) &
                                (unsigned(origin.x + term.x) < unsigned(layer.width));
            if (FOURS) {
                windows[row] = read_four(origin.at + offset, inside);
            } else {
                windows[row].values[index] = inside ? __ldg(origin.at + offset) : 0.0f;
            }
        }
        if (!FOURS) term.advance(layer, 1);
    }
}

// Four columns from `column` on, of a row that is `columns` long: 0 past its end.
template <bool FOURS>
__device__ inline Four read_columns(const float* row, int column, int columns, bool wanted) {
    const auto one = [&](int at) { return wanted & (at < columns) ? __ldg(row + at) : 0.0f; };
    return FOURS ? read_four(row + column, wanted & (column < columns))
                 : Four{{one(column), one(column + 1), one(column + 2), one(column + 3)}};
}

// What one warp works on.
struct Tile {
    int part, first_row, first_column, terms;
    const float* weights;
    Origin origins[LANE_ROWS];
};

template <bool FOURS>
__device__ inline void sum_in_float(const Layer& layer, const Tile& tile, float (&sums)[LANE_ROWS][LANE_COLUMNS]) {
    const int column = tile.first_column + threadIdx.x % 4 * LANE_COLUMNS;
#pragma unroll 2
    for (Term term = {}; term.number < tile.terms; term.advance(layer, 4)) {
        Four windows[LANE_ROWS];
        read_windows<FOURS>(layer, tile.origins, tile.terms, term, windows);
#pragma unroll
        for (int index = 0; index < 4; ++index) {
            const float* line = tile.weights + (term.number + index) * layer.columns;
            const bool wanted = FOURS || term.number + index < tile.terms;
#pragma unroll
            for (int first = 0; first < LANE_COLUMNS; first += 4) {
                const Four weights = read_columns<FOURS>(line, column + first, layer.columns, wanted);
#pragma unroll
                for (int cell = 0; cell < 4 * LANE_ROWS; ++cell) {
                    float& sum = sums[cell / 4][first + cell % 4];
                    sum = __fmaf_rn(windows[cell / 4].values[index], weights.values[cell % 4], sum);
                }
            }
        }
    }
}

// The tensor cores do not mind the order of terms or of columns, so both are shuffled to suit 16-byte reads:
// lane 4 g + t gives terms 4 t to 4 t + 3 of every 16, and column 4 g + j as column g of the jth product.
template <bool FOURS, int GROUPS>
__device__ inline void sum_in_half(
    const Layer& layer, const Tile& tile, float (&sums)[LANE_ROWS][GROUPS * LANE_COLUMNS]
) {
    float products[LANE_ROWS / 2][4 * GROUPS][4] = {};
    const int column = tile.first_column + threadIdx.x % WARP / 4 * 4;
    Term term = {};
    term.advance(layer, threadIdx.x % 4 * 4);
#pragma unroll 1
    for (int first = 0; first < tile.terms; first += 16, term.advance(layer, 16)) {
        Four windows[LANE_ROWS], weights[GROUPS][4];
        read_windows<FOURS>(layer, tile.origins, tile.terms, term, windows);
#pragma unroll
        for (int index = 0; index < 4 * GROUPS; ++index) {
            const int number = term.number + index % 4;
            weights[index / 4][index % 4] = read_columns<FOURS>(
                tile.weights + number * layer.columns, column + index / 4 * WARP, layer.columns, number < tile.terms
            );
        }
        unsigned left[LANE_ROWS / 2][4];
#pragma unroll
        for (int row = 0; row < LANE_ROWS; ++row) {
            left[row / 2][row % 2] = half_pair(windows[row].values[0], windows[row].values[1]);
            left[row / 2][row % 2 + 2] = half_pair(windows[row].values[2], windows[row].values[3]);
        }
#pragma unroll
        for (int product = 0; product < 4 * GROUPS; ++product) {
            const auto weight = [&](int index) { return weights[product / 4][index].values[product % 4]; };
            const unsigned right[2] = {half_pair(weight(0), weight(1)), half_pair(weight(2), weight(3))};
#pragma unroll
            for (int pair = 0; pair < LANE_ROWS / 2; ++pair) multiply_tiles(left[pair], right, products[pair][product]);
        }
    }
#pragma unroll
    for (int row = 0; row < LANE_ROWS; ++row) {
#pragma unroll
        for (int at = 0; at < GROUPS * LANE_COLUMNS; ++at)
            sums[row][at] = products[row / 2][at / 8 * 4 + at % 4][row % 2 * 2 + at / 4 % 2];
    }
}

template <bool FOURS, int COLUMNS>
__device__ inline void write_sums(const Layer& layer, const Tile& tile, const float (&sums)[LANE_ROWS][COLUMNS]) {
#pragma unroll
    for (int first = 0; first < COLUMNS; first += 4) {
        const int column = tile.first_column + first / 8 * WARP + threadIdx.x % 4 * LANE_COLUMNS + first % 8;
        if (column >= layer.columns) continue;
        const Four bias = read_columns<FOURS>(layer.bias + tile.part * layer.columns, column, layer.columns, true);
#pragma unroll
        for (int row = 0; row < LANE_ROWS; ++row) {
            if (tile.first_row + 8 * row >= layer.rows) continue;
            const i64 line = (i64(tile.first_row + 8 * row) * layer.parts + tile.part) * layer.columns;
            Four four = read_columns<FOURS>(layer.residual + line, column, layer.columns, layer.residual != nullptr);
            float* out = layer.outputs + line + column;
#pragma unroll
            for (int index = 0; index < 4; ++index) {
                float& value = four.values[index];
                value += sums[row][first + index] + bias.values[index];
                if (layer.relu && value < 0.0f) value = 0.0f;
                if (!FOURS && column + index < layer.columns) out[index] = value;
            }
            if (FOURS) *reinterpret_cast<float4*>(out) = {four.values[0], four.values[1], four.values[2], four.values[3]};
        }
    }
}

// A block's warps take rows that follow each other, and so read the same weights at about the same time.
template <bool HALF, int GROUPS>
__device__ inline void make_tile(i64 block, const Layer& layer) {
    const unsigned across = blocks_for(layer.columns, GROUPS * WARP), slice = unsigned(block) / across;
    const unsigned run = slice / layer.parts;
    const int warp_row = run * PRODUCT_THREADS + threadIdx.x / WARP * WARP;
    if (warp_row >= layer.rows) return;
    Tile tile;
    tile.part = slice - run * layer.parts;
    tile.first_row = warp_row + threadIdx.x % WARP / 4;
    if (!HALF && tile.first_row >= layer.rows) return;  // Only the tensor cores need every lane.
    tile.first_column = (unsigned(block) - slice * across) * GROUPS * WARP;
    tile.terms = layer.size * layer.size * layer.channels;
    tile.weights = layer.weights + i64(tile.part) * tile.terms * layer.columns;
#pragma unroll
    for (int row = 0; row < LANE_ROWS; ++row)
        tile.origins[row] = origin_of(layer, min(tile.first_row + 8 * row, layer.rows - 1), tile.part);

    float sums[LANE_ROWS][GROUPS * LANE_COLUMNS] = {};
    if constexpr (HALF) {
        layer.fours ? sum_in_half<true, GROUPS>(layer, tile, sums) : sum_in_half<false, GROUPS>(layer, tile, sums);
    } else {
        layer.fours ? sum_in_float<true>(layer, tile, sums) : sum_in_float<false>(layer, tile, sums);
    }
    layer.fours ? write_sums<true>(layer, tile, sums) : write_sums<false>(layer, tile, sums);
}
