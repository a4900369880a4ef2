"""How something is computed: a call of a kernel from firmware/kernels.

The host's reference makes the call through ctypes. The compiler writes it as C, after swapping in a faster
kernel where it has one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

from cyclebook.model.tensor import Array, Shape, Tensor


class Type(IntEnum):
    """cb_type of types.h."""

    INT8, UINT8, INT16, INT32, INT64, FLOAT32 = range(6)


def type_of(values: Tensor | Array) -> Type:
    return Type[values.dtype.name.upper()]


@dataclass(frozen=True, eq=False)
class Scratch:
    """Working memory that lives from the first call that is given it to the last."""

    nbytes: int


@dataclass(frozen=True)
class Part:
    """A buffer from some byte on."""

    buffer: Tensor | Scratch
    offset: int


@dataclass(frozen=True)
class Routine:
    """A generated assembly function, which a kernel receives as a pointer."""

    summary: str
    lines: tuple[str, ...]
    instructions: int  # executed by one call
    cycles: int  # that its scheduler expects, with no waits for memory
    nbytes: int | None = None  # of its code, if its generator knows
    stack_bytes: int = 0  # beyond the registers that it saves
    loops: tuple[tuple[int, int], ...] = ()  # each one's bytes of code, and instructions run in it alone

    def refetched(self, cache_bytes: int) -> int:
        """The instructions that run in loops too long for a cache."""
        return sum(instructions for nbytes, instructions in self.loops if nbytes > cache_bytes)


@dataclass(frozen=True)
class Callback:
    """A call that a kernel receives as a function, which gives an integer. Its buffers must be the kernel's too."""

    call: "Call"
    takes: tuple[str, ...]  # the call's last arguments, which are integers


@dataclass(frozen=True)
class HotCode:
    """A function in a kernel's header that can run from any address."""

    function: str
    nbytes: int


@dataclass(frozen=True)
class CodeCopy:
    code: HotCode
    place: Scratch


Argument = Tensor | Array | Scratch | Part | Routine | Callback | CodeCopy | int | None
Arguments = Mapping[str, Argument]
Params = Mapping[str, int | float]


@dataclass(frozen=True, eq=False)
class Call:
    kernel: str  # "pool" is the function cb_pool of pool.h, whose first argument is a cb_pool_params
    params: Params  # the fields of that struct, in its order; with none, there is no struct
    arguments: Arguments  # the remaining arguments, in order
    instructions: int  # a rough count, for an estimate with no build
    # Inputs that the output may overwrite, provided that it starts at least so many bytes lower.
    leads: Mapping[Tensor, int] = field(default_factory=dict)
    overread: int = 0  # bytes that the kernel may read, and ignore, past the end of a buffer
    cycles: int | None = None  # a better guess than the instructions give
    label: str | None = None  # for reports, where the kernel's name says too little
    waits: int = 0  # more cycles, for reading its weights from flash again and again
    scheduled: int = 0  # those of its cycles that are spent in routines, and so are known well
    hot: HotCode | None = None  # which the kernel runs from its argument `staged`, if it is given one
    code_waits: int = 0  # those of its cycles in which that code waits for the flash

    @property
    def scratch(self) -> list[Scratch]:
        buffers = (each.buffer if isinstance(each, Part) else each for each in self.arguments.values())
        return [each for each in buffers if isinstance(each, Scratch)]

    @property
    def with_callbacks(self) -> list["Call"]:
        return [self, *(each.call for each in self.arguments.values() if isinstance(each, Callback))]

    def given(self, **arguments: Argument) -> Self:
        return replace(self, arguments={**self.arguments, **arguments})

    def redirected(self, places: Mapping[Tensor | Scratch, Part]) -> Self:
        """The same call on other memory."""

        def moved(argument: Argument) -> Argument:
            part = Part(argument, 0) if isinstance(argument, Tensor | Scratch) else argument
            if isinstance(part, Part) and (place := places.get(part.buffer)):
                return Part(place.buffer, place.offset + part.offset)
            return argument

        return replace(self, arguments={role: moved(each) for role, each in self.arguments.items()})


def in_place(output: Tensor, *inputs: Tensor) -> dict[Tensor, int]:
    """The leads of a kernel that reads each element, in order, just before it writes that element."""
    return {tensor: max(output.nbytes - tensor.nbytes, 0) for tensor in inputs if tensor.size == output.size}


def nest(shape: Shape, *strides: Sequence[int]) -> list[list[int]]:
    """The fewest loops, innermost first, that visit a shape: each is its count, then its step in each array."""
    loops: list[list[int]] = []
    for count, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if count > 1 and loops and steps == [step * loops[-1][0] for step in loops[-1][1:]]:
            loops[-1][0] *= count  # this axis carries on where the last one ended
        elif count > 1:
            loops.append([count, *steps])
    return loops


def loop_params(loops: list[list[int]], depth: int, *names: str) -> dict[str, int]:
    """Loops as the fields count0, NAME0, ..., count1, NAME1, ..., filled up to `depth` with single trips."""
    full = loops + [[1] + [0] * len(names)] * (depth - len(loops))
    return {
        f"{name}{n}": v
        for n, loop in enumerate(full)
        for name, v in zip(("count", *names), loop, strict=True)
    }


def element_strides(shape: Shape, within: Shape | None = None) -> list[int]:
    """The strides of a packed array, broadcast to the shape `within` if one is given."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step if size > 1 or within is None else 0)
        step *= size
    return [0] * (len(within or shape) - len(shape)) + strides[::-1]
