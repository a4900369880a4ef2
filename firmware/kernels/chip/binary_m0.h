/* Cyclebook kernels: arithmetic on two tensors of bytes on the Cortex-M0+. A generated routine does two loops of four. */
#ifndef CB_BINARY_M0_H
#define CB_BINARY_M0_H

#include "routine.h"

typedef struct {
    int32_t count0, a_step0, b_step0, out_step0, count1, a_step1, b_step1, out_step1;
} cb_binary_m0_params;

CB_KERNEL void cb_binary_m0(const cb_binary_m0_params *p, cb_routine *routine, const void *a, const void *b,
                            int8_t *output, const uint32_t *constants)
{
    CB_UNROLL(1) for (int32_t j = 0; j < p->count1; j++)
        CB_UNROLL(1) for (int32_t i = 0; i < p->count0; i++)
            routine((const int8_t *)a + j * p->a_step1 + i * p->a_step0,
                    (const uint32_t *)((uintptr_t)b + (uintptr_t)(j * p->b_step1 + i * p->b_step0)),
                    output + j * p->out_step1 + i * p->out_step0, constants);
}

#endif
