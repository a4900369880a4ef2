/* Cyclebook kernels: Winograd's convolution from weights that stay bytes in flash.
 *
 * It holds the terms of several batches of tiles. For each pair of output channels, one generated routine transforms
 * the weights into RAM, and the other then takes each batch.
 */
#ifndef CB_CONV_WINOGRAD_BYTES_H
#define CB_CONV_WINOGRAD_BYTES_H

#include "conv_winograd.h"

typedef cb_conv_params cb_conv_winograd_bytes_params;

CB_KERNEL void cb_conv_winograd_bytes(const cb_conv_winograd_bytes_params *p, const int8_t *input,
                                      const uint32_t *weights, cb_routine *routine, cb_routine *transform,
                                      int32_t group_words, int32_t held, cb_word *terms, void *output)
{
    const uint32_t across = (uint32_t)(p->out_w + 1) / 2, tiles = (uint32_t)(p->out_h + 1) / 2 * across;
    cb_word *const copy = terms + held * cb_batch_words(p);
    cb_word *const near = copy + (CB_IS_PADDED(p) ? 16 * ((p->in_pitch + 3) / 4) : 0);
    CB_UNROLL(1) for (uint32_t tile = 0; tile < tiles;) {
        cb_word *end = terms;
        do { /* a short last batch repeats its last tile */
            CB_UNROLL(1) for (int32_t slot = 0; slot < CB_TILES; slot++, tile++) {
                const uint32_t n = tile < tiles ? tile : tiles - 1;
                cb_transform_tile(p, input, (int32_t)(n / across * 2), (int32_t)(n % across * 2), end + slot, (int8_t *)copy);
            }
            end += cb_batch_words(p);
        } while (end < copy && tile < tiles);
        CB_UNROLL(1) for (int32_t c = 0; c < p->out_channels; c += 2) {
            int8_t *const first = (int8_t *)output + cb_min(c, p->out_channels - 2) * cb_size(p->out_type);
            transform(0, weights + c / 2 * group_words, (int8_t *)near, 0);
            CB_UNROLL(1) for (cb_word *batch = terms; batch < end; batch += cb_batch_words(p))
                routine(batch, (const uint32_t *)near, first, 0);
        }
    }
}

#endif
