/* Cyclebook kernels: 1 x 1 convolution of bytes whose channels lie in several runs, each in a tensor of its own. */
#ifndef CB_CONV_RUNS_DSP_H
#define CB_CONV_RUNS_DSP_H

#include "conv_dsp.h"
#include "runs.h"

typedef cb_conv_params cb_conv_runs_dsp_params;

/* As cb_gather_runs does, it takes the whole fours of each run first. */
CB_INLINE cb_word *cb_gather_fours(struct cb_gathering how, const int8_t *run, int32_t at, int32_t length,
                                   cb_word *patch)
{
    if (length >= 4)
        cb_gather_runs(how, run + at, 1, 0, 1, 0, length & ~3, patch);
    return patch + length / 4 * cb_step_words(how);
}

struct cb_leftovers {
    uint32_t word;
    int32_t taken, total;
    cb_word *patch;
};

CB_INLINE void cb_gather_rest(struct cb_gathering how, const int8_t *run, int32_t at, int32_t length,
                              struct cb_leftovers *rest)
{
    CB_UNROLL(3) for (int32_t i = length & ~3; i < length; i++) {
        const int32_t place = rest->taken++ % 4, is_last = rest->taken == rest->total;
        rest->word |= (uint32_t)(uint8_t)run[at + i] << 8 * (place + (is_last && place == 1));
        if (place == 3 || is_last)
            rest->patch = cb_put_four(how, rest->word, 0, rest->patch), rest->word = 0;
    }
}

#define CB_COUNT_REST(n) +length##n % 4
#define CB_TAKE_FOURS(n) \
    rest.patch = cb_gather_fours(how, (const int8_t *)run##n, pixel * pitch##n, length##n, rest.patch);
#define CB_TAKE_REST(n) cb_gather_rest(how, (const int8_t *)run##n, pixel * pitch##n, length##n, &rest);

CB_KERNEL void cb_conv_runs_dsp(const cb_conv_runs_dsp_params *p, CB_EACH_RUN(CB_RUN_ARGUMENTS) const uint32_t *weights,
                                int32_t form, void *patches, int32_t tile_pixels, int32_t tiles,
                                cb_routine *whole_tiles, cb_routine *last_tile, void *output)
{
    const struct cb_gathering how = {p->in_type, form, tile_pixels};
    const int32_t tile_words = (p->in_channels + 3) / 4 * cb_step_words(how);
    CB_UNROLL(1) for (int32_t pixel = 0; pixel < p->out_h;) {
        const int32_t first = pixel, end = cb_min(first + tiles * tile_pixels, p->out_h);
        cb_word *tile = (cb_word *)patches;
        CB_UNROLL(1) for (int32_t slot = 0; pixel < end; pixel++) {
            struct cb_leftovers rest = {0, 0, 0 CB_EACH_RUN(CB_COUNT_REST), tile + slot};
            CB_EACH_RUN(CB_TAKE_FOURS)
            CB_EACH_RUN(CB_TAKE_REST)
            if (++slot == tile_pixels)
                slot = 0, tile += tile_words;
        }
        if (tile != patches)
            whole_tiles(patches, weights, (int8_t *)output + first * p->out_pitch, tile);
        if (last_tile && end == p->out_h)
            last_tile(tile, weights, (int8_t *)output + end / tile_pixels * tile_pixels * p->out_pitch, 0);
    }
}

#endif
