"""The search for a history on which two theories differ."""

from pathlib import Path

import pytest
from click.testing import CliRunner

import sitcalc
from sitcalc import QueryError
from sitcalc.cli import main
from sitcalc.comparison import theories as comparison

EXAMPLES = Path(__file__).parents[2] / "examples" / "golog"


@pytest.fixture(autouse=True)
def with_less_effort(monkeypatch):
    monkeypatch.setattr(comparison, "SHORTEST", 60)
    monkeypatch.setattr(comparison, "WALKS", 2)


def example(name, old="", new=""):
    text = (EXAMPLES / name).read_text()
    assert old in text
    return sitcalc.loads(text.replace(old, new))


@pytest.mark.parametrize("name", ["elevator_reiter.pl", "elevator_indigolog.pl"])
def test_the_three_elevators_agree(name):
    assert sitcalc.compare(example("elevator.pl"), example(name)) is None


@pytest.mark.parametrize("name", ["elevator_reiter.pl", "courier.pl"])
def test_a_theory_agrees_with_its_direct_execution(name):
    assert sitcalc.compare(example(name)) is None


def test_prolog_too_is_held_to_the_declared_actions():
    theory = sitcalc.loads("""
        primitive_action(take(X)) :- member(X, [cup, pen]).
        poss(take(_), S) :- not holding(_, S).
        holding(X, do(A, S)) :- A = take(X) ; holding(X, S).
    """)
    assert sitcalc.compare(theory) is None


def test_a_wrong_effect_is_found_after_the_shortest_history():
    port = example("elevator.pl", "serve(N), false", "serve(N), true")
    history, formula = sitcalc.compare(example("elevator_reiter.pl"), port)
    assert (history, formula) == (["down", "serve(2)"], "called(2)")


def test_a_wrong_precondition_is_found():
    port = example("elevator.pl", "at > 1", "at > 2")
    assert sitcalc.compare(port, example("elevator_reiter.pl")) == (["down", "down"], "true")


def test_a_difference_far_from_the_start_is_found():
    text = "fluent(n). initially(n, 0). fluent(m). initially(m, 0). action(a(_)). "
    text += "ssa(m, a(X), 3 * m + X). "
    first = sitcalc.loads(text + "ssa(n, a(_), n + 1).")
    second = sitcalc.loads(text + "ssa(n, a(_), min(25, n + 1)).")
    assert len(sitcalc.compare(first, second).history) == 26


def test_beliefs_about_real_values_are_compared():
    first, second = example("robot.pl"), example("robot.pl", "normal(h, 0.5)", "normal(h, 0.6)")
    history, formula = sitcalc.compare(first, second)
    assert abs(first.bel(formula, history) - second.bel(formula, history)) > 1e-6


def test_a_native_theory_needs_a_second():
    with pytest.raises(QueryError, match="second theory"):
        sitcalc.compare(example("elevator.pl"))


def test_the_command_says_how_much_it_tried(tmp_path):
    original, port = EXAMPLES / "elevator_indigolog.pl", tmp_path / "port.pl"
    port.write_text(original.read_text().replace("at + 1", "at + 2"))
    alike = CliRunner().invoke(main, ["compare", str(original)])
    unlike = CliRunner().invoke(main, ["compare", str(original), str(port)])
    assert (alike.exit_code, unlike.exit_code) == (0, 1)
    assert "no difference was found: tried" in alike.output
    assert "after [up]" in unlike.output
