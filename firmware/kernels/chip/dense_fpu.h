/* Cyclebook kernels: a float dense layer on one vector, a `group` of channels at a time.
 *
 * The weights of the first `near_groups` are in RAM, at `near`, and `weights` are those of the rest.
 */
#ifndef CB_DENSE_FPU_H
#define CB_DENSE_FPU_H

#include "conv_fpu.h"

typedef cb_conv_params cb_dense_fpu_params;

CB_KERNEL void cb_dense_fpu(const cb_dense_fpu_params *p, const cb_float *input, const uint32_t *weights, const float *norm,
                            int32_t group, int32_t group_words, const void *near, int32_t near_groups,
                            cb_routine *whole_groups, cb_routine *last_group, cb_float *output)
{
    const int32_t far_groups = p->out_channels / group - near_groups;
    cb_float *const far = output + near_groups * group, *const last = far + far_groups * group;
    if (near_groups)
        whole_groups(input, (const uint32_t *)near, (int8_t *)output, far);
    if (far_groups)
        whole_groups(input, weights, (int8_t *)far, last);
    if (last_group)
        last_group(input, weights + far_groups * group_words, (int8_t *)last, output + p->out_channels);
    cb_finish_pixels(p, norm, 1, p->out_channels, output);
}

#endif
