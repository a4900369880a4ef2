"""The limits of a search, and which of them a network is predicted to miss."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from cyclebook.board.schema import Board
from cyclebook.energy.estimate import estimate_energy
from cyclebook.model.builder import Network
from cyclebook.results.budget import LIMITS, Budget, overruns
from cyclebook.results.records import BoardCostResult
from cyclebook.study.cost import cost_of
from cyclebook.study.search.space import Member, on_workers
from cyclebook.study.sweep import Workers
from cyclebook.toolchain.layout import roomiest_arena

Predictor = Callable[[Network], int]  # of cycles
Excess = dict[str, float]  # for each limit that is missed, by what share of it
LIMIT_NAMES = {key: name for name, (key, _) in LIMITS.items()}

# Generous allowances. A network that fits with them is not compiled, which would take a hundred times as long.
SCRATCH_BYTES, BYTES_PER_PARAMETER, CODE_BYTES_PER_LAYER = 16_000, 3, 4000


class Figures(NamedTuple):
    latency_us: float
    peak_sram_bytes: int
    flash_bytes: int
    energy_uj: float


class Cost(NamedTuple):
    cycles: int
    excess: Excess


class Costs:
    def __init__(self, board: Board, budget: Budget, cycles: Predictor, workers: Workers) -> None:
        self.board, self.budget, self.cycles, self._workers = board, budget, cycles, workers
        self._compiled: dict[str, BoardCostResult] = {}

    def of(self, members: Sequence[Member]) -> list[Cost]:
        costs = [self._from_shapes(each.network) for each in members]
        doubtful = [
            n for n, each in enumerate(members) if not costs[n].excess and self._is_large(each.network)
        ]
        for n, sizes in zip(doubtful, self.compiled([members[n] for n in doubtful]), strict=True):
            costs[n].excess.update(self.excess(0, sizes.peak_sram_bytes, sizes.flash_bytes))
            if not sizes.fits:
                costs[n].excess["board"] = 1
        return costs

    def figures(self, cycles: int, sram_bytes: int, flash_bytes: int) -> Figures:
        energy_uj = estimate_energy(self.board, cycles).uj
        return Figures(cycles / self.board.clock.mhz, sram_bytes, flash_bytes, energy_uj)

    def excess(self, cycles: int, sram_bytes: int = 0, flash_bytes: int = 0) -> Excess:
        past = overruns(self.figures(cycles, sram_bytes, flash_bytes), self.budget)
        return {LIMIT_NAMES[each.key]: each.share for each in past}

    def compiled(self, members: Sequence[Member]) -> list[BoardCostResult]:
        new = {each.key: each for each in members if each.key not in self._compiled}
        sizes = on_workers(self._workers, partial(_compiled, self.board), new.values())
        self._compiled |= zip(new, sizes, strict=True)
        return [self._compiled[each.key] for each in members]

    def _from_shapes(self, network: Network) -> Cost:
        cycles, params = self.cycles(network), network.params
        excess = self.excess(cycles, math.prod(network.inputs[0].shape), params)
        return Cost(cycles, excess | ({"board": 1} if params > self.board.flash.size else {}))

    def _is_large(self, network: Network) -> bool:
        board, sizes = self.board, sorted(math.prod(node.shape) for node in network.nodes)
        flash = BYTES_PER_PARAMETER * network.params + CODE_BYTES_PER_LAYER * len(sizes)
        in_ram = {board.placement.code, board.placement.weights} != {"flash"}
        sram = sum(sizes[-3:]) + SCRATCH_BYTES + flash * in_ram
        tight = flash > board.flash.size or sram > roomiest_arena(board)
        return tight or bool(self.excess(0, sram, flash))


def _compiled(board: Board, network: Network) -> BoardCostResult:
    (cost,) = cost_of(network, board)
    assert isinstance(cost, BoardCostResult)
    return cost
