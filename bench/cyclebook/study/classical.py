"""What a run and an estimate have to know of a classical model: its rows, its labels and its worst case."""

from collections.abc import Iterable
from dataclasses import asdict
from functools import reduce
from typing import Any

import numpy as np

from cyclebook.compiler.program import Program, constant_bytes
from cyclebook.cost.work import Whole, usual_cycles, worst_cycles
from cyclebook.errors import BadInput
from cyclebook.model.call import Call
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.classical.features import LARGEST_READING
from cyclebook.model.classical.forest import Walk
from cyclebook.model.classical.stages import PricedCall, Work
from cyclebook.model.tensor import Array

FLOAT_ROUTINE_BYTES, DOUBLE_ROUTINE_BYTES, CURVE_ROUTINE_BYTES = 2000, 2200, 1700
FEW_OPERATIONS = 24  # no more than comparing and converting a few scores, which the kernels do themselves
LARGEST_FEATURE = 1e18  # its square is still a float32


def checked_rows(graph: ClassicalGraph, where: str, arrays: list[Array]) -> Array:
    shape, windows = graph.inputs[0].sample_shape, graph.predictor.windows
    if len(arrays) != 1 or arrays[0].dtype.kind not in "fiub" or not arrays[0].size:
        raise BadInput(
            f"{where} must hold one array of numbers for {graph.name}, with a row for each sample."
        )
    if arrays[0].shape[1:] != shape:
        fitted_on = f"windows of {windows.steps} steps" if windows else f"{shape[0]} features"
        raise BadInput(
            f"{where} has shape {arrays[0].shape}, but {graph.name} was fitted on {fitted_on}. "
            f"Give an array of shape (samples, {', '.join(map(str, shape))})."
        )
    if not graph.inputs[0].is_float:
        return _whole_rows(where, arrays[0], graph.inputs[0].dtype)
    with np.errstate(over="ignore"):
        rows = arrays[0].astype(np.float32)
    flat, largest = rows.reshape(len(rows), -1), largest_input(graph)
    unusable = ~(abs(flat) <= largest)
    readers = (each for each in graph.operations if graph.inputs[0] in each.inputs)
    if not all(isinstance(each, Walk) for each in readers) and unusable.any():
        row, feature = np.argwhere(unusable)[0]
        raise BadInput(
            f"{where} has {flat[row, feature]} in row {row}, feature {feature}, and only trees take missing "
            f"values or those beyond {largest:g}. Replace it."
        )
    return rows


def _whole_rows(where: str, rows: Array, dtype: np.dtype) -> Array:
    flat, ends = rows.reshape(len(rows), -1).astype(float), np.iinfo(dtype)
    if (unusable := flat != flat.round().clip(ends.min, ends.max)).any():
        row, column = np.argwhere(unusable)[0]
        raise BadInput(
            f"{where} has {rows[row].flat[column]!s} in row {row}, column {column}, and --features {dtype} takes "
            f"whole numbers from {ends.min} to {ends.max}. Replace it, or leave out --features."
        )
    return rows.astype(dtype)


def largest_input(graph: ClassicalGraph) -> float:
    return LARGEST_READING if graph.predictor.windows else LARGEST_FEATURE


def classical_keys(program: Program, outputs: list[Array], made_up: str | None) -> dict[str, Any]:
    """What a classical model adds to a run's record, and its outputs with labels for the classes' numbers."""
    if not isinstance(graph := program.graph, ClassicalGraph):
        return {}
    first = outputs[0] if graph.labels is None else graph.labels[outputs[0]]
    return {"outputs": [first, *outputs[1:]], "made_up_rows": made_up, **build_keys(program)}


def build_keys(program: Program) -> dict[str, Any]:
    """Which build it is, and its worst cases: the longest path through every tree, with no read of flash cached."""
    calls = [call for call in program.calls if isinstance(call, PricedCall)]
    if not isinstance(program.graph, ClassicalGraph):
        return {}

    def cycles(works: Iterable[Work]) -> int:
        return sum(worst_cycles(work, program.board) for work in works)

    return {
        **asdict(program.graph.interface),
        "cycles_worst": cycles(call.worst for call in calls),
        "cycles_worst_without_tie": cycles(call.usual if call.on_doubt else call.worst for call in calls),
    }


def library_bytes(program: Program) -> int:
    """Roughly, of the routines for the arithmetic that the core lacks."""
    works, fpu = [call.worst for call in program.calls if isinstance(call, PricedCall)], program.board.fpu
    floats = fpu == "none" and sum(work.all_floats for work in works) > FEW_OPERATIONS
    doubles = fpu != "double" and sum(work.doubles for work in works) > FEW_OPERATIONS
    curves = fpu == "none" and any(work.curves for work in works)
    return FLOAT_ROUTINE_BYTES * floats + CURVE_ROUTINE_BYTES * curves + DOUBLE_ROUTINE_BYTES * doubles


def cycles_by_step(program: Program) -> list[int]:
    def work_of(calls: list[Call]) -> Work:
        return reduce(Work.plus, (call.usual for call in calls if isinstance(call, PricedCall)), Work())

    tree_bytes = sum(each.nbytes or 0 for each in program.routines)
    whole = Whole(work_of(program.calls), constant_bytes(program.calls), tree_bytes)
    return [usual_cycles(work_of(step.calls), whole, program.board) for step in program.steps]
