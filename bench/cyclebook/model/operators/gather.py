"""Operators that pick values by index: GATHER, MIRROR_PAD and the two ways to resize an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyclebook.model.call import Arguments, Call, type_of
from cyclebook.model.fixed_point import round_half_away
from cyclebook.model.graph import (
    Layer,
    Unsupported,
    axis_within,
    check_shape,
    integer_list,
    integers,
    require,
)
from cyclebook.model.operators.rearrange import Piece, Rearrange, Region, take
from cyclebook.model.operators.strided import Strided
from cyclebook.model.operators.table import ANY, operator, require_alike
from cyclebook.model.tensor import Array, Tensor, constant
from cyclebook.model.window import Pair


@dataclass(eq=False)
class Gather(Strided):
    axis: int

    def goes_by(self, channels: int, reading: bool) -> bool:
        """It can write a share if it picks whole pixels."""
        return not reading and self.input.shape[self.axis + 1 :][-1:] == (channels,)

    def lower(self) -> list[Call]:
        (x, indices), share = self.inputs, self.writes
        size, values = x.dtype.itemsize, math.prod(x.shape[self.axis + 1 :])
        runs = values // share.count if share else 1
        run, first, gap = (
            size * n for n in ((share.count, share.first, share.gap) if share else (values, 0, 0))
        )
        params = {
            **{
                "outer": math.prod(x.shape[: self.axis]),
                "choices": x.shape[self.axis],
                "count": indices.size,
            },
            **{"run": run, "unit": math.gcd(run, first, gap, 4), "index_type": type_of(indices)},
            **{"runs": runs, "gap": gap},
        }
        arguments = {
            "input": x,
            "indices": indices,
            "output": share.of(self.output) if share else self.output,
        }
        return [Call("gather", params, arguments, self.original.output.nbytes * (12 + run) // run)]

    def evaluate(self, values: Sequence[Array]) -> Array:
        return np.asarray(values[0].take(values[1], self.axis))


@dataclass(eq=False)
class Bilinear(Strided):
    """For each output row and column: its two neighbours in the input, and the weight of the second."""

    neighbours: Array
    weights: Array

    @property
    def depths(self) -> Pair:
        return self.original.input.shape[3], self.original.input.shape[3]

    def lower(self) -> list[Call]:
        (batches, in_h, in_w, channels), output = self.original.input.shape, self.original.output
        params = {"batches": batches, "in_h": in_h, "in_w": in_w, "out_h": output.shape[1]}
        params |= {"out_w": output.shape[2], "channels": channels, "type": type_of(self.input)}
        params |= {"in_pitch": self.source.pitch, "out_gap": self.target.gap}
        arguments: Arguments = {
            "input": self.source.of(self.input),
            **{"neighbours": self.neighbours, "weights": self.weights},
            "output": self.target.of(self.output),
        }
        return [Call("bilinear", params, arguments, 18 * output.size)]


@operator(
    "GATHER",
    inputs=(2,),
    options="GatherOptions",
    dtypes=ANY,
    note="A run-time index out of range is clamped",
)
def gather(layer: Layer, options: Any) -> None:
    x, indices = layer.inputs
    if options.batchDims:
        raise Unsupported("with batch axes")
    axis = axis_within(options.axis, len(x.shape))
    require_alike(x, layer.output)
    require(indices.dtype in (np.int32, np.int64) and x.size, "its indices are not integers")
    require(
        indices.data is None or ((indices.data >= 0) & (indices.data < x.shape[axis])).all(),
        "an index is out of range",
    )
    output = layer.result((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if indices.data is not None and indices.size == 1:
        take(layer, x, Region.of(x.shape).along(axis, indices.data.item(), indices.data.item() + 1), output)
    else:
        layer.add(Gather([x, indices], output, axis))
    layer.parameters = [x] if x.data is not None else []


def _pick(layer: Layer, picks: dict[int, Array]) -> None:
    """Takes the listed indices along each of some axes, the last axis first, so the final copies are long."""
    x = layer.input
    require_alike(x, layer.output)
    for done, axis in enumerate(sorted(picks, reverse=True), 1):
        shape = (*x.shape[:axis], len(picks[axis]), *x.shape[axis + 1 :])
        output = layer.result(shape) if done == len(picks) else x.like(shape)
        x = layer.add(Gather([x, constant(picks[axis].astype(np.int32))], output, axis))


@operator("MIRROR_PAD", inputs=(2,), options="MirrorPadOptions")
def mirror_pad(layer: Layer, options: Any) -> None:
    shape, amounts = layer.input.shape, integers(layer.inputs[1], "padding")
    valid = shape and amounts.shape == (len(shape), 2) and ((amounts >= 0) & (shape >= amounts.T).T).all()
    require(valid, "its padding is not two amounts an axis")
    mode: Any = "symmetric" if options.mode else "reflect"
    padded = [axis for axis in range(len(shape)) if amounts[axis].any()] or [0]
    _pick(layer, {axis: np.pad(np.arange(shape[axis]), amounts[axis], mode) for axis in padded})


def _resizes(layer: Layer, options: Any) -> list[tuple[int, int, int]]:
    """For rows and for columns: the old size, the new one, and 1 if the corners are to stay in place."""
    x: Tensor = layer.input
    sizes = integer_list(layer.inputs[1], "size")
    require(
        len(x.shape) == 4 and x.size and len(sizes) == 2 and min(sizes) > 0, "its input or size is impossible"
    )
    check_shape(layer.result((x.shape[0], *sizes, x.shape[3])))
    layer.spacing = min(old / new for old, new in zip(x.shape[1:], sizes, strict=False))
    return [
        (old, new, int(options.alignCorners and new > 1))
        for old, new in zip(x.shape[1:], sizes, strict=False)
    ]


def _positions(old: int, new: int, aligned: int, half_pixel: bool) -> Array:
    centres = np.arange(new, dtype=np.float32) + np.float32(0.5 * half_pixel)
    return centres * (np.float32(old - aligned) / np.float32(new - aligned))


@operator("RESIZE_NEAREST_NEIGHBOR", inputs=(2,), options="ResizeNearestNeighborOptions")
def resize_nearest(layer: Layer, options: Any) -> None:
    nearest = round_half_away if options.alignCorners else np.floor
    axes = enumerate(_resizes(layer, options), 1)
    picks = {
        axis: nearest(_positions(*how, options.halfPixelCenters)).clip(0, how[0] - 1) for axis, how in axes
    }
    if all(_only_repeats(picked, layer.input.shape[axis]) for axis, picked in picks.items()):
        _repeat_pixels(layer)
    else:
        _pick(layer, picks)


def _only_repeats(picked: Array, size: int) -> bool:
    return np.array_equal(picked, np.arange(size).repeat(len(picked) // size))


def _repeat_pixels(layer: Layer) -> None:
    """Enlarging by whole factors is one strided copy."""
    x, output = layer.input, layer.output
    require_alike(x, output)
    batches, height, width, channels = x.shape
    shape = batches * height, output.shape[1] // height, width, output.shape[2] // width, channels
    taken = Region(shape, (width * channels, 0, channels, 0, 1))
    layer.add(Rearrange([x], output, [Piece(0, taken, Region.of(shape))]))


@operator("RESIZE_BILINEAR", inputs=(2,), options="ResizeBilinearOptions")
def resize_bilinear(layer: Layer, options: Any) -> None:
    require_alike(layer.input, layer.output)
    neighbours, weights = [], []
    for old, new, aligned in _resizes(layer, options):
        if layer.input.is_float:
            unit, at = (
                1,
                _positions(old, new, aligned, options.halfPixelCenters)
                - np.float32(0.5 * options.halfPixelCenters),
            )
        else:
            unit, step = 1024, (1024 * (old - aligned) + (new - aligned) // 2) // (new - aligned)
            at = np.arange(new) * step + (step // 2 - 512) * options.halfPixelCenters
        pair = np.stack([at // unit, -(-at // unit)], axis=1).clip(0, old - 1).astype(np.int32)
        neighbours.append(pair)
        weights.append((at - unit * pair[:, 0]).astype(np.float32 if layer.input.is_float else np.int32))
    layer.add(Bilinear([layer.input], layer.output, np.concatenate(neighbours), np.concatenate(weights)))
