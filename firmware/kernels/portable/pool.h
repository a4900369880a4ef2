/* Cyclebook kernels: average and maximum pooling. Padding counts for neither. */
#ifndef CB_POOL_H
#define CB_POOL_H

#include "soft_float.h"
#include "window.h"

typedef struct {
    CB_WINDOW_FIELDS;
    int32_t batches, channels, type, averages;
    float low, high;
    int32_t in_gap, out_gap; /* elements between pixels, where the channels are some of more */
} cb_pool_params;

#define CB_IN_PITCH(p) ((p)->channels + (p)->in_gap)
#define CB_OUT_PITCH(p) ((p)->channels + (p)->out_gap)

/* The part of a window that lies on the image, from element `corner` on. */
struct cb_patch {
    int32_t corner, rows, columns;
};

CB_INLINE struct cb_patch cb_pool_patch(const cb_pool_params *p, int32_t batch, int32_t top, int32_t left)
{
    const int32_t y = CB_IS_PADDED(p) ? cb_max(top, 0) : top, x = CB_IS_PADDED(p) ? cb_max(left, 0) : left;
    const struct cb_patch patch = {
        ((batch * p->in_h + y) * p->in_w + x) * CB_IN_PITCH(p),
        CB_IS_PADDED(p) ? cb_min(top + p->kernel_h, p->in_h) - y : p->kernel_h,
        CB_IS_PADDED(p) ? cb_min(left + p->kernel_w, p->in_w) - x : p->kernel_w,
    };
    return patch;
}

/* For kernels that pool a pixel's channels together. Inside the image they get sizes that are constants. */
#define CB_POOL_BY_PIXELS(p, pool_pixel, input, output)                                                      \
    for (int32_t batch = 0; batch < (p)->batches; batch++)                                                   \
        CB_FOR_EACH_WINDOW(p, top, left) {                                                                   \
            const struct cb_patch patch = cb_pool_patch(p, batch, top, left);                                \
            if (CB_IS_INSIDE(p, top, left))                                                                  \
                pool_pixel(p, input + patch.corner, (p)->kernel_h, (p)->kernel_w, output);                   \
            else                                                                                             \
                pool_pixel(p, input + patch.corner, patch.rows, patch.columns, output);                      \
            output += CB_OUT_PITCH(p);                                                                       \
        }

CB_INLINE int32_t cb_average(int32_t sum, int32_t count)
{
    return (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
}

/* Pools the rows and columns from element `corner` on into element `out`. */
CB_INLINE void cb_pool_one(const cb_pool_params *p, const void *input, int32_t corner, int32_t rows,
                           int32_t columns, void *output, int32_t out)
{
    const int32_t count = rows * columns;
    int32_t whole = p->averages ? 0 : cb_lowest(p->type);
    float real = p->averages ? 0 : -CB_INFINITY;
    for (int32_t y = 0; y < rows; y++)
        for (int32_t x = 0; x < columns; x++) {
            const int32_t i = corner + (y * p->in_w + x) * CB_IN_PITCH(p);
            if (p->type == CB_FLOAT32) {
                const float value = ((const cb_float *)input)[i];
                real = p->averages ? real + value : cb_is_less(real, value) ? value : real;
            } else {
                whole = p->averages ? whole + cb_get(input, p->type, i) : cb_max(whole, cb_get(input, p->type, i));
            }
        }
    if (p->type == CB_FLOAT32) {
        ((cb_float *)output)[out] = cb_clamp_float(p->averages ? real / (float)count : real, p->low, p->high);
        return;
    }
    cb_put(output, p->type, out, cb_clamp(p->averages ? cb_average(whole, count) : whole, p->low, p->high));
}

CB_KERNEL void cb_pool(const cb_pool_params *p, const void *input, void *output)
{
    for (int32_t batch = 0, out = 0; batch < p->batches; batch++)
        CB_FOR_EACH_WINDOW(p, top, left) {
            const struct cb_patch patch = cb_pool_patch(p, batch, top, left);
            for (int32_t c = 0; c < p->channels; c++)
                cb_pool_one(p, input, patch.corner + c, patch.rows, patch.columns, output, out + c);
            out += CB_OUT_PITCH(p);
        }
}

#endif
