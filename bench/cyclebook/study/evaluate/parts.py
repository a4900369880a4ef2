"""Finds the part of the data that each input of a network takes.

The converter often changes the order of a network's inputs, so a part goes by its name or its shape.
"""

import math
import re
from dataclasses import replace

from cyclebook.errors import BadInput
from cyclebook.model.graph import Graph
from cyclebook.model.tensor import Tensor
from cyclebook.study.evaluate.csv_file import folded
from cyclebook.study.evaluate.data import Dataset
from cyclebook.study.evaluate.inputs import long_axes
from cyclebook.study.evaluate.labels import listed


def parts_for(graph: Graph, data: Dataset) -> list[Dataset]:
    """The data for each input, in the model's order."""
    if len(graph.inputs) == 1 and (not data.is_joined or data.x[0].size == graph.inputs[0].size):
        return [data]
    if data.columns and not data.parts:
        return _by_columns(graph, data, data.columns)
    return [
        replace(data, x=data.parts[name], parts={}, columns=None, name=f"{data.name} ({name})")
        for name in _array_names(graph, data)
    ]


def name_of(tensor: Tensor) -> str:
    """As its author named it, without what the converter adds."""
    return re.sub(r"^serving_default_|:\d+$", "", tensor.name)


def _array_names(graph: Graph, data: Dataset) -> list[str]:
    named = {folded(name): name for name in data.parts}
    found = [named.get(folded(name_of(tensor))) for tensor in graph.inputs]
    others = {name: array.shape[1:] for name, array in data.parts.items() if name not in found}
    for number, tensor in enumerate(graph.inputs):
        fitting = [name for name, shape in others.items() if math.prod(shape) == tensor.size]
        if len(fitting) > 1:
            fitting = [name for name in fitting if long_axes(others[name]) == long_axes(tensor.shape)]
        found[number] = found[number] or (fitting[0] if len(fitting) == 1 else None)
    if len(names := [name for name in dict.fromkeys(found) if name]) == len(graph.inputs):
        return names
    if list(data.parts) == [f"arr_{number}" for number in range(len(graph.inputs))]:  # as for `run --input`
        return list(data.parts)
    held = [f"{name} {array.shape[1:]}" for name, array in (data.parts or {"x": data.x}).items()]
    arguments = ", ".join(f"{name_of(tensor)}=..." for tensor in graph.inputs)
    raise BadInput(
        f"{_takes(graph)}, and {data.name} has {listed(held)}. Give an array for each input, by its name: "
        f"numpy.savez(file, {arguments}, y=labels)."
    )


def _by_columns(graph: Graph, data: Dataset, columns: list[str]) -> list[Dataset]:
    """A column belongs to the input whose name it starts with."""
    names = [name_of(tensor) for tensor in graph.inputs]
    owners = [_owner(column, names) for column in columns]
    parts = []
    for name, tensor in zip(names, graph.inputs, strict=True):
        own = [number for number, owner in enumerate(owners) if owner == name]
        if len(own) != tensor.size:
            raise BadInput(
                f"{_takes(graph)}, so {tensor.size:,} column(s) of {data.name} must have a name that starts "
                f"with {name}, and {len(own):,} do. Rename them, or give a .npz file."
            )
        text = {place: data.text[column] for place, column in enumerate(own) if column in data.text}
        parts.append(replace(data, x=data.x[:, own], columns=[columns[each] for each in own], text=text))
    return parts


def _owner(column: str, names: list[str]) -> str | None:
    """The longest name that fits. input_1 has input_1_0, but not input_10."""
    starting = (name for name in names if re.match(rf"{re.escape(name)}(?!(?<=\d)\d)", column, re.IGNORECASE))
    return max(starting, key=len, default=None)


def _takes(graph: Graph) -> str:
    return f"{graph.name} takes {listed([f'{name_of(each)} {each.sample_shape}' for each in graph.inputs])}"
