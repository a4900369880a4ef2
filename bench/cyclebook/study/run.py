"""Builds models, runs them on a target, checks their answers and records what they cost."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cyclebook.board.catalog import BoardLike, Settings, load_board
from cyclebook.board.schema import Board
from cyclebook.compiler.program import Program
from cyclebook.energy.budget import Duty
from cyclebook.errors import BadInput, WrongOutput
from cyclebook.model.files import Model, Models, load_model, model_paths
from cyclebook.model.interface import Interface
from cyclebook.results.base import Results
from cyclebook.results.records import RunResult
from cyclebook.study.compile import compile_to_fit, goal_for, options_for
from cyclebook.study.desk import Desk
from cyclebook.study.energy import power_budget
from cyclebook.study.job import Given, given_samples, make_job
from cyclebook.study.measure import Measured, measure
from cyclebook.study.own_code import CodeJob, make_code_job, make_code_record, measure_code
from cyclebook.study.record import make_record
from cyclebook.study.samples import Inputs, Sample, sample_bytes
from cyclebook.study.streams import stream_cost
from cyclebook.target.harness import Harness, Target
from cyclebook.target.open import check_target_name, open_target
from cyclebook.toolchain.compilers import Toolchain, toolchain_for
from cyclebook.toolchain.firmware import Firmware, build_firmware
from cyclebook.toolchain.layout import MOST_REPEATS, DoesNotFit
from cyclebook.toolchain.manifest import is_code, read_code
from cyclebook.toolchain.own_code import build_code

if TYPE_CHECKING:
    from cyclebook.study.on_board import Station

Progress = Callable[[str], None]
BOARD_REPEATS = 5  # a chip's count varies a little, and an emulator's does not


class Bench:
    """A target that stays open from one model to the next. Use it in a `with` statement."""

    def __init__(
        self,
        on: str = "renode",
        *,
        renode: str | Path | None = None,
        desk: Desk | None = None,
        progress: Progress = lambda _: None,
    ) -> None:
        check_target_name(on)
        self._desk = desk or Desk()
        if on != "board" and self._desk != Desk():
            raise BadInput("A probe, a port, a meter or a marker needs a real board. Add --on board.")
        self._on, self._renode, self._progress = on, renode, progress
        self._target: Target | None = None
        self._station: Station | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        opened, self._target, self._station = self._target or self._station, None, None
        if opened:
            opened.close()

    def run(
        self,
        model: Model,
        board: BoardLike,
        *,
        inputs: Inputs | None = None,
        expected: Inputs | None = None,
        repeats: int | None = None,
        toolchain: str = "zig",
        settings: Settings | None = None,
        duty: Duty | None = None,
        optimize: str = "speed",
        class_only: bool = False,
        features: str = "float32",
        stream: int | None = None,
        sample_rate: float | None = None,
    ) -> RunResult:
        """Measures one model. Without `inputs`, it makes some up. With `duty`, it adds a power budget.

        `stream` is a hop, and `sample_rate` how many steps of the input arrive each second.
        `model` may be a folder of the user's own code, and `expected` the outputs that it must give.
        """
        if repeats is None:
            repeats = BOARD_REPEATS if self._on == "board" else 1
        if duty and duty.idle_mw is None and not self._desk.meter:
            raise BadInput("With no meter, --rate needs the power between inferences. Add --idle-mw.")
        if not 1 <= repeats <= MOST_REPEATS:
            raise BadInput(f"Repeats must be from 1 to {MOST_REPEATS}, not {repeats}.")
        if sample_rate is not None and not (stream and sample_rate > 0):
            raise BadInput("--sample-rate must be above zero, and goes with --stream.")
        interface = Interface(class_only, features)
        if isinstance(model, str | Path) and is_code(model):
            if option := interface.option if stream is None else "--stream":
                raise BadInput(f"{option} works on a model's graph, which your own code does not have.")
            board = load_board(board, settings)
            job = make_code_job(read_code(model), inputs, expected)
            result = self._measure_code(
                job, board, toolchain_for(board, toolchain), goal_for(optimize), repeats
            )
            return _with_budget(result, duty) if duty else result
        if expected is not None:
            raise BadInput("--expected is for your own code. A model is checked against its own file.")
        board, graph = load_board(board, settings), load_model(model, interface)
        compiler, options = toolchain_for(board, toolchain), options_for(graph, optimize, stream)
        program = compile_to_fit(graph, board, options, lambda each: build_firmware(each, compiler))
        result = self.measure(
            program, compiler, None if inputs is None else given_samples(program, inputs), repeats
        )
        if program.stream:
            try:
                whole = self.measure(
                    compile_to_fit(graph, board, replace(options, streaming=None)), compiler
                ).cycles
            except DoesNotFit:
                whole = None
            result = result.model_copy(update={"stream": stream_cost(program, result, whole, sample_rate)})
        return _with_budget(result, duty) if duty else result

    def measure(
        self, program: Program, compiler: Toolchain, given: Given | None = None, repeats: int = 1
    ) -> RunResult:
        """Builds, runs and checks a model that has been compiled."""
        graph = program.graph
        self._progress(f"Building {graph.name}")
        with ThreadPoolExecutor(1) as pool:
            building = pool.submit(build_firmware, program, compiler)
            self._open(program.board)
            job = make_job(program, given)
            firmware = building.result()

        def measure_on(harness: Harness) -> Measured:
            return measure(harness, program, job, repeats, self._on_sample(graph.name, job.samples))

        def record(harness: Harness, measured: Measured) -> RunResult:
            return make_record(harness, self._on, measured, program, job)

        return self._run(firmware, job.samples[0], measure_on, record)

    def _measure_code(
        self, job: CodeJob, board: Board, compiler: Toolchain, goal: str, repeats: int
    ) -> RunResult:
        self._progress(f"Building {job.code.name}")
        firmware, on_sample = (
            build_code(job.code, board, compiler, goal),
            self._on_sample(job.code.name, job.samples),
        )
        self._open(board)
        return self._run(
            firmware,
            job.samples[0],
            lambda harness: measure_code(harness, job, repeats, on_sample),
            lambda harness, measured: make_code_record(harness, self._on, measured, job, goal),
        )

    def _on_sample(self, name: str, samples: list[Sample]) -> Callable[[int], None]:
        return lambda number: self._progress(f"Timing {name}: sample {number + 1} of {len(samples)}")

    def _run(
        self,
        firmware: Firmware,
        first: Sample,
        measure_on: Callable[[Harness], Measured],
        record: Callable[[Harness, Measured], RunResult],
    ) -> RunResult:
        self._progress(f"Running {firmware.subject.name}")
        try:
            if self._station:
                result = self._station.run(firmware, sample_bytes(first), measure_on, record)
            else:
                assert self._target
                harness = Harness(self._target, firmware)
                result = record(harness, measure_on(harness))
        except WrongOutput:
            raise
        except BaseException:
            self.close()  # it may be in any state, so the next model gets a fresh one
            raise
        return result

    def _open(self, board: Board) -> None:
        if self._on != "board":
            self._target = self._target or open_target(self._on, self._renode, self._progress)
            return
        from cyclebook.study.on_board import Station, check_desk

        check_desk(self._desk, board)
        self._station = self._station or Station(self._desk, self._progress)


def _with_budget(result: RunResult, duty: Duty) -> RunResult:
    energies = result.energy_uj, result.energy_low_uj, result.energy_high_uj
    budget = power_budget(duty, energies, result.latency_us, result.meter.idle_mw if result.meter else 0)
    return result.model_copy(update={"power_budget": budget})


def run(
    models: Models,
    board: BoardLike,
    *,
    on: str = "renode",
    renode: str | Path | None = None,
    desk: Desk | None = None,
    **options: Any,
) -> Results[RunResult]:
    """Measures one model or several on a board: a result for each, in order. `options` are those of `Bench.run`."""
    with Bench(on, renode=renode, desk=desk) as bench:
        return Results(bench.run(path, board, **options) for path in model_paths(models))
