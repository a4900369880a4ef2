"""Whether a compiled program would fit its board, from a prediction of its code, and how sure that is."""

from collections.abc import Iterator
from typing import NamedTuple

from cyclebook.compiler.program import Program
from cyclebook.study.latency.footprint.predict import Footprint
from cyclebook.toolchain.layout import (
    HARNESS_FLASH_BYTES,
    HARNESS_STATE_BYTES,
    SMALLER,
    SPAN_BYTES,
    DoesNotFit,
    does_not_fit,
    plan_layout,
    subject_of,
)

LAYER_ENTRY_BYTES = 12  # in the harness's table
HARNESS_MARGIN = 1400  # it differs from board to board, and starts on a whole kilobyte


class Demand(NamedTuple):
    """On a memory that holds code. What the others hold is known exactly."""

    memory: str
    needed: int
    size: int
    margin: int

    @property
    def is_close(self) -> bool:
        return abs(self.needed - self.size) <= self.margin

    def refusal(self, program: Program) -> DoesNotFit:
        needed = f"about {self.needed:,} bytes, with the harness"
        return does_not_fit(subject_of(program), needed, self.memory, self.size, SMALLER)

    def doubt(self, program: Program) -> str:
        return (
            f"{program.graph.name} needs {self.needed:,} bytes of {program.board.name}'s {self.size:,} in "
            f"{self.memory}, with the harness, give or take {self.margin:,}. "
            "Only `cyclebook run` can tell whether it fits."
        )


def demands(program: Program, footprint: Footprint) -> Iterator[Demand]:
    board, home = program.board, program.board.placement.code
    weights, code, margin = footprint.weight_bytes, footprint.code_bytes, footprint.code_margin
    harness = HARNESS_FLASH_BYTES + LAYER_ENTRY_BYTES * len(program.steps)
    yield Demand("flash", weights + code + harness, board.flash.size, margin + HARNESS_MARGIN)
    if home != "flash":
        layout, subject = plan_layout(program), subject_of(program)
        parts = [
            (layout.weights, weights),
            (layout.arena, program.plan.arena_bytes),
            (layout.stack, subject.stack_bytes),
            (layout.harness, HARNESS_STATE_BYTES + SPAN_BYTES * subject.span_count),
            (layout.saved_input, subject.input_bytes),
        ]
        beside = sum(nbytes for memory, nbytes in parts if memory == home)
        yield Demand(home, code + beside, board.ram[home].size, margin)
