"""The commands on systems: what they print, what they write and how they exit."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from systems.machines import EXAMPLES, example

import sitcalc
from sitcalc.cli import main


@pytest.fixture(autouse=True)
def among_the_examples(monkeypatch):
    monkeypatch.chdir(EXAMPLES)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def answer(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_minimize_lists_the_classes_and_writes_the_quotient(tmp_path):
    data = answer("minimize", "lights.dot", "-o", tmp_path / "small.dot")
    assert data["classes"] == [["s1", "s4"], ["s2", "s5"], ["s3", "s6"]]
    assert sitcalc.read_system(tmp_path / "small.dot").states == ("s1", "s2", "s3")


@pytest.mark.parametrize(("options", "states"), [([], 4), (["--no-rewards"], 2)])
def test_minimize_merges_states_that_earn_differently_only_if_asked(tmp_path, options, states):
    source = tmp_path / "paid.pomdp"
    source.write_text((EXAMPLES / "navigation.pomdp").read_text() + "R: N : s3 : * : * 5")
    data = answer("minimize", source, "-o", tmp_path / "small.pomdp", *options)
    assert len(data["classes"]) == states
    assert (sitcalc.read_system(tmp_path / "small.pomdp").rewards is None) == bool(options)


def test_dual_and_psr():
    assert answer("dual", "lights.dot") == {"states": ["G", "R", "Y"], "complete": True}
    assert answer("dual", "navigation.pomdp", "--double")["states"] == ["s1", "s2"]
    assert not answer("dual", "navigation.pomdp", "--depth", 1)["complete"]
    assert answer("psr", "late_choice.pomdp")["rank"] == 3


def test_compare_shows_the_fault_in_a_protocol():
    data = answer("compare", "login.dot", "login_faulty.dot")
    assert [action for action, _ in data["experiment"]][:2] == ["hello", "hello"]
    assert (len(data["experiment"]), sorted(data["probabilities"])) == (3, [0, 1])


def test_convert_keeps_behaviour(tmp_path):
    assert run("convert", "login.dot", "-o", tmp_path / "login.pomdp").exit_code == 0
    assert (
        sitcalc.compare(example("login.dot"), sitcalc.read_system(tmp_path / "login.pomdp")) is None
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("compare login.dot login.dot", 0, "alike"),
        ("compare login.dot login_faulty.dot", 1, "differ"),
        ("compare login.dot lights.dot", 2, "same actions"),
        ("minimize absent.dot", 2, "absent.dot: cannot be read"),
        ("minimize lights.dot --kind mealy", 2, "lights.dot:11: the label `0`"),
        ("convert lights.dot -o lights.xyz", 2, "suffix"),
        ("dual lights.dot --depth -1", 2, "depth"),
        ("dual tiger.pomdp", 4, "depth"),
        ("psr tiger.pomdp --timeout 1e-9", 4, "timeout"),
    ],
)
def test_exit_statuses(arguments, status, message):
    result = run(*arguments.split())
    assert (result.exit_code, message in result.output) == (status, True)


def test_standard_input_needs_no_prolog_and_no_heavy_library():
    script = (
        "import sys, sitcalc; print(len(sitcalc.read_system('-').minimize().states),"
        "{'pyswip', 'scipy', 'networkx', 'sympy', 'sitcalc.evaluate'} & set(sys.modules))"
    )
    source = (EXAMPLES / "lights.dot").read_bytes()
    printed = subprocess.run([sys.executable, "-c", script], input=source, capture_output=True)
    assert printed.stdout.split() == [b"3", b"set()"]
