// The kernels of products.cuh. They differ in their operands and in the width of a warp's tile.
#include "products.cuh"

extern "C" __global__ void __launch_bounds__(PRODUCT_THREADS) convolve(
    i64 first_block, const float* maps, const float* weights, const float* bias, const float* residual,
    float* outputs, int height, int width, int channels, int size, int stride, int dilation, int padding,
    int out_height, int out_width, int rows, int columns, int parts, int relu, int fours
) {
    make_tile<false, 1>(
        block_number(first_block), {maps, weights, bias, residual, outputs, height, width, channels, size, stride,
                                    dilation, padding, out_height, out_width, rows, columns, parts, relu, fours}
    );
}

extern "C" __global__ void __launch_bounds__(PRODUCT_THREADS) convolve_half(
    i64 first_block, const float* maps, const float* weights, const float* bias, const float* residual,
    float* outputs, int height, int width, int channels, int size, int stride, int dilation, int padding,
    int out_height, int out_width, int rows, int columns, int parts, int relu, int fours
) {
    make_tile<true, 1>(
        block_number(first_block), {maps, weights, bias, residual, outputs, height, width, channels, size, stride,
                                    dilation, padding, out_height, out_width, rows, columns, parts, relu, fours}
    );
}

extern "C" __global__ void __launch_bounds__(PRODUCT_THREADS) convolve_half_wide(
    i64 first_block, const float* maps, const float* weights, const float* bias, const float* residual,
    float* outputs, int height, int width, int channels, int size, int stride, int dilation, int padding,
    int out_height, int out_width, int rows, int columns, int parts, int relu, int fours
) {
    make_tile<true, 2>(
        block_number(first_block), {maps, weights, bias, residual, outputs, height, width, channels, size, stride,
                                    dilation, padding, out_height, out_width, rows, columns, parts, relu, fours}
    );
}
