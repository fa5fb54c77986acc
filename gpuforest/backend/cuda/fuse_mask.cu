// Adding up the leaves' label patches. A warp takes a site: it reads each tree's patch as runs of bytes, sums
// the trees in registers, and makes one shared-memory atomic for each pixel.
#include "bands.cuh"

extern "C" __global__ void __launch_bounds__(BAND_THREADS) fuse_mask(
    i64 first_block, const int* __restrict__ leaves, int trees, int site_count,
    const int* __restrict__ corners, const int* __restrict__ leaf_labels, const u8* __restrict__ labels,
    int side, int size, int band_cells, int shares, int* __restrict__ sums
) {
    constexpr int WARPS = BAND_THREADS / WARP, PIXELS_EACH = 5;  // A 12x12 patch takes one pass.
    __shared__ int cells[BAND_CELLS];

    const Band band = band_of(block_number(first_block), size * size, band_cells, shares);
    clear_sums(cells, band.length);
    __syncthreads();

    const int area = side * side, lane = threadIdx.x % WARP;
    for (int site = band.share * WARPS + threadIdx.x / WARP; site < site_count; site += shares * WARPS) {
        const int corner = corners[2 * site + 1] * size + corners[2 * site];
        if (corner >= band.first_cell + band.length || corner + side * size <= band.first_cell) continue;
        for (int first = lane; first < area; first += PIXELS_EACH * WARP) {
            int patch[PIXELS_EACH] = {};
            for (int tree = 0; tree < trees; ++tree) {
                const u8* label =
                    labels + i64(leaf_labels[leaves[(band.face * trees + tree) * site_count + site]]) * area;
#pragma unroll
                for (int index = 0; index < PIXELS_EACH; ++index) {
                    const int pixel = first + index * WARP;
                    if (pixel < area) patch[index] += label[pixel];
                }
            }
#pragma unroll
            for (int index = 0; index < PIXELS_EACH; ++index) {
                const int pixel = first + index * WARP, cell = corner + pixel / side * size + pixel % side;
                if (patch[index] && band.holds(cell)) atomicAdd(&cells[cell - band.first_cell], patch[index]);
            }
        }
    }
    __syncthreads();

    flush_sums(cells, band.length, sums + band.face * size * size + band.first_cell);
}
