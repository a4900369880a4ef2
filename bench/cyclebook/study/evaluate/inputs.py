"""Turns the data's rows into a model's input: its columns, its shape and its quantisation."""

from collections.abc import Sequence

import numpy as np

from cyclebook.errors import BadInput
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.graph import Graph
from cyclebook.model.tensor import Array, Shape, Tensor
from cyclebook.study.classical import largest_input
from cyclebook.study.evaluate.csv_file import folded
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.labels import listed
from cyclebook.study.samples import quantized_form
from cyclebook.toolchain.batch import quantised

LARGEST_FLOAT = float(np.finfo(np.float32).max)
# The data plainly lies outside a range when this share of it is beyond either end by this share of its width.
MOST_OUTSIDE, MARGIN = 0.02, 0.1
FEWEST_STEPS = 4  # of the 256, that the data must span
RANGE_ROWS = 2000  # evenly spaced, that are held against the range


def feature_names(graph: Graph) -> list[str] | None:
    return graph.predictor.feature_names if isinstance(graph, ClassicalGraph) else None


def checked_input(graph: Graph, tensor: Tensor, data: Dataset, usual: Array | None) -> tuple[Array, float]:
    """A flat row for each sample, and the share of the values that are clipped.

    Only the `usual` rows need lie within the model's range, since an anomaly may well not.
    """
    largest = largest_input(graph) if isinstance(graph, ClassicalGraph) else LARGEST_FLOAT
    x = checked_values(data, tensor, feature_names(graph), largest, graph.name)
    quantized = quantized_form(graph, tensor)
    if is_quantised_for(data, tensor):
        return x, 0.0
    clipped = _check_range(data, x, usual, quantized, graph.name) if quantized else 0.0
    if tensor.is_float or tensor.quantization:
        return x, clipped
    low, high = tensor.limits
    if (wrong := (x != x.round()) | (x < low) | (x > high)).any():
        row, column = divmod(int(wrong.argmax()), x.shape[1])
        data.refuse(
            row,
            f"{x[row, column]:g} is not a whole number that fits the {tensor.dtype} input of {graph.name}.",
        )
    return x, 0.0


def checked_values(
    data: Dataset, tensor: Tensor, names: list[str] | None, largest: float, model: str
) -> Array:
    columns = columns_for(data, names, model)
    _check_shape(data, data.x.shape[1:] if columns is None else (len(columns),), tensor, model)
    return numbers_in(data, columns, largest)


def in_type_of(tensor: Tensor, x: Array) -> Array:
    if tensor.quantization and not tensor.is_float and x.dtype != tensor.dtype:
        return quantised(x, tensor)
    return x.astype(tensor.dtype, copy=False)


def is_quantised_for(data: Dataset, tensor: Tensor) -> bool:
    return not tensor.is_float and data.x.dtype == tensor.dtype


def columns_for(data: Dataset, names: Sequence[str] | None, model: str) -> list[int] | None:
    """Where the data has each of a model's features. None, if they go by position."""
    if names is None or data.columns is None:
        return None
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for number, column in enumerate(data.columns):
        exact.setdefault(column, []).append(number)
        loose.setdefault(folded(column), []).append(number)
    found = [exact.get(name) or loose.get(folded(name), []) for name in names]
    if missing := [name for name, places in zip(names, found, strict=True) if not places]:
        raise BadInput(
            f"{data.name} has no column {listed(missing)}, which {model} was fitted on. It has "
            f"{listed(data.columns)}. Name the columns as they were in training."
        )
    if twice := [name for name, places in zip(names, found, strict=True) if len(places) > 1]:
        raise BadInput(f"{data.name} has several columns named {listed(twice)}. Keep one of each.")
    return [places[0] for places in found]


def check_same_order(first: Dataset, second: Dataset) -> None:
    """For a model that goes by position, one of two orders must be wrong."""
    ours, theirs = ([folded(name) for name in each.columns or ()] for each in (first, second))
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise BadInput(
            f"{first.name} and {second.name} have their columns in different orders, and a model does not know "
            "their names. Put both in the order that it was trained on."
        )


def numbers_in(data: Dataset, columns: list[int] | None, largest: float) -> Array:
    """Those columns, or all, with every value present."""
    x = data.x.reshape(len(data), -1)
    x = x if columns is None else x[:, columns]
    if not data.reach <= largest and not (usable := abs(x) <= np.float64(largest)).all():
        row, place = divmod(int(usable.argmin()), x.shape[1])
        value, column = x[row, place], place if columns is None else columns[place]
        where = f"'{data.columns[column][:40]}'" if data.columns else f"element {column}"
        if column in data.text and isinstance(cell := data.text[column][row], str):
            data.refuse(
                row, f"'{cell[:40]}' under {where} is not a number. Correct it, or remove the row or column."
            )
        if np.isnan(value):
            data.refuse(row, f"the value of {where} is missing or infinite. Fill it in, or remove the row.")
        data.refuse(
            row, f"the value of {where} is {value:g}, beyond {largest:g}. Correct it, or remove the row."
        )
    return x


def long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _check_shape(data: Dataset, shape: Shape, tensor: Tensor, model: str) -> None:
    given, taken = long_axes(shape), long_axes(tensor.shape)
    if given == taken or ([tensor.size] in (given, taken) and np.prod(given) == tensor.size):
        return
    if data.columns:
        raise BadInput(
            f"{data.name} has {shape[0]:,} columns of features ({listed(data.columns)}), but {model} takes "
            f"{tensor.size:,} values a row. Keep only those, in its order, with the label and the subject. "
            "--subject-column names the subject's column."
        )
    raise BadInput(
        f"{data.name} has rows of shape {shape}, but {model} takes {tensor.sample_shape}. "
        f"Give an x of shape (rows, {', '.join(map(str, tensor.sample_shape))})."
    )


def _check_range(data: Dataset, x: Array, usual: Array | None, tensor: Tensor, model: str) -> float:
    rows = np.arange(len(x)) if usual is None else np.flatnonzero(usual)
    rows = rows[:: -(-len(rows) * x.shape[1] // (RANGE_ROWS * min(x.shape[1], 256)))]
    values = x[rows].astype(np.float32)
    low, high = (tensor.scale * (limit - tensor.zero_point) for limit in tensor.limits)
    beyond = np.maximum(low - values, values - high)
    remedy = (
        "Scale the data as it was scaled for training. "
        f"If it is quantised already, save it with numpy.savez as {tensor.dtype}."
    )
    if (outside := beyond > MARGIN * (high - low)).mean() > MOST_OUTSIDE:
        row, column = divmod(int(outside.argmax()), x.shape[1])
        data.refuse(
            int(rows[row]),
            f"{values[row, column]:.4g} lies outside the range of {model}'s quantised input, {low:.4g} to "
            f"{high:.4g}, as do {outside.mean():.0%} of the values. {remedy}",
        )
    if 0 < float(np.ptp(values)) < FEWEST_STEPS * tensor.scale:
        raise BadInput(
            f"{data.name} only runs from {values.min():.4g} to {values.max():.4g}, and the range of {model}'s "
            f"quantised input is {low:.4g} to {high:.4g}, so it would see next to nothing. {remedy}"
        )
    return float((beyond > tensor.scale).mean())
