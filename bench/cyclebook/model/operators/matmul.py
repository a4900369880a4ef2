"""BATCH_MATMUL."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from cyclebook.model.call import Call, Part, loop_params, nest, type_of
from cyclebook.model.fixed_point import multiplier_params, single
from cyclebook.model.graph import Layer, Unsupported, require
from cyclebook.model.operators.binary import broadcast
from cyclebook.model.operators.convolution import pointwise, read_layer_weights
from cyclebook.model.operators.rearrange import Region
from cyclebook.model.operators.strided import Share, Strided
from cyclebook.model.operators.table import operator, require_alike, require_scaled, require_symmetric
from cyclebook.model.tensor import Tensor

LOOPS = 3
OUTPUT = 2  # its place after the two sides


@dataclass(eq=False)
class MatrixProduct(Strided):
    turn_a: bool
    turn_b: bool
    # Only the compiler sets where both sides and the output lie in their tensors. A row is always one run.
    placed: tuple[Region, ...] = field(default=(), kw_only=True)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.placed or tuple(Region.of(each.shape) for each in (*self.inputs, self.output))

    @property
    def count(self) -> int:
        return self.regions[OUTPUT].size

    @property
    def has_shares(self) -> bool:
        pairs = zip(self.regions, (*self.inputs, self.output), strict=True)
        return not all(region.is_packed and region.size == tensor.size for region, tensor in pairs)

    @property
    def loops(self) -> list[list[int]]:
        """Over the matrices, as `nest` gives them."""
        batches = self.regions[OUTPUT].shape[:-2]

        def steps(region: Region) -> list[int]:
            axes = zip(region.shape[:-2], region.strides, strict=False)
            return [0] * (len(batches) + 2 - len(region.shape)) + [step * (size > 1) for size, step in axes]

        return nest(batches, *map(steps, self.regions))

    def can_read(self, index: int, channels: int) -> bool:
        return self.regions[index].widened(Share(0, channels, channels)) is not None

    def can_write(self, channels: int) -> bool:
        return self.can_read(OUTPUT, channels)

    def reading(self, index: int, home: Tensor, share: Share) -> Self:
        return self.moved(index, home, self.regions[index].widened(share))

    def writing(self, home: Tensor, share: Share | None) -> Self:
        return self.moved(OUTPUT, home, self.regions[OUTPUT].widened(share) if share else None)

    def moved(self, index: int, tensor: Tensor, region: Region | None) -> Self:
        """With a side, or the output, in another tensor."""
        tensors, regions = [*self.inputs, self.output], list(self.regions)
        tensors[index], regions[index] = tensor, region or regions[index]
        *inputs, output = tensors
        return replace(self, inputs=inputs, output=output, placed=tuple(regions), before=self.original)

    def lower(self) -> list[Call]:
        (a, b), (left, right, result) = self.inputs, self.regions
        (rows, columns), depth = result.shape[-2:], left.shape[-2 if self.turn_a else -1]
        if len(loops := self.loops) > LOOPS:
            raise Unsupported(f"with a broadcast over more than {LOOPS} axes")
        a_row, a_along = left.strides[-2:][:: -1 if self.turn_a else 1]
        b_along, b_column = right.strides[-2:][:: -1 if self.turn_b else 1]
        params = {
            **loop_params(loops, LOOPS, "a_step", "b_step", "out_step"),
            **{"rows": rows, "columns": columns, "depth": depth, "a_row": a_row, "a_along": a_along},
            **{"b_column": b_column, "b_along": b_along, "out_row": result.strides[-2]},
            **{"type": type_of(a), "a_zero": a.zero_point, "b_zero": b.zero_point},
            **{"out_zero": self.output.zero_point, **multiplier_params("", self.factor)},
        }
        arguments = {
            role: Part(tensor, region.offset * tensor.dtype.itemsize) if region.offset else tensor
            for role, tensor, region in (("a", a, left), ("b", b, right), ("output", self.output, result))
        }
        return [Call("matmul", params, arguments, self.count * (5 * depth + 15))]

    @property
    def factor(self) -> float:
        (a, b), output = self.original.inputs, self.original.output
        return single(a.scale * b.scale) / output.scale


@operator("BATCH_MATMUL", inputs=(2,), options="BatchMatMulOptions", dtypes=("int8", "int16", "float32"))
def batch_matmul(layer: Layer, options: Any) -> None:
    a, b = layer.inputs
    require(len(a.shape) >= 2 and len(b.shape) >= 2 and a.size and b.size, "its inputs are not matrices")
    rows, depth = a.shape[-2:][:: -1 if options.adjX else 1]
    b_depth, columns = b.shape[-2:][:: -1 if options.adjY else 1]
    require(depth == b_depth, "its matrices do not match")
    output = layer.result((*broadcast(a.shape[:-2], b.shape[:-2]), rows, columns))
    layer.macs = output.size * depth
    product = MatrixProduct([a, b], output, bool(options.adjX), bool(options.adjY))
    if b.data is not None and b.size == depth * columns and not options.adjX and b.dtype.itemsize != 2:
        # A dense layer in all but name, and so it gets that layer's kernels.
        matrix = replace(b, shape=b.shape[-2:], data=b.data.reshape(b.shape[-2:]))
        weights = read_layer_weights(layer, a, matrix, [], (0, 1) if options.adjY else (1, 0))
        if not a.is_float and len(set(weights.scales)) == 1:
            weights = replace(weights, scales=weights.scales * 0 + product.factor)
        layer.add(replace(pointwise(a, output, weights), symmetric=not options.asymmetricQuantizeInputs))
    else:
        require_alike(a, b, output)
        require_scaled(a, b, output)
        require_symmetric(a, b, output)
        layer.add(product)
    layer.parameters = [tensor for tensor in layer.inputs if tensor.data is not None]
