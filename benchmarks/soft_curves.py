"""Holds the integer curves of a core with no FPU against the float ones, for every float. It takes two minutes.

python benchmarks/soft_curves.py [--step N] [--table]
"""

import argparse
import ctypes
import math
import sys
import tempfile
from pathlib import Path

from cyclebook.paths import FIRMWARE
from cyclebook.toolchain.compilers import host_toolchain

DOMAINS = {
    "exp": "1",
    "tanh": "1",
    "expm1_near_zero": "__builtin_fabsf(x) < 0.3467f",
    "sqrt": "x >= 0",
    "atanh_ratio": "x >= 0 && x < 0.03f",
}
OWN_ERROR, OWN_SHORTFALL = 4, 2  # of cb_guess_exp, in units of 2^-32
COUNTER = """
uint32_t {name}_differences(uint32_t step)
{{
    uint32_t count = 0;
    for (uint64_t bits = 0; !(bits >> 32); bits += step) {{
        const float x = (cb_float_bits){{.bits = (int32_t)bits}}.real;
        count += {domain} && cb_soft_{name}((uint32_t)bits) != (uint32_t)(cb_float_bits){{cb_{name}(x)}}.bits;
    }}
    return count;
}}
"""


def differences(step: int) -> dict[str, int]:
    counters = (COUNTER.format(name=name, domain=domain) for name, domain in DOMAINS.items())
    flags = ["-shared", "-nostdlib", "-fno-math-errno", f"-I{FIRMWARE / 'kernels' / 'portable'}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "check.c").write_text('#include "curves.h"\n' + "".join(counters))
        host_toolchain().run([*flags, "check.c", "-o", "check.so"], Path(folder))
        library = ctypes.CDLL(str(Path(folder, "check.so")))
        return {name: library[f"{name}_differences"](step) for name in DOMAINS}


def half_place(value: float) -> float:
    """Of a float, in units of 2^-32."""
    return 2.0 ** (math.frexp(value)[1] + 7)


def stretch(index: int) -> str:
    """An entry of the table in soft_float_guess.h."""
    ends = (index + 1e-9) / 128, (index + 1 - 1e-9) / 128
    r, far, unit = sum(ends) / 2, max(ends, key=abs), 2 if index >= 0 else 1
    middle = round(2**32 * sum(r**n / math.factorial(n) for n in range(1, 8)))
    rest = math.expm1(far) - far
    factor = rest / far**2
    # The roundings of r squared, of the series' last sum and those before, and of their product; and the guess's own.
    error = half_place(far**2) * factor + (half_place(factor) + 64 * abs(far)) * far**2 + half_place(rest)
    error += 2 * half_place(far) * (abs(far) < 2**-5) + 2 * (index == 0)  # so small an r may be a place off
    least, most = sorted(half_place(math.expm1(end)) for end in ends)
    spread = math.ceil((error + (most - least * (index not in (-1, 0))) / 2 + OWN_ERROR) / unit)
    place = round((least + most) / unit / 2) * 2
    limits = (
        max(int(half_place(far)), 1),
        place,
        128 - place // 2 + spread + OWN_SHORTFALL // unit,
        2 * spread,
    )
    return f"{{0x{middle % 2**32:08X}, 0x{bytes(limits[::-1]).hex().upper()}}},"


def print_table() -> None:
    for first in range(-44, 44, 4):
        print("   ", *map(stretch, range(first, first + 4)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", type=int, default=1, help="try only every so many")
    parser.add_argument("--table", action="store_true", help="print the table of the exponential instead")
    if (given := parser.parse_args()).table:
        print_table()
        return
    counts = differences(given.step)
    for name, count in counts.items():
        print(f"{name:16}{count:,} differ")
    sys.exit(any(counts.values()))


if __name__ == "__main__":
    main()
