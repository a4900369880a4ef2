"""Reads a suite file, and multiplies its models, boards and options out into entries."""

import glob
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, ValidationInfo

from cyclebook.board.catalog import load_board
from cyclebook.board.schema import Board
from cyclebook.board.table import Table, describe, read_toml
from cyclebook.errors import BadInput
from cyclebook.model.files import bundled_models, named_network
from cyclebook.results.saved import Key, dotted, spelt
from cyclebook.target.open import check_target_name
from cyclebook.text import printable
from cyclebook.toolchain.compilers import toolchain_for
from cyclebook.toolchain.manifest import model_name

SMALLEST_SUITE = """These two lines make one, and docs/suites.md has the rest:
    models = ["models/*.tflite"]
    boards = ["nucleo_h743"]"""
MOST_ENTRIES = 10_000

T = TypeVar("T")


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _beside_the_suite(path: Path, info: ValidationInfo) -> Path:
    assert isinstance(info.context, Path)
    return info.context / path


OneOrMore = Annotated[list[T], BeforeValidator(_listed), Field(min_length=1)]
File = Annotated[Path, AfterValidator(_beside_the_suite)]
Limit = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


class Options(Table):
    """Keyword arguments of `Bench.run`, a line each. The cache's key and the variant's name follow from them."""

    inputs: File | None = None
    expected: File | None = None
    repeats: int | None = None
    toolchain: str = "zig"
    optimize: str = "speed"
    class_only: bool = False
    features: str = "float32"
    stream: int | None = None
    settings: dict[str, Any] = Field(default={})

    name: str | None = None  # of the variant

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that are not at their default. Settings are left out, since they are applied to the board."""
        return self.model_dump(exclude_defaults=True, exclude={"name", "settings"})

    @property
    def variant(self) -> str:
        chosen = sorted((self.arguments | dict(dotted(self.settings))).items())
        # A file goes by its name alone, so that every checkout calls the variant the same.
        words = (f"{key}={value.name if isinstance(value, Path) else spelt(value)}" for key, value in chosen)
        return printable(self.name or " ".join(words))


class Budget(Table):
    latency_us: Limit | None = None
    peak_sram_bytes: Limit | None = None
    flash_bytes: Limit | None = None
    energy_uj: Limit | None = None


class Group(Table):
    models: OneOrMore[str] | None = None  # the bundled ones
    boards: OneOrMore[str] | None = None
    options: OneOrMore[Options] = Field(default=[Options()])
    budget: Budget = Budget()
    on: str = "renode"


class SuiteFile(Group):
    """The keys at the top are the defaults of each [[bench]], or the only group if there is none."""

    bench: OneOrMore[Group] = Field(default=[Group()])


@dataclass(frozen=True)
class Entry:
    model: Path
    board: Board
    on: str
    options: Options
    budget: dict[str, float]

    @property
    def key(self) -> Key:
        return Key(model_name(self.model), self.board.name, self.options.variant)


def read_suite(path: Path, on: str | None = None) -> list[Entry]:
    """`on` overrides the file's targets."""
    suite, entries = _parse(path), dict[Key, Entry]()
    try:
        for entry in (each for group in suite.bench for each in _entries(suite, group, path.parent, on)):
            if entries.setdefault(entry.key, entry) is not entry:
                raise BadInput(
                    f"{entry.key} is there twice, and the results could not be told apart. "
                    'Remove one, or name it, as in options = { name = "other" }.'
                )
            if len(entries) > MOST_ENTRIES:
                raise BadInput(f"it has over {MOST_ENTRIES:,} entries. Split it into several suites.")
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    return list(entries.values())


def _parse(path: Path) -> SuiteFile:
    try:
        return SuiteFile.model_validate(read_toml(path, "suite", SMALLEST_SUITE), context=path.parent)
    except ValidationError as error:
        raise BadInput(f"{path}: {describe(error)}") from None


def _entries(suite: SuiteFile, own: Group, folder: Path, on: str | None) -> Iterator[Entry]:
    group = suite.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
    budget = suite.budget.model_dump(exclude_none=True) | own.budget.model_dump(exclude_none=True)
    if not group.boards:
        raise BadInput('it names no board. Add a line such as boards = ["nucleo_h743"].')
    if group.on == "board" and not on:
        raise BadInput("a file alone never flashes a board. Ask for that with --on board.")
    check_target_name(on or group.on)
    boards = [
        (load_board(_board(name, folder), dict(dotted(options.settings))), options)
        for name in group.boards
        for options in group.options
    ]
    for board, options in boards:
        toolchain_for(board, options.toolchain)  # a misspelt one is refused before anything runs
    models = [path for pattern in group.models or () for path in _matches(pattern, folder)]
    for model, (board, options) in itertools.product(dict.fromkeys(models) or bundled_models(), boards):
        yield Entry(model, board, on or group.on, options, budget)


def _board(name: str, folder: Path) -> str | Path:
    is_path = "/" in name or (folder / name / "board.toml").exists()
    return folder / name if is_path else name


def _matches(pattern: str, folder: Path) -> list[Path]:
    """A plain path is kept even if it is absent: that entry then fails, and the others run."""
    if not (folder / pattern).exists() and named_network(Path(pattern)):
        return [Path(pattern)]
    if glob.escape(pattern) == pattern or (folder / pattern).exists():
        return [folder / pattern]
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (it may be absolute)
    if not found:
        raise BadInput(
            f"no file matches '{pattern}'. Paths start from the suite's folder, {folder.resolve()}."
        )
    return [folder / name for name in sorted(found)]
