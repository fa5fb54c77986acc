// One octave of images of any sizes. Each image has as many blocks, which stride over its pixels.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) halve(
    i64 first_block, const i64* __restrict__ octaves, int count, int octave, int blocks_per_image
) {
    const auto [image, block] = part_of(block_number(first_block), blocks_per_image);
    const i64* target = octaves + (image * count + octave) * VIEW_COLUMNS;
    const i64* source = target - VIEW_COLUMNS;
    const i64 width = target[VIEW_RIGHT] + 1, area = width * (target[VIEW_BOTTOM] + 1);
    for (i64 pixel = i64(block) * THREADS + threadIdx.x; pixel < area; pixel += i64(blocks_per_image) * THREADS) {
        const i64 row = pixel / width, column = pixel - row * width;
        const i64 beside = 2 * column < source[VIEW_RIGHT] ? source[VIEW_PIXEL_STEP] : 0;
        const i64 below = 2 * row < source[VIEW_BOTTOM] ? source[VIEW_ROW_STEP] : 0;
        const i64 first = source[VIEW_ADDRESS] + 2 * (row * source[VIEW_ROW_STEP] + column * source[VIEW_PIXEL_STEP]);
        u8* out = reinterpret_cast<u8*>(target[VIEW_ADDRESS] + row * target[VIEW_ROW_STEP] + 3 * column);
        for (int channel = 0; channel < 3; ++channel) {
            const u8* at = reinterpret_cast<const u8*>(first + channel * source[VIEW_CHANNEL_STEP]);
            out[channel] = u8((at[0] + at[beside] + at[below] + at[below + beside] + 2) >> 2);
        }
    }
}
