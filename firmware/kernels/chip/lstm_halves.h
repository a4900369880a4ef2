/* Cyclebook kernels: an integer LSTM's gates. The routine needs more buffers than it has arguments. */
#ifndef CB_LSTM_HALVES_H
#define CB_LSTM_HALVES_H

#include "dsp.h"

CB_KERNEL void cb_lstm_halves(const void *from_input, const void *from_hidden, const void *cell, const int16_t *table,
                              void *output, cb_routine *routine)
{
    const void *const more[] = {cell, table};
    routine(from_input, (const uint32_t *)from_hidden, (int8_t *)output, more);
}

#endif
