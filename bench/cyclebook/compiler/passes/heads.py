"""Lets matrix products read and write where their values lie, in place of the transposes around attention's heads."""

from dataclasses import replace

from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.compiler.strides import is_quicker
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.graph import Operation
from cyclebook.model.operators.matmul import LOOPS, OUTPUT, MatrixProduct
from cyclebook.model.operators.rearrange import Rearrange, Region


def absorb_transposes(flow: Flow, tuning: Tuning) -> Changes:
    changes: dict[Operation, Operation | None] = {}
    for product in (each for each in flow.operations if isinstance(each, MatrixProduct)):
        direct, copies = product, list[Operation]()
        for index, tensor in enumerate((*product.inputs, product.output)):
            copy = flow.only_reader(tensor) if index == OUTPUT else flow.maker.get(tensor)
            if not copy or copy in changes or not _is_transpose(flow, copy):
                continue
            assert isinstance(copy, Rearrange)
            if index == OUTPUT or (flow.readers[tensor] == [product] and tensor not in flow.outputs):
                other = _writing(direct, copy) if index == OUTPUT else _reading(direct, index, copy)
                if other and len(other.loops) <= LOOPS:
                    direct, copies = other, [*copies, copy]
        if copies and is_quicker([direct], [product, *dict.fromkeys(copies)], tuning):
            changes[product] = direct
            changes |= (
                flow.in_between(product.output, copies[-1]) if direct.output in copies[-1].outputs else {}
            )
    return changes


def _is_transpose(flow: Flow, copy: Operation) -> bool:
    """Or any other copy of all of one activation. A variable may have changed by the time that it is wanted."""
    if type(copy) is not Rearrange or len(copy.pieces) > 1 or copy.inputs != copy.activations:
        return False
    (piece,), is_state = copy.pieces, flow.owner(copy.input).is_state or copy.output.is_state
    return (
        not is_state and piece.placed.is_packed and piece.placed.size == copy.input.size == copy.output.size
    )


def _reading(product: MatrixProduct, index: int, copy: Rearrange) -> MatrixProduct | None:
    taken = copy.pieces[0].taken
    if taken.shape != copy.output.shape or min(taken.strides) <= 0:
        return None
    if taken.strides[-1] != 1:
        *outer, row, column = range(len(taken.shape))
        taken = taken.transposed([*outer, column, row])
        product = replace(product, turn_a=product.turn_a ^ (index == 0), turn_b=product.turn_b ^ (index == 1))
    return product.moved(index, copy.input, taken) if taken.strides[-1] == 1 else None


def _writing(product: MatrixProduct, copy: Rearrange) -> MatrixProduct | None:
    """Each axis of the product is found in the copy by its size and its stride."""
    (piece,), whole = copy.pieces, product.regions[OUTPUT]
    placed = dict(
        zip(zip(piece.taken.shape, piece.taken.strides, strict=True), piece.placed.strides, strict=True)
    )
    axes = zip(whole.shape, whole.strides, strict=True)
    strides = tuple(placed.get((size, stride), 0) if size > 1 else 1 for size, stride in axes)
    if not all(strides) or strides[-1] != 1:
        return None
    return product.moved(OUTPUT, copy.output, Region(whole.shape, strides))
