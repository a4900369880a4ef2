/* Cyclebook kernels: convolution on the DSP extension.
 *
 * The windows of a few output pixels are gathered, four values to two words, or to one if they are compact. A generated
 * routine then multiplies them by all the weights. Within a tile, word j of the window of pixel i is at j * tile_pixels + i.
 */
#ifndef CB_CONV_DSP_H
#define CB_CONV_DSP_H

#include "dsp.h"

typedef cb_conv_params cb_conv_dsp_params;

enum { CB_WIDENED, CB_PAIRED, CB_COMPACT };

struct cb_gathering {
    int32_t type, form, tile_pixels;
};

/* From one four values of a pixel to the next. */
CB_INLINE int32_t cb_step_words(struct cb_gathering how)
{
    return (how.form == CB_COMPACT ? 1 : 2) * how.tile_pixels;
}

/* Takes four bytes, or two words of int16, and returns where the next four go. */
CB_INLINE cb_word *cb_put_four(struct cb_gathering how, uint32_t word, uint32_t second, cb_word *patch)
{
    if (how.type == CB_INT16) {
        patch[0] = (word & 0xFFFF) | second << 16;
        patch[how.tile_pixels] = word >> 16 | (second & 0xFFFF0000);
    } else if (how.form == CB_COMPACT) {
        patch[0] = word ^ (how.type == CB_UINT8 ? 0x80008000 : 0x00800080);
    } else {
        word ^= how.type == CB_UINT8 ? 0x80808080 : 0;
        patch[0] = cb_even_bytes(word);
        patch[how.tile_pixels] = how.form == CB_PAIRED ? word ^ 0x007F007F : cb_odd_bytes(word);
    }
    return patch + cb_step_words(how);
}

/* A window is rows x runs runs of `length` neighbouring values. The whole fours of each come first.
 * A last two values go in the even places, which one multiply takes. */
CB_INLINE void cb_gather_runs(struct cb_gathering how, const int8_t *corner, int32_t rows, int32_t row_bytes,
                              int32_t runs, int32_t run_bytes, int32_t length, cb_word *patch)
{
    const int32_t size = cb_size(how.type), whole = length & ~3;
    CB_UNROLL(3) for (int32_t row = 0; row < rows; row++)
        for (int32_t run = 0; run < runs; run++) {
            const cb_unaligned_word *words = (const cb_unaligned_word *)(corner + row * row_bytes + run * run_bytes);
            CB_UNROLL(8) for (int32_t i = 0; i < whole / 4; i++, words += size)
                patch = cb_put_four(how, words[0], size == 2 ? words[1] : 0, patch);
        }
    if (whole == length)
        return;
    uint64_t spare = 0;
    int32_t count = 0, left = rows * runs * (length - whole);
    CB_UNROLL(10) for (int32_t row = 0; row < rows; row++)
        CB_UNROLL(5) for (int32_t run = 0; run < runs; run++)
            CB_UNROLL(3) for (int32_t i = whole; i < length; i++) {
                const int32_t value = cb_get(corner + row * row_bytes + run * run_bytes, size == 2 ? CB_INT16 : CB_UINT8, i);
                count += --left == 0 && count == 1;
                spare |= size == 2 ? (uint64_t)(uint16_t)value << 16 * count : (uint32_t)value << 8 * count;
                if (++count == 4) {
                    patch = cb_put_four(how, (uint32_t)spare, (uint32_t)(spare >> 32), patch);
                    spare = 0;
                    count = 0;
                }
            }
    if (count)
        cb_put_four(how, (uint32_t)spare, (uint32_t)(spare >> 32), patch);
}

CB_INLINE uint32_t cb_padding(const cb_conv_params *p)
{
    return p->in_type == CB_INT16 ? 0 : (uint8_t)p->in_zero * 0x1010101u;
}

/* Copies a window that reaches into the padding, so that it can be gathered like any other.
 * Its pixels lie `pixel` bytes apart.
 * It goes by whole words, so up to three bytes too many are read and written. */
CB_INLINE void cb_copy_padded(const cb_conv_params *p, const int8_t *image, int32_t top, int32_t left, int8_t *copy,
                              int32_t pixel)
{
    const int32_t size = cb_size(p->in_type), bytes = p->in_channels / p->groups * size;
    const uint32_t padding = cb_opaque(cb_padding(p));
    CB_UNROLL(1) for (int32_t ky = 0, y = top; ky < p->kernel_h; ky++, y += p->dilation_h)
        CB_UNROLL(5) for (int32_t kx = 0, x = left; kx < p->kernel_w; kx++, x += p->dilation_w, copy += pixel) {
            const int8_t *from = image + (y * p->in_w + x) * p->in_pitch * size;
            const int inside = cb_within(y, p->in_h) && cb_within(x, p->in_w);
            if (bytes == 1)
                *copy = inside ? *from : (int8_t)padding;
            else if (inside)
                CB_UNROLL(4) for (int32_t i = 0; i < bytes; i += 4)
                    *(cb_unaligned_word *)(copy + i) = cb_opaque(*(const cb_unaligned_word *)(from + i));
            else
                CB_UNROLL(4) for (int32_t i = 0; i < bytes; i += 4)
                    *(cb_unaligned_word *)(copy + i) = padding;
        }
}

/* With whole fours in each pixel, such a window needs no copy. */
CB_INLINE void cb_gather_taps(const cb_conv_params *p, struct cb_gathering how, const int8_t *image, int32_t top,
                              int32_t left, cb_word *patch)
{
    const int32_t pixel = p->in_pitch * cb_size(p->in_type), depth = p->in_channels / p->groups;
    const uint32_t padding = cb_opaque(cb_padding(p));
    CB_UNROLL(1) for (int32_t ky = 0, y = top; ky < p->kernel_h; ky++, y += p->dilation_h)
        CB_UNROLL(3) for (int32_t kx = 0, x = left; kx < p->kernel_w; kx++, x += p->dilation_w) {
            if (cb_within(y, p->in_h) && cb_within(x, p->in_w))
                cb_gather_runs(how, image + (y * p->in_w + x) * pixel, 1, 0, 1, 0, depth, patch);
            else
                CB_UNROLL(4) for (int32_t i = 0; i < depth / 4; i++)
                    cb_put_four(how, padding, padding, patch + i * cb_step_words(how));
            patch += depth / 4 * cb_step_words(how);
        }
}

CB_INLINE void cb_gather_window(const cb_conv_params *p, struct cb_gathering how, const int8_t *image, int32_t top,
                                int32_t left, int8_t *copy, cb_word *patch)
{
    const int32_t size = cb_size(p->in_type), pixel = p->in_pitch * size, depth = p->in_channels / p->groups;
    const int32_t runs = p->in_pitch == depth && p->dilation_w == 1 ? 1 : p->kernel_w, length = depth * p->kernel_w / runs;
    if (CB_IS_INSIDE(p, top, left)) {
        cb_gather_runs(how, image + (top * p->in_w + left) * pixel, p->kernel_h, p->dilation_h * p->in_w * pixel, runs,
                       p->dilation_w * pixel, length, patch);
    } else if (depth % 4 == 0) {
        cb_gather_taps(p, how, image, top, left, patch);
    } else {
        cb_copy_padded(p, image, top, left, copy, depth * size);
        cb_gather_runs(how, copy, p->kernel_h, runs * length * size, runs, length * size, length, patch);
    }
}

CB_INLINE void cb_conv_group(const cb_conv_params *p, struct cb_gathering how, const int8_t *input,
                             const uint32_t *weights, cb_word *patches, int32_t tiles, cb_routine *whole_tiles,
                             cb_routine *last_tile, int8_t *output)
{
    const int32_t window = p->kernel_h * p->kernel_w * p->in_channels / p->groups;
    const int32_t tile_words = (window + 3) / 4 * cb_step_words(how);
    const int32_t tile_bytes = how.tile_pixels / CB_POOL_TAPS(p) * p->out_pitch * cb_size(p->out_type);
    cb_word *const end = patches + tiles * tile_words, *tile = patches;
    int32_t gathered = 0;
    for (int32_t batch = 0; batch < p->batches; batch++, input += p->in_h * p->in_w * p->in_pitch * cb_size(p->in_type))
        CB_FOR_EACH_BLOCK(p, top, left) {
            int32_t n = 0;
            CB_UNROLL(1) do
                cb_gather_window(p, how, input, top + CB_DOWN(p, n), left + CB_ACROSS(p, n), (int8_t *)end,
                                 tile + gathered++);
            while (CB_POOL_TAPS(p) > 1 && ++n < CB_POOL_TAPS(p));
            if (gathered < how.tile_pixels)
                continue;
            gathered = 0;
            tile += tile_words;
            if (tiles == 1 || tile == end) {
                whole_tiles(patches, weights, output, end);
                output += tiles * tile_bytes;
                tile = patches;
            }
        }
    const int32_t last_tiles = p->batches * p->out_h * p->out_w / how.tile_pixels % tiles;
    if (last_tiles)
        whole_tiles(patches, weights, output, tile);
    if (last_tile)
        last_tile(tile, weights, output + last_tiles * tile_bytes, 0);
}

CB_KERNEL void cb_conv_dsp(const cb_conv_dsp_params *p, const void *input, const uint32_t *weights,
                           int32_t group_words, int32_t form, void *patches, int32_t tile_pixels, int32_t tiles,
                           cb_routine *whole_tiles, cb_routine *last_tile, void *output)
{
    const struct cb_gathering how = {p->in_type, form, tile_pixels};
    const int32_t in_bytes = p->in_channels / p->groups * cb_size(p->in_type);
    const int32_t out_bytes = p->out_channels / p->groups * cb_size(p->out_type);
    for (int32_t group = 0; group < p->groups; group++)
        cb_conv_group(p, how, (const int8_t *)input + group * in_bytes, weights + group * group_words,
                      (cb_word *)patches, tiles, whole_tiles, last_tile, (int8_t *)output + group * out_bytes);
}

#endif
