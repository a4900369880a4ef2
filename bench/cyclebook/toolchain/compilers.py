"""The two compilers: clang and lld as zig packs them, and Arm's GCC."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path

from cyclebook.board.schema import Board
from cyclebook.errors import BadInput, ToolFault, need_known
from cyclebook.paths import cache_folder

TIMEOUT_SECONDS = 900
COMMON_FLAGS = (
    *("-O2", "-ffp-contract=off", "-fomit-frame-pointer", "-ffunction-sections", "-fdata-sections"),
    *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"),
)
# By core and FPU: the name of the FPU for GCC, and as a feature for LLVM.
FPUS = {
    ("m4", "single"): ("fpv4-sp-d16", "vfp4d16sp"),
    ("m33", "single"): ("fpv5-sp-d16", "fp_armv8d16sp"),
    ("m7", "single"): ("fpv5-sp-d16", "fp_armv8d16sp"),
    ("m7", "double"): ("fpv5-d16", "fp_armv8d16"),
}


class Refused(ToolFault):
    """The compiler ran, and did not accept what it was given."""

    words = ""  # its own


@dataclass(frozen=True)
class Toolchain:
    version: str
    command: tuple[str, ...]
    flags: tuple[str, ...]
    link_flags: tuple[str, ...] = ()

    @property
    def is_zig(self) -> bool:
        return self.command[-1] == "cc"

    def run(self, arguments: Sequence[str], folder: Path, cwd: Path | None = None) -> str:
        """What it printed."""
        # zig keeps what it builds for all (its run-time library) apart from what it builds for one folder.
        caches = {
            "ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig"),
            "ZIG_LOCAL_CACHE_DIR": str(folder / "zig"),
        }
        try:
            done = subprocess.run(
                [*self.command, *self.flags, *arguments],
                cwd=cwd or folder,
                env=os.environ | caches,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ToolFault(f"{self.version} could not be run: {error}. Try `cyclebook doctor`.") from None
        if done.returncode:
            refusal = Refused(f"{self.version} failed:\n{done.stderr.strip()}")
            refusal.words = done.stderr.strip()
            raise refusal
        return done.stdout


def toolchain_for(board: Board, name: str = "zig") -> Toolchain:
    need_known("toolchain", name, ("zig", "gcc"))
    if board.fpu != "none" and (board.core, board.fpu) not in FPUS:
        raise BadInput(f"{board.name}: no {board.core} core has a {board.fpu}-precision FPU. Correct `fpu`.")
    fpu = FPUS.get((board.core, board.fpu))
    if name == "gcc":
        command, version = find_gcc()
        return Toolchain(
            version, (command,), (*gcc_core_flags(board), *COMMON_FLAGS), ("-nostartfiles", "-lm")
        )
    features = ["+dsp"] * (board.core == "m33") + [f"+{fpu[1]}" if fpu else "-fpregs"]
    target = "thumb-freestanding-eabihf" if fpu else "thumb-freestanding-eabi"
    return _zig("-target", target, f"-mcpu=cortex_{board.core}{''.join(features)}", *COMMON_FLAGS)


def host_toolchain() -> Toolchain:
    return _zig("-O2", "-mcpu=baseline", "-ffp-contract=off", "-fwrapv", "-fPIC")


def gcc_core_flags(board: Board) -> list[str]:
    fpu = FPUS.get((board.core, board.fpu))
    return [
        f"-mcpu=cortex-{board.core}",
        "-mthumb",
        *([f"-mfpu={fpu[0]}", "-mfloat-abi=hard"] if fpu else []),
    ]


@cache
def find_gcc() -> tuple[str, str]:
    """Its path and its version."""
    path = shutil.which("arm-none-eabi-gcc")
    if not path:
        raise ToolFault(
            "arm-none-eabi-gcc is not on the PATH. Install it, or use the default --toolchain zig."
        )
    banner = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=60).stdout
    return path, banner.partition("\n")[0]


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _zig(*flags: str) -> Toolchain:
    package = util.find_spec("ziglang")
    if not package or not package.origin:
        raise ToolFault("The ziglang package is missing. Install Cyclebook again.")
    command = str(Path(package.origin).with_name("zig")), "cc"
    return Toolchain(f"zig {metadata.version('ziglang')}", command, flags)
