// Walking the trees. One thread makes one walk, and a warp takes neighbouring sites of one face: near the
// root they share their nodes, and their pixels share cache lines. A node is one 16-byte load.
#include "common.cuh"

static_assert(
    NODE_OFFSET_A == 0 && NODE_OFFSET_B == 1 && NODE_THRESHOLD == 2 && NODE_CHILD == 3, "a node's columns"
);

__device__ inline int leaf_reached(const u8* __restrict__ at, const int4* __restrict__ nodes, int next) {
    while (next >= 0) {
        const auto [offset_a, offset_b, threshold, child] = __ldg(nodes + next);
        next = child < 0 ? child : child + (at[offset_a] - at[offset_b] >= threshold);
    }
    return ~next;
}

extern "C" __global__ void __launch_bounds__(THREADS) traverse(
    i64 first_block, const u8* __restrict__ planes, i64 bytes_per_face, const int* __restrict__ sites,
    int site_count, const int* __restrict__ roots, int walks_per_face, const int4* __restrict__ nodes,
    i64 total, int* __restrict__ leaves
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [face, walk] = part_of(element, walks_per_face);
    const u8* at = planes + face * bytes_per_face + sites[walk % site_count];
    leaves[element] = leaf_reached(at, nodes, roots[walk]);
}
