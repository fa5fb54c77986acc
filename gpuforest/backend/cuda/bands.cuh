// Summing a face's maps in shared memory.
//
// The maps, taken as one flat run of cells, are cut into bands that fit. When faces are few, a band's work
// is also dealt out in shares. A block sums one share of one band, and only then adds it to global memory.
#pragma once
#include "common.cuh"

struct Band {
    i64 face;
    int share, first_cell, length;

    __device__ bool holds(int cell) const { return unsigned(cell - first_cell) < unsigned(length); }
};

__device__ inline Band band_of(i64 block, int cells_per_face, int band_cells, int shares) {
    const auto [face, index] = part_of(block, blocks_for(cells_per_face, band_cells) * shares);
    const int first_cell = index / shares * band_cells;
    return {face, index % shares, first_cell, min(band_cells, cells_per_face - first_cell)};
}

__device__ inline void clear_sums(int* sums, int length) {
#pragma unroll 1
    for (int at = threadIdx.x; at < length; at += blockDim.x) sums[at] = 0;
}

__device__ inline void flush_sums(const int* sums, int length, int* totals) {
#pragma unroll 1
    for (int at = threadIdx.x; at < length; at += blockDim.x) {
        if (sums[at]) atomicAdd(totals + at, sums[at]);
    }
}
