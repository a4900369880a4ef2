/* Cyclebook kernels: calls the routine in which the trees are written out, for features that are integers. */
#ifndef CB_TREES_WHOLE_H
#define CB_TREES_WHOLE_H

#include "trees_straight.h"

/* `rows` is where the routine may make a copy of the input with no negative number. */
CB_KERNEL void cb_trees_whole(const void *input, cb_routine *routine, void *rows, cb_check *check, void *leaves)
{
    cb_walk(routine, input, rows, leaves, 0, check);
}

#endif
