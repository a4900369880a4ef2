"""The instructions of one split, which compare the bits of floats as integers.

For a threshold of zero or more, x <= t is a signed comparison of their bits; for a negative one it is an unsigned
comparison the other way round.
"""

from cyclebook.compiler.trees.forms import LONG_IMMEDIATE, SHORT_IMMEDIATE, Forms
from cyclebook.compiler.trees.keys import KeyWriter
from cyclebook.compiler.trees.thumb import OPPOSITE, SHORT_REACH, Code
from cyclebook.compiler.trees.traces import Step
from cyclebook.compiler.trees.whole import WholeWriter
from cyclebook.model.classical.forest import Forest


class SplitWriter:
    def __init__(
        self, code: Code, forest: Forest, forms: Forms, keys: KeyWriter | None, whole: WholeWriter | None
    ) -> None:
        self._code, self._forms, self._keys, self._whole = code, forms, keys, whole
        self._features: list[int] = forest.splits["feature"].tolist()
        self._missing_left: list[bool] = forest.splits["missing_left"].astype(bool).tolist()
        self._bits: list[int] = forms.bits.tolist()

    def branch(self, split: int, left: bool, target: int, stepping_stone: int | None = None) -> None:
        """Goes to the target for the left child or the right, and runs on for the other."""
        code, missing_left, bits = self._code, self._missing_left[split], self._bits[split]
        if self._whole:
            to_left = self._whole.compare(split)
            code.jump(target, to_left if left else OPPOSITE[to_left], stepping_stone)
            return
        past = code.label()
        self._load_feature(split)
        if self._forms.guards:  # a negative NaN would go left and a positive one right, so one is caught
            code.put("cmp     r2, r1" if missing_left else "cmp     r2, r5")
            is_nan = "gt" if missing_left else "hi"
            code.jump(*((target, is_nan, stepping_stone) if missing_left == left else (past, is_nan)))
        self._compare(split)
        to_left = "hs" if bits >> 31 else "le"
        code.jump(target, to_left if left else OPPOSITE[to_left], stepping_stone)
        code.mark(past)

    def try_key(self, step: Step, target: int) -> None:
        """Runs on only if the keys show that the row takes this step."""
        assert self._keys
        self._keys.compare(step.split, self._features[step.split], self._missing_left[step.split])
        self._code.jump(target, "ge" if step.left else "le")

    def settle_key(self, step: Step, near: int, entry: int, aligned: bool) -> None:
        """Runs on into the step's other child. Equal keys come to `entry` too, and go back for the floats."""
        assert self._keys
        code, bits = self._code, self._bits[step.split]
        if step.left:
            to_near = "hs" if bits >> 31 else "le"
        else:  # the next float up, so that equal bits always leave for the near child
            bits, to_near = (bits - 1, "ls") if bits >> 31 else (bits + 1, "ge")
        if aligned:
            code.align()
        exact = code.mark()
        self._keys.compare_floats(self._features[step.split], self._missing_left[step.split], bits)
        code.jump(near, to_near)
        code.mark(entry)
        code.jump(exact, "eq")

    def _load_feature(self, split: int) -> None:
        code, feature = self._code, self._features[split]
        row, onward = ("r1", "r5") if self._missing_left[split] and not self._forms.guards else ("r0", "r4")
        if feature < 2 * SHORT_REACH:
            code.put(
                f"ldr     r2, [{onward if feature >= SHORT_REACH else row}, #{feature % SHORT_REACH * 4}]"
            )
        elif not code.thumb1 and feature < 1024:
            code.put(f"ldr     r2, [{row}, #{4 * feature}]", 4)
        else:
            code.move("r2", 4 * feature)
            code.put(f"ldr     r2, [{row}, r2]")

    def _compare(self, split: int) -> None:
        code, forms, bits = self._code, self._forms, self._bits[split]
        if bits <= SHORT_IMMEDIATE:
            code.put(f"cmp     r2, #{bits}")
            return
        if bits in forms.table:
            place = forms.table[bits]
            code.put(f"ldr     r3, [{'sp' if place < forms.copied else 'r6'}, #{place}]")
        elif bits not in forms.registers:
            is_immediate = (forms.busy[split] or bits <= LONG_IMMEDIATE) and not code.thumb1
            (code.move if is_immediate else code.load)("r3", bits)
        code.put(f"cmp     r2, {forms.registers.get(bits, 'r3')}")
