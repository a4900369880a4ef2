/* Cyclebook kernels: an LSTM's gates, which give its next cell state or, from that, its hidden state. */
#ifndef CB_LSTM_H
#define CB_LSTM_H

#include "curves.h"

enum { CB_INPUT_GATE, CB_FORGET_GATE, CB_CELL_GATE, CB_OUTPUT_GATE };

typedef struct {
    int32_t batches, units, gives_hidden, type, zero;
    float clip;
    int32_t cell_multiplier, cell_shift, multiplier, shift;
} cb_lstm_params;

CB_INLINE float cb_next_cell(const cb_lstm_params *p, float input_gate, float forget_gate, float news, float cell)
{
    cell = forget_gate * cell + input_gate * news;
    return p->clip > 0 ? cb_clamp_float(cell, -p->clip, p->clip) : cell;
}

CB_INLINE float cb_lstm_float(const cb_lstm_params *p, const cb_float *a, const cb_float *b, float cell)
{
#define CB_GATE(which) (a[(which) * p->units] + b[(which) * p->units])
    if (p->gives_hidden)
        return cb_tanh(cell) * cb_logistic(CB_GATE(CB_OUTPUT_GATE));
    return cb_next_cell(p, cb_logistic(CB_GATE(CB_INPUT_GATE)), cb_logistic(CB_GATE(CB_FORGET_GATE)),
                        cb_tanh(CB_GATE(CB_CELL_GATE)), cell);
#undef CB_GATE
}

/* The gates' sums are Q3.12, and their outputs Q15. */
CB_INLINE int32_t cb_lstm_integer(const cb_lstm_params *p, const cb_half *a, const cb_half *b, int32_t cell,
                                  const uint16_t *sigmoid)
{
#define CB_GATE(which) (3 * cb_clamp(a[(which) * p->units] + b[(which) * p->units], INT16_MIN, INT16_MAX))
    if (p->gives_hidden) {
        const int32_t squashed = cb_tanh_16(sigmoid, cb_to_table_units(cell, p->cell_multiplier, p->cell_shift));
        return cb_rescale(squashed * cb_logistic_16(sigmoid, CB_GATE(CB_OUTPUT_GATE)), p->multiplier, p->shift) + p->zero;
    }
    const int32_t kept = cb_rescale(cb_logistic_16(sigmoid, CB_GATE(CB_FORGET_GATE)) * cell, 1 << 30, -14);
    const int32_t news = cb_logistic_16(sigmoid, CB_GATE(CB_INPUT_GATE)) * cb_tanh_16(sigmoid, CB_GATE(CB_CELL_GATE));
    cell = kept + cb_clamp(cb_rescale(news, p->multiplier, p->shift), INT16_MIN, INT16_MAX);
    return p->clip > 0 ? cb_clamp(cell, -p->clip, p->clip) : cell;
#undef CB_GATE
}

CB_KERNEL void cb_lstm(const cb_lstm_params *p, const void *from_input, const void *from_hidden, const void *cell,
                       const uint16_t *sigmoid, void *output)
{
    for (int32_t batch = 0, i = 0; batch < p->batches; batch++)
        CB_UNROLL(1) for (int32_t gate = 4 * batch * p->units; i < (batch + 1) * p->units; i++, gate++)
            if (p->type == CB_FLOAT32) {
                const cb_float *a = (const cb_float *)from_input + gate, *b = (const cb_float *)from_hidden + gate;
                ((cb_float *)output)[i] = cb_lstm_float(p, a, b, ((const cb_float *)cell)[i]);
            } else {
                const cb_half *a = (const cb_half *)from_input + gate, *b = (const cb_half *)from_hidden + gate;
                cb_put_saturated(output, p->type, i, cb_lstm_integer(p, a, b, cb_get(cell, CB_INT16, i), sigmoid));
            }
}

#endif
