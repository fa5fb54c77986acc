// Planes of colour and shape. They depend on the mean colour inside the hull, so a block takes a whole face.
#include "common.cuh"

static_assert(FACE_PLANES == 7 && HULL_SIDES <= THREADS, "see the last loop, and the loading of the sides");

struct __align__(16) Side {
    int normal_x, normal_y, offset;
};

// Positive outside the hull. Unsigned arithmetic wraps as the CPU's does when the points are absurd.
__device__ inline int hull_distance(const Side (&sides)[HULL_SIDES], unsigned x, unsigned y) {
    int distance = -(1 << 30);
#pragma unroll 4
    for (const Side side : sides)
        distance = max(distance, int(x * side.normal_x + y * side.normal_y - side.offset));
    return distance;
}

// Every thread must call this. The total is complete after the next barrier.
__device__ inline void add_to_total(unsigned long long& total, i64 value) {
    value = warp_sum(value);
    if (threadIdx.x % WARP == 0) atomicAdd(&total, (unsigned long long)value);
}

extern "C" __global__ void __launch_bounds__(THREADS) face_planes(
    i64 first_block, const u8* __restrict__ crops, const int* __restrict__ normals,
    const int* __restrict__ hulls, int crop_height, int crop_width, int plane_count, int margin,
    u8* __restrict__ planes
) {
    enum { LUMA, BLUE, RED, INSIDE, DEVIATION, TOTALS };
    __shared__ Side sides[HULL_SIDES];
    __shared__ unsigned long long totals[TOTALS];

    const i64 face = block_number(first_block), crop_area = i64(crop_height) * crop_width;
    const int height = crop_height / 2, width = crop_width / 2, cells = height * width, thread = threadIdx.x;
    const auto colour = [&](int channel, int cell) {
        return cell_mean(crops + (3 * face + channel) * crop_area, crop_width, cell % width, cell / width);
    };
    const auto distance = [&](int cell) { return hull_distance(sides, cell % width, cell / width); };

    if (thread < HULL_SIDES) {
        sides[thread] = {normals[2 * thread], normals[2 * thread + 1], hulls[face * HULL_SIDES + thread]};
    }
    if (thread < TOTALS) totals[thread] = 0;
    __syncthreads();

    int sums[INSIDE + 1] = {};
    for (int cell = thread; cell < cells; cell += THREADS) {
        if (distance(cell) > 0) continue;
        for (int channel = LUMA; channel <= RED; ++channel) sums[channel] += colour(channel, cell);
        ++sums[INSIDE];
    }
    for (int index = LUMA; index <= INSIDE; ++index) add_to_total(totals[index], sums[index]);
    __syncthreads();

    const auto mean = [&](int index) { return int(totals[index] / max(totals[INSIDE], 1ull)); };
    const int mean_luma = mean(LUMA), mean_blue = mean(BLUE), mean_red = mean(RED);
    int deviation = 0;
    for (int cell = thread; cell < cells; cell += THREADS) {
        if (distance(cell) <= 0) deviation += abs(colour(LUMA, cell) - mean_luma);
    }
    add_to_total(totals[DEVIATION], deviation);
    __syncthreads();

    const int gain = (32 << 8) / (mean(DEVIATION) + 4), line = width + 2 * margin;
    const i64 area = i64(height + 2 * margin) * line;
    for (int cell = thread; cell < cells; cell += THREADS) {
        const int x = cell % width, y = cell / width, blue = colour(BLUE, cell), red = colour(RED, cell);
        const int lightness = ((colour(LUMA, cell) - mean_luma) * gain) >> 8;
        const int hue = abs(blue - mean_blue) + abs(red - mean_red);
        u8* out =
            planes + (face * plane_count + GRADIENT_PLANES) * area + i64(y + margin) * line + x + margin;
        out[0] = to_byte(128 + lightness);
        out[area] = to_byte(4 * blue - 384);
        out[2 * area] = to_byte(4 * red - 384);
        out[3 * area] = to_byte(6 * hue + (abs(lightness) >> 1));
        out[4 * area] = to_byte(128 + (distance(cell) >> (HULL_BITS - 3)));
        out[5 * area] = to_byte(x * 255 / width);
        out[6 * area] = to_byte(y * 255 / height);
    }
}
