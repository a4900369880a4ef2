"""Finds the table of labelled rows in a CSV file."""

import csv
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cyclebook.errors import BadInput, need
from cyclebook.spreadsheet import (
    DELIMITERS,
    LONGEST_PREAMBLE,
    READING,
    cells_of,
    check_decimal,
    decimal_mark,
    top_lines,
)

LARGEST_FILE = 1 << 30
LONGEST_LINE = 8 << 20
SAMPLE_ROWS, SAMPLE_CELLS = 100, 20_000  # that settle the decimal mark
INDEX = re.compile(r"(Unnamed: \d+)?")  # what pandas calls the rows' numbers, which are no feature


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", name.casefold())


@dataclass(frozen=True)
class Reading:
    """How a table is read: the names of its two special columns, and its decimal mark if that is in doubt."""

    label: str = "label"
    subject: str = "subject"
    decimal: str | None = None

    def __post_init__(self) -> None:
        check_decimal(self.decimal)
        need(folded(self.label) and folded(self.subject), "A column's name cannot be empty. Give one.")
        need(
            not (self.needs_subject and folded(self.label) == folded(self.subject)),
            f"'{self.label}' cannot be both the label and the subject. Name two columns.",
        )

    @property
    def needs_subject(self) -> bool:
        """One that was asked for must be there, or a misspelling would hide every leak."""
        return self.subject != Reading.subject

    def role_of(self, column: str) -> str | None:
        return {folded(self.subject): "subject", folded(self.label): "label"}.get(folded(column))


def read_csv(path: Path, reading: Reading) -> tuple[pd.DataFrame, str]:
    """The rows that hold something, indexed by their lines, and the decimal mark."""
    lines = top_lines(path, SAMPLE_ROWS, LONGEST_LINE)
    if path.stat().st_size > LARGEST_FILE:
        raise BadInput(f"{path} is over {LARGEST_FILE >> 30} GB. Save the rows with numpy.savez instead.")
    try:
        number, delimiter, names = _find_header(path, lines, reading)
        roles = list(map(reading.role_of, names))
        rows = (cells_of(line, delimiter) for line in lines[number + 1 :][: 1 + SAMPLE_CELLS // len(names)])
        sample = [cell for row in rows for role, cell in zip(roles, row, strict=False) if role != "subject"]
    except csv.Error as error:
        raise BadInput(f"Cannot read {path} as CSV: {error}. Save it again.") from None
    decimal = reading.decimal or decimal_mark(path, sample, delimiter)
    frame = _rows(path, number, delimiter, decimal, roles).dropna(how="all")
    kept = [n for n, name in enumerate(names) if not INDEX.fullmatch(name)]
    # An unnamed column before the others numbers the rows. Any other must be empty.
    for column in sorted(set(range(kept[0], len(names) + 1)) - set(kept)):
        if (line := frame[column].first_valid_index()) is not None:
            raise _too_wide(path, line)
    return frame[kept].set_axis([names[n] for n in kept], axis=1), decimal


def _find_header(path: Path, lines: list[str], reading: Reading) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:LONGEST_PREAMBLE]):
        for delimiter in DELIMITERS if folded(reading.label) in folded(line) else ():
            if delimiter in line and "label" in map(reading.role_of, names := cells_of(line, delimiter)):
                return number, delimiter, names
    raise BadInput(
        f"{path} has no header with a column named {reading.label}. Name the column of right answers with "
        "--label-column, or give a .npz file with x and y."
    )


def _rows(path: Path, header: int, delimiter: str, decimal: str, roles: list[str | None]) -> pd.DataFrame:
    """With one column more than the header, for a delimiter at the end of a row."""
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame: pd.DataFrame = pd.read_csv(
                path,
                sep=delimiter,
                decimal=decimal,
                skiprows=header + 1,
                names=range(len(roles) + 1),
                dtype={number: str for number, role in enumerate(roles) if role},
                keep_default_na=False,  # None and NA may be labels
                na_values=[""],
                **READING,
            )
    except pd.errors.ParserWarning:
        raise _too_wide(path, header + 2) from None
    except (OSError, ValueError) as error:
        if wide := re.search(r"fields in line (\d+)", str(error)):
            raise _too_wide(path, wide[1]) from None
        raise BadInput(f"Cannot read {path} as CSV: {str(error).strip()}. Save it again.") from None
    return frame.set_axis(frame.index + header + 2)


def _too_wide(path: Path, line: object) -> BadInput:
    return BadInput(
        f"{path}, line {line}: it has a cell with no name in the header. Name that column or remove it. If the "
        "numbers have decimal commas, save the file with semicolons between the cells."
    )
