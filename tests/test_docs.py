"""The examples in the README and the docs give what they show, and those in examples/ run."""

import doctest
import math
import re
import runpy
import shlex
import shutil
from importlib import import_module

import matplotlib
import pytest
from click.testing import CliRunner
from support import ROOT

import sitcalc
from sitcalc.cli import main
from sitcalc.terms import var

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ROOT / "src" / "sitcalc"
WITH_EXAMPLES = sorted(path for path in SOURCE.rglob("*.py") if ">>> " in path.read_text())
NUMBER = re.compile(r"(\d+\.\d+(?:e-?\d+)?|\d+e-\d+)")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def having(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def agrees(shown, printed):
    """The same but for spacing, what `...` leaves out, and the last digits of floats."""
    if "..." in shown:
        options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        return doctest.OutputChecker().check_output(shown, printed, options)
    ours, theirs = (NUMBER.split(" ".join(text.split())) for text in (shown, printed))
    numbers = zip(map(float, ours[1::2]), map(float, theirs[1::2]), strict=False)
    return ours[::2] == theirs[::2] and all(math.isclose(*n, abs_tol=1e-9) for n in numbers)


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return agrees(want.replace("<BLANKLINE>", ""), got)


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@having("pycon")
def test_python_sessions(page):
    session = "\n".join(blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(session, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(Checker()).run(examples).failed == 0


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: str(path.relative_to(SOURCE)))
def test_docstrings(path):
    name = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    runner, names = doctest.DocTestRunner(Checker()), {"sitcalc": sitcalc, "var": var}
    for examples in doctest.DocTestFinder().find(import_module(name), extraglobs=names):
        runner.run(examples)
    assert (runner.failures, runner.tries > 0) == (0, True)


@having("console")
def test_commands(page):
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ sitcalc (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            printed = CliRunner().invoke(main, shlex.split(command, comments=True)).output
            assert agrees(shown, printed), f"sitcalc {command}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("paper.py", "0.5295"),
        ("replay.py", "<Posterior of v"),
        ("figure2.py", "figure2.png"),
        ("robot_log.py", "robot_log.csv"),
    ],
)
def test_example_scripts(script, expected, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", [script])
    runpy.run_path(f"examples/{script}", run_name="__main__")
    assert expected in capsys.readouterr().out or (tmp_path / expected).exists()
