"""A model is planned in several ways, and a layer in several bands. What they share is worked out once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from cyclebook.model.operators.convolution import Convolution

Result = TypeVar("Result")

_known: WeakKeyDictionary[object, dict[Hashable, Any]] = WeakKeyDictionary()


def once(owner: object, key: Hashable, work: Callable[[], Result]) -> Result:
    """It is kept for as long as the owner lives, to which it must not refer."""
    known = _known.setdefault(owner, {})
    if key not in known:
        known[key] = work()
    return cast(Result, known[key])


def once_a_layer(conv: Convolution, name: str, work: Callable[[], Result]) -> Result:
    """For what depends on the weights and on the values that go in and out, but not on where those lie."""
    ends = ((each.dtype, each.zero_point) for each in (conv.input, conv.output))
    return once(conv.weights, (name, conv.clamp, conv.window.is_padded, *ends), work)
