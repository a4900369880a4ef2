/* Cyclebook kernels: picks runs of bytes by index. An index out of range is clamped. */
#ifndef CB_GATHER_H
#define CB_GATHER_H

#include "copy.h"

typedef struct {
    int32_t outer, choices, count, run, unit, index_type;
    int32_t runs, gap; /* that an index picks, and the bytes that the output leaves after each */
} cb_gather_params;

CB_KERNEL void cb_gather(const cb_gather_params *p, const void *input, const void *indices, void *output)
{
    for (int32_t outer = 0; outer < p->outer; outer++)
        for (int32_t i = 0; i < p->count; i++) {
            const int32_t choice = cb_min(cb_max(cb_get(indices, p->index_type, i), 0), p->choices - 1);
            const int8_t *from = (const int8_t *)input + (outer * p->choices + choice) * p->runs * p->run;
            int8_t *to = (int8_t *)output + (outer * p->count + i) * p->runs * (p->run + p->gap);
            for (int32_t n = 0; n < p->runs; n++)
                cb_copy_unaligned(from + n * p->run, to + n * (p->run + p->gap), p->run, p->unit);
        }
}

#endif
