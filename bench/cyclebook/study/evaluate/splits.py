"""Keeps subjects apart: splitting by them, and finding those, and the rows, that two sets share."""

import warnings
from collections import Counter
from collections.abc import Collection
from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from cyclebook.errors import BadInput
from cyclebook.model.tensor import Array
from cyclebook.results.evaluation import Leak
from cyclebook.study.evaluate.csv_file import Reading
from cyclebook.study.evaluate.data import Data, Dataset, read_data
from cyclebook.study.evaluate.labels import by_key, key_of, listed

Part = float | Collection[object]

FOLDS = 5


class Splits(NamedTuple):
    train: Dataset
    validation: Dataset
    test: Dataset


def split_by_subject(
    data: Data,
    validation: Part = 0.2,
    test: Part = 0.2,
    *,
    seed: int = 0,
    label_column: str = "label",
    subject_column: str = "subject",
    decimal: str | None = None,
) -> Splits:
    """Three sets with no subject in common. A part is a share of the subjects, or the subjects themselves."""
    whole = read_data(data, reading=Reading(label_column, subject_column, decimal))
    if whole.subject is None:
        raise BadInput(
            f"{whole.name} names no subjects. Name their column with subject_column, or add a subject array."
        )
    names, codes = by_key(whole.subject)
    keys = [key_of(name) for name in names]
    parts = {"validation": validation, "test": test}
    held = {role: _named(part, keys, whole) for role, part in parts.items() if isinstance(part, Collection)}
    taken = [number for numbers in held.values() for number in numbers]
    if len(set(taken)) < len(taken):
        raise BadInput("A subject is named for both validation and test. Keep them apart.")
    rest = [
        int(number) for number in np.random.default_rng(seed).permutation(len(names)) if number not in taken
    ]
    for role in sorted(parts.keys() - held.keys()):
        if not isinstance(share := parts[role], Real) or not 0 < float(share) < 1:
            raise BadInput(
                f"The {role} part is a share between 0 and 1 or a list of subjects, not {share!r}."
            )
        count = max(round(float(share) * len(names)), 1)
        held[role], rest = rest[:count], rest[count:]
    if not (rest and all(held.values())):
        raise BadInput(
            f"{whole.name} has {len(names)} subject(s), too few for three such sets. Hold out fewer."
        )
    return Splits(*(whole[np.isin(codes, each)] for each in (rest, held["validation"], held["test"])))


def _named(subjects: Collection[object], keys: list[str], data: Dataset) -> list[int]:
    subjects = [subjects] if isinstance(subjects, str) else subjects
    if absent := [str(each) for each in subjects if key_of(each) not in keys]:
        raise BadInput(f"{data.name} has no subject {listed(absent)}. It has {listed(keys)}.")
    return sorted({keys.index(key_of(each)) for each in subjects})


def find_leak(
    earlier: Dataset, later: Dataset, rows: tuple[list[int], list[int]]
) -> tuple[Leak | None, Array]:
    """What the two share, and which rows of the earlier set are clear of it. `rows` are their `row_hashes`."""
    subjects, tainted = list[str](), np.zeros(len(earlier), bool)
    if earlier.subject is not None and later.subject is not None:
        (names, codes), theirs = by_key(earlier.subject), set(map(key_of, by_key(later.subject)[0]))
        shared = np.array([key_of(name) in theirs for name in names])
        subjects, tainted = [name for name, both in zip(names, shared, strict=True) if both], shared[codes]
    counts = Counter(rows[1])
    copies = np.array([counts.get(row, 0) for row in rows[0]])
    # A row that the later set itself repeats, as silence would be, tells nothing about that set.
    tainted |= copies == 1
    if not (subjects or copies.any()):
        return None, ~tainted
    leak = Leak(
        earlier=earlier.name,
        later=later.name,
        subjects=subjects,
        rows=int((copies > 0).sum()),
        left_out=int(tainted.sum()),
    )
    return leak, ~tainted


def row_hashes(data: Dataset, columns: list[int] | None) -> list[int]:
    """Of the values as float32, so that a row is known again in another file's format."""
    x, hashes = data.x.reshape(len(data), -1), list[int]()
    with np.errstate(over="ignore"):
        for first in range(0, len(x), 1024):
            block = x[first : first + 1024, columns or slice(None)].astype(np.float32) + np.float32(0)
            hashes.extend(hash(row.tobytes()) for row in block)
    return hashes


def has_subjects(data: Dataset) -> bool:
    """Whether it has several."""
    return data.subject is not None and len(by_key(data.subject)[0]) > 1


def folds_of(data: Dataset, classes: Array | None) -> list[tuple[Array, Array]]:
    """The rows to fit on and those to hold out. Without subjects, neighbours stay together, as they may overlap."""
    if len(data) < 2 * FOLDS:
        raise BadInput(f"{data.name} has {len(data)} rows, too few to fit on. Give at least {2 * FOLDS}.")
    if data.subject is not None and has_subjects(data):
        names, codes = by_key(data.subject)
        return list(GroupKFold(min(FOLDS, len(names))).split(codes, groups=codes))
    if classes is None or np.unique(classes, return_counts=True)[1].max() < FOLDS:
        return list(KFold(FOLDS).split(data.y))
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer rows than there are folds
        return list(StratifiedKFold(FOLDS).split(classes, classes))
