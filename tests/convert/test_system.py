"""A theory as a system, and a POMDP as a theory: beliefs agree in both directions."""

import random

import numpy as np
import pytest
from support import theory

import sitcalc
from sitcalc.convert.theory_text import theory_text


def test_the_corridor_is_a_pomdp_with_the_same_beliefs(tmp_path):
    system = theory("corridor").as_system(["step(1, _)", "look(_)"])
    step, door = ("step(1, _)", None), ("look(_)", "door")
    experiment = [door, step, door, step, ("look(_)", "wall")]
    system.write(tmp_path / "corridor.pomdp")
    for each in (system, sitcalc.read_system(tmp_path / "corridor.pomdp")):
        assert each.states == tuple(f"pos={cell}" for cell in range(10))
        assert each.belief(experiment)[2] == pytest.approx(371 / 1054)


def test_an_impossible_action_leads_to_the_sink():
    system = theory("guarded").as_system(["fwd(5)"], ["h = 0"])
    assert isinstance(system, sitcalc.Automaton)
    assert system.probability([("fwd(5)", "impossible")]) == pytest.approx(0.3)
    assert system.probability([("fwd(5)", "h = 0")]) == pytest.approx(0.1)


def test_the_declared_actions_are_listed_with_their_outcomes_open():
    assert theory("rooms").as_system().actions == ("go(_)", "sweep", "sniff(_)")
    lamps = sitcalc.loads("""lamp(1). lamp(2). fluent(lit(I), bool) :- lamp(I).
        action(toggle(I)) :- lamp(I). ssa(lit(I), toggle(I), not lit(I)). action(wait).""")
    system = lamps.as_system("toggle(_)", "lit(1)")
    assert system.actions == ("toggle(1)", "toggle(2)")
    assert (len(system.states), len(system.minimize().states)) == (4, 2)


def test_a_reading_is_of_the_state_before_the_action():
    grab = sitcalc.loads("""fluent(full). prior(full, bernoulli(0.3)).
        action(take(_)). reading(take(Z), Z, full). ssa(full, take(_), false).""")
    system = grab.as_system()
    assert system.probability([("take(_)", "true"), ("take(_)", "false")]) == pytest.approx(0.3)
    assert sitcalc.loads(theory_text(system)).log_evidence(["'take(_)'(_, true)"]) == pytest.approx(
        np.log(0.3)
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_theory_has_the_belief_of_its_pomdp(seed):
    draw = random.Random(seed)
    switched = draw.choice(["Y = 1", "bernoulli(0.4)"])
    loaded = sitcalc.loads(f"""
        fluent(n). fluent(on).
        prior(n, binomial(3, 0.{draw.randint(1, 9)})). prior(on, bernoulli(if(n > 1, 0.2, 0.7))).
        action(move(_)). noise(move(Y), Y, discrete_uniform(0, {draw.randint(1, 2)})).
        poss(move(_), on or n \\= {draw.randint(0, 3)}).
        ssa(n, move(Y), (n + Y) mod 4). ssa(on, move(Y), {switched}).
        action(look(_)). reading(look(Z), Z, binomial(1, (1 + n) / 5)).
        ssa(on, look(Z), on or Z = {draw.randint(0, 1)}).
    """)
    system, formula = loaded.as_system(), draw.choice(["n = 2", "on"])
    seen = [draw.choice([None, "0", "1"]) for _ in range(6)]
    history = ["move(_)" if z is None else f"look({z})" for z in seen]
    experiment = [("move(_)", "none") if z is None else ("look(_)", z) for z in seen]
    holds = [formula.replace(" ", "") in state.split(", ") for state in system.states]
    assert system.belief(experiment) @ holds == pytest.approx(loaded.bel(formula, history))
    assert np.log(system.probability(experiment)) == pytest.approx(loaded.log_evidence(history))


@pytest.mark.parametrize("seed", range(8))
def test_a_generated_pomdp_has_the_belief_of_its_theory(seed):
    draw = np.random.default_rng(seed)
    moves, shows = draw.dirichlet(np.ones(4), (2, 4)), draw.dirichlet(np.ones(3), (2, 4))
    start = draw.dirichlet(np.ones(4))
    loaded = sitcalc.loads(theory_text(sitcalc.POMDP(moves, shows, start)))
    steps = [(draw.integers(2), draw.integers(3)) for _ in range(5)]
    forward = start
    for action, seen in steps:
        forward = forward @ moves[action] * shows[action, :, seen]
    found = loaded.posterior("state", [f"a{action}(_, {seen})" for action, seen in steps]).atoms
    assert list(found.values()) == pytest.approx(forward / forward.sum())


def test_any_names_and_the_rewards_survive_as_a_theory():
    states, seen = ["state", "it's a \\ B", "in", "+"], ["pi", "007"]
    names = {"states": states, "actions": ["open-left"], "observation_names": seen}
    shift, shows = [np.roll(np.eye(4), 1, axis=1)], [[[1, 0], [0, 1]] * 2]
    pomdp = sitcalc.POMDP(shift, shows, "in", rewards=[[1, 2, 3, -4.5]], discount=0.9, **names)
    loaded = sitcalc.loads(theory_text(pomdp))
    history = ["'open-left'(_, '007')"]
    assert loaded.posterior("discount * reward('open-left', state)", history).atoms == {-4.05: 1}
    assert loaded.bel("state = 'it\\'s a \\\\ B'", ["'open-left'(_, _)"] * 3) == 1


@pytest.mark.parametrize(
    ("name", "actions", "error", "message"),
    [
        ("wall", "fwd(1)", sitcalc.QueryError, "`uniform` has infinitely many"),
        ("register", None, sitcalc.LimitExceeded, "more than 50,000 worlds"),
        ("wall_discrete", "fwd(-1)", sitcalc.LimitExceeded, "more than 50,000 worlds"),
        ("corridor", None, sitcalc.QueryError, "cannot be listed"),
        ("corridor", "lok(_)", sitcalc.QueryError, "look"),
    ],
)
def test_what_is_no_finite_system_is_refused(name, actions, error, message):
    with pytest.raises(error, match=message):
        theory(name).as_system(actions)


def test_automata_that_differ_only_in_their_priors_are_told_apart():
    def system(chance):
        text = f"fluent(p). prior(p, bernoulli({chance})). action(flip). ssa(p, flip, not p)."
        return sitcalc.loads(text).as_system(observe="p")

    assert system(0.3).start == {"p": 0.3, "none": 0.7}
    assert sitcalc.compare(system(0.3), system(0.4)) == [(None, "p")]
    assert sitcalc.compare(system(0.3), sitcalc.from_networkx(system(0.3).to_networkx())) is None


@pytest.mark.parametrize("known", ["n > 2", "bel(n = 1) >= 0.9"])
def test_no_start_is_invented_for_a_fluent_under_a_constraint(known):
    text = f"fluent(n, between(1, 4)).\nconstraint({known}). action(wait)."
    with pytest.raises(sitcalc.QueryError, match="`constraint` on line 2 allows `n` many priors"):
        sitcalc.loads(text).as_system()
