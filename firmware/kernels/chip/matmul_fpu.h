/* Cyclebook kernels: float matrix products on the FPU. A generated routine takes a table of a few rows of the left. */
#ifndef CB_MATMUL_FPU_H
#define CB_MATMUL_FPU_H

#include "fpu.h"
#include "matmul.h"

typedef cb_matmul_params cb_matmul_fpu_params;

CB_KERNEL void cb_matmul_fpu(const cb_matmul_fpu_params *p, const cb_float *a, const cb_float *b, cb_float *output,
                             cb_run *table, int32_t tile_pixels, cb_routine *whole_tile, cb_routine *last_tile)
{
    CB_FOR_EACH_MATRIX(p, i, j) {
        CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row += tile_pixels) {
            for (int32_t n = 0; n < tile_pixels; n++)
                table[n] = a + i + cb_min(row + n, p->rows - 1) * p->a_row;
            cb_routine *routine = last_tile && row + tile_pixels > p->rows ? last_tile : whole_tile;
            routine(table, (const uint32_t *)(b + j), (int8_t *)(output + CB_OUT_ROW(p, row)), 0);
        }
    }
}

#endif
