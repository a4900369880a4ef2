"""Cuts a tree into traces: runs of splits that each lead on into their likelier child, with no branch taken.

Which child is likelier depends on the row's class, and the last tree's leaf is a good guess at that. So where the
classes are few and keep to their own paths, each has a lane through the forest. A lane's first trace in a tree, its
spine, follows that class's likeliest path, and repeats the splits that it shares with an earlier lane's.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cyclebook.model.classical.forest import Forest


class Step(NamedTuple):
    split: int
    left: bool  # is the child that follows
    other: int
    repeated: bool = False  # its other way leads to where the split is first written


@dataclass(frozen=True)
class Trace:
    steps: list[Step]
    end: int  # a leaf, or a split that is written elsewhere or kept as a record
    parent: Step | None = None  # that branches here


@dataclass
class Layout:
    spines: list[Trace] = field(default_factory=list)
    others: list[Trace] = field(default_factory=list)  # each after its parent
    on_spines: set[int] = field(default_factory=set)
    lanes: dict[int, int] = field(default_factory=dict)  # that each leaf leads to, if not the first


class Tracer:
    def __init__(self, forest: Forest, with_lanes: bool, keeping: float) -> None:
        """For lanes, a share `keeping` of the training rows has to follow the spines to their leaves."""
        self._children = forest.splits[["left", "right"]].tolist()
        self._usually_left: list[bool] = (forest.leftward >= 0.5).tolist()
        self._lanes_left, self._child_lanes = [self._usually_left], None
        if with_lanes and forest.by_class is not None and len(forest.splits):
            rooted = forest.by_class[forest.roots[forest.roots >= 0]].sum((0, 1))
            by_lane = forest.by_class[:, :, np.argsort(-rooted, kind="stable")]
            lanes_left = (by_lane[:, 0] >= by_lane[:, 1]).T.tolist()
            kept = 0.0
            for root in forest.roots[forest.roots >= 0].tolist():
                for lane, left in enumerate(lanes_left):
                    last = self._follow(root, left).steps[-1]
                    kept += by_lane[last.split, int(not last.left), lane]
            if kept >= keeping * rooted.sum():
                self._lanes_left, self._child_lanes = lanes_left, by_lane.argmax(2).tolist()

    @property
    def lanes(self) -> int:
        return len(self._lanes_left)

    def lay_out(self, root: int, has_entry: Callable[[int], bool], recorded: Callable[[int], bool]) -> Layout:
        """A split that `has_entry` needs a trace for its other child. `recorded` may take a subtree as records."""
        layout = Layout()
        for left in self._lanes_left:
            spine = self._follow(root, left)
            steps = [step._replace(repeated=step.split in layout.on_spines) for step in spine.steps]
            layout.spines.append(Trace(steps, spine.end))
            layout.on_spines.update(step.split for step in steps)

        def stops(split: int) -> bool:
            return split in layout.on_spines or recorded(split)

        def hanging_from(first: Step) -> list[Trace]:
            traces, waiting = [], [first]
            while waiting:
                step = waiting.pop()
                if self._child_lanes:
                    layout.lanes |= zip(
                        self._children[step.split], self._child_lanes[step.split], strict=True
                    )
                if has_entry(step.split) or (step.other >= 0 and step.other not in layout.on_spines):
                    trace = self._follow(step.other, self._usually_left, stops)
                    traces.append(Trace(trace.steps, trace.end, step))
                    waiting += trace.steps
            return traces

        # The small ones lie nearest, so that most branches from the spines are short.
        subtrees = [
            hanging_from(step) for spine in layout.spines for step in spine.steps if not step.repeated
        ]
        subtrees.sort(key=lambda traces: sum(1 + len(each.steps) for each in traces))
        layout.others = [trace for traces in subtrees for trace in traces]
        return layout

    def _follow(self, node: int, left: list[bool], stops: Callable[[int], bool] = lambda _: False) -> Trace:
        steps = []
        while node >= 0 and not stops(node):
            near, far = self._children[node][:: 1 if left[node] else -1]
            steps.append(Step(node, left[node], far))
            node = near
        return Trace(steps, node)
