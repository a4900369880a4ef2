"""The operations of a classical model, and the chain that builds each stage in float and again in double."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from cyclebook.model.call import Argument, Call, Params, Scratch
from cyclebook.model.graph import Layer, Operation, Unsupported, View
from cyclebook.model.interface import USUAL, Interface
from cyclebook.model.names import LONGEST
from cyclebook.model.tensor import Array, Tensor
from cyclebook.text import printable

HALF_ULP = 2.0**-24  # the most by which rounding to a float changes a value, relative to it

CURVE_FLOATS = 28  # operations in an exponential or a logistic function


class Work(NamedTuple):
    """What a call does, in the units whose prices differ most from one chip to the next."""

    instructions: float = 0
    floats: float = 0
    doubles: float = 0
    flash_reads: float = 0  # of up to eight bytes of data; in a worst case, of code too
    jumps: float = 0  # in trees that are written out, and so to code that a cache may not hold
    curves: float = 0  # exponentials and logistic functions, which a core with no FPU computes in integers

    @property
    def all_floats(self) -> float:
        return self.floats + CURVE_FLOATS * self.curves

    def plus(self, other: "Work", times: float = 1) -> "Work":
        return Work(*(own + times * more for own, more in zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class PricedCall(Call):
    usual: Work = field(default=Work())
    worst: Work = field(default=Work())
    on_doubt: bool = False  # it does its work only to settle a near tie


@dataclass(eq=False)
class Stage(Operation):
    call: PricedCall

    def lower(self) -> list[Call]:
        return [self.call]


@dataclass(eq=False)
class Field(View):
    """Some words of a record that holds both integers and floats."""

    def evaluate(self, values: Sequence[Array]) -> Array:
        return super().evaluate(values).view(self.output.dtype)


def priced(
    kernel: str, params: Params, arguments: Mapping[str, Argument], usual: Work, worst: Work | None = None
) -> PricedCall:
    with np.errstate(over="ignore"):
        fields = {key: float(np.float32(n)) if isinstance(n, float) else int(n) for key, n in params.items()}
    worst = worst or usual  # the wait for a target's answer is bounded by these instructions
    instructions = round(worst.instructions + 20 * worst.all_floats + 100 * worst.doubles)
    return PricedCall(kernel, fields, arguments, instructions, usual=usual, worst=worst)


def stage(call: PricedCall) -> Stage:
    """The call's last argument is its output."""
    *inputs, output = (each for each in call.arguments.values() if isinstance(each, Tensor))
    return Stage(inputs, output, call)


class Mode(IntEnum):
    """cb_mode of stage.h."""

    FAST, BOUNDED, PRECISE = range(3)


@dataclass(frozen=True)
class Vector:
    """Some values, as each of the two passes has them."""

    count: int
    fast: Tensor
    precise: Tensor
    raw: bool = False
    rectified: bool = False  # so that many are zero, which a wide linear layer skips
    certain: bool = False  # the fast values have the order, and the ties, of the precise ones
    steps: int = 0  # if not zero, the floats that must lie between the two best for their order to be sure

    @classmethod
    def given(cls, tensor: Tensor) -> Self:
        return cls(tensor.size, tensor, tensor, raw=True)


def row(name: str, count: int, dtype: type = np.float32) -> Tensor:
    return Tensor(name, (1, count), np.dtype(dtype))


def words(values: Array, dtype: type = np.float64) -> Array:
    """Floats as the words that hold them, so that no bit is lost on the way through C."""
    return np.ascontiguousarray(values, dtype).ravel().view(np.uint32)


def split_weights(weights: Array) -> dict[str, Argument]:
    """Floats, and what their rounding left over: 48 bits between them."""
    if not abs(weights).max() < 1e38:
        raise Unsupported(
            "it has weights that are not finite as float32. Scale the features, and fit it again."
        )
    floats = weights.ravel().astype(np.float32) + np.float32(0)
    rests = (weights.ravel() - floats).astype(np.float32)
    return {"weights": floats, "rests": rests if rests.any() else None}


class Chain:
    """The layers so far, and the operations that will run again in double if the class is in doubt."""

    def __init__(self, features: int, classifies: bool, interface: Interface = USUAL) -> None:
        self.class_only = interface.class_only
        self.given = self.last = Tensor("features", (1, features), np.dtype(interface.features))
        self.input = self.given if self.given.is_float else row("floats", features)  # for all but trees
        self.mode = Mode.BOUNDED if classifies else Mode.FAST
        self.verdict = row("verdict", 2, np.int32)
        self.layers: list[Layer] = []
        self.settling: list[Operation] = []

    def open(self, name: str, op: str, outputs: int, params: int = 0, macs: int = 0) -> Layer:
        """Starts a layer with the file's own costs. It stays empty if its work is folded into another."""
        name = printable(name)[:LONGEST]
        taken = sum(layer.name.partition("#")[0] == name for layer in self.layers)
        stored = [Tensor("parameters", (params,), np.dtype(np.float32))] if params else []
        name = f"{name}#{taken + 1}" if taken else name
        self.layers.append(Layer(name, op, [self.last], [row(name, outputs)], parameters=stored, macs=macs))
        self.last = self.layers[-1].output
        return self.layers[-1]

    def run(self, operation: Operation, layer: Layer | None = None) -> Tensor:
        index = self.layers.index(layer) if layer else len(self.layers) - 1
        operation.layer = index
        return self.layers[index].add(operation)

    def both(
        self,
        kernel: str,
        x: Vector,
        outputs: int,
        params: Params,
        tables: Mapping[str, Argument | Vector],
        work: Work,
        *,
        layer: Layer | None = None,
        mode: Mode | None = None,
        worst: Work | None = None,
        slow: Work | None = None,
        always_rests: bool = False,
    ) -> Vector:
        """Adds a stage in float, and its twin in double for a near tie; or in PRECISE mode the twin alone.

        The twin costs `slow`, or else what the stage does with doubles for floats. Only the twin reads the
        weights' `rests`, unless `always_rests`.
        """
        mode = self.mode if mode is None else mode

        def call(
            own: Mode, verdict: Tensor | None, output: Tensor, usual: Work, most: Work | None
        ) -> PricedCall:
            def pick(each: Argument | Vector) -> Argument:
                if isinstance(each, Scratch):  # it belongs to one call
                    return Scratch(each.nbytes)
                if not isinstance(each, Vector):
                    return each
                return each.precise if own == Mode.PRECISE else each.fast

            head = {"mode": own, "raw": x.raw, "inputs": x.count, "outputs": outputs}
            arguments = {"input": x, "verdict": verdict, **tables, "output": output}
            if "rests" in tables and own != Mode.PRECISE and not always_rests:
                arguments["rests"] = None
            return priced(kernel, {**head, **params}, {k: pick(v) for k, v in arguments.items()}, usual, most)

        most = worst or work
        slow = slow or Work(3 * most.instructions, 0, 3 * most.all_floats, 3 * most.flash_reads)
        fast, precise = row(kernel, outputs + (mode == Mode.BOUNDED)), row(kernel, outputs, np.float64)
        if mode == Mode.PRECISE:
            self.run(
                stage(call(mode, None, precise, *((work, most) if work.doubles else (slow, slow)))), layer
            )
            return Vector(outputs, precise, precise)
        self.run(stage(call(mode, None, fast, work, worst)), layer)
        self.settling.append(
            stage(replace(call(Mode.PRECISE, self.verdict, precise, Work(4), slow), on_doubt=True))
        )
        return Vector(outputs, fast, precise)

    def narrow(self, x: Vector, bounded: bool) -> Vector:
        """Floats from a stage that ran only in double."""
        output = row("narrowed", x.count + bounded)
        params, work = {"count": x.count, "bounded": bounded}, Work(12 * x.count, 1, x.count / 2)
        self.run(stage(priced("narrow", params, {"input": x.precise, "output": output}, work)))
        return Vector(x.count, output, x.precise)
