/* Cyclebook kernels: int16 matrix products on the Cortex-M0+, with no call for a long multiply. */
#ifndef CB_MATMUL_WIDE_M0_H
#define CB_MATMUL_WIDE_M0_H

#include "finish_m0.h"
#include "matmul.h"
#include "pairs_m0.h"

typedef cb_matmul_params cb_matmul_wide_m0_params;

/* One word sums the products' upper halves, and another the whole products, which may wrap around. */
CB_INLINE int64_t cb_wide_sum_m0(const cb_matmul_params *p, const int8_t *a, const int8_t *b)
{
    uint32_t wholes = 0, uppers = 0, i = 0, j = 0;
    CB_UNROLL(8) for (int32_t k = 0; k < p->depth; k++) {
        const uint32_t at = p->a_along == p->b_along ? i : j;
        const int32_t product = (int32_t)(cb_signed(a, CB_INT16, i) * cb_signed(b, CB_INT16, at));
        wholes = cb_opaque(wholes + (uint32_t)product), uppers = cb_opaque(uppers + (uint32_t)(product >> 16));
        i = cb_opaque(i + 2 * (uint32_t)p->a_along);
        j = p->a_along == p->b_along ? 0 : cb_opaque(j + 2 * (uint32_t)p->b_along);
    }
    return (int64_t)(int32_t)uppers * 65536 + (wholes - (uppers << 16));
}

CB_KERNEL void cb_matmul_wide_m0(const cb_matmul_wide_m0_params *p, const void *a, const void *b, void *output)
{
    CB_FOR_EACH_MATRIX(p, i, j)
        CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++)
            CB_UNROLL(1) for (int32_t column = 0; column < p->columns; column++) {
                const int64_t sum = cb_wide_sum_m0(p, (const int8_t *)a + 2 * (i + row * p->a_row),
                                                   (const int8_t *)b + 2 * (j + column * p->b_column));
                cb_put_saturated_m0((int8_t *)output + 2 * (CB_OUT_ROW(p, row) + column), CB_INT16,
                                    cb_rescale_wide(sum, p->multiplier, p->shift));
            }
}

#endif
