"""What `run` and `cost` return. docs/results.md explains each key."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from cyclebook.board.schema import Core
from cyclebook.results.base import Result
from cyclebook.results.latency import TableSummary

SCHEMA = 1

Source = Literal["analytic", "modelled", "counter", "meter"]


class LayerCost(Result):
    name: str
    op: str
    shape: tuple[int, ...]
    params: int
    macs: int
    bytes_moved: int
    live_bytes: int
    receptive_field: tuple[int, int] | None


class AnalyticCost(Result):
    model: str
    params: int
    macs: int
    bytes_moved: int
    activation_peak_bytes: int


class Advice(Result):
    kind: str
    layers: list[str]
    text: str


class CostResult(AnalyticCost):
    class_only: bool = False
    features: str | None = None
    advice: list[Advice]
    layers: list[LayerCost]


class LayerEstimate(LayerCost):
    cycles: int


class BoardCostResult(AnalyticCost):
    board: str
    cycles: int
    cycles_source: Source = "analytic"
    cycles_worst: int | None = None
    cycles_worst_without_tie: int | None = None
    class_only: bool = False
    features: str | None = None
    latency_us: float
    peak_sram_bytes: int
    flash_bytes: int
    # How far a run's figure may be from each of those, either way.
    peak_sram_margin_bytes: int = 0
    flash_margin_bytes: int = 0
    fits: bool
    fit_is_sure: bool = True  # or it is within the margin of a memory's size
    why_not: str | None
    table: TableSummary | None = None  # that priced the cycles; none for a classical model
    warnings: list[str] = Field(default=[])
    advice: list[Advice]
    layers: list[LayerEstimate]


class Causes(Result):
    """Where modelled cycles go. The five add up to the whole."""

    issue: int = 0
    stalls: int = 0
    branches: int = 0
    flash_waits: int = 0
    cache_misses: int = 0


class LayerRun(LayerCost):
    kernel: str | None  # None for a layer that needs no code
    cycles: int
    instructions: int | None
    causes: Causes | None
    modelled_cycles: int | None = None  # on a board: what the timing model gives for the same firmware
    modelled_difference: float | None = None  # modelled over counted, less one


class CyclesError(Result):
    """The timing model's error against published silicon results for this core, as fractions."""

    mean: float
    worst: float
    images: int
    borrowed: bool


class Memory(Result):
    arena_bytes: int
    arena_bound_bytes: int
    state_bytes: int
    arena_used_bytes: int
    stack_bytes: int
    arena_in: str
    stack_in: str
    code_in: str
    weights_in: str
    harness_sram_bytes: int
    harness_flash_bytes: int


class ArenaBuffer(Result):
    """Bytes of the arena that are in use from layer `first` to layer `last`, both included."""

    offset: int
    nbytes: int
    first: int
    last: int
    scratch: bool = False


class Spread(Result):
    min: int
    median: int
    max: int


class Rig(Result):
    """The board that a run used."""

    probe: str
    port: str
    chip_id: int
    revision: str | None
    flashed: bool  # false if the image was there already
    clock_mhz_by_host: float


class PowerBudget(Result):
    """What a product draws that infers at a steady rate and idles in between."""

    rate_hz: float
    idle_mw: float
    busy: float  # the share of the time spent inferring; over 1, the chip cannot keep up
    mean_mw: float
    mean_low_mw: float
    mean_high_mw: float
    battery_hours: float | None


class MeteredEnergy(Result):
    """For a run, energies and times are of one inference; for a saved trace, of one window."""

    energy_uj: float  # the median over the windows
    energy_min_uj: float
    energy_max_uj: float
    energy_spread: float  # the standard deviation over the mean
    energy_above_idle_uj: float
    duration_us: float
    mean_mw: float
    peak_mw: float
    idle_mw: float
    windows: int
    sample_hz: float
    # The trace in brief, for `plot_trace`.
    outline: Any = Field(default=None, exclude=True, repr=False)


class MeterReading(MeteredEnergy):
    meter: str
    supply_volts: float | None  # None if the meter measures the voltage
    inferences_per_window: int
    idle_state: Literal["asleep", "awake"]


class TraceEnergy(MeteredEnergy):
    trace: str
    marker: str
    supply_volts: float | None  # None if the trace has a column of voltages
    energy_source: Source = "meter"
    power_budget: PowerBudget | None = None


class StreamCost(Result):
    """A streamed run's cycles, latency and energy are those of one hop."""

    hop: int
    window: int
    state_bytes: int
    stopped_at: str | None  # the first layer that needs its whole input
    hop_to_go_on: int | None = None  # the least with which that layer would be streamed too
    window_cycles: int | None  # of the same model on a whole window, if that fits the board
    saving: float | None
    load: float | None  # the share of the core's time that it takes at the sample rate given


class PatchCost(Result):
    """Layers that run a few rows at a time so that the model fits."""

    layers: list[str]
    bands: int
    extra_macs: int  # of the rows that neighbouring bands both compute


class CodeFigures(Result):
    """Of the user's own code. Its variables and heap stand as the arena in `memory`."""

    static_bytes: int
    heap_bytes: int
    setup_cycles: int
    worst_difference: float | None  # from the expected outputs, if there are any
    made_up_inputs: bool


class RunResult(AnalyticCost):
    schema_version: int = Field(default=SCHEMA, alias="schema")
    board: str
    target: str
    core: Core
    clock_mhz: float
    cycles: int
    cycles_min: int
    cycles_max: int
    # Only for a classical model:
    cycles_worst: int | None = None
    cycles_worst_without_tie: int | None = None
    made_up_rows: str | None = None
    class_only: bool = False
    features: str | None = None
    cycles_source: Source
    cycles_error: CyclesError | None
    instructions: int | None
    causes: Causes | None
    latency_us: float
    peak_sram_bytes: int
    flash_bytes: int
    memory: Memory
    buffers: list[ArenaBuffer] = Field(default=[])
    energy_uj: float
    energy_source: Source
    energy_low_uj: float
    energy_high_uj: float
    energy_basis: str
    energy_conditions: str
    verified: Literal["exact", "close", "unchecked"]
    samples: int
    litert_steps: int | None
    settings: dict[str, Any]
    optimize: str
    stream: StreamCost | None = None
    patches: PatchCost | None = None
    code: CodeFigures | None = None
    toolchain: str
    timing_model: int
    version: str
    model_sha256: str
    input_sha256: str
    firmware_sha256: str
    commit: str | None
    time: datetime
    layers: list[LayerRun]
    power_budget: PowerBudget | None = None
    # Only on a board:
    cycles_cold: Spread | None = None
    modelled_cycles: int | None = None
    modelled_difference: float | None = None
    rig: Rig | None = None
    meter: MeterReading | None = None
    # One array for each output of the model, with a row for each sample.
    outputs: list[Any] = Field(default=[], exclude=True, repr=False)


class ExportResult(Result):
    model: str
    board: str
    name: str
    folder: str
    files: list[str]
    arena_bytes: int
    class_only: bool = False
    features: str | None = None
    flags: list[str]


class BoardSummary(Result):
    board: str
    title: str
    chip: str
    core: Core
    clock_mhz: int
    sram_bytes: int
    flash_bytes: int
    cycles_error: CyclesError


class NetworkSummary(Result):
    model: str
    family: str
    settings: dict[str, Any]
    params: int
    macs: int


class Finding(Result):
    check: str
    status: Literal["ok", "absent", "broken"]  # something absent is optional, or is installed on first use
    detail: str
