"""How another board's prices, or those of other settings, carry over to memories that wait differently.

The work itself takes as long on the same core. A wait that both boards have is scaled by the time of a read.
One that only the borrower has, since a cache is off, is reckoned from the instructions.
"""

from typing import NamedTuple, Self

from cyclebook.board.schema import Board
from cyclebook.compiler.tuning import CYCLES_PER_INSTRUCTION, WORD
from cyclebook.study.latency.caches import SMALLEST_CACHE
from cyclebook.study.latency.prices import WAITS, Piece, Terms

# The waits for weights. Those that are not for them, nor for a far RAM, are for code.
FOR_WEIGHTS = "cold weights", "cold channels", "cold twin", "missed weights", "missed entries"
RECKONED = "missed often", "missed partly", "missed hot code"  # by the compiler, for the borrower's own flash
# Of an instruction in our kernels: its bytes, and the share that jump, load a weight, and load an activation.
INSTRUCTION_BYTES = {"m0plus": 2, "m4": 3.9, "m33": 3.7, "m7": 3.7}
JUMPS, WEIGHT_LOADS, ACTIVATION_LOADS = 0.04, 0.07, 0.3
SOFT_FLOAT_SLOWDOWN = 15
LINE_BYTES = 32  # the Cortex-M7 fetches so many at a time


class _Reading(NamedTuple):
    """Of the memory that holds the code, or the weights."""

    wait: int
    nbytes: int
    is_cached: bool

    @classmethod
    def of(cls, board: Board, memory: str, is_cached: bool) -> Self:
        if not (timing := board.timing):
            return cls(0, WORD, is_cached)
        nbytes: int
        if memory == "flash":
            narrow = timing.flash.dual_bank_word_bytes if board.flash.banks == 2 else None
            wait, nbytes = board.wait_states + timing.flash.latency, narrow or timing.flash.word_bytes
        else:
            wait, nbytes = timing.ram[memory].latency if memory in timing.ram else 0, WORD
        return cls(wait * timing.bus_divider, LINE_BYTES if board.core == "m7" else nbytes, is_cached)

    def scale(self, lender: "_Reading") -> float:
        return self.wait / self.nbytes / (max(lender.wait, 1) / lender.nbytes)


class Borrowing(NamedTuple):
    code: float  # what the lender's waits are multiplied by
    weights: float
    reckoned: float
    far: float
    # The further wait for each cycle of work; of work that reads weights, or a far arena; and for a byte of weights.
    fetching: float
    loading: float
    far_loading: float
    streaming: float
    has_cache_off: bool
    lacks_fpu: bool

    @classmethod
    def between(cls, lender: Board, board: Board) -> Self:
        (code, weights), (their_code, their_weights) = _readings(board), _readings(lender)
        pace = CYCLES_PER_INSTRUCTION[board.core]
        fetches_alike = code.is_cached or (
            not their_code.is_cached and _prefetches(board) == _prefetches(lender)
        )
        loads_alike = weights.is_cached or not their_weights.is_cached
        load = 0 if loads_alike else weights.wait
        far = _far_reading(board)
        return cls(
            code.scale(their_code) * fetches_alike,
            weights.scale(their_weights) * loads_alike,
            loads_alike,
            far.scale(_far_reading(lender)) * loads_alike,
            0 if fetches_alike else _fetch_wait(board, code) / pace,
            load * WEIGHT_LOADS / pace,
            0 if loads_alike else far.wait * ACTIVATION_LOADS / pace,
            load * (1 - WEIGHT_LOADS * WORD) / WORD,
            not (fetches_alike and loads_alike),
            board.fpu == "none" != lender.fpu,
        )

    @property
    def error(self) -> str:
        """As `make predictions ARGS=--borrowed` finds it."""
        if self.lacks_fpu:
            return "That board has an FPU, so the cycles of float layers are only a guess."
        mean, worst = (10, 30) if self.has_cache_off else (2, 15)
        return f"Cycles are then off by about {mean}% on average, and {worst}% at worst."

    def cycles(self, piece: Piece, prices: Terms) -> float:
        work = waits = 0.0
        for name, price in prices.items():
            cycles = piece.terms.get(name, 0) * price
            if name.startswith(WAITS):
                waits += cycles * self._scale(name)
            else:
                work += cycles
        work *= SOFT_FLOAT_SLOWDOWN if self.lacks_fpu and "float" in piece.kind else 1
        slowdown = self.fetching + self.loading * piece.reads_weights + self.far_loading * piece.is_far
        return work * (1 + slowdown) + waits + self.streaming * piece.weight_bytes

    def _scale(self, name: str) -> float:
        if name.startswith("far "):
            return self.far
        return self.reckoned if name in RECKONED else self.weights if name in FOR_WEIGHTS else self.code


def _readings(board: Board) -> tuple[_Reading, _Reading]:
    (code, data), cache, placement = board.cache_bytes, board.cache, board.placement
    has_data = cache.instruction if board.timing and board.timing.unified_cache else cache.data
    return (
        _Reading.of(board, placement.code, cache.instruction and code >= SMALLEST_CACHE),
        _Reading.of(board, placement.weights, has_data and data >= SMALLEST_CACHE),
    )


def _prefetches(board: Board) -> bool:
    return board.cache.prefetch and board.core != "m7" and board.placement.code == "flash"


def _fetch_wait(board: Board, code: _Reading) -> float:
    """Of an instruction, with no cache. The prefetch reads the next word while this one runs, until a jump."""
    reads = INSTRUCTION_BYTES[board.core] / code.nbytes
    hidden = (CYCLES_PER_INSTRUCTION[board.core] - reads) * _prefetches(board)
    return max(reads * code.wait - hidden, 0) + JUMPS * code.wait * (board.core != "m7")


def _far_reading(board: Board) -> _Reading:
    chosen = board.placement.arena
    return _Reading.of(board, board.general_ram[:2][-1] if chosen == "auto" else chosen, True)
