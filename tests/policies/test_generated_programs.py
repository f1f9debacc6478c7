"""Policies within random programs, against brute force."""

from functools import partial

import numpy as np
import pytest
from policies.oracles import generated, random_model
from policies.random_programs import (
    STUCK,
    best_do,
    dtgolog_text,
    program_value,
    random_program,
    written,
)

import sitcalc
from sitcalc import QueryError
from sitcalc.policies.programs import search

CONSTRUCTS = ["act", "nil", "test", "seq", "seq", "ndet", "ndet", "ndet", "if", "while"]


def condition(believes, rng):
    states = rng.choice(4, rng.integers(1, 4), replace=False).tolist()
    return states, round(rng.random(), 3) if rng.random() < believes else None


def native(test):
    states, threshold = test
    return f"s in {states}" if threshold is None else f"bel(s in {states}) > {threshold}"


def cases(seed, believes):
    model, rng = random_model(seed), np.random.default_rng(seed)
    possible = rng.random((3, 4)) < (0.9 if seed % 2 else 1)
    loaded = generated(model, possible)
    for round_ in range(12):
        program = random_program(rng, 3, partial(condition, believes), [*CONSTRUCTS, "star"])
        goal, discount = None if round_ % 3 else np.eye(4)[seed % 4], 1 if round_ % 2 else 0.8
        options = {
            "horizon": 4,
            "discount": discount,
            "goal": goal if goal is None else f"s = {seed % 4}",
        }
        text = written(program, "go({}, _, _)".format, native)
        value = partial(program_value, model, possible, goal, (program,), model[3], 4, discount)
        yield partial(loaded.policy, text, **options), value


def choices_of(policy):
    def choose(past):
        action = policy.action([f"go({a}, _, {seen})" for a, seen in past])
        return action and int(action[3])

    return choose


@pytest.mark.parametrize(("believes", "few_nodes"), [(0, 2000), (0.7, 2000), (0.7, 0)])
@pytest.mark.parametrize("seed", range(10))
def test_the_bounds_enclose_the_best_value_and_the_policy_earns_the_lower(
    seed, believes, few_nodes, monkeypatch
):
    monkeypatch.setattr(search, "FEW_NODES", few_nodes)
    for solve, value in cases(seed, believes):
        if (best := value()) == STUCK:
            with pytest.raises(QueryError, match="there is no policy"):
                solve()
            continue
        policy = solve()
        assert policy.low - 1e-12 <= best <= policy.high + 1e-12 <= policy.low + 1.001e-3
        assert value(choices_of(policy)) >= policy.low - 1e-12
        assert policy.to_networkx().nodes[0]["action"] == policy.action()


@pytest.mark.parametrize("seed", range(6))
def test_a_search_that_ends_at_once_still_has_true_bounds(seed, monkeypatch):
    monkeypatch.setattr(search, "FEW_NODES", 0)
    gaps = []
    for solve, value in cases(seed, 1):
        if (best := value()) > STUCK:
            policy = solve(gap=1e6)
            assert policy.low - 1e-12 <= value(choices_of(policy)) <= best <= policy.high + 1e-12
            gaps.append(policy.high - policy.low)
    assert max(gaps) > 1e-3


def dtgolog_cases(seed):
    model, rng = random_model(seed), np.random.default_rng(seed)
    possible = rng.random((3, 4)) < 0.8
    programs = [random_program(rng, 3, partial(condition, 0), CONSTRUCTS) for _ in range(20)]
    texts = [
        written(program, "go({})".format, lambda test: " v ".join(map("at({})".format, test[0])))
        for program in programs
    ]
    found = [best_do(model, possible, (p,), 0, 1 + at % 4) for at, p in enumerate(programs)]
    return dtgolog_text(model, possible), texts, found


@pytest.mark.parametrize("seed", range(8))
def test_dtgolog_has_the_utility_and_the_first_action_of_best_do(seed):
    text, programs, found = dtgolog_cases(seed)
    loaded = sitcalc.loads(text)
    for at, (program, (_, value, first)) in enumerate(zip(programs, found, strict=True)):
        policy = loaded.policy(program, horizon=1 + at % 4)
        assert policy.low == policy.high == pytest.approx(value), program
        assert policy.action() == (None if first is None else f"go({first})"), program
