"""Layers that exported files have and the builder does not. They are only measured, so their values are arbitrary."""

from dataclasses import dataclass

import numpy as np

from cyclebook.model.builder.ops import Op
from cyclebook.model.builder.writer import Value, Writer
from cyclebook.model.fixed_point import TANH
from cyclebook.model.tensor import Array, Shape

SLOPE = 0.2
GATES, CELL_SCALE = 4, 2.0**-11


@dataclass(frozen=True)
class Exported(Op):
    """No described network has one, so it gets no price from its shape."""

    def compute(self, *inputs: Array) -> Array:
        """Only its range is used."""
        return inputs[0]


@dataclass(frozen=True)
class Leaky(Exported):
    def write(self, writer: Writer, inputs: list[Value], output: Value) -> None:
        writer.operator("LEAKY_RELU", inputs, output, "LeakyReluOptions", alpha=SLOPE)


@dataclass(frozen=True)
class Prelu(Exported):
    def write(self, writer: Writer, inputs: list[Value], output: Value) -> None:
        slopes = np.linspace(SLOPE / 2, SLOPE, output.shape[-1])
        writer.operator("PRELU", [*inputs, _constant(writer, slopes, output.dtype)], output)


@dataclass(frozen=True)
class Exp(Exported):
    def compute(self, *inputs: Array) -> Array:
        return np.asarray(np.exp(inputs[0]))

    def write(self, writer: Writer, inputs: list[Value], output: Value) -> None:
        writer.operator("EXP", inputs, output)


@dataclass(frozen=True)
class InFloat(Exported):
    """As the converter leaves an operator that it cannot quantise, such as a PRELU on int16."""

    def write(self, writer: Writer, inputs: list[Value], output: Value) -> None:
        before, after = (writer.tensor(output.shape, dtype="float32") for _ in range(2))
        writer.operator("DEQUANTIZE", inputs, before)
        Prelu().write(writer, [before], after)
        writer.operator("QUANTIZE", [after], output)


@dataclass(frozen=True)
class Lstm(Exported):
    """As one operator."""

    units: int

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0][0], self.units

    def compute(self, *inputs: Array) -> Array:
        return np.resize([-1.0, 1.0], (*inputs[0].shape[:-1], self.units)).astype(np.float32)

    def write(self, writer: Writer, inputs: list[Value], output: Value) -> None:
        x, random = writer.reshape(inputs[0], inputs[0].shape[1:]), np.random.default_rng(len(writer.tensors))
        kind, sums, cells = {"int8": ("int8", "int32", "int16"), "int16": ("int8", "int64", "int16")}.get(
            writer.dtype, ["float32"] * 3
        )
        weights = [
            _constant(writer, random.normal(0, depth**-0.5, (self.units, depth)), kind)
            for depth in [x.shape[-1]] * GATES + [self.units] * GATES
        ]
        biases = [
            writer.tensor([self.units], x.scale and x.scale * each.scale, 0, sums, np.ones(self.units))
            for each in weights[:GATES]
        ]
        hidden = writer.tensor((1, self.units), output.scale, output.zero, state=True)
        cell = writer.tensor(hidden.shape, CELL_SCALE, 0, cells, state=True)
        given = [x, *weights, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
        result, options = writer.like(output, output.shape[1:]), "UnidirectionalSequenceLSTMOptions"
        writer.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", given, result, options, fusedActivationFunction=TANH)
        writer.operator("RESHAPE", [result, writer.integers(output.shape)], output)


def _constant(writer: Writer, values: Array, dtype: str) -> Value:
    if dtype == "float32":
        return writer.tensor(values.shape, dtype=dtype, data=values)
    scale = abs(values).max() / np.iinfo(dtype).max
    return writer.tensor(values.shape, scale, 0, dtype, np.rint(values / scale))
