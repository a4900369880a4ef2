"""Compiles the loops over the trace with numba."""

from pathlib import Path
from typing import Any, cast

import numba

from cyclebook.machine_code import Function, compiler

Record = Any  # one element of a structured array, whose fields numba shows as attributes
Array = Any
Int = Any  # an integer of whatever width numba infers

# Nothing here allocates, so reference counting is off. It would cost more than the model itself.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


# For a function that Python calls.
loop = compiler(Path(__file__).parent.rglob("*.py"), nogil=True, **_OPTIONS)


def inline(function: Function) -> Function:
    """A function that only compiled code calls."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def rare(function: Function) -> Function:
    """As `inline`, for a path taken seldom enough to be worth a call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
