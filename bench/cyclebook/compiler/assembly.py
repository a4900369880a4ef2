"""Builds a Thumb-2 routine: registers, pointers of any reach, loops and the stack frame."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from cyclebook.board.schema import Core
from cyclebook.compiler.schedule import Instruction, Unit, schedule
from cyclebook.model.call import Routine

FREE_REGISTERS = (*(f"r{number}" for number in range(4, 13)), "lr")  # r0 to r3 bring the arguments
REGISTERS = ("r0", "r1", "r2", "r3", *FREE_REGISTERS)
FLAGS, OPENING = "flags", "push    {r4-r11, lr}"
UNITS = {
    **dict.fromkeys(("mul", "mla", "smmla", "smmlar", "smmul", "smlawb", "smlawt"), Unit.MULTIPLY),
    **dict.fromkeys(
        ("smlad", "smladx", "smlsd", "smlsdx", "smuad", "smlabb", "smlabt", "smlatb", "smlatt"), Unit.MULTIPLY
    ),
    **dict.fromkeys(("sxtb16", "uxtb16", "pkhbt", "pkhtb", "bfi", "sadd16", "ssub16"), Unit.SIMD),
    **dict.fromkeys(("smmulr", "smulbb", "smulbt", "smultb", "smultt"), Unit.MULTIPLY),
    **dict.fromkeys(("sxtab16", "uxtab16", "qadd16"), Unit.SIMD),
    **dict.fromkeys(("ssat", "usat", "usat16"), Unit.SATURATE),
}
LOADS = {"int8": "ldrsb", "uint8": "ldrb", "int16": "ldrsh", "word": "ldr"}
INSTRUCTION_BYTES = 4
BRANCH_CYCLES = {"m4": 2, "m33": 2, "m7": 1}
CALL_CYCLES = {"m4": 28, "m33": 25, "m7": 18}


class OutOfRegisters(Exception):
    pass


@dataclass(eq=False)
class Pointer:
    """A register that points `position` bytes into its buffer (in a loop, on the first trip)."""

    register: str
    position: int = 0
    to_flash: bool = False
    in_order: bool = False  # its loads stay so, as an output that overwrites them needs
    walks: bool = False  # a load of the very next word leaves it after that, which saves a loop's addition

    @property
    def turn(self) -> tuple[str, ...]:
        """What each of its loads writes, as far as the scheduler knows."""
        return (f"turn of {self.register}",) if self.in_order else ()


def unrolling(steps: int, room: int, peeled: bool = True) -> tuple[int, int, int]:
    """Steps before a loop, its trips, and the steps in each: the fewest trips with code for `room` steps.

    If the first step differs from the others it is `peeled`, and comes before the loop.
    """
    room = max(room, 2)
    if steps <= room:
        return steps, 0, 0
    loops = (((steps - peeled) // unroll, unroll) for unroll in range(room - peeled, 0, -1))
    return next((steps - n * each, n, each) for n, each in loops if steps - n * each + each <= room)


class Code:
    def __init__(self, core: Core, *unused_arguments: str) -> None:
        self._core = core
        self._free = deque((*unused_arguments, *FREE_REGISTERS))
        self._lines: list[str] = []
        self._block: list[Instruction] = []
        self._slots = self._depth = self._executed = self._cycles = 0
        self._trips = 1
        self._loops: list[tuple[int, int]] = []
        # The Cortex-M4 stalls on 32-bit instructions that straddle a word, so there all are 32 bits wide.
        self._wide = ".w" if core == "m4" else ""

    @property
    def free(self) -> int:
        return len(self._free)

    def take(self) -> str:
        """The register that has been free the longest, which leaves the scheduler the most room."""
        if not self._free:
            raise OutOfRegisters
        return self._free.popleft()

    def release(self, *registers: str) -> None:
        self._free.extend(registers)

    def emit(self, mnemonic: str, target: str, *operands: str | int, shift: str = "") -> str:
        """Adds a data-processing instruction, and returns the register that it writes."""
        sources = tuple(operand for operand in operands if isinstance(operand, str))
        fields = [target, *(f"#{each}" if isinstance(each, int) else each for each in operands)]
        has_short_form = mnemonic in ("mov", "add", "subs") and (
            mnemonic == "subs" or len(sources) == len(operands)
        )
        name = mnemonic + self._wide * has_short_form
        takes_shifter = (shift and "xtb" not in mnemonic) or mnemonic in ("bfi", "pkhbt")
        self._block.append(
            Instruction(
                f"{name:7} {', '.join([*fields, shift] if shift else fields)}",
                UNITS.get(mnemonic, Unit.ALU),
                writes=(target, FLAGS) if mnemonic == "subs" else (target,),
                reads=(*sources, target) if mnemonic in ("bfi", "movt") else sources,
                shifted=(sources if mnemonic == "pkhtb" else sources[-1:]) if takes_shifter else (),
                accumulator=sources[-1] if len(sources) == 3 else None,
            )
        )
        return target

    def long(self, mnemonic: str, low: str, high: str, a: str, b: str) -> None:
        """A multiply that gives 64 bits, or adds to them."""
        reads = (a, b, low, high) if "mlal" in mnemonic else (a, b)
        self._block.append(
            Instruction(f"{mnemonic:7} {low}, {high}, {a}, {b}", Unit.MULTIPLY, (low, high), reads)
        )

    def constant(self, value: int) -> str:
        register, high = self.emit("movw", self.take(), value & 0xFFFF), value >> 16 & 0xFFFF
        return self.emit("movt", register, high) if high else register

    def limit(self, register: str, condition: str, bound: int) -> None:
        """Sets a register to `bound` if it compares so. The three instructions must stay together."""
        text = f"cmp     {register}, #{bound}\nit      {condition}\nmov{condition}   {register}, #{bound}"
        self._block.append(Instruction(text, Unit.ALU, (register, FLAGS), (register,)))

    def bent_line(self, x: str, bend: int, above: list[str], below: list[str]) -> None:
        """Multiplies and adds by one pair from the `bend` up, and by another below. The four must stay together."""
        lines = (f"mla{when}   {x}, {x}, {', '.join(pair)}" for when, pair in (("ge", above), ("lt", below)))
        text = "\n".join((f"cmp     {x}, #{bend}", "ite     ge", *lines))
        self._block.append(Instruction(text, Unit.MULTIPLY, (x, FLAGS), (x, *above, *below)))

    def raise_to(self, register: str, other: str) -> None:
        """Leaves the larger of the two in the first."""
        text = f"cmp     {register}, {other}\nit      lt\nmovlt   {register}, {other}"
        self._block.append(Instruction(text, Unit.ALU, (register, FLAGS), (register, other)))

    def load(self, pointer: Pointer, position: int, target: str | None = None, kind: str = "word") -> str:
        address, target = self._address(pointer, position), target or self.take()
        text, writes = self._access(LOADS[kind], target, address), (target, *pointer.turn)
        if pointer.walks and position == pointer.position and kind == "word":
            text, writes = f"ldr     {target}, [{pointer.register}], #4", (*writes, pointer.register)
            pointer.position += 4
        traits = {"narrow": kind != "word", "from_flash": pointer.to_flash}
        self._block.append(Instruction(text, Unit.LOAD, writes, (pointer.register,), (), None, **traits))
        return target

    def load_each(self, pointer: Pointer, position: int, count: int) -> list[str]:
        return [self.load(pointer, position + 4 * n) for n in range(count)]

    def copy(self, source: Pointer, position: int, target: Pointer, words: int, through: list[str]) -> None:
        """Aligned words, to where the `target` points. No load of the copy may follow in the same block."""
        self.move(source, position)
        for first in range(0, words, len(through)):
            if len(values := sorted(through[: words - first], key=REGISTERS.index)) == 1:
                self.store(self.load(source, source.position, values[0]), target, target.position)
                return
            (origin, goal), count = (source.register, target.register), len(values)
            listed = f"{{{', '.join(values)}}}"
            self._block += [
                Instruction(
                    f"ldm.w   {origin}!, {listed}", Unit.LOAD, (*values, origin), (origin,), words=count
                ),
                Instruction(f"stm.w   {goal}!, {listed}", Unit.STORE, (goal,), (*values, goal), words=count),
            ]
            source.position += 4 * count
            target.position += 4 * count

    def store(self, source: str, pointer: Pointer, position: int, size: int = 4) -> None:
        mnemonic, address = {1: "strb", 2: "strh", 4: "str"}[size], self._address(pointer, position)
        text = self._access(mnemonic, source, address)
        self._block.append(Instruction(text, Unit.STORE, (), (source, pointer.register)))

    def move(self, pointer: Pointer, position: int) -> None:
        self.add(pointer.register, pointer.register, position - pointer.position)
        pointer.position = position

    def add(self, target: str, source: str, amount: int) -> str:
        # An immediate holds the low twelve bits, or any eight in a row.
        for mask in (0xFFF, 0xFF000, 0xFF00000):
            if part := abs(amount) & mask:
                source = self.emit("add" if amount > 0 else "sub", target, source, part)
        return target if source == target else self.emit("mov", target, source)

    def save(self, register: str, slot: str | None = None) -> str:
        """Copies a register to the stack. Returns the slot."""
        if slot is None:
            slot, self._slots = f"[sp, #{4 * self._slots}]", self._slots + 1
        self._block.append(
            Instruction(f"{'str' + self._wide:7} {register}, {slot}", Unit.STORE, (slot,), (register, "sp"))
        )
        return slot

    def spill(self, register: str, slot: str | None = None) -> str:
        self.release(register)
        return self.save(register, slot)

    def restore(self, slot: str, target: str | None = None) -> str:
        target = target or self.take()
        self._block.append(
            Instruction(f"{'ldr' + self._wide:7} {target}, {slot}", Unit.LOAD, (target,), (slot, "sp"))
        )
        return target

    def section(self, comment: str) -> None:
        self._flush()
        self._lines.append(f"/* {comment} */")

    @contextmanager
    def loop(self, trips: int, strides: Mapping[Pointer, int], end: str | None = None) -> Iterator[None]:
        """Repeats the body, which addresses the first trip's data; each pointer moves on by its stride.

        It ends when the first pointer gets to its last place, or to the address in the slot `end`.
        """
        if trips == 1 and not end:
            yield
            return
        starts, (leader, step) = (
            {pointer: pointer.position for pointer in strides},
            next(iter(strides.items())),
        )
        end = end or self.spill(self.add(self.take(), leader.register, trips * step))
        self._flush()
        self._depth, self._trips = self._depth + 1, self._trips * trips
        self._lines.append(f"{self._depth}:")
        first_line, outside = len(self._lines), self._executed - sum(own for _, own in self._loops)
        yield
        for pointer, stride in strides.items():
            self.move(pointer, starts[pointer] + stride)
            pointer.position += (trips - 1) * stride
        limit = self.restore(end)
        text = f"{'cmp' + self._wide:7} {leader.register}, {limit}"
        self._block.append(Instruction(text, Unit.ALU, (FLAGS,), (leader.register, limit)))
        self.release(limit)
        self._flush()
        self._lines.append(f"{'bne' + self._wide:7} {self._depth}b")
        self._executed += self._trips
        written = sum(
            not line.startswith("/*") and not line.endswith(":") for line in self._lines[first_line:]
        )
        inside = self._executed - sum(own for _, own in self._loops) - outside
        self._loops.append((INSTRUCTION_BYTES * written, inside))
        self._cycles += self._trips * BRANCH_CYCLES[self._core]
        self._depth, self._trips = self._depth - 1, self._trips // trips
        self._cycles += self._trips * 8 * (self._core == "m7")  # the predictor misses each loop's end

    def finish(self, summary: str) -> Routine:
        self._flush()
        frame = f"sp, sp, #{4 * self._slots}"
        opening, closing = (f"{mnemonic + self._wide:7} {frame}" for mnemonic in ("sub", "add"))
        lines = [OPENING, *([opening, *self._lines, closing] if self._slots else self._lines)]
        return Routine(
            summary,
            (*lines, "pop     {r4-r11, pc}"),
            self._executed + 4,
            self._cycles + CALL_CYCLES[self._core],
            stack_bytes=4 * self._slots,
            loops=tuple(self._loops),
        )

    def _access(self, mnemonic: str, register: str, address: str) -> str:
        """A negative offset has only a wide form, for which LLVM refuses the suffix."""
        return f"{mnemonic + self._wide * ('-' not in address):7} {register}, {address}"

    def _address(self, pointer: Pointer, position: int, least: int = -255, most: int = 4095) -> str:
        if not least <= position - pointer.position <= most:
            self.move(pointer, position)
        return f"[{pointer.register}, #{position - pointer.position}]"

    def _flush(self) -> None:
        ordered, cycles = schedule(self._block, self._core)
        lines = [line for instruction in ordered for line in instruction.text.split("\n")]
        self._lines += lines
        self._executed += self._trips * len(lines)
        self._cycles += self._trips * (cycles + len(lines) - len(ordered))
        self._block = []
