"""Holds the integer curves of a core with no FPU against the float ones, for every float. It takes two minutes.

python benchmarks/soft_curves.py [--step N]
"""

import argparse
import ctypes
import sys
import tempfile
from pathlib import Path

from cyclebook.paths import FIRMWARE
from cyclebook.toolchain.compilers import host_toolchain

DOMAINS = {"exp": "1", "tanh": "1", "expm1_near_zero": "__builtin_fabsf(x) < 0.3467f", "sqrt": "x >= 0"}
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", type=int, default=1, help="try only every so many")
    counts = differences(parser.parse_args().step)
    for name, count in counts.items():
        print(f"{name:16}{count:,} differ")
    sys.exit(any(counts.values()))


if __name__ == "__main__":
    main()
