"""`--on board`, through real pyOCD and pyserial, against an emulated probe and chip."""

import errno
import struct
from itertools import chain, repeat

import numpy as np
import pytest
import serial
from pyocd.board.board_ids import BOARD_ID_TO_INFO
from pyocd.flash.loader import MemoryLoader
from pyocd.target import TARGET
from pyocd.target.pack import pack_target

import cyclebook
from cyclebook import ToolFault
from cyclebook.board.catalog import bundled_boards
from cyclebook.study.desk import Desk
from cyclebook.study.latency import measure
from cyclebook.study.latency.probes import Setting
from cyclebook.target import chip, frames, harness, link
from cyclebook.target.board import clock, flash
from cyclebook.target.board.discover import find_board
from emulated_board import FLASH
from emulated_desk import SERIAL_NUMBER, SLOW, desk  # noqa: F401
from networks import Network
from support import BOARDS, DIGITS, H743, WATCH, firmware_for, json_lines

# ruff: noqa: F811


def requests(data):
    """The kind of each request, with its first four words."""
    return [
        struct.unpack_from("<I4x4I", payload + bytes(16))
        for payload in frames.Decoder().feed(data)
        if payload
    ]


def test_a_board_is_flashed_counted_and_compared_with_the_model(desk, fast):
    runs = []
    desk.board.on_request = lambda data: runs.extend(
        r[1:4] for r in requests(data) if r[0] == link.Request.RUN
    )
    result = cyclebook.run(DIGITS, H743, on="board")[0]
    image = desk.built[-1].image
    assert desk.board.flash[: len(image)].tobytes() == image
    assert (result.target, result.cycles_source, result.verified) == ("board", "counter", "exact")
    assert (result.cycles_error, result.instructions, result.energy_source) == (None, None, "modelled")
    assert (result.rig.probe, result.rig.revision, result.rig.flashed) == (SERIAL_NUMBER, "V", True)
    assert result.rig.clock_mhz_by_host == pytest.approx(480, rel=0.01)
    assert 0 < result.cycles_min <= result.cycles <= result.cycles_max < result.cycles_cold.min
    assert sum(layer.cycles for layer in result.layers) == pytest.approx(result.cycles, rel=0.02)
    # Every timed run is warmed up, but for the one from reset.
    timed = [run for run in runs if run[0] != harness.Pass.KNOWN_LOOP]
    assert timed == [(1, 1, 1)] * 4 + [(0, 1, 5), (0, 0, 1)]
    emulated = fast.run(DIGITS, H743, repeats=5)
    assert result.modelled_cycles == emulated.cycles
    assert [layer.modelled_cycles for layer in result.layers] == [layer.cycles for layer in emulated.layers]
    assert result.peak_sram_bytes == emulated.peak_sram_bytes
    assert not desk.probe.is_open
    assert not desk.probe.keeps_clocks_in_sleep


def test_a_suite_runs_on_the_chosen_board_with_a_meter_and_is_never_cached(desk, tmp_path):
    desk.add_board("0011223344")
    desk.add_meter("js220")
    suite, out = tmp_path / "cyclebook.toml", tmp_path / "results.jsonl"
    suite.write_text(f'models = ["{DIGITS}"]\nboards = "{H743}"\noptions.settings.clock.mhz = 16\n')
    on_the_desk = "--probe", SERIAL_NUMBER, "--meter", "js220"
    done = desk.command("suite", suite, "--on", "board", *on_the_desk, "--out", out)
    assert done.status == 0, done.err
    (record,) = json_lines(out.read_text())
    assert (record["cycles_source"], record["energy_source"]) == ("counter", "meter")
    assert record["rig"]["probe"] == SERIAL_NUMBER
    assert "Add --on board" in desk.command("suite", suite, *on_the_desk).err
    desk.probes.clear()
    assert desk.command("suite", suite, "--on", "board", "--out", out).status == 3
    assert "cycles" not in json_lines(out.read_text())[0]


def test_a_table_is_measured_on_the_board(desk, tmp_path, monkeypatch):
    def small(board, count):
        ends = (cyclebook.start(40).dense(8 * n + 8).softmax() for n in range(count))
        return [Setting(cyclebook.Network(end), board) for end in ends]

    monkeypatch.setattr(measure, "probe_networks", small)
    monkeypatch.setattr(measure, "FEWEST_NETWORKS", 5)
    chosen = "--board", H743, "--set", "clock.mhz=16", "--networks", 5
    done = desk.command("table", *chosen, "--on", "board", "--out", tmp_path / "latency.json", "--json")
    assert done.status == 0, done.err
    (summary,) = json_lines(done.out)
    assert (summary["cycles_source"], summary["networks"]) == ("counter", 5)
    assert summary["error"]["mean"] < 0.2


def test_a_chip_slower_than_the_model_shows_in_every_layer(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    desk.board.settings = {"configured.instruction_cache": "0"}
    done = desk.run("--save", tmp_path / "r.jsonl")
    (record,) = json_lines((tmp_path / "r.jsonl").read_text())
    assert record["modelled_difference"] == pytest.approx(record["modelled_cycles"] / record["cycles"] - 1)
    assert all(layer["modelled_difference"] < -0.05 for layer in record["layers"] if layer["cycles"])
    assert f"{record['layers'][0]['modelled_difference']:+.1%}" in done.out
    assert all(word in done.out for word in ("Counted", "Cold", "chip's counter", "revision V"))


def test_an_identical_image_is_not_flashed_again(desk):
    desk.record()
    desk.board.erased.clear()
    assert (desk.record()["rig"]["flashed"], desk.board.erased) == (False, [])


def test_revision_y_is_run_and_modelled_at_400_mhz(desk, fast):
    desk.board.idcode = 0x10036450
    uncached = {"cache.data": False}  # so that the wait states show
    result = cyclebook.run(DIGITS, H743, on="board", settings=uncached, repeats=1)[0]
    assert (result.rig.revision, result.clock_mhz) == ("Y", 400)
    assert result.modelled_cycles == pytest.approx(result.cycles, rel=0.005)
    assert result.modelled_cycles < 0.97 * fast.run(DIGITS, H743, settings=uncached).cycles


def test_a_model_with_no_room_to_keep_its_input_is_warmed_up_too(desk, tmp_path):
    network = Network()
    model = network.save(tmp_path / "m.tflite", network.mean(network.input((1, 900, 8)), [1]))
    small = {"ram.dtcm.kb": 12, "ram.axi_sram.use": "none", "ram.sram.use": "none"}
    result = cyclebook.run(model, H743, on="board", settings=small, repeats=2)[0]
    assert (desk.built[-1].layout.saved_input, result.verified) == (None, "exact")
    assert result.cycles_max < result.cycles_cold.min


def test_a_small_change_to_a_large_image_survives_the_erase_fault(desk):
    board = desk.remember(firmware_for(DIGITS)).subject.board
    image = bytearray(desk.built[-1].image.ljust(4096) + np.random.default_rng(0).bytes(270_000))
    desk.board.flash[: len(image)] = image
    image[30_000] ^= 1
    with flash.halted_at_reset(desk.probe, board) as (target, _):
        MemoryLoader(target.session).add_data(FLASH, image).commit()  # as pyOCD would by itself
        assert (desk.board.flash[: len(image)] != image).sum() > 100_000
        assert flash.program(target, FLASH, bytes(image))
        assert desk.board.flash[: len(image)].tobytes() == image
        image[30_000] ^= 1
        desk.board.stuck_byte = 265_000
        with pytest.raises(ToolFault, match=f"0x{FLASH + 265_000:08x} differs"):
            flash.program(target, FLASH, bytes(image))


def test_a_corrupted_flash_byte_is_never_run(desk):
    desk.board.stuck_byte = 5000
    assert "byte at 0x08001388 differs" in desk.failure()
    assert not desk.board.log


@pytest.mark.parametrize(
    ("idcode", "setting", "message"),
    [
        (0x10016480, "hardware.connect=halt", "not the STM32H743ZI"),
        (0x10016480, "hardware.connect=attach", "its id is 0x480, not 0x450"),
        (0x10016450, "hardware.connect=halt", "revision 0x1001"),
        (0x20036450, "hardware.id_address=0x10000100", "no id register"),
        (0x20036450, "hardware.dual_bank=[0x40022020, 22]", "--set flash.banks=1"),
    ],
)
def test_the_wrong_chip_is_not_erased(desk, idcode, setting, message):
    desk.board.idcode = idcode
    assert message in desk.failure("--set", setting)
    assert (desk.board.erased, desk.probe.is_open, desk.probe.is_reset_asserted()) == ([], False, False)


@pytest.mark.parametrize(("board_id", "message"), [("0843", "on a NUCLEO-H745ZI-Q"), (None, "does not say")])
def test_a_board_whose_supply_may_be_wired_otherwise_is_not_erased(desk, board_id, message):
    desk.probe.associated_board_info = BOARD_ID_TO_INFO.get(board_id)
    assert message in desk.failure()
    assert desk.board.erased == []


def test_the_users_word_on_the_supply_is_taken(desk):
    desk.probe.associated_board_info = None
    assert desk.record("--set", "hardware.same_supply=true")["verified"] == "exact"


def test_the_boards_that_share_a_supply_have_pyocds_names():
    named = {name for board in bundled_boards() for name in board.hardware.supplied_as}
    assert named and named <= {each.name for each in BOARD_ID_TO_INFO.values()}


def test_a_script_in_the_working_folder_is_not_run(desk, tmp_path, monkeypatch):
    (tmp_path / "pyocd_user.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    desk.board.idcode = 0x10016450
    assert "revision" in desk.failure()


def test_no_probe_and_no_permission(desk):
    desk.probe.open_error = OSError(errno.EACCES, "Access denied")
    assert "udev" in desk.failure()
    desk.probes.clear()  # as pyOCD does when it may not open the device
    assert "lack permission" in desk.failure()
    desk.ports.clear()
    assert "No debug probe is attached" in desk.failure()


def test_a_port_that_cannot_be_opened_stops_the_run_before_any_erase(desk, monkeypatch):
    with serial.Serial(desk.board.device, exclusive=True):
        assert "another program is using it" in desk.failure()

    def deny(port):
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial.Serial, "open", deny)
    assert "dialout" in desk.failure()
    assert not desk.board.erased


def test_among_several_boards_it_never_guesses(desk):
    other, _ = desk.add_board("683123456")
    desk.ports[-1].serial_number = "000683123456"
    assert "Choose one with --probe" in desk.failure(status=2)
    assert find_board("6831", None)[1] == other.device
    assert find_board(None, desk.board.device)[0] is desk.probe
    assert "belongs to another probe" in desk.failure(
        "--probe", "6831", "--port", desk.board.device, status=2
    )
    assert "No probe has 'abc'" in desk.failure("--probe", "abc")
    desk.add_port("/dev/second", (0x1366, 0x1051), "000683123456")
    assert "Choose one with --port" in desk.failure("--probe", "6831", status=2)
    assert desk.board.erased == other.erased == []


def test_a_second_run_cannot_take_the_probe(desk):
    with cyclebook.Bench("board", desk=Desk(probe=SERIAL_NUMBER[-4:])) as first:
        first.run(DIGITS, H743, settings=SLOW)
        assert "Another run is using probe" in desk.failure()


def test_a_chip_that_needs_a_pack_gives_the_command(desk, monkeypatch):
    monkeypatch.setattr(pack_target.ManagedPacks, "populate_target", lambda name: None)
    done = desk.command("run", DIGITS, "--board", "nucleo_l4r5", "--on", "board")
    assert done.status == 3
    assert "-m pyocd pack install stm32l4r5zitx`" in done.err


@pytest.mark.parametrize("name", BOARDS)
def test_each_board_names_a_target_that_pyocd_knows(name):
    known = {*TARGET, *(info.target for info in BOARD_ID_TO_INFO.values())}
    assert cyclebook.load_board(name).hardware.target in known


def test_when_connecting_under_reset_fails_the_message_gives_a_mode_that_works(desk):
    desk.probe.fails_under_reset = True
    assert "--set hardware.connect=attach" in desk.failure()
    assert desk.record("--set", "hardware.connect=attach")["verified"] == "exact"


def test_a_cable_pulled_while_flashing(desk):
    desk.probe.transfers_left = 3000
    assert "Check its USB cable" in desk.failure()
    assert desk.board.erased


@pytest.mark.parametrize(("mishap", "message"), [("unplug", "Lost the board"), ("reset", "reset itself")])
def test_a_mishap_in_mid_run_loses_no_earlier_result(desk, tmp_path, mishap, message):
    def on_request(data):
        if len(desk.built) == 2 and any(request[0] == link.Request.OUTPUT for request in requests(data)):
            getattr(desk.board, mishap)()

    desk.board.on_request = on_request
    done = desk.run("--json", "--save", tmp_path / "r.jsonl", models=(DIGITS, WATCH))
    assert (done.status, message in done.err) == (3, True)
    assert [record["model"] for record in json_lines((tmp_path / "r.jsonl").read_text())] == ["digits_cnn"]


def test_noise_cut_frames_and_an_older_runs_output_change_no_count(desk, monkeypatch):
    clean = desk.record()
    monkeypatch.setattr(link, "FIRST_RETRY_SECONDS", 0.2)
    stale = frames.encode(struct.pack("<IIQI", link.Reply.DONE, 7, 1234, 16_000_000)) + b"m-ready\r\n"
    random = np.random.default_rng(3)
    desk.board.transmit(stale)
    faults = [lambda data: stale + data, lambda data: random.bytes(50) + data, lambda data: data[:-9]]
    desk.board.spoil = lambda data: faults[random.integers(3)](data) if random.random() < 0.25 else data
    noisy = desk.record()
    assert (noisy["cycles"], noisy["layers"]) == (clean["cycles"], clean["layers"])


@pytest.mark.parametrize(("noise", "message"), [(b"", "line is dead"), (b"~noise~", "only damaged frames")])
def test_a_line_that_carries_nothing_of_use(desk, monkeypatch, noise, message):
    monkeypatch.setattr(harness, "REPLY_SECONDS", 0.5)
    desk.board.spoil = lambda data: noise
    assert message in desk.failure()


def test_a_busy_host_does_not_fail_the_clock(desk, monkeypatch):
    delays = chain([0, 0, 0], repeat(0.05))  # the first long run seems to take 50 ms more
    monkeypatch.setattr(clock, "perf_counter", lambda: desk.board.seconds_running + next(delays))
    assert desk.record()["rig"]["clock_mhz_by_host"] == pytest.approx(16, rel=0.01)


def test_a_counter_that_stands_still_gives_no_record(desk, monkeypatch):
    monkeypatch.setattr(chip, "DWT_KEY", 1)
    assert "counter cannot be trusted: it gave 0 cycles" in desk.failure()


def test_a_clock_that_is_not_what_the_firmware_says_gives_no_record(desk):
    desk.board.clock_error = 0.9
    assert "set the core to 16 MHz, but by this computer's clock it counts 14.4" in desk.failure()


def test_a_ready_bit_that_never_comes_is_named(desk):
    desk.board.settings = {"registers.PWR_D3CR.always": 0}
    assert "waited in vain for voltage scale 1" in desk.failure()


def test_doctor_lists_the_probes(desk):
    finding = cyclebook.doctor("false", probes=True)[-1]
    assert (finding.status, finding.detail) == ("ok", f"{SERIAL_NUMBER} ({desk.board.device})")
