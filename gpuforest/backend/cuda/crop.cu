// Cutting faces out of images. One thread makes one pixel, so a warp writes one run of each channel.
#include "common.cuh"

struct Colour {
    int red, green, blue;
};

// Add the bilinear read at x, y, which have TRANSFORM_BITS. Its weights total BLEND_ONE squared.
__device__ inline void add_tap(const i64* __restrict__ view, i64 x, i64 y, Colour& sum) {
    x = clamp(x, view[VIEW_LEFT] << TRANSFORM_BITS, view[VIEW_RIGHT] << TRANSFORM_BITS);
    y = clamp(y, view[VIEW_TOP] << TRANSFORM_BITS, view[VIEW_BOTTOM] << TRANSFORM_BITS);
    const int across = int(x >> (TRANSFORM_BITS - BLEND_BITS)) & (BLEND_ONE - 1);
    const int down = int(y >> (TRANSFORM_BITS - BLEND_BITS)) & (BLEND_ONE - 1);
    const i64 row_step = view[VIEW_ROW_STEP], pixel_step = view[VIEW_PIXEL_STEP];
    const i64 address = view[VIEW_ADDRESS] + (y >> TRANSFORM_BITS) * row_step + (x >> TRANSFORM_BITS) * pixel_step;
    // A neighbour of weight 0 may lie outside the window.
    const i64 beside = across ? pixel_step : 0, below = down ? row_step : 0;
    const auto blend = [&](int channel) {
        const u8* at = reinterpret_cast<const u8*>(address + channel * view[VIEW_CHANNEL_STEP]);
        const int upper = __ldg(at) * (BLEND_ONE - across) + __ldg(at + beside) * across;
        const int lower = __ldg(at + below) * (BLEND_ONE - across) + __ldg(at + below + beside) * across;
        return upper * (BLEND_ONE - down) + lower * down;
    };
    sum.red += blend(0);
    sum.green += blend(1);
    sum.blue += blend(2);
}

// Taps sit in the middles of equal parts of the crop's pixel, in 256ths of it.
__device__ inline int tap_offset(int tap, int taps) { return (2 * tap + 1) * 128 / taps - 128; }

extern "C" __global__ void __launch_bounds__(THREADS) crop(
    i64 first_block, const i64* __restrict__ views, const float* __restrict__ transforms, int channels,
    int height, int width, u8* __restrict__ crops
) {
    const i64 area = i64(height) * width;
    const auto [face, run] = part_of(block_number(first_block), blocks_for(area, THREADS));
    const i64 pixel = i64(run) * THREADS + threadIdx.x;
    if (pixel >= area) return;
    const auto [row, column] = part_of(pixel, width);

    const float* transform = transforms + 4 * face;
    const i64 cosine = fixed_point(transform[0], TRANSFORM_BITS), sine = fixed_point(transform[1], TRANSFORM_BITS);
    const i64 x = fixed_point(transform[2], TRANSFORM_BITS) + cosine * column;
    const i64 y = fixed_point(transform[3], TRANSFORM_BITS) + sine * column;
    const i64 step = max(llabs(cosine), llabs(sine));
    const int taps = 1 + (step > TWO_TAPS_STEP << TRANSFORM_BITS) + (step > THREE_TAPS_STEP << TRANSFORM_BITS);

    Colour sum = {0, 0, 0};
#pragma unroll 1
    for (int tap = 0; tap < taps * taps; ++tap) {
        const i64 u = tap_offset(tap % taps, taps), v = tap_offset(tap / taps, taps) + 256 * row;
        add_tap(
            views + face * VIEW_COLUMNS, x + ((cosine * u - sine * v) >> 8),
            y + ((sine * u + cosine * v) >> 8), sum
        );
    }

    const int share = 4096 / (taps * taps);
    u8* out = crops + face * channels * area + pixel;
    out[0] = u8((((sum.red + 2 * sum.green + sum.blue) >> 10) * share + 32768) >> 16);
    if (channels == 3) {
        out[area] = u8(((((sum.blue - sum.green) >> 9) * share) >> 16) + 128);
        out[2 * area] = u8(((((sum.red - sum.green) >> 9) * share) >> 16) + 128);
    }
}
