"""Every form that a split can take on the chip gives the trainer's answer, on thresholds and with NaN."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

import cyclebook
from cyclebook.compiler.program import compile_graph
from cyclebook.compiler.trees.forms import Forms
from cyclebook.compiler.trees.thumb import Code
from cyclebook.compiler.tuning import Tuning
from cyclebook.model.classical.forest import Walk
from cyclebook.model.files import load_model
from cyclebook.study.job import given_samples
from cyclebook.toolchain.compilers import toolchain_for
from estimators import assert_agrees, assert_same_classes, fitted, hard_rows, on_host
from test_export import gcc

M0, M4, M33, M7 = "nucleo_g0b1", "nucleo_l4r5", "nucleo_u575", "nucleo_h743"


def sensors(features, classes, count, apart, seed=0):
    """Features that are tiny, huge, far from zero, of either sign, and sometimes missing."""
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    x = apart * random.permuted(np.tile(np.arange(classes), (features, 1)), axis=1).T[y]
    x = x + random.normal(size=(count, features))
    x = x * np.resize([1, 1e-12, 3e5, 0.1, 40], features) + np.resize([0, 0, 0, -980, 300], features)
    x[random.random(x.shape) < 0.01] = np.nan
    return x.astype(np.float32), y


def walk_of(model):
    return next(each for each in load_model(model).operations if isinstance(each, Walk))


def forms_of(model, board):
    return Forms(walk_of(model), Tuning.of(cyclebook.load_board(board), "speed"))


def straining(model, x, count=6):
    """With infinities and values that no key can hold, which scikit-learn does not take; the reference does."""
    rows = hard_rows("forest", model, x, count)
    wild = np.resize(np.float32([np.inf, -3e38, 0, -np.inf, 3e38, -0.0, 1e-45]), (2, x.shape[1]))
    return rows, np.vstack([rows, x[:count], wild])


def check(fast, model, x, board, **options):
    known, rows = straining(model, x)
    result = fast.run(model, board, inputs=rows, **options)
    assert result.verified == "exact" and result.cycles_max <= result.cycles_worst
    assert_agrees("forest", model, known, [each[: len(known)] for each in result.outputs])


@pytest.mark.parametrize(
    ("features", "classes", "board", "toolchain"),
    [(5, 2, M4, "zig"), (41, 3, M33, "gcc"), (10, 4, M7, "zig")],
)
def test_keys_and_a_lane_for_each_class(fast, features, classes, board, toolchain):
    x, y = sensors(features, classes, 200, apart=3.3)
    forest = RandomForestClassifier(71, random_state=0).fit(x, y)
    scales = forms_of(forest, board).keys.scales.values()
    assert any(each.offset for each in scales) and any(each.factor != 1 for each in scales)
    assert forms_of(forest, board).tracer.lanes == classes
    check(fast, forest, x, board, toolchain=toolchain)


def test_keys_and_halves_in_renode_tell_of_nan_too():
    x, y = sensors(5, 2, 200, apart=1)
    forest = RandomForestClassifier(20, random_state=0).fit(x, y)
    assert forms_of(forest, M4).keys
    with cyclebook.Bench("renode") as bench:
        check(bench, forest, x, M4)
        check(bench, *whole_numbered(9, -4), M4)


@pytest.mark.parametrize("in_halves", [False, True])
def test_code_for_the_fpu_also_builds_without_it(fast, in_halves):
    x, y = sensors(5, 2, 200, apart=1)
    forest, x = (
        whole_numbered(9, -4) if in_halves else (RandomForestClassifier(20, random_state=0).fit(x, y), x)
    )
    board, forms = cyclebook.load_board(M4), forms_of(forest, M4)
    program, (_, rows) = compile_graph(load_model(forest), board), straining(forest, x)
    assert forms.lowest if in_halves else forms.keys
    compiler = toolchain_for(board.model_copy(update={"fpu": "none"}), "zig")
    assert fast.measure(program, compiler, given_samples(program, rows)).verified == "exact"


@pytest.mark.parametrize("class_only", [False, True])
def test_thresholds_copied_to_the_stack(fast, class_only):
    random = np.random.default_rng(0)
    x = random.integers(0, 9, (200, 40)).astype(np.float32)
    forest = RandomForestClassifier(35, random_state=0).fit(x, x[:, :3].argmax(1))
    rows = hard_rows("forest", forest, x, 4)
    assert forms_of(forest, M0).copied
    outputs = fast.run(forest, M0, inputs=rows, class_only=class_only).outputs
    (assert_same_classes if class_only else assert_agrees)("forest", forest, rows, outputs)


@pytest.mark.parametrize(("board", "features"), [(M4, 70), (M0, 6)])
def test_rare_subtrees_as_records(fast, board, features):
    x, y = sensors(features, 5, 1500, apart=0.7)
    forest = ExtraTreesClassifier(16, max_depth=11, bootstrap=False, random_state=0).fit(x, y)
    assert sum(forms_of(forest, board).rare) > 200
    check(fast, forest, x, board)
    assert (
        fast.run(forest, board, inputs=x[-40:]).verified == "exact"
    )  # training rows reach the rarest leaves


@pytest.mark.parametrize(
    ("classes", "count", "options", "entry_bytes"),
    [
        (9, 600, {"max_depth": 6}, 1),
        (7, 9000, {"max_depth": 2}, 2),
        (7, 300, {"max_depth": 3, "bootstrap": False, "class_weight": {0: 0.37, 2: np.pi}}, 4),
        (2, 600, {"min_samples_leaf": 2}, 2),
        (5, 9000, {"max_depth": 2}, 2),
        (4, 300, {"max_depth": 3, "bootstrap": False, "class_weight": {0: 0.37, 2: np.pi}}, 2),
    ],
)
def test_mixed_leaves_in_each_form(classes, count, options, entry_bytes):
    x, y = sensors(5, classes, count, apart=0.8)
    forest = RandomForestClassifier(4, random_state=0, **options).fit(x, y)
    vote = next(each.call for each in load_model(forest).operations if each.output.name == "tree_votes")
    assert (vote.params["entry_bytes"], vote.params["dense"]) == (entry_bytes, classes < 7)
    assert_agrees("forest", forest, x[:200], on_host(forest, x[:200]))


@pytest.mark.parametrize(
    ("classes", "board", "options"),
    [(2, M4, {}), (3, M0, {"class_only": True}), (4, M33, {"optimize": "size", "toolchain": "gcc"})],
)
def test_ties_in_a_tally_that_keeps_some_leaves(fast, classes, board, options):
    """The labels are noise. Three trees are cut short, and their thirds add up as only the trainer's order does."""
    random = np.random.default_rng(1)
    x, y = random.normal(size=(45, 3)).astype(np.float32), np.arange(45) % classes
    forest = RandomForestClassifier(12, random_state=0).fit(x, y)
    forest.estimators_[1::4] = RandomForestClassifier(3, min_samples_leaf=2, random_state=0).fit(x, y)
    assert walk_of(forest).tally.kept == (1, 5, 9)
    rows = random.normal(size=(4000, 3)).astype(np.float32)
    ties = rows[np.ptp(np.sort(forest.predict_proba(rows))[:, -2:], axis=1) < 1e-9]
    assert len(ties) > 20
    assert_agrees("forest", forest, ties, on_host(forest, ties))
    classes = fast.run(forest, board, inputs=ties[:10], **options).outputs[:1]
    assert_same_classes("forest", forest, ties[:10], classes)


@pytest.mark.parametrize(("board", "options"), [(M4, {}), (M0, {}), (M0, {"optimize": "size"})])
def test_a_tally_of_many_classes(fast, board, options):
    x, y = sensors(40, 13, 130, apart=0.5)
    forest = RandomForestClassifier(20, random_state=0).fit(x, y)
    assert walk_of(forest).tally.in_bytes
    check(fast, forest, x, board, **options)


@pytest.mark.parametrize(
    ("classes", "options"), [(3, {"class_only": True}), (3, {"optimize": "size"}), (13, {"optimize": "size"})]
)
def test_gcc_has_no_warning_for_a_forest(classes, options, tmp_path):
    """It ignores a hint to unroll, and says so, where a loop's condition has `&&` or `||`."""
    forest = RandomForestClassifier(20, random_state=0).fit(*sensors(5, classes, 130, apart=1))
    exported = cyclebook.export(forest, M4, tmp_path, name="m", **options)
    gcc(tmp_path, *exported.flags, "-Wall", "-Wextra", "-Werror", "-c", "m.c")


def whole_numbered(spread, lowest):
    random = np.random.default_rng(0)
    x = (lowest + random.integers(0, spread, (200, 11))).astype(np.float32)
    return RandomForestClassifier(15, random_state=0).fit(x, x[:, :3].argmax(1)), x


@pytest.mark.parametrize(
    ("spread", "lowest", "board", "toolchain"), [(9, 0, M4, "zig"), (900, -500, M7, "gcc")]
)
def test_whole_numbered_features_are_counted_in_halves(fast, spread, lowest, board, toolchain):
    forest, x = whole_numbered(spread, lowest)
    assert forms_of(forest, board).lowest is not None
    check(fast, forest, x, board, toolchain=toolchain)


def test_a_branch_across_a_megabyte_takes_two_instructions():
    code = Code(thumb1=False)
    code.jump(far := code.label(), "le")
    code.put(".space  0x100000", 1 << 20)
    code.mark(far)
    code.put("bx      lr")
    assert [line.split()[0] for line in code.finish()[0][:2]] == ["bgt", "b"]


@pytest.mark.parametrize(("family", "board"), [("lightgbm", M4), ("xgboost", M0), ("isolation", M7)])
def test_trees_with_a_value_in_each_leaf_are_indexed_for_size(fast, family, board):
    model, x = fitted(family, depth=4)
    rows = hard_rows(family, model, x, 6)
    result = fast.run(model, board, inputs=rows, optimize="size")
    assert result.layers[0].kernel == "trees_indexed" and result.cycles_max <= result.cycles_worst
    assert_agrees(family, model, rows, result.outputs)


def test_a_tie_between_counts_that_take_several_entries():
    """Nine classes leave a byte four bits for a count."""
    x = np.repeat(np.arange(12, dtype=np.float32), [*[6] * 11, 106])[:, None]
    y = np.concatenate([np.random.default_rng(0).integers(0, 9, 66), np.repeat([7, 2, 4], [20, 43, 43])])
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0).fit(x, y)
    vote = next(each.call for each in load_model(forest).operations if each.output.name == "tree_votes")
    assert vote.params["entry_bytes"] == 1
    assert_agrees("forest", forest, x, on_host(forest, x))
