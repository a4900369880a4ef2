"""What the kernel generators need to know of the board and of the user's goal."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

from cyclebook.board.schema import Board, Core
from cyclebook.model.call import Routine

Goal = Literal["speed", "size", "memory"]
GOALS: tuple[Goal, ...] = ("speed", "size", "memory")

LARGEST_LOOP, SMALLEST_LOOP = 3600, 1000  # bytes of code; unrolling further gains under 1%
LOOP_FOR_SIZE, LOOP_SLACK = 450, 64
WORD = 4
FETCH_CYCLES = 2  # for an instruction to come from flash
CYCLES_PER_INSTRUCTION = {"m0plus": 1.5, "m4": 1.3, "m33": 1.15, "m7": 0.65}  # usual for our kernels


@dataclass(frozen=True)
class Tuning:
    core: Core
    goal: Goal
    code_bytes: int  # that a hot loop should stay within
    cached_bytes: int  # of weights that stay in a cache from one use to the next
    whole_words: bool  # storing less than a word is slow
    # The cycles that a byte of weights waits if it misses that cache, and if it hits.
    miss_wait: float
    hit_wait: float
    quick_bytes: int  # the largest arena that lies in a RAM with no waits
    has_fpu: bool
    code_cache_bytes: int
    jump_wait: int  # the cycles that a jump to code in no cache waits
    band_bytes: float = math.inf  # of input and output, for a kernel that visits them once for each channel

    @classmethod
    def of(cls, board: Board, goal: Goal) -> Self:
        (cache, data), timing = board.cache_bytes, board.timing
        # A cache with few ways needs slack.
        code = min(max(cache * 3 // 4, SMALLEST_LOOP), LARGEST_LOOP)
        whole_words = bool(timing and timing.error_correction)
        code = LOOP_FOR_SIZE if goal == "size" else code
        waits, has_fpu = _flash_waits(board), board.fpu != "none"
        jump_wait = board.wait_states if timing and board.placement.code == "flash" else 0
        return cls(
            board.core, goal, code, data, whole_words, *waits, _quick_bytes(board), has_fpu, cache, jump_wait
        )

    @property
    def uses_fpu(self) -> bool:
        """Whether float layers get kernels of their own, which are larger than the portable ones."""
        return self.has_fpu and self.goal != "size"

    def for_arena(self, nbytes: int) -> Self:
        """An arena in a slow RAM is quick only through the data cache."""
        is_cached = self.core == "m7" and self.cached_bytes and nbytes > self.quick_bytes
        return replace(self, band_bytes=self.cached_bytes * 3 // 4) if is_cached else self

    def within_cache(self, generate: Callable[[Self], Routine]) -> Routine:
        """A generator can only guess how far it may unroll, and a loop that just overflows misses all the time."""
        first = generate(self)
        excess = max((nbytes for nbytes, _ in first.loops), default=0) - self.code_bytes
        if excess <= 0 or self.code_bytes != SMALLEST_LOOP:  # a larger cache was left some slack
            return first
        second = generate(replace(self, code_bytes=self.code_bytes - excess - LOOP_SLACK))
        return min(first, second, key=lambda routine: routine.cycles + routine.refetched(self.code_bytes))

    def cycles(self, instructions: float) -> int:
        return round(instructions * CYCLES_PER_INSTRUCTION[self.core])

    def lookup_waits(self, nbytes: int, lookups: int) -> int:
        """The same for a table that is read in any order. A miss costs as much as two words in a row."""
        missed = max(1 - self.cached_bytes / nbytes, 0) * max(lookups - nbytes / (2 * WORD), 0)
        return round(2 * WORD * missed * self.miss_wait + WORD * (lookups - missed) * self.hit_wait)

    def refetching(self, instructions: float) -> int:
        """The cycles lost by instructions that the cache has dropped. The prefetch hides a quarter of the wait."""
        return round(instructions * (WORD - 1) * self.miss_wait) if self.code_cache_bytes else 0

    def pushed_out(self, instructions: int) -> int:
        """The cycles lost in each turn of a loop with so much code."""
        return self.refetching(instructions) if WORD * instructions > self.code_cache_bytes else 0

    def waits(self, nbytes: int, readings: int, in_a_row: int = 1) -> int:
        """The cycles lost in all but the first reading of some weights. Each is used `in_a_row` times while cached."""
        misses = 0 if nbytes <= self.cached_bytes else -(-readings // in_a_row) - 1
        return round(nbytes * (misses * self.miss_wait + (readings - 1 - misses) * self.hit_wait))


def _flash_waits(board: Board) -> tuple[float, float]:
    if not (timing := board.timing) or board.placement.weights != "flash":
        return 0, 0
    if timing.unified_cache:  # every load takes a turn from the code, and the prefetch hides the misses
        return 1 / WORD, 1 / WORD
    narrow = timing.flash.dual_bank_word_bytes if board.flash.banks == 2 else None
    fetched: int = narrow or timing.flash.word_bytes
    if not timing.data_cache:
        fetched = WORD
    elif board.core == "m7":
        fetched = timing.data_cache.line_bytes
    return (board.wait_states + timing.flash.latency) / fetched, 0


def _quick_bytes(board: Board) -> int:
    name = board.general_ram[0] if board.placement.arena == "auto" else board.placement.arena
    timing = board.timing.ram.get(name) if board.timing else None
    return 0 if timing and timing.latency else board.memories[name].size
