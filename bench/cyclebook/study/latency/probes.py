"""The networks whose layers a table is measured on: seeded chains of blocks, with sizes drawn widely.

Layers are measured inside networks, since the kernel that a layer gets depends on the memory that its neighbours
leave, and its speed on what they leave in the caches.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from cyclebook.board.catalog import load_board
from cyclebook.board.schema import Board
from cyclebook.compiler.tuning import Goal
from cyclebook.errors import BadInput
from cyclebook.model.builder import Network, Node, blocks, concat, start
from cyclebook.model.builder.node import Size
from cyclebook.study.latency.draws import Draws
from cyclebook.study.latency.tours import tour

COUNT = 228
OTHER_PRECISIONS = {1: "float32", 3: "hybrid", 5: "float_io", 6: "float32", 8: "int16"}  # of each eleven
MOST_PARAMS = 300_000  # so that the smallest board takes nearly all
LARGEST_ACTIVATION = 60_000
FAR_EVERY = 9  # one in so many has its arena in the second RAM, where a large network's would go
GOALS: dict[int, Goal] = {4: "size"}  # of each nine too
TOUR = 7  # and this one of each nine
TRIES = 100
FIRST_KERNELS: tuple[Size, ...] = 3, 3, 3, 3, 5, (10, 4), (4, 3), 8
ODD_KERNELS: tuple[Size, ...] = 2, 5, (3, 1), (1, 5)


class Setting(NamedTuple):
    network: Network
    board: Board
    goal: Goal = "speed"


def probe_networks(board: Board, count: int = COUNT) -> list[Setting]:
    far, second = board, board.general_ram[1:2]
    if second and board.placement.arena == "auto":
        far = load_board(board, {"placement.arena": second[0]})
    large = [Setting(Network(x, name=f"large{n}"), board) for n, x in enumerate(_largest())]
    large *= count >= COUNT
    return large + [
        Setting(_drawn(n, board), board if n % FAR_EVERY else far, GOALS.get(n % FAR_EVERY, "speed"))
        for n in range(count - len(large))
    ]


def _drawn(number: int, board: Board) -> Network:
    turn, place = divmod(number, FAR_EVERY)
    return tour(turn, board.fpu != "none") if place == TOUR else _Probe(number, board).network()


def _largest() -> Iterator[Node]:
    """Sizes that the draws seldom reach, which stretch the table's range over what a Cortex-M can hold."""
    yield blocks.residual(start(44, 40, 20), 20).pool(2).conv(40, 3).conv(12, 3)
    yield start(36, 36, 3).conv(24, 3).conv(72, 1, 3).conv(24, 3).conv(96).conv(16, 3)
    yield (
        blocks.inverted_residual(start(144, 144, 1).conv(8, 3, 2), 8, 3, 1, 2)
        .depthwise(5)
        .pool(12, average=True)
    )
    yield blocks.inverted_residual(start(100, 90, 3).conv(8, 3), 8, 7, 2, 1).depthwise(3, dilation=2).mean()
    yield start(2, 2, 1280).depthwise(3).conv(48).conv(1280).mean().dense(200).softmax()
    yield start(16000).dense(12).softmax()
    yield start(3600).dense(96, activation="relu").dense(1000).softmax()
    yield blocks.squeeze_excite(start(40, 40, 8).conv(32, activation="hard_swish")).activate("swish").mean()
    yield blocks.attention(blocks.attention(start(72, 24)), 3)
    # So long a chain sinks through the arena, and is lifted back.
    yield reduce(blocks.separable, [40] * 8, start(22, 6, 2).conv(40, 3)).mean()


class _Probe(Draws):
    def __init__(self, number: int, board: Board) -> None:
        super().__init__(f"0 {number}")
        self.number = number
        self.precision = OTHER_PRECISIONS.get(number % 11, "int8")
        # Other precisions are slower, and take more memory.
        self.thrift = 1 if self.precision in ("int8", "float_io") else 4
        self.most_macs = self.size(40_000, 2_500_000) // self.thrift  # of one layer
        self.most_values = LARGEST_ACTIVATION // self.thrift
        if number % FAR_EVERY == 0:
            self.most_macs, self.most_values = 5_000_000 // self.thrift, 2 * self.most_values
        if self.thrift > 1 and board.fpu == "none":  # such a core is slow at all of them
            self.most_macs, self.thrift = self.most_macs // 12, 16
            self.most_values //= 8

    def network(self) -> Network:
        kinds = self.image, self.sequence, self.image, self.image, self.vector, self.image, self.sequence
        x, block = kinds[self.number % len(kinds)]()
        for _ in range(self.pick(1, 2, 3, 4, 6, 9, 12)):
            x = self.grown(x, block)
        if self.chance(0.6) or not x.inputs:
            x = self.head(x)
        return Network(x, name=f"probe{self.number}", seed=self.number, precision=self.precision)

    def head(self, x: Node) -> Node:
        if len(x.shape) > 1 and self.chance(0.25):
            x = x.pool((x.shape[-3] if len(x.shape) == 3 else 1, x.shape[-2]), average=self.chance(0.6))
        if len(x.shape) > 1:
            x = x.flatten() if math.prod(x.shape) < 2000 and self.chance(0.5) else x.mean()
        x = x.dense(self.size(1, 40))
        return x.softmax() if x.channels > 1 else x.activate("sigmoid")

    def grown(self, x: Node, block: Callable[[Node], Node]) -> Node:
        """By one block that is affordable. Most small ones are passed over: it is the large that take the time."""
        for _ in range(TRIES):
            with suppress(BadInput):
                grown = block(x)
                share = (Network(grown).macs - (Network(x).macs if x.inputs else 0)) / self.most_macs
                if self.is_affordable(grown) and self.chance(max(share, 0.1)):
                    return grown
        return x

    def is_affordable(self, x: Node) -> bool:
        network = Network(x)
        small = all(
            node.macs <= self.most_macs and math.prod(node.shape) <= self.most_values
            for node in network.nodes[2:]
        )
        quick = network.macs <= 4 * self.most_macs and len(network.nodes) <= 60
        return small and quick and network.params * self.thrift <= MOST_PARAMS

    def image(self) -> tuple[Node, Callable[[Node], Node]]:
        rows = self.size(
            3 if self.number % FAR_EVERY or self.thrift > 4 else 32, {1: 160, 4: 48}.get(self.thrift, 16)
        )
        columns = rows if self.chance(0.6) else self.size(3, 48)
        if rows * columns < 200:
            return start(rows, columns, self.channels(100)), self.image_block
        x = start(rows, columns, self.pick(1, 1, 1, 3, 3, 3, 2))
        kernel = self.pick(*FIRST_KERNELS)
        stride = 2 if rows > 48 else self.pick(1, 2)
        x = x.conv(
            self.channels(16 if rows > 48 or self.thrift > 1 else 64),
            kernel,
            stride,
            padding=self.padding(x, 10),
        )
        x = x.pool(2) if min(x.shape[:2]) > 8 and self.chance(0.3) else x
        return x, self.plain_block if self.chance(0.3) else self.image_block

    def sequence(self) -> tuple[Node, Callable[[Node], Node]]:
        steps, channels = self.size(4, 400), self.pick(1, 3, 6, 9, 13, 40)
        if self.chance(
            0.25
        ):  # as a streaming model has it: a column, of which little more than a window is kept
            return start(self.size(8, 48), 1, self.channels(128)), self.column_block
        return start(steps, channels), self.sequence_block

    def vector(self) -> tuple[Node, Callable[[Node], Node]]:
        widest = self.pick(6, 16, 48, 128, 1024)
        return start(self.size(3, widest)), lambda x: x.dense(
            self.channels(widest), activation=self.activation()
        )

    def image_block(self, x: Node) -> Node:
        channels, stride, kernel = self.channels(), self.pick(1, 1, 1, 2), self.pick(3, 3, 3, 5, 7)
        activation, padding = self.activation(), self.padding(x, kernel)
        return self.one_of(
            (3, lambda: x.conv(channels, activation=activation)),
            (4, lambda: x.conv(channels, 3, stride, padding=padding, activation=activation)),
            (1, lambda: x.conv(channels, self.pick(*ODD_KERNELS), stride, padding=padding)),
            (
                1,
                lambda: x.conv(
                    channels, self.pick(1, 3), dilation=self.pick(1, 2), groups=self.pick(1, 2, 4)
                ),
            ),
            (4, lambda: x.depthwise(kernel, stride, padding=padding, activation=activation).conv(channels)),
            (
                1,
                lambda: x.conv(
                    x.channels * self.pick(1, 2, 4), 3, dilation=self.pick(1, 2), groups=x.channels
                ),
            ),
            (4, lambda: self.inverted_residual(x, kernel, stride)),
            (1, lambda: blocks.residual(x, x.channels if stride == 1 else channels, stride)),
            (1, lambda: blocks.squeeze_excite(x)),
            (1, lambda: blocks.fire(x, self.channels(32), channels)),
            (1, lambda: blocks.shuffle_unit(x, x.channels, stride)),
            (1, lambda: self.shuffled(x, 2 * self.channels(48))),
            (2, lambda: x.conv(channels, 3, padding=padding).pool(2)),
            (2, lambda: x.pool(self.pick(2, 2, 3), 2, average=self.chance(0.4), padding=padding)),
            (3, lambda: self.elementwise(x)),
        )

    def plain_block(self, x: Node) -> Node:
        """As most hand-made networks are."""
        channels = self.pick(x.channels, 2 * x.channels, self.channels(128))
        y = x.conv(channels, 3, padding=self.padding(x, 3))
        return self.one_of(
            (2, lambda: y), (2, lambda: y.pool(2)), (1, lambda: blocks.residual(x, x.channels))
        )

    def sequence_block(self, x: Node) -> Node:
        channels, kernel, stride = self.channels(96), self.pick(2, 3, 3, 5, 7, 9, 15), self.pick(1, 1, 1, 2)
        padding = self.padding(x, kernel)
        return self.one_of(
            (4, lambda: x.conv(channels, kernel, stride, padding=padding, activation=self.activation())),
            (2, lambda: x.depthwise(kernel, stride, padding=padding).conv(channels)),
            (3, lambda: self.inverted_residual(x, kernel, stride, self.pick(1, 1, 2, 4))),
            (2, lambda: blocks.tcn(x, channels, 3, self.pick(1, 2, 4, 8))),
            (1, lambda: x.conv(channels, kernel, padding=padding).pool(2)),
            (2, lambda: self.normalised(x.conv(channels, kernel)).pool(self.pick(2, 3))),
            (1, lambda: x.pool(self.pick(2, 3, 4), average=self.chance(0.4))),
            (2, lambda: blocks.attention(x, self.pick(1, 2))),
            (
                2,
                lambda: blocks.recurrent(
                    x.steps(0, self.pick(2, 4)), channels, self.pick(*blocks.GATES), sequences=True
                ),
            ),
            (3, lambda: self.elementwise(x)),
        )

    def column_block(self, x: Node) -> Node:
        kernel = x.shape[0] if self.chance(0.3) else self.size(2, 24)
        y = x.depthwise((kernel, 1), padding="valid", activation=None).conv(self.channels(128))
        return y if y.shape[0] > 1 else y.conv((steps := self.size(5, 24)) * 32).reshape(steps, 1, 32)

    def inverted_residual(self, x: Node, kernel: int, stride: int, dilation: int = 1) -> Node:
        channels, expansion = x.channels if self.chance(0.5) else self.channels(96), self.pick(1, 2, 3, 4, 6)
        return blocks.inverted_residual(
            x, channels, kernel, stride, expansion, dilation=dilation if stride == 1 else 1
        )

    def shuffled(self, x: Node, channels: int) -> Node:
        """A stage of ShuffleNet V2, whose later units read channels from several earlier ones."""
        for _ in range(self.pick(1, 3, 4, 5)):
            x = blocks.shuffle_unit(x, channels)
        return x

    def elementwise(self, x: Node) -> Node:
        other = x.conv(x.channels, activation=None)
        return self.one_of(
            (1, lambda: x * other),
            (1, lambda: x - other),
            (1, lambda: concat(x, other)),
            (2, lambda: self.normalised(x)),
            (1, lambda: other.activate(self.pick("sigmoid", "tanh", "relu"))),
        )
