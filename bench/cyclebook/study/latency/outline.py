"""What the compiler would find out about a described network as a whole: its memory, its code, and what it fuses."""

import math
from collections import Counter
from itertools import accumulate

from cyclebook.board.schema import Board
from cyclebook.compiler.passes.pools import BLOCKS
from cyclebook.compiler.planning import LEAST_SPARE_BYTES
from cyclebook.model.builder import Node, ops
from cyclebook.model.builder.weighted import Conv, Dense, Depthwise, Weighted
from cyclebook.model.tensor import Shape
from cyclebook.model.window import Pair
from cyclebook.study.latency.caches import Caches, caches_for
from cyclebook.study.latency.counts import Side

VALUE_BYTES = {"int8": 1, "float_io": 1, "int16": 2, "float32": 4, "hybrid": 4}
# Of a usual layer. A dense layer's code grows with its weights, up to this.
CONV_CODE_BYTES, DEPTHWISE_CODE_BYTES, DENSE_CODE_BYTES, OTHER_CODE_BYTES = 1700, 1000, 600, 280
CALLER_BYTES, TABLE_BYTES, STEP_CODE_BYTES = 40, 256, 4096
CHANNEL_BYTES = 12  # its bias and scaling


class Outline:
    """Of some nodes. Their `caches` are their own, unless they are to be part of a larger network."""

    def __init__(self, nodes: list[Node], precision: str, board: Board, caches: Caches | None = None) -> None:
        self.nodes, self.precision, self.value_bytes = nodes, precision, VALUE_BYTES[precision]
        self.core, self.has_dsp = board.core, board.core != "m0plus"
        self._last_readers = {x: number for number, node in enumerate(nodes) for x in node.inputs}
        readers = Counter(x for node in nodes for x in node.inputs if isinstance(x.op, Conv))
        self.pooled: dict[Node, Pair] = {
            node.inputs[0]: node.op.kernel
            for node in (nodes if self.value_bytes < 4 else ())
            if isinstance(node.op, ops.Pool) and readers[node.inputs[0]] == 1 and _is_absorbed(node, node.op)
        }
        self._needs = self._bytes_in_use()
        self._repeats = set[Node]()
        constants, code = self._flash_bytes()
        self.peak = max(*self._needs.values(), caches.arena_bytes if caches else 0, 0)
        self.caches = caches or caches_for(board, constants, code, self.peak)

    def room(self, node: Node) -> float:
        """About the memory that the compiler would let its kernel take."""
        return self.peak + max(self.peak // 8, LEAST_SPARE_BYTES) - self._needs[node]

    def finds_code_cached(self, node: Node) -> bool:
        """As a step of a recurrent layer does, after the first."""
        return node in self._repeats and self.caches.code_bytes >= STEP_CODE_BYTES

    def _bytes_in_use(self) -> dict[Node, float]:
        """While each runs. An output overwrites most of an input that nothing reads later."""
        sizes, changes = dict[Node, float](), [0.0] * (len(self.nodes) + 1)
        for number, node in enumerate(self.nodes):
            sizes[node] = size = math.prod(node.shape) / math.prod(self.pooled.get(node, ()))
            changes[number + 1] += size
            changes[max(self._last_readers.get(node, 0), number) + 1] -= size
        for node, last in self._last_readers.items():
            if node not in sizes:  # it comes from before them
                sizes[node] = size = math.prod(node.shape)
                changes[0] += size
                changes[last + 1] -= size
        needs = {}
        for number, (node, alive) in enumerate(zip(self.nodes, accumulate(changes), strict=False)):
            freed = 0.0
            for x in node.inputs:
                if self._last_readers[x] == number and not isinstance(node.op, ops.Product):
                    freed = max(freed, sizes[x])
            grown = 0 if is_free(node) else max(sizes[node] - freed, 0)
            if isinstance(node.op, Conv) and freed and len(node.shape) == 3:
                # The rows that a window still needs.
                grown += node.op.kernel[0] // 2 * min(freed, sizes[node]) / node.shape[0]
            elif isinstance(node.op, Dense) and len(node.shape) == 1:
                grown = sizes[node]
            needs[node] = (alive + grown) * self.value_bytes
        return needs

    def _flash_bytes(self) -> tuple[float, float]:
        """Of constants, and of code."""
        constants = code = 0.0
        seen, weight_bytes = set[object](), 4 if self.precision == "float32" else 1
        for node in self.nodes:
            if is_free(node):
                continue
            op, own = node.op, OTHER_CODE_BYTES
            if isinstance(op, Weighted):
                weights = node.macs * node.channels // math.prod(node.shape)
                constants += (0 if node.twin else weights * weight_bytes) + CHANNEL_BYTES * node.channels
                own = DEPTHWISE_CODE_BYTES if isinstance(op, Depthwise) else CONV_CODE_BYTES
                if len(node.shape) == 1:
                    own = min(100 + 2 * weights, DENSE_CODE_BYTES // (1 + (weight_bytes > 1)))
            elif self.value_bytes == 1 and isinstance(op, ops.Curve | ops.Softmax):
                constants += TABLE_BYTES
            # The steps of a recurrent layer share most of their code.
            if len(node.shape) == 1 and (key := (op, node.inputs[0].shape)) in seen:
                self._repeats.add(node)
                own //= 4
            elif len(node.shape) == 1:
                seen.add(key)
            code += own + CALLER_BYTES
        return constants, code


def _is_absorbed(node: Node, op: ops.Pool) -> bool:
    """Whether the convolution before it would store only the largest of each block."""
    is_padded = op.same and any(
        size % step for size, step in zip(node.inputs[0].shape[-2::-1], op.stride[::-1], strict=False)
    )
    return not (op.averages or is_padded) and op.kernel == op.stride and math.prod(op.kernel) in BLOCKS


def is_free(node: Node) -> bool:
    """Those that share their input's memory, or that the convolution after them takes in."""
    op = node.op
    if isinstance(op, ops.Slice):
        return op.axis == -2 or len(node.shape) == 1
    return isinstance(op, ops.Input | ops.Reshape | ops.Delay)


def sides_of(op: ops.Sliding, x: Shape, output: Shape) -> tuple[Side, Side]:
    def side(axis: int, size: int, out: int) -> Side:
        kernel, stride, dilation = op.kernel[axis], op.stride[axis], op.dilation[axis]
        before = max((out - 1) * stride + (kernel - 1) * dilation + 1 - size, 0) // 2
        return Side(size, out, kernel, stride, dilation, before)

    return side(0, *((x[0], output[0]) if len(x) == 3 else (1, 1))), side(1, x[-2], output[-2])
