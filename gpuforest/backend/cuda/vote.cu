// Casting the leaves' votes into Hough maps. One thread takes one leaf.
// A vote's mass is counted by the band that holds its cell, and so exactly once.
#include "bands.cuh"

// `band_cells` must be such that no band touches more than BAND_POINTS maps.
extern "C" __global__ void __launch_bounds__(BAND_THREADS) vote(
    i64 first_block, const int* __restrict__ leaves, int trees, int site_count,
    const int* __restrict__ centres, const u8* __restrict__ faceness, const short* __restrict__ votes,
    int votes_per_leaf, const int4* __restrict__ vote_windows, int point_count, int size, int shift,
    int band_cells, int shares, int* __restrict__ maps, int* __restrict__ mass
) {
    __shared__ int cells[BAND_CELLS];
    __shared__ int masses[2 * BAND_POINTS];
    __shared__ int4 rules[BAND_POINTS];

    const int area = size * size, walks = trees * site_count;
    const Band band = band_of(block_number(first_block), point_count * area, band_cells, shares);
    const int first_point = band.first_cell / area;
    const int points = (band.first_cell + band.length - 1) / area + 1 - first_point;
    const i64 first_map = band.face * point_count + first_point;
    clear_sums(cells, band.length);
    clear_sums(masses, 2 * points);
#pragma unroll 1
    for (int slot = threadIdx.x; slot < points; slot += BAND_THREADS) rules[slot] = vote_windows[first_map + slot];
    __syncthreads();

    for (int walk = band.share * BAND_THREADS + threadIdx.x; walk < walks; walk += shares * BAND_THREADS) {
        const int site = walk % site_count, face_there = faceness[band.face * site_count + site];
        const i64 site_x = i64(centres[2 * site]) * (1 << VOTE_BITS);
        const i64 site_y = i64(centres[2 * site + 1]) * (1 << VOTE_BITS);
        const short* cast = votes + i64(leaves[band.face * walks + walk]) * votes_per_leaf * VOTE_COLUMNS;
#pragma unroll 1
        for (int index = 0; index < votes_per_leaf; ++index, cast += VOTE_COLUMNS) {
            const int weight = cast[VOTE_WEIGHT], point = cast[VOTE_POINT], slot = point - first_point;
            if (weight == 0) break;
            if (slot < 0 || slot >= points) continue;
            const auto [left, top, furthest_squared, gate] = rules[slot];
            if (cast[VOTE_SQUARED_DISTANCE] > furthest_squared) continue;
            const i64 column = (site_x + cast[VOTE_X] - left) >> shift, row = (site_y + cast[VOTE_Y] - top) >> shift;
            if (column < 0 || column >= size || row < 0 || row >= size) continue;
            const int cell = point * area + int(row) * size + int(column);
            if (!band.holds(cell)) continue;
            atomicAdd(&masses[2 * slot], weight);
            if (face_there < gate) continue;
            atomicAdd(&masses[2 * slot + 1], weight);
            atomicAdd(&cells[cell - band.first_cell], weight);
        }
    }
    __syncthreads();

    flush_sums(cells, band.length, maps + band.face * point_count * area + band.first_cell);
    flush_sums(masses, 2 * points, mass + 2 * first_map);
}
