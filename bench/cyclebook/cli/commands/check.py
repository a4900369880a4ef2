"""cyclebook check"""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cyclebook.cli import options
from cyclebook.cli.console import Spinner, err, out, print_table, warn
from cyclebook.cli.words import run_names
from cyclebook.errors import BadInput
from cyclebook.results import summaries
from cyclebook.results.gate import TOLERANCE, CheckResult
from cyclebook.study import check as gate
from cyclebook.writing import check_distinct, replacing


def command(
    baseline: Annotated[Path, Argument(metavar="BASELINE.jsonl", help="The accepted results.")],
    results: Annotated[Path, Argument(metavar="RESULTS.jsonl", help="The results to judge.")],
    tolerance: Annotated[
        str, Option(metavar="2%|0.02", help="The growth of cycles, SRAM or flash that fails.")
    ] = f"{TOLERANCE:.0%}",
    strict: Annotated[bool, Option("--strict", help="Also fail if two runs are not like for like.")] = False,
    accept: Annotated[bool, Option("--accept", help="Make these results the baseline.")] = False,
    markdown: Annotated[
        Path | None, Option(metavar="FILE.md", help="Write a summary for a pull request.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE.xml", help="Write JUnit XML.")] = None,
    as_json: options.Json = False,
) -> None:
    """Fail on a regression, a broken budget or a wrong output."""
    for path in filter(None, (markdown, junit)):
        check_distinct(path, [baseline, results])
    warnings: list[str] = []
    with Spinner().spinning("Reading the results"):
        if accept:
            verdicts = gate.accept(baseline, results, warn=warnings.append)
        else:
            verdicts = gate.check(
                baseline, results, tolerance=_fraction(tolerance), strict=strict, warn=warnings.append
            )
    for warning in warnings:
        warn(warning)
    how_to_accept = shlex.join(["cyclebook", "check", str(baseline), str(results), "--accept"])
    if markdown:
        with replacing(markdown) as file:
            file.write(summaries.markdown(verdicts, warnings, how_to_accept))
    if junit:
        with replacing(junit) as file:
            file.write(summaries.junit(verdicts, warnings))
    print_json(verdicts) if as_json else show_verdicts(verdicts)

    failed = [verdict for verdict in verdicts if not verdict.passed]
    if accept:
        err.print(f"Accepted: {baseline} now holds these results. Commit it.", soft_wrap=True)
        return
    (err if as_json else out).print(f"{summaries.headline(verdicts)}.", style="bold")
    if summaries.can_accept(failed, warnings):
        err.print(f"If this is intended: {how_to_accept}", soft_wrap=True)
    raise Exit(1 if failed else 0)


def _fraction(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise BadInput(
            f"--tolerance needs a percentage or a fraction, as in 2% or 0.02, not '{text}'."
        ) from None


def print_json(verdicts: Sequence[CheckResult]) -> None:
    for verdict in verdicts:
        print(verdict.model_dump_json())
        if verdict.differences:
            warn(f"{verdict.key} is not like for like: {'; '.join(verdict.differences)}")


def show_verdicts(verdicts: Sequence[CheckResult]) -> None:
    header, names = run_names([each.key for each in verdicts])
    rows = (
        (name, each.verdict.replace("_", " "), *summaries.figures(each)[1:])
        for name, each in zip(names, verdicts, strict=True)
    )
    print_table((header, "Verdict", "Cycles", "Change", "SRAM", "Flash"), rows, (header,))
    for verdict in verdicts:
        if remarks := summaries.remarks(verdict):
            out.print(str(verdict.key), style="bold" if verdict.passed else "bold red", soft_wrap=True)
            out.print("".join(f"  {remark}\n" for remark in remarks), soft_wrap=True)
