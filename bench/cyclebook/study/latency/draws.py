"""Seeded choices of a layer's sizes and options, with the odds that they have in real networks."""

import math
import random
from collections.abc import Callable
from typing import TypeVar

from cyclebook.model.builder import Node

T = TypeVar("T")


class Draws:
    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)

    def normalised(self, x: Node) -> Node:
        scale, shift = ([self.random.uniform(0.5, 1.5) for _ in range(x.channels)] for _ in range(2))
        return x.batch_norm(scale, shift)

    def channels(self, most: int = 640) -> int:
        step = self.pick(8, 8, 8, 8, 4, 1) if most > 8 else 1
        return step * math.ceil(self.size(min(4, most // 3), most) / step)

    def activation(self) -> str | None:
        return self.pick(*["relu"] * 6, *["relu6"] * 3, None, None, "swish", "hard_swish", "tanh")

    def padding(self, x: Node, kernel: int) -> str:
        return "valid" if min(x.shape[:-1]) > kernel and self.chance(0.3) else "same"

    def size(self, least: int, most: int) -> int:
        return round(least * math.pow(most / least, self.random.random()))

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def one_of(self, *choices: tuple[int, Callable[[], Node]]) -> Node:
        return self.random.choices([make for _, make in choices], [odds for odds, _ in choices])[0]()
