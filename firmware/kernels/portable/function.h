/* Cyclebook kernels: functions of one float or int16 value. */
#ifndef CB_FUNCTION_H
#define CB_FUNCTION_H

#include "waves.h"

enum {
    CB_LEAKY_RELU, CB_LOGISTIC, CB_TANH, CB_HARD_SWISH, CB_ELU, CB_GELU, CB_GELU_TANH,
    CB_EXP, CB_LOG, CB_SQRT, CB_RSQRT, CB_SIN, CB_COS,
    CB_SQUARE, CB_ABS, CB_NEG, CB_SIGNUM, CB_FLOOR, CB_CEIL, CB_ROUND
};

typedef struct {
    CB_RUN_FIELDS;
    int32_t curve, type;
    float slope;
    int32_t multiplier, shift, slope_multiplier, slope_shift;
    float low, high;
} cb_function_params;

/* Halves go to the even neighbour. From 2^23 up a float has no fraction, so adding that rounds. */
CB_INLINE float cb_nearest(float x)
{
    const float size = __builtin_fabsf(x);
    return size < 8388608.0f ? __builtin_copysignf(size + 8388608.0f - 8388608.0f, x) : x;
}

CB_INLINE float cb_floor(float x)
{
    const float nearest = cb_nearest(x);
    return nearest > x ? nearest - 1 : nearest;
}

CB_INLINE float cb_function_float(const cb_function_params *p, float x)
{
    switch (p->curve) {
    case CB_LEAKY_RELU: return cb_clamp_float(p->slope == 1 || cb_is_less(0, x) ? x : x * p->slope, p->low, p->high);
    case CB_LOGISTIC: return cb_logistic(x);
    case CB_TANH: return cb_tanh(x);
    case CB_HARD_SWISH: return cb_hard_swish(x);
    case CB_ELU: return x < 0 ? cb_expm1(x) : x;
    case CB_GELU: return x * cb_normal_integral(x);
    case CB_GELU_TANH: return x * cb_logistic(1.59576912f * (x + 0.044715f * x * x * x));
    case CB_EXP: return cb_exp(x);
    case CB_LOG: return cb_log(x);
    case CB_SQRT: return cb_sqrt(x);
    case CB_RSQRT: return 1 / cb_sqrt(x);
    case CB_SQUARE: return x * x;
    case CB_ABS: return __builtin_fabsf(x);
    case CB_SIN: return cb_wave(x, __builtin_signbit(x) ? 2 : 0);
    case CB_COS: return cb_wave(x, 1);
    case CB_SIGNUM: return x > 0 ? 1 : x < 0 ? -1 : 0;
    case CB_FLOOR: return cb_floor(x);
    case CB_CEIL: return -cb_floor(-x);
    case CB_ROUND: return cb_nearest(x);
    default: return -x;
    }
}

CB_INLINE int32_t cb_function_16(const cb_function_params *p, const uint16_t *sigmoid, int32_t x)
{
    if (p->curve != CB_LEAKY_RELU) {
        x = cb_to_table_units(x, p->multiplier, p->shift);
        return p->curve == CB_TANH ? cb_tanh_16(sigmoid, x) : cb_logistic_16(sigmoid, x);
    }
    if (x >= 0)
        return cb_clamp(cb_rescale(x, p->multiplier, p->shift), p->low, p->high);
    x = cb_rescale(x, p->slope_multiplier, p->slope_shift);
    return cb_clamp(p->slope < 0 ? -x : x, p->low, p->high);
}

CB_KERNEL void cb_function(const cb_function_params *p, const void *input, const uint16_t *sigmoid, void *output)
{
    CB_FOR_EACH_RUN(p, n)
        CB_UNROLL(1) for (int32_t i = 0; i < p->run; i++) {
            const int32_t from = n * p->in_pitch + i, to = n * p->out_pitch + i;
            if (p->type == CB_FLOAT32)
                ((cb_float *)output)[to] = cb_function_float(p, ((const cb_float *)input)[from]);
            else
                cb_put(output, CB_INT16, to, cb_function_16(p, sigmoid, cb_get(input, CB_INT16, from)));
        }
}

#endif
