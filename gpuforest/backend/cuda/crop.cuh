// The pixels of a crop.
#pragma once
#include "common.cuh"

struct Colour {
    int red, green, blue;
};

struct View {
    const u8* origin;
    i64 row_step, pixel_step, channel_step;
    i64 left, top, right, bottom;  // With BLEND_BITS.
};

// A coordinate with TRANSFORM_BITS as one with BLEND_BITS, inside the window.
__device__ inline i64 within(i64 coordinate, i64 least, i64 most) {
    return clamp(coordinate >> (TRANSFORM_BITS - BLEND_BITS), least, most);
}

// Add the bilinear read at x, y, which have TRANSFORM_BITS. Its weights total BLEND_ONE squared.
__device__ inline void add_tap(const View& view, i64 wide_x, i64 wide_y, Colour& sum) {
    const i64 x = within(wide_x, view.left, view.right), y = within(wide_y, view.top, view.bottom);
    const int across = x & (BLEND_ONE - 1), down = y & (BLEND_ONE - 1);
    const u8* corner = view.origin + unsigned(y >> BLEND_BITS) * view.row_step + unsigned(x >> BLEND_BITS) * view.pixel_step;
    // A neighbour of weight 0 may lie outside the window.
    const i64 beside = across ? view.pixel_step : 0, below = down ? view.row_step : 0;
    const auto blend = [&](const u8* at) {
        const int upper = __ldg(at) * (BLEND_ONE - across) + __ldg(at + beside) * across;
        const int lower = __ldg(at + below) * (BLEND_ONE - across) + __ldg(at + below + beside) * across;
        return upper * (BLEND_ONE - down) + lower * down;
    };
    const int red = blend(corner);
    sum.red += red;
    sum.green += view.channel_step ? blend(corner + view.channel_step) : red;
    sum.blue += view.channel_step ? blend(corner + 2 * view.channel_step) : red;
}

// Taps sit in the middles of equal parts of the crop's pixel, in 256ths of it.
template <int TAPS>
__device__ inline Colour sum_taps(const View& view, i64 cosine, i64 sine, i64 x, i64 y) {
    Colour sum = {0, 0, 0};
#pragma unroll 1
    for (int tap = 0; tap < TAPS * TAPS; ++tap) {
        const int u = (2 * (tap % TAPS) + 1) * 128 / TAPS - 128, v = (2 * (tap / TAPS) + 1) * 128 / TAPS - 128;
        add_tap(view, x + ((cosine * u - sine * v) >> 8), y + ((sine * u + cosine * v) >> 8), sum);
    }
    return sum;
}

struct Pixel {
    u8 luma, blue, red;
};

// One view and one transform, read once for all of a thread's pixels.
struct Cropper {
    View view;
    i64 cosine, sine, origin_x, origin_y;
    int taps;

    __device__ Cropper(const i64* __restrict__ columns, const float* __restrict__ transform) {
        const auto edge = [&](int column) { return columns[column] << BLEND_BITS; };
        view = {
            reinterpret_cast<const u8*>(columns[VIEW_ADDRESS]), columns[VIEW_ROW_STEP], columns[VIEW_PIXEL_STEP],
            columns[VIEW_CHANNEL_STEP], edge(VIEW_LEFT), edge(VIEW_TOP), edge(VIEW_RIGHT), edge(VIEW_BOTTOM)
        };
        const auto fixed = [&](int at) { return fixed_point(transform[at], TRANSFORM_BITS); };
        cosine = fixed(0), sine = fixed(1), origin_x = fixed(2), origin_y = fixed(3);
        const i64 step = max(llabs(cosine), llabs(sine));
        taps = 1 + (step > TWO_TAPS_STEP << TRANSFORM_BITS) + (step > THREE_TAPS_STEP << TRANSFORM_BITS);
    }

    __device__ Pixel operator()(int row, int column) const {
        const i64 x = origin_x + cosine * column - sine * row, y = origin_y + sine * column + cosine * row;
        const Colour sum = taps == 1   ? sum_taps<1>(view, cosine, sine, x, y)
                           : taps == 2 ? sum_taps<2>(view, cosine, sine, x, y)
                                       : sum_taps<3>(view, cosine, sine, x, y);
        const int share = taps == 1 ? 4096 : taps == 2 ? 4096 / 4 : 4096 / 9;
        return {
            u8((((sum.red + 2 * sum.green + sum.blue) >> 10) * share + 32768) >> 16),
            u8(((((sum.blue - sum.green) >> 9) * share) >> 16) + 128),
            u8(((((sum.red - sum.green) >> 9) * share) >> 16) + 128),
        };
    }
};
