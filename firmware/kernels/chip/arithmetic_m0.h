/* Cyclebook kernels: integer arithmetic on two tensors on the Cortex-M0+, where no generated routine suits.
 *
 * Every factor shrinks its value. An input has 16 bits at most, so scaling it takes two multiplies and not four.
 */
#ifndef CB_ARITHMETIC_M0_H
#define CB_ARITHMETIC_M0_H

#include "binary.h"
#include "finish_m0.h"
#include "pairs_m0.h"

typedef cb_binary_params cb_arithmetic_m0_params;

struct cb_factor_m0 {
    int32_t is_half, high, low, shift;
};

CB_INLINE struct cb_factor_m0 cb_factor_m0(int32_t multiplier, int32_t shift)
{
    const int32_t is_half = multiplier == 1 << 30 && !shift;
    return (struct cb_factor_m0){is_half, cb_near(multiplier >> 16), cb_near(multiplier & 0xFFFF), shift};
}

/* All that needs only one of the two inputs. */
CB_INLINE int32_t cb_term_m0(const cb_binary_params *p, const int8_t *row, int32_t at, int32_t zero,
                             struct cb_factor_m0 by)
{
    const int32_t value = (int32_t)cb_signed(row, p->type, (uint32_t)at) + (p->type == CB_UINT8) * 128 - zero;
    if (p->kind == CB_MUL || p->kind == CB_PRELU)
        return value;
    if (p->headroom && by.is_half)
        return value * (1 << (p->headroom - 1));
    const int32_t spare = 15 - p->headroom, lifted = value * (1 << cb_max(-spare, 0));
    const int32_t high = lifted * by.high, low = lifted * by.low;
    const int32_t scaled = spare > 0 ? cb_half_up_m0(high + (low >> 16), spare, 0) : cb_half_up_m0(low, 16, high);
    return by.shift ? cb_half_up_m0(scaled + (scaled >> 31), -by.shift, 0) : scaled;
}

CB_INLINE int32_t cb_combined_m0(int32_t kind, int32_t a, int32_t b)
{
    return kind == CB_ADD ? a + b : kind == CB_SUB ? a - b : kind == CB_SQUARED_DIFFERENCE ? (a - b) * (a - b) : a * b;
}

CB_INLINE void cb_row_m0(const cb_binary_params *p, const int8_t *a, const int8_t *b, int8_t *output)
{
    const int32_t size = cb_size(p->type), multiplier = cb_near(p->out_multiplier);
    const int is_free = p->low == cb_lowest(p->type) && p->high - p->low == (1 << 8 * size) - 1;
    const struct cb_factor_m0 a_by = cb_factor_m0(p->a_multiplier, p->a_shift);
    const struct cb_factor_m0 b_by = cb_factor_m0(p->b_multiplier, p->b_shift);
    const int32_t held_a = p->a_step0 ? 0 : cb_term_m0(p, a, 0, p->a_zero, a_by);
    const int32_t held_b = p->b_step0 ? 0 : cb_term_m0(p, b, 0, p->b_zero, b_by);
    const int32_t end = cb_near(p->count0 * size);
    CB_UNROLL(1) for (int32_t at = 0; at != end; at = (int32_t)cb_opaque((uint32_t)(at + size))) {
        const int32_t x = p->a_step0 ? cb_term_m0(p, a, at * p->a_step0, p->a_zero, a_by) : held_a;
        const int32_t y = p->b_step0 ? cb_term_m0(p, b, at * p->b_step0, p->b_zero, b_by) : held_b;
        const int32_t value = p->kind == CB_PRELU && x >= 0
                                  ? cb_rescale(x, p->a_multiplier, p->a_shift)
                                  : cb_shrink(cb_combined_m0(p->kind, x, y), multiplier, -p->out_shift);
        if (is_free)
            cb_put_saturated_m0(output + at * p->out_step0, p->type, value + p->out_zero);
        else
            cb_put(output + at * p->out_step0, p->type, 0,
                   cb_clamp_m0(value + p->out_zero, (int32_t)p->low, (int32_t)p->high));
    }
}

CB_KERNEL void cb_arithmetic_m0(const cb_arithmetic_m0_params *p, const void *a, const void *b, void *output)
{
    const int32_t size = cb_size(p->type);
    CB_FOR_EACH_ROW(p)
        cb_row_m0(p, (const int8_t *)a + CB_ROW_START(p, a) * size, (const int8_t *)b + CB_ROW_START(p, b) * size,
                  (int8_t *)output + CB_ROW_START(p, out) * size);
}

#endif
