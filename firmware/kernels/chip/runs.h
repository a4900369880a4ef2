/* Cyclebook kernels: the inputs of a layer whose channels lie in up to twelve runs, each in a tensor of its own. */
#ifndef CB_RUNS_H
#define CB_RUNS_H

#define CB_EACH_RUN(step) \
    step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) step(10) step(11)

/* Its first byte, its bytes in each pixel, and the step from pixel to pixel. One that is not used has no length. */
#define CB_RUN_ARGUMENTS(n) const void *run##n, int32_t length##n, int32_t pitch##n,

#endif
