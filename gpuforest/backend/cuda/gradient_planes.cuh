// Orientation, magnitude and luma planes at half the crop's size.
//
// A block makes one square tile of one image, so many small crops and one large image both fill the device.
// Two 3x3 filters follow each other, so shared memory holds the tile and a halo of two cells.
#pragma once
#include "common.cuh"

constexpr int HALO = 2;
constexpr int SPAN = GRADIENT_TILE + 2 * HALO;
static_assert(SPAN == WARP && ORIENTATIONS == 8, "a warp takes a row of cells, each of 8 halfwords");

// A word holds the bins of one axis and of the diagonal after it. A bin stays under 1531 and a filter's
// weights total 16, so sums of words never carry from one half into the other.
struct __align__(16) Bins {
    unsigned turns[4];

    __device__ unsigned operator[](int bin) const { return turns[bin / 2] >> (bin % 2 * 16) & 0xffff; }

    __device__ Bins operator+(const Bins& other) const {
        Bins sum;
        for (int turn = 0; turn < 4; ++turn) sum.turns[turn] = turns[turn] + other.turns[turn];
        return sum;
    }
};

// Split each gradient between the nearest axis and the nearest diagonal, and sum the cell's 4 pixels.
__device__ inline Bins bin_gradients(const u8* __restrict__ luma, int line, int x, int y) {
    int on_axis[4] = {}, on_diagonal[4] = {};
    for (int pixel = 0; pixel < 4; ++pixel) {
        const u8* at = luma + i64(2 * y + pixel / 2) * line + 2 * x + pixel % 2;
        int along = at[1] - at[-1], beside = at[line] - at[-line];
        for (int turn = 0; turn < 4; ++turn) {
            on_axis[turn] += max(along - abs(beside), 0);
            on_diagonal[turn] += max(min(along, beside), 0);
            const int turned = -along;
            along = beside;
            beside = turned;
        }
    }
    Bins bins;
    for (int turn = 0; turn < 4; ++turn) bins.turns[turn] = on_axis[turn] | (on_diagonal[turn] * 3 / 2) << 16;
    return bins;
}

// The 3x3 binomial sum (weights total 16).
template <typename Cell>
__device__ inline Cell smooth(const Cell (&cells)[SPAN][SPAN], int row, int column) {
    const auto across = [&](int at) {
        const Cell middle = cells[at][column];
        return cells[at][column - 1] + middle + middle + cells[at][column + 1];
    };
    const Cell middle = across(row);
    return across(row - 1) + middle + middle + across(row + 1);
}

__device__ inline u8 root_byte(float value) { return u8(min(int(sqrtf(value)), 255)); }

// A whole block calls this, for one tile of one image.
__device__ static inline void make_gradient_planes(
    const u8* __restrict__ luma, int crop_height, int crop_width, int tile, int floor, int margin,
    u8* __restrict__ planes
) {
    __shared__ Bins bins[SPAN][SPAN];
    __shared__ int totals[SPAN][SPAN];
    __shared__ int magnitudes[SPAN][SPAN];

    const int height = crop_height / 2, width = crop_width / 2;
    const int tiles_across = blocks_for(width, GRADIENT_TILE);
    const int column = threadIdx.x % WARP, first_row = threadIdx.x / WARP, row_step = THREADS / WARP;
    const int top = tile / tiles_across * GRADIENT_TILE - HALO;
    const int x = tile % tiles_across * GRADIENT_TILE - HALO + column;
    const int rows = min(SPAN, height + HALO - top);

    for (int row = first_row; row < rows; row += row_step) {
        const int y = top + row;
        // Cells on the rim keep a gradient of 0, since they lack a neighbour.
        const bool inner = x >= 1 && x < width - 1 && y >= 1 && y < height - 1;
        const Bins cell = inner ? bin_gradients(luma, crop_width, x, y) : Bins{};
        int total = 0;
        for (int bin = 0; bin < ORIENTATIONS; ++bin) total += cell[bin];
        bins[row][column] = cell;
        totals[row][column] = total;
    }
    __syncthreads();

    for (int row = first_row + 1; row < rows - 1 && column >= 1 && column < SPAN - 1; row += row_step) {
        const bool inside = x >= 0 && x < width && top + row >= 0 && top + row < height;
        magnitudes[row][column] = inside ? smooth(totals, row, column) >> 4 : 0;
    }
    __syncthreads();

    if (column < HALO || column >= SPAN - HALO || x >= width) return;
    const int line = width + 2 * margin;
    const i64 area = i64(height + 2 * margin) * line;
    for (int row = first_row + HALO; row < rows - HALO; row += row_step) {
        const int y = top + row;
        u8* out = planes + i64(y + margin) * line + x + margin;
        // One division, product or root in float32 is rounded the same way on every device.
        const float gain = 65536.0f / float(smooth(magnitudes, row, column) + floor);
        const Bins cell = smooth(bins, row, column);
#pragma unroll
        for (int bin = 0; bin < ORIENTATIONS; ++bin) out[bin * area] = root_byte(float(cell[bin]) * gain);
        out[MAGNITUDE_PLANE * area] = root_byte(float(8 * smooth(totals, row, column)));
        out[LUMA_PLANE * area] = u8(cell_mean(luma, crop_width, x, y));
    }
}
