/* Cyclebook kernels: a float LSTM's gates, a curve at a time. `gates` has room for three values a unit. */
#ifndef CB_LSTM_FPU_H
#define CB_LSTM_FPU_H

#include "curves_fpu.h"
#include "lstm.h"

typedef cb_lstm_params cb_lstm_fpu_params;

CB_KERNEL void cb_lstm_fpu(const cb_lstm_fpu_params *p, const cb_float *a, const cb_float *b, const cb_float *cell,
                           cb_float *output, cb_float *gates, int lanes)
{
    const int32_t n = p->units, first = p->gives_hidden ? CB_OUTPUT_GATE * n : 0, opening = p->gives_hidden ? n : 2 * n;
    const int32_t summed = p->gives_hidden ? n : 3 * n;
    cb_float *const squashed = gates + opening;
    CB_UNROLL(1) for (int32_t batch = 0; batch < p->batches; batch++, a += 4 * n, b += 4 * n, cell += n, output += n) {
        CB_UNROLL(2) for (int32_t i = 0; i < summed; i++)
            gates[i] = a[first + i] + b[first + i];
        cb_apply_curve(CB_LOGISTIC, lanes, gates, opening, gates);
        cb_apply_curve(CB_TANH, lanes, p->gives_hidden ? cell : squashed, n, squashed);
        CB_UNROLL(2) for (int32_t i = 0; i < n; i++)
            output[i] = p->gives_hidden ? squashed[i] * gates[i]
                                        : cb_next_cell(p, gates[i], gates[CB_FORGET_GATE * n + i], squashed[i], cell[i]);
    }
}

#endif
