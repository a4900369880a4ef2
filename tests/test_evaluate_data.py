"""The files that `evaluate` reads, the leaks between them, and its command."""

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import cyclebook
from cyclebook import BadInput
from cyclebook.model.files import load_model
from cyclebook.study.evaluate.data import read_data
from labelled import NAMES, blobs, digits, scored
from oracles import litert_outputs
from support import DIGITS, FIXTURES, H743, command, json_lines, random_inputs

COLUMNS = ["mean x", "mean_y", "Peak", "rms"]


def table(seed, rows=60):
    x, y, subject = blobs(seed, rows=rows)
    return pd.DataFrame(x.astype(float).round(4), columns=COLUMNS).assign(label=NAMES[y], subject=subject)


TRAIN, VALIDATION, TEST = map(table, range(3))
CLEAN = TEST.to_csv(index=False)
NAMED = make_pipeline(StandardScaler(), LogisticRegression()).fit(TRAIN[COLUMNS], TRAIN["label"])
UNNAMED = LogisticRegression().fit(TRAIN[COLUMNS].to_numpy(), TRAIN["label"])


def written(folder, text, name="rows.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        TEST.to_csv(index=False, sep=";", decimal=","),
        TEST.to_csv(index=False, sep="\t"),
        TEST.to_csv(index=False, decimal=",", quoting=1),
        TEST.to_csv(),
        "sep=,\nTrial 3, by label\n,,,,,\n" + CLEAN + ",,,,,\n\n",
        CLEAN.replace("\n", ",\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        CLEAN.replace("-", "\u2212"),
        TEST[["subject", "label", *COLUMNS]].to_csv(index=False),
    ],
)
def test_csv_as_spreadsheets_save_it(text, tmp_path):
    data = read_data(written(tmp_path, text))
    np.testing.assert_array_equal(data.x, TEST[COLUMNS])
    for model, x in ((NAMED, TEST[COLUMNS]), (UNNAMED, data.x)):
        result = scored(model, data)
        assert result.accuracy == model.score(x, TEST["label"])
        assert [each.subject for each in result.subjects] == ["200", "201", "202", "203", "204"]


@pytest.mark.parametrize(
    "model",
    [NAMED, XGBClassifier(n_estimators=3, n_jobs=1), LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)],
)
def test_columns_are_matched_by_name(model):
    numbers, labels = (np.searchsorted(NAMES, each["label"]) for each in (TRAIN, TEST))
    model = model if model is NAMED else model.fit(TRAIN[COLUMNS], numbers)
    shuffled = TEST[["rms", "label", "Peak", "mean_y", "mean x"]].assign(note="fine", time=np.nan)
    result = scored(model, shuffled, labels=NAMES)
    assert result.scores == pytest.approx(model.predict_proba(TEST[COLUMNS]), abs=1e-4)
    assert result.accuracy == (result.scores.argmax(1) == labels).mean()
    with pytest.raises(BadInput, match="no column Peak"):
        scored(model, shuffled.drop(columns="Peak"), labels=NAMES)


def edited(line, cell, text):
    rows = [row.split(",") for row in CLEAN.splitlines()]
    rows[line - 1][cell] = text
    return "\n".join(map(",".join, rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (edited(7, 2, ""), "line 7: the value of 'Peak' is missing"),
        ("Title\n\n" + edited(7, 2, "n/a"), "line 9: 'n/a' under 'Peak' is not a number"),
        (edited(7, 2, "1e30"), "line 7: the value of 'Peak' is 1e\\+30"),
        (edited(9, 4, "jog"), "line 9: the label 'jog' is not a class of .* run, sit, walk"),
        (edited(9, 4, "None"), "line 9: the label 'None'"),
        (edited(9, 4, " "), "line 9: the label is missing"),
        (edited(9, 5, ""), "line 9: the subject is missing"),
        (edited(2, 0, "1,5"), "line 2: it has a cell with no name"),
        (edited(2, 0, "1,5,5"), "line 2: it has a cell with no name"),
        (edited(30, 0, "1,5,5"), "line 30: it has a cell with no name"),
        (edited(1, 4, "class"), "no header with a column named label"),
        (edited(1, 0, "Label"), "one column named label"),
        (TEST.assign(label="sit").to_csv(index=False), "single class: all 60 of its rows are labelled 'sit'"),
        (TEST.drop(columns="rms").to_csv(index=False), "3 columns of features .* takes 4"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "no header"),
    ],
)
def test_a_bad_file_gets_its_cause_and_its_line(text, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        scored(UNNAMED, written(tmp_path, text))


def test_bad_arrays_get_their_cause_and_their_row(tmp_path):
    x, y = digits(slice(50))
    gap = x.copy()
    gap[31, 2, 3] = np.nan
    for arrays, message in [
        ({"x": x.reshape(50, 4, 16), "y": y}, r"shape \(4, 16\), but digits_cnn takes \(8, 8, 1\)"),
        ({"x": x, "y": y[:49]}, "50 rows in x, but its labels"),
        ({"x": gap, "y": y}, "row 31: the value of element 19 is missing"),
        ({"x": x, "y": y + 1}, "row 9: the label '10' is not a class"),
        ({"x": x, "y": NAMES[y % 3]}, "row 0: the label 'run' .* --labels"),
        ({"x": 16 * x, "y": y}, "row 0: 5 lies outside the range of digits_cnn's quantised input, 0 to 1"),
        ({"x": x - 0.5, "y": y}, "outside the range"),
        ({"x": x / 255, "y": y}, "next to nothing"),
        ({"x": x, "y": y.astype(object)}, "Python objects"),
        ({"x": x, "labels": y}, "needs x and y"),
        ({"rows": x[:9], "y": y}, "no array of numbers with a row for each"),
    ]:
        np.savez(tmp_path / "rows.npz", **arrays)
        with pytest.raises(BadInput, match=message):
            scored(DIGITS, tmp_path / "rows.npz")
    assert scored(DIGITS, (np.where(gap == gap, x, 40), y)).clipped == 1 / x.size


def test_the_label_and_the_subject_may_have_other_names(tmp_path):
    renamed = TEST.rename(columns={"label": "Activity", "subject": "user id"}).assign(label="a note")
    path, names = written(tmp_path, renamed.to_csv(index=False)), {"label_column": "activity"}
    both, expected = names | {"subject_column": "User_ID"}, scored(NAMED, TEST)
    np.savez(
        tmp_path / "rows.npz",
        rows=TEST[COLUMNS],
        activity=TEST["label"].to_numpy(str),
        user_id=TEST["subject"],
    )
    for data in (path, renamed, tmp_path / "rows.npz"):
        result = scored(NAMED, data, **both)
        assert (result.accuracy, result.subjects) == (expected.accuracy, expected.subjects)
    cyclebook.split_by_subject(path, test=[200], **both).test.save(tmp_path / "part.csv")
    assert scored(NAMED, tmp_path / "part.csv", **both).subjects == expected.subjects[:1]
    assert set(pd.read_csv(tmp_path / "part.csv")["label"]) == {"a note"}
    for options, message in [
        ({"label_column": "action"}, "no header with a column named action"),
        (names | {"subject_column": "user"}, "no column named user. Did you mean user id"),
        (names | {"subject_column": "activity"}, "both the label and the subject"),
    ]:
        with pytest.raises(BadInput, match=message):
            scored(NAMED, path, **options)


def test_several_inputs_are_found_by_their_shapes_in_any_order(tmp_path):
    model, y = FIXTURES / "two_in_two_out_int8.tflite", np.arange(70) % 3
    extras, windows = random_inputs(model, 70)
    expected, tensor = litert_outputs(model, [extras, windows])[1].argmax(1), load_model(model).inputs[1]
    real = (windows.astype(np.float32) - tensor.zero_point) * tensor.scale
    np.savez(tmp_path / "rows.npz", windows=real, extras=extras, time=np.arange(70), y=y)
    for data in (([windows, extras], y), ({"b": extras, "a": real}, y), {"x": real, "x2": extras, "y": y}):
        assert (scored(model, data, head=1).predictions == expected).all()
    on_board = scored(model, tmp_path / "rows.npz", head=1, board=H743, check=3)
    assert (on_board.predictions == expected).all() and on_board.verified == "exact"
    with pytest.raises(
        BadInput, match=r"takes keras_tensor_276 \(5,\), keras_tensor_275 \(30, 3\), and .* x"
    ):
        scored(model, (windows, y), head=1)


def test_inputs_of_one_shape_go_by_name_and_are_never_guessed(tmp_path):
    left, right = cyclebook.start(3), cyclebook.start(3)
    model = cyclebook.Network(left.dense(2) + right.dense(2), precision="float32")
    (path := tmp_path / "two.tflite").write_bytes(model.tflite())
    (a, b), y, names = random_inputs(path, 20), np.arange(20) % 2, [t.name for t in load_model(path).inputs]
    expected, named = softmax(litert_outputs(path, [a, b])[0], 1), {names[1]: b, names[0]: a}
    np.savez(tmp_path / "ordered.npz", a, b, y=y)
    for suffix in ("csv", "npz"):
        read_data((named, y)).save(tmp_path / f"saved.{suffix}")
    for data in ((named, y), *(tmp_path / name for name in ("ordered.npz", "saved.csv", "saved.npz"))):
        assert scored(path, data).scores == pytest.approx(expected, abs=1e-5)
    with pytest.raises(BadInput, match="an array for each input, by its name"):
        scored(path, ([a, b], y))
    with pytest.raises(BadInput, match=f"a name that starts with {names[0]}, and 0 do"):
        scored(path, pd.DataFrame(np.hstack([a, b])).assign(label=y))


def test_columns_in_two_orders_are_refused_for_a_model_that_goes_by_position():
    with pytest.raises(BadInput, match="different orders"):
        scored(UNNAMED, TEST, validation=VALIDATION.iloc[:, ::-1])


def test_a_split_keeps_subjects_apart_and_loses_nothing(tmp_path):
    whole = pd.concat([TRAIN, VALIDATION]).assign(note="a,b")
    splits = cyclebook.split_by_subject(whole)
    assert [len(set(each.subject)) for each in splits] == [6, 2, 2] and sum(map(len, splits)) == 120
    assert len({subject for each in splits for subject in each.subject}) == 10
    assert (cyclebook.split_by_subject(whole).test.x[:, :4] == splits.test.x[:, :4]).all()
    named = cyclebook.split_by_subject(whole, validation=0.3, test=["100", 104.0])
    assert set(named.test.subject) == {100, 104} and len(set(named.validation.subject)) == 3
    named.test.save(tmp_path / "test.csv")
    back, expected = pd.read_csv(tmp_path / "test.csv"), whole[whole["subject"].isin([100, 104])]
    pd.testing.assert_frame_equal(back[whole.columns], expected.reset_index(drop=True))
    for arguments, message in [
        ((whole.drop(columns="subject"),), "names no subjects"),
        ((whole, [1], [1]), "both validation and test"),
        ((whole, [77]), "no subject 77"),
        ((whole, 0.5, 0.5), "too few"),
        ((whole, 3), "share between 0 and 1"),
    ]:
        with pytest.raises(BadInput, match=message):
            cyclebook.split_by_subject(*arguments)


def test_a_planted_leak_is_named_and_left_out_of_validation(tmp_path):
    clean = scored(NAMED, TEST, validation=VALIDATION)
    by_subject = pd.concat([VALIDATION, table(7, 9).assign(subject="203.0")])
    by_row = pd.concat([VALIDATION, TEST[:4].assign(subject=100)])[["rms", *TEST.columns.drop("rms")]]
    assert not clean.leaks
    for validation, subjects, rows, left_out in ((by_subject, ["203.0"], 0, 9), (by_row, [], 4, 4)):
        warnings, path = [], written(tmp_path, validation.to_csv(index=False))
        result = scored(NAMED, TEST, validation=path, warn=warnings.append)
        (leak,) = result.leaks
        assert (leak.subjects, leak.rows, leak.left_out, warnings) == (subjects, rows, left_out, [str(leak)])
        assert (result.rows, result.validation_score) == (60, clean.validation_score)


def test_nothing_is_fitted_or_chosen_when_all_of_validation_leaks():
    with pytest.warns(match="leak"):
        assert scored(NAMED, TEST, validation=TEST).validation_score is None
    with pytest.raises(BadInput, match=r"leak.*subject\(s\) 200, 201.*split_by_subject"):
        scored(NAMED, TEST, validation=TEST, calibrate="platt")


def test_the_command(tmp_path):
    names = [tmp_path / "a rather long name for a linear model [b].joblib", tmp_path / "plain.joblib"]
    for model, path in zip((NAMED, UNNAMED), names, strict=True):
        joblib.dump(model, path)
    leaky = pd.concat([VALIDATION, TEST[:1]]).to_csv(index=False)
    files = (
        "--data",
        written(tmp_path, CLEAN),
        "--validation",
        written(tmp_path, leaky, "v.csv"),
        "--board",
        H743,
    )
    goal = "--min-accuracy", 0.99, "--positive", "sit", "--recall", 0.8, "--window-rate", 1, "--check", 2
    done = command("evaluate", *names, *files, *goal, "--detail", "--save", tmp_path / "r.jsonl")
    assert done.returncode == 0 and "subject(s) " in done.stderr
    assert max(len(line) for line in done.stdout.splitlines() if str(tmp_path) not in line) <= 80
    assert all(
        words in done.stdout for words in ("Pareto", "No model meets", "against 99.0%", "False alarms")
    )
    first, second = json_lines((tmp_path / "r.jsonl").read_text())
    assert (first["model"], second["model"]) == (names[0].stem, "plain")
    assert set(cyclebook.RunResult.model_json_schema(mode="serialization")["properties"]) <= first.keys()
    assert first["pareto"] in (True, False) and 0 < first["ece"] < first["accuracy"] < 1

    (alone,) = json_lines(command("evaluate", names[1], *files[:2], "--json").stdout)
    assert alone["accuracy"] == second["accuracy"] and "cycles" not in alone
