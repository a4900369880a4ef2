"""Reads a .tflite file into the graph, trusting none of its indices, shapes or sizes."""

import struct
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from cyclebook.errors import BadInput
from cyclebook.model.graph import Graph, Layer, Malformed, Unsupported, check_shape, require
from cyclebook.model.names import name_layers
from cyclebook.model.operators import OPERATORS
from cyclebook.model.operators.control import Subgraphs
from cyclebook.model.operators.table import ANY, Operator
from cyclebook.model.tensor import Tensor, constant
from cyclebook.model.tflite_tensors import OPAQUE, item, read_tensor, text, whole_numbers
from cyclebook.text import printable

MOST_OPERATORS = 20_000  # each trip of a loop counts
MOST_FOLDED_BYTES = 256 << 20
DEEPEST_NESTING = 4
OPERATOR_NAMES: dict[int, str] = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}


class _Refused(Exception):
    """Something about the model as a whole. The text follows the file's name."""


def read_tflite(source: bytes, path: Path) -> Graph:
    try:
        reader = _Reader(_unpack(source))
        graph = reader.read(printable(path.stem), source)
    except Malformed as problem:
        raise BadInput(
            f"{path} is damaged: {printable(str(problem))}. Export or download it again."
        ) from None
    except _Refused as reason:
        raise BadInput(f"{path} {reason}") from None
    name_layers(graph.layers)
    for index, layer in enumerate(graph.layers):
        for operation in layer.operations:
            operation.layer = index
    return graph


def _unpack(source: bytes) -> Any:
    try:
        return schema.ModelT.InitFromPackedBuf(source, 0)
    except (struct.error, TypeError, ValueError, IndexError):
        raise Malformed("it is cut short, or points past its own end") from None


class _Reader(Subgraphs):
    def __init__(self, model: Any) -> None:
        super().__init__()
        require(model.subgraphs, "it holds no graph")
        self.model = model
        self.unsupported: Counter[str] = Counter()
        self._declared = [self._declare(graph) for graph in model.subgraphs]
        self._operators_read = self._folded_bytes = self._depth = 0

    def read(self, name: str, source: bytes) -> Graph:
        for index, tensor in enumerate(self._declared[0]):
            tensor.index = index
        inputs = [
            item(self._declared[0], index, "tensor")
            for index in whole_numbers(self.model.subgraphs[0].inputs)
        ]
        for tensor in inputs:
            self._check_input(tensor)
        layers, outputs = self.inline(0, inputs)
        for graph in self.model.subgraphs[1:] if self.unsupported else ():
            names = {self._operator_name(operator) for operator in graph.operators or ()}
            self.unsupported.update(names - OPERATORS.keys() - self.unsupported.keys())
        if self.unsupported:
            raise _Refused(_refusal(self.unsupported))
        require(
            inputs and outputs and len(set(inputs)) == len(inputs),
            "its inputs or outputs are missing or repeated",
        )
        for tensor in outputs:
            require(
                tensor.data is None and not tensor.is_state, f"its output '{tensor.name}' is not computed"
            )
            require(tensor.dtype != OPAQUE, f"its output '{tensor.name}' does not hold numbers")
        if all(layer.is_view for layer in layers):
            raise _Refused("has no layer that computes anything, so there is nothing to measure.")
        return Graph(name, layers, inputs, outputs, source)

    def inline(self, index: int, arguments: list[Tensor]) -> tuple[list[Layer], list[Tensor]]:
        graph = item(self.model.subgraphs, index, "subgraph")
        require(self._depth < DEEPEST_NESTING and (index or not self._depth), "its subgraphs call each other")
        parameters = whole_numbers(graph.inputs)
        require(len(parameters) == len(arguments), "a subgraph has the wrong number of inputs")
        known = {n: t for n, t in enumerate(self._declared[index]) if t.data is not None or t.is_state}
        known |= dict(zip(parameters, arguments, strict=True))
        self._depth += 1
        layers = [
            self._try_layer(operator, self._declared[index], known) for operator in graph.operators or ()
        ]
        self._depth -= 1
        return [layer for layer in layers if layer.operations], [
            _known(known, n) for n in whole_numbers(graph.outputs)
        ]

    def _declare(self, graph: Any) -> list[Tensor]:
        computed = {index for entry in graph.operators or () for index in whole_numbers(entry.outputs)}
        return [
            read_tensor(self.model, entry, index in computed)
            for index, entry in enumerate(graph.tensors or ())
        ]

    def _check_input(self, tensor: Tensor) -> None:
        check_shape(tensor)
        require(
            tensor.size and tensor.data is None and not tensor.is_state,
            f"its input '{tensor.name}' is impossible",
        )
        signature = whole_numbers(self.model.subgraphs[0].tensors[tensor.index].shapeSignature)
        if -1 in signature[1:]:
            raise _Refused(
                f"leaves the size of its input '{printable(tensor.name)}' open, as {list(signature)}. Only the "
                "batch size may be open: give the model a fixed input shape and convert it again."
            )
        if (kind := "bool" if tensor.is_truth else tensor.dtype.name) not in (*ANY, "int64"):
            raise _Refused(f"takes an input of type {kind}. Convert it with int8 or float32 inputs.")

    def _try_layer(self, entry: Any, declared: list[Tensor], known: dict[int, Tensor]) -> Layer:
        """A layer that folds away or is unsupported has no operations."""
        self._operators_read += 1
        if self._operators_read > MOST_OPERATORS or self._folded_bytes > MOST_FOLDED_BYTES:
            raise _Refused(
                f"runs over {MOST_OPERATORS:,} operators or makes huge constants. Use a smaller model."
            )
        op, written = self._operator_name(entry), whole_numbers(entry.outputs)
        layer = Layer(op.lower(), op, [], [replace(item(declared, index, "tensor")) for index in written])
        try:
            if op not in OPERATORS:
                raise Unsupported("")
            require(
                not known.keys() & written and len(set(written)) == len(written),
                "its output is written twice",
            )
            layer.inputs = _inputs(whole_numbers(entry.inputs), known)
            self._read_layer(layer, OPERATORS[op], entry.builtinOptions)
        except Unsupported as form:
            # What an unsupported layer would have folded is unknown, which is no fault of those that follow.
            if not (self.unsupported and ("run time" in str(form) or "int32" in str(form))):
                self.unsupported[f"{op} {form}".strip()] += 1
        except (Malformed, IndexError, ValueError, ZeroDivisionError, OverflowError) as problem:
            if not self.unsupported:
                raise Malformed(f"a {op} layer is inconsistent, as {problem}") from None
        known.update(zip(written, layer.outputs, strict=False))
        self._folded_bytes += sum(tensor.nbytes for tensor in layer.outputs if tensor.data is not None)
        return layer

    def _read_layer(self, layer: Layer, operator: Operator, options: Any) -> None:
        require(len(layer.inputs) in operator.inputs, "it has too few or too many inputs")
        require(len(layer.outputs) in operator.outputs, "it has too few or too many outputs")
        for tensor in (*layer.inputs, *layer.outputs):
            if tensor.dtype == OPAQUE and not operator.subgraphs:
                raise Unsupported("on packed, sparse or non-numeric tensors")
        for tensor in layer.activations:
            is_index = layer.op == "GATHER" and tensor is not layer.input
            if (
                operator.dtypes
                and tensor.dtype.name not in operator.dtypes
                and not (is_index or tensor.is_state)
            ):
                raise Unsupported(f"on {tensor.dtype}")
        table = getattr(schema, f"{operator.options}T") if operator.options else None
        require(
            not table or options is None or isinstance(options, table), "its options are another operator's"
        )
        options = (options or table()) if table else None
        operator.read(layer, (options, self) if operator.subgraphs else options)

    def _operator_name(self, entry: Any) -> str:
        code = item(self.model.operatorCodes, entry.opcodeIndex, "operator code")
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        if number == schema.BuiltinOperator.CUSTOM:
            name = text(code.customCode)
            return f"CUSTOM {name}".strip() if not name or name in OPERATORS else name
        return OPERATOR_NAMES.get(number, f"operator number {number}")


def _inputs(indices: tuple[int, ...], known: dict[int, Tensor]) -> list[Tensor]:
    """An optional input that is left out stands as an empty constant, except for a missing bias at the end."""
    if indices[-1:] == (-1,) and len(indices) <= 4:
        indices = indices[:-1]
    return [constant(np.empty(0, np.float32)) if index == -1 else _known(known, index) for index in indices]


def _known(known: dict[int, Tensor], index: int) -> Tensor:
    require(index in known, f"tensor {index} is used but never computed")
    return known[index]


def _refusal(unsupported: Counter[str]) -> str:
    listing = "".join(f"\n  {printable(form)} ({count} x)" for form, count in unsupported.items())
    remedy = "Build the model from the operators that docs/operators.md lists."
    if "ethos-u" in unsupported:
        remedy = (
            "It was compiled by Vela for an Ethos-U accelerator. Use the .tflite file from before that step."
        )
    elif any(form.startswith("Flex") for form in unsupported):
        remedy = (
            "Flex operators need full TensorFlow. Convert with a fixed batch size and without SELECT_TF_OPS."
        )
    return f"uses operators that Cyclebook cannot run:{listing}\n{remedy}"
