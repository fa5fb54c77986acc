// Cutting faces out of images. A thread makes CROP_PIXELS pixels, which share the cost of reading the view and the
// transform. They lie a block apart, so a warp writes one run of each channel.
#include "crop.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) crop(
    i64 first_block, const i64* __restrict__ views, const float* __restrict__ transforms, int channels,
    int height, int width, u8* __restrict__ crops
) {
    const i64 area = i64(height) * width;
    const auto [face, run] = part_of(block_number(first_block), blocks_for(area, CROP_PIXELS * THREADS));
    const Cropper pixel_at(views + face * VIEW_COLUMNS, transforms + 4 * face);

    i64 pixel = i64(run) * CROP_PIXELS * THREADS + threadIdx.x;
#pragma unroll 1
    for (int made = 0; made < CROP_PIXELS && pixel < area; ++made, pixel += THREADS) {
        const auto [row, column] = part_of(pixel, width);
        const Pixel colour = pixel_at(int(row), column);
        u8* out = crops + face * channels * area + pixel;
        out[0] = colour.luma;
        if (channels == 3) {
            out[area] = colour.blue;
            out[2 * area] = colour.red;
        }
    }
}
