"""How far `cost --board` is from a run's cycles, on the cases of classical.py, to which its prices were not fitted.

    python benchmarks/classical_cost.py [BOARD...]

docs/classical.md has the figures.
"""

import sys
import warnings

import numpy as np

import cyclebook
from classical import CASES, TIMED_ROWS, is_trees, print_header, print_line, split

BOARDS = "nucleo_g0b1", "nucleo_l4r5", "nrf52840_dk", "nucleo_u575", "nucleo_h743", "disco_f746"


def fitted_cases():
    for case, (data, estimator) in CASES.items():
        train, x, labels, _ = split(data)
        yield case, estimator.fit(train, labels), x[:TIMED_ROWS].astype(np.float32)


def main():
    warnings.simplefilter("ignore")  # the trainers'
    cases = list(fitted_cases())
    print_header("Board", "Mean error", "Median", "Mean for trees", "Worst")
    with cyclebook.Bench("fast") as bench:
        for board in sys.argv[1:] or BOARDS:
            errors = {
                case: cyclebook.cost_of(model, board)[0].cycles / bench.run(model, board, inputs=rows).cycles
                - 1
                for case, model, rows in cases
            }
            sizes, worst = np.abs(list(errors.values())), max(errors, key=lambda case: abs(errors[case]))
            of_trees = [abs(errors[case]) for case, model, _ in cases if is_trees(model)]
            figures = (f"{each:.0%}" for each in (sizes.mean(), np.median(sizes), np.mean(of_trees)))
            print_line(board, *figures, f"{errors[worst]:+.0%}, `{worst}`")


if __name__ == "__main__":
    main()
