"""Theories in DT-Golog's dialect."""

from pathlib import Path

import pytest

import sitcalc

SUPPLIER = (Path(__file__).parents[2] / "examples" / "golog" / "supplier.pl").read_text()


@pytest.fixture(scope="module")
def supplier():
    return sitcalc.loads(SUPPLIER)


def test_an_action_has_the_outcomes_that_nature_may_choose(supplier):
    assert supplier.bel("stocked", ["order(cheap)", "order(cheap)"]) == pytest.approx(0.84)
    assert supplier.bel("stocked", ["lost(dear)"]) == 0
    assert supplier.chance("reward(10)", "order(dear) : install") == pytest.approx(0.95)
    assert list(supplier.plans("repair", ["arrives(dear)"])) == [["install"]]
    assert list(supplier.plans("pickBest(x, [dear, cheap], order(x)) # stop")) == [
        ["order(dear)"],
        ["order(cheap)"],
    ]


def test_an_action_may_be_stochastic_in_some_situations_only():
    ice = sitcalc.loads("""
        agentAction(walk). agentAction(salt). poss(_, _).
        nondetActions(walk, S, [stride, slip]) :- \\+ salted(S).
        prob(stride, 0.25, _). prob(slip, 0.75, _).
        salted(do(A, S)) :- A = salt ; salted(S).
        across(do(A, S)) :- A = stride ; A = walk ; across(S).
    """)
    assert ice.bel("across", ["walk"]) == pytest.approx(0.25)
    assert ice.bel("across", ["salt", "walk"]) == 1
