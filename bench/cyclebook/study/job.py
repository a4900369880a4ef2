"""A model made ready for a board: its program, and the inputs and the reference to check it with."""

from dataclasses import dataclass

import numpy as np

from cyclebook.compiler.program import Program
from cyclebook.model.classical.build import ClassicalGraph
from cyclebook.model.classical.rows import made_up_rows
from cyclebook.study.classical import checked_rows
from cyclebook.study.litert import steps_from_litert
from cyclebook.study.samples import Inputs, Sample, made_up_samples, most_different, read_inputs, user_samples
from cyclebook.study.streams import SlidingReference, hops_of
from cyclebook.toolchain.host import Reference

FRAMES = 8  # made-up samples for a model with state, so that the state is put to use


@dataclass(frozen=True)
class Given:
    """The user's samples. A stream's first few may only fill its first window, and have no output to report."""

    samples: list[Sample]
    unreported: int = 0
    resets: frozenset[int] = frozenset()  # the samples before which the state is reset, as before the first


@dataclass(frozen=True)
class Job:
    reference: Reference
    probes: tuple[Sample, Sample]
    samples: list[Sample]
    unreported: int
    litert_steps: int | None
    made_up_rows: str | None = None  # how, for a classical model that was given none
    resets: frozenset[int] = frozenset()


def given_samples(program: Program, inputs: Inputs) -> Given:
    where, arrays = read_inputs(inputs)
    graph = program.graph
    if isinstance(graph, ClassicalGraph):
        return Given([[row] for row in checked_rows(graph, where, arrays)])
    if program.stream and len(arrays) == 1 and np.prod(arrays[0].shape[1:]) == graph.inputs[0].size:
        hops = hops_of(program, windows := user_samples(graph.name, graph.inputs, where, arrays))
        return Given(hops, len(hops) - len(windows))
    return Given(user_samples(graph.name, program.inputs, where, arrays))


def make_job(program: Program, given: Given | None) -> Job:
    reference = Reference(program.graph)
    if isinstance(program.graph, ClassicalGraph):
        rows, how = made_up_rows(program.graph)
        samples = [[row] for row in rows]
        probes = most_different(reference, samples)
        return Job(reference, probes, given.samples if given else samples, 0, None, None if given else how)
    probes = made_up_samples(reference)
    litert_steps = steps_from_litert(
        reference, given.samples[0] if given and not program.stream else probes[1]
    )
    if program.stream:
        recordings = [hops_of(program, [probe]) for probe in probes]
        # A whole window and a little more, so that every ring turns full circle.
        given = given or Given(recordings[0] + recordings[1][-2:])
        reference, probes = SlidingReference(program.graph), (recordings[0][-1], recordings[1][-1])
    given = given or Given([probes[1], probes[0]] * (FRAMES // 2) if program.reset else [probes[1]])
    return Job(reference, probes, given.samples, given.unreported, litert_steps, resets=given.resets)
