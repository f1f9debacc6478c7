"""The cases of tests/theories/beliefs.json, from Python and from the command line."""

import json

import pytest
import sympy
from click.testing import CliRunner
from support import THEORIES, cases, theory

import sitcalc
from sitcalc.cli import main


def each(listed):
    names = [f"{case['theory']} {case['formula']} {len(case['history'])}" for case in listed]
    return pytest.mark.parametrize("case", listed, ids=names)


BELIEFS = [case for case in cases("paper", "general", "parameters") if "belief" in case]
EXACT = [case for case in BELIEFS if "exact" in case]
UNDEFINED = [case for case in cases("paper", "general") if "undefined_at" in case]


def command(case, *options):
    settings = [f"--set={name}={value}" for name, value in case.get("values", {}).items()]
    query = [str(THEORIES / case["theory"]), case["formula"], "--after", ", ".join(case["history"])]
    return CliRunner().invoke(main, ["bel", *query, *settings, *options])


@each(BELIEFS)
def test_belief(case):
    bound = theory(case["theory"]).bind(**case.get("values", {}))
    belief = bound.bel(case["formula"], case["history"])
    assert abs(belief - case["belief"]) <= case["tolerance"]
    assert belief.error <= (2e-3 if belief.method == "sampling" else 1e-9)
    assert (belief.method == "sampling") == (case["theory"] == "rover.pl")


@each(BELIEFS)
def test_belief_on_the_command_line(case):
    result = command(case, "--json")
    assert result.exit_code == 0, result.output
    assert abs(json.loads(result.stdout)["belief"] - case["belief"]) <= case["tolerance"]


@each(EXACT)
def test_exact_value(case):
    found = theory(case["theory"]).exact(case["formula"], case["history"])
    assert found == sympy.Rational(case["exact"])
    assert command(case, "--exact").stdout == case["exact"] + "\n"


@each(UNDEFINED)
def test_undefined_belief_names_the_action(case):
    with pytest.raises(sitcalc.UndefinedBelief) as error:
        theory(case["theory"]).bel(case["formula"], case["history"])
    assert error.value.index == case["undefined_at"]
    result = command(case)
    assert result.exit_code == 3
    assert case["history"][case["undefined_at"]] in result.stderr


@each(cases("bounds"))
def test_bounds(case):
    expected = pytest.approx(case["bounds"], abs=case["tolerance"])
    assert list(theory(case["theory"]).bounds(case["formula"], case["history"])) == expected
    assert [float(end) for end in command(case, "--bounds").stdout.split()] == expected
