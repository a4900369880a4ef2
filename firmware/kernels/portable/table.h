/* Cyclebook kernels: any function of a byte, with a row of 256 results for each channel in turn. */
#ifndef CB_TABLE_H
#define CB_TABLE_H

#include "types.h"

typedef struct {
    CB_RUN_FIELDS;
    int32_t channels;
} cb_table_params;

#ifdef __ARM_ARCH_6M__
#define CB_TABLE_BATCH 4 /* it has no registers for more */
#else
#define CB_TABLE_BATCH 8
#endif

CB_INLINE void cb_table_run(const cb_table_params *p, const uint8_t *input, const uint8_t *table, uint8_t *output)
{
    int32_t i = 0;
    /* Loads that follow each other overlap, and a store between them would keep them apart. */
    for (; p->channels == 1 && i + CB_TABLE_BATCH <= p->run; i += CB_TABLE_BATCH) {
        uint8_t results[CB_TABLE_BATCH];
        CB_UNROLL(8) for (int32_t j = 0; j < CB_TABLE_BATCH; j++)
            results[j] = input[i + j];
        CB_UNROLL(8) for (int32_t j = 0; j < CB_TABLE_BATCH; j++)
            results[j] = table[results[j]];
        CB_UNROLL(8) for (int32_t j = 0; j < CB_TABLE_BATCH; j++)
            output[i + j] = results[j];
    }
    for (; i < p->run; i += p->channels)
        for (int32_t c = 0; c < p->channels; c++)
            output[i + c] = table[256 * c + input[i + c]];
}

CB_KERNEL void cb_table(const cb_table_params *p, const uint8_t *input, const uint8_t *table, uint8_t *output)
{
    CB_FOR_EACH_RUN(p, n)
        cb_table_run(p, input + n * p->in_pitch, table, output + n * p->out_pitch);
}

#endif
