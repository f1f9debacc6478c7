"""The command line: output, exit statuses and streaming."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import THEORIES

from sitcalc.cli import main

WALL = str(THEORIES / "wall.pl")
COMMAND = [sys.executable, "-m", "sitcalc"]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_a_belief_is_a_bare_number_or_json():
    query = ["bel", WALL, "h = 0", "--after", "fwd(4)"]
    assert float(run(*query).stdout) == pytest.approx(0.2)
    assert json.loads(run(*query, "--json").stdout).keys() == {"belief", "error", "method"}
    assert float(run(*query, "--given", "h < 2").stdout) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["bel", "missing.pl", "true"], 2, "missing.pl: cannot be read"),
        (["bel", WALL, "hh > 1"], 2, "Did you mean `h`?"),
        (["bel", WALL, "h > 1", "--after", "fwd(1), fdw(1)"], 2, "action 2 of 2"),
        (["bel", WALL, "h > 1", "--after", "", "--history", "x"], 2, "not both"),
        (["bel", WALL, "h > 1", "--set", "k"], 2, "NAME=VALUE"),
        (["bel", WALL, "h > 1", "--seed", "-1"], 2, "seed"),
        (["bel", THEORIES / "guarded.pl", "h > 1", "--after", "fwd(20)"], 3, "undefined"),
        (["bel", WALL, "h > 3", "--after", "sonar(1)", "--tolerance", "1e-30"], 4, "tolerance"),
        (["posterior", WALL, "h", "--plot", "h.bmp"], 2, ".png"),
    ],
)
def test_errors_have_their_exit_status(arguments, status, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


def test_an_error_is_json_too():
    result = run("bel", THEORIES / "guarded.pl", "h > 1", "--after", "fwd(1), fwd(20)", "--json")
    assert json.loads(result.stdout).items() >= {"error": "UndefinedBelief", "index": 1}.items()


def test_check_lists_every_fault(tmp_path):
    path = tmp_path / "bad.pl"
    path.write_text("fluent(h).\naction(go).\nssa(hh, go, 1).\nprior(h, gauss(0, 1)).\n")
    result = run("check", path, "--json")
    assert result.exit_code == 2
    assert [fault["line"] for fault in json.loads(result.stdout)["faults"]] == [3, 4]
    assert run("check", WALL).exit_code == 0


def test_another_file_joins_the_theory(tmp_path):
    path = tmp_path / "more.pl"
    path.write_text("parameter(reach). define(near, h < reach).")
    result = run("bel", WALL, "near", "--also", path, "--set", "reach=pi")
    assert float(result.stdout) == pytest.approx(0.1141592653589793)


def test_a_posterior_and_its_plot(tmp_path):
    plot = tmp_path / "h.svg"
    result = run("posterior", WALL, "h", "--after", "fwd(4)", "--json", "--plot", plot)
    data = json.loads(result.stdout)
    assert (data["mean"], data["atoms"]) == (pytest.approx(3.2), {"0": pytest.approx(0.2)})
    assert "<svg" in plot.read_text()


def test_each_belief_is_printed_as_its_action_arrives():
    arguments = ["bel", WALL, "h = 0", "--history", "-", "--each"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(COMMAND + arguments, text=True, **pipes) as process:
        for line, expected in (("fwd(3)\n", 0.1), ("\n% on\nfwd(1)\n", 0.2)):
            process.stdin.write(line)
            process.stdin.flush()
            assert float(process.stdout.readline()) == pytest.approx(expected)
        _, complaint = process.communicate("fly\n")
    assert process.returncode == 2
    assert "action 3 of 3, fly" in complaint


def test_a_looping_theory_meets_the_timeout(tmp_path):
    path = tmp_path / "loop.pl"
    path.write_text("fluent(h). initially(h, 0). action(go(X)) :- spin(X). spin(X) :- spin(X).")
    arguments = ["bel", path, "h = 0", "--after", "go(1)", "--timeout", "1"]
    result = subprocess.run(COMMAND + arguments, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (4, "no answer within the timeout of 1 s\n")


def test_no_value_of_an_option_is_dropped():
    assert float(
        run("bel", WALL, "h < 3", "--after", "fwd(1)", "--after=fwd(1)").stdout
    ) == pytest.approx(0.3)
    assert (
        "--given is given 2 times"
        in run("bel", WALL, "true", "--given", "h > 3", "--given=h < 5").stderr
    )


def test_a_formula_may_start_with_a_minus():
    assert float(run("bel", WALL, "-h < -3").stdout) == pytest.approx(0.9)


@pytest.mark.parametrize("asked", [["h, 2 * h"], ["[h, 2 * h]"], ["h", "2 * h"]])
def test_a_posterior_of_several_expressions(asked):
    data = json.loads(run("posterior", WALL, *asked, "--json").stdout)
    assert data["mean"] == pytest.approx([7, 14])


def test_only_bel_offers_regression():
    assert "regression" in run("bel", "--help").stdout
    for name in ("posterior", "trajectory"):
        assert "regression" not in run(name, "--help").stdout
