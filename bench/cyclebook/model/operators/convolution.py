"""CONV_2D, DEPTHWISE_CONV_2D and FULLY_CONNECTED: three layouts of one sum of products."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cyclebook.model.call import Argument, Call, Scratch, type_of
from cyclebook.model.fixed_point import Clamp, activation_range, clamp_params, split_multipliers
from cyclebook.model.graph import Layer, Unsupported, require
from cyclebook.model.operators.strided import Strided
from cyclebook.model.operators.table import operator, require_scaled, require_symmetric
from cyclebook.model.tensor import Array, Shape, Tensor
from cyclebook.model.window import Pair, Window

SAME, VALID = 0, 1
LONGEST_STEP = 32767  # keeps every product of sizes within the kernels' 32 bits
# The types of input, weights and output that go together.
FORMS = {
    *(("int8", "int8", "int8"), ("uint8", "uint8", "uint8"), ("int16", "int8", "int16")),
    *(("float32", "float32", "float32"), ("float32", "int8", "float32"), ("float32", "uint8", "float32")),
}
NOTE = "float16 weights are widened when compiling; int8 weights on float32 run as LiteRT's dynamic-range kernels do"


@dataclass(frozen=True, eq=False)
class Weights:
    filters: Array  # by output channel, row, column and input channel of the group
    bias: Array  # int64 asks for sums of 64 bits
    scales: Array  # for each channel, from its sum to its output
    zero: int = 0


@dataclass(eq=False)
class Convolution(Strided):
    """It goes by its window, not by its tensors' shapes, so passes can join it to tensors of any shape."""

    weights: Weights
    window: Window
    in_channels: int
    clamp: Clamp
    symmetric: bool = False  # how a float input is quantised for int8 weights
    # For float: a factor and an offset for each channel, applied last, and the range that follows them.
    norm: tuple[Array, Clamp] | None = None
    # Only the compiler sets the rest.
    pooled: Pair = (1, 1)  # of each block of so many pixels, only the largest value is stored
    layer_pixels: int = 0  # of the whole layer, if this is one band of it
    lies_apart: bool = False  # its output cannot overwrite its input, whatever the kernel

    @property
    def depths(self) -> Pair:
        return self.in_channels, self.out_channels

    @property
    def pool_taps(self) -> int:
        return self.pooled[0] * self.pooled[1]

    @property
    def is_plain(self) -> bool:
        return not self.has_shares and self.pool_taps == 1

    @property
    def sums(self) -> int:
        return self.output.size // self.target.pitch * self.pool_taps * self.out_channels

    @property
    def in_values(self) -> int:
        return self.batches * self.window.in_pixels * self.in_channels

    @property
    def out_channels(self) -> int:
        return len(self.weights.filters)

    @property
    def groups(self) -> int:
        return int(self.in_channels // self.weights.filters.shape[3])

    @property
    def batches(self) -> int:
        return self.sums // (self.window.out_pixels * self.out_channels)

    @property
    def mixes_channels(self) -> bool:
        """All of them, and more than one."""
        return self.groups == 1 < self.in_channels

    @property
    def is_hybrid(self) -> bool:
        return self.input.is_float and self.weights.filters.dtype.kind != "f"

    @property
    def sums_floats(self) -> bool:
        """Their order then matters."""
        return self.weights.filters.dtype.kind == "f"

    @property
    def macs(self) -> int:
        return self.sums * self.weights.filters.size // self.out_channels

    @property
    def is_one_vector(self) -> bool:
        """Whether every filter spans the whole input, as in a dense layer."""
        window = self.window
        whole = window.kernel == window.size and window.out == (1, 1) and not window.is_padded
        return whole and self.batches == self.groups == 1 and not self.has_shares

    @property
    def leads(self) -> dict[Tensor, int]:
        return {self.input: self.window.in_blocks(self.pooled).lead(*self.pixel_bytes, self.batches)}

    def cost_of(self, lead: int) -> int:
        """The bytes that a kernel with that lead takes beyond the portable one."""
        return 0 if self.lies_apart else lead - self.leads[self.input]

    def in_order(self, order: Array) -> Self:
        """With its output channels in that order."""
        moved = {name: getattr(self.weights, name)[order] for name in ("filters", "bias", "scales")}
        norm = self.norm and (self.norm[0][order], self.norm[1])
        return replace(self, weights=replace(self.weights, **moved), norm=norm)

    def params(self) -> dict[str, int | float]:
        low, high = self.norm[1] if self.norm else self.clamp
        return {
            **self.window.params(),
            **{"batches": self.batches, "in_channels": self.in_channels, "out_channels": self.out_channels},
            **{"groups": self.groups, "in_pitch": self.source.pitch, "out_pitch": self.target.pitch},
            **{"pooled_h": self.pooled[0], "pooled_w": self.pooled[1]},
            **{"in_type": type_of(self.input), "in_zero": self.input.zero_point},
            **{"weight_type": type_of(self.weights.filters), "weight_zero": self.weights.zero},
            **{"out_type": type_of(self.output), "out_zero": self.output.zero_point},
            "sum_type": type_of(self.weights.bias),
            **clamp_params(self.clamp),
            **{"norm_low": low, "norm_high": high},
        }

    def lower(self) -> list[Call]:
        weights, params = self.weights, self.params()
        arguments: dict[str, Argument] = {
            "input": self.source.of(self.input),
            "weights": weights.filters,
            "bias": weights.bias,
        }
        if self.is_hybrid:
            kernel, params["in_pitch"] = "conv_hybrid", self.in_channels
            arguments |= {
                "scales": weights.scales.astype(np.float32),
                "symmetric": self.symmetric,
                "pitch": self.source.pitch,
                "quantized": Scratch(self.window.in_pixels * self.in_channels),
            }
        elif self.input.is_float:
            kernel = "conv_float"
            arguments["norm"] = self.norm[0] if self.norm else None
        else:
            kernel, (multipliers, shifts) = "conv", split_multipliers(weights.scales)
            require(weights.bias.dtype != np.int64 or (shifts < 8).all(), "its scales are too far apart")
            arguments |= {"multipliers": multipliers.astype(np.int32), "shifts": shifts.astype(np.int8)}
        instructions = 6 * self.macs + self.sums * (10 * self.window.taps + 30)
        arguments["output"] = self.target.of(self.output)
        return [Call(kernel, params, arguments, instructions, self.leads)]


def pointwise(
    x: Tensor, output: Tensor, weights: Weights, clamp: Clamp | None = None, groups: int = 1
) -> Convolution:
    """A dense layer, as a 1 x 1 convolution. Each row is a batch, or for integers a pixel, which is quicker."""
    depth = groups * weights.filters.shape[3]
    rows = (1 if x.is_float and weights.filters.dtype.kind != "f" else x.size // depth), 1
    return Convolution([x], output, weights, Window(rows, rows), depth, clamp or output.limits)


def read_window(image: Shape, kernel: Pair, options: Any, dilation: Pair = (1, 1)) -> Window:
    require(len(image) == 4, "its input does not have four axes")
    require(options.padding in (SAME, VALID), "its padding is neither SAME nor VALID")
    stride = options.strideH, options.strideW
    steps = (*kernel, *stride, *dilation)
    require(all(0 < step <= LONGEST_STEP for step in steps), "its kernel, stride or dilation is out of range")
    window = Window.fitted((image[1], image[2]), kernel, stride, dilation, options.padding == SAME)
    require(min(window.out) > 0, "its kernel is larger than its input")
    return window


def read_weights(x: Tensor, tensor: Tensor, bias: Tensor | None, output: Tensor, order: Shape) -> Weights:
    """`order` puts the axes of the file's weights in ours."""
    if tensor.data is None or (bias and bias.data is None):
        raise Unsupported("with weights computed at run time")
    require(len(tensor.shape) == len(order) and tensor.size, f"its weights do not have {len(order)} axes")
    filters = tensor.data.transpose(order)
    filters = filters.reshape(len(filters), 1, 1, -1) if len(order) == 2 else filters
    scales = tensor.quantization.scales.astype(np.float64) if tensor.quantization else np.ones(1)
    require(len(scales) in (1, len(filters)), "its weights' scales are not one a channel")
    if tensor.quantization and len(scales) > 1 and tensor.quantization.zero_points.any():
        raise Unsupported("with a zero point for each channel")
    sums = ["float32"] if x.is_float else ["int64", "int32"] if x.dtype == np.int16 else ["int32"]
    offsets = np.zeros(len(filters), sums[0]) if bias is None or bias.data is None else bias.data.ravel()
    require(
        offsets.dtype.name in sums and len(offsets) == len(filters),
        f"its bias is not one {sums[0]} a channel",
    )
    zero = tensor.zero_point
    if x.is_float and filters.dtype == np.uint8:  # the first dynamic-range files called their int8 weights so
        filters, zero = filters.view(np.int8), 0
    return Weights(filters, offsets, np.broadcast_to(x.scale * scales / output.scale, len(filters)), zero)


def read_layer_weights(
    layer: Layer, x: Tensor, tensor: Tensor, biases: list[Tensor], order: Shape
) -> Weights:
    if (form := (x.dtype.name, tensor.dtype.name, layer.output.dtype.name)) not in FORMS:
        raise Unsupported("from {} through {} weights to {}".format(*form))
    require_scaled(x, tensor, layer.output)
    if len(order) == 4:  # TFLite Micro's dense layers do mind one
        require_symmetric(x, layer.output)
    layer.parameters = [tensor, *biases]
    return read_weights(x, tensor, biases[0] if biases else None, layer.output, order)


def _read_sliding(layer: Layer, options: Any, order: Shape) -> None:
    x, tensor, *biases = layer.inputs
    weights = read_layer_weights(layer, x, tensor, biases, order)
    channels, height, width, depth = weights.filters.shape
    window = layer.window = read_window(
        x.shape, (height, width), options, (options.dilationHFactor, options.dilationWFactor)
    )
    groups, rest = divmod(x.shape[3], depth)
    require(groups and not rest and channels % groups == 0, "its weights do not match its input's channels")
    output = layer.result((x.shape[0], *window.out, channels))
    clamp = activation_range(options.fusedActivationFunction, output)
    one_scale = tensor.quantization is not None and len(tensor.quantization.scales) == 1
    operation = Convolution(
        [x], output, weights, window, x.shape[3], clamp, one_scale and layer.op == "CONV_2D"
    )
    layer.add(operation)
    layer.macs = operation.macs


@operator("CONV_2D", inputs=(2, 3), options="Conv2DOptions", note=f"Any stride, dilation and groups. {NOTE}")
def conv_2d(layer: Layer, options: Any) -> None:
    _read_sliding(layer, options, (0, 1, 2, 3))


@operator("DEPTHWISE_CONV_2D", inputs=(2, 3), options="DepthwiseConv2DOptions", note="Any depth multiplier")
def depthwise_conv_2d(layer: Layer, options: Any) -> None:
    require(layer.inputs[1].shape[:1] == (1,), "its weights' first axis is not 1")
    _read_sliding(layer, options, (3, 1, 2, 0))


@operator(
    "FULLY_CONNECTED", inputs=(2, 3), options="FullyConnectedOptions", note="One scale, or one a channel"
)
def fully_connected(layer: Layer, options: Any) -> None:
    x, tensor, *biases = layer.inputs
    weights = read_layer_weights(layer, x, tensor, biases, (0, 1))
    if options.weightsFormat:
        raise Unsupported("with shuffled weights")
    units, depth = tensor.shape
    rows, rest = divmod(x.size, depth)
    require(
        not rest and (not options.keepNumDims or x.shape[-1:] == (depth,)),
        "its weights do not match its input",
    )
    output = layer.result((*x.shape[:-1], units) if options.keepNumDims else (rows, units))
    operation = pointwise(x, output, weights, activation_range(options.fusedActivationFunction, output))
    operation.symmetric = not options.asymmetricQuantizeInputs
    layer.add(operation)
    layer.macs = operation.macs
