// The detector's cascades, on tiles of any shapes at once: their luma, their planes, scores and peaks.
//
// Each tile is cut into squares of GRADIENT_TILE cells, and each of the four kernels has a block for each square.
#include "crop.cuh"
#include "gradient_planes.cuh"

// `starts` has, for each tile, the blocks and the cells of the tiles before it.
struct Square {
    int tile, number, height, width, top, left;
    i64 first_cell;
};

__device__ inline Square square_of(
    i64 block, const i64* __restrict__ starts, const i64* __restrict__ shapes, int tiles
) {
    int tile = 0;
    for (int end = tiles; end - tile > 1;) {
        const int middle = (tile + end) / 2;
        (starts[2 * middle] <= block ? tile : end) = middle;
    }
    const int number = int(block - starts[2 * tile]), height = int(shapes[2 * tile]), width = int(shapes[2 * tile + 1]);
    const int across = blocks_for(width, GRADIENT_TILE);
    const int top = number / across * GRADIENT_TILE, left = number % across * GRADIENT_TILE;
    return {tile, number, height, width, top, left, starts[2 * tile + 1]};
}

// `visit(row, column)` on each of a square's cells, or of its pixels if `scale` is 2.
template <typename Visit>
__device__ inline void for_each_in(const Square& square, int scale, Visit visit) {
    const int side = scale * GRADIENT_TILE;
    for (int at = threadIdx.x; at < side * side; at += THREADS) {
        const int row = scale * square.top + at / side, column = scale * square.left + at % side;
        if (row < scale * square.height && column < scale * square.width) visit(row, column);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) scan_luma(
    i64 first_block, const i64* __restrict__ views, const float* __restrict__ transforms,
    const i64* __restrict__ starts, const i64* __restrict__ shapes, int tiles, u8* __restrict__ luma
) {
    const Square square = square_of(block_number(first_block), starts, shapes, tiles);
    const Cropper pixel_at(views + i64(square.tile) * VIEW_COLUMNS, transforms + 4 * square.tile);
    for_each_in(square, 2, [&](int row, int column) {
        luma[4 * square.first_cell + 2 * square.width * row + column] = pixel_at(row, column).luma;
    });
}

extern "C" __global__ void __launch_bounds__(THREADS) scan_planes(
    i64 first_block, const i64* __restrict__ starts, const i64* __restrict__ shapes, int tiles,
    const u8* __restrict__ luma, u8* __restrict__ planes
) {
    const Square square = square_of(block_number(first_block), starts, shapes, tiles);
    make_gradient_planes(
        luma + 4 * square.first_cell, 2 * square.height, 2 * square.width, square.number, SCAN_FLOOR, 0,
        planes + SCAN_PLANES * square.first_cell
    );
}

// One thread takes one window from tree to tree, until its sum falls under a rejection threshold.
extern "C" __global__ void __launch_bounds__(THREADS) scan_scores(
    i64 first_block, const i64* __restrict__ starts, const i64* __restrict__ shapes, int tiles,
    const u8* __restrict__ planes, const int* __restrict__ splits, const int* __restrict__ values,
    const int* __restrict__ rejection_thresholds, const i64* __restrict__ bands, int trees, int cascades, i64 cells,
    short* __restrict__ scores
) {
    constexpr int TREE_SPLITS = (1 << SCAN_DEPTH) - 1;
    const Square square = square_of(block_number(first_block), starts, shapes, tiles);
    const int height = square.height, width = square.width;
    const int band = int(bands[square.tile]) * trees;
    for_each_in(square, 1, [&](int row, int column) {
        const u8* at = planes + SCAN_PLANES * square.first_cell + row * width + column;
        const auto read = [&](const int* where) { return at[(where[0] * height + where[1]) * width + where[2]]; };
        const bool inside = min(min(row, height - 1 - row), min(column, width - 1 - column)) >= SCAN_REACH;
        short* out = scores + square.first_cell + row * width + column;
#pragma unroll 1
        for (int cascade = 0; cascade < cascades; ++cascade, out += cells) {
            bool alive = inside;
            int sum = 0;
            for (int tree = 0; alive && tree < trees; ++tree) {
                int node = 0;
                for (int depth = 0; depth < SCAN_DEPTH; ++depth) {
                    const int* split = splits + ((cascade * trees + tree) * TREE_SPLITS + node) * SPLIT_COLUMNS;
                    node = 2 * node + 1 + (read(split + SPLIT_A) - read(split + SPLIT_B) >= split[SPLIT_THRESHOLD]);
                }
                sum += values[(tree << SCAN_DEPTH) + node - TREE_SPLITS];
                alive = sum >= rejection_thresholds[band + tree];
            }
            *out = short(alive ? sum : SCAN_REJECTED);
        }
    });
}

extern "C" __global__ void __launch_bounds__(THREADS) scan_peaks(
    i64 first_block, const i64* __restrict__ starts, const i64* __restrict__ shapes, int tiles,
    const short* __restrict__ scores, int cascades, i64 cells, int* __restrict__ count, int* __restrict__ peaks
) {
    const Square square = square_of(block_number(first_block), starts, shapes, tiles);
    const int width = square.width;
    for_each_in(square, 1, [&](int row, int column) {
#pragma unroll 1
        for (int cascade = 0; cascade < cascades; ++cascade) {
            const short* at = scores + cascade * cells + square.first_cell + row * width + column;
            const int own = at[0];
            if (own == SCAN_REJECTED) continue;
            if (own <= at[-1] || own <= at[-width - 1] || own <= at[-width] || own <= at[1 - width]) continue;
            if (own < at[1] || own < at[width + 1] || own < at[width] || own < at[width - 1]) continue;
            int* peak = peaks + i64(atomicAdd(count, 1)) * PEAK_COLUMNS;
            peak[PEAK_TILE] = square.tile;
            peak[PEAK_CASCADE] = cascade;
            peak[PEAK_ROW] = row;
            peak[PEAK_COLUMN] = column;
            peak[PEAK_SCORE] = own;
        }
    });
}
