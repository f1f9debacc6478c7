"""Each mechanism for large tables, forced on small generated theories, against `oracle`."""

from contextlib import ExitStack
from unittest.mock import patch

import oracle
import pytest
from support import only

import sitcalc

FORCED = {
    "forward in floats": {
        "methods._LEAST_STATES": 2**16,
        "likelihood._FEW_CELLS": 0,
        "likelihood._PIECE_CELLS": 8,
        "propagation._SHORTEST_BLOCK": 1,
        "matrices._DENSE_CELLS": 0,
        "matrices._NARROW": 0,
        "propagation._FEW_STATES": 0,
    },
    "forward with states listed ahead": {
        "methods._LEAST_STATES": 2**16,
        "transitions._GROWTHS": 0,
    },
    "elimination taken apart": {
        "methods.states_worth": lambda *_: 0,
        "network.Network._is_whole": lambda *_: False,
        "network._CONTEXT_CELLS": 0,
        "templates._DENSE_FUNCTION": 0,
        "templates.earlier_twin": lambda _: None,
    },
    "elimination by matrix products": {
        "methods.states_worth": lambda *_: 0,
        "network._FACTORS_IN_A_RUN": 3,
        "factors._EINSUM_CELLS": 0,
    },
    "elimination by stacks of fused products": {
        "methods.states_worth": lambda *_: 0,
        "factors._EINSUM_CELLS": 0,
        "factors._LONG_RUN": 1,
        "elimination._LARGE_CELLS": 0,
    },
    "states listed before a costly elimination": {
        "methods.states_worth": lambda *_: 0,
        "methods._CHEAP_TERMS": -1,
    },
}


@pytest.mark.parametrize("mechanism", FORCED)
@pytest.mark.parametrize("seed", range(200, 212))
def test_a_forced_mechanism_agrees_with_forward_simulation(mechanism, seed):
    model = oracle.Theory(seed, is_noisy=True)
    steps = model.history(model.random.randint(1, 5))
    theory, history, stages = sitcalc.loads(model.text), [s[0] for s in steps], model.run(steps)
    formula, given = model.question(), model.question()
    with only("Discrete"), ExitStack() as patches:
        for name, value in FORCED[mechanism].items():
            patches.enter_context(patch(f"sitcalc.evaluate.discrete.{name}", value))
        if not stages[-1]:
            with pytest.raises(sitcalc.UndefinedBelief) as error:
                theory.bel(formula.text, history)
            assert error.value.index == stages.index({}) - 1
            return
        belief = theory.bel(formula.text, history)
        assert abs(belief - oracle.expectation(stages[-1], formula.value)) <= belief.error < 1e-11
        kept = {world: w for world, w in stages[-1].items() if given.value(dict(world))}
        if kept:
            belief = theory.bel(formula.text, history, given=given.text)
            assert abs(belief - oracle.expectation(kept, formula.value)) <= belief.error < 1e-11
        else:
            with pytest.raises(sitcalc.UndefinedBelief):
                theory.bel(formula.text, history, given=given.text)
