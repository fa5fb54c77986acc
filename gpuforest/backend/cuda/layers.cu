// The networks' layers other than products, each in one pass over memory.
#include "common.cuh"

// A thread takes a pixel, so a warp reads a run of each plane.
extern "C" __global__ void __launch_bounds__(THREADS) interleave(
    i64 first_block, const u8* __restrict__ crops, int channels, int area, float offset, float gain, i64 total,
    float* __restrict__ pixels
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [face, pixel] = part_of(element, area);
    for (int channel = 0; channel < channels; ++channel)
        pixels[element * channels + channel] = (crops[(face * channels + channel) * area + pixel] - offset) * gain;
}

// `channels` and `total` count fours, and `width` is that of the fine maps.
extern "C" __global__ void __launch_bounds__(THREADS) add_enlarged(
    i64 first_block, const float4* __restrict__ fine, const float4* __restrict__ coarse, int width, int channels,
    i64 total, float4* __restrict__ sums
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [pixel, channel] = part_of(element, channels);
    const auto [line, x] = part_of(pixel, width);
    const float4 own = fine[element], wider = coarse[(line / 2 * (width / 2) + x / 2) * channels + channel];
    sums[element] = {own.x + wider.x, own.y + wider.y, own.z + wider.z, own.w + wider.w};
}

extern "C" __global__ void __launch_bounds__(THREADS) mix_tokens(
    i64 first_block, const float* __restrict__ matrix, const float* __restrict__ tokens, int rows, int count,
    int width, i64 total, float* __restrict__ mixed
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [token, channel] = part_of(element, width);
    const auto [face, row] = part_of(token, rows);
    const float* column = tokens + face * count * width + channel;
    float sum = 0.0f;
    for (int at = 0; at < count; ++at) sum = __fmaf_rn(matrix[row * count + at], column[at * width], sum);
    mixed[element] = sum;
}

// A thread takes one query and up to ATTENTION_SPAN of its values' channels. The threads of a warp read the same
// key and value together. `narrow` and `width` count fours.
extern "C" __global__ void __launch_bounds__(THREADS) attend(
    i64 first_block, const float4* __restrict__ tokens, const float* __restrict__ allowed, int count, int narrow,
    int width, i64 total, float4* __restrict__ outputs
) {
    constexpr int KEY_FOURS = ATTENTION_KEY / 4, VALUE_FOURS = ATTENTION_SPAN / 4;
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [token, span] = part_of(element, blocks_for(width, VALUE_FOURS));
    const auto [group, own] = part_of(token, count);
    const int line = 2 * narrow + width, first = span * VALUE_FOURS;
    float4 query[KEY_FOURS], sums[VALUE_FOURS] = {};
#pragma unroll
    for (int at = 0; at < KEY_FOURS; ++at) query[at] = at < narrow ? tokens[token * line + at] : float4{};

    float shares = 0.0f;
    for (int other = 0; other < count; ++other) {
        if (allowed[own * count + other] == 0.0f) continue;
        const float4* key = tokens + (group * count + other) * line + narrow;
        float logit = 0.0f;
#pragma unroll
        for (int at = 0; at < KEY_FOURS; ++at) {
            if (at >= narrow) continue;
            const float4 a = query[at], b = key[at];
            logit = __fmaf_rn(a.x, b.x, __fmaf_rn(a.y, b.y, __fmaf_rn(a.z, b.z, __fmaf_rn(a.w, b.w, logit))));
        }
        const float share = expf(clamp(logit, -float(LOGIT_LIMIT), float(LOGIT_LIMIT)));
        shares += share;
#pragma unroll
        for (int at = 0; at < VALUE_FOURS; ++at) {
            if (first + at >= width) continue;
            const float4 value = key[narrow + first + at], sum = sums[at];
            sums[at] = {
                __fmaf_rn(share, value.x, sum.x), __fmaf_rn(share, value.y, sum.y), __fmaf_rn(share, value.z, sum.z),
                __fmaf_rn(share, value.w, sum.w)
            };
        }
    }
    const float gain = 1.0f / shares;
#pragma unroll
    for (int at = 0; at < VALUE_FOURS; ++at) {
        const float4 sum = sums[at];
        if (first + at >= width) continue;
        outputs[token * width + first + at] = {sum.x * gain, sum.y * gain, sum.z * gain, sum.w * gain};
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) sigmoid(
    i64 first_block, const float* __restrict__ logits, i64 total, float* __restrict__ probabilities
) {
    const i64 element = thread_number(first_block);
    if (element < total) probabilities[element] = 0.5f + 0.5f * tanhf(0.5f * logits[element]);
}

extern "C" __global__ void __launch_bounds__(THREADS) to_bytes(
    i64 first_block, const float* __restrict__ probabilities, i64 total, u8* __restrict__ bytes
) {
    const i64 element = thread_number(first_block);
    if (element < total) bytes[element] = u8(fmaxf(probabilities[element], 0.0f) * 255.0f + 0.5f);
}

// Rows of `values` and then of `extra`, which may be null. Columns of `values` from `linear` on pass a ReLU.
extern "C" __global__ void __launch_bounds__(THREADS) round_rows(
    i64 first_block, const float* __restrict__ values, int width, int linear, const float* __restrict__ extra,
    int extra_width, float rounder, i64 total, float* __restrict__ rounded
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [row, column] = part_of(element, width + extra_width);
    const float value = column < width ? values[row * width + column] : extra[row * extra_width + column - width];
    const bool cut = linear <= column && column < width && value < 0.0f;
    rounded[element] = (cut ? 0.0f : value) + rounder - rounder;
}
