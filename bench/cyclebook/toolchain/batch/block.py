"""A model's operations as steps on a block of samples.

Those that take most of a network's time run along the lanes. Any other is the portable kernel itself, called for
each sample from compiled code.
"""

import ctypes
from dataclasses import replace
from functools import partial

import numpy as np

from cyclebook.compiler.passes.flow import Flow
from cyclebook.model.call import Argument, Call, Scratch
from cyclebook.model.fixed_point import Clamp
from cyclebook.model.graph import Operation, View, state_of
from cyclebook.model.operators.binary import Binary
from cyclebook.model.operators.convert import Convert
from cyclebook.model.operators.convolution import Convolution
from cyclebook.model.operators.matmul import MatrixProduct
from cyclebook.model.operators.pooling import Pool
from cyclebook.model.operators.rearrange import Rearrange, Region
from cyclebook.model.operators.reduce import Reduce, Reduction
from cyclebook.model.operators.unary import Table
from cyclebook.model.tensor import Array, Shape, Tensor
from cyclebook.toolchain.batch import lanes, sums
from cyclebook.toolchain.batch.sums import Step
from cyclebook.toolchain.batch.tile import LANES
from cyclebook.toolchain.host import compute, kernel_of, packed_params


class Block:
    """Its buffers are made once. A tensor is turned from one layout to the other only if a reader needs that."""

    def __init__(self, flow: Flow, in_turn: bool = False) -> None:
        self._steps: list[Step] = []
        self._by_sample: dict[Tensor, Array] = {}
        self._by_element: dict[Tensor, Array] = {}
        self._held: list[object] = []  # all that a kernel has only the address of
        self._inputs = [self._new_samples(tensor) for tensor in flow.inputs]
        self._initial = {
            t: np.resize(t.initial, (t.size, 1)) for t in state_of(flow.operations) if t.initial is not None
        }
        # What each lane starts a run with. Samples that run in turn share the first lane's.
        self._state = {t: each.repeat(1 if in_turn else LANES, 1) for t, each in self._initial.items()}
        if in_turn:
            self._plan_in_turn(flow.operations)
        else:
            self._by_element |= self._state
            self._plan_side_by_side(flow.operations)
            self._next_state = [self._elements(tensor) for tensor in self._state]
        self._outputs = [self._samples(tensor) for tensor in flow.outputs]

    def run(self, inputs: list[Array]) -> list[Array]:
        """At most LANES flat samples of each input. What it gives lasts until the next run."""
        count = len(inputs[0])
        for buffer, samples in zip(self._inputs, inputs, strict=True):
            buffer[:count] = samples
        for step in self._steps:
            step()
        return [output[:count] for output in self._outputs]

    def keep_state(self) -> None:
        """Each lane's next run goes on from its last, rather than starting as that did."""
        for start, end in zip(self._state.values(), self._next_state, strict=True):
            np.copyto(start, end)

    def hand_on_state(self) -> None:
        """Each lane takes that of the one before it."""
        for each in self._state.values():
            each[:, 1:] = each[:, :-1]

    def reset(self, which: Array) -> None:
        """The state of the lanes with these numbers."""
        for tensor, initial in self._initial.items() if len(which) else ():
            self._state[tensor][:, which] = initial

    def state(self, which: Array) -> list[bytes]:
        return [each[:, which].tobytes() for each in self._state.values()]

    def _plan_side_by_side(self, operations: list[Operation]) -> None:
        for operation in operations:
            for layout in (self._by_sample, self._by_element):  # state gets a new buffer when it is written
                layout.pop(operation.output, None)
            if isinstance(operation, View):
                self._view(operation)
            elif steps := self._along_lanes(operation):
                self._steps += steps
            else:
                self._new_samples(operation.output)
                self._steps.append(self._for_each_sample(operation.lower()))

    def _plan_in_turn(self, operations: list[Operation]) -> None:
        """Each sample has to wait for the one before it, and all share one copy of the state."""
        self._by_sample |= {t: np.broadcast_to(each.T, (LANES, t.size)) for t, each in self._state.items()}
        for operation in operations:
            if isinstance(operation, View):
                self._view(operation)
            elif operation.output not in self._state:
                self._new_samples(operation.output)
        self._steps.append(self._for_each_sample([call for each in operations for call in each.lower()]))

    def _new_samples(self, tensor: Tensor) -> Array:
        # Rows that lay a power of two apart would all fall in one set of the cache.
        spare = lanes.LINE * (tensor.nbytes % 1024 == 0)
        self._by_sample[tensor] = np.zeros((LANES, tensor.size + spare), tensor.dtype)[:, : tensor.size]
        return self._by_sample[tensor]

    def _new_elements(self, tensor: Tensor) -> Array:
        self._by_element[tensor] = lanes.aligned((tensor.size, LANES), tensor.dtype)
        return self._by_element[tensor]

    def _samples(self, tensor: Tensor) -> Array:
        """A tensor with a row for each sample."""
        if tensor not in self._by_sample:
            self._steps.append(partial(lanes.from_lanes, self._elements(tensor), self._new_samples(tensor)))
        return self._by_sample[tensor]

    def _elements(self, tensor: Tensor) -> Array:
        """A tensor with a row for each element."""
        if tensor.data is not None:
            return tensor.data.reshape(-1, 1).repeat(LANES, 1)
        if tensor not in self._by_element:
            self._steps.append(partial(lanes.to_lanes, self._by_sample[tensor], self._new_elements(tensor)))
        return self._by_element[tensor]

    def _view(self, view: View) -> None:
        first = view.offset // view.output.dtype.itemsize
        part, dtype = slice(first, first + view.output.size), view.output.dtype
        if view.input in self._by_sample:
            self._by_sample[view.output] = self._by_sample[view.input][:, part].view(dtype)
        if view.input in self._by_element or view.input.data is not None:
            self._by_element[view.output] = self._elements(view.input)[part].view(dtype)

    def _for_each_sample(self, calls: list[Call]) -> Step:
        firsts, strides = np.zeros((2, len(calls), lanes.MOST_ARGUMENTS), np.int64)
        for row, call in enumerate(calls):
            arguments = [np.frombuffer(packed_params(call), np.uint8), *call.arguments.values()]
            for number, argument in enumerate(arguments):
                firsts[row, number], strides[row, number] = self._address(argument)
        kernels = np.array([ctypes.cast(kernel_of(call), ctypes.c_void_p).value for call in calls], np.int64)
        return partial(lanes.call_for_each, kernels, firsts, strides)

    def _address(self, argument: Argument) -> tuple[int, int]:
        """For the first sample, and how far on it is for each next one."""
        if isinstance(argument, Tensor):
            if argument.data is None:
                self._held.append(samples := self._samples(argument))
                return samples.ctypes.data, samples.strides[0]
            argument = argument.data
        if isinstance(argument, Scratch):
            argument = np.zeros(argument.nbytes, np.uint8)
        if isinstance(argument, np.ndarray):
            self._held.append(array := np.require(argument, requirements=("C", "A")))
            return array.ctypes.data, 0
        assert argument is None or isinstance(argument, int)
        return int(argument or 0), 0

    def _along_lanes(self, operation: Operation) -> list[Step]:
        """No steps, if there is no loop for it."""
        x, output = operation.input, operation.output
        match operation:
            case Convolution() if sums.can_convolve(operation):
                return sums.convolution(operation, self._elements(x), self._new_elements(output))
            case Reduce(kind=Reduction.MEAN | Reduction.SUM) if x.dtype == output.dtype == np.int8:
                return sums.total(operation, self._elements(x), self._new_elements(output))
            case Reduce(kind=Reduction.MEAN) if x.is_float:
                return [self._pool(operation, sums.pixels_reduced(operation), True, x.limits)]
            case MatrixProduct() if x.is_float:
                return [self._matrix_product(operation)]
            case Pool():
                pixels = sums.pixels_under(operation.window, operation.batches)
                return [self._pool(operation, pixels, operation.averages, operation.clamp)]
            case Table():
                source, target = _bytes(self._elements(x)), _bytes(self._new_elements(output))
                if len(operation.rows) == 1:  # one long row is quicker
                    source, target = source.reshape(1, -1), target.reshape(1, -1)
                return [partial(lanes.look_up, source, _bytes(np.ascontiguousarray(operation.rows)), target)]
            case Binary() if x.dtype.itemsize == 1 or (x.is_float and operation.kind in lanes.COMBINED):
                return [self._binary(operation)]
            case Convert() if x.is_float:
                return [quantising(self._elements(x), output, self._new_elements(output))]
            case Rearrange():
                return self._copies(operation)
        return []

    def _pool(self, operation: Operation, pixels: Array, averages: bool, clamp: Clamp) -> Step:
        x, output = self._elements(operation.input), self._new_elements(operation.output)
        ends = np.array(clamp, np.float32 if operation.input.is_float else np.int32)
        return partial(lanes.pool, x, pixels, averages, ends, output)

    def _binary(self, binary: Binary) -> Step:
        (a, b), output = map(self._elements, binary.inputs), self._new_elements(binary.output)
        a_rows, b_rows = (_numbers(each, binary.output.shape).flatten() for each in binary.inputs)
        if binary.output.is_float:
            clamp = np.array(binary.clamp, np.float32)
            return partial(lanes.combine, a, a_rows, b, b_rows, int(binary.kind), clamp, output)
        table = _bytes(_every_pair(binary))
        return partial(lanes.look_up_pairs, _bytes(a), a_rows, _bytes(b), b_rows, table, _bytes(output))

    def _matrix_product(self, product: MatrixProduct) -> Step:
        def side(tensor: Tensor, turned: bool) -> tuple[Array, Array]:
            matrix = tensor.shape[-2:]
            rows = _numbers(tensor, (*product.output.shape[:-2], *matrix)).reshape(-1, *matrix)
            return self._elements(tensor), (rows.swapaxes(1, 2) if turned else rows).copy()

        a, b = side(product.inputs[0], product.turn_a), side(product.inputs[1], not product.turn_b)
        return partial(lanes.multiply_matrices, *a, *b, self._new_elements(product.output))

    def _copies(self, rearrange: Rearrange) -> list[Step]:
        inputs = [self._elements(tensor) for tensor in rearrange.inputs]
        output = self._new_elements(rearrange.output)
        return [
            partial(np.copyto, _within(piece.placed, output), _within(piece.taken, inputs[piece.source]))
            for piece in rearrange.pieces
            if piece.placed.size
        ]


def _within(region: Region, elements: Array) -> Array:
    step, lane = elements.strides
    strides = (*(stride * step for stride in region.strides), lane)
    return np.lib.stride_tricks.as_strided(
        elements[region.offset :], (*region.shape, elements.shape[1]), strides
    )


def quantising(x: Array, tensor: Tensor, output: Array) -> Step:
    scale, (low, high) = np.float32(tensor.scale), map(int, tensor.limits)
    return partial(lanes.quantise, x.reshape(-1), scale, tensor.zero_point, low, high, output.reshape(-1))


def _numbers(tensor: Tensor, shape: Shape) -> Array:
    """Of its elements, broadcast to a shape."""
    return np.broadcast_to(np.arange(tensor.size).reshape(tensor.shape), shape)


def _every_pair(binary: Binary) -> Array:
    """What the portable kernel gives for each two bytes."""
    a, b = binary.inputs[0].like((256, 1)), binary.inputs[1].like((1, 256))
    on_all = replace(binary, inputs=[a, b], output=binary.output.like((256, 256)))
    every = np.arange(256, dtype=np.uint8).view(a.dtype)
    return compute(on_all, on_all.lower(), {a: every, b: every}).ravel()


def _bytes(array: Array) -> Array:
    return array.view(np.uint8)
