// A warp's product of small matrices on the tensor cores: float16 operands, float32 sums.
// The layouts are those of PTX's mma.m16n8k16. The tests' emulator brings its own versions of both functions.
#pragma once

#ifdef __CUDA_ARCH__

// Two floats, rounded to float16, in one word.
__device__ inline unsigned half_pair(float low, float high) {
    unsigned pair;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(pair) : "f"(low), "f"(high));
#endif
    return pair;
}

// sums (16x8) += left (16x16) times right (16x8). Every lane must call this.
__device__ inline void multiply_tiles(const unsigned (&left)[4], const unsigned (&right)[2], float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
#elif __CUDA_ARCH__ >= 750  // Older cards lack the instruction, and are not asked to run this.
    for (int half = 0; half < 2; ++half) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(left[2 * half]), "r"(left[2 * half + 1]), "r"(right[half]));
    }
#endif
}

#endif
