"""Fills in the templates of firmware/templates."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import jinja2
import numpy as np

from cyclebook.model.tensor import Array
from cyclebook.paths import FIRMWARE


def _comment(text: object) -> str:
    """Users' text, in a form that can neither end a C comment nor mean anything to the preprocessor."""
    return re.sub(r"[^A-Za-z0-9_.,:;#()\[\]+=/ -]", "_", str(text))


def number(value: float) -> str:
    if isinstance(value, Enum):
        return f"CB_{value.name}"
    if not isinstance(value, float):
        return str(int(value))
    text = f"{np.float32(value)!s}f"
    return {"inff": "__builtin_inff()", "-inff": "-__builtin_inff()", "nanf": '__builtin_nanf("")'}.get(
        text, text
    )


def _fields(params: Iterable[tuple[str, float]]) -> str:
    """C sets the rest to zero."""
    text = " ".join(f".{name}={number(value)}," for name, value in params if value or isinstance(value, Enum))
    return "\n".join(textwrap.wrap(text, 84, break_on_hyphens=False)).replace("=", " = ")


def _rows(array: Array) -> list[str]:
    forms: dict[str, Any] = {"uint32": "0x{:08x}".format, "float32": number, "int64": "{}ll".format}
    values = list(map(forms.get(array.dtype.name, str), array.ravel().tolist()))
    count = 20 if array.itemsize == 1 else 6
    return [", ".join(values[first : first + count]) for first in range(0, len(values), count)]


def _ctype(dtype: np.dtype[Any]) -> str:
    return "float" if dtype == np.float32 else f"{dtype}_t"


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FIRMWARE / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters |= {
    "comment": _comment,
    "number": number,
    "fields": _fields,
    "rows": _rows,
    "ctype": _ctype,
    "hex": hex,
}


def render(template: str, values: Mapping[str, Any]) -> str:
    return _environment.get_template(f"{template}.jinja").render(values)
