"""Writes a program as a small C library: a header, the layers, the weights and the generated routines."""

import re
from typing import Any

from cyclebook.board.schema import CORE_TITLES
from cyclebook.compiler.program import Program
from cyclebook.compiler.render import render
from cyclebook.compiler.source import Source
from cyclebook.model.tensor import Tensor
from cyclebook.paths import FIRMWARE

KERNEL_FOLDER = "cyclebook"


def emit_library(program: Program) -> dict[str, str]:
    """The text of each file, by its path in the library."""
    source = Source(program)
    kernels = sorted({each.kernel for call in program.calls for each in call.with_callbacks})
    values: dict[str, Any] = {
        "program": program,
        "name": program.name,
        "core": CORE_TITLES[program.board.core],
        "ports": _ports("input", program.inputs) + _ports("output", program.outputs),
        "kernels": kernels,
        "has_floats": any(
            t.is_float for each in program.graph.operations for t in (*each.inputs, each.output)
        ),
        "source": source,
    }
    templates = {".h": "model.h", ".c": "model.c"}
    templates |= {"_weights.c": "weights.c"} if source.constants else {}
    templates |= {"_routines.S": "routines.S"} if source.routines else {}
    files = {program.name + ending: render(template, values) for ending, template in templates.items()}
    for kernel in kernels:
        files |= _kernel_files(f"{kernel}.h")
    return files


def _ports(kind: str, tensors: list[Tensor]) -> list[tuple[str, Tensor]]:
    return [(f"{kind}{index}" if len(tensors) > 1 else kind, tensor) for index, tensor in enumerate(tensors)]


def _kernel_files(header: str) -> dict[str, str]:
    """A kernel's header and all that it includes."""
    text = next(FIRMWARE.glob(f"kernels/*/{header}")).read_text()
    files = {f"{KERNEL_FOLDER}/{header}": text}
    for included in re.findall(r'#include "(.+)"', text):
        files |= _kernel_files(included)
    return files
