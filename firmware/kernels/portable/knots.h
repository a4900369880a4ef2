/* Cyclebook kernels: an isotonic calibration's curve, as pairs of a score and its probability. */
#ifndef CB_KNOTS_H
#define CB_KNOTS_H

/* Opens a function of floats or doubles. Past either end it returns that knot's probability, and otherwise it moves
 * `knots` on to the last one that is not above the score. */
#define CB_FIND_KNOT(knots, count, score)                                                                     \
    int32_t low = 0, high = (count) - 1;                                                                      \
    if (!(score > knots[0]))                                                                                  \
        return knots[1];                                                                                      \
    if (score >= knots[2 * high])                                                                             \
        return knots[2 * high + 1];                                                                           \
    while (high - low > 1) {                                                                                  \
        const int32_t middle = (low + high) >> 1;                                                             \
        *(score < knots[2 * middle] ? &high : &low) = middle;                                                 \
    }                                                                                                         \
    knots += 2 * low

#endif
