"""The three sets of rows, each cleared of what it shares with those that are scored after it."""

from dataclasses import dataclass, field

from cyclebook.errors import BadInput
from cyclebook.model.graph import Graph
from cyclebook.results.evaluation import Leak
from cyclebook.results.reading import Warn
from cyclebook.study.evaluate.csv_file import Reading
from cyclebook.study.evaluate.data import Data, Dataset, read_data
from cyclebook.study.evaluate.inputs import check_same_order, columns_for, feature_names
from cyclebook.study.evaluate.splits import find_leak, row_hashes


@dataclass(frozen=True)
class Sets:
    test: Dataset
    validation: Dataset | None = None
    train: Dataset | None = None
    leaks: list[Leak] = field(default_factory=list)

    @property
    def scored(self) -> list[Dataset]:
        return [self.test, self.validation] if self.validation else [self.test]


def read_sets(test: Data, validation: Data | None, train: Data | None, reading: Reading) -> Sets:
    return Sets(
        read_data(test, "the data", reading),
        None if validation is None else read_data(validation, "the validation data", reading),
        None if train is None else read_data(train, "the training data", reading),
    )


def without_leaks(sets: Sets, graphs: list[Graph], needs_validation: bool, warn: Warn) -> Sets:
    """The test set stays whole. Validation rows that all leak are done without, where nothing needs them."""
    if not (sets.validation or sets.train):
        return sets
    if sets.validation and not all(map(feature_names, graphs)):
        check_same_order(sets.test, sets.validation)
    # Rows are known by their features alone, whatever else the files hold.
    names = next(filter(None, map(feature_names, graphs)), sets.train.columns if sets.train else None)
    model = next((graph.name for graph in graphs if feature_names(graph)), "a baseline")
    hashes = {
        each: row_hashes(each, columns_for(each, names, model)) for each in (*sets.scored, sets.train) if each
    }
    leaks: list[Leak] = []

    def cleared(earlier: Dataset, laters: list[Dataset], needed: bool) -> Dataset | None:
        found = [find_leak(earlier, later, (hashes[earlier], hashes[later])) for later in laters]
        clear, own = found[0][1] & found[-1][1], [leak for leak, _ in found if leak]
        if needed and not clear.any():
            raise BadInput(
                f"{' '.join(map(str, own))} That leaves none to fit or choose on. Split the data by "
                "subject, as cyclebook.split_by_subject does."
            )
        for leak in own:
            warn(str(leak))
        leaks.extend(own)
        return earlier if clear.all() else earlier[clear] or None

    validation = sets.validation and cleared(sets.validation, [sets.test], needs_validation)
    train = sets.train and cleared(sets.train, sets.scored, True)
    return Sets(sets.test, validation, train, leaks)
