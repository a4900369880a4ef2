"""Lets operations read and write their part of a joined tensor where it lies, as `homes` lays those out."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from cyclebook.compiler.passes.flow import Flow
from cyclebook.compiler.passes.homes import Freedom, Home, Resident, are_alike, settle_join
from cyclebook.compiler.passes.lanes import Join, Run, copying, reading_in_order, reordered
from cyclebook.model.graph import Operation, View
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.rearrange import Rearrange
from cyclebook.model.operators.strided import Share, Strided, ValueByValue
from cyclebook.model.tensor import Array, Tensor, value_of


@dataclass(frozen=True)
class Shared:
    """A home of several tensors."""

    nbytes: int
    layers: range
    joins: list[Join]


class Housing:
    def __init__(self, flow: Flow, may_stride: Callable[[Strided, bool], bool]) -> None:
        """`may_stride` tells of an operation, and of whether it would read or write."""
        self.flow, self.may_stride, self.times = flow, may_stride, flow.times
        self.joins: dict[Join, list[tuple[Tensor, int]]] = {}  # with their lanes
        channels: dict[Tensor, int] = {}
        for join in (each for each in flow.operations if isinstance(each, Join)):
            pixels = join.output.size // join.channels
            counts = {t: t.size // pixels for t in (*map(self.flow.root, join.inputs), join.output)}
            if all(channels.get(tensor, count) == count for tensor, count in counts.items()):
                channels |= counts
                self.joins[join] = [
                    (self.flow.root(run.source), run.first + n)
                    for run in join.runs
                    for n in range(run.length)
                ]
        self.residents = {tensor: self._resident(tensor, count) for tensor, count in channels.items()}
        for join, lanes in self.joins.items():
            for tensor, channel in lanes:
                reads = self.residents[tensor].last_reads
                reads[channel] = max(reads[channel], self.times[join])

    def arranged(self, freedoms: Mapping[Join, Freedom]) -> tuple[Flow, list[Shared]]:
        residents = {tensor: replace(each, copies=[]) for tensor, each in self.residents.items()}
        for tensor, resident in residents.items():
            if (maker := self.flow.maker.get(tensor)) not in self.joins:
                resident.live_alone()
                resident.made_from = residents.get(self.flow.root(maker.input)) if maker else None
                if isinstance(maker, Binary | ValueByValue):
                    operands = (residents.get(self.flow.root(each)) for each in maker.inputs)
                    resident.operands = [each for each in operands if each]
        for join, lanes in self.joins.items():
            settle_join(residents[join.output], [(residents[t], c) for t, c in lanes], freedoms[join])
        homes = {home: _tensor_for(home) for home in dict.fromkeys(each.home for each in residents.values())}
        shared = [self._shared(home, tensor) for home, tensor in homes.items() if len(home.residents) > 1]
        return Flow(list(self._operations(residents, homes)), self.flow.inputs, self.flow.outputs), shared

    def _resident(self, tensor: Tensor, channels: int) -> Resident:
        maker, readers = self.flow.maker.get(tensor), self.flow.readers_of_any_shape(tensor)
        born, others = self.times[maker] if maker else 0, [each for each in readers if each not in self.joins]
        is_output = self.flow.is_output(tensor)
        lasts = is_output or any(each.is_view for each in others)
        last_read = len(self.times) if lasts else max([born, *map(self.times.__getitem__, others)])
        is_narrow = not is_output and all(self._strides(each, channels, read=tensor) for each in others)
        is_narrow &= all(are_alike(name, tensor) for name in self.flow.names(tensor))
        if maker in self.joins:
            is_movable = True
            any_order = (
                reading_in_order(self.flow, tensor, tensor, np.roll(np.arange(channels), 1)) is not None
            )
        else:
            is_movable = self._strides(maker, channels) or (
                type(maker) is Rearrange and maker.into(tensor, Share(0, channels, channels)) is not None
            )
            any_order = isinstance(maker, Convolution) and maker.groups == 1 and is_narrow and not others
        joins, has_others = len(readers) - len(others), bool(others) or is_output
        return Resident(
            tensor, born, [last_read] * channels, joins, has_others, is_narrow, is_movable, any_order
        )

    def _strides(self, operation: Operation | None, channels: int, read: Tensor | None = None) -> bool:
        """Whether it can take that tensor as a share, or else its output."""
        if not isinstance(operation, Strided) or operation.output.is_state:
            return False
        if not read:
            return operation.can_write(channels) and self.may_stride(operation, False)
        suits = all(operation.can_read(index, channels) for index in self._indices(operation, read))
        return suits and self.may_stride(operation, True)

    def _indices(self, reader: Operation, tensor: Tensor) -> list[int]:
        return [n for n, each in enumerate(reader.inputs) if self.flow.root(each) is tensor]

    def _shared(self, home: Home, tensor: Tensor) -> Shared:
        operations = self.flow.operations
        first, last = (
            min(each.born for each in home.residents),
            min(max(home.busy.values()), len(operations) - 1),
        )
        makers = (self.flow.maker.get(each.tensor) for each in home.residents)
        joins = [maker for maker in makers if isinstance(maker, Join) and maker in self.joins]
        return Shared(tensor.nbytes, range(operations[first].layer, operations[last].layer + 1), joins)

    def _operations(
        self, residents: dict[Tensor, Resident], homes: dict[Home, Tensor]
    ) -> Iterator[Operation]:
        changes, names = self._reordering(residents)
        for tensor, resident in residents.items():
            if share := _share(resident):
                for reader in (
                    each for each in self.flow.readers_of_any_shape(tensor) if each not in self.joins
                ):
                    changed = changes.get(reader, reader)
                    assert isinstance(changed, Strided)
                    for index in self._indices(reader, tensor):
                        changed = changed.reading(index, homes[resident.home], share)
                    changes[reader] = changed
        for original in self.flow.operations:
            operation, made = changes.get(original, original), residents.get(original.output)
            if not made or not made.is_movable:
                yield operation
                continue
            home, name = homes[made.home], names.get(made.tensor, made.tensor)
            if isinstance(operation, Strided):
                yield operation if home is operation.output else operation.writing(home, _share(made))
            elif type(operation) is Rearrange:
                yield (
                    operation.into(home, _share(made) or Share(0, made.channels, made.channels)) or operation
                )
            elif made.copies:
                yield copying(list(_runs(made, homes)), home, len(made.home.places), operation.layer)
            if not _share(made) and name is not home:
                yield View([home], name, layer=operation.layer)

    def _reordering(
        self, residents: dict[Tensor, Resident]
    ) -> tuple[dict[Operation, Operation], dict[Tensor, Tensor]]:
        """The weights that follow a new order of channels, and the tensors that stand for such joins."""
        changes: dict[Operation, Operation] = {}
        names: dict[Tensor, Tensor] = {}
        orders = {
            t: np.array(each.order) for t, each in residents.items() if each.order != sorted(each.order)
        }
        for tensor, order in orders.items():
            if self.flow.maker[tensor] in self.joins:
                names[tensor] = reordered(tensor, order)
                following = reading_in_order(self.flow, tensor, names[tensor], order)
                assert following is not None
                changes |= following
        for tensor, order in orders.items():
            if isinstance(conv := changes.get(maker := self.flow.maker[tensor], maker), Convolution):
                changes[maker] = conv.in_order(order)
        return changes, names


def _share(resident: Resident) -> Share | None:
    places = resident.home.places
    share = Share(resident.first - places.start, resident.channels, len(places))
    return share if share.gap else None


def _runs(join: Resident, homes: dict[Home, Tensor]) -> Iterator[Run]:
    def run_of(each: tuple[int, tuple[tuple[Home, int], int]]) -> tuple[Home, int, int]:
        number, ((home, source), place) = each
        return home, source - number, place - number

    for _, group in itertools.groupby(enumerate(join.copies), run_of):
        (_, ((home, source), place)), *rest = group
        yield Run(
            homes[home],
            source - home.places.start,
            1 + len(rest),
            join.first + place - join.home.places.start,
        )


def _tensor_for(home: Home) -> Tensor:
    """Its value is what it holds when the last of its writers has run."""
    host, lanes = home.residents[0], [home.last[place] for place in home.places]
    if not host.is_movable or (home.residents == [host] and host.order == sorted(host.order)):
        return host.tensor
    shape, pixels = host.tensor.shape, host.pixels
    tensor = home.residents[-1].tensor.like(
        (*(shape[:-1] if shape[-1] == host.channels else [pixels]), len(lanes))
    )

    def derive(values: Mapping[Tensor, Array]) -> Array:
        known = {each: value_of(each.tensor, values).reshape(pixels, -1) for each in home.residents}
        return np.stack([known[each][:, channel] for each, channel in lanes], axis=1).reshape(tensor.shape)

    tensor.derive = derive
    return tensor
