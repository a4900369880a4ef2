/* Cyclebook kernels: a strided copy, which slices, joins, pads, tiles and transposes. All sizes are in bytes. */
#ifndef CB_COPY_H
#define CB_COPY_H

#include "types.h"

typedef struct {
    int32_t unit, run, from, to;
    int32_t count0, from_step0, to_step0, count1, from_step1, to_step1, count2, from_step2, to_step2;
    int32_t count3, from_step3, to_step3, count4, from_step4, to_step4;
} cb_copy_params;

/* Copies `run` bytes, `unit` at a time. The empty assembly keeps the loop from becoming a call of memmove. */
CB_INLINE void cb_copy_run(const int8_t *from, int8_t *to, int32_t run, int32_t unit)
{
    const int32_t type = unit == 4 ? CB_INT32 : unit == 2 ? CB_INT16 : CB_INT8, count = run / unit;
    int32_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const int32_t a = cb_get(from, type, i), b = cb_get(from, type, i + 1);
        const int32_t c = cb_get(from, type, i + 2), d = cb_get(from, type, i + 3);
        __asm__("" ::: "memory");
        cb_put(to, type, i, a);
        cb_put(to, type, i + 1, b);
        cb_put(to, type, i + 2, c);
        cb_put(to, type, i + 3, d);
    }
    for (; i < count; i++)
        cb_put(to, type, i, cb_get(from, type, i));
}

/* Where a word may lie anywhere, it is quicker than its bytes, though not than its halves. */
CB_INLINE void cb_copy_unaligned(const int8_t *from, int8_t *to, int32_t run, int32_t unit)
{
    int32_t done = 0;
#ifdef __ARM_FEATURE_UNALIGNED
    const int32_t in_words = unit == 1 ? run & ~3 : 0;
    CB_UNROLL(8) for (; done < in_words; done += 4) {
        const uint32_t word = *(const cb_unaligned_word *)(from + done);
        __asm__("" ::: "memory");
        *(cb_unaligned_word *)(to + done) = word;
    }
#endif
    cb_copy_run(from + done, to + done, run - done, unit);
}

CB_KERNEL void cb_copy(const cb_copy_params *p, const void *input, void *output)
{
    for (int32_t i4 = 0; i4 < p->count4; i4++)
        for (int32_t i3 = 0; i3 < p->count3; i3++)
            for (int32_t i2 = 0; i2 < p->count2; i2++)
                for (int32_t i1 = 0; i1 < p->count1; i1++) {
                    int32_t from = p->from + i4 * p->from_step4 + i3 * p->from_step3 + i2 * p->from_step2;
                    int32_t to = p->to + i4 * p->to_step4 + i3 * p->to_step3 + i2 * p->to_step2;
                    from += i1 * p->from_step1;
                    to += i1 * p->to_step1;
                    for (int32_t i0 = 0; i0 < p->count0; i0++, from += p->from_step0, to += p->to_step0)
                        cb_copy_unaligned((const int8_t *)input + from, (int8_t *)output + to, p->run, p->unit);
                }
}

#endif
