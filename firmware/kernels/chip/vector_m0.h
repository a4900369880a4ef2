/* Cyclebook kernels: one vector against four channels at a time on the Cortex-M0+, by a generated routine.
 *
 * The routine takes bytes without a sign: inputs and weights of int8 are both lifted by 128.
 */
#ifndef CB_VECTOR_M0_H
#define CB_VECTOR_M0_H

#include "routine.h"

CB_INLINE uint32_t cb_lifted_total(const int8_t *values, int32_t type, int32_t count)
{
    const uint32_t lift = (uint32_t)-cb_lowest(type);
    uint32_t total = 0;
    CB_UNROLL(4) for (int32_t i = 0; i < count; i++)
        total = cb_opaque(total + ((uint8_t)values[i] ^ lift));
    return total;
}

/* The inputs of one group's sums: where they lie, or gathered if there is a `patch`. */
CB_INLINE const int8_t *cb_vector(const cb_conv_params *p, const int8_t *image, int32_t type, int32_t zero, int32_t top,
                                  int32_t left, int32_t group, int8_t *patch)
{
    const int32_t depth = p->in_channels / p->groups, first = group * depth, size = cb_size(type);
    if (!patch)
        return image + ((top * p->in_w + left) * p->in_pitch + first) * size;
    int8_t *to = patch;
    CB_UNROLL(1) for (int32_t ky = 0, y = top; ky < p->kernel_h; ky++, y += p->dilation_h)
        CB_UNROLL(1) for (int32_t kx = 0, x = left; kx < p->kernel_w; kx++, x += p->dilation_w, to += depth * size)
            if (!CB_IS_PADDED(p) || (cb_within(y, p->in_h) && cb_within(x, p->in_w))) {
                const int8_t *from = image + ((y * p->in_w + x) * p->in_pitch + first) * size;
                CB_UNROLL(4) for (int32_t i = 0; i < depth; i++)
                    cb_put(to, type, i, (int32_t)cb_opaque(size == 1 ? (uint8_t)from[i] : (uint16_t)cb_get(from, type, i)));
            } else {
                CB_UNROLL(1) for (int32_t i = 0; i < depth; i++)
                    cb_put(to, type, i, (int32_t)cb_opaque((uint32_t)zero));
            }
    return patch;
}

/* The inputs of each sum. */
#define CB_VECTOR_LENGTH(p) ((p)->kernel_h * (p)->kernel_w * (p)->in_channels / (p)->groups)

#endif
