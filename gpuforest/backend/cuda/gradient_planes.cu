// The gradient planes of crops of one size.
#include "gradient_planes.cuh"

// Without the number of blocks, NVRTC 13.2 spills registers for sm_120.
extern "C" __global__ void __launch_bounds__(THREADS, 2) gradient_planes(
    i64 first_block, const u8* __restrict__ crops, int channels, int crop_height, int crop_width, int floor,
    int plane_count, int margin, u8* __restrict__ planes
) {
    const int height = crop_height / 2, width = crop_width / 2;
    const auto [face, tile] =
        part_of(block_number(first_block), blocks_for(width, GRADIENT_TILE) * blocks_for(height, GRADIENT_TILE));
    make_gradient_planes(
        crops + face * channels * crop_height * crop_width, crop_height, crop_width, tile, floor, margin,
        planes + face * plane_count * (height + 2 * margin) * (width + 2 * margin)
    );
}
