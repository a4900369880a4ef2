"""Removes copies that need not be made."""

from dataclasses import replace

from cyclebook.compiler.parts import part_of
from cyclebook.compiler.passes.flow import Changes, Flow, is_reshape
from cyclebook.cost.liveness import Owners
from cyclebook.model.call import nest
from cyclebook.model.graph import Operation, View
from cyclebook.model.operators.rearrange import WORD, Piece, Rearrange, Region, copy_of
from cyclebook.model.tensor import Tensor

Run = tuple[Tensor, int, int]  # a tensor, and the first and the number of its elements


def forward_copies(flow: Flow) -> Changes:
    """A loop rebuilds its whole sequence of results on every trip. Only the last one need be built."""
    makeup: dict[Tensor, list[Run]] = {}
    changes: dict[Operation, Operation] = {}
    for operation in flow.operations:

        def runs_of(tensor: Tensor, first: int, count: int, layer: int = operation.layer) -> list[Run]:
            # Reaching into an earlier layer would keep its tensors alive for longer.
            if tensor in makeup and flow.maker[tensor].layer == layer:
                return _part(makeup[tensor], first, count)
            return [(tensor, first, count)]

        output = operation.output
        if output.is_state or any(tensor.is_state for tensor in operation.inputs):
            continue
        if isinstance(operation, View):
            makeup[output] = runs_of(operation.input, operation.offset // output.dtype.itemsize, output.size)
        elif type(operation) is Rearrange and (pieces := end_to_end(operation)):
            runs = [
                run
                for p in pieces
                for run in runs_of(operation.inputs[p.source], p.taken.offset, p.taken.size)
            ]
            makeup[output], changes[operation] = runs, _joining(operation, runs)
    return changes


def end_to_end(operation: Rearrange) -> list[Piece]:
    """The pieces, if each is one run and they follow each other."""
    pieces, end = [piece for piece in operation.pieces if piece.placed.size], 0
    for piece in pieces:
        if not (piece.taken.is_packed and piece.placed.is_packed and piece.placed.offset == end):
            return []
        end += piece.placed.size
    return pieces


def _part(runs: list[Run], first: int, count: int) -> list[Run]:
    part = []
    for tensor, start, length in runs:
        low, high = max(first, 0), min(first + count, length)
        if low < high:
            part.append((tensor, start + low, high - low))
        first -= length
    return part


def _joining(operation: Rearrange, runs: list[Run]) -> Rearrange:
    pieces, end = [], 0
    for source, (_, first, count) in enumerate(runs):
        pieces.append(Piece(source, Region.of((count,), first), Region.of((count,), end)))
        end += count
    return replace(operation, inputs=[tensor for tensor, _, _ in runs], pieces=pieces)


def slice_before_splitting(flow: Flow) -> Flow:
    """Where only some pixels of a split's part are read, it is split from just those, and can then stay there."""
    changes: dict[Operation, list[Operation]] = {}
    for view in (each for each in flow.operations if isinstance(each, View) and not is_reshape(each)):
        split, is_only = flow.maker.get(view.input), flow.only_reader(view.input) is view
        if type(split) is Rearrange and is_only and (both := _sliced_first(flow, split, view)):
            changes |= {split: [replace(each, layer=split.layer) for each in both], view: []}
    return flow.spliced(changes)


def _sliced_first(flow: Flow, split: Rearrange, view: View) -> list[Operation]:
    source, (piece, *others), size = split.input, split.pieces, view.output.dtype.itemsize
    loops = nest(piece.taken.shape, piece.taken.strides)
    if others or len(loops) != 2 or source.data is not None or flow.owner(source).is_state:
        return []
    (length, step), (pixels, pitch) = loops
    (first, before), (count, after) = divmod(view.offset // size, length), divmod(view.output.size, length)
    is_split = step == 1 and pixels * pitch == source.size and piece.taken.offset + length <= pitch
    if (
        not is_split
        or piece.placed != Region.of(piece.taken.shape)
        or before
        or after
        or first * pitch * size % WORD
    ):
        return []
    rows = part_of(source, (first * pitch, (first + count) * pitch))
    taken = Region((count, length), (pitch, 1), piece.taken.offset)
    return [View([source], rows, first * pitch * size), copy_of(rows, view.output, taken)]


def read_state_in_place(flow: Flow) -> Changes:
    """A variable need not be copied out if it is not assigned while the copy is still wanted."""
    owner = Owners(flow.operations)
    last_use = {owner[t]: index for index, each in enumerate(flow.operations) for t in each.activations}
    last_use |= {owner[tensor]: len(flow.operations) for tensor in flow.outputs}
    changes: dict[Operation, Operation] = {}
    for index, copy in enumerate(flow.operations):
        if isinstance(copy, Rearrange) and copy.input.is_state and copy.input.size == copy.output.size:
            meanwhile = flow.operations[index : last_use.get(copy.output, index) + 1]
            if not copy.output.is_state and all(each.output is not copy.input for each in meanwhile):
                changes[copy] = View([copy.input], copy.output, layer=copy.layer)
    return changes
