"""Builds a routine that also uses the FPU."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from cyclebook.board.schema import Core
from cyclebook.compiler.assembly import Code, OutOfRegisters, Pointer
from cyclebook.compiler.schedule import Instruction, Unit
from cyclebook.model.call import Routine

REGISTERS, CALLERS = 32, 16  # the FPU's, and the first of them, which a function need not save
REACH = 1020  # of a load or a store


def listed(first: int, count: int) -> str:
    return f"{{s{first}-s{first + count - 1}}}" if count > 1 else f"{{s{first}}}"


class FloatCode(Code):
    def __init__(
        self, core: Core, registers: int, *unused_arguments: str, sums_products: bool = True
    ) -> None:
        super().__init__(core, *unused_arguments)
        self._floats, self._saved = deque(f"s{n}" for n in range(registers)), max(registers - CALLERS, 0)
        # Only on the Cortex-M7 is VMLA as quick as its two halves. It rounds twice, as they do.
        self._products = deque(
            [] if core == "m7" or not sums_products else [self.take_float(), self.take_float()]
        )

    def take_float(self) -> str:
        if not self._floats:
            raise OutOfRegisters
        return self._floats.popleft()

    def release_floats(self, *registers: str) -> None:
        self._floats.extend(registers)

    def compute(self, mnemonic: str, target: str, *sources: str) -> str:
        accumulator = target if mnemonic == "vmla" else None
        text = f"{mnemonic + '.f32' * ('vmov' not in mnemonic):7} {', '.join((target, *sources))}"
        reads = (*sources, target) if accumulator else sources
        self._block.append(Instruction(text, Unit.FLOAT, (target,), reads, (), accumulator, floating=True))
        return target

    def together(self, lines: Sequence[str], target: str, *sources: str, floating: bool = True) -> None:
        """Instructions that nothing may come between."""
        unit = Unit.FLOAT if floating else Unit.ALU
        self._block.append(Instruction("\n".join(lines), unit, (target,), sources, floating=floating))

    def load_floats(self, address: str, count: int) -> list[str]:
        """Into the first registers, before any is taken."""
        targets = [self.take_float() for _ in range(count)]
        if targets:
            text = f"vldmia  {address}, {listed(0, count)}"
            self._block.append(Instruction(text, Unit.LOAD, tuple(targets), (address,), floating=True))
            self._cycles += count
        return targets

    def add_product(self, total: str, a: str, b: str) -> None:
        if self._products:
            self._products.rotate()
            self.compute("vadd", total, total, self.compute("vmul", self._products[0], a, b))
        else:
            self.compute("vmla", total, a, b)

    def load_float(self, pointer: Pointer, position: int) -> str:
        address, target = self._address(pointer, position, -REACH, REACH), self.take_float()
        load = Instruction(
            f"vldr    {target}, {address}", Unit.LOAD, (target, *pointer.turn), (pointer.register,)
        )
        self._block.append(replace(load, from_flash=pointer.to_flash, floating=True))
        return target

    def store_float(self, source: str, pointer: Pointer, position: int, after: Sequence[str] = ()) -> None:
        text = f"vstr    {source}, {self._address(pointer, position, -REACH, REACH)}"
        self._block.append(
            Instruction(text, Unit.STORE, (), (source, *after, pointer.register), floating=True)
        )

    def finish(self, summary: str) -> Routine:
        routine = super().finish(summary)
        if not self._saved:
            return routine
        (first, *body, last), registers = routine.lines, listed(CALLERS, self._saved)
        return replace(
            routine,
            lines=(first, f"vpush   {registers}", *body, f"vpop    {registers}", last),
            instructions=routine.instructions + 2,
            cycles=routine.cycles + (self._saved + 1) * (1 if self._core == "m7" else 2),
            stack_bytes=routine.stack_bytes + 4 * self._saved,
        )
