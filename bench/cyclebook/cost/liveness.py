"""When each activation must be in memory. It serves both the user's layers and the compiler's operations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from cyclebook.model.graph import Layer, Operation
from cyclebook.model.tensor import Tensor

Nodes = Sequence[Layer] | Sequence[Operation]


@dataclass
class Lifetime:
    """The nodes from `first` to `last`, both included, during which some bytes are in use."""

    nbytes: int
    first: int
    last: int


class Owners(dict[Tensor, Tensor]):
    """For each activation, the tensor whose bytes it uses: itself, unless it is a view."""

    def __init__(self, nodes: Nodes) -> None:
        for node in nodes:
            if node.is_view:
                self.update(dict.fromkeys(node.outputs, self[node.activations[0]]))

    def __missing__(self, tensor: Tensor) -> Tensor:
        return tensor


def lifetimes(nodes: Nodes, inputs: list[Tensor], outputs: list[Tensor]) -> dict[Tensor, Lifetime]:
    """The lifetime of each tensor that owns its bytes. An input dies with its last reader; state never does."""
    owner, end = Owners(nodes), len(nodes) - 1
    lives = {owner[tensor]: Lifetime(owner[tensor].nbytes, 0, 0) for tensor in inputs}
    for index, tensors in enumerate((*node.activations, *node.outputs) for node in nodes):
        for tensor in tensors:
            if tensor.data is None:
                lives.setdefault(owner[tensor], Lifetime(tensor.nbytes, index, index)).last = index
    for tensor in outputs:
        lives[owner[tensor]].last = end
    return lives | {tensor: Lifetime(tensor.nbytes, 0, end) for tensor in lives if tensor.is_state}


def live_bytes(lives: list[Lifetime], nodes: int) -> list[int]:
    """The bytes in use while each node runs."""
    changes = [0] * (nodes + 1)
    for life in lives:
        changes[life.first] += life.nbytes
        changes[life.last + 1] -= life.nbytes
    return list(itertools.accumulate(changes[:-1]))


def largest_pair(layers: Sequence[Layer]) -> int:
    """The simple rule for the peak: the most that one layer reads and writes, whatever else is alive."""
    return max(
        (
            sum(each.nbytes for each in {*layer.activations, *layer.outputs})
            for layer in layers
            if not layer.is_view
        ),
        default=layers[0].output.nbytes,
    )
