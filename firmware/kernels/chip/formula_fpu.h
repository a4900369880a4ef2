/* Cyclebook kernels: element-wise operations on floats, in one pass of a routine that takes a list of its sources. */
#ifndef CB_FORMULA_FPU_H
#define CB_FORMULA_FPU_H

#include "fpu.h"

typedef struct {
    int32_t sources;
} cb_formula_fpu_params;

CB_KERNEL void cb_formula_fpu(const cb_formula_fpu_params *p, cb_routine *routine, const uint32_t *numbers, const void *a,
                              const void *b, const void *c, const void *d, const void *e, void *output)
{
    const void *const given[] = {a, b, c, d, e}, *list[5];
    CB_UNROLL(5) for (int32_t i = 0; i < p->sources; i++)
        list[i] = given[i];
    routine(list, numbers, (int8_t *)output, 0);
}

#endif
