"""Writes trees out as Thumb code. Fetching it takes longer than running it, so few bytes and few jumps make it fast.

r0, r1  the rows of trees_straight.h       r2  a feature       r3  a threshold       r7  the leaf
r4, r5  the rows from feature 32 on        r6  the constants

Those that a model leaves free, and r8 to r12, hold the leaves' address, any tally and the commonest thresholds
(forms.py). A routine that looks out for NaN itself has one row, and the two infinities in r1 and r5. One for
integers has one row too (whole.py).
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from cyclebook.compiler.trees.checks import (
    CHECK_STACK_BYTES,
    callback,
    checkpoints,
    walked,
    with_checks,
    write_asking,
)
from cyclebook.compiler.trees.expected import expected_work
from cyclebook.compiler.trees.forms import Forms
from cyclebook.compiler.trees.keys import KeyWriter
from cyclebook.compiler.trees.lead import lead_for
from cyclebook.compiler.trees.leaves import LeafWriter
from cyclebook.compiler.trees.rare import LOOP_INSTRUCTIONS, Records
from cyclebook.compiler.trees.splits import SplitWriter
from cyclebook.compiler.trees.thumb import CONDITIONAL_REACH, SHORT_REACH, Code
from cyclebook.compiler.trees.traces import Layout, Step, Trace
from cyclebook.compiler.trees.whole import WholeWriter
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.call import Argument, Routine, Scratch
from cyclebook.model.classical.forest import Tally, Walk
from cyclebook.model.classical.stages import PricedCall, Work, priced

# Nodes in trees that are laid out as one, so that their jumps stay short.
LARGEST_PAIR, LARGEST_GROUP = 200, 64


def straight(walk: Walk, tuning: Tuning) -> PricedCall:
    forest, features, trees = walk.forest, walk.input.size, walk.trees
    forms = Forms(walk, tuning)
    writer = _Writer(walk, forms, tuning.core == "m0plus")
    lines, nbytes = writer.write()
    looks, converts = (
        features * (not forms.guards and not forms.whole),
        bool(forms.keys) or forms.lowest is not None,
    )
    usual = expected_work(walk, forms, tuning.core == "m0plus")
    worst = Work(
        writer.longest + forms.copied + (40 if converts else 20) * looks + 50,
        flash_reads=writer.longest / 2 + forms.copied / 4 + 4 * looks * converts + 10,
    )
    if forms.whole:
        worst = worst.plus(Work(1, flash_reads=0.25), forms.whole.longest_opening)
    stopping, worst = with_checks(walk, usual, worst, len(writer.checkpoints))
    if lead := writer.lead:
        stopping, worst = lead.usual.plus(usual, walked(walk)), worst.plus(lead.worst)
    usual, check = stopping, callback(walk) if writer.checkpoints else None
    summary = (
        f"{trees} tree(s), {len(forest.splits)} splits. r0 and r1 are rows, r2 the leaves and r3 constants."
    )
    count, stack = round(usual.instructions), forms.stack_bytes + CHECK_STACK_BYTES * bool(check)
    constants = [*forms.constants, *writer.records.words]
    head: dict[str, Argument] = {
        "input": walk.input,
        "trees": Routine(summary, lines, count, count, nbytes, stack),
    }
    tail: dict[str, Argument] = {"check": check, "leaves": walk.output}
    if forms.whole:
        rows = Scratch(walk.input.nbytes) if forms.whole.clamps else None
        return priced("trees_whole", {}, {**head, "rows": rows, **tail}, usual, worst)
    arguments = {
        **head,
        "constants": np.array(constants, np.uint32) if constants else None,
        "rows": None if forms.guards else Scratch(8 * features),
        **tail,
    }
    params = {"features": features, "keyed": bool(forms.keys)}
    halves = {"in_halves": forms.lowest is not None, "lowest": forms.lowest or 0}
    return priced("trees_straight", params | halves, arguments, usual, worst)


@dataclass
class _Tree:
    """Each lane has its own end, which stores the leaf. Just before that is the home of its spine's leaf."""

    number: int
    nodes: int
    leaves: set[int]
    counted: Tally | None  # if its leaves go into one
    least: int  # is added to the leaves' numbers at the end
    layout: Layout
    first_record: int  # in bytes, among the constants
    records: dict[int, int]  # of each rare subtree, from the first
    written: dict[int, tuple[int, int]] = field(default_factory=dict)  # a leaf's latest label and position

    def value(self, leaf: int) -> int:
        return self.counted.amount(~leaf) if self.counted else ~leaf - self.least

    def lane(self, leaf: int) -> int:
        return self.layout.lanes.get(leaf, 0)

    def has_home(self, leaf: int) -> bool:
        return self.layout.spines[self.lane(leaf)].end == leaf


def _groups(trees: list[_Tree]) -> list[list[_Tree]]:
    """The first tree is alone, since the routine runs on into its spine."""
    groups = [trees[:1]]
    for tree in trees[1:]:
        room = LARGEST_PAIR if len(groups[-1]) == 1 else LARGEST_GROUP
        if len(groups) == 1 or sum(each.nodes for each in groups[-1]) + tree.nodes > room:
            groups.append([])
        groups[-1].append(tree)
    return groups


class _Writer:
    def __init__(self, walk: Walk, forms: Forms, thumb1: bool) -> None:
        forest = walk.forest
        self.records, self.longest = Records(forest, walk.input.size, len(forms.constants)), 0
        self._forest, self._forms, self._tally = forest, forms, walk.tally
        self._code = code = Code(thumb1)
        self.lead = lead = lead_for(code, walk, forms)
        self.checkpoints = checkpoints(walk) if not lead else checkpoints(walk, ()) if lead.asks else {}
        self._labels: dict[tuple[str | int, ...], int] = defaultdict(code.label)
        self._keys = (
            KeyWriter(code, forms.keys, forms.settler, not forms.many)
            if forms.keys and forms.settler
            else None
        )
        self._leaves = LeafWriter(code, walk, forms)
        self._whole = WholeWriter(code, walk, forms.whole) if forms.whole else None
        self._splits = SplitWriter(code, forest, forms, self._keys, self._whole)
        self._tracer = forms.tracer
        self._far_visits = (forest.visits * np.minimum(forest.leftward, 1 - forest.leftward)).tolist()

    def write(self) -> tuple[tuple[str, ...], int]:
        """In a group of trees the spines lie together, amid the other traces, and each runs on into the next."""
        self._open()
        before = None
        for group in _groups([self._tree(*each) for each in enumerate(self._forest.in_order())]):
            for tree in group[: len(group) // 2]:
                self._write_others(tree, backwards=True)
            for lane in range(self._tracer.lanes):
                self._write_lane(before, group, lane)
            for tree in group[len(group) // 2 :]:
                self._write_others(tree)
            before = group[-1]
        assert before
        for lane in reversed(range(self._tracer.lanes)):
            self._write_end(before, lane)
            if lane:
                self._code.jump(self._labels["leave",])
        self._close()
        return self._code.finish()

    def _tree(self, number: int, order: list[int]) -> _Tree:
        leaves = {node for node in order if node < 0}
        least, first_record = ~max(leaves), self.records.end
        least, records = least if least > 128 else 0, {}

        def recorded(split: int) -> bool:
            place = (self.records.end - first_record) // 8
            if self._forms.rare[split] and self.records.add(split, least):
                records[split] = place
            return split in records

        layout = self._tracer.lay_out(order[0], self._forms.keyed.__contains__, recorded)
        self.longest += self._longest(order, layout, bool(records))
        counted = self._tally if self._tally and number not in self._tally.kept else None
        return _Tree(number, len(order), leaves, counted, least, layout, first_record, records)

    def _longest(self, order: list[int], layout: Layout, has_records: bool) -> int:
        """The most instructions on any way through a tree, which may first try a repeated split in vain."""
        forms, done = self._forms, list[int]()
        usual = 9 if forms.whole else 6 + 3 * forms.guards + 3 * (self._code.thumb1 and forms.many)
        for node in reversed(order):
            if node < 0:
                done.append(12)
            else:
                own = LOOP_INSTRUCTIONS if forms.rare[node] else 16 if node in forms.keyed else usual
                done.append(own + max(done.pop(), done.pop()))
        return done[0] + usual * (len(layout.spines) > 1) + LOOP_INSTRUCTIONS * has_records

    def _write_lane(self, before: _Tree | None, group: list[_Tree], lane: int) -> None:
        if before:
            self._code.align()
        for tree in group:
            if before:
                self._write_end(before, lane)
            self._code.put(f"/* tree {tree.number} */", 0)
            self._write_steps(tree, tree.layout.spines[lane], None)
            before = tree
        self._code.jump(self._labels["home", group[-1].number, lane])

    def _write_others(self, tree: _Tree, backwards: bool = False) -> None:
        code = self._code
        for trace in tree.layout.others[:: -1 if backwards else 1]:
            assert trace.parent
            code.make_room()
            split, entry = trace.parent.split, self._labels["other", trace.parent.split]
            aligned = (
                self._far_visits[split] >= self._forms.aligned and trace.end not in tree.layout.on_spines
            )
            if split in self._forms.keyed:
                self._splits.settle_key(trace.parent, self._labels["near", split], entry, aligned)
            else:
                if aligned:
                    code.align()
                code.mark(entry)
            self._write_trace(tree, trace)
        if tree.records:
            code.make_room()
            code.mark(self._labels["records", tree.number])
            code.move("r3", tree.first_record)
            code.call(self._labels["loop",])
            if tree.counted:
                self._leaves.weigh()
            code.jump(self._labels["end", tree.number, 0])

    def _write_trace(self, tree: _Tree, trace: Trace) -> None:
        code, steps, end = self._code, trace.steps, trace.end
        rare = bool(steps) and not self._forms.often[steps[-1].split]
        if rare and max(end, steps[-1].other) < 0 and self._written(tree, end):
            last = steps[-1]  # of two leaves, the branch is for the one that is already there
            steps, end = [*steps[:-1], Step(last.split, not last.left, end)], last.other
        onward = code.label() if end < 0 and not tree.has_home(end) else None
        leads_on = self._write_steps(tree, Trace(steps, end), onward)
        code.make_room()
        if end in tree.records:
            code.move("r7", tree.records[end])
            code.jump(self._labels["records", tree.number])
        elif end >= 0:
            code.jump(self._labels["split", end])
        elif tree.has_home(end):
            tree.written[end] = code.mark(), code.position
            code.jump(self._labels["home", tree.number, tree.lane(end)])
        elif rare and not leads_on and (label := self._written(tree, end, CONDITIONAL_REACH // 2)):
            code.jump(label)
        else:
            tree.written[end] = code.mark(), code.position
            code.move("r7", tree.value(end))
            code.mark(onward)
            code.jump(self._labels["end", tree.number, tree.lane(end)])

    def _write_steps(self, tree: _Tree, trace: Trace, onward: int | None) -> bool:
        """Says whether any of them counts on `onward`, a later jump to an end, to get there."""
        code, labels, leads_on = self._code, self._labels, False
        for step in trace.steps:
            split, other = step.split, step.other
            code.make_room()
            if not step.repeated:
                code.mark(labels["split", split])
            if split in self._forms.keyed:
                self._splits.try_key(step, labels["split" if step.repeated else "other", split])
                if not step.repeated:
                    code.mark(labels["near", split])
                continue
            stepping_stone = None
            if step.repeated or other in tree.layout.on_spines:
                target = labels["split", other if other in tree.layout.on_spines else split]
            elif other >= 0:
                target = labels["other", split]
            elif tree.has_home(other):
                target, stepping_stone = (
                    labels["home", tree.number, tree.lane(other)],
                    self._written(tree, other),
                )
            elif not (target := self._written(tree, other) or 0):
                code.move("r7", tree.value(other))
                target, stepping_stone, leads_on = labels["end", tree.number, tree.lane(other)], onward, True
            self._splits.branch(split, not step.left, target, stepping_stone)
        return leads_on

    def _written(self, tree: _Tree, leaf: int, reach: int = CONDITIONAL_REACH) -> int | None:
        """The label of the same leaf, if one lies close behind."""
        label, position = tree.written.get(leaf, (None, 0))
        return label if self._code.position + 16 - position < reach else None

    def _write_end(self, tree: _Tree, lane: int) -> None:
        code, home = self._code, tree.layout.spines[lane].end
        code.make_room()
        code.mark(self._labels["home", tree.number, lane])
        if self._forms.tally and tree.counted and all(map(tree.has_home, tree.leaves)) and not tree.records:
            self._leaves.count(tree.value(home))
        else:
            code.move("r7", tree.value(home))
            code.mark(self._labels["end", tree.number, lane])
            self._leaves.put(tree.number, tree.least)
        end = tree.number + 1
        if self.lead and end in self.lead.ends:
            self.lead.check(end)
        if end in self.checkpoints:
            self._leaves.store_tally()
            code.move("r2", self.checkpoints[end])
            code.move("r3", end)
            code.call(self._labels["ask",])

    def _open(self) -> None:
        code, forms = self._code, self._forms
        code.put(f"push    {{{', '.join(['r4-r7', *forms.saved * (not code.thumb1)])}, lr}}", 4)
        if forms.saved and code.thumb1:
            for index, register in enumerate(forms.saved):
                code.put(f"mov     r{4 + index}, {register}")
            code.put("push    {r4-r7}")
        if self._keys:
            self._keys.open(forms.constants, self._labels["return",])
        if forms.copied:
            self._copy_table()
        if self._whole:
            self._whole.open()
        self._leaves.open()
        if forms.has_table:
            code.put("mov     r6, r3")
        if forms.guards:
            code.move("r5", 255)
            code.put("lsls    r1, r5, #23")
            code.put("lsls    r5, r5, #24")
            code.put("orrs    r5, r1")
        for base, row in (("r4", "r0"), ("r5", "r1"))[
            : (forms.many and not forms.whole) * (2 - forms.guards)
        ]:
            code.move(base, 4 * SHORT_REACH)
            code.put(f"add     {base}, {row}")
        if forms.registers:
            code.put(f"adds    r3, #{4 * len(forms.table)}")
        for index, register in enumerate(forms.registers.values()):
            code.put(f"ldr     r2, [r3, #{4 * index}]")
            code.put(f"mov     {register}, r2")

    def _copy_table(self) -> None:
        code, nbytes = self._code, self._forms.copied
        code.put("mov     lr, r2")
        code.put(f"sub     sp, #{nbytes}")
        code.put("mov     r2, sp")
        for _ in range(nbytes // 16):
            code.put("ldmia   r3!, {r4-r7}")
            code.put("stmia   r2!, {r4-r7}")
        code.put(f"subs    r3, #{nbytes}")
        code.put("mov     r2, lr")

    def _close(self) -> None:
        """r0 is still the first row, and so tells that the leaves were found."""
        code, saved = self._code, self._forms.saved
        code.mark(self._labels["leave",])
        self._leaves.store_tally()
        code.mark(self._labels["return",])
        if self._keys:
            self._keys.close()
        if self._forms.pushed:
            code.put(f"add     sp, #{self._forms.pushed}")
        if saved and code.thumb1:
            code.put("pop     {r4-r7}")
            for index, register in enumerate(saved):
                code.put(f"mov     {register}, r{4 + index}")
        code.put(f"pop     {{{', '.join(['r4-r7', *saved * (not code.thumb1)])}, pc}}", 4)
        code.put_pool()
        if self.lead:
            self.lead.write(self._labels["return",])
        if self.checkpoints:
            words = 5 + (4 * bool(saved) if code.thumb1 else len(saved))
            code.mark(self._labels["ask",])
            write_asking(code, 4 * words + self._forms.stack_bytes, self._labels["return",])
        if self.records.words:
            code.mark(self._labels["loop",])
            self.records.write_loop(code)
