// The views of faces in a stack of images. It makes what `core.geometry.windows` and `Backend.view_stack` do.
#include "common.cuh"

// As `core.arrays.whole_numbers`, and then inside a side of the image.
__device__ inline i64 pixel_within(float place, int side) {
    return clamp(fabsf(place) < float(1 << 30) ? int(place) : 0, 0, side - 1);
}

extern "C" __global__ void __launch_bounds__(THREADS) view_around(
    i64 first_block, i64 address, i64 image_step, i64 row_step, i64 pixel_step, i64 channel_step, int height, int width,
    const i64* __restrict__ image_index, const float* __restrict__ similarities, float span, i64 total,
    i64* __restrict__ views
) {
    const i64 face = thread_number(first_block);
    if (face >= total) return;
    const float* similarity = similarities + 4 * face;
    const float half = hypotf(similarity[0], similarity[1]) * (0.5f * span), x = similarity[2], y = similarity[3];
    const i64 left = pixel_within(x - half, width), top = pixel_within(y - half, height);
    i64* view = views + face * VIEW_COLUMNS;
    view[VIEW_ADDRESS] = address + image_index[face] * image_step;
    view[VIEW_ROW_STEP] = row_step;
    view[VIEW_PIXEL_STEP] = pixel_step;
    view[VIEW_CHANNEL_STEP] = channel_step;
    view[VIEW_LEFT] = left;
    view[VIEW_TOP] = top;
    view[VIEW_RIGHT] = max(left, pixel_within(x + half, width));
    view[VIEW_BOTTOM] = max(top, pixel_within(y + half, height));
}
