"""Evaluations in the terminal: each model's figures, then the front and the choice."""

from collections.abc import Sequence

from cyclebook.cli.console import out, print_facts, print_table
from cyclebook.cli.words import duration, modelled
from cyclebook.results.evaluation import Alarms, Cascade, Detection, Evaluation, MeasuredEvaluation
from cyclebook.results.front import METRIC_NAMES, figure_of, nearest_misses, verdict, why_missed
from cyclebook.text import printable

Fact = tuple[str, str, str]

WIDEST_MATRIX = 12  # classes
MOST_LISTED = 10  # subjects, or confusions of a wider matrix
STATES = {
    "reset": "{} was reset before each row. A product must reset it before each window.",
    "kept": "{} kept its state from row to row, with a reset for each subject.",
}


def show_evaluations(results: Sequence[Evaluation], detail: bool) -> None:
    if len(results) == 1 or detail:
        for result in results:
            _show_model(result)
    else:
        _show_accuracies(results)
    for result in results:
        if result.state:
            _say(STATES[result.state].format(result.model), "dim")
    if cascade := results[0].cascade:
        print_facts(f"The cascade: {results[0].model} wakes {cascade.wakes}", _cascade_facts(cascade))
        out.print()
    if results[0].board:
        _show_front(results)
    for result in (each for each in results if each.folds or each.calibration):
        _say(f"Wrote {result.file}")


def _say(text: str, style: str | None = None) -> None:
    out.print(printable(text), style=style)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def _decimals(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _interval(result: Evaluation) -> str:
    return (
        "" if result.accuracy is None else f"{_share(result.accuracy_low)} to {_share(result.accuracy_high)}"
    )


def _rows(result: Evaluation) -> str:
    subjects = f" from {len(result.subjects):,} subject(s)" if result.subjects else ""
    return printable(f"{result.data}: {result.rows:,} rows{subjects}")


def _show_model(result: Evaluation) -> None:
    facts = _accuracy_facts(result) + (_detection_facts(result.detection) if result.detection else [])
    print_facts(f"{result.model} on {_rows(result)}", [(a, b, printable(c)) for a, b, c in facts])
    if result.confusion:
        _show_confusion(result.confusion, [printable(label) for label in result.labels])
    if result.reliability:
        bins = ((_share(each.confidence), _share(each.accuracy), each.rows) for each in result.reliability)
        print_table(("Confidence", "Right", "Rows"), bins, ())
    if len(result.subjects) > 1:
        worst = sorted(result.subjects, key=lambda each: each.accuracy or -(each.rmse or 0))[:MOST_LISTED]
        rows = (
            (printable(each.subject), each.rows, _share(each.accuracy) or f"{each.rmse:.4g}")
            for each in worst
        )
        print_table(
            ("Subject, worst first", "Rows", "RMSE" if result.errors else "Accuracy"),
            rows,
            ("Subject, worst first",),
        )
    elif not result.confusion:
        out.print()


def _accuracy_facts(result: Evaluation) -> list[Fact]:
    facts = []
    if result.accuracy is not None:
        over = ", over subjects" if len(result.subjects) > 1 else ""
        facts.append(("Accuracy", _share(result.accuracy), f"95% interval {_interval(result)}{over}"))
        facts.append(("Balanced", _share(result.balanced_accuracy), "the mean of the classes' recalls"))
    if result.ece is not None:
        facts.append(("ECE", _decimals(result.ece), "expected calibration error, in 10 bins"))
    if before := result.calibration:
        ece = f", ECE {before.ece_before:.3f}" if before.ece_before is not None else ""
        facts.append(("Calibrated", before.method, f"before: accuracy {before.accuracy_before:.1%}{ece}"))
    if errors := result.errors:
        facts.append(("RMSE", f"{errors.rmse:.4g}", f"R2 {errors.r2:.3f}"))
        facts.append(("MAE", f"{errors.mae:.4g}", f"worst {errors.worst:.4g}, bias {errors.bias:+.3g}"))
    if result.validation_score is not None:
        facts.append(("Validation", figure_of(result, result.validation_score), METRIC_NAMES[result.metric]))
    if folds := result.folds:
        how = f"{len(folds.scores)} folds by {'subject' if folds.by_subject else 'row'}; {folds.features} features"
        facts.append(("Training", _decimals(folds.mean), how))
    return facts


def _detection_facts(found: Detection) -> list[Fact]:
    d_prime = "" if found.d_prime is None else f"; d-prime {found.d_prime:.2f}"
    return [
        (
            "ROC AUC",
            _decimals(found.roc_auc),
            f"for {' or '.join(found.positive)}, {found.events:,} rows{d_prime}",
        ),
        ("Mean precision", _decimals(found.average_precision), "the area under the precision-recall curve"),
        *_alarm_facts(found),
    ]


def _alarm_facts(alarms: Alarms) -> list[Fact]:
    if alarms.recall is None:
        return []
    at = (
        "by the model's own class"
        if alarms.threshold is None
        else f"from a score of {alarms.threshold:.9g}, set on validation"
    )
    facts = [
        ("Recall", _share(alarms.recall), at),
        ("False positives", f"{alarms.false_positive_rate:.2%}", "of the rows without the event"),
        ("Precision", _share(alarms.precision) or "no alarm", "in this data"),
    ]
    if alarms.prevalence:
        facts.append(
            ("", _share(alarms.precision_at_prevalence), f"at a prevalence of {100 * alarms.prevalence:g}%")
        )
    if alarms.window_rate:
        note = f"an hour at {alarms.window_rate:g} Hz; up to {alarms.false_alarms_per_hour_high:,.1f} at 95%"
        facts.append(("False alarms", f"{alarms.false_alarms_per_hour:,.1f}", note))
    return facts


def _cascade_facts(cascade: Cascade) -> list[Fact]:
    where = "at that prevalence" if cascade.prevalence else "in this data"
    facts = [*_alarm_facts(cascade), ("Wakes", _share(cascade.wake_rate), f"of the windows, {where}")]
    if cascade.mean_latency_us is not None:
        facts += [
            ("Mean cycles", f"{cascade.mean_cycles:,.0f}", duration(cascade.mean_latency_us)),
            ("Mean energy", f"{cascade.mean_energy_uj:,.2f} µJ", "estimated"),
            ("Flash", f"{cascade.flash_bytes:,} B", f"of both, with {cascade.peak_sram_bytes:,} B of SRAM"),
        ]
    return facts


def _show_confusion(matrix: list[list[int]], labels: list[str]) -> None:
    width = max(len(f"{count:,}") for row in matrix for count in row) + 1
    if len(labels) <= WIDEST_MATRIX and len(labels) * max(width, 4) <= 62:
        room = 62 // len(labels) - 1
        headers = ("Truth / answer", *(label[:room] for label in labels))
        print_table(headers, ((label, *row) for label, row in zip(labels, matrix, strict=True)), headers[:1])
        return
    pairs = [
        (labels[a], labels[b], n) for a, row in enumerate(matrix) for b, n in enumerate(row) if n and a != b
    ]
    commonest = sorted(pairs, key=lambda pair: -pair[2])[:MOST_LISTED]
    print_table(("Truth", "Taken for", "Rows"), commonest, ("Truth", "Taken for"))


def _show_accuracies(results: Sequence[Evaluation]) -> None:
    _say(_rows(results[0]), "bold")
    if results[0].errors:
        errors = ((each.model, each.errors) for each in results if each.errors)
        rows = ((name, *(f"{value:.4g}" for _, value in figures)) for name, figures in errors)
        print_table(("Model", "RMSE", "MAE", "R2", "Worst", "Bias"), rows, ("Model",))
        return
    if any(each.accuracy is not None for each in results):
        shares = (
            (
                each.model,
                _share(each.accuracy),
                _interval(each),
                _share(each.balanced_accuracy),
                _decimals(each.ece),
            )
            for each in results
        )
        print_table(("Model", "Accuracy", "95% interval", "Balanced", "ECE"), shares, ("Model",))
    if detections := [(each.model, each.detection) for each in results if each.detection]:
        _show_detections(detections)


def _show_detections(detections: list[tuple[str, Detection]]) -> None:
    first = detections[0][1]
    prevalence = next((found.prevalence for _, found in detections if found.prevalence), None)
    at = f"; precision at a prevalence of {100 * prevalence:g}%" if prevalence else ""
    _say(f"Detecting {' or '.join(first.positive)}{at}", "bold")
    rows = (
        (
            *(model, _decimals(found.roc_auc), _decimals(found.average_precision)),
            "" if found.d_prime is None else f"{found.d_prime:.2f}",
            "" if found.threshold is None else f"{found.threshold:.4g}",
            _share(found.recall),
            _share(found.precision_at_prevalence if prevalence else found.precision),
            f"{found.false_alarms_per_hour:,.1f}" if found.window_rate else _share(found.false_positive_rate),
        )
        for model, found in detections
    )
    false = "False/h" if first.window_rate else "False"
    print_table(("Model", "AUC", "AP", "d'", "From", "Recall", "Precision", false), rows, ("Model",))


def _show_front(results: Sequence[Evaluation]) -> None:
    first, measured = results[0], [each for each in results if isinstance(each, MeasuredEvaluation)]
    if measured:
        _say(f"On {first.board}, by {METRIC_NAMES[first.metric]} and cost; * is on the Pareto front", "bold")
        rows = (
            (
                *("*" if each.pareto else "", each.model),
                *([figure_of(each, each.validation_score)] if first.validation else []),
                *(figure_of(each, each.score), duration(each.latency_us)),
                *(each.peak_sram_bytes, each.flash_bytes, each.macs),
            )
            for each in sorted(measured, key=lambda each: each.cycles)
        )
        scores = ("Validation", "Test") if first.validation else ("Test",)
        print_table(("", "Model", *scores, "Latency", "SRAM B", "Flash B", "MACs"), rows, ("Model",))
        _say(f"Cycles are {modelled(measured[0].cycles_error)}.", "dim")
        _say(f"The target gave the host's answers on {measured[0].samples:,} of the rows.", "dim")
    for result in (each for each in results if each.why_not):
        _say(f"{result.model} does not fit.")
    if not first.cascade:
        _show_choice(results)


def _show_choice(results: Sequence[Evaluation]) -> None:
    _say(verdict(results), "bold")
    for result in () if any(each.chosen for each in results) else nearest_misses(results):
        _say(f"  {result.model}: {why_missed(result)}")
