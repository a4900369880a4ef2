"""What a layer's speed owes to the rest of its network: whether things stay cached, and where the arena lies."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from cyclebook.board.schema import Board

SMALLEST_CACHE = 64  # bytes; less is only a buffer
HARNESS_BYTES = 1024  # of code, and of data, that pass through the caches between two inferences


class Caches(NamedTuple):
    code_bytes: int
    data_bytes: int
    # The shares that have left the caches since the last inference.
    cold_weights: float
    cold_code: float
    arena_bytes: float
    far: bool  # the arena is not in the quickest RAM

    def missed(self, nbytes: float) -> float:
        """The share of so many bytes of data that is fetched anew each time that they are read."""
        return _missed(nbytes, self.data_bytes)

    def missed_among(self, nbytes: float, others: float) -> float:
        """The same, if so many other bytes are fetched between two readings. Each evicts a line at random."""
        share = 1.0
        for _ in range(8 if self.data_bytes else 0):
            share = 1 - math.exp(-(others + share * nbytes) / self.data_bytes)
        return share


def caches_for(board: Board, weight_bytes: float, code_bytes: float, arena_bytes: float) -> Caches:
    (code, data), quickest = board.cache_bytes, board.general_ram[0]
    code, data = code * board.cache.instruction, data * board.cache.data
    chosen = board.placement.arena
    far = arena_bytes > board.ram[quickest].size if chosen == "auto" else chosen != quickest
    weight_bytes, code_bytes = weight_bytes + HARNESS_BYTES, code_bytes + HARNESS_BYTES
    return Caches(code, data, _missed(weight_bytes, data), _missed(code_bytes, code), arena_bytes, far)


def _missed(nbytes: float, cache_bytes: int) -> float:
    return max(1 - (cache_bytes / nbytes) ** 2, 0) if nbytes else 0


class Reuse:
    """Follows what passes through a cache in one inference, since what an earlier call fetched may still be there."""

    def __init__(self, cache_bytes: int, cold: float) -> None:
        self._cache_bytes, self._cold = cache_bytes, cold
        self._fetched = 0.0  # bytes, so far
        self._last_use: dict[Hashable, float] = {}  # that count, when each thing was last used

    def fetched(self, key: Hashable, nbytes: float) -> float:
        """The share of this thing that its use now has to fetch. Each line fetched since has evicted one at random."""
        share = self._cold
        if key in self._last_use and self._cache_bytes:
            share = 1 - math.exp((self._last_use[key] - self._fetched) / self._cache_bytes)
        self._last_use[key] = self._fetched
        self._fetched += share * nbytes
        return share
