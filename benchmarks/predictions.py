"""Holds the latency tables to networks that they were not built from, and times a prediction.

python benchmarks/predictions.py [MODEL.tflite ...] [--boards A,B] [--keras N] [--seed N] [--set KEY=VALUE]
python benchmarks/predictions.py [MODEL.tflite ...] --borrowed

The networks are members of each family at drawn sizes, the files given, and N new ones from the Keras converter.
--borrowed scores settings and boards that have no table of their own, on one small member of each family.
"""

import argparse
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import cyclebook
from cyclebook import Network, RunResult
from cyclebook.board.catalog import bundled_boards
from cyclebook.board.schema import Board
from cyclebook.cli.options import settings
from cyclebook.study.latency import store
from cyclebook.study.sweep import sweep

# The least and the most of each family's width and resolution.
SIZES = {
    "ds_cnn": ((0.2, 1.6), (20, 64)),
    "resnet": ((0.4, 1.2), (12, 36)),
    "mobilenet_v1": ((0.1, 0.35), (32, 112)),
    "mobilenet_v2": ((0.1, 0.35), (32, 112)),
    "mobilenet_v3": ((0.2, 0.5), (32, 112)),
    "squeezenet": ((0.1, 0.4), (40, 112)),
    "shufflenet_v2": ((0.2, 0.5), (32, 96)),
    "efficientnet_lite": ((0.1, 0.25), (32, 80)),
    "mcunet": ((0.3, 1.0), (32, 112)),
    "mlp": ((0.1, 2.5), (6, 400)),
    "tcn": ((0.4, 2.0), (24, 200)),
    "recurrent": ((0.3, 2.0), (4, 16)),
    "transformer": ((0.5, 1.5), (8, 40)),
}
EACH = 3
SEEDS = itertools.count(time.time_ns() % (1 << 31))
CACHES_OFF = {"cache.instruction": False, "cache.data": False}
BORROWED = [
    ("nucleo_l4r5", {"flash.banks": 1}),
    ("nucleo_l4r5", {"clock.mhz": 48}),
    ("nucleo_l4r5", {"placement.weights": "sram"}),
    ("nucleo_l4r5", {"placement.code": "sram"}),
    ("nucleo_h743", {"clock.mhz": 200}),
    ("nucleo_h743", {"placement.weights": "axi_sram"}),
    ("nucleo_g0b1", {"clock.mhz": 24}),
    ("nucleo_l4r5", CACHES_OFF),
    ("nucleo_h743", CACHES_OFF),
    ("nucleo_g0b1", {"cache.instruction": False, "cache.prefetch": False}),
]
STAND_INS = "nrf52840_dk", "disco_f746"  # for a user's board, when their own tables are hidden
LIMITS = 0.1, 0.03, 0.05, 0.1
HEADING = """Mean, worst, and the share within 10% (SRAM: 3%; flash: 5%)
| Board | Networks | Cycles | Peak SRAM | Flash | Cycles from shapes | Beyond a margin |
|---|---|---:|---:|---:|---:|---:|"""

Models = list[Network] | list[Path]


class Errors(NamedTuple):
    shares: list[float]  # of cycles, SRAM and flash, and for a described network of cycles from shapes
    is_beyond_margin: bool


def family_members(seed: int, each: int = EACH, reach: float = 1) -> list[Network]:
    """`reach` is how far up each range the sizes go."""
    draw = random.Random(seed)

    def size(least: float, most: float) -> float:
        return draw.uniform(least, least + reach * (most - least))

    return [
        cyclebook.architecture(name, width=round(size(*widths), 2), resolution=round(size(*sizes)))
        for name, (widths, sizes) in SIZES.items()
        for _ in range(each)
    ]


def errors_on(board: Board, models: Models, optimize: str = "speed") -> list[Errors]:
    table, found = store.table_for(board), []
    for model, run in zip(models, sweep(models, board, optimize=optimize), strict=True):
        if not isinstance(run, RunResult):
            continue
        (cost,) = cyclebook.cost_of(model, board, optimize=optimize)
        pairs = {
            key: (getattr(cost, key), getattr(run, key))
            for key in ("cycles", "peak_sram_bytes", "flash_bytes")
        }
        if isinstance(model, Network) and optimize == "speed":
            pairs["from shapes"] = table.cycles(model), run.cycles
        shares = [abs(predicted / measured - 1) for predicted, measured in pairs.values()]
        beyond = (
            abs(cost.peak_sram_bytes - run.peak_sram_bytes) > cost.peak_sram_margin_bytes
            or abs(cost.flash_bytes - run.flash_bytes) > cost.flash_margin_bytes
        )
        found.append(Errors(shares, beyond))
        for (key, (predicted, measured)), share, limit in zip(
            pairs.items(), shares[:3], LIMITS, strict=False
        ):
            if share > limit:
                print(f"  {run.model}: {key} {predicted:,} for {measured:,}")
    return found


def summary(errors: list[float], limit: float) -> str:
    if not errors:
        return ""
    return f"{np.mean(errors):.1%}, {max(errors):.0%}, {np.mean(np.less_equal(errors, limit)):.0%}"


def show(title: str, group: str, found: list[Errors]) -> None:
    columns = ([each.shares[n] for each in found if len(each.shares) > n] for n in range(len(LIMITS)))
    cells = [*map(summary, columns, LIMITS), str(sum(each.is_beyond_margin for each in found))]
    print(f"| {title} | {len(found)} {group} | {' | '.join(cells)} |", flush=True)


def score(board: Board, groups: dict[str, Models], optimize: str) -> None:
    for doubt in store.table_for(board).doubts:
        print(doubt)
    found = {group: errors_on(board, models, optimize) for group, models in groups.items() if models}
    for group, errors in (found | {"all": list(itertools.chain(*found.values()))}).items():
        show(board.name, group, errors)


def score_borrowed(models: Models, folder: Path) -> None:
    for name, changes in BORROWED:
        title = " ".join([name, *(f"{key}={value}" for key, value in changes.items())])
        show(title, "small", errors_on(cyclebook.load_board(name, changes), models))
    lenders = [each for each in bundled_boards() if each.name not in STAND_INS]
    for name in STAND_INS:
        cyclebook.copy_board(name, folder / name)
        with mock.patch.object(store, "bundled_boards", lambda: lenders):
            show(f"{name} as a user's board", "small", errors_on(cyclebook.load_board(folder / name), models))


def seconds(action: Callable[[Network], object], name: str, repeats: int) -> float:
    """The median, each time on a network with new weights."""
    times = []
    for _ in range(repeats):
        network, start = cyclebook.architecture(name, seed=next(SEEDS)), time.perf_counter()
        action(network)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_predictions(board: str) -> None:
    table = cyclebook.latency_table(board)
    print("\n| Network | table.cycles | cost_of | run, fast | run, Renode |\n|---|---:|---:|---:|---:|")
    for name in ("ds_cnn", "resnet", "mobilenet_v2"):
        quick = seconds(table.cycles, name, 51)
        others = [seconds(lambda network: cyclebook.cost_of(network, board), name, 5)]
        others += [
            seconds(lambda n, on=on: cyclebook.run(n, board, on=on), name, 3) for on in ("fast", "renode")
        ]
        cells = " | ".join(f"{each:.2f} s, {each / quick:,.0f}x" for each in others)
        print(f"| {name} | {quick * 1e3:.2f} ms | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--boards", default="nucleo_h743,nucleo_l4r5")
    parser.add_argument("--keras", type=int, default=0)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--optimize", default="speed")
    parser.add_argument("--borrowed", action="store_true")
    parser.add_argument("--set", action="append")
    parser.add_argument("--no-timing", action="store_true")
    arguments = parser.parse_args()
    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.borrowed:
            score_borrowed(family_members(arguments.seed, 1, 0.3) + arguments.models, Path(folder))
            return
        groups = {"family members": family_members(arguments.seed), "files": arguments.models}
        if arguments.keras:
            from exported import export_networks

            groups["new Keras exports"] = export_networks(Path(folder), arguments.keras, arguments.seed)
        for name in filter(None, arguments.boards.split(",")):
            score(cyclebook.load_board(name, settings(arguments.set)), groups, arguments.optimize)
    if not arguments.no_timing:
        time_predictions("nucleo_h743")


if __name__ == "__main__":
    main()
