// Reading planes and feature maps at scattered places.
//
// One thread makes one element, in the output's order. Writes are therefore coalesced, and the threads of a
// warp read around the same site, or along the channels of the same cell.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) gather(
    i64 first_block, const u8* __restrict__ planes, int plane_count, int height, int width,
    const float* __restrict__ points, int point_count, const int* __restrict__ grid, int site_count,
    int count, i64 total, float* __restrict__ features
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [point, feature] = part_of(element, site_count * count);
    const int site = feature / count, plane = feature % count;
    const u8* pixels = planes + (point / point_count * plane_count + plane) * height * width;

    const int x = int(fixed_point(points[2 * point], BLEND_BITS));
    const int y = int(fixed_point(points[2 * point + 1], BLEND_BITS));
    const int across = x & (BLEND_ONE - 1), down = y & (BLEND_ONE - 1);
    const int column = (x >> BLEND_BITS) + grid[2 * site], row = (y >> BLEND_BITS) + grid[2 * site + 1];
    const int left = clamp(column, 0, width - 1), right = clamp(column + 1, 0, width - 1);
    const auto blend = [&](int at) {
        const u8* line = pixels + i64(clamp(at, 0, height - 1)) * width;
        return line[left] * (BLEND_ONE - across) + line[right] * across;
    };
    features[element] = float((blend(row) * (BLEND_ONE - down) + blend(row + 1) * down) >> (2 * BLEND_BITS));
}

extern "C" __global__ void __launch_bounds__(THREADS) differences(
    i64 first_block, const u8* __restrict__ planes, const i64* __restrict__ sites, int samples_per_node,
    const int2* __restrict__ offsets, int tests, i64 total, short* __restrict__ table
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [site, test] = part_of(element, tests);
    const int2 pair = __ldg(offsets + site / samples_per_node * tests + test);
    const u8* at = planes + sites[site];
    table[element] = short(at[pair.x] - at[pair.y]);
}

// `channels` and `total` count Values.
template <typename Value>
__device__ inline void unfold_element(
    i64 element, const Value* __restrict__ maps, int height, int width, int channels, int size, int stride,
    int dilation, int padding, int rows, int columns, i64 total, Value* __restrict__ windows
) {
    if (element >= total) return;
    const auto [window, within] = part_of(element, size * size * channels);
    const auto [face, place] = part_of(window, rows * columns);
    const int tap = within / channels, channel = within % channels;
    const int y = place / columns * stride - padding + tap / size * dilation;
    const int x = place % columns * stride - padding + tap % size * dilation;
    const bool inside = y >= 0 && y < height && x >= 0 && x < width;
    windows[element] =
        inside ? __ldg(maps + ((face * height + y) * width + x) * channels + channel) : Value{};
}

extern "C" __global__ void __launch_bounds__(THREADS) unfold(
    i64 first_block, const float* __restrict__ maps, int height, int width, int channels, int size,
    int stride, int dilation, int padding, int rows, int columns, i64 total, float* __restrict__ windows
) {
    unfold_element(
        thread_number(first_block), maps, height, width, channels, size, stride, dilation, padding, rows,
        columns, total, windows
    );
}

// The same, 16 bytes at a time, for channels that come in fours.
extern "C" __global__ void __launch_bounds__(THREADS) unfold_fours(
    i64 first_block, const float4* __restrict__ maps, int height, int width, int channels, int size,
    int stride, int dilation, int padding, int rows, int columns, i64 total, float4* __restrict__ windows
) {
    unfold_element(
        thread_number(first_block), maps, height, width, channels, size, stride, dilation, padding, rows,
        columns, total, windows
    );
}

// Rounded after the product and again after the sum, as on the CPU: the source is built with --fmad=false.
__device__ inline float mix(float from, float to, float share) { return from + (to - from) * share; }

extern "C" __global__ void __launch_bounds__(THREADS) sample(
    i64 first_block, const float* __restrict__ maps, int height, int width, int channels,
    const float* __restrict__ positions, int position_count, i64 total, float* __restrict__ values
) {
    const i64 element = thread_number(first_block);
    if (element >= total) return;
    const auto [position, channel] = part_of(element, channels);
    const int x = int(clamp(fixed_point(positions[2 * position], 8), 0ll, i64(width - 1) << 8));
    const int y = int(clamp(fixed_point(positions[2 * position + 1], 8), 0ll, i64(height - 1) << 8));
    const float* at =
        maps + ((position / position_count * height + (y >> 8)) * width + (x >> 8)) * channels + channel;
    // A neighbour of weight 0 may lie outside the map.
    const i64 beside = x & 255 ? channels : 0, below = y & 255 ? i64(width) * channels : 0;
    const float across = float(x & 255) * (1.0f / 256), down = float(y & 255) * (1.0f / 256);
    values[element] = mix(mix(at[0], at[beside], across), mix(at[below], at[below + beside], across), down);
}
