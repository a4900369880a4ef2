"""The user's own code, through the real compilers and emulators."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVR

import cyclebook
from cyclebook import BadInput, WrongOutput
from cyclebook.board.catalog import load_board
from cyclebook.paths import FIRMWARE
from cyclebook.study import run as run_module
from cyclebook.toolchain.compilers import gcc_core_flags
from emulated_desk import desk  # noqa: F401
from support import DIGITS, H743, ROOT, command, json_lines

# ruff: noqa: F811

M4, M0 = "nucleo_l4r5", "nucleo_g0b1"
needs_gcc = pytest.mark.skipif(not shutil.which("arm-none-eabi-g++"), reason="Arm's GCC is not installed")
TOOLCHAINS = ["zig", pytest.param("gcc", marks=needs_gcc)]
PORTS = """
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "cyclebook.h"
static int in, out;
void *cyclebook_input(int index) { return &in; }
const void *cyclebook_output(int index) { return &out; }
"""
NUMBERS = np.array([3, 1, 4], np.int32)


def folder_of(tmp_path, invoke, before="", manifest="", name="mine", suffix=".c"):
    """Code from one int, `in`, to another, `out`."""
    folder = tmp_path / name
    folder.mkdir(exist_ok=True)
    (folder / f"main{suffix}").write_text(f"{PORTS}{before}\nvoid cyclebook_invoke(void) {{ {invoke} }}\n")
    (folder / "model.toml").write_text(
        f'inputs = [{{dtype = "int32"}}]\noutputs = [{{dtype = "int32"}}]\n{manifest}'
    )
    return folder


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/own-code.md").read_text(), re.S))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loudest").mkdir()
    (tmp_path / "loudest/model.toml").write_text(blocks["toml"])
    (tmp_path / "loudest/loudest.c").write_text(blocks["c"])
    rows = np.random.default_rng(0).normal(size=(9, 16))
    np.savez("in.npz", rows)
    np.savez("out.npz", abs(rows).argmax(1))
    checked = ["--input", "in.npz", "--expected", "out.npz", "--save", "saved.jsonl"]
    done = command(*blocks["sh"].split()[1:], *checked)
    assert done.returncode == 0, done.stderr
    assert re.search(r"(?s)loudest on nucleo_l4r5.*68 B of variables.*against the expected", done.stdout)
    (record,) = json_lines((tmp_path / "saved.jsonl").read_text())
    assert (record["model"], record["verified"], record["samples"]) == ("loudest", "exact", 9)
    assert sum(record["causes"].values()) == record["cycles"] == record["layers"][0]["cycles"] > 16 * 4
    assert record["energy_uj"] > 0


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_variables_stack_heap_and_constants_are_all_counted(tmp_path, fast, toolchain):
    def cost(zeros=4, ones=4, table=4, named=4, stack=40, heap=40):
        before = f"""
            volatile char zeros[{zeros}], ones[{ones}] = {{1}};
            const char table[{table}] = {{2, 3}};
            __attribute__((section(".my_own"))) volatile char named[{named}] = {{4}};
            char *volatile kept;
            __attribute__((noinline)) int cyclebook_setup(void) {{
                volatile char local[{stack}];
                *(kept = (char *)local) = 0;
                return local[0];
            }}"""
        invoke = f"kept = malloc({heap}); free(kept); out = zeros[0] + ones[0] + named[0] + table[in & 1];"
        folder = folder_of(tmp_path, invoke, before)
        result = fast.run(folder, M4, inputs=NUMBERS, expected=7 + NUMBERS % 2, toolchain=toolchain)
        assert result.verified == "exact"
        code = result.code
        assert result.peak_sram_bytes == code.static_bytes + code.heap_bytes + result.memory.stack_bytes
        return np.array([code.static_bytes, code.heap_bytes, result.memory.stack_bytes, result.flash_bytes])

    more = cost(1004, 2004, 4004, 8004, 3040, 5040) - cost()
    assert more == pytest.approx([1000 + 2000 + 8000, 5000, 3000, 2000 + 4000 + 8000], abs=48)


def test_the_heap_is_used_again_and_keeps_what_it_holds(tmp_path, fast):
    invoke = """
        unsigned char *held[8] = {0}; unsigned sizes[8] = {0}, seed = in;
        for (int step = 0; step < 300; step++) {
            seed = seed * 1664525 + 1013904223;
            unsigned slot = seed >> 29, size = 1 + (seed >> 8) % 100;
            if (seed & 1 << 20) { free(held[slot]); held[slot] = calloc(size, 1); assert(!held[slot][size - 1]); }
            else { held[slot] = realloc(held[slot], size); assert(!sizes[slot] || held[slot][0] == slot + 1); }
            memset(held[slot], slot + 1, sizes[slot] = size);
            for (int i = 0; i < 8; i++) assert(!sizes[i] || held[i][0] + held[i][sizes[i] - 1] == 2 * i + 2);
        }
        for (int i = 0; i < 8; i++) free(held[i]);"""
    assert 400 < fast.run(folder_of(tmp_path, invoke), M4, inputs=NUMBERS).code.heap_bytes < 2000


def test_variables_too_large_for_one_ram_go_to_the_next_or_are_refused(tmp_path, fast):
    folder = folder_of(tmp_path, "big[in] = 5; out = big[in] + big[0];", "volatile char big[300000];")
    result = fast.run(folder, H743, inputs=NUMBERS, expected=np.full(3, 5), toolchain="zig")
    assert (result.memory.arena_in, result.verified) == ("axi_sram", "exact")
    with pytest.raises(BadInput, match=r"needs 300,0\d\d bytes for its variables, and sram has 147,456"):
        fast.run(folder, M0)


MARKED = """
    for (int lap = 0; lap < 2; lap++) {
        cyclebook_layer(0); for (volatile int i = 0; i < 100 * in; i++);
        cyclebook_layer(2); for (volatile int i = 0; i < 300 * in; i++);
    }
    out = 2 * in;"""


def test_marks_split_the_cycles_and_both_emulators_agree(tmp_path, fast, renode):
    folder = folder_of(tmp_path, MARKED, manifest='layers = ["short", "never", "long"]')
    ours, theirs = (bench.run(folder, M4, inputs=NUMBERS, expected=2 * NUMBERS) for bench in (fast, renode))
    assert ours.model_dump(exclude={"target", "time"}) == theirs.model_dump(exclude={"target", "time"})
    short, never, long = (layer.cycles for layer in ours.layers)
    assert (never, long / short) == (0, pytest.approx(3, rel=0.05))
    assert short + long == pytest.approx(ours.cycles, rel=0.02)
    assert ours.cycles_min < ours.cycles < ours.cycles_max
    assert all(sum(dict(layer.causes).values()) == layer.cycles for layer in ours.layers)


def test_a_board_counts_and_meters_it(tmp_path, desk, monkeypatch):
    build = run_module.build_code
    monkeypatch.setattr(run_module, "build_code", lambda *given: desk.remember(build(*given)))
    manifest = 'layers = ["a", "b", "c"]\nsamples = "in.npz"\nexpected = "out.npz"'
    folder = folder_of(tmp_path, MARKED, manifest=manifest)
    np.savez(folder / "in.npz", NUMBERS)
    np.savez(folder / "out.npz", 2 * NUMBERS)
    desk.add_meter("ppk2")
    done = desk.run("--json", "--meter", "ppk2", models=[folder])
    assert done.status == 0, done.err
    (record,) = json_lines(done.out)
    assert (record["cycles_source"], record["energy_source"], record["verified"]) == (
        "counter",
        "meter",
        "exact",
    )
    assert record["modelled_cycles"] == pytest.approx(record["cycles"], rel=0.02)
    assert record["layers"][2]["modelled_cycles"] == pytest.approx(record["layers"][2]["cycles"], rel=0.02)


def test_verified_claims_only_what_was_checked(tmp_path, fast):
    def verdict(expected, tolerance=0):
        folder = folder_of(tmp_path, "out = in;", manifest=f"tolerance = {tolerance}")
        return fast.run(folder, M4, inputs=NUMBERS, expected=expected).verified

    assert [verdict(NUMBERS), verdict(NUMBERS + 1, 1), verdict(None)] == ["exact", "close", "unchecked"]
    assert verdict(NUMBERS, 100) == "unchecked"  # code that did nothing would pass
    with pytest.raises(WrongOutput, match=r"1 of 3 .* sample 2, output 0 is 4 where 4.5 is expected"):
        verdict(np.array([3, 1, 4.5]))
    with pytest.raises(BadInput, match=r"shape \(2,\).*shape \(3,\)"):
        verdict(NUMBERS[:2])
    with pytest.raises(BadInput, match="--expected is for your own code"):
        fast.run(DIGITS, M4, expected=NUMBERS)


def test_state_must_be_declared_and_then_starts_afresh(tmp_path, fast):
    code = "out = total += in;", "int total = 10;"
    with pytest.raises(WrongOutput, match="state = true"):
        fast.run(folder_of(tmp_path, *code), M4, inputs=NUMBERS)
    folder = folder_of(tmp_path, *code, "state = true")
    assert fast.run(folder, M4, inputs=NUMBERS, expected=10 + NUMBERS.cumsum(), repeats=2).verified == "exact"


def test_the_harness_leaves_its_names_to_the_user(tmp_path, fast):
    names = [
        *re.findall(r"#define (\w+)", (FIRMWARE / "code/names.h").read_text()),
        "stack_top",
        "data_start",
    ]
    assert "model" in names
    before = "".join(f"volatile int {name} = 1;\n" for name in names)
    folder = folder_of(tmp_path, f"out = {' + '.join(names)};", before, name="-it's é")
    (folder / "model.h").write_text("#error this is not the harness's")
    result = fast.run(folder, M4)
    assert result.outputs[0].tolist() == [len(names)] * 5
    assert (result.model, result.verified, result.code.made_up_inputs) == ("-it's é", "unchecked", True)


@needs_gcc
@pytest.mark.parametrize(
    ("estimator", "way", "board", "toolchain"),
    [
        (
            RandomForestClassifier(3, max_depth=4, random_state=0),
            "emlearn int16, corrected, table",
            M0,
            "gcc",
        ),
        (RandomForestClassifier(3, max_depth=4, random_state=0), "m2cgen", M4, "zig"),
        (MLPClassifier((8,), "tanh", solver="lbfgs", tol=0.1, random_state=0), "emlearn", M4, "zig"),
        (SVR(gamma=0.001, epsilon=4), "m2cgen", M0, "zig"),
    ],
)
@np.errstate()  # importing emlearn makes every later underflow an error
def test_what_emlearn_and_m2cgen_export(tmp_path, fast, monkeypatch, estimator, way, board, toolchain):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from exporters import exporters

    x, y = load_digits(return_X_y=True)
    expected = estimator.fit(x[:150], y[:150]).predict(x[:6])
    export = exporters(estimator, whole_numbers=True)[way]()
    folder = export.write(tmp_path / "exported", 64)
    with (folder / "model.toml").open("a") as manifest:
        manifest.write("tolerance = 1e-9")
    result = fast.run(
        folder, board, inputs=x[:6].astype(export.input_type), expected=expected, toolchain=toolchain
    )
    assert result.verified in (("exact", "close") if isinstance(estimator, SVR) else ("exact",))


LIBRARY = """
#include <cmath>
#include <vector>
struct Curve { virtual float at(float x) const = 0; virtual ~Curve() {} };
struct Tanh : Curve { float at(float x) const override { return std::tanh(x); } };
struct Power : Curve {
    float exponent;
    Power(float seed) : exponent(std::sqrt(seed)) {}
    float at(float x) const override { return std::pow(std::exp(x), exponent); }
};
volatile float seed = 2.25f;
Power power(seed);
Curve *curves[] = {new Tanh, &power};
static float in[2], out[2];
extern "C" void *cyclebook_input(int) { return in; }
extern "C" const void *cyclebook_output(int) { return out; }
extern "C" void cyclebook_invoke() {
    static Power late(seed);
    for (int i = 0; i < 2; i++) out[i] = curves[i]->at(in[i]) + late.exponent;
}
"""
SETUP = 'extern volatile float seed; extern "C" int cyclebook_setup() { seed = 9; return 0; }'


@needs_gcc
@pytest.mark.parametrize(("board", "toolchain"), [(M4, "gcc"), (M4, "zig"), (M0, "gcc")])
def test_a_cpp_static_library(tmp_path, fast, board, toolchain):
    chip = load_board(board)
    compiler = ["arm-none-eabi-g++", *gcc_core_flags(chip), "-O2", "-xc++", "-c", "-", "-o"]
    for member, source in (("net.o", LIBRARY), ("setup.o", SETUP)):
        subprocess.run([*compiler, member], input=source, text=True, cwd=tmp_path, check=True)
    subprocess.run(
        ["arm-none-eabi-ar", "rcs", f"lib{chip.core}.a", "net.o", "setup.o"], cwd=tmp_path, check=True
    )
    ports = '[{dtype = "float32", shape = [2]}]'
    (tmp_path / "curves.toml").write_text(
        f'inputs = {ports}\noutputs = {ports}\nlibraries = ["lib{{core}}.a"]\ntolerance = 1e-5'
    )
    x = np.random.default_rng(0).uniform(-1, 1, (6, 2)).astype(np.float32)
    expected = np.stack([np.tanh(x[:, 0]), np.exp(1.5 * x[:, 1])], 1) + 3
    result = fast.run(tmp_path / "curves.toml", board, inputs=x, expected=expected, toolchain=toolchain)
    assert result.model == "curves"
    assert result.verified in ("exact", "close")
    assert result.code.heap_bytes > 0
    assert result.flash_bytes > 1000  # libm is counted


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_cpp_sources_have_the_standard_containers(tmp_path, fast, toolchain):
    before = "#include <algorithm>\n#include <cmath>\n#include <numeric>\n#include <vector>\nstd::vector<int> v{5, 6};"
    invoke = """auto w = v; w.push_back(in); printf("%d\\n", in);
        out = std::accumulate(w.begin(), w.end(), *std::min_element(w.begin(), w.end()));"""
    folder = folder_of(tmp_path, invoke, before, suffix=".cpp")
    assert (
        fast.run(folder, M4, inputs=NUMBERS, expected=11 + 2 * NUMBERS, toolchain=toolchain).verified
        == "exact"
    )


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_compile_error_is_shown_as_the_compiler_wrote_it(tmp_path, fast, toolchain):
    with pytest.raises(BadInput, match=r"(?s)main\.c:12:\d+: error: .*nonsense.*\n.*out = nonsense;.*\n.*\^"):
        fast.run(folder_of(tmp_path, "out = nonsense;"), M4, toolchain=toolchain)
    with pytest.raises(BadInput, match=r"(?s)does not link.*undefined.*absent"):
        fast.run(folder_of(tmp_path, "absent();", "void absent(void);"), M4, toolchain=toolchain)


RECURSION = "int deep(int n) { volatile int pad[50]; pad[0] = n; return n ? deep(n - 1) + pad[0] : 0; }"
FAILURES = {
    "stray": ("out = *(volatile int *)0x70000000;", "", "faulted: a bus error in cyclebook_invoke"),
    "trap": ('__asm__("udf 0");', "", "faulted: an undefined instruction in cyclebook_invoke"),
    "stack": ("out = deep(100000);", RECURSION, "overran its stack of 16,384 bytes. Raise stack_bytes"),
    "hang": ("for (;;) *(volatile int *)&out = 1;", "", "hangs: cyclebook_invoke did not return within 2 s"),
    "assert": ("assert(in < 0);", "", "assertion on line 12 failed in cyclebook_invoke"),
    "abort": ("abort();", "", "called abort or exit in cyclebook_invoke"),
    "heap": ("for (;;) kept = malloc(5000);", "void *volatile kept;", "heap has no room for 5,0"),
    "setup": ("", "int cyclebook_setup(void) { return -7; }", "cyclebook_setup returned -7"),
    "mark": ("cyclebook_layer(1);", "", r"cyclebook_layer\(1\) .* no such entry"),
    "marks": ("for (int i = 0; i < 300; i++) cyclebook_layer(0);", "", "passed 255 marks"),
}


@pytest.mark.parametrize(
    ("target", "kind"), [*(("fast", kind) for kind in FAILURES), ("renode", "stray"), ("renode", "stack")]
)
def test_code_that_fails_is_told_why(tmp_path, request, target, kind):
    invoke, before, message = FAILURES[kind]
    manifest = f'layers = ["only"]\ntimeout_seconds = {2 if kind == "hang" else 60}'
    with pytest.raises(BadInput, match=message):
        request.getfixturevalue(target).run(folder_of(tmp_path, invoke, before, manifest), M4, inputs=NUMBERS)


@pytest.mark.parametrize(
    ("target", "board", "load"),
    [
        *(("fast", M4, load) for load in ("ldrd r2, r3, [%0]", "ldm %0, {r2, r3}", "vldr s0, [%0]")),
        ("fast", M0, "ldr r2, [%0]"),
        ("renode", M0, "ldr r2, [%0]"),
    ],
)
def test_an_unaligned_access_faults_as_on_the_chip(tmp_path, request, target, board, load):
    invoke = f'__asm__ volatile("{load}" : : "l"((char *)&in + 2) : "r2", "r3");'
    with pytest.raises(BadInput, match="faulted: an unaligned access in cyclebook_invoke"):
        request.getfixturevalue(target).run(folder_of(tmp_path, invoke), board, inputs=NUMBERS)


def test_code_that_overruns_an_array_into_the_harness_is_suspected(tmp_path, fast):
    invoke = "for (int i = 0; i < 3000; i++) ((volatile char *)few)[i] = 1;"
    folder = folder_of(tmp_path, invoke, "char few[20];", "timeout_seconds = 1")
    with pytest.raises(cyclebook.CyclebookError, match=r"mine (wrote outside its own variables|faulted)"):
        fast.run(folder, M4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sorces = []", "no key 'sorces'. Did you mean sources"),
        ('sources = ["*.cpp"]', r"no file matches '\*.cpp'"),
        ('libraries = ["main.c"]', "not a static library"),
        ('expected = "out.npz"', "needs `samples`"),
        ("stack_bytes = 8000000", "needs 8,000,000 bytes for the stack"),
        ("[", "not TOML"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, fast, line, message):
    with pytest.raises(BadInput, match=message):
        fast.run(folder_of(tmp_path, "", manifest=line), M4)


def edit_unseen(path, text):
    """Leaves the size and the time as they were."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_no_edit_is_hidden_by_a_cache(tmp_path, fast, toolchain):
    header, table = tmp_path / "far away.h", tmp_path / "table.bin"
    header.write_text("#define N 10")
    table.write_text("1")
    before = r"""#include "../far away.h"
        extern const char table[];
        __asm__(".pushsection .rodata\n table: .incbin \"../table.bin\"\n .popsection");"""
    folder, results = folder_of(tmp_path, "out = N + table[0] - '0';", before), []
    for path, text in ((table, "1"), (header, "#define N 20"), (table, "2")):
        edit_unseen(path, text)
        results.append(fast.run(folder, M4, toolchain=toolchain))
    assert [result.outputs[0][0] for result in results] == [11, 21, 22]
    assert results[0].model_sha256 != results[1].model_sha256


def test_a_suite_sees_an_edit_and_the_gate_and_report_take_its_records(tmp_path):
    (tmp_path / "laps.h").write_text("#define LAPS 100")
    folder_of(tmp_path, "for (volatile int i = 0; i < LAPS; i++);", '#include "../laps.h"', name="v1.2")
    (tmp_path / "suite.toml").write_text(f'models = ["v1.2"]\nboards = ["{M4}"]\non = "fast"')
    old, new = tmp_path / "old.jsonl", tmp_path / "new.jsonl"
    for path, laps in ((old, 100), (new, 900)):
        edit_unseen(tmp_path / "laps.h", f"#define LAPS {laps}")
        path.write_text(cyclebook.run_suite(tmp_path / "suite.toml")[0].model_dump_json() + "\n")
    (verdict,) = cyclebook.check(old, new)
    assert (verdict.model, verdict.layers[0].name, verdict.change > 5) == ("v1.2", "invoke", True)
    cyclebook.report([old, new], tmp_path / "page.html")
    assert "v1.2" in (tmp_path / "page.html").read_text()
