"""Runs firmware on its samples, and holds every answer against the reference."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from cyclebook.board.schema import Board
from cyclebook.compiler.program import Program
from cyclebook.errors import ToolFault, WrongOutput
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.tensor import Array, Tensor, value_of
from cyclebook.study.job import Job
from cyclebook.study.samples import Sample, sample_bytes
from cyclebook.target.harness import Harness, Measurement, Span

SETTLING_INSTRUCTIONS = 1_000_000


@dataclass(frozen=True)
class Measured:
    inferences: list[Span]
    layers: list[Span]
    stack_bytes: int
    arena_used_bytes: int
    outputs: list[Array]
    could_fail: bool  # some value that was checked depends on the input


def measure(
    harness: Harness, program: Program, job: Job, repeats: int, on_sample: Callable[[int], None]
) -> Measured:
    """The two probes check every layer. The first also warms the caches, and the second times the layers."""
    check = _Checker(harness, program, job)
    check.reset()
    settling = settling_rounds(program.board, program.instructions)
    cold, *_, warm = (
        check.layers(probe, "a made-up input") for probe in (*job.probes[:1] * settling, *job.probes)
    )
    # With state, an input cannot be run twice in a row, so the whole sequence is repeated instead.
    rounds, each = (repeats, 1) if program.reset else (1, repeats)
    runs, answers = [], []
    for _ in range(rounds):
        check.reset()
        for number in range(len(job.samples)):
            on_sample(number)
            if number in job.resets:
                check.reset()
            run, answer = check.whole(number, each)
            runs.append(run)
            answers.append(answer)
    inferences = [span for run in runs for span in run.spans]
    check_counted([*inferences, *warm.spans])
    moved = [span.crc for span in cold.spans] != [span.crc for span in warm.spans]
    timed = warm
    if isinstance(
        program.graph, ClassicalGraph
    ):  # a probe may be a near tie, which costs many times the usual
        timed = check.layers(job.samples[median_sample(runs) % len(job.samples)], "the median sample")
    return Measured(
        inferences=inferences,
        layers=timed.spans,
        stack_bytes=max(run.stack_bytes for run in runs),
        arena_used_bytes=program.plan.state_bytes + max(cold.arena_bytes, warm.arena_bytes),
        outputs=[
            np.stack(column) for column in zip(*answers[job.unreported : len(job.samples)], strict=True)
        ],
        could_fail=moved or len({span.crc for span in inferences}) > 1,
    )


def settling_rounds(board: Board, instructions: int) -> int:
    """A cache that replaces at random takes a few rounds to settle, which shows in a small model."""
    return min(SETTLING_INSTRUCTIONS // max(instructions, 1), 2) * (board.core == "m7")


def median_span(spans: list[Span]) -> Span:
    return sorted(spans, key=lambda span: span.cycles)[len(spans) // 2]


def median_sample(runs: list[Measurement]) -> int:
    """Which run holds the median inference."""
    median = median_span([span for run in runs for span in run.spans])
    return next(number for number, run in enumerate(runs) if median in run.spans)


def check_counted(spans: list[Span]) -> None:
    if min(span.cycles for span in spans) <= 0:
        raise ToolFault("The cycle counter stood still while the model ran, so there is no result.")


def split_outputs(received: bytes, tensors: list[Tensor]) -> list[Array]:
    outputs = []
    for tensor in tensors:
        outputs.append(np.frombuffer(received, tensor.dtype, tensor.size).reshape(tensor.sample_shape))
        received = received[tensor.nbytes :]
    return outputs


def _comparable(arrays: list[Array]) -> bytes:
    """The NaN of an invalid operation has its sign set on an x86 and clear on an Arm, so all NaNs are one."""
    return sample_bytes(
        [np.where(np.isnan(a), a.dtype.type("nan"), a) if a.dtype.kind == "f" else a for a in arrays]
    )


def _differs(span: Span, expected: Array) -> bool:
    """A CRC cannot tell one NaN from another, so a layer that has any is left to the check of the outputs."""
    return span.crc != zlib.crc32(expected.tobytes()) and not np.isnan(expected).any()


class _Checker:
    """Runs the firmware and the reference in step."""

    def __init__(self, harness: Harness, program: Program, job: Job) -> None:
        self.harness, self.job, self.program = harness, job, program

    def reset(self) -> None:
        self.job.reference.reset()
        if self.program.reset:
            self.harness.reset()

    def layers(self, sample: Sample, which: str) -> Measurement:
        values, run = self.job.reference.run(sample), self.harness.run_layers(sample_bytes(sample))
        for step, span in zip(self.program.steps, run.spans, strict=True):
            if step.result and _differs(span, value_of(step.result, values)):
                writers = (each for each in self.program.steps if each.target is step.result)
                names = " or ".join(f"layer {s.index}, '{s.layer.name}' ({s.layer.op})" for s in writers)
                raise WrongOutput(
                    f"{self.program.graph.name} gave a wrong output on {which}. The first layer that differs "
                    f"from the reference is {names}."
                )
        return run

    def whole(self, number: int, repeats: int) -> tuple[Measurement, list[Array]]:
        sample, tensors = self.job.samples[number], self.program.outputs
        values = self.job.reference.run(sample)
        run, received = self.harness.run_whole(sample_bytes(sample), repeats), self.harness.read_outputs()
        outputs, expected = split_outputs(received, tensors), [value_of(each, values) for each in tensors]
        repeats_agree = {span.crc for span in run.spans} == {zlib.crc32(received)}
        if not repeats_agree or _comparable(outputs) != _comparable(expected):
            self._find_the_layer(number)
        return run, outputs

    def _find_the_layer(self, number: int) -> NoReturn:
        self.reset()
        first = max((each for each in self.job.resets if each <= number), default=0)
        for earlier in range(first if self.program.reset else number, number + 1):
            self.layers(self.job.samples[earlier], f"sample {earlier}")
        name = self.program.graph.name
        raise WrongOutput(
            f"{name} gave a wrong output on sample {number}, though each layer is right on its own."
        )
