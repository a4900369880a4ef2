"""The cycles of a classical model's work on a board, for a usual row and at worst.

The usual prices were fitted to modelled cycles. benchmarks/classical_cost.py measures their error on other models.
"""

from typing import NamedTuple

from cyclebook.board.schema import Board
from cyclebook.model.classical.stages import CURVE_FLOATS, Work


class Prices(NamedTuple):
    """In cycles, and from `read` on in waits for the flash."""

    instruction: float
    beside_floats: float  # an instruction in a loop of float arithmetic, which may hide it
    single: float  # an operation of the FPU
    soft_double: float
    jump: float
    read: float  # that misses the cache
    missed_jump: float


PRICES = {
    "m0plus": Prices(1.65, 0.8, 0, 188, 0, 0.2, 0),
    "m4": Prices(1.0, 1.05, 1.8, 70, 3.9, 1.4, 2.6),
    "m33": Prices(1.06, 1.23, 1.47, 75, 0, 0.3, 2.45),
    "m7": Prices(0.78, 0.15, 1.85, 54, 0, 0.14, 2.3),
}
SOFT_FLOAT, HARD_DOUBLE = 45, 3
SOFT_CURVE_FLOATS = 7  # the operations that a curve takes as long as, with no FPU
MANY_FLOATS = 10
# A cache under the first size holds no loop, and one under the second does not hold a model's kernels.
TINY_CACHE, SMALL_CACHE = 256, 4096
ROOM_FOR_A_STEP = 8  # bytes; a model that does so little stays in any cache, beside its caller
UNCACHED = 0.1  # the share of its time that a loop with no cache loses to each wait state
# The waits that fetching a layer's code takes, and that of a layer of floats, and the library's for each double.
LAYER_FETCHES, FLOAT_LAYER_FETCHES, DOUBLE_FETCHES = 6, 32, 6.4

# For the worst case: an instruction, and an operation on floats and on doubles with its loads by the kind of FPU.
SLOW_INSTRUCTION = {"m0plus": 4, "m4": 3.25, "m33": 3, "m7": 2.25}
SLOW_FLOAT = {"none": 250, "single": 3.75, "double": 2.5}
SLOW_DOUBLE = {"none": 575, "single": 212.5, "double": 7.5}
LINE_FILL = 16  # cycles more for a Cortex-M7, which fetches a whole cache line over its bus
CALL_INSTRUCTIONS = 20


class Whole(NamedTuple):
    """The model that a layer shares the caches with."""

    work: Work
    constant_bytes: int
    tree_bytes: int


def usual_cycles(work: Work, whole: Whole, board: Board) -> int:
    """Of one layer."""
    prices, (code_cache, data_cache) = PRICES[board.core], board.cache_bytes
    timing = board.timing
    wait = (board.wait_states + timing.flash.latency) * timing.bus_divider if timing else 0
    code_wait, data_wait = (
        wait * (each == "flash") for each in (board.placement.code, board.placement.weights)
    )
    of_floats, soft_doubles = work.all_floats > MANY_FLOATS, work.doubles * (board.fpu != "double")
    cycles = work.instructions * (prices.beside_floats if of_floats else prices.instruction)
    if board.fpu == "none":
        cycles += (work.floats + SOFT_CURVE_FLOATS * work.curves) * SOFT_FLOAT
    else:
        cycles += work.all_floats * prices.single
    cycles += soft_doubles * prices.soft_double + (work.doubles - soft_doubles) * HARD_DOUBLE
    if code_cache < TINY_CACHE:
        cycles *= 1 + UNCACHED * code_wait
    elif code_cache < min(
        SMALL_CACHE, ROOM_FOR_A_STEP * (sum(whole.work) + CURVE_FLOATS * whole.work.curves)
    ):
        cycles += code_wait * (
            (FLOAT_LAYER_FETCHES if of_floats else LAYER_FETCHES) + DOUBLE_FETCHES * soft_doubles
        )
    code_misses = whole.tree_bytes / (
        whole.tree_bytes + 2 * code_cache + 1
    )  # the likeliest paths stay cached
    data_misses = code_misses if work.jumps else max(1 - data_cache / (whole.constant_bytes + 1), 0)
    cycles += work.jumps * (prices.jump + prices.missed_jump * code_wait * code_misses)
    return round(cycles + work.flash_reads * prices.read * data_wait * data_misses)


def worst_cycles(work: Work, board: Board) -> int:
    """Of one call, with every instruction at a slow price and no read of the flash cached."""
    wait = 2 * (board.wait_states + 1) + LINE_FILL if board.core == "m7" else board.wait_states + 1
    instructions = (work.instructions + CALL_INSTRUCTIONS) * SLOW_INSTRUCTION[board.core]
    arithmetic = work.all_floats * SLOW_FLOAT[board.fpu] + work.doubles * SLOW_DOUBLE[board.fpu]
    return round(instructions + arithmetic + wait * (work.flash_reads + CALL_INSTRUCTIONS))
