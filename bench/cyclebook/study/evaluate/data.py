"""Labelled rows, from a file or from memory."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from cyclebook.errors import BadInput, need, suggest
from cyclebook.model.tensor import Array
from cyclebook.spreadsheet import parse_numbers
from cyclebook.study.evaluate.csv_file import Reading, folded, read_csv
from cyclebook.study.samples import read_named_arrays
from cyclebook.writing import replacing_path

LARGEST_ARRAYS = 4 << 30  # bytes, unpacked


@dataclass(frozen=True, eq=False)
class Dataset:
    """`x` has a row or a window for each sample, `y` its label or value, and `subject` whom it came from.

    For a network of several inputs, `parts` has an array for each, and `x` is the one of that name, or else all
    of them side by side.
    """

    x: Array
    y: Array
    subject: Array | None = None
    name: str = "the data"
    columns: list[str] | None = None
    # Columns that are not all numbers, as they were read. They are a fault only if a model needs them.
    text: dict[int, Array] = field(default_factory=dict, repr=False)
    places: Array | None = field(default=None, repr=False)  # where each row was in the file
    unit: str = field(default="row", repr=False)  # what a place counts
    parts: dict[str, Array] = field(default_factory=dict, repr=False)
    reading: Reading = field(default=Reading(), repr=False)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Array) -> Self:
        places = np.arange(len(self)) if self.places is None else self.places
        subject = None if self.subject is None else self.subject[rows]
        text = {column: cells[rows] for column, cells in self.text.items()}
        parts = {name: array[rows] for name, array in self.parts.items()}
        x, y = self.x[rows], self.y[rows]
        return replace(self, x=x, y=y, subject=subject, text=text, places=places[rows], parts=parts)

    @property
    def is_joined(self) -> bool:
        return bool(self.parts) and "x" not in self.parts

    def refuse(self, row: int, problem: str) -> NoReturn:
        place = row if self.places is None else self.places[row]
        raise BadInput(f"{self.name}, {self.unit} {place}: {problem}")

    @cached_property
    def reach(self) -> float:
        """The largest magnitude in x, or NaN if a value is missing."""
        return float(np.maximum(-float(self.x.min()), float(self.x.max())))

    @cached_property
    def fingerprint(self) -> str:
        """Tells one data set from another, without the time that all of a large one would take."""
        rows = self.x[:: -(-len(self) // 1000)]
        return hashlib.sha256(rows.tobytes() + self.y.tobytes()).hexdigest()[:16]

    def save(self, path: str | Path) -> None:
        """As `numpy.savez` does, or as CSV if the name ends so."""
        path, subject = Path(path), {} if self.subject is None else {"subject": self.subject}
        as_csv = path.suffix.lower() == ".csv"
        if not as_csv and self.text:
            raise BadInput(f"{self.name} has cells that are not numbers. Save it as .csv, which keeps them.")
        if as_csv and self.y.ndim > 1:
            raise BadInput(
                f"{self.name} has several values for each row, and CSV has one label. Save it as .npz."
            )
        with replacing_path(path) as new, new.open("wb") as file:
            if as_csv:
                self._table().to_csv(file, index=False)
            else:
                np.savez(file, **self.parts or {"x": self.x}, y=self.y, **subject)  # type: ignore[arg-type]

    def _table(self) -> pd.DataFrame:
        cells = dict(enumerate(self.x.reshape(len(self), -1).T)) | self.text
        joined = self.parts if self.is_joined else {}
        of_parts = [f"{name}_{n}" for name, array in joined.items() for n in range(array[0].size)]
        frame = pd.DataFrame(cells).set_axis(self.columns or of_parts or [f"x{n}" for n in cells], axis=1)
        subject = {} if self.subject is None else {self.reading.subject: self.subject}
        return frame.assign(**{self.reading.label: self.y}, **subject)


Data = str | Path | Dataset | pd.DataFrame | Mapping[str, Any] | tuple[Any, ...]


def read_data(data: Data, name: str = "the data", reading: Reading | None = None) -> Dataset:
    """A file, a DataFrame with a `label` column, a mapping with `x` and `y`, or (x, y) or (x, y, subject)."""
    reading = reading or Reading()
    if isinstance(data, str | Path):
        return _checked(_from_file(Path(data), reading))
    if isinstance(data, pd.DataFrame):
        return _checked(_from_frame(data, name, replace(reading, decimal="."), np.arange(len(data)), "row"))
    if isinstance(data, Dataset):
        name = data.name if data.name != Dataset.name else name
        return _checked(replace(data, name=name, x=np.asarray(data.x)))
    arrays = dict(zip(("x", "y", "subject"), data, strict=False)) if isinstance(data, tuple) else data
    if not isinstance(arrays, Mapping):
        raise BadInput(
            f"Cannot take {name} from a {type(data).__name__}. Give a path, a DataFrame or (x, y)."
        )
    return _checked(_from_arrays(arrays, name, reading))


def _from_file(path: Path, reading: Reading) -> Dataset:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise BadInput(f"{path} is not CSV. Save its table as CSV, in UTF-8.")
    if path.suffix.lower() in (".npz", ".npy"):
        return _from_arrays(read_named_arrays(path, LARGEST_ARRAYS), str(path), reading)
    frame, decimal = read_csv(path, reading)
    return _from_frame(frame, str(path), replace(reading, decimal=decimal), frame.index.to_numpy(), "line")


def _from_arrays(arrays: Mapping[str, Any], name: str, reading: Reading) -> Dataset:
    rest = dict(arrays)

    def take(*names: str) -> Any:
        """The first of these that is there. All leave the rest, where they could be taken for inputs."""
        keys = [key for each in names for key in rest if folded(key) == folded(each)]
        return next(iter([rest.pop(key) for key in dict.fromkeys(keys)]), None)

    y = take("y", reading.label) if reading.label == Reading.label else take(reading.label, "y")
    subject, x = take(reading.subject, "subject", "subjects"), take("x")
    if y is None or (x is None and not rest):
        raise BadInput(
            f"{name} holds {', '.join(arrays) or 'nothing'}, and needs x and y. "
            "Save it with numpy.savez(file, x=rows, y=labels, subject=subjects)."
        )
    if subject is None and reading.needs_subject:
        raise BadInput(f"{name} has no array named {reading.subject}. {suggest(reading.subject, arrays)}")
    rows = len(np.atleast_1d(y))
    if isinstance(x, list | tuple) and 0 < len(x) != rows and np.shape(x[0])[:1] == (rows,):
        x = {f"x{number}": each for number, each in enumerate(x)}  # several inputs, as Keras takes them
    if x is None or isinstance(x, Mapping):
        return _joined(_parts_among(rest if x is None else x, rows), y, subject, name)
    columns = list(map(str, x.columns)) if isinstance(x, pd.DataFrame) else None
    x, others = np.asarray(x), _parts_among(rest, rows)
    return Dataset(x, y, subject, name, columns, parts=others and {"x": x, **others})


def _parts_among(arrays: Mapping[str, Any], rows: int) -> dict[str, Array]:
    """Those that could be an input."""
    found = {str(key): np.asarray(each) for key, each in arrays.items()}
    return {
        key: a for key, a in found.items() if a.size and a.shape[:1] == (rows,) and a.dtype.kind in "fiub"
    }


def _joined(parts: dict[str, Array], y: Any, subject: Any, name: str) -> Dataset:
    need(parts, f"{name} has no array of numbers with a row for each label. Add one, as x.")
    if len(parts) == 1:
        return Dataset(parts.popitem()[1], y, subject, name)
    x = parts["x"] if "x" in parts else np.hstack([each.reshape(len(each), -1) for each in parts.values()])
    return Dataset(x, y, subject, name, parts=parts)


def _from_frame(frame: pd.DataFrame, name: str, reading: Reading, places: Array, unit: str) -> Dataset:
    columns, decimal = list(map(str, frame.columns)), reading.decimal or "."
    roles = list(map(reading.role_of, columns))
    if roles.count("label") != 1 or roles.count("subject") > 1 or None not in roles:
        raise BadInput(
            f"{name} needs one column named {reading.label}, at most one named {reading.subject}, and the features."
        )
    if reading.needs_subject and "subject" not in roles:
        raise BadInput(
            f"{name} has no column named {reading.subject}. {suggest(reading.subject, columns[:50])}"
        )
    features = frame.iloc[:, [role is None for role in roles]]
    x, text = np.empty(features.shape), {}
    for number, (_, cells) in enumerate(features.items()):
        x[:, number] = parse_numbers(cells, decimal)
        if cells.dtype.kind not in "fiub" and np.isnan(x[:, number]).any():
            text[number] = cells.to_numpy(object)
    y = _numbers_or_text(frame.iloc[:, roles.index("label")], decimal)
    subject = frame.iloc[:, roles.index("subject")].to_numpy() if "subject" in roles else None
    return Dataset(x, y, subject, name, list(map(str, features.columns)), text, places, unit, reading=reading)


def _numbers_or_text(cells: "pd.Series[Any]", decimal: str) -> Array:
    if cells.dtype.kind in "fiub":
        return cells.to_numpy()
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    numbers = parse_numbers(pd.Series(distinct), decimal)
    in_digits = pd.Series(distinct).astype(str).str.contains(r"\d").to_numpy()
    return numbers[codes] if in_digits.all() and not np.isnan(numbers).any() else cells.to_numpy()


def _checked(data: Dataset) -> Dataset:
    if data.x.dtype.kind not in "fiub" or not data.x.ndim:
        raise BadInput(
            f"{data.name}: x holds {data.x.dtype}, and must be an array of numbers, a row a sample."
        )
    if not data.x.size:
        raise BadInput(f"{data.name} has no rows. Give a file with some.")
    subject = None if data.subject is None else _column(data, data.subject, "subject")
    return replace(data, y=_column(data, data.y, "label"), subject=subject)


def _column(data: Dataset, values: Any, role: str) -> Array:
    values = np.asarray(values)
    if values.shape[:1] != (len(data),) or not values.size or (role == "subject" and values.size > len(data)):
        raise BadInput(
            f"{data.name} has {len(data):,} rows in x, but its {role}s have the shape {values.shape}. "
            "Give one for each row."
        )
    values = values.reshape(len(data), -1)
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if values.dtype == object and not missing.any():
        values = np.array(values.tolist())
    if values.dtype.kind not in "fiub":
        values = np.strings.strip(
            np.strings.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)
        )
        missing |= values == ""
    if missing.any():
        data.refuse(int(missing.any(1).argmax()), f"the {role} is missing. Fill it in, or remove the row.")
    if values.dtype.kind == "f" and abs(values).max() < 2**53 and (values == values.round()).all():
        values = values.astype(np.int64)
    return np.asarray(values[:, 0] if values.shape[1] == 1 else values)
