/* Cyclebook kernels: keeps each channel's sum over a ring. It runs just before the same columns are written there. */
#ifndef CB_RING_SUM_H
#define CB_RING_SUM_H

#include "types.h"

/* In bytes, as for the ring. */
typedef struct {
    int32_t size, advance, first, count, channels, type;
} cb_ring_sum_params;

CB_KERNEL void cb_ring_sum(const cb_ring_sum_params *p, const void *state, const int8_t *columns, cb_word *sums)
{
    const int32_t pixel = p->channels * cb_size(p->type);
    int32_t at = (int32_t)*(const cb_word *)state + p->advance;
    at += p->first - (at >= p->size ? p->size : 0);
    CB_UNROLL(1) for (int32_t done = 0; done < p->count; done += pixel, at += pixel) {
        at -= at >= p->size ? p->size : 0;
        const int8_t *leaving = (const int8_t *)state + 4 + at;
        CB_UNROLL(4) for (int32_t c = 0; c < p->channels; c++)
            sums[c] += (uint32_t)(cb_get(columns + done, p->type, c) - cb_get(leaving, p->type, c));
    }
}

#endif
