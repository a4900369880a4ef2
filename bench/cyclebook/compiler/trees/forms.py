"""Chooses the form of each split of straight.py, by how often it is visited.

form                          bytes   for
a short immediate               6     thresholds of up to 255 halves (tree_halves.h), and zero
a threshold in a register       6     the commonest thresholds
a threshold in a table          8     the next commonest
a long immediate               10     up to 65,535 halves
a key (keys.py)                16     busy splits; only 6 of the bytes are usually fetched
two immediates                 14     busy splits that can have no key
a threshold beside the code    12     the rest
a record (rare.py)              8     subtrees that few rows reach, with their leaves

Features that are integers need none of these: whole.py has their forms.
"""

from collections import Counter

import numpy as np

from cyclebook.compiler.trees.keys import choose_keys
from cyclebook.compiler.trees.rare import rare_splits
from cyclebook.compiler.trees.thumb import SHORT_REACH
from cyclebook.compiler.trees.traces import Tracer
from cyclebook.compiler.trees.whole import choose_reading
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.classical.forest import Forest, Walk
from cyclebook.model.tensor import Array

SHORT_IMMEDIATE, LONG_IMMEDIATE = 0xFF, 0xFFFF
HIGH_REGISTERS = ("r12", "r8", "r9", "r10", "r11")
VISITS_FOR_A_REGISTER = 5  # in one inference, to repay saving and loading it
USES_FOR_THE_TABLE = 3
VISITS_FOR_A_COPY = 3  # to each threshold of the table, to repay copying it to the stack
# Splits count as busy, the busiest first, while the model stays within so many bytes for each, and
# for each tree. The same trees as plain C take more.
BYTES_FOR_A_SPLIT = 16
LEAF_BYTES, KEY_BYTES, LANE_BYTES = 2.6, 4, 8
TALLY_BYTES = 6  # that a lane saves in each tree, by having no leaf to load and store
RARE_SHARES = 0.004, 0.012, 0.025  # of all visits; records free bytes that make other splits busy
RARE_LOSS = 7  # the time that a visit to a record loses, against what one to a key gains
ALWAYS_BUSY, NEVER_BUSY = 0.4, 0.01  # visits in one inference
# For floats, and for integers, whose short splits leave bytes to spare and are cheap to repeat.
ALIGNED = 0.15, 0.03  # branches in one inference, from which their target is aligned
KEEPING_TO_LANES = 0.55, 0.15


def _lowest_half(forest: Forest) -> int | None:
    """Where counts of halves would start, if they can stand for the thresholds, as for whole-numbered features."""
    halves = 2 * forest.splits["threshold"].astype(float)
    lowest = np.floor(halves.min(initial=0) / 2)
    fits = np.isfinite(halves).all() and halves.max(initial=0) - 2 * lowest <= LONG_IMMEDIATE
    return int(lowest) if fits and np.array_equal(halves, halves.round()) else None


class Forms:
    def __init__(self, walk: Walk, tuning: Tuning) -> None:
        forest, features = walk.forest, walk.input.size
        # Looking for NaN in each feature once is cheaper than at each split, unless few splits are reached.
        reaches_few = bool(forest.visits.sum() < 2 * features and len(forest.splits) < 16 * features)
        self.whole = None if walk.input.is_float else choose_reading(walk, tuning)
        self.guards = reaches_few and not self.whole
        self.many = "r4" in self.whole.bases if self.whole else features > SHORT_REACH
        self.aligned, keeping = ALIGNED[bool(self.whole)], KEEPING_TO_LANES[bool(self.whole)]
        self.tracer = Tracer(forest, not reaches_few and tuning.core != "m0plus", keeping)
        may_convert = tuning.has_fpu and tuning.goal == "speed" and not reaches_few and not self.whole
        self.lowest = _lowest_half(forest) if may_convert else None
        self.bits, may_key = forest.bits, may_convert and self.lowest is None
        if self.whole:  # no threshold needs a place of its own
            self.bits = np.zeros_like(self.bits)
        elif self.lowest is not None:
            self.bits = (2 * (forest.splits["threshold"] - self.lowest)).astype(np.uint32)
        in_register = bool(walk.tally and not walk.tally.in_bytes)
        self._place_thresholds(walk, len(HIGH_REGISTERS) - may_key - self.many - in_register)
        self.copied = self._worth_copying(walk) * (tuning.core == "m0plus" and tuning.goal == "speed")
        wide = ~np.isin(self.bits, [*self.table, *self._hot]) & (self.bits > LONG_IMMEDIATE)
        rares = [rare_splits(forest, wide, share * (not self.guards)) for share in RARE_SHARES]
        ways = [(rare, self._busy(walk, wide, rare)) for rare in rares]
        rare, busy = min(ways, key=lambda way: float(forest.visits @ (RARE_LOSS * way[0] - way[1] * may_key)))
        self.rare: list[bool] = rare.tolist()
        self.busy: list[bool] = busy.tolist()
        least = (
            NEVER_BUSY if self.whole or self.lowest is not None else ALWAYS_BUSY
        )  # they leave bytes to spare
        self.often: list[bool] = (busy | (forest.visits >= least)).tolist()
        self.keys = choose_keys(forest, features, busy) if may_key else None
        self.keyed = self.keys.of_splits if self.keys else {}
        self.pushed = 4 * len(self.whole.windows) if self.whole else self.copied
        self.stack_bytes = self.pushed + 8 * features * bool(self.keys)
        self.has_table = bool(self.table) or bool(rare.any())
        self._give_registers(in_register)
        self.constants = [*self.table, *self.registers, *(self.keys.constants if self.keys else ())]

    def _give_registers(self, with_tally: bool) -> None:
        taken = {"r4": self.many, "r5": self.many or self.guards or bool(self.keys), "r6": self.has_table}
        low, high = [register for register in taken if not taken[register]], list(HIGH_REGISTERS)
        self.tally = (low or high).pop(0) if with_tally else None
        self.leaves = (low or high).pop(0)
        self.settler = high.pop(0) if self.keys else None
        self.registers = {bits: high.pop(0) for bits in self._hot}
        self.saved = [register for register in HIGH_REGISTERS[1:] if register not in high]

    def _place_thresholds(self, walk: Walk, registers: int) -> None:
        values, which = np.unique(self.bits, return_inverse=True)
        visits = np.bincount(which, walk.forest.visits) * (values > SHORT_IMMEDIATE)
        hottest = np.argsort(-visits, kind="stable")[:registers]
        self._hot = [int(values[n]) for n in hottest if visits[n] >= VISITS_FOR_A_REGISTER]
        uses = Counter(
            each for each in self.bits.tolist() if each > SHORT_IMMEDIATE and each not in self._hot
        )
        common = [each for each, count in uses.most_common(SHORT_REACH) if count >= USES_FOR_THE_TABLE]
        common.sort(key=lambda bits: -visits[np.searchsorted(values, bits)])
        self.table = {each: 4 * index for index, each in enumerate(common)}

    def _worth_copying(self, walk: Walk) -> int:
        """Bytes from the table's start that gain by lying in RAM, where the flash has no cache for data."""
        visits = np.array([walk.forest.visits[self.bits == bits].sum() for bits in self.table])
        gains = np.append(0, (visits - VISITS_FOR_A_COPY).cumsum()[3::4])  # four are copied at a time
        return 16 * int(gains.argmax())

    def _busy(self, walk: Walk, wide: Array, rare: Array) -> Array:
        """Among the splits whose threshold takes a word of its own."""
        spent = np.where(rare, 8 + LEAF_BYTES, np.where(wide, 12, 8) + LEAF_BYTES).sum() + walk.table_bytes
        spent += (LANE_BYTES - TALLY_BYTES * bool(walk.tally)) * (self.tracer.lanes - 1) * walk.trees
        affordable = max(int((BYTES_FOR_A_SPLIT * (len(wide) + walk.trees) - spent) / KEY_BYTES), 0)
        visits = walk.forest.visits * (wide & ~rare)
        busy = visits >= ALWAYS_BUSY
        busy[np.argsort(-visits, kind="stable")[:affordable]] = True
        return np.asarray(busy & (visits >= NEVER_BUSY))
