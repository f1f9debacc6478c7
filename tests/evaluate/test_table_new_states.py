"""Runs whose states are always new, so that they are listed ahead or left to elimination."""

import math
import random

import numpy as np
import pytest

import sitcalc

CLOCK = """
fluent(t).  initially(t, 0).
fluent(on).  prior(on, bernoulli(0.5)).
action(tick).
ssa(t, tick, t + 1).
ssa(on, tick, bernoulli(if(on, 0.9, if(t mod 7 = 0, 0.2, 0.4)))).
action(see(_)).
reading(see(Z), Z, bernoulli(if(on, 0.8, 0.3))).
action(share).
likelihood(share, if(on and t > 3, 1 / (150 - t), 1)).
"""

SEEN = random.Random(0).choices([False, True], k=150)
HISTORY = [action for seen in SEEN for action in ("tick", ("see", seen))]


def filtered():
    belief = np.array([0.5, 0.5])
    for t, seen in enumerate(SEEN):
        rise = 0.4 if t % 7 else 0.2
        belief = belief @ [[1 - rise, rise], [0.1, 0.9]] * ([0.3, 0.8] if seen else [0.7, 0.2])
        yield belief[1] / belief.sum()


def test_a_clock_gives_the_same_belief_however_many_of_its_states_are_known():
    theory = sitcalc.loads(CLOCK)
    for _ in range(5):
        belief = theory.bel("on and t = 150", HISTORY)
        assert belief.method == "sum"
        assert belief == pytest.approx([*filtered()][-1], abs=1e-13)


def test_a_tracker_carries_its_belief_and_evidence_over_to_elimination():
    tracker = sitcalc.loads(CLOCK).track()
    beliefs = [tracker.do("tick").do(("see", seen)).bel("on") for seen in SEEN]
    assert beliefs == pytest.approx([*filtered()], abs=1e-13)
    assert tracker.bel("t = 150") == 1
    assert tracker.log_evidence == pytest.approx(sitcalc.loads(CLOCK).log_evidence(HISTORY))


def test_a_clock_is_traced():
    beliefs = sitcalc.loads(CLOCK).trace("on", HISTORY)
    assert list(beliefs[2::2]) == pytest.approx([*filtered()], abs=1e-13)


def test_a_fault_is_found_at_its_time_though_earlier_times_pass_the_same_tests():
    with pytest.raises(sitcalc.SitcalcError, match="action 300 of 300"):
        sitcalc.loads(CLOCK).bel("on", ["tick", "share"] * 150)


WALK = """
fluent(x).  initially(x, 0).
action(hop).  ssa(x, hop, categorical([1::x - 3, 1::x + 3])).
action(tick).  ssa(x, tick, x + 1).
early(N) :- N =< 100 -> true ; repeat, fail.
action(check).  poss(check, early(x)).
"""


def test_a_walk_whose_states_are_listed_ahead_is_binomial():
    belief = sitcalc.loads(WALK).bel("x = 30", ["hop"] * 500)
    assert belief == pytest.approx(math.comb(500, 255) / 2**500, rel=1e-12)


@pytest.mark.parametrize("actions", [["tick"] * 100, ["tick", "check"] * 100])
def test_no_goal_is_called_on_a_state_that_is_never_reached(actions):
    theory = sitcalc.loads(
        WALK + "fluent(y). prior(y, bernoulli(0.25)). ssa(y, tick, y and x >= 0)."
    )
    assert theory.bel("y and early(x)", actions, timeout=10) == pytest.approx(0.25)
