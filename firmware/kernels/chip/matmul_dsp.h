/* Cyclebook kernels: int8 matrix products whose left side lies in rows. Each column of the right is copied out once. */
#ifndef CB_MATMUL_DSP_H
#define CB_MATMUL_DSP_H

#include "dot.h"
#include "matmul.h"

typedef cb_matmul_params cb_matmul_dsp_params;

CB_KERNEL void cb_matmul_dsp(const cb_matmul_dsp_params *p, const int8_t *a, const int8_t *b, int8_t *output, int8_t *copy)
{
    CB_FOR_EACH_MATRIX(p, i, j) {
        CB_UNROLL(1) for (int32_t column = 0; column < p->columns; column++) {
            const int8_t *right = b + j + column * p->b_column;
            for (int32_t k = 0; p->b_along > 1 && k < p->depth; k++)
                copy[k] = right[k * p->b_along];
            CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++) {
                const uint32_t sum = cb_dot(0, a + i + row * p->a_row, p->a_zero, p->b_along > 1 ? copy : right, p->b_zero, p->depth);
                const int32_t scaled = cb_rescale((int32_t)sum, p->multiplier, p->shift);
                cb_put_saturated(output, CB_INT8, CB_OUT_ROW(p, row) + column, scaled + p->out_zero);
            }
        }
    }
}

#endif
