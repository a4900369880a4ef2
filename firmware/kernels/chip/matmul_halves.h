/* Cyclebook kernels: int16 matrix products whose left side lies in rows. A routine does two columns for all rows. */
#ifndef CB_MATMUL_HALVES_H
#define CB_MATMUL_HALVES_H

#include "dsp.h"
#include "matmul.h"

typedef cb_matmul_params cb_matmul_halves_params;

/* Columns whose values lie apart are copied out first. */
CB_INLINE void cb_multiply_columns(const cb_matmul_params *p, const cb_half *a, const cb_half *b, cb_half *output,
                                   cb_half *copy, cb_routine *routine, int count)
{
    const int32_t copied = p->b_along > 1 ? p->depth : 0;
    CB_UNROLL(4) for (int32_t k = 0; k < copied; k++) {
        const uint32_t both = count == 2 ? *(const cb_unaligned_word *)(b + k * p->b_along) : (uint32_t)b[k * p->b_along];
        CB_UNROLL(2) for (int n = 0; n < count; n++)
            copy[n * p->depth + k] = (int16_t)(both >> 16 * n);
    }
    routine(a, (const void *)(copied ? copy : b), (int8_t *)output, 0);
}

CB_KERNEL void cb_matmul_halves(const cb_matmul_halves_params *p, const cb_half *a, const cb_half *b, cb_half *output,
                                cb_half *copy, cb_routine *two_columns, cb_routine *last_column)
{
    CB_FOR_EACH_MATRIX(p, i, j) {
        int32_t c = 0;
        CB_UNROLL(1) for (; c + 2 <= p->columns; c += 2)
            cb_multiply_columns(p, a + i, b + j + c * p->b_column, output + CB_OUT_ROW(p, 0) + c, copy, two_columns, 2);
        if (p->columns % 2)
            cb_multiply_columns(p, a + i, b + j + c * p->b_column, output + CB_OUT_ROW(p, 0) + c, copy, last_column, 1);
    }
}

#endif
