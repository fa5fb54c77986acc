// Crops freed of their light, as the detector's networks take them. One block makes one patch.
#include "common.cuh"

// Every thread of the block must call this, and every thread gets the sum of `value` over the middle half.
template <typename Value>
__device__ inline int middle_sum(int size, int& total, Value value) {
    const int first = size / 4, side = size - 2 * first;
    i64 sum = 0;
    for (int at = threadIdx.x; at < side * side; at += THREADS)
        sum += value((first + at / side) * size + first + at % side);
    sum = warp_sum(sum);
    if (threadIdx.x % WARP == 0) atomicAdd(&total, int(sum));
    __syncthreads();
    return total;
}

// Outside the patch, values count as 0.
template <typename Value>
__device__ inline int box_sum(int size, int row, int column, Value value) {
    int sum = 0;
    for (int y = max(row - PATCH_RADIUS, 0); y <= min(row + PATCH_RADIUS, size - 1); ++y)
        for (int x = max(column - PATCH_RADIUS, 0); x <= min(column + PATCH_RADIUS, size - 1); ++x)
            sum += value(y * size + x);
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS) patches(
    i64 first_block, const u8* __restrict__ crops, int size, u8* __restrict__ patches
) {
    constexpr int BOX_AREA = (2 * PATCH_RADIUS + 1) * (2 * PATCH_RADIUS + 1);
    __shared__ int totals[4];
    __shared__ short details[LARGEST_PATCH * LARGEST_PATCH];

    const int area = size * size, count = (size - size / 4 * 2) * (size - size / 4 * 2);
    const u8* pixels = crops + block_number(first_block) * 3 * area;
    if (threadIdx.x < 4) totals[threadIdx.x] = 0;
    __syncthreads();

    // Means count in sixteenths of a level.
    int means[3];
    for (int channel = 0; channel < 3; ++channel)
        means[channel] =
            16 * middle_sum(size, totals[channel], [&](int at) { return pixels[channel * area + at]; }) / count;
    const int deviation = middle_sum(size, totals[3], [&](int at) { return abs(16 * pixels[at] - means[0]); }) / count;
    const int gain = (PATCH_SPREAD << 12) / (deviation + 12), least_strength = deviation + deviation / 2 + 60;

    const auto centred = [&](int at) { return pixels[at] - (means[0] >> 4); };
    for (int at = threadIdx.x; at < area; at += THREADS)
        details[at] = short(BOX_AREA * centred(at) - box_sum(size, at / size, at % size, centred));
    __syncthreads();

    for (int at = threadIdx.x; at < area; at += THREADS) {
        const int row = at / size, column = at % size;
        const int in_patch = row / 2 * 2 * size + column / 2 * 4 + row % 2 * 2 + column % 2;
        u8* out = patches + 4 * (block_number(first_block) * area + in_patch);
        for (int channel = 0; channel < 3; ++channel)
            out[channel] =
                to_byte(128 + ((16 * pixels[channel * area + at] - means[channel]) * gain >> (channel ? 11 : 12)));
        const int strength = box_sum(size, row, column, [&](int near) { return abs(int(details[near])) >> 4; });
        out[3] = to_byte(128 + int(float(2 * BOX_AREA * details[at]) / float(strength + least_strength)));
    }
}
