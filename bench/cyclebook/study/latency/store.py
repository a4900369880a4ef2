"""Where latency tables are kept, which one a board gets, and whether it still holds."""

import json
import warnings
from functools import cache
from importlib import metadata
from pathlib import Path

from pydantic import ValidationError

from cyclebook.board.catalog import BoardLike, Settings, bundled_boards, load_board
from cyclebook.board.schema import Board
from cyclebook.errors import BadInput, ToolFault
from cyclebook.paths import BOARDS, FIRMWARE, PACKAGE, cache_folder
from cyclebook.study.latency.borrowing import Borrowing
from cyclebook.study.latency.table import LatencyTable, TableFile
from cyclebook.toolchain.cache import content_key
from cyclebook.writing import replacing

FILE_NAME = "latency.json"
REMEDY = "`cyclebook table`, with the same --board and --set, measures one."
TERMS = (
    *("by_kernel", "calls", "code", "loops", "zeros", "by_shape", "outline", "weighted"),
    *("caches", "counts", "footprint/functions"),
)
# All that decides a network's cycles, and what the table's terms mean. Trees have no part in it.
SOURCES = (
    *((PACKAGE, pattern) for pattern in ("compiler/**/*.py", "model/operators/*.py", "timing/**/*.py")),
    *((PACKAGE, f"study/latency/{name}.py") for name in TERMS),
    *((PACKAGE, f"model/{name}.py") for name in ("call", "fixed_point", "window")),
    *((PACKAGE, f"toolchain/{name}.py") for name in ("compilers", "layout")),
    *(
        (FIRMWARE, pattern)
        for pattern in ("kernels/*/*.h", "templates/*.c.*", "templates/*.S.*", "templates/*.ld.*")
    ),
)


def latency_table(board: BoardLike, settings: Settings | None = None) -> LatencyTable:
    """The board's table, which prices a described network or a choice of layers. It warns if it may not hold."""
    table = table_for(load_board(board, settings))
    for doubt in table.doubts:
        warnings.warn(doubt, stacklevel=2)
    return table


def table_for(board: Board) -> LatencyTable:
    """The user's own measurement comes first, then the board's. Failing those, another's is borrowed."""
    doubts, setup = list[str](), setup_of(board)
    for path in (cached_path(board), board.folder / FILE_NAME):
        file = _read(path)
        if file and file.about.setup == setup and file.about.fingerprint == fingerprint():
            return LatencyTable(board, file, tuple(doubts))
        if path.exists() and not path.is_relative_to(BOARDS) and (not file or file.about.setup == setup):
            doubts.append(f"{path} is damaged or was measured with other kernels, and is not used. {REMEDY}")
    lender, file = _nearest(board)
    if file.about.fingerprint != fingerprint():
        doubts.append(
            f"The latency table is stale: the kernels or the timing model have changed since. {REMEDY}"
        )
    if file.about.setup == setup:
        return LatencyTable(board, file, tuple(doubts))
    borrowing = Borrowing.between(lender, board)
    doubts.append(
        f"No latency table was measured for {board.name} as it is set up here, so {file.about.board}'s is "
        f"borrowed, with its waits adjusted. {borrowing.error} {REMEDY}"
    )
    return LatencyTable(board, file, tuple(doubts), borrowing)


def cached_path(board: Board) -> Path:
    return cache_folder() / "tables" / f"{setup_of(board)}.json"


def check_replaceable(path: Path) -> None:
    """Before minutes are spent on what could not be saved, or would take another file's place."""
    if (
        path.is_file()
        and path.name != FILE_NAME
        and not path.is_relative_to(cache_folder())
        and not _read(path)
    ):
        raise BadInput(f"{path} is not a latency table, and would be lost. Choose another file.")
    with replacing(trial := path.with_name(f".{path.name}.trial")):
        pass
    trial.unlink()


def write_table(file: TableFile, path: Path) -> None:
    """A line for each kind of work, so that a change is easy to read."""

    def lines(value: object, depth: int) -> str:
        if not (isinstance(value, dict) and any(isinstance(each, dict) for each in value.values())):
            return json.dumps(value)
        items = (
            f"{' ' * (depth + 1)}{json.dumps(key)}: {lines(each, depth + 1)}" for key, each in value.items()
        )
        return "{\n" + ",\n".join(items) + f"\n{' ' * depth}}}"

    with replacing(path) as opened:
        opened.write(lines(file.model_dump(mode="json"), 0) + "\n")


def setup_of(board: Board) -> str:
    """A hash of all about a board that changes cycles. Its clock does so only through the wait states."""
    parts = {"core", "fpu", "ram", "cache", "placement", "timing"}
    return content_key(board.model_dump_json(include=parts), f"{board.flash.banks} {board.wait_states}")[:16]


@cache
def fingerprint() -> str:
    files = {
        file.relative_to(root).as_posix(): file for root, pattern in SOURCES for file in root.glob(pattern)
    }
    texts = (files[name].read_text("utf-8") for name in sorted(files) if "tree" not in name)
    return content_key(metadata.version("ziglang"), *texts)[:16]


def _nearest(board: Board) -> tuple[Board, TableFile]:
    def likeness(other: Board) -> tuple[bool, ...]:
        same = setup_of(other) == setup_of(board)
        return same, other.core == board.core, other.chip == board.chip, other.fpu == board.fpu

    measured = (each for each in bundled_boards() if (each.folder / FILE_NAME).exists())
    lender = max(measured, key=likeness, default=board)
    path = lender.folder / FILE_NAME
    if not (file := _read(path)):
        raise ToolFault(f"{path} is missing or damaged. Install Cyclebook again.")
    return lender, file


def _read(path: Path) -> TableFile | None:
    try:
        return TableFile.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
