"""Links a compiled model with the harness and a board's bring-up into the one ELF that every target runs."""

import hashlib
import io
import re
import shutil
import struct
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from cyclebook.board.schema import Board
from cyclebook.compiler.emit import emit_library
from cyclebook.compiler.hot_code import ENTRY_BYTES
from cyclebook.compiler.program import Program
from cyclebook.compiler.render import render
from cyclebook.compiler.source import CODE_COPY
from cyclebook.errors import BadInput
from cyclebook.paths import FIRMWARE, cache_folder
from cyclebook.toolchain.cache import cached, content_key
from cyclebook.toolchain.compilers import Refused, Toolchain, write_files
from cyclebook.toolchain.layout import SMALLER, Layout, does_not_fit, plan_layout, subject_of
from cyclebook.toolchain.subject import Part, Subject

HARNESS_FLAGS = ("-ffreestanding", "-fno-builtin", "-I.")


@dataclass(frozen=True, eq=False)
class Firmware:
    subject: Subject
    layout: Layout
    toolchain: Toolchain
    elf: Path
    build_id: int
    image: bytes  # the flash, from its first address
    symbols: Mapping[str, range]
    sections: Mapping[str, range]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.image).hexdigest()

    def section_bytes(self, *names: str) -> int:
        return sum(len(self.sections.get(name, ())) for name in names)

    @property
    def model_flash_bytes(self) -> int:
        return self.section_bytes(".model_code", ".model_weights", ".model_data")

    @property
    def model_static_ram_bytes(self) -> int:
        """The arena or the user's variables, and whatever is copied to RAM."""
        copied = [f".model_{part}" for part in ("code", "weights") if getattr(self.layout, part) != "flash"]
        return self.section_bytes(".model_arena", ".model_data", *copied)

    @property
    def harness_flash_bytes(self) -> int:
        return self.section_bytes(".vectors", ".harness", ".harness_data")

    @property
    def harness_ram_bytes(self) -> int:
        return self.section_bytes(".saved_input", ".harness_data", ".harness_bss")

    def read_code(self, address: int, size: int) -> bytes:
        """What the core finds at an address, in flash or in the RAM that the model's code is copied to."""
        for copy, source in self._staged_code.items():
            if address in copy:
                return self._read_linked(source + address - copy.start, size)
        return self._read_linked(address, size)

    @cached_property
    def _staged_code(self) -> dict[range, int]:
        """From each cb_code_copy of stage_code.h. An exported model in a user's code has them too."""
        records = (extent for name, extent in self.symbols.items() if name.endswith(CODE_COPY))
        copies = (struct.unpack("<3I", self._read_linked(extent.start, 12)) for extent in records)
        return {range(to + ENTRY_BYTES, to + ENTRY_BYTES + size): code & ~1 for to, code, size in copies}

    def _read_linked(self, address: int, size: int) -> bytes:
        for part in ("code", "weights"):
            if address in (section := self.sections.get(f".model_{part}", range(0))):
                address += self.symbols[f"model_{part}_source"].start - section.start
                break
        offset = address - self.subject.board.flash.start
        return (self.image[offset : offset + size] if offset >= 0 else b"").ljust(size, b"\xff")

    def names_at(self, address: int) -> list[str]:
        return [name for name, extent in self.symbols.items() if address in extent]

    def part_at(self, address: int) -> Part | None:
        """The layer whose function, or one of whose routines, holds an address."""
        names, parts = self.names_at(address), self.subject.parts
        return next((p for p in parts if p.function and any(n.startswith(p.function) for n in names)), None)


def build_firmware(program: Program, toolchain: Toolchain) -> Firmware:
    subject, layout, harness = subject_of(program), plan_layout(program), harness_files(program.board)
    files = {f"library/{name}": text for name, text in emit_library(program).items()}
    values = {"program": program, "subject": subject, "board": program.board, "layout": layout}
    files["link.ld"] = render("link.ld", values)

    def tables(build_id: int) -> str:
        return render("harness_model.c", values | {"build_id": build_id})

    key = content_key(files_key(toolchain, harness | files), tables(0))
    build_id = int(key[:16], 16)
    files["harness_model.c"] = tables(build_id)
    elf = cached(key, ".elf", lambda folder: _build(folder, toolchain, harness, files))
    firmware = Firmware(subject, layout, toolchain, elf, build_id, *read_elf(elf, program.board.flash.start))
    check_fit(firmware)
    return firmware


def harness_files(board: Board) -> dict[str, str]:
    if not (board.folder / "board.c").is_file():
        raise BadInput(f"{board.folder} has no board.c. docs/own-board.md shows how to write one.")
    paths = sorted((FIRMWARE / "harness").glob("*.[ch]")) + sorted(board.folder.glob("*.[ch]"))
    files = {path.name: path.read_text(encoding="utf-8-sig", errors="replace") for path in paths}
    return files | {"board_config.h": render("board_config.h", {"board": board})}


def files_key(toolchain: Toolchain, files: Mapping[str, str]) -> str:
    flags = *toolchain.flags, *toolchain.link_flags, *HARNESS_FLAGS
    return content_key(toolchain.version, *flags, *files, *files.values())


def compile_harness(folder: Path, toolchain: Toolchain, harness: Mapping[str, str]) -> list[str]:
    """Leaves its files and its objects in the folder. The linker script knows the objects by their names."""
    write_files(folder, harness)
    key = files_key(toolchain, harness)

    def compile_one(source: str) -> str:
        output = f"harness_{Path(source).stem}.o"

        def compile_once(_: Path) -> Path:
            toolchain.run([*HARNESS_FLAGS, "-c", f"./{source}", "-o", output], folder)
            return folder / output

        shutil.copyfile(cached(content_key(key, source), ".o", compile_once), folder / output)
        return output

    with ThreadPoolExecutor() as pool:
        return list(pool.map(compile_one, (source for source in harness if source.endswith(".c"))))


def link(folder: Path, toolchain: Toolchain, inputs: Sequence[str]) -> Path:
    arguments = ["-Wl,--gc-sections", "-T", "link.ld", *inputs, *toolchain.link_flags, "-o", "out.elf"]
    try:
        toolchain.run(arguments, folder)
    except Refused as refusal:
        if not re.search(f"error: (cannot open )?{re.escape(str(cache_folder() / 'zig'))}", refusal.words):
            raise
        # zig's run-time library is damaged. Without its index, zig builds it again.
        shutil.rmtree(cache_folder() / "zig/h", ignore_errors=True)
        toolchain.run(arguments, folder)
    return folder / "out.elf"


def _build(folder: Path, toolchain: Toolchain, harness: dict[str, str], files: dict[str, str]) -> Path:
    write_files(folder, files)
    harness_objects = compile_harness(folder, toolchain, harness)

    def compile_model(index: int, source: str) -> str:
        is_table = source == "harness_model.c"
        output = "harness_model.o" if is_table else f"model{index}.o"
        toolchain.run([*(HARNESS_FLAGS if is_table else ()), "-c", source, "-o", output], folder)
        return output

    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(compile_model, *item) for item in enumerate(files) if item[1].endswith((".c", ".S"))
        ]
    return link(folder, toolchain, [*(job.result() for job in jobs), *harness_objects])


def read_elf(path: Path, flash_start: int) -> tuple[bytes, dict[str, range], dict[str, range]]:
    elf = ELFFile(io.BytesIO(path.read_bytes()))
    image = bytearray()
    for segment in sorted(elf.iter_segments("PT_LOAD"), key=lambda segment: segment["p_paddr"]):
        if segment["p_filesz"] and segment["p_paddr"] >= flash_start:
            image += b"\xff" * (segment["p_paddr"] - flash_start - len(image)) + segment.data()
    table = elf.get_section_by_name(".symtab")
    assert isinstance(table, SymbolTableSection)
    named = (symbol for symbol in table.iter_symbols() if not symbol.name.startswith("$"))
    symbols = {s.name: range(s["st_value"] & ~1, (s["st_value"] & ~1) + s["st_size"]) for s in named}
    placed = (section for section in elf.iter_sections() if section["sh_flags"] & 2)  # SHF_ALLOC
    sections = {s.name: range(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for s in placed}
    return bytes(image), symbols, sections


def check_fit(firmware: Firmware) -> None:
    """The plan had only estimates of the code's size; now the sizes are known."""
    board, layout = firmware.subject.board, firmware.layout
    homes = {
        ".model_code": layout.code,
        ".model_weights": layout.weights,
        ".stack": layout.stack,
        ".model_arena": layout.arena,
        ".model_data": layout.arena,
        ".saved_input": layout.saved_input or layout.harness,
        ".harness_bss": layout.harness,
    }
    needs = [("flash", len(firmware.image))]
    needs += [
        (home, firmware.sections[name].stop - board.memories[home].start)
        for name, home in homes.items()
        if firmware.section_bytes(name)
    ]
    for name, needed in needs:
        if needed > (size := board.memories[name].size):
            raise does_not_fit(firmware.subject, f"{needed:,} bytes, with the harness", name, size, SMALLER)
