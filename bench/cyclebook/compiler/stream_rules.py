"""Which operations commute with a shift in time, and how each computes only some of its columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cyclebook.compiler.passes.flow import is_reshape
from cyclebook.model.graph import Operation, View
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.rearrange import Piece, Rearrange, Region, copy_of
from cyclebook.model.operators.softmax import Softmax
from cyclebook.model.operators.unary import Function, Table
from cyclebook.model.tensor import Tensor
from cyclebook.model.window import with_axis


@dataclass(frozen=True)
class Timeline:
    columns: int
    width: int  # elements in a column
    hop: int
    left: int = 0  # columns at either end that padding reaches
    right: int = 0

    @property
    def fresh(self) -> list[tuple[int, int]]:
        """The columns to compute after a hop."""
        newest = self.columns - self.right - self.hop, self.columns
        return [(0, self.left), newest] if self.left else [newest]

    def regrouped(self, width: int) -> "Timeline | None":
        """The same elements in columns of another width, if a hop is a whole number of those."""
        if (self.hop * self.width) % width or (self.columns * self.width) % width:
            return None
        columns, hop, left, right = (
            -(-n * self.width // width) for n in (self.columns, self.hop, self.left, self.right)
        )
        return Timeline(columns, width, hop, left, right)


@dataclass(frozen=True)
class Rule:
    timeline: Timeline  # of the output
    needs: Callable[[int, int], list[tuple[int, int]]]  # for some columns, the elements of each activation
    restrict: Callable[[list[Tensor], Tensor, int, int], Operation]  # the operation for just those


def rule_for(operation: Operation, timelines: list[Timeline]) -> Rule | None:
    """None if the operation needs its whole input."""
    rule = None
    if is_reshape(operation):
        rule = _same_columns(operation, timelines[0])
    elif isinstance(operation, Convolution | Pool):
        rule = _sliding(operation, timelines[0])
    elif isinstance(operation, Binary) and operation.has_shares:
        rule = _in_shares(operation, timelines)
    elif isinstance(operation, Table | Function | Convert | Softmax | Binary):
        rule = _element_wise(operation, timelines)
    elif isinstance(operation, View):
        taken = Region.of((operation.output.size,), operation.offset // operation.output.dtype.itemsize)
        rule = _moving(
            replace(copy_of(operation.input, operation.output, taken), layer=operation.layer), timelines
        )
    elif isinstance(operation, Rearrange):
        rule = _moving(operation, timelines)
    # Where the hop and the padding leave no column to keep, there is nothing to gain.
    return rule if rule and (t := rule.timeline).left + t.right + t.hop < t.columns else None


def _same_columns(operation: Operation, timeline: Timeline) -> Rule:
    def needs(first: int, last: int) -> list[tuple[int, int]]:
        return [(first * timeline.width, last * timeline.width)] * len(operation.activations)

    return Rule(timeline, needs, lambda inputs, output, *_: replace(operation, inputs=inputs, output=output))


def column_width(tensor: Tensor) -> int:
    return tensor.size // next((size for size in tensor.shape if size > 1), 1)


def _element_wise(operation: Operation, timelines: list[Timeline]) -> Rule | None:
    output, width = operation.output, column_width(operation.output)
    if any(tensor.size != output.size for tensor in operation.activations):
        return None
    constants = (tensor for tensor in operation.inputs if tensor.data is not None and tensor.size > 1)
    if any(tensor.size != tensor.shape[-1] or tensor.size > width for tensor in constants):
        return None  # a constant that varies in time, or that this simple rule cannot tell from one
    by_channel = isinstance(operation, Softmax) or (isinstance(operation, Table) and len(operation.rows) > 1)
    aligned = [each for each in (timeline.regrouped(width) for timeline in timelines) if each]
    if (
        (by_channel and width % output.shape[-1])
        or len(aligned) < len(timelines)
        or len({each.hop for each in aligned}) > 1
    ):
        return None
    joined = replace(
        aligned[0], left=max(each.left for each in aligned), right=max(each.right for each in aligned)
    )
    rule = _same_columns(operation, joined)

    def restrict(inputs: list[Tensor], part: Tensor, first: int, last: int) -> Operation:
        rows = [t if t.data is None else replace(t, shape=(t.size,), data=t.data.ravel()) for t in inputs]
        for tensor in (*(each for each in rows if each.data is None), part):
            tensor.shape = (
                (tensor.size // output.shape[-1], output.shape[-1]) if width > 1 else (tensor.size,)
            )
        return rule.restrict(rows, part, first, last)

    return replace(rule, restrict=restrict)


def _in_shares(binary: Binary, timelines: list[Timeline]) -> Rule | None:
    """Each tensor has its own width. Only bands meet this, since streaming comes before shares."""
    whole, columns = binary.original, timelines[0].columns
    pixels, rest = divmod(binary.count // binary.target.count, columns)
    if rest or any(each.size != whole.output.size for each in whole.activations):
        return None
    if any(each.size == whole.output.size for each in whole.inputs if each.data is not None):
        return None
    widths = [each.size // columns for each in binary.activations]
    return Rule(
        replace(timelines[0], width=pixels * binary.target.pitch),
        lambda first, last: [(first * width, last * width) for width in widths],
        lambda inputs, output, *_: replace(binary, inputs=inputs, output=output),
    )


def _sliding(operation: Convolution | Pool, before: Timeline) -> Rule | None:
    window, side = operation.window, int(operation.window.size[0] == 1)
    width = operation.input.size // window.size[side]
    timeline, stride = before.regrouped(width), window.stride[side]
    if operation.batches > 1 or (isinstance(operation, Convolution) and operation.is_hybrid):
        return None
    if timeline is None or timeline.hop % stride or (side and window.out[0] > 1):
        return None
    starts, span = window.starts(side), window.span(side)
    left, right = (starts < timeline.left).sum(), (starts + span > timeline.columns - timeline.right).sum()

    def reach(first: int, last: int) -> tuple[int, int]:
        low = min(max(int(starts[first]), 0), timeline.columns - 1)
        return low, max(min(int(starts[last - 1]) + span, timeline.columns), low + 1)

    def restrict(inputs: list[Tensor], output: Tensor, first: int, last: int) -> Operation:
        low, high = reach(first, last)
        sizes = {"size": high - low, "out": last - first, "before": low - int(starts[first])}
        part = replace(
            window, **{name: with_axis(getattr(window, name), side, n) for name, n in sizes.items()}
        )
        return replace(operation, inputs=inputs, output=output, window=part)

    after = Timeline(
        len(starts), operation.output.size // len(starts), timeline.hop // stride, int(left), int(right)
    )
    return Rule(
        after, lambda first, last: [(reach(first, last)[0] * width, reach(first, last)[1] * width)], restrict
    )


def _moving(operation: Rearrange, timelines: list[Timeline]) -> Rule | None:
    """Crops in time, and whatever happens within a column: joining, splitting and shuffling channels."""
    width = column_width(operation.output)
    columns = operation.output.size // width
    if len(operation.activations) < len(operation.inputs) or [p.source for p in operation.pieces] != list(
        range(len(timelines))
    ):
        return None
    pieces, sources = [], []
    for piece, tensor, before in zip(operation.pieces, operation.inputs, timelines, strict=True):
        timeline = before.regrouped(column_width(tensor))
        taken = timeline and _by_column(piece.taken, columns, timeline.width)
        placed = _by_column(piece.placed, columns, width)
        if not (timeline and taken and placed and taken.shape == placed.shape):
            return None
        shift, offset = divmod(taken.offset, timeline.width)
        pieces.append(Piece(piece.source, replace(taken, offset=offset), placed))
        sources.append((timeline, shift))
    if len({timeline.hop for timeline, _ in sources}) > 1:
        return None
    left = max(0, *(timeline.left - shift for timeline, shift in sources))
    right = max(0, *(shift + columns - timeline.columns + timeline.right for timeline, shift in sources))

    def needs(first: int, last: int) -> list[tuple[int, int]]:
        return [((first + shift) * each.width, (last + shift) * each.width) for each, shift in sources]

    def restrict(inputs: list[Tensor], output: Tensor, first: int, last: int) -> Operation:
        count = slice(last - first)
        parts = [Piece(piece.source, piece.taken[count], piece.placed[count]) for piece in pieces]
        return Rearrange(inputs, output, parts, layer=operation.layer)

    return Rule(Timeline(columns, width, sources[0][0].hop, left, right), needs, restrict)


def _by_column(region: Region, columns: int, width: int) -> Region | None:
    """The region with time as its first axis, if it takes the same part of so many columns in a row."""
    axes = [(size, stride) for size, stride in zip(region.shape, region.strides, strict=True) if size > 1]
    if axes == [(columns * width, 1)]:
        axes = [(columns, width), (width, 1)]
    if not axes or axes[0] != (columns, width) or any(stride < 0 for _, stride in axes):
        return None
    if region.offset % width + sum((size - 1) * stride for size, stride in axes[1:]) >= width:
        return None
    return Region(tuple(size for size, _ in axes), tuple(stride for _, stride in axes), region.offset)
