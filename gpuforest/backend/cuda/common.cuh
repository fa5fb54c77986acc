// What every kernel shares. Names in capitals come from constants.py and layout.py.
//
// Grids have one dimension. The launcher cuts a grid that is too long into several, so each kernel takes
// `first_block`, the number of blocks that earlier launches covered. Offsets that span a batch have 64 bits.
#pragma once

typedef unsigned char u8;
typedef long long i64;

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int BLEND_ONE = 1 << BLEND_BITS;

// One of the equal parts of an item, such as a tile of a face.
struct Part {
    i64 item;
    int index;
};

__device__ inline Part part_of(i64 number, int parts_per_item) {
    // Dividing in 32 bits is several times quicker.
    const i64 item = number >> 32 ? number / parts_per_item : unsigned(number) / unsigned(parts_per_item);
    return {item, int(number - item * parts_per_item)};
}

__device__ inline i64 block_number(i64 first_block) { return first_block + blockIdx.x; }

__device__ inline i64 thread_number(i64 first_block) {
    return block_number(first_block) * blockDim.x + threadIdx.x;
}

__device__ inline int blocks_for(i64 count, int per_block) {
    return int((count + per_block - 1) / per_block);
}

template <typename Number>
__device__ inline Number clamp(Number value, Number least, Number most) {
    return min(max(value, least), most);
}

__device__ inline u8 to_byte(int value) { return u8(clamp(value, 0, 255)); }

// Scaling by a power of two is exact, so float32 gives what the CPU's float64 does. NaN fails the comparison.
__device__ inline i64 fixed_point(float value, int bits) {
    const float limit = COORDINATE_LIMIT;
    return __float2ll_rd((value > -limit ? fminf(value, limit) : -limit) * float(1 << bits));
}

// The rounded mean of the 2x2 pixels that make one cell of a plane.
__device__ inline int cell_mean(const u8* image, int line, int x, int y) {
    const u8* at = image + i64(2 * y) * line + 2 * x;
    return (at[0] + at[1] + at[line] + at[line + 1] + 2) >> 2;
}

// Every lane must call this, and every lane gets the sum.
__device__ inline i64 warp_sum(i64 value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}
