"""A program as the parts of its C: the named constants and routines, and the statements of each function."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cyclebook.compiler.program import Program, constant_of
from cyclebook.compiler.rolling import Strides, stretches
from cyclebook.compiler.tails import with_shared_tails
from cyclebook.model.call import Argument, Call, Callback, CodeCopy, Part, Routine, Scratch
from cyclebook.model.tensor import Array, Tensor

CODE_COPY = "_CB_CODE_COPY"  # ends the name of each cb_code_copy, and of nothing in a layer or a user's code

# A recurrent layer's steps give these kernels other constants each time. They share a function all the same.
ANY_MEMORY = {"table": ("table", "weights"), "formula_fpu": tuple("abcde")}
SHORT_RUN = 256  # values


@dataclass(frozen=True, eq=False)
class Constant:
    name: str
    array: Array


@dataclass(frozen=True)
class Statement:
    """A kernel's call as C. In a function that several layers share, the arena's addresses are its parameters."""

    kernel: str
    params: tuple[tuple[str, float], ...]
    arguments: tuple[tuple[str, str], ...]

    @property
    def places(self) -> list[tuple[str, str]]:
        return [(role, text) for role, text in self.arguments if text.startswith("AT(")]

    @property
    def offsets(self) -> list[int]:
        return [int(text[3:-1]) for _, text in self.places]

    @property
    def any_memory(self) -> tuple[str, ...]:
        """A long run is quicker with its constants' addresses known."""
        return ANY_MEMORY.get(self.kernel, ()) if dict(self.params).get("count", 0) <= SHORT_RUN else ()

    @property
    def passed(self) -> list[tuple[str, str]]:
        """The arguments that such a function takes."""
        places = dict(self.places)
        any_roles = self.any_memory
        return [
            (role, text)
            for role, text in self.arguments
            if role in places or (role in any_roles and text != "0")
        ]

    @property
    def pattern(self) -> "Statement":
        return self.given({role: role for role, _ in self.passed})

    def given(self, texts: Mapping[str, str]) -> "Statement":
        return replace(self, arguments=tuple((role, texts.get(role, text)) for role, text in self.arguments))

    def moving(self, strides: Strides) -> "Statement":
        """As the body of a loop has it."""
        moves = zip(self.places, self.offsets, strides, strict=True)
        return self.given(
            {role: f"AT({at} {'+-'[step < 0]} {abs(step)} * trip)" for (role, _), at, step in moves if step}
        )


@dataclass(frozen=True)
class Block:
    """Statements that run so many times, and the number of the first among its function's."""

    first: int
    trips: int
    statements: list[Statement]


def blocks_of(statements: list[Statement]) -> list[Block]:
    forms = [each.given({role: "" for role, _ in each.places}) for each in statements]
    return [
        Block(first, trips, [statements[first + n].moving(each) for n, each in enumerate(strides)])
        for first, trips, strides in stretches(forms, [each.offsets for each in statements])
    ]


class Source:
    """Names each constant, routine and shared function after the first layer that needs it."""

    def __init__(self, program: Program) -> None:
        self._offsets = program.plan.offsets
        self.constants: dict[tuple[str, bytes], Constant] = {}
        self.routines: dict[Routine, str] = {}
        self.callbacks: dict[str, tuple[Statement, tuple[str, ...]]] = {}
        self.code_copies: dict[str, tuple[CodeCopy, str]] = {}
        self._names: Counter[str] = Counter()
        self.bodies = {step.function: self._statements(step.calls, step.function) for step in program.steps}
        self.reset = self._statements(program.reset, f"{program.name}_reset")
        statements = [(name, each) for name, body in self.bodies.items() for each in body]
        uses = Counter(each.pattern for _, each in statements)
        self.shared: dict[Statement, tuple[str, list[str]]] = {}
        for name, each in statements:
            if uses[each.pattern] > 1 and each.pattern not in self.shared:
                self.shared[each.pattern] = (
                    self._fresh(f"{name}_{each.kernel}"),
                    [f"{'const ' * (role in each.any_memory)}void *{role}" for role, _ in each.passed],
                )
        self.blocks = {name: blocks_of(body) for name, body in self.bodies.items()}
        self.blocks[f"{program.name}_reset"] = blocks_of(self.reset)
        self.assembly = with_shared_tails(self.routines)

    def _statements(self, calls: list[Call], function: str) -> list[Statement]:
        return [
            Statement(
                call.kernel,
                tuple(call.params.items()),
                tuple(
                    (role, self._expression(each, f"{function}_{role}"))
                    for role, each in call.arguments.items()
                ),
            )
            for call in calls
        ]

    def _expression(self, argument: Argument, name: str) -> str:
        if (array := constant_of(argument)) is not None:
            key = array.dtype.str, array.tobytes()
            if key not in self.constants:
                self.constants[key] = Constant(self._fresh(name), np.asarray(array))
            return (
                f"(const void *){self.constants[key].name}"
                if isinstance(argument, Tensor)
                else self.constants[key].name
            )
        if isinstance(argument, Routine):
            if argument not in self.routines:
                self.routines[argument] = self._fresh(name)
            return self.routines[argument]
        if isinstance(argument, Callback):
            (inner,), takes = self._statements([argument.call], name), argument.takes
            inner = replace(inner, arguments=(*inner.arguments, *zip(takes, takes, strict=True)))
            self.callbacks[function := self._fresh(name)] = inner, takes
            return function
        if isinstance(argument, CodeCopy):
            symbol = self._fresh(name) + CODE_COPY
            self.code_copies[symbol] = argument, self._expression(argument.place, name)
            return f"&{symbol}"
        if isinstance(argument, Tensor | Scratch):
            return f"AT({self._offsets[argument]})"
        if isinstance(argument, Part):
            return f"AT({self._offsets[argument.buffer] + argument.offset})"
        return str(int(argument or 0))

    def _fresh(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}{self._names[name]}"
