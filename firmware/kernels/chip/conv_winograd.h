/* Cyclebook kernels: 3 x 3 convolution by Winograd's method, on the DSP extension.
 *
 * A tile of 2 x 2 outputs needs 4 x 4 inputs, which become 16 terms. A generated routine takes the terms of four
 * tiles, after which stands where each tile's output goes. Along an odd side, the last two tiles overlap.
 * If the layer is pooled, each tile is one block.
 */
#ifndef CB_CONV_WINOGRAD_H
#define CB_CONV_WINOGRAD_H

#include "conv_dsp.h"

typedef cb_conv_params cb_conv_winograd_params;

enum { CB_TILES = 4 };

CB_INLINE uint32_t cb_combine_halves(int adds, uint32_t a, uint32_t b)
{
    if (adds)
        __asm__("sadd16 %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
    else
        __asm__("ssub16 %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
    return a;
}

/* Along either axis, four values become x0 - x2, x1 + x2, x2 - x1 and x1 - x3. */
#define CB_FIRST(n) ((n) == 3 ? 1 : (n))
#define CB_SECOND(n) ((n) == 3 ? 3 : (n) == 2 ? 1 : 2)

CB_INLINE void cb_row_of_terms(const cb_conv_params *p, const int8_t *corner, int32_t row_bytes, int32_t row,
                               int32_t term_words, cb_word *terms)
{
    const uint32_t flip = p->in_type == CB_UINT8 ? 0x80808080 : 0;
    uint32_t even[4], odd[4];
    CB_UNROLL(4) for (int32_t x = 0; x < 4; x++) {
        const uint32_t a = flip ^ *(const cb_unaligned_word *)(corner + CB_FIRST(row) * row_bytes + x * p->in_pitch);
        const uint32_t b = flip ^ *(const cb_unaligned_word *)(corner + CB_SECOND(row) * row_bytes + x * p->in_pitch);
        even[x] = cb_even_bytes(a), odd[x] = cb_odd_bytes(a);
        if (row == 1) {
            cb_add_bytes(b, &even[x], &odd[x]);
        } else {
            even[x] = cb_combine_halves(0, even[x], cb_even_bytes(b));
            odd[x] = cb_combine_halves(0, odd[x], cb_odd_bytes(b));
        }
    }
    CB_UNROLL(4) for (int32_t x = 0; x < 4; x++) {
        terms[x * term_words] = cb_combine_halves(x == 1, even[CB_FIRST(x)], even[CB_SECOND(x)]);
        terms[x * term_words + CB_TILES] = cb_combine_halves(x == 1, odd[CB_FIRST(x)], odd[CB_SECOND(x)]);
    }
}

/* Of one term, for all four tiles and with room for their sums. */
CB_INLINE int32_t cb_term_words(const cb_conv_params *p)
{
    return CB_TILES * ((p->in_channels + 3) / 4 * 2 + 2);
}

/* Of a batch of four tiles, with their places. */
CB_INLINE int32_t cb_batch_words(const cb_conv_params *p)
{
    return 16 * cb_term_words(p) + CB_TILES;
}

/* `terms` is where the tile's first goes. `copy` is room for a tile that reaches into the padding. */
CB_INLINE void cb_transform_tile(const cb_conv_params *p, const int8_t *input, int32_t row, int32_t column,
                                 cb_word *terms, int8_t *copy)
{
    const int32_t term_words = cb_term_words(p), y = cb_min(row, p->out_h - 2), x = cb_min(column, p->out_w - 2);
    const int32_t top = y - p->pad_h, left = x - p->pad_w;
    const int inside = !CB_IS_PADDED(p) || (cb_within(top, p->in_h - 3) && cb_within(left, p->in_w - 3));
    const int8_t *corner = inside ? input + (top * p->in_w + left) * p->in_pitch : copy;
    const int32_t row_bytes = (inside ? p->in_w : 4) * p->in_pitch;
    cb_conv_params wider = *p;
    wider.kernel_h = wider.kernel_w = 4;
    if (!inside)
        cb_copy_padded(&wider, input, top, left, copy, p->in_pitch);
    CB_UNROLL(4) for (int32_t n = 0; n < 4; n++)
        CB_UNROLL(1) for (int32_t i = 0; i < (p->in_channels + 3) / 4; i++)
            cb_row_of_terms(p, corner + 4 * i, row_bytes, n, term_words, terms + 4 * n * term_words + 2 * CB_TILES * i);
    terms[16 * term_words] = (uint32_t)((y * p->out_w / p->pooled_h + x) / p->pooled_w * p->out_pitch * cb_size(p->out_type));
}

CB_KERNEL void cb_conv_winograd(const cb_conv_winograd_params *p, const int8_t *input, const uint32_t *weights,
                                cb_routine *routine, cb_word *terms, void *output)
{
    int32_t tile = 0;
    for (int32_t row = 0; row < p->out_h; row += 2)
        for (int32_t column = 0; column < p->out_w; column += 2) {
            cb_transform_tile(p, input, row, column, terms + tile, (int8_t *)(terms + cb_batch_words(p)));
            /* A short last batch does some of the previous one again. */
            tile = (tile + 1) % CB_TILES;
            if (tile == 0 || (row + 2 >= p->out_h && column + 2 >= p->out_w))
                routine(terms, weights, (int8_t *)output, 0);
        }
}

#endif
