/* Cyclebook kernels: quantises each image of a hybrid layer, with its padding, so that any int8 kernel can take it. */
#ifndef CB_HYBRID_IN_H
#define CB_HYBRID_IN_H

#include "conv_hybrid.h"
#ifdef __ARM_FP
#include "fpu.h"
#else
#include "hybrid_m0.h"
#endif

typedef struct {
    int32_t batches, rows, row_values, symmetric;
    int32_t in_pitch, abreast;  /* the step from row to row of the input, and how many make one of the padded image */
    int32_t first, pitch, size; /* in the padded image: its first value, the step from row to row, and its bytes */
} cb_hybrid_in_params;

/* As cb_range_of, by the floats' bits. Returns whether all are numbers that the range can take. */
CB_INLINE int cb_quick_range(const cb_word *values, int32_t runs, int32_t count, int32_t pitch, int symmetric,
                             struct cb_range *range)
{
    uint32_t low = 0x80000000u;
    int32_t high = 0;
    CB_UNROLL(1) for (int32_t run = 0; run < runs; run++, values += pitch)
        CB_UNROLL(4) for (int32_t i = 0; i < count; i++) {
#ifdef __ARM_FP
            low = values[i] > low ? values[i] : low;
            high = cb_max(high, (int32_t)values[i]);
#else
            cb_widen_m0(values[i], &low, &high);
#endif
        }
    *range = cb_range_between(cb_real_of(low), cb_real_of((uint32_t)high), symmetric);
    return low < 0xFF800000u && high < 0x7F800000 && range->inverse < CB_INFINITY;
}

/* As cb_quantize_in. `usual` is what cb_quick_range said. */
CB_INLINE void cb_quantize_row(struct cb_range range, int usual, const cb_float *input, int32_t count, int8_t *to)
{
#ifdef __ARM_FP
    const int32_t lanes = CB_LANES, quick = usual ? count / lanes * lanes : 0;
    CB_UNROLL(1) for (int32_t first = 0; first < quick; first += lanes) {
        float x[CB_LANES];
        CB_EACH(x, input[first + i]);
        CB_EACH(x, x[i] * range.inverse);
        CB_EACH(x, (float)range.zero + x[i]);
        CB_UNROLL(4) for (int32_t i = 0; i < lanes; i++)
            cb_put_saturated(to, CB_INT8, first + i, cb_round_number(x[i]));
    }
    cb_quantize_in(range, input + quick, count - quick, to + quick);
#else
    cb_quantize_in_m0(input, to, count, &range, usual);
#endif
}

CB_KERNEL void cb_hybrid_in(const cb_hybrid_in_params *p, const cb_float *input, struct cb_range *ranges, int8_t *padded)
{
    const int32_t count = p->rows * p->row_values;
    const int32_t runs = p->in_pitch == p->row_values ? 1 : p->rows;
    CB_UNROLL(1) for (int32_t batch = 0; batch < p->batches; batch++, padded += p->size) {
        struct cb_range range;
        const int usual = cb_quick_range((const cb_word *)input, runs, count / runs, p->in_pitch, p->symmetric, &range);
        if (__builtin_expect(!usual, 0))
            range = cb_range_of(input, runs, count / runs, p->in_pitch, p->symmetric);
        ranges[batch] = range;
        for (int32_t i = 0; p->size > count && i < p->size; i += 4)
            *(cb_unaligned_word *)(padded + i) = cb_opaque((uint8_t)range.zero * 0x1010101u);
        CB_UNROLL(1) for (int32_t row = 0; row < p->rows; row++, input += p->in_pitch) {
            int8_t *const to = padded + p->first + row * p->row_values +
                               (uint32_t)row / (uint32_t)p->abreast * (uint32_t)(p->pitch - p->abreast * p->row_values);
            cb_quantize_row(range, usual, input, p->row_values, to);
        }
    }
}

#endif
