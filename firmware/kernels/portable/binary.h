/* Cyclebook kernels: arithmetic on two tensors. An input is broadcast along the loops in which its step is zero. */
#ifndef CB_BINARY_H
#define CB_BINARY_H

#include "fixed_point.h"
#include "soft_float.h"

enum { CB_ADD, CB_SUB, CB_MUL, CB_DIV, CB_MINIMUM, CB_MAXIMUM, CB_SQUARED_DIFFERENCE, CB_PRELU };

typedef struct {
    int32_t count0, a_step0, b_step0, out_step0, count1, a_step1, b_step1, out_step1;
    int32_t count2, a_step2, b_step2, out_step2, count3, a_step3, b_step3, out_step3;
    int32_t kind, type, headroom;
    int32_t a_zero, a_multiplier, a_shift, b_zero, b_multiplier, b_shift, out_zero, out_multiplier, out_shift;
    float low, high;
} cb_binary_params;

CB_INLINE float cb_binary_float(int32_t kind, float a, float b)
{
    switch (kind) {
    case CB_ADD: return a + b;
    case CB_SUB: return a - b;
    case CB_MUL: return a * b;
    case CB_DIV: return a == 0 && b == 0 ? __builtin_nanf("") : a / b; /* processors differ on NaN's sign */
    case CB_MINIMUM: return cb_is_less(a, b) ? a : b;
    case CB_MAXIMUM: return cb_is_less(b, a) ? a : b;
    case CB_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    default: return cb_is_zero_or_more(a) ? a : a * b;
    }
}

CB_INLINE int32_t cb_binary_integer(const cb_binary_params *p, int32_t a, int32_t b)
{
    if (p->kind == CB_MINIMUM || p->kind == CB_MAXIMUM)
        return p->kind == CB_MINIMUM ? cb_min(a, b) : cb_max(a, b);
    a -= p->a_zero;
    b -= p->b_zero;
    if (p->kind == CB_PRELU && a >= 0)
        return cb_rescale(a, p->a_multiplier, p->a_shift) + p->out_zero;
    if (p->kind == CB_MUL || p->kind == CB_PRELU)
        return cb_rescale(a * b, p->out_multiplier, p->out_shift) + p->out_zero;
    a = cb_rescale(a * (1 << p->headroom), p->a_multiplier, p->a_shift);
    b = cb_rescale(b * (1 << p->headroom), p->b_multiplier, p->b_shift);
    const int32_t result = p->kind == CB_ADD ? a + b : p->kind == CB_SUB ? a - b : (a - b) * (a - b);
    return cb_rescale(result, p->out_multiplier, p->out_shift) + p->out_zero;
}

CB_INLINE void cb_binary_row(const cb_binary_params *p, const void *a, int32_t i, const void *b, int32_t j,
                             void *output, int32_t out)
{
    const int32_t step = p->count0 > 1 ? p->out_step0 : 1, end = out + p->count0 * step;
    CB_UNROLL(2) for (; out < end; out += step, i += p->a_step0, j += p->b_step0)
        if (p->type == CB_FLOAT32) {
            const float result = cb_binary_float(p->kind, ((const cb_float *)a)[i], ((const cb_float *)b)[j]);
            ((cb_float *)output)[out] = cb_clamp_float(result, p->low, p->high);
        } else if (p->type == CB_INT32) { /* indices */
            const uint32_t x = ((const cb_word *)a)[i], y = ((const cb_word *)b)[j];
            ((cb_word *)output)[out] = p->kind == CB_ADD ? x + y : p->kind == CB_SUB ? x - y : x * y;
        } else {
            const int32_t result = cb_binary_integer(p, cb_get(a, p->type, i), cb_get(b, p->type, j));
            cb_put(output, p->type, out, cb_clamp(result, p->low, p->high));
        }
}

/* Visits each row. In one, CB_ROW_START is its first element in `a`, `b` or `out`. */
#define CB_FOR_EACH_ROW(p)                                                                                   \
    for (int32_t i3 = 0; i3 < (p)->count3; i3++)                                                             \
        for (int32_t i2 = 0; i2 < (p)->count2; i2++)                                                         \
            for (int32_t i1 = 0; i1 < (p)->count1; i1++)
#define CB_ROW_START(p, of) (i3 * (p)->of##_step3 + i2 * (p)->of##_step2 + i1 * (p)->of##_step1)

CB_KERNEL void cb_binary(const cb_binary_params *p, const void *a, const void *b, void *output)
{
    CB_FOR_EACH_ROW(p)
        cb_binary_row(p, a, CB_ROW_START(p, a), b, CB_ROW_START(p, b), output, CB_ROW_START(p, out));
}

#endif
