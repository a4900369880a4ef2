"""Finds where a function makes the same calls again and again, so that its C can be a loop."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

LONGEST_TRIP = 160  # calls
FEWEST_SAVED = 6  # calls, to be worth a loop
FEWEST_TRIPS = 3  # any two fit some strides

Strides = tuple[int, ...]


class Stretch(NamedTuple):
    """Some calls from the `first` on. From trip to trip, each address of each moves by its stride."""

    first: int
    trips: int
    strides: list[Strides]


def stretches(forms: Sequence[Hashable], addresses: Sequence[Sequence[int]]) -> Iterator[Stretch]:
    """A call is its form and its addresses."""
    numbers: dict[Hashable, int] = {}
    calls = [
        (numbers.setdefault(form, len(numbers)), each) for form, each in zip(forms, addresses, strict=True)
    ]

    def strides(index: int, length: int) -> Strides | None:
        (form, here), (other, there) = calls[index], calls[index + length]
        return tuple(b - a for a, b in zip(here, there, strict=True)) if form == other else None

    def saved(first: int, length: int) -> int:
        end = first
        while end + length < len(calls) and (step := strides(end, length)) is not None:
            if end - length >= first and step != strides(end - length, length):
                break
            end += 1
        again = (end - first) // length
        return again * length if again + 1 >= FEWEST_TRIPS else 0

    first = 0
    while first < len(calls):
        most, length = 0, 1
        for each in range(1, min(LONGEST_TRIP, (len(calls) - first) // FEWEST_TRIPS) + 1):
            if most < len(calls) - first - each and (count := saved(first, each)) > max(
                most, FEWEST_SAVED - 1
            ):
                most, length = count, each
        moves = [strides(first + n, length if most else 0) or () for n in range(length)]
        yield Stretch(first, most // length + 1, moves)
        first += most + length
