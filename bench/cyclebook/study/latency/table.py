"""A board's latency table, and what it predicts for a network that has only been described."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cyclebook.board.schema import Board
from cyclebook.compiler.program import Program
from cyclebook.errors import BadInput
from cyclebook.model.builder import Network, Node
from cyclebook.model.builder.network import in_order
from cyclebook.results.base import Result
from cyclebook.results.latency import TableSummary
from cyclebook.study.latency.borrowing import Borrowing
from cyclebook.study.latency.by_shape import work_by_node
from cyclebook.study.latency.caches import Caches, caches_for
from cyclebook.study.latency.footprint.predict import Footprint, Footprints
from cyclebook.study.latency.outline import Outline
from cyclebook.study.latency.prices import USUAL, Options, Piece, Prices, priced

Cycles = NDArray[np.float64]
Choice = Callable[[Node], Node]


class PriceList(Result):
    """Each is by kind of work."""

    prices: Prices
    largest: dict[str, dict[str, int]]  # the sizes that were measured

    def cycles(self, piece: Piece, borrowing: Borrowing | None = None) -> float:
        if (prices := self.prices.get(piece.kind)) is None:
            return piece.guess
        return borrowing.cycles(piece, prices) if borrowing else priced(piece.terms, prices)

    def cheapest(self, options: Options, borrowing: Borrowing | None = None) -> tuple[float, Piece]:
        """With its cycles. Of the rare kernels, only those that were measured count."""
        best = self.cycles(options[USUAL], borrowing), options[USUAL]
        for kernel, piece in options.items():
            if (
                kernel != USUAL
                and self.prices.get(piece.kind)
                and (n := self.cycles(piece, borrowing)) < best[0]
            ):
                best = n, piece
        return best

    def beyond(self, piece: Piece) -> str | None:
        """How the piece differs from all that was measured, if it does."""
        if (largest := self.largest.get(piece.kind)) is None:
            return f"no {piece.kind} was measured"
        for name, size in piece.sizes.items():
            if size > largest.get(name, size):
                return f"it has {size:,} {name}, and the largest {piece.kind} measured had {largest[name]:,}"
        return None


class TableFile(Result):
    about: TableSummary
    by_kernel: PriceList
    by_shape: PriceList
    footprints: Footprints
    call_cycles: int  # that an inference takes beyond its layers


@dataclass(frozen=True)
class LatencyTable:
    board: Board
    file: TableFile
    doubts: tuple[str, ...]  # why it may not hold for this board: it is stale, or another's
    borrowing: Borrowing | None = None

    @property
    def about(self) -> TableSummary:
        return self.file.about

    def footprint(self, program: Program) -> Footprint:
        found = self.file.footprints.of(program)
        if not (self.borrowing and self.borrowing.lacks_fpu):
            return found
        # Each operation on floats becomes a call, of routines that the lender never linked.
        code, stack = found.code_margin + found.code_bytes // 2 + 3000, found.stack_margin + 200
        return found._replace(code_margin=code, stack_margin=stack)

    def cycles(self, network: Network | Node) -> int:
        """Of one inference, from the shapes alone."""
        return round(sum(self._priced(self._work(network)))) + self.file.call_cycles

    def layer_cycles(self, network: Network | Node) -> Cycles:
        """One for each of the network's `nodes`."""
        return np.array(self._priced(self._work(network)))

    def outside(self, network: Network) -> list[str]:
        """The layers that are unlike any that was measured, and how."""
        prices = self.file.by_shape
        pieces = (prices.cheapest(options)[1] for options in self._work(network))
        reasons = (prices.beyond(piece) if piece.terms else None for piece in pieces)
        return [f"{name}: {why}" for name, why in zip(network.names.values(), reasons, strict=True) if why]

    def choices(self, x: Node, options: Iterable[Choice], within: Network | None = None) -> Cycles:
        """The cycles that each option would add after `x`. With probabilities p, the expected cycles are p @ these.

        `within` is a network of the size in mind, which decides what stays cached. By default nothing does.
        """
        precision = within.precision if within else "int8"
        caches = Outline(within.nodes, precision, self.board).caches if within else self._cold
        before = set(in_order([x]))
        added = ([node for node in in_order([option(x)]) if node not in before] for option in options)
        outlines = (Outline(nodes, precision, self.board, caches) for nodes in added)
        return np.array([sum(self._priced(work_by_node(each))) for each in outlines], float)

    def _work(self, network: Network | Node) -> Iterable[Options]:
        network = network if isinstance(network, Network) else Network(network)
        return work_by_node(Outline(network.nodes, network.precision, self.board))

    @cached_property
    def _cold(self) -> Caches:
        return caches_for(self.board, np.inf, np.inf, 0)

    def _priced(self, work: Iterable[Options]) -> list[float]:
        prices, cycles = self.file.by_shape, []
        for options in work:
            if not (piece := options[USUAL]).terms:
                cycles.append(0.0)
                continue
            if piece.kind not in prices.prices:
                raise BadInput(
                    f"The table has no {piece.kind} to go by. Use cost_of, which compiles the network."
                )
            cycles.append(prices.cheapest(options, self.borrowing)[0])
        return cycles
