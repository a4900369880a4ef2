"""What a tree does with its leaf, which is in r7: it stores it, or adds it to a tally."""

from cyclebook.compiler.trees.forms import Forms
from cyclebook.compiler.trees.thumb import SHORT_REACH, Code
from cyclebook.model.classical.forest import Walk

STORES = {1: "strb", 2: "strh", 4: "str "}
LOW_REGISTERS = "r2", "r4", "r5", "r6", "r7"


class LeafWriter:
    def __init__(self, code: Code, walk: Walk, forms: Forms) -> None:
        self._code, self._tally, self._width = code, walk.tally, int(walk.call.params["leaf_bytes"])
        self._leaves, self._counts = forms.leaves, forms.tally

    def open(self) -> None:
        """r2 is the leaves' address."""
        self._code.put(f"mov     {self._leaves}, r2")
        if self._tally:
            self._code.move("r7", 0)
        if self._counts:
            self._code.put(f"mov     {self._counts}, r7")
        elif self._tally:
            for word in range(self._tally.words):
                self._store("r7", word)

    def put(self, tree: int, least: int) -> None:
        """Adds `least` to the leaf first."""
        code = self._code
        if 0 < least < 4096 and not code.thumb1:
            code.put(f"addw    r7, r7, #{least}", 4)
        elif least:
            code.move("r3", least)
            code.put("add     r7, r3")
        if not self._tally:
            self._store("r7", tree % SHORT_REACH)
            if tree % SHORT_REACH == SHORT_REACH - 1:
                code.move("r3", SHORT_REACH * self._width)
                code.put(f"add     {self._leaves}, r3")
        elif self._tally.in_bytes:
            base = self._base()
            size = 2 if base in LOW_REGISTERS else 4
            code.put(f"ldrb    r3, [{base}, r7]", size)
            code.put("adds    r3, #1")
            code.put(f"strb    r3, [{base}, r7]", size)
        elif self._counts and tree in self._tally.kept:
            self._store("r7", 1 + 2 * self._tally.kept.index(tree))
            self._store(self._counts, 2 + 2 * self._tally.kept.index(tree))
        else:
            code.put(f"add     {self._counts}, r7")

    def count(self, amount: int) -> None:
        """For a leaf that is known, and so need not be in r7."""
        if 0 < amount <= 255 and self._counts in LOW_REGISTERS:
            self._code.put(f"adds    {self._counts}, #{amount}")
        elif amount:
            self._code.move("r7", amount)
            self._code.put(f"add     {self._counts}, r7")

    def weigh(self) -> None:
        """Turns the class in r7 into its amount in the tally."""
        assert self._tally
        if self._counts and self._tally.classes > 2:
            self._code.move("r3", self._tally.bits)
            self._code.put("muls    r3, r7")
            self._code.move("r7", 1)
            self._code.put("lsls    r7, r3")
            self._code.put(f"lsrs    r7, r7, #{self._tally.bits}")

    def store_tally(self) -> None:
        """It spoils r2 and r7."""
        if self._counts:
            self._store(self._counts, 0)

    def _base(self) -> str:
        if self._code.thumb1 and self._leaves not in LOW_REGISTERS:
            self._code.put(f"mov     r2, {self._leaves}")
            return "r2"
        return self._leaves

    def _store(self, value: str, place: int) -> None:
        code, base = self._code, self._base()
        if code.thumb1 and value not in LOW_REGISTERS:
            code.put(f"mov     r7, {value}")
            value = "r7"
        is_short = base in LOW_REGISTERS and value in LOW_REGISTERS
        code.put(f"{STORES[self._width]}    {value}, [{base}, #{place * self._width}]", 2 if is_short else 4)
