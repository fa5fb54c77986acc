// Enough of CUDA to run a .cu file on the CPU.
//
// Blocks run one at a time. Each thread of a block is a fibre that runs to its next barrier or shuffle, so a
// thread gets as far ahead of the others as CUDA allows. Running them in both orders shows a missing barrier.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __syncthreads() emulator::wait(emulator::AT_BARRIER, __LINE__)
#define __shfl_xor_sync(lanes, value, bits) \
    emulator::shuffle(lanes, value, threadIdx.x % 32 ^ (bits), __LINE__)

#ifdef __SANITIZE_ADDRESS__
#define __shared__ static  // Only ordinary variables get red zones.
#else
#define __shared__ static __attribute__((section("shared_memory")))
extern char __start_shared_memory[] __attribute__((visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((visibility("hidden")));
__shared__ __attribute__((used)) char never_empty;
#endif

struct Index {
    unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

struct alignas(8) int2 {
    int x, y;
};
struct alignas(8) short4 {
    short x, y, z, w;
};
struct alignas(16) int4 {
    int x, y, z, w;
};
struct alignas(16) float4 {
    float x, y, z, w;
};

template <typename T>
inline T min(T a, T b) {
    return a < b ? a : b;
}
template <typename T>
inline T max(T a, T b) {
    return a > b ? a : b;
}
template <typename T>
inline T __ldg(const T* at) {
    return *at;
}
template <typename T>
inline T atomicAdd(T* at, T value) {
    return std::exchange(*at, *at + value);
}
// Rounded twice where a GPU rounds once, since not every CPU has the instruction.
inline float __fmaf_rn(float a, float b, float c) { return a * b + c; }
inline long long __float2ll_rd(float value) { return (long long)floorf(value); }

namespace emulator {

constexpr int MOST_THREADS = 1024, LANES = 32, STACK_BYTES = 64 << 10;
enum State { AT_SHUFFLE, AT_BARRIER, FINISHED };

// The compiler's own setjmp saves three words and makes no system call, unlike swapcontext.
struct Context {
    void* words[5];
};
struct Fibre {
    Context context;
    State state;
    int line;
    unsigned shuffles;
};

static Context scheduler;
static Fibre fibres[MOST_THREADS];
static int fibres_made;
static long long exchanged[2][LANES];  // A lane may offer its next value before its last is read.
static void (*body)(void**);
static void** arguments;
static bool backwards, on_fibres;
static const char* failure;

#define UNCHECKED __attribute__((noipa, no_sanitize_address))
UNCHECKED static void jump(Context& to) { __builtin_longjmp(to.words, 1); }
UNCHECKED static void swap(Context& from, Context& to) {
    if (!__builtin_setjmp(from.words)) jump(to);
}

static void wait(State state, int line) {
    if (!on_fibres) {
        failure = "a barrier or shuffle in a kernel that was built to run without fibres";
        return;
    }
    Fibre& fibre = fibres[threadIdx.x];
    fibre.state = state;
    fibre.line = line;
    swap(fibre.context, scheduler);
}

template <typename T>
T shuffle(unsigned lanes, T value, unsigned from, int line) {
    if (lanes != ~0u || from >= LANES) failure = "only shuffles over a whole warp are emulated";
    long long* slots = exchanged[fibres[threadIdx.x].shuffles++ % 2];
    memcpy(slots + threadIdx.x % LANES, &value, sizeof value);
    wait(AT_SHUFFLE, line);
    memcpy(&value, slots + from % LANES, sizeof value);
    return value;
}

static void serve() {
    for (;;) {
        wait(FINISHED, 0);
        body(arguments);
    }
}

UNCHECKED static void make_fibre(int thread) {
    static ucontext_t start;
    getcontext(&start);
    char* stack = (char*)mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, 4096, PROT_NONE);
    start.uc_stack.ss_sp = stack;
    start.uc_stack.ss_size = STACK_BYTES - thread % 64 * 320;  // Staggered, to spread them over the cache.
    makecontext(&start, serve, 0);
    threadIdx.x = thread;
    if (!__builtin_setjmp(scheduler.words)) setcontext(&start);
}

static unsigned in_turn(unsigned index, unsigned count) { return backwards ? count - 1 - index : index; }

static bool together(const Fibre* first, int count) {
    for (int index = 1; index < count; ++index) {
        if (first[index].state != first->state || first[index].line != first->line) return false;
    }
    return true;
}

// Run a warp to its next barrier, or to its end.
static void run_warp(int first) {
    do {
        for (int lane = 0; lane < LANES; ++lane) {
            threadIdx.x = first + in_turn(lane, LANES);
            swap(scheduler, fibres[threadIdx.x].context);
        }
        if (!together(fibres + first, LANES))
            failure = "the lanes of a warp did not all reach the same barrier or shuffle";
    } while (!failure && fibres[first].state == AT_SHUFFLE);
}

static void run_block() {
    const unsigned warps = blockDim.x / LANES;
    while (fibres_made < int(blockDim.x)) make_fibre(fibres_made++);
    for (unsigned thread = 0; thread < blockDim.x; ++thread) fibres[thread].shuffles = 0;
    do {
        for (unsigned warp = 0; warp < warps && !failure; ++warp) run_warp(in_turn(warp, warps) * LANES);
        if (!failure && !together(fibres, blockDim.x))
            failure = "the warps of a block did not all reach the same barrier";
    } while (!failure && fibres[0].state == AT_BARRIER);
    if (failure) fibres_made = 0;  // They are stuck in the kernel.
}

template <typename... Types, size_t... Places>
inline void call(void (*kernel)(Types...), void** values, std::index_sequence<Places...>) {
    kernel(*static_cast<Types*>(values[Places])...);
}

template <typename... Types>
constexpr auto places(void (*)(Types...)) {
    return std::index_sequence_for<Types...>();
}

// Null, or what went wrong. Kernels that never wait run as plain loops.
template <auto kernel, bool waits, bool shares>
const char* launch(unsigned blocks, unsigned threads, bool reverse, void** values) {
    gridDim.x = blocks, blockDim.x = threads;
    backwards = reverse, on_fibres = waits, arguments = values, failure = nullptr;
    body = [](void** values) { call(kernel, values, places(kernel)); };
    if (waits && threads % LANES) return "only whole warps are emulated";
    for (unsigned block = 0; block < blocks && !failure; ++block) {
        blockIdx.x = in_turn(block, blocks);
#ifndef __SANITIZE_ADDRESS__
        if (shares) memset(__start_shared_memory, 0xa5, __stop_shared_memory - __start_shared_memory);
#endif
        if (waits) {
            run_block();
        } else {
            for (unsigned thread = 0; thread < threads; ++thread) {
                threadIdx.x = in_turn(thread, threads);
                call(kernel, values, places(kernel));
            }
        }
    }
    return failure;
}

}  // namespace emulator

// The nearest float16, with ties to even. Older compilers lack the type.
inline unsigned half_bits(float value) {
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    const unsigned sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    if (!(fabsf(value) < 65520)) return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    if (fabsf(value) < 0x1p-14f) return sign | unsigned(lrintf(fabsf(value) * 0x1p24f));
    return sign | (((size + 0xfff + (size >> 13 & 1)) >> 13) - ((127 - 15) << 10));
}

inline float half_value(unsigned bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float finite = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NAN : INFINITY);
}

// What tensor_cores.cuh gives a GPU.
inline unsigned half_pair(float low, float high) { return half_bits(low) | half_bits(high) << 16; }

// Each lane gives its share of the operands, and the first to go on multiplies them for all.
inline void multiply_tiles(const unsigned (&left)[4], const unsigned (&right)[2], float (&sums)[4]) {
    struct Exchange {
        float left[16][16], right[16][8], product[16][8];
        bool multiplied;
    };
    static Exchange exchanges[2];
    static const auto values = [] {
        static float table[1 << 16];
        for (unsigned bits = 0; bits < 1 << 16; ++bits) table[bits] = half_value(bits);
        return table;
    }();
    Exchange& exchange = exchanges[emulator::fibres[threadIdx.x].shuffles++ % 2];
    const int group = threadIdx.x % 32 / 4, first = threadIdx.x % 4 * 2;
    for (int half = 0; half < 2; ++half) {
        for (int word = 0; word < 4; ++word)
            exchange.left[group + word % 2 * 8][word / 2 * 8 + first + half] = values[left[word] >> 16 * half & 0xffff];
        for (int word = 0; word < 2; ++word)
            exchange.right[word * 8 + first + half][group] = values[right[word] >> 16 * half & 0xffff];
    }
    exchange.multiplied = false;
    emulator::wait(emulator::AT_SHUFFLE, __LINE__);
    if (!std::exchange(exchange.multiplied, true)) {
        for (int row = 0; row < 16; ++row) {
            float line[8] = {};
            for (int term = 0; term < 16; ++term) {
                for (int column = 0; column < 8; ++column)
                    line[column] += exchange.left[row][term] * exchange.right[term][column];
            }
            memcpy(exchange.product[row], line, sizeof line);
        }
    }
    for (int index = 0; index < 4; ++index) sums[index] += exchange.product[group + index / 2 * 8][first + index % 2];
}
