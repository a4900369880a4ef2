"""What written-out trees do for a usual row, going by how the training rows went through them."""

from collections import defaultdict

import numpy as np

from cyclebook.compiler.trees.forms import LONG_IMMEDIATE, SHORT_IMMEDIATE, Forms
from cyclebook.compiler.trees.rare import LOOP_INSTRUCTIONS
from cyclebook.compiler.trees.whole import instructions
from cyclebook.model.classical.forest import Walk
from cyclebook.model.classical.stages import Work

IMMEDIATE, KEY, IN_TWO_STEPS, IN_THREE_STEPS = Work(3), Work(3.2), Work(4), Work(5)
FROM_POOL, RECORD = Work(4, flash_reads=2), Work(LOOP_INSTRUCTIONS + 4, flash_reads=1, jumps=1)
SHORT = Work(0.75)  # an instruction of a split on integers, which waits less for the flash than most
JUMP, END, OPENING = Work(0.3, jumps=1), Work(2.5, jumps=0.7), Work(25, jumps=2)
GUARD, LOOK, CONVERSION = (
    Work(2),
    Work(3.5),
    Work(2.5),
)  # for NaN at a split, for NaN in a feature, and to a key


def expected_work(walk: Walk, forms: Forms, thumb1: bool) -> Work:
    visits, work = walk.forest.visits.tolist(), OPENING.plus(JUMP, _jumps(walk, forms)).plus(END, walk.trees)
    if forms.whole:
        return work.plus(
            SHORT, forms.whole.opening + walk.forest.visits @ instructions(walk, forms.whole, thumb1)
        )
    by_form: dict[Work, float] = defaultdict(float)
    for split, bits in enumerate(forms.bits.tolist()):
        by_form[_form_of(split, bits, forms, thumb1)] += visits[split]
    for form, times in by_form.items():
        work = work.plus(form, times)
    if forms.guards:
        return work.plus(GUARD, sum(visits))
    return work.plus(CONVERSION if forms.keys else LOOK, walk.input.size)


def _form_of(split: int, bits: int, forms: Forms, thumb1: bool) -> Work:
    if forms.rare[split]:
        return RECORD
    if split in forms.keyed:
        return KEY
    if bits <= SHORT_IMMEDIATE or bits in forms.registers:
        return IMMEDIATE
    if bits in forms.table:
        return IN_TWO_STEPS
    if thumb1 or not (forms.busy[split] or bits <= LONG_IMMEDIATE):
        return FROM_POOL
    return IN_TWO_STEPS if bits <= LONG_IMMEDIATE else IN_THREE_STEPS


def _jumps(walk: Walk, forms: Forms) -> float:
    """To the less likely child. With lanes that is for the row's own class, and coming back takes another."""
    forest = walk.forest
    if forms.tracer.lanes > 1 and forest.by_class is not None:
        return 2 * float(forest.by_class.min(1).sum())
    return float(forest.visits @ np.minimum(forest.leftward, 1 - forest.leftward))
