// Mean shift from the densest cell of each Hough map. A warp takes a map, with its lanes along the rows, and
// needs no barrier or shared memory, so maps of any size run the same way.
#include "common.cuh"

struct WeightedMap {
    const int* votes;
    const u8* prior;
    int size;

    __device__ i64 at(int row, int column) const {
        return i64(__ldg(votes + row * size + column)) * __ldg(prior + row * size + column);
    }

    __device__ i64 sum_along(int row, int left, int right) const {
        i64 sum = 0;
        for (int column = left; column <= right; ++column) sum += at(row, column);
        return sum;
    }
};

// The first cell whose surrounding box holds the most weight, or -1 for an empty map.
__device__ inline int densest_cell(const WeightedMap& map, int radius, int lane) {
    i64 best = 0;
    int where = -1;
    const auto consider = [&](i64 sum, int cell) {
        if (sum > best || (sum == best && cell < where)) best = sum, where = cell;
    };
    for (int column = lane; column < map.size; column += WARP) {
        const int left = max(column - radius, 0), right = min(column + radius, map.size - 1);
        i64 box = 0;
        for (int row = 0; row < min(radius, map.size); ++row) box += map.sum_along(row, left, right);
        for (int row = 0; row < map.size; ++row) {
            if (row + radius < map.size) box += map.sum_along(row + radius, left, right);
            consider(box, row * map.size + column);
            if (row >= radius) box -= map.sum_along(row - radius, left, right);
        }
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        const i64 other = __shfl_xor_sync(ALL_LANES, best, distance);
        consider(other, __shfl_xor_sync(ALL_LANES, where, distance));
    }
    return where;
}

// The weighted mean of the cells around `from`. Positions and the bandwidth have MODE_BITS.
__device__ inline int2 shift_once(
    const WeightedMap& map, int2 from, i64 bandwidth, const int* falloff, int lane
) {
    const int reach = int((2 * bandwidth) >> MODE_BITS) + 1;
    const int left = max((from.x >> MODE_BITS) - reach, 0), top = max((from.y >> MODE_BITS) - reach, 0);
    const int columns = min((from.x >> MODE_BITS) + reach + 1, map.size) - left;
    const int rows = min((from.y >> MODE_BITS) + reach + 1, map.size) - top;
    i64 total = 0, x_sum = 0, y_sum = 0;
    for (int index = lane; index < rows * columns; index += WARP) {
        const int row = top + index / columns, column = left + index % columns;
        i64 weight = map.at(row, column);
        if (weight == 0) continue;
        const i64 across = (column << MODE_BITS) - from.x, down = (row << MODE_BITS) - from.y;
        const i64 step =
            bandwidth ? (across * across + down * down) * FALLOFF_STEPS / (bandwidth * bandwidth) : 0;
        if (step >= FALLOFF_LENGTH) continue;
        weight *= __ldg(falloff + step);
        total += weight;
        x_sum += weight * column;
        y_sum += weight * row;
    }
    total = warp_sum(total);
    if (total == 0) return from;
    return {int((warp_sum(x_sum) << MODE_BITS) / total), int((warp_sum(y_sum) << MODE_BITS) / total)};
}

// Without the number of blocks, NVRTC 13.2 spills registers for sm_120.
extern "C" __global__ void __launch_bounds__(THREADS, 4) find_modes(
    i64 first_block, const int* __restrict__ maps, const u8* __restrict__ priors,
    const int* __restrict__ bandwidths, const int* __restrict__ falloff, int point_count, int size,
    i64 map_count, int2* __restrict__ modes
) {
    const i64 number = thread_number(first_block) / WARP;
    if (number >= map_count) return;
    const int lane = threadIdx.x % WARP, point = int(number % point_count), half = 1 << (MODE_BITS - 1);
    const WeightedMap map = {maps + number * size * size, priors + i64(point) * size * size, size};
    const i64 bandwidth = bandwidths[point];

    const int start = densest_cell(map, int((bandwidth + half) >> MODE_BITS), lane);
    int2 mode = {(size - 1) * half, (size - 1) * half};
    if (start >= 0) mode = {(start % size) << MODE_BITS, (start / size) << MODE_BITS};
    for (int step = 0; step < MODE_STEPS; ++step) {
        const int2 next = shift_once(map, mode, bandwidth, falloff, lane);
        if (next.x == mode.x && next.y == mode.y) break;
        mode = next;
    }
    if (lane == 0) modes[number] = mode;
}
