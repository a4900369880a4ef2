/* Cyclebook kernels: int8 matrix products on the Cortex-M0+. Four columns of b at a time are copied out as weights. */
#ifndef CB_MATMUL_M0_H
#define CB_MATMUL_M0_H

#include "finish_m0.h"
#include "matmul.h"
#include "vector_m0.h"

typedef cb_matmul_params cb_matmul_m0_params;

/* Copies a row or a column to every `spacing`th byte, with the bits of `flip` flipped. Returns the sum of those bytes. */
CB_INLINE uint32_t cb_copy_line(const int8_t *from, int32_t step, int32_t count, uint32_t flip, uint8_t *to,
                                int32_t spacing)
{
    uint32_t total = 0;
    CB_UNROLL(4) for (int32_t k = 0; k < count; k++)
        total = cb_opaque(total + (to[k * spacing] = (uint8_t)((uint8_t)from[k * step] ^ flip)));
    return total;
}

/* The scratch holds the weights, then what each row of a adds through b's zero point, and then a copy of one row. */
CB_KERNEL void cb_matmul_m0(const cb_matmul_m0_params *p, const int8_t *a, const int8_t *b, int8_t *output,
                            cb_word *scratch, cb_routine *routine)
{
    const uint32_t a_zero = (uint32_t)(p->a_zero + 128), b_zero = (uint32_t)(p->b_zero + 128);
    cb_word *row_excess = scratch + p->depth;
    uint32_t column_excess[4], sums[4];
    CB_FOR_EACH_MATRIX(p, i, j) {
        CB_UNROLL(1) for (int32_t first = 0; first < p->columns; first += 4) {
            const int32_t columns = p->columns % 4 ? cb_min(p->columns - first, 4) : 4;
            CB_UNROLL(1) for (int32_t n = 0; n < columns; n++) {
                const int8_t *column = b + j + (first + n) * p->b_column;
                const uint32_t total = cb_copy_line(column, p->b_along, p->depth, 128, (uint8_t *)scratch + n, 4);
                column_excess[n] = a_zero * (total - b_zero * (uint32_t)p->depth);
            }
            CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++) {
                const int8_t *vector = a + i + row * p->a_row;
                if (p->a_along != 1) {
                    cb_copy_line(vector, p->a_along, p->depth, 0, (uint8_t *)(row_excess + p->rows), 1);
                    vector = (const int8_t *)(row_excess + p->rows);
                }
                if (!first)
                    row_excess[row] = b_zero * cb_lifted_total(vector, CB_INT8, p->depth);
                routine(vector, scratch, (int8_t *)sums, 0);
                const uint32_t excess = row_excess[row];
                int8_t *to = output + CB_OUT_ROW(p, row) + first;
                CB_UNROLL(4) for (int32_t n = 0; n < columns; n++)
                    to[n] = cb_to_int8_m0((int32_t)(sums[n] - excess - column_excess[n]), p->multiplier, p->shift,
                                          p->out_zero);
            }
        }
    }
}

#endif
