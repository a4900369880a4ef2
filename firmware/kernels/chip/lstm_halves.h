/* Cyclebook kernels: an integer LSTM's gates, two units at a time. */
#ifndef CB_LSTM_HALVES_H
#define CB_LSTM_HALVES_H

#include "halves_dsp.h"
#include "lstm.h"

typedef cb_lstm_params cb_lstm_halves_params;

/* `table` is the one for tanh. A gate's sum stops short of where the logistic function's differs from it. */
CB_INLINE void cb_open_gate(const cb_lstm_params *p, const cb_half *a, const cb_half *b, const int16_t *table,
                            int which, int32_t *x, int lanes)
{
    uint32_t sums = cb_halves(a + which * p->units, 0, lanes);
    __asm__("qadd16 %0, %1, %2" : "=r"(sums) : "r"(sums), "r"(cb_halves(b + which * p->units, 0, lanes)));
    CB_STEP(x, i ? 3 * ((int32_t)sums >> 16) : 3 * (int16_t)sums);
    if (which == CB_CELL_GATE)
        CB_STEP(x, cb_saturated(x[i], 17));
    cb_squash(table, which == CB_CELL_GATE, x, lanes);
}

CB_INLINE void cb_lstm_lanes(const cb_lstm_params *p, const cb_half *a, const cb_half *b, const cb_half *cell,
                             const int16_t *table, int8_t *output, int32_t first, int lanes)
{
    int32_t x[2], gate[2];
    a += first, b += first, cell += first;
    if (p->gives_hidden)
        cb_scale_and_squash(table, 1, p->cell_multiplier, p->cell_shift, cell, x, lanes);
    else
        cb_open_gate(p, a, b, table, CB_CELL_GATE, x, lanes);
    cb_open_gate(p, a, b, table, p->gives_hidden ? CB_OUTPUT_GATE : CB_INPUT_GATE, gate, lanes);
    CB_STEP(x, x[i] * gate[i]);
    CB_STEP(x, cb_rescale(x[i], p->multiplier, p->shift) + (p->gives_hidden ? p->zero : 0));
    if (!p->gives_hidden) {
        CB_STEP(x, cb_saturated(x[i], 16));
        cb_open_gate(p, a, b, table, CB_FORGET_GATE, gate, lanes);
        CB_STEP(gate, gate[i] * cell[i] + (1 << 14) + 1); /* both roundings of the portable kernel's 2^-15 */
        CB_STEP(gate, gate[i] + 2 * (cell[i] >> 15));
        CB_STEP(x, x[i] + (gate[i] >> 15));
        if (p->clip > 0)
            CB_STEP(x, cb_clamp(x[i], -p->clip, p->clip));
    }
    CB_UNROLL(2) for (int i = 0; i < lanes; i++)
        cb_put_saturated(output, p->type, first + i, x[i]);
}

CB_KERNEL void cb_lstm_halves(const cb_lstm_halves_params *p, const cb_half *a, const cb_half *b, const cb_half *cell,
                              const int16_t *table, int8_t *output)
{
    CB_UNROLL(1) for (int32_t batch = 0, n = 0; batch < p->batches; batch++, n += p->units)
        CB_BY_LANES(p->units, 2, cb_lstm_lanes, p, a + 4 * n, b + 4 * n, cell + n, table, output + n * cb_size(p->type));
}

#endif
