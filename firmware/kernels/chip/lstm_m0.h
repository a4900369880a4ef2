/* Cyclebook kernels: an integer LSTM's gates on the Cortex-M0+, step for step as in lstm.h. The shift is to the right. */
#ifndef CB_LSTM_M0_H
#define CB_LSTM_M0_H

#include "curves_m0.h"
#include "lstm.h"

typedef cb_lstm_params cb_lstm_m0_params;

/* The gate whose two sums lie `at` bytes into a and b. */
CB_INLINE int32_t cb_gate_m0(int32_t curve, const uint32_t *steps, const int8_t *a, const int8_t *b, uint32_t at)
{
    const int32_t sum = (int32_t)(cb_signed(a, CB_INT16, at) + cb_signed(b, CB_INT16, at));
    return cb_curve_m0(curve, steps, 3 * cb_saturated_m0(CB_INT16, sum));
}

CB_INLINE int32_t cb_unit_m0(const cb_lstm_params *p, const int8_t *a, const int8_t *b, uint32_t at, int32_t cell,
                             const uint32_t *steps)
{
#define CB_GATE(curve, which) cb_gate_m0(curve, steps, a, b, cb_opaque(at) + (uint32_t)(2 * (which) * p->units))
    if (p->gives_hidden) {
        cell *= p->cell_multiplier;
        const int32_t squashed = cb_curve_m0(CB_TANH, steps, p->cell_shift ? cb_half_up_m0(cell, p->cell_shift, 0) : cell);
        return cb_shrink(squashed * CB_GATE(CB_LOGISTIC, CB_OUTPUT_GATE), p->multiplier, -p->shift) + p->zero;
    }
    const int32_t halved = (CB_GATE(CB_LOGISTIC, CB_FORGET_GATE) * cell + 1) >> 1;
    const int32_t kept = cb_half_up_m0(halved + (halved >> 31), 14, 0);
    const int32_t opening = CB_GATE(CB_LOGISTIC, CB_INPUT_GATE), news = opening * CB_GATE(CB_TANH, CB_CELL_GATE);
    /* A cell's scale is nearly always a power of two. */
    const int32_t half = (news + 1) >> 1;
    cell = kept + cb_saturated_m0(CB_INT16, p->multiplier == 1 << 30 ? cb_half_up_m0(half + (half >> 31), -p->shift, 0)
                                                                     : cb_shrink(news, p->multiplier, -p->shift));
    return p->clip > 0 ? cb_clamp_m0(cell, -(int32_t)p->clip, (int32_t)p->clip) : cell;
#undef CB_GATE
}

CB_KERNEL void cb_lstm_m0(const cb_lstm_m0_params *p, const int8_t *from_input, const int8_t *from_hidden,
                          const int8_t *cell, const uint32_t *steps, int8_t *output)
{
    const int32_t row = 2 * p->units;
    steps = cb_last_step(steps);
    CB_UNROLL(1) for (int32_t batch = 0; batch < p->batches; batch++, cell += row) {
        const int8_t *a = cb_opaque_bytes(from_input + 4 * row * batch), *b = cb_opaque_bytes(from_hidden + 4 * row * batch);
        CB_UNROLL(1) for (uint32_t at = 0; at != (uint32_t)row; at = cb_opaque(at + 2), output += cb_size(p->type))
            cb_put_saturated_m0(output, p->type, cb_unit_m0(p, a, b, at, (int32_t)cb_signed(cell, CB_INT16, at), steps));
    }
}

#endif
