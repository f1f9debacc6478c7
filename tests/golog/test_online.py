"""Online runs, and ALLEGRO's four programs against its own log and against a grid filter."""

from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import norm
from support import ROOT

import sitcalc
from sitcalc import QueryError, UndefinedBelief
from sitcalc.cli import main

EXAMPLES = ROOT / "examples"
ALLEGRO = EXAMPLES / "golog" / "allegro.pl"


@pytest.fixture(scope="module")
def allegro():
    return sitcalc.load(ALLEGRO)


class Grid:
    """ALLEGRO's robot as a histogram, whose first entry is the mass at the wall. Its programs
    yield the length of each move, or None to ask for a reading."""

    def __init__(self):
        self.edges = np.linspace(0, 40, 1001)
        self.h = np.append(0, self.edges[1:] - 0.02)
        self.mass = ((self.h > 2) & (self.h < 12)) / 250

    def mean(self):
        return self.mass @ self.h

    def confidence(self):
        ends = np.interp(self.mean() + np.array([-1, 1]), self.edges, self.mass.cumsum(), left=0)
        return ends[1] - ends[0]

    def sonar(self, readings):
        yield None
        self.mass = self.mass * norm.pdf(next(readings), self.h)
        self.mass /= self.mass.sum()

    def nfwd(self, length):
        yield length
        gaps = self.h[:, None] - self.h + length
        moved = np.exp(-(gaps**2) / 32) @ self.mass * 0.04 / np.sqrt(32 * np.pi)
        self.mass = np.append(norm.cdf(length - self.h, 0, 4) @ self.mass, moved[1:])

    def park(self, readings, sure, near, move):
        while True:
            while self.confidence() < sure:
                yield from self.sonar(readings)
            if abs(self.mean() - 5) <= near:
                return
            yield from self.nfwd(move(self.mean() - 5))

    def run(self, program, readings):
        if program != "test3":
            settings = {"test1": (0.6, 1, abs), "test2": (0.6, 0.02, float), "test4": (0.8, 1, abs)}
            yield from self.park(readings, *settings[program])
        while program == "test3" and self.mean() < 15:
            yield from self.nfwd(5)
            yield from self.sonar(readings)


def moves(history):
    return [float(action[5:-3]) if action.startswith("nfwd") else None for action in history]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("program", ["test1", "test2", "test3", "test4"])
def test_allegro_s_programs_act_as_a_grid_filter_does(allegro, program, seed):
    run = allegro.simulate(program, seed, horizon=24)
    readings = iter([*(float(a[6:-1]) for a in run.history if a.startswith("sonar")), 0])
    expected = list(islice(Grid().run(program, readings), 25))
    assert moves(run.history) == pytest.approx(expected[:24], abs=1e-3)
    assert run.finished == (len(expected) <= 24)


@pytest.mark.parametrize(
    ("program", "readings", "logged"),
    [
        ("test1", [8, 5], [None, 3.0041, None]),
        ("test3", [10, 10, 13, 14, 20], [5, None] * 5),
        ("test4", [6.92432, 6.94161, 4.97111, 5.08286], [None, None, 1.9396, None, None]),
    ],
)
def test_the_runs_in_allegro_s_output_log(program, readings, logged):
    """Its means come from 100,000 samples."""
    lines = "".join(f"{reading}\n" for reading in readings)
    result = CliRunner().invoke(main, ["run", str(ALLEGRO), program, "--online"], input=lines)
    assert (result.exit_code, moves(result.output.split())) == (0, pytest.approx(logged, abs=0.01))


def test_the_first_move_is_by_the_mean_of_a_truncated_normal(allegro):
    shift = (norm.pdf(-6) - norm.pdf(4)) / (norm.cdf(4) - norm.cdf(-6))
    assert moves([allegro.online("test2").done(8).action()]) == pytest.approx([3 + shift], abs=1e-9)


@pytest.mark.parametrize("name", ["elevator", "elevator_reiter", "elevator_indigolog"])
def test_a_simulation_ends_at_its_horizon(name):
    lift = sitcalc.load(EXAMPLES / "golog" / f"{name}.pl")
    plan = next(lift.plans("control"))
    runs = [lift.simulate("control", horizon=steps) for steps in (0, 3, len(plan))]
    assert [run.history for run in runs] == [[], plan[:3], plan]
    assert ["horizon" in run.why for run in runs] == [True, True, False]
    assert lift.simulate("up : if(bel(true) = 1, serve(4) # nil)", horizon=1).finished
    with pytest.raises(QueryError, match="whole number"):
        lift.simulate("control", horizon=-1)


def test_an_online_run_does_only_what_is_sure_to_be_possible():
    drawers = sitcalc.load(EXAMPLES / "drawers.pl")
    run = drawers.online("take(1) # peek(1, _) : take(1)")
    assert (run.action(), run.readings) == ("peek(1,_)", 1)
    assert run.done(False).action() is None
    assert run.why.endswith("the precondition of `take(1)` does not hold")
    assert run.tracker.bel("key = 2") == pytest.approx(0.6)
    assert drawers.online("take(key)", "peek(3, true)").action() == "take(3)"


def test_a_refused_reading_changes_nothing():
    run = sitcalc.load(EXAMPLES / "tiger.pl").online("listen(_)")
    with pytest.raises(QueryError, match="has 1 reading, not 2"):
        run.done("left", "left")
    with pytest.raises(UndefinedBelief):
        run.done("up")
    assert run.done("left").tracker.history == ["listen(left)"]
    with pytest.raises(QueryError, match="has ended"):
        run.done()


def test_an_online_run_hears_of_sensing_and_of_what_others_do():
    run = sitcalc.loads("""prim_fluent(open). prior(open, bernoulli(0.3)). senses(check, open).
        prim_action(check). prim_action(push). prim_action(enter). exog_action(slam).
        poss(_, true). causes_val(slam, open, false, true).""").online(
        "[check, if(open = true, enter, push)]"
    )
    assert (run.done(True).action(), run.happened("slam").action()) == ("enter", "push")
