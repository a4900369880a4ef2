/* Cyclebook kernels: depthwise convolution on the Cortex-M0+. It copies a channel out for a generated routine. */
#ifndef CB_DEPTHWISE_M0_H
#define CB_DEPTHWISE_M0_H

#include "pairs_m0.h"

/* If the image is done in one band, its rows and columns may have changed places. */
typedef struct {
    CB_CONV_FIELDS;
    int32_t in_row, in_column; /* elements from one to the next */
    int32_t band;              /* rows of output at a time */
    int32_t pitch, planes;     /* the words in a plane's row, and how many planes there are */
    int32_t words;             /* of weights for each channel */
    int32_t upper;             /* the columns from a word's lower half to its upper half */
} cb_depthwise_m0_params;

CB_INLINE uint32_t cb_plane_word(const cb_depthwise_m0_params *p, uint32_t lower, uint32_t upper)
{
    return p->in_type == CB_INT16 ? lower : cb_pair(lower, upper);
}

CB_INLINE uint32_t cb_plane_zero(const cb_depthwise_m0_params *p)
{
    return (uint32_t)(p->in_zero - (p->in_type == CB_UINT8) * 128);
}

/* Words `first` to `end` of a row. The two pointers are to the halves of word 0, as if there were no padding. */
CB_INLINE void cb_copy_words(const cb_depthwise_m0_params *p, const int8_t *lower, int has_lower, const int8_t *upper,
                             int has_upper, int32_t first, int32_t end, cb_word *row)
{
    const uint32_t step = (uint32_t)(p->in_column * cb_size(p->in_type)), zero = cb_plane_zero(p);
    uint32_t at = (uint32_t)first * step;
    has_upper &= p->in_type != CB_INT16;
    CB_UNROLL(8) for (int32_t x = first; x < end; x++, at = cb_opaque(at + step))
        row[x] = cb_plane_word(p, has_lower ? cb_signed(lower, p->in_type, at) : zero,
                               has_upper ? cb_signed(upper, p->in_type, at) : zero);
}

/* The padding is in the plane already. Upper halves reach the image no later than lower ones, and leave it no later. */
CB_INLINE void cb_copy_plane(const cb_depthwise_m0_params *p, const int8_t *channel, int32_t top, int32_t height,
                             cb_word *plane)
{
    const int32_t size = cb_size(p->in_type), first = cb_max(top, 0), end = cb_min(top + height, p->in_h);
    const int32_t lower_from = cb_min(p->pad_w, p->pitch), lower_to = cb_min(p->pad_w + p->in_w, p->pitch);
    const int32_t upper_from = cb_max(p->pad_w - p->upper, 0), upper_to = cb_min(p->pad_w + p->in_w - p->upper, p->pitch);
    uintptr_t start = (uintptr_t)channel + (uintptr_t)((first * p->in_row - p->pad_w * p->in_column) * size);
    cb_word *row = plane + (first - top) * p->pitch;
    CB_UNROLL(1) for (int32_t y = first; y < end; y++, start += (uintptr_t)(p->in_row * size), row += p->pitch) {
        const int8_t *lower = cb_opaque_bytes((const int8_t *)start);
        const int8_t *upper = cb_opaque_bytes((const int8_t *)(start + (uintptr_t)(p->upper * p->in_column * size)));
        row = (cb_word *)(uintptr_t)cb_opaque((uint32_t)(uintptr_t)row);
        cb_copy_words(p, lower, 0, upper, 1, upper_from, cb_min(lower_from, upper_to), row);
        cb_copy_words(p, lower, 1, upper, 1, lower_from, upper_to, row);
        cb_copy_words(p, lower, 1, upper, 0, cb_max(lower_from, upper_to), lower_to, row);
    }
}

/* With two planes the output may overwrite the input from any place below it. Each channel then lands on one other,
 * `shift` channels down, which is therefore the next to be copied, and is copied before it lands. */
CB_INLINE void cb_planes_in_place(const cb_depthwise_m0_params *p, const int8_t *input, const uint32_t *weights,
                                  int32_t height, cb_word *plane, cb_routine *routine, int8_t *output)
{
    const int32_t size = cb_size(p->in_type), count = p->in_channels;
    const int32_t shift = (int32_t)(((uintptr_t)input - (uintptr_t)output) / (uint32_t)size % (uint32_t)count);
    cb_word *full = plane + height * p->pitch;
    CB_UNROLL(1) for (int32_t n = 0, c = 0, start = 0, copied = 0; n <= count; n++) {
        if (n < count)
            cb_copy_plane(p, input + c * size, -p->pad_h, height, plane);
        if (n)
            routine(full, weights + copied * p->words, output + copied * size,
                    (const void *)((uintptr_t)full + (uintptr_t)(4 * p->out_h * p->stride_h * p->pitch)));
        cb_word *const used = full;
        full = plane, plane = used, copied = c;
        c += c < shift ? count - shift : -shift;
        c = c == start ? ++start : c;
    }
}

CB_KERNEL void cb_depthwise_m0(const cb_depthwise_m0_params *p, const int8_t *input, const uint32_t *weights,
                               cb_word *plane, cb_routine *routine, int8_t *output)
{
    const int32_t multiplier = p->out_channels / p->in_channels, size = cb_size(p->out_type);
    const int32_t band_bytes = p->band * p->out_w / CB_POOL_TAPS(p) * p->out_pitch * size;
    CB_UNROLL(1) for (int32_t row = 0; row < p->out_h; row += p->band, output += band_bytes) {
        const int32_t rows = cb_min(p->band, p->out_h - row), top = row * p->stride_h - p->pad_h;
        const int32_t height = (rows - 1) * p->stride_h + (p->kernel_h - 1) * p->dilation_h + 1;
        for (int32_t i = 0; CB_IS_PADDED(p) && i < p->planes * height * p->pitch; i++)
            plane[i] = cb_opaque(cb_plane_word(p, cb_plane_zero(p), cb_plane_zero(p)));
        if (p->planes == 2) {
            cb_planes_in_place(p, input, weights, height, plane, routine, output);
            return;
        }
        /* As a number, since it may lie past the plane. */
        const uintptr_t end = (uintptr_t)plane + (uintptr_t)(4 * rows * p->stride_h * p->pitch);
        CB_UNROLL(1) for (int32_t from = 0, c = 0; from < p->in_channels; from++) {
            cb_copy_plane(p, input + from * cb_size(p->in_type), top, height, plane);
            CB_UNROLL(1) for (int32_t n = 0; n < multiplier; n++, c++)
                routine(plane, weights + c * p->words, output + c * size, (const void *)end);
        }
    }
}

#endif
