/* Cyclebook kernels: calibrated probabilities from the scores of any finished model, and the likeliest class.
 *
 * calibrate.h follows a trainer's own arithmetic to the last tie. These curves were fitted to floats, and stay so. */
#ifndef CB_RECALIBRATE_H
#define CB_RECALIBRATE_H

#include "curves.h"
#include "knots.h"
#include "soft_float.h"

enum cb_scale_of_scores { CB_PROBABILITIES, CB_LOGITS, CB_MARGINS };

typedef struct {
    int32_t scores, classes, in_type, in_zero;
    float scale;
    int32_t kind, isotonic;
    float least; /* a probability is kept so far from 0 and 1 when its logit is taken */
} cb_recalibrate_params;

CB_INLINE float cb_real_score(const cb_recalibrate_params *p, const void *input, int32_t c)
{
    if (p->in_type == CB_FLOAT32)
        return ((const cb_float *)input)[c];
    return p->scale * (float)(cb_get(input, p->in_type, c) - p->in_zero);
}

/* What the curve of score `c` takes. A logit means something only against the best of the others. */
CB_INLINE float cb_evidence(const cb_recalibrate_params *p, const void *input, int32_t c)
{
    const float score = cb_real_score(p, input, c);
    if (p->kind == CB_PROBABILITIES && !p->isotonic) {
        const float share = cb_clamp_float(score, p->least, 1 - p->least);
        return cb_log(share / (1 - share));
    }
    if (p->kind != CB_LOGITS || p->scores == 1)
        return score;
    float rival = -CB_INFINITY;
    CB_UNROLL(1) for (int32_t other = 0; other < p->scores; other++)
        if (other != c && cb_real_score(p, input, other) > rival)
            rival = cb_real_score(p, input, other);
    return score - rival;
}

CB_INLINE float cb_along_knots(const float *at, int32_t count, float score)
{
    CB_FIND_KNOT(at, count, score);
    return at[1] + (at[3] - at[1]) * ((score - at[0]) / (at[2] - at[0]));
}

/* With two classes there is one curve, which takes the last score. The output is the class, then the probabilities. */
CB_KERNEL void cb_recalibrate(const cb_recalibrate_params *p, const void *input, const float *curves,
                              const int32_t *starts, void *output)
{
    const int32_t first = p->classes == 2;
    cb_float *values = (cb_float *)output + 1;
    float sum = 0;
    CB_UNROLL(1) for (int32_t c = first; c < p->classes; c++) {
        const float *curve = curves + 2 * starts[c - first];
        const float evidence = cb_evidence(p, input, first ? p->scores - 1 : c);
        sum += values[c] = p->isotonic ? cb_along_knots(curve, starts[c - first + 1] - starts[c - first], evidence)
                                       : cb_logistic(curve[0] * evidence + curve[1]);
    }
    if (first)
        values[0] = 1 - values[1];
    uint32_t best = 0;
    CB_UNROLL(1) for (int32_t c = 0; c < p->classes; c++) {
        values[c] = first ? values[c] : sum > 0 ? values[c] / sum : 1.0f / (float)p->classes;
        best = values[c] > values[best] ? (uint32_t)c : best;
    }
    *(cb_word *)output = best;
}

#endif
