"""The schema of board.toml. docs/own-board.md explains each key."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cyclebook.board.table import Table, Word
from cyclebook.board.timing import Timing
from cyclebook.errors import suggest

Core = Literal["m0plus", "m4", "m33", "m7"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
Bit = Annotated[int, Field(ge=0, le=31)]

CORE_TITLES: dict[Core, str] = {
    "m0plus": "Cortex-M0+",
    "m4": "Cortex-M4",
    "m33": "Cortex-M33",
    "m7": "Cortex-M7",
}


class Clock(Table):
    mhz: int
    min_mhz: int = Field(gt=0)
    max_mhz: int

    @model_validator(mode="after")
    def _within_range(self) -> Self:
        if not self.min_mhz <= self.mhz <= self.max_mhz:
            raise ValueError(f"{self.mhz} MHz is outside this board's {self.min_mhz} to {self.max_mhz} MHz")
        return self


class Memory(Table):
    start: Word
    kb: int = Field(gt=0, le=65536)

    @property
    def size(self) -> int:
        return self.kb * 1024

    def holds(self, address: int) -> bool:
        return self.start <= address < self.start + self.size


class Flash(Memory):
    banks: Literal[1, 2] = 1
    weights_last: bool = False  # after the harness, so that all code lies together
    # The highest core clock that 0, 1, 2, ... wait states allow.
    mhz_by_wait_states: list[int] = Field(min_length=1)


class Ram(Memory):
    use: Literal["data", "code", "none"] = "data"  # what the bench may place here unasked


class Cache(Table):
    instruction: bool = True
    data: bool = True
    prefetch: bool = True


class Placement(Table):
    arena: str = "auto"  # the first RAM for data that has room
    stack: str = "auto"
    code: str = "flash"
    weights: str = "flash"


class Serial(Table):
    baud: int = Field(default=115200, gt=0)
    irq: int = Field(ge=0, lt=480)
    # An expression over the registers: true when firmware wants the interrupt on input.
    receive_interrupt: str = "0"


class DmaFlags(Table):
    address: Word
    value: Word
    count: int = Field(default=1, gt=0, le=64)  # of such registers, `stride` bytes apart
    stride: Word = 4


class Dma(Table):
    """Enough of the DMA controllers to tell firmware that its audio has arrived."""

    irqs: list[Annotated[int, Field(ge=0, lt=480)]]
    complete: list[DmaFlags]  # what their registers hold when every channel has finished


class Register(Table):
    """A register that must do more than read back what was written."""

    address: Word
    reset: Word = 0
    always: Word = 0  # bits that always read as one
    follows: list[tuple[Bit, Bit]] = Field(default=[])  # (a, b): bit b reads as bit a
    input_waiting: Word = 0  # bits that read as one while serial input waits
    role: Literal["receive", "transmit"] | None = None


class Configured(Table):
    """Expressions over the registers that tell what the running firmware has set up."""

    clock_hz: str
    wait_states: str
    instruction_cache: str = "0"
    data_cache: str = "0"
    prefetch: str = "0"
    cache_ways: str = "0"  # for a cache whose ways firmware chooses


class Energy(Table):
    picojoules_per_cycle: float = Field(gt=0)
    low: float = Field(gt=0)
    high: float = Field(gt=0)
    basis: Literal["measured", "datasheet", "assumed"]
    conditions: str


class Hardware(Table):
    """How to know, flash and supply the real board."""

    target: str = Field(pattern=r"^[A-Za-z0-9_.-]+$")  # pyOCD's name for the chip
    connect: Literal["halt", "under-reset", "pre-reset", "attach"] = "halt"
    swd_khz: int = Field(default=4000, gt=0)
    id_address: Word
    id_mask: Word = 0xFFF
    id: Word
    id_clock: tuple[Word, Bit] | None = None  # an enable bit that the id register needs
    revisions: dict[Name, Word] = Field(default={})  # the id's upper half; if any is listed, no other will do
    supplied_as: tuple[str, ...] = ()  # pyOCD's names for the boards whose core supply board.c selects
    same_supply: bool = False  # the user's word that this other board is wired as those are
    dual_bank: tuple[Word, Bit] | None = None  # the option bit that must agree with flash.banks
    debug_in_sleep: Word | None = None  # DBGMCU_CR, whose low bits a probe sets to keep the clocks running
    marker: str | None = None  # the pin that board_mark drives
    systick_wakes: bool = True  # whether SysTick runs while the core sleeps
    min_volts: float = Field(default=1.8, gt=0)
    max_volts: float = Field(default=3.3, gt=0, le=5)  # also the supply, unless another is asked for


class Board(Table):
    name: str
    folder: Path
    title: str
    chip: str
    core: Core
    fpu: Literal["none", "single", "double"]
    clock: Clock
    flash: Flash
    ram: dict[Name, Ram] = Field(min_length=1)  # fastest first
    cache: Cache = Cache()
    placement: Placement = Placement()
    serial: Serial
    dma: Dma | None = None  # only streaming wake-word firmware needs it
    energy: Energy
    hardware: Hardware | None = None  # without it, the board runs only in the emulators
    timing: Timing | None = None  # without it, every memory answers at once
    configured: Configured
    registers: dict[Name, Register]

    @property
    def memories(self) -> dict[str, Memory]:
        return {"flash": self.flash, **self.ram}

    @property
    def general_ram(self) -> list[str]:
        """Where data goes unasked, the quickest first."""
        return [name for name, ram in self.ram.items() if ram.use == "data"] or list(self.ram)

    @property
    def wait_states(self) -> int:
        return sum(self.clock.mhz > limit for limit in self.flash.mhz_by_wait_states)

    @property
    def cache_bytes(self) -> tuple[int, int]:
        """Of code, and of data, that can stay cached."""
        if not (timing := self.timing):
            return 0, 0
        code, data = (
            each.lines * each.line_bytes if each else 0
            for each in (timing.instruction_cache, timing.data_cache)
        )
        return code, code // 2 if timing.unified_cache else data

    @model_validator(mode="after")
    def _placement_names_memories(self) -> Self:
        for part, memory in self.placement:
            choices = ["flash" if part in ("code", "weights") else "auto", *self.ram]
            if memory not in choices:
                raise ValueError(f"placement.{part} cannot be '{memory}'. {suggest(memory, choices)}")
        return self

    @model_validator(mode="after")
    def _wait_states_cover_the_clock(self) -> Self:
        if self.clock.max_mhz > self.flash.mhz_by_wait_states[-1]:
            raise ValueError("flash.mhz_by_wait_states must reach clock.max_mhz")
        return self
