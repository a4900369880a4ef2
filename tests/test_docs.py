"""Every example of the manual is run on stand-in files, or else held against the real commands and functions."""

import ast
import inspect
import re
import shlex

import pytest
import typer

import cyclebook
from cyclebook.cli.app import app
from cyclebook.target.open import open_target
from manual import PAGES, examples, stand_in, variables
from support import ROOT

CLI = typer.main.get_command(app)
OPTIONS = {
    name: {
        option
        for each in command.params
        for option in (*each.opts, *each.secondary_opts)
        if option.startswith("--")
    }
    for name, command in CLI.commands.items()
}
SYNOPSIS = r"[\[|(]|\.\.\.|\b(MODEL|FILE|RESULTS|TRACE|IMAGE|HOST)\b"
NOT_RUN = {
    "needs hardware": r"on[ =].?board|--probe|--meter|Desk\(",
    "needs a cluster": r"--scheduler|Workers\(",
    "needs TensorFlow, or a vendor's image": r"tf\.lite|--mlperf",
    "takes many seconds": r"^cyclebook (search|table|validate (?!--published))|cyclebook\.search\(|found/",
    "has a test of its own": r"^cyclebook (suite|check|run loudest)",
    "is a sketch for contributors": r"Timer\(",
}
TUTORIAL = ROOT / "docs/tutorial.md"  # its commands share their options, and `make example` runs them
OTHER_PROGRAMS = {"--body-file", "--cyclebook-board", "--cyclebook-on", "--cyclebook-save"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def is_run(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN.values())


def run_line(line, page, folder):
    if page == TUTORIAL or re.search(SYNOPSIS, line):
        return
    name, *arguments = shlex.split(line)[1:]
    CLI.commands[name].make_context(name, list(arguments))  # parses it, and runs nothing
    if is_run(line):
        stand_in(line, folder)
        assert not app([name, *arguments], standalone_mode=False), line


def run_block(block, names, folder):
    tree = ast.parse(block)
    for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call)):
        if re.fullmatch(r"cyclebook\.\w+", name := ast.unparse(call.func)):
            inspect.signature(eval(name)).bind(*call.args, **{each.arg: None for each in call.keywords})
    if is_run(ast.unparse(tree)):
        stand_in(block, folder)
        exec(block, names)


@each_page
@pytest.mark.filterwarnings("ignore:.*latency table")
def test_the_examples_work_in_their_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cyclebook.study.run.open_target", lambda _, *rest: open_target("fast", *rest))
    names = variables()
    for kind, text in examples(page):
        if kind == "python":
            run_block(text, names, tmp_path)
        elif kind == "shell" and text.startswith("cyclebook "):
            run_line(text, page, tmp_path)


@each_page
def test_all_that_is_named_exists(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for kind, text in examples(page):
        program, name, *_ = *text.split(), "", ""
        options = set(re.findall(r"--[a-z][\w-]*", text)) - {"--help", "--version"}
        if program == "cyclebook" and name and not name.startswith("-"):
            assert options <= OPTIONS[name], text
        elif program == "make" and name:
            assert name in targets, text
        elif program.startswith("--") or (kind == "span" and program in OPTIONS):
            assert options <= OPTIONS.get(program, OTHER_PROGRAMS.union(*OPTIONS.values())), text
        for function in re.findall(r"(?<![\w./-])cyclebook\.(\w+)\(", text):
            assert hasattr(cyclebook, function), text


def test_every_option_is_in_the_manual():
    named = set(re.findall(r"--[a-z][\w-]*", "".join(page.read_text() for page in PAGES)))
    assert set().union(*OPTIONS.values()) - named == set()
