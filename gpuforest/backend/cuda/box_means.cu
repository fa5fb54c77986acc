// Local means. A block makes one square tile of one plane: sums along rows go to shared memory, and are
// then added down the columns. The rows pass through in bands, so that any radius fits.
#include "common.cuh"

static_assert(BOX_TILE == WARP, "a warp takes a row of the tile");

// The planes that are read and those that are written must not overlap.
extern "C" __global__ void __launch_bounds__(THREADS) box_means(
    i64 first_block, const u8* __restrict__ source, int source_count, int first, int count, int radius,
    int height, int width, int plane_count, int to, u8* __restrict__ planes
) {
    constexpr int BAND_ROWS = 2 * BOX_TILE, WARPS = THREADS / WARP, ROWS_EACH = BOX_TILE / WARPS;
    __shared__ int row_sums[BAND_ROWS][BOX_TILE];

    const int tiles_across = blocks_for(width, BOX_TILE);
    const auto [number, tile] =
        part_of(block_number(first_block), tiles_across * blocks_for(height, BOX_TILE));
    const auto [face, plane] = part_of(number, count);
    const u8* pixels = source + (face * source_count + first + plane) * height * width;
    const int column = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const int top = tile / tiles_across * BOX_TILE, x = tile % tiles_across * BOX_TILE + column;
    const int left = max(x - radius, 0), right = min(x + radius, width - 1);
    const int end = min(top + BOX_TILE + radius, height);

    int sums[ROWS_EACH] = {};
    for (int band = max(top - radius, 0); band < end; band += BAND_ROWS) {
        const int band_end = min(band + BAND_ROWS, end);
        for (int y = band + warp; y < band_end; y += WARPS) {
            int sum = 0;
#pragma unroll 4
            for (int at = left; at <= right; ++at) sum += pixels[i64(y) * width + at];
            row_sums[y - band][column] = sum;
        }
        __syncthreads();
#pragma unroll
        for (int index = 0; index < ROWS_EACH; ++index) {
            const int y = top + warp + index * WARPS, stop = min(y + radius + 1, band_end);
#pragma unroll 4
            for (int at = max(y - radius, band); at < stop; ++at) sums[index] += row_sums[at - band][column];
        }
        __syncthreads();
    }

    const int side = 2 * radius + 1, share = 65536 / side / side;
    u8* out = planes + (face * plane_count + to + plane) * height * width;
#pragma unroll
    for (int index = 0; index < ROWS_EACH; ++index) {
        const int y = top + warp + index * WARPS;
        if (x < width && y < height) out[i64(y) * width + x] = u8((sums[index] * share + 32768) >> 16);
    }
}
