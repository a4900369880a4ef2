/* Cyclebook kernels: 1 x 1 convolution on the Cortex-M0+, of bytes whose channels lie in several runs. */
#ifndef CB_CONV_RUNS_M0_H
#define CB_CONV_RUNS_M0_H

#include "conv_m0.h"
#include "runs.h"

typedef cb_conv_params cb_conv_runs_m0_params;

/* Takes a run of pixels a and b, and returns where the next one goes. */
CB_INLINE cb_word *cb_gather_pair(const cb_conv_params *p, const int8_t *run, int32_t length, int32_t pitch, int32_t a,
                                  int32_t b, cb_word *patch)
{
    if (length)
        cb_gather_run(p, run + a * pitch, run + b * pitch, length, patch);
    return patch + length * CB_M0_SPACING(p);
}

#define CB_TAKE_PAIR(n) patch = cb_gather_pair(p, (const int8_t *)run##n, length##n, pitch##n, a, b, patch);

CB_KERNEL void cb_conv_runs_m0(const cb_conv_runs_m0_params *p, CB_EACH_RUN(CB_RUN_ARGUMENTS) const uint32_t *weights,
                               int32_t words, const int32_t *bias, const int32_t *multipliers, const int8_t *shifts,
                               int32_t shrinks, cb_word *patches, cb_routine *routine, int8_t *output)
{
    const struct cb_m0_layer layer = {weights, bias, multipliers, shifts, words, shrinks, routine};
    const int32_t pixels = p->out_h;
    CB_UNROLL(1) for (int32_t a = 0; a < pixels; a += 2) {
        const int32_t b = pixels % 2 && a + 1 == pixels ? a : a + 1, is_last = pixels % 4 && a + 2 >= pixels;
        cb_word *patch = patches + (a >> 1 & 1);
        CB_EACH_RUN(CB_TAKE_PAIR)
        if (a & 2 || is_last)
            cb_tile_m0(p, layer, patches, is_last ? pixels % 4 : 4, output + (a & ~3) * p->out_pitch);
    }
}

#endif
