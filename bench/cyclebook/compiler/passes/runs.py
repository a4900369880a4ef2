"""Leaves a join unbuilt where its readers can take each run of its channels from where it was computed.

A layer that keeps groups of channels apart runs once for each run, or for each group. A 1 x 1 convolution has a
kernel that gathers each pixel anyway, and can do so from several runs.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cyclebook.compiler.gathering import FromRuns, can_gather
from cyclebook.compiler.passes.flow import Changes, Flow
from cyclebook.compiler.passes.homes import are_alike
from cyclebook.compiler.passes.lanes import Lane, by_channel, join_of, reordered, runs_of, trace
from cyclebook.compiler.strides import is_quicker
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.graph import Operation
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.rearrange import Rearrange
from cyclebook.model.operators.reduce import Reduce
from cyclebook.model.operators.strided import Share, Strided
from cyclebook.model.tensor import Tensor
from cyclebook.model.window import Pair


@dataclass(eq=False)
class InParts(Strided):
    """Stands for its parts until its output has a home. Each gives the channels after those of the last."""

    whole: Strided
    parts: list[Strided]

    @property
    def depths(self) -> Pair:
        return 0, sum(part.depths[1] for part in self.parts)

    def can_read(self, index: int, channels: int) -> bool:
        return False

    def can_write(self, channels: int) -> bool:
        return self.whole.can_write(channels)

    def apart(self) -> Iterator[Strided]:
        first, pitch = self.target.first, self.target.pitch
        for part in self.parts:
            count = part.depths[1]
            yield part.writing(self.output, Share(first, count, pitch) if count < pitch else None)
            first += count


def taken_apart(flow: Flow) -> Flow:
    return flow.spliced({each: list(each.apart()) for each in flow.operations if isinstance(each, InParts)})


def gather_runs(flow: Flow, tuning: Tuning) -> Iterator[Changes]:
    """The changes that do away with each join. None depends on another."""
    for join in (each for each in flow.operations if isinstance(each, Rearrange)):
        lasts = not any(flow.owner(tensor).is_state for tensor in join.inputs)
        if not lasts or not (lanes := trace(join, {})) or len(runs_of(lanes)) == 1:
            continue  # one run can stay where it lies
        passed, tensor, lanes = _unshuffled(flow, join.output, lanes)
        readers = flow.readers_of_any_shape(tensor)
        found = [each for reader in readers if (each := _in_parts(reader, tensor, lanes))]
        if len(found) < len(readers) or flow.is_output(tensor):
            continue
        parts = [part for each in found for part in each.apart()]
        if len(parts) == 1 or is_quicker(parts, [join, *readers], tuning):
            yield passed | dict(zip(readers, found, strict=True))


def _unshuffled(
    flow: Flow, tensor: Tensor, lanes: list[Lane]
) -> tuple[dict[Operation, Operation], Tensor, list[Lane]]:
    """Moves a shuffle past layers that keep channels apart. Gives those, and the last one's output and lanes."""
    changes: dict[Operation, Operation] = {}
    source, channels = lanes[0][0], [channel for _, channel in lanes]
    if source.size != tensor.size or set(lanes) != {(source, n) for n in range(len(lanes))}:
        return changes, tensor, lanes
    order = np.argsort(channels)
    while (reader := flow.only_reader(tensor)) and (passing := by_channel(reader, order)):
        if isinstance(reader, Reduce) or not _are_same(source, reader.input):
            break
        changes[reader] = replace(passing, inputs=[source], output=reordered(reader.output, order))
        source, tensor = changes[reader].output, reader.output
    return changes, tensor, [(source, channel) for channel in channels]


def _are_same(source: Tensor, read: Tensor) -> bool:
    return are_alike(source, read) and source.scale == read.scale


def _in_parts(reader: Operation, tensor: Tensor, lanes: list[Lane]) -> InParts | None:
    if not isinstance(reader, Convolution | Pool | Reduce) or not (cuts := _cuts(reader, lanes)):
        return None
    sources, pixels = list(dict.fromkeys(source for source, _ in lanes)), tensor.size // len(lanes)
    if reader.output.is_state or not all(are_alike(source, reader.input) for source in sources):
        return None
    parts: list[Strided] = []
    for first, end in itertools.pairwise(cuts):
        part, (run, *others) = _narrowed(reader, first, end), runs_of(lanes[first:end])
        if not others:
            parts.append(part.reading(0, run.source, Share(run.first, run.length, run.source.size // pixels)))
        elif isinstance(part, Convolution) and (gathering := _gathering(part, lanes[first:end], pixels)):
            parts.append(gathering)
        else:
            return None
    return InParts(sources, reader.output, reader, parts, layer=reader.layer)


def _cuts(reader: Convolution | Pool | Reduce, lanes: list[Lane]) -> list[int]:
    """Between the runs if no group spans two, and otherwise between the groups."""
    channels, depth = len(lanes), 1
    if not reader.can_read(0, channels) or (isinstance(reader, Reduce) and reader.output.size != channels):
        return []
    if isinstance(reader, Convolution):
        if reader.is_hybrid:  # it quantises all channels to one range
            return []
        depth = channels // reader.groups
    cuts = [*(run.place for run in runs_of(lanes)), channels]
    return list(range(0, channels + 1, depth)) if any(cut % depth for cut in cuts) else cuts


def _narrowed(reader: Convolution | Pool | Reduce, first: int, end: int) -> Strided:
    """For just those channels of its input."""
    count = end - first
    if isinstance(reader, Convolution):
        outputs = np.arange(*(n * reader.out_channels // reader.in_channels for n in (first, end)))
        return replace(reader.in_order(outputs), in_channels=count)
    if isinstance(reader, Pool):
        return replace(reader, channels=count)
    x = reader.input.like((reader.input.size // reader.output.size, count))
    return replace(reader, inputs=[x], output=reader.output.like((count,)), axes=frozenset([0]))


def _gathering(conv: Convolution, lanes: list[Lane], pixels: int) -> FromRuns | None:
    """It takes them in the order in which they lie, which makes the fewest runs."""
    sources = list(dict.fromkeys(source for source, _ in lanes))
    order = sorted(range(len(lanes)), key=lambda n: (sources.index(lanes[n][0]), lanes[n][1]))
    join = join_of([lanes[n] for n in order], conv.input.like((pixels, len(lanes))), conv.layer)
    if not join or not can_gather(conv):
        return None
    weights = replace(conv.weights, filters=conv.weights.filters[..., order])
    return FromRuns(sources, conv.output, join, replace(conv, weights=weights), layer=conv.layer)
