/* Cyclebook kernels: int8 matrix products whose left side lies in rows, as dense layers on the DSP extension.
 *
 * Each matrix on the right is first laid out as a generated routine takes its weights: for each group of columns,
 * their biases, their values as int16 in the order 0, 2, 1, 3 of each four, and the constants of their scaling.
 */
#ifndef CB_MATMUL_TILED_H
#define CB_MATMUL_TILED_H

#include "conv_dsp.h"
#include "matmul.h"

typedef cb_matmul_params cb_matmul_tiled_params;

/* Value k of a column, less its zero point. A last two have a gap between them, as in conv_dsp.h. */
CB_INLINE int32_t cb_column_value(const cb_matmul_params *p, const int8_t *column, int32_t k)
{
    if (p->depth % 4 == 2 && k >= p->depth - 1)
        k = k == p->depth ? k - 1 : p->depth;
    return k < p->depth ? column[k * p->b_along] - p->b_zero : 0;
}

/* Returns the sum of the four. */
CB_INLINE int32_t cb_lay_out_four(const cb_matmul_params *p, const int8_t *column, int32_t k, int whole, cb_word *to)
{
    int32_t values[4], sum = 0;
    CB_UNROLL(4) for (int32_t n = 0; n < 4; n++)
        sum += values[n] = whole ? column[(k + n) * p->b_along] - p->b_zero : cb_column_value(p, column, k + n);
    to[0] = (uint16_t)values[0] | (uint32_t)values[2] << 16;
    to[1] = (uint16_t)values[1] | (uint32_t)values[3] << 16;
    return sum;
}

CB_INLINE void cb_lay_out(const cb_matmul_params *p, const int8_t *b, int32_t group, const uint32_t *scaling,
                          cb_word *weights)
{
    const int32_t steps = (p->depth + 3) / 4;
    CB_UNROLL(1) for (int32_t c = 0; c < p->columns; c++, b += p->b_column) {
        const int32_t n = (int32_t)((uint32_t)c % (uint32_t)group);
        const int32_t count = p->columns % group ? cb_min(group, p->columns - c + n) : group;
        cb_word *const biases = weights + (c - n) * (2 * steps + 3), *to = biases + count + 2 * n;
        int32_t sum = 0;
        CB_UNROLL(2) for (int32_t k = 0; k + 4 <= p->depth; k += 4, to += 2 * count)
            sum += cb_lay_out_four(p, b, k, 1, to);
        if (p->depth % 4)
            sum += cb_lay_out_four(p, b, p->depth & ~3, 0, to), to += 2 * count;
        biases[n] = (uint32_t)(-p->a_zero * sum);
        to[0] = scaling[0], to[1] = scaling[1];
    }
}

CB_KERNEL void cb_matmul_tiled(const cb_matmul_tiled_params *p, const int8_t *a, const int8_t *b, int8_t *output,
                             int32_t group, const uint32_t *scaling, cb_word *weights, cb_word *patches,
                             int32_t tile_pixels, cb_routine *whole_tile, cb_routine *last_tile)
{
    const struct cb_gathering how = {CB_INT8, CB_WIDENED, tile_pixels};
    CB_FOR_EACH_MATRIX(p, i, j) {
        cb_lay_out(p, b + j, group, scaling, weights);
        CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row += tile_pixels) {
            const int32_t count = last_tile ? cb_min(tile_pixels, p->rows - row) : tile_pixels;
            CB_UNROLL(1) for (int32_t n = 0; n < count; n++)
                cb_gather_runs(how, a + i + (row + n) * p->a_row, 1, 0, 1, 0, p->depth, patches + n);
            (count < tile_pixels ? last_tile : whole_tile)(patches, (const uint32_t *)weights, output + CB_OUT_ROW(p, row), 0);
        }
    }
}

#endif
