"""Predicts a program's code and stack, from small decision trees that were fitted to the probes' functions."""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple, Union

from pydantic import Field
from typing_extensions import TypeAliasType

from cyclebook.compiler.program import Program
from cyclebook.compiler.source import Source
from cyclebook.results.base import Result
from cyclebook.study.latency.footprint.counted import routine_bytes, weight_bytes
from cyclebook.study.latency.footprint.functions import Functions, Stretch, Traits, functions_of

# A number, or a trait with a limit, the tree for values up to that, and the tree for those above.
Tree = TypeAliasType("Tree", Union[int, tuple[str, int, "Tree", "Tree"]])  # type: ignore[misc]  # noqa: UP007
LOG_UNIT = 1000


def leaf(tree: Tree, traits: Traits) -> int:
    while not isinstance(tree, int):
        tree = tree[2] if traits.get(tree[0], 0) <= tree[1] else tree[3]
    return tree


class KernelCode(Result):
    size: list[Tree]  # they add up to the logarithm of its bytes, in thousandths
    frame: Tree  # its bytes of stack
    uses: Tree = 0  # which of `libraries` it draws in
    libraries: list[list[str]] = Field(default=[[]])
    error: float = 1  # of the size, as a share: the root mean square on networks left out of the fit
    bias: float = 1  # a factor, since the trees' largest misses are those that guess too little
    doubt: Tree = 100  # per cent of that, since some shapes are unrolled less predictably than others

    def error_for(self, traits: Traits) -> float:
        return self.error * leaf(self.doubt, traits) / 100

    def bytes_for(self, traits: Traits) -> float:
        return self.bias * math.exp(sum([leaf(tree, traits) for tree in self.size]) / LOG_UNIT)


# Round figures for a kernel that no probe has.
UNMEASURED = KernelCode(size=[round(LOG_UNIT * math.log(500))], frame=64, error=1.5)
UNMEASURED_STACK_MARGIN = 200
OTHER_GOALS = 2  # times the error, since few probes are compiled for anything but speed
LEAST_SPREAD = 16  # bytes: padding, and the calls
CALLING_ERROR, CALLER_ERROR = (
    0.1,
    0.3,
)  # of the code that calls shared functions: all of it, and each caller's
# The parts of a kernel's error that all its copies in a network have in common, and those on images of one size.
SHARED_ERROR, IMAGE_ERROR = 0.2, 0.5


class Footprint(NamedTuple):
    weight_bytes: int
    code_bytes: int
    stack_bytes: int
    # How far off the last two may be.
    code_margin: int
    stack_margin: int


class Footprints(Result):
    kernels: dict[str, KernelCode]
    library: dict[
        str, tuple[int, int]
    ]  # each function's bytes of code, and of stack with those that it calls
    # The worst misses on networks left out of the fit: in usual errors, and in bytes.
    code_error: float = 0
    stack_error: int = 0

    def of(self, program: Program) -> Footprint:
        source, has_thumb2 = Source(program), program.board.core != "m0plus"
        functions = functions_of(program, source)
        routines = sum(routine_bytes(each, has_thumb2) for each in source.assembly.values())
        code, spread = self.code(functions)
        spread *= 1 if program.goal == "speed" else OTHER_GOALS
        unmeasured = any(each.kernel not in self.kernels for f in functions.values() for each in f.stretches)
        return Footprint(
            weight_bytes(source),
            code + routines,
            self.stack(functions, has_thumb2),
            round(self.code_error * spread),
            self.stack_error + UNMEASURED_STACK_MARGIN * unmeasured,
        )

    def code(self, functions: Functions) -> tuple[int, float]:
        """The bytes of the C and its library, and their usual error."""
        calling = sum(each.calling_bytes for each in functions.values())
        nbytes, used = float(calling), set[str]()
        errors: dict[Hashable, float] = defaultdict(float)  # those under one key go the same way
        for each in (each for function in functions.values() for each in function.stretches):
            kernel = self._kernel(each)
            nbytes += (own := kernel.bytes_for(each.traits))
            errors[each.form] += (error := own * kernel.error_for(each.traits))
            errors[each.kernel] += error * SHARED_ERROR
            errors[each.kernel, each.traits.get("down"), each.traits.get("blocks")] += error * IMAGE_ERROR
            used.update(self._used(each))
        errors |= {(name,): CALLER_ERROR * each.calling_bytes for name, each in functions.items()}
        library = sum(self.library[name][0] for name in used)
        return round(nbytes) + library, math.hypot(
            LEAST_SPREAD, library / 8, CALLING_ERROR * calling, *errors.values()
        )

    def stack(self, functions: Functions, has_thumb2: bool) -> int:
        depths: dict[str, int] = {}
        for name, function in functions.items():
            frames = (leaf(self._kernel(each).frame, each.traits) for each in function.stretches)
            frame = max([function.calling_frame(has_thumb2), *frames])
            below = [each.routine_stack for each in function.stretches]
            below += [self.library[used][1] for each in function.stretches for used in self._used(each)]
            below += [depths[callee] for callee in function.callees]
            if has_thumb2 and function.ends_in_call:  # which is a jump, once the frame is given back
                below[-1] -= frame
            depths[name] = frame + max([0, *below])
        return depths[name]

    def _kernel(self, stretch: Stretch) -> KernelCode:
        return self.kernels.get(stretch.kernel, UNMEASURED)

    def _used(self, stretch: Stretch) -> list[str]:
        kernel = self._kernel(stretch)
        return kernel.libraries[leaf(kernel.uses, stretch.traits)]
