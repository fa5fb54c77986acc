// Crops for people and other programs: the reads of `crop`, in full colour and with as many taps as the step needs.
#include "crop.cuh"

// A position with TRANSFORM_BITS, folded about the outer edges of the pixels from `first` to `last`, with BLEND_BITS.
__device__ inline i64 reflected(i64 position, i64 first, i64 last) {
    constexpr int finer = TRANSFORM_BITS - BLEND_BITS;
    const i64 start = (first - BLEND_ONE / 2) * (1 << finer), length = (last + BLEND_ONE - first) << finer;
    if (start <= position && position < start + length) return position;
    // A remainder in 64 bits is a call that spills registers, so multiples of the period are taken off instead.
    i64 along = position < start ? start - 1 - position : position - start, period = 2 * length;
#pragma unroll 1
    while (2 * period <= along) period *= 2;
#pragma unroll 1
    for (; period > length; period /= 2) along -= along >= period ? period : 0;
    return start + min(along, 2 * length - 1 - along);
}

extern "C" __global__ void __launch_bounds__(THREADS) colour_crop(
    i64 first_block, const i64* __restrict__ views, const float* __restrict__ transforms, int mirrored, int size,
    int channels, u8* __restrict__ crops
) {
    const i64 area = i64(size) * size;
    const auto [face, run] = part_of(block_number(first_block), blocks_for(area, THREADS));
    const i64 pixel = i64(run) * THREADS + threadIdx.x;
    if (pixel >= area) return;
    const auto [row, column] = part_of(pixel, size);
    const Cropper cropper(views + face * VIEW_COLUMNS, transforms + 4 * face);
    const View& view = cropper.view;
    const i64 cosine = cropper.cosine, sine = cropper.sine;

    const i64 across = cosine >> (TRANSFORM_BITS - 8), down = sine >> (TRANSFORM_BITS - 8);
    int taps = 1;
    while (taps < MOST_TAPS && across * across + down * down > (256 * taps + TAP_SLACK) * (256 * taps + TAP_SLACK))
        ++taps;

    Colour sum = {0, 0, 0};
#pragma unroll 1
    for (int tap = 0; tap < taps * taps; ++tap) {
        const int u = (2 * (tap % taps) + 1) * 128 / taps - 128, v = (2 * (tap / taps) + 1) * 128 / taps - 128;
        const i64 x = cropper.origin_x + cosine * column - sine * row + ((cosine * u - sine * v) >> 8);
        const i64 y = cropper.origin_y + sine * column + cosine * row + ((sine * u + cosine * v) >> 8);
        const i64 folded_x = reflected(x, view.left, view.right), folded_y = reflected(y, view.top, view.bottom);
        if (mirrored || (folded_x == x && folded_y == y)) add_tap(view, folded_x, folded_y, sum);
    }

    const int weight = taps * taps * BLEND_ONE * BLEND_ONE;
    u8* out = crops + (face * area + pixel) * channels;
    out[0] = (sum.red + weight / 2) / weight;
    if (channels == 3) {
        out[1] = (sum.green + weight / 2) / weight;
        out[2] = (sum.blue + weight / 2) / weight;
    }
}
