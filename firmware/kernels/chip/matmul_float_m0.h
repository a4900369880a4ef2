/* Cyclebook kernels: float matrix products on the Cortex-M0+. Some columns of b at a time are copied out as weights. */
#ifndef CB_MATMUL_FLOAT_M0_H
#define CB_MATMUL_FLOAT_M0_H

#include "matmul.h"
#include "products_m0.h"
#include "routine.h"

typedef cb_matmul_params cb_matmul_float_m0_params;

/* Returns whether all are finite. */
CB_INLINE int cb_columns_as_weights(const cb_matmul_params *p, const cb_word *b, int32_t columns, cb_word *weights)
{
    CB_UNROLL(1) for (int32_t k = 0; k < p->depth; k++, b += p->b_along)
        CB_UNROLL(1) for (int32_t column = 0; column < columns; column++) {
            if (!cb_is_finite(b[column * p->b_column]))
                return 0;
            *weights++ = cb_as_weight(b[column * p->b_column]);
        }
    return 1;
}

CB_INLINE void cb_float_row_m0(const cb_matmul_params *p, cb_adder *add, const cb_float *a, const uint32_t *weights,
                               int32_t columns, cb_float *output)
{
    const struct cb_sums sums = {output, 4 * columns, 4 * columns};
    const int32_t run = p->a_along == 1 ? p->depth : 1;
    for (int32_t column = 0; column < columns; column++)
        ((cb_word *)output)[column] = cb_opaque(0);
    CB_UNROLL(1) for (int32_t k = 0; k < p->depth; k += run)
        add(a + k * p->a_along, weights + k * columns, weights + (k + run) * columns, &sums);
}

/* `weights` has room for a `block` of columns. */
CB_KERNEL void cb_matmul_float_m0(const cb_matmul_float_m0_params *p, const cb_float *a, const cb_word *b,
                                  int32_t block, cb_word *weights, cb_float *output, const cb_staged *staged)
{
    cb_adder *add = cb_adder_of(staged, cb_add_rows);
    CB_FOR_EACH_MATRIX(p, i, j) {
        CB_UNROLL(1) for (int32_t first = 0; first < p->columns; first += block) {
            const int32_t columns = cb_min(block, p->columns - first);
            const int finite = cb_columns_as_weights(p, b + j + first * p->b_column, columns, weights);
            CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++)
                if (finite)
                    cb_float_row_m0(p, add, a + i + row * p->a_row, weights, columns,
                                    output + CB_OUT_ROW(p, row) + first);
                else
                    CB_UNROLL(1) for (int32_t n = first; n < first + columns; n++)
                        cb_matmul_one(p, a, i + row * p->a_row, b, j + n * p->b_column, output, CB_OUT_ROW(p, row) + n);
        }
    }
}

#endif
