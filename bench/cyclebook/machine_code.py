"""Keeps what numba compiles on disk. That only saves time, so damaged files and a full disk fail nothing."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature

Function = TypeVar("Function", bound=Callable[..., Any])


class _Forgiving(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # whatever a damaged file makes pickle or LLVM raise
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):  # no room, or a damaged index that could not be replaced
            super().save_overload(signature, compiled)


def compiler(calls_into: Iterable[Path], **options: object) -> Callable[[Function], Function]:
    """A decorator. numba watches only a function's own file, so the others that it calls into go in its name."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(calls_into))).hexdigest()[:12]

    def compiled(function: Function) -> Function:
        function.__qualname__ += f"_{digest}"
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = _Forgiving(function)
        return cast(Function, dispatcher)

    return compiled


def callback(signature: str) -> Callable[[Callable[..., None]], CFunc]:
    """A decorator, for a function that C calls."""

    def compiled(function: Callable[..., None]) -> CFunc:
        native = CFunc(function, normalize_signature(signature), locals={}, options={})
        native._cache = _Forgiving(function)  # type: ignore[attr-defined]
        native.compile()
        return native

    return compiled
