/* Cyclebook kernels: a batch of matrix products, either side of which may be transposed or broadcast. */
#ifndef CB_MATMUL_H
#define CB_MATMUL_H

#include "fixed_point.h"
#include "soft_float.h"

typedef struct {
    int32_t count0, a_step0, b_step0, out_step0, count1, a_step1, b_step1, out_step1;
    int32_t count2, a_step2, b_step2, out_step2;
    int32_t rows, columns, depth, a_row, a_along, b_column, b_along, out_row;
    int32_t type, a_zero, b_zero, out_zero, multiplier, shift;
} cb_matmul_params;

CB_INLINE void cb_matmul_one(const cb_matmul_params *p, const void *a, int32_t i, const void *b, int32_t j,
                             void *output, int32_t out)
{
    float real = 0;
    int32_t sum = 0;
    int64_t wide_sum = 0;
    for (int32_t k = 0; k < p->depth; k++, i += p->a_along, j += p->b_along)
        if (p->type == CB_FLOAT32)
            real += ((const cb_float *)a)[i] * ((const cb_float *)b)[j];
        else if (p->type == CB_INT16)
            wide_sum += (int64_t)cb_get(a, CB_INT16, i) * cb_get(b, CB_INT16, j);
        else
            sum += (cb_get(a, CB_INT8, i) - p->a_zero) * (cb_get(b, CB_INT8, j) - p->b_zero);
    if (p->type == CB_FLOAT32)
        ((cb_float *)output)[out] = real;
    else if (p->type == CB_INT16)
        cb_put_saturated(output, CB_INT16, out, cb_rescale_wide(wide_sum, p->multiplier, p->shift));
    else
        cb_put_saturated(output, CB_INT8, out, cb_rescale(sum, p->multiplier, p->shift) + p->out_zero);
}

/* Visits each pair of matrices, which begin at i and j. */
#define CB_FOR_EACH_MATRIX(p, i, j)                                                                          \
    for (int32_t i2 = 0; i2 < (p)->count2; i2++)                                                             \
        for (int32_t i1 = 0; i1 < (p)->count1; i1++)                                                         \
            for (int32_t i0 = 0, i = i2 * (p)->a_step2 + i1 * (p)->a_step1, j = i2 * (p)->b_step2 + i1 * (p)->b_step1; \
                 i0 < (p)->count0; i0++, i += (p)->a_step0, j += (p)->b_step0)

/* In that loop, where a row of their product begins. */
#define CB_OUT_ROW(p, row) (i2 * (p)->out_step2 + i1 * (p)->out_step1 + i0 * (p)->out_step0 + (row) * (p)->out_row)

CB_KERNEL void cb_matmul(const cb_matmul_params *p, const void *a, const void *b, void *output)
{
    CB_FOR_EACH_MATRIX(p, i, j)
        for (int32_t row = 0; row < p->rows; row++)
            for (int32_t column = 0; column < p->columns; column++)
                cb_matmul_one(p, a, i + row * p->a_row, b, j + column * p->b_column, output, CB_OUT_ROW(p, row) + column);
}

#endif
