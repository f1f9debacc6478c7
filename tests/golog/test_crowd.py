"""`chance` for programs whose agent may come to very many beliefs."""

import numpy as np
import pytest

import sitcalc
from sitcalc import LimitExceeded
from sitcalc.golog import chance, chances, crowd

CORRIDOR = """
    fluent(pos). prior(pos, discrete_uniform(0, 10)).
    action(step(D, _)) :- member(D, [-1, 1]).
    noise(step(D, Y), Y, categorical([0.8::D, 0.1::0, 0.1::2 * D])).
    ssa(pos, step(_, Y), max(0, min(10, pos + Y))).
    action(look(_)).
    reading(look(Z), Z, categorical([1::pos - 2, 2::pos - 1, 4::pos, 2::pos + 1, 1::pos + 2])).
    action(lurch(_)). noise(lurch(Y), Y, bernoulli(0.1)). poss(lurch(Y), not Y and pos < 9).
"""
HOMING = "while(bel(pos = 5) < 0.7, [if(mean(pos) < 5.001, step(1, _), step(-1, _)), look(_)])"


@pytest.fixture(scope="module")
def corridor():
    return sitcalc.loads(CORRIDOR)


def homing_by_simulation(runs):
    """The mean of the agent's last belief, which is the chance that it is right."""
    rng, places = np.random.default_rng(0), np.arange(11)
    moves, shows = np.zeros((2, 11, 11)), np.zeros((11, 15))
    for side, direction in enumerate([-1, 1]):
        for p, length in [(0.8, 1), (0.1, 0), (0.1, 2)]:
            np.add.at(moves[side], (places, np.clip(places + direction * length, 0, 10)), p)
    for offset, p in enumerate([0.1, 0.2, 0.4, 0.2, 0.1]):
        shows[places, places + offset] = p
    beliefs, ends = np.full((runs, 11), 1 / 11), []
    while len(beliefs):
        beliefs = np.where(beliefs @ places[:, None] < 5.001, *(beliefs @ moves)[::-1])
        seen = ((beliefs @ shows).cumsum(axis=1) > rng.random((len(beliefs), 1))).argmax(axis=1)
        beliefs *= shows.T[seen]
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        is_over = beliefs[:, 5].round(12) >= 0.7
        ends += beliefs[is_over, 5].tolist()
        beliefs = beliefs[~is_over]
    return np.mean(ends), 4 * np.std(ends) / np.sqrt(runs)


def test_a_loop_over_countless_beliefs_is_answered_within_its_error(corridor):
    found, (expected, error) = corridor.chance("pos = 5", HOMING), homing_by_simulation(100_000)
    assert found.method == "sampling"
    assert abs(found - expected) <= found.error + error < 0.003


@pytest.mark.parametrize(
    "step",
    [
        "if(bel(pos < 5) >= 0.5, step(1, _), step(-1, _))",
        "step(if(mean(pos) < 5, 1, -1), _)",
        "if(pos < mean(pos), step(1, _), step(-1, _))",
        "if(bel(abs(pos - mean(pos)) < 1) < 0.6, look(_), step(1, _))",
        "if(bel(pos = 4) > 0, lurch(_), step(-1, _))",
        "pi(x, ?(x is bel(pos = 5)) : if(x > 0.2, step(1, _)))",
    ],
)
def test_matrices_give_what_single_beliefs_do_and_samples_come_close(corridor, step, monkeypatch):
    program = f"for(round, [1, 2], look(_) : {step}) : ?(bel(pos > 3) > 0.1) : step(1, _)"
    monkeypatch.setattr(chances, "_FEW_BELIEFS", 10**6)
    single = corridor.chance("pos = 5", program)
    monkeypatch.setattr(chances, "_FEW_BELIEFS", 0)
    monkeypatch.setattr(crowd, "PERSONAL", 0)
    assert corridor.chance("pos = 5", program) == pytest.approx(single, abs=1e-12)
    monkeypatch.setattr(crowd, "CELLS", 0)
    monkeypatch.setattr(crowd, "FEWEST", 50)
    sampled = chance(corridor.regressor, "pos = 5", program, (), seed=1)
    assert 0 < abs(sampled - single) <= sampled.error


def test_a_loop_that_never_ends_is_stopped(corridor, monkeypatch):
    monkeypatch.setattr(crowd, "MOST_STEPS", 10)
    with pytest.raises(LimitExceeded, match="with probability 1 the program has not ended"):
        corridor.chance("pos = 5", "while(bel(pos = 5) < 2, look(_) : step(1, _))")
