"""Checks for an early stop, written out in the routine, for a forest whose leaves each hold one class.

They do what tree_lead.h does in a fraction of its time, so there can be more of them. The class goes in the word
after the tally, as the `choice` of a cb_ballot.
"""

from cyclebook.compiler.trees.checks import places
from cyclebook.compiler.trees.forms import Forms
from cyclebook.compiler.trees.thumb import Code
from cyclebook.model.classical.forest import Walk
from cyclebook.model.classical.stages import Work

PLACES = (0.08, 0.16, 0.28, 0.42, 0.58, 0.76)  # as in checks.py
MOST_TREES, MOST_CLASSES = (
    127,
    100,
)  # for a tally in bytes: each has a bit to spare, and a short load reaches it


class WordLead:
    """For a tally in a register. A check that fails leaves word of how long the next ones may as well wait."""

    asks = False  # the check after the last tree is its own too

    def __init__(self, code: Code, walk: Walk, forms: Forms) -> None:
        assert walk.tally and forms.tally
        self._code, self._tally, self._trees = code, walk.tally, walk.trees
        self._counts, self._leaves = forms.tally, forms.leaves
        self._maybe, self._scan = code.label(), code.label()
        self.ends = places(walk, PLACES)
        self.usual = Work(30 + 14 * walk.tally.classes, jumps=4)
        self.worst = Work().plus(
            Work(36 + 13 * walk.tally.classes, flash_reads=10 + 4 * walk.tally.classes), len(self.ends)
        )

    def check(self, end: int) -> None:
        self._code.move("r2", self._trees - end)
        self._code.call(self._scan if end == self.ends[0] else self._maybe)

    def write(self, leave: int) -> None:
        """r2 has the trees still to come."""
        code, decided = self._code, self._code.label()
        code.mark(self._maybe)
        code.put(f"mov     r3, {self._leaves}")
        code.put("ldr     r3, [r3, #12]")
        code.put("cmp     r2, r3")
        code.jump(self._scan, "ls")
        code.put("bx      lr")
        code.mark(self._scan)
        self._find_lead()
        code.put("cmp     r3, r2")
        code.jump(decided, "hi")
        code.put("cmp     r2, #0")
        code.jump(decided, "eq")
        # The lead needs at least half the gap's trees to close it, and usually three quarters.
        code.put("adds    r2, r3")
        code.put("lsls    r3, r3, #1")
        code.put("adds    r3, r2")
        code.put("lsrs    r3, r3, #2")
        code.put(f"mov     r2, {self._leaves}")
        code.put("str     r3, [r2, #12]")  # the ballot's first sum, which nothing else needs
        code.put("bx      lr")
        code.mark(decided)
        _write_choice(code, self._leaves, 1, leave)

    def _find_lead(self) -> None:
        """The best class goes to r7 and its lead to r3. The first class comes last, and so wins a tie."""
        code, last = self._code, self._tally.classes - 1
        code.put("push    {r0, r1, r2}")
        code.move("r3", self._trees)
        code.put("subs    r2, r3, r2")
        self._take("r0", last)
        code.move("r1", 0)
        code.move("r7", last)
        for number in reversed(range(last)):
            count, onward = "r3" if number else "r2", code.label()
            if number:
                self._take(count, number)
            if number < last - 1:
                code.put(f"cmp     {count}, r1")
                code.jump(onward, "lo")
            code.put(f"movs    r1, {count}")
            code.put(f"cmp     {count}, r0")
            code.jump(onward, "lo")
            code.put("movs    r1, r0")
            code.put(f"movs    r0, {count}")
            code.move("r7", number)
            code.mark(onward)
        code.put("subs    r3, r0, r1")
        code.put("pop     {r0, r1, r2}")

    def _take(self, register: str, number: int) -> None:
        """A class's count, which comes off r2: the first class has what is left."""
        code, bits = self._code, self._tally.bits
        if code.thumb1:
            code.put(f"mov     {register}, {self._counts}")
            code.put(f"lsls    {register}, {register}, #{32 - bits * number}")
            code.put(f"lsrs    {register}, {register}, #{32 - bits}")
        else:
            code.put(f"ubfx    {register}, {self._counts}, #{bits * (number - 1)}, #{bits}", 4)
        code.put(f"subs    r2, r2, {register}")


class ByteLead:
    """For a tally in bytes. After each tree it asks only of the class just counted, and of four rivals at a time."""

    asks = True  # tree_lead.h, after the last tree

    def __init__(self, code: Code, walk: Walk, forms: Forms) -> None:
        assert walk.tally and walk.check
        self._code, self._words, self._trees, self._leaves = code, walk.tally.words, walk.trees, forms.leaves
        self._scan = code.label()
        self.ends = list(range(walk.check.soonest, walk.trees))
        self.usual = Work(25 + 4 * self._words + len(self.ends), jumps=4)
        self.worst = Work().plus(Work(36 + 4 * self._words, flash_reads=12 + self._words), len(self.ends))

    def check(self, end: int) -> None:
        """r7 is the class and r3 its count, which has little chance unless it would lead a third of the others'."""
        code, rest = self._code, self._trees - end
        code.put(f"cmp     r3, #{(3 * rest + end) // 4}")
        code.jump(onward := code.label(), "ls")
        code.move("r2", 128 + rest)
        code.call(self._scan)
        code.mark(onward)

    def write(self, leave: int) -> None:
        """Adding r2 less the count sets the top bit of any other count that could still catch up."""
        code, decided = self._code, self._code.label()
        code.mark(self._scan)
        code.put(f"cmp     r3, #{self._trees // 2}")
        code.jump(decided, "hi")
        code.put("push    {r0, r1, r3}")
        code.put(f"mov     r0, {self._leaves}")
        code.put("subs    r2, r2, r3")
        self._spread("r2")
        code.move("r1", 0)
        code.put("strb    r1, [r0, r7]")
        for word in range(self._words):
            code.put(f"ldr     r1, [r0, #{4 * word}]")
            code.put("adds    r1, r2")
            code.put("orrs    r3, r1")
        code.put("ldr     r1, [sp, #8]")
        code.put("strb    r1, [r0, r7]")
        self._spread("r3")
        code.put("pop     {r0, r1, r3}")
        code.jump(decided, "pl")
        code.put("bx      lr")
        code.mark(decided)
        _write_choice(code, self._leaves, self._words, leave)

    def _spread(self, register: str) -> None:
        """Each byte gains the bits of those below it."""
        for shift in (8, 16):
            self._code.put(f"lsls    r1, {register}, #{shift}")
            self._code.put(f"orrs    {register}, r1")


def lead_for(code: Code, walk: Walk, forms: Forms) -> WordLead | ByteLead | None:
    if not (walk.check and walk.tally) or walk.tally.kept:
        return None
    if not walk.tally.in_bytes:
        return WordLead(code, walk, forms)
    fits = 2 < walk.trees <= MOST_TREES and walk.tally.classes <= MOST_CLASSES
    return ByteLead(code, walk, forms) if fits else None


def _write_choice(code: Code, leaves: str, words: int, leave: int) -> None:
    code.put(f"mov     r2, {leaves}")
    code.put(f"str     r7, [r2, #{4 * words}]")
    code.jump(leave)
