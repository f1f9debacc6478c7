"""Trajectories, smoothed traces and most likely sequences, through Python and the command."""

import csv
import gc
import io
import itertools
import json
import pickle
import tracemalloc

import mpmath
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from support import THEORIES, theory

import sitcalc
from sitcalc import LimitExceeded, QueryError, TheoryError
from sitcalc.cli import main

CART = str(THEORIES / "cart.pl")


def drive(fixes, start=0.0):
    random = np.random.default_rng(fixes)
    places = start + np.arange(1, fixes + 1) + random.normal(0, 1.5, fixes)
    return [action for z in places.round(2).tolist() for action in (("tick", None), ("gps", z))]


def rauch_tung_striebel(history, start=0, vagueness=10):
    """The filtered and the smoothed means and covariances of cart.pl, in fifty digits."""
    with mpmath.workdps(50):
        move, push = mpmath.matrix([[1, 1], [0, 1]]), mpmath.matrix(["0.15", "0.3"])
        rows = [(mpmath.matrix([start, 1]), mpmath.diag([vagueness**2, 4]))]
        for name, z in history:
            mean, covariance = rows[-1]
            if name == "tick":
                rows.append((move * mean, move * covariance * move.T + push * push.T))
            else:
                gain = covariance[:, 0] / (covariance[0, 0] + 2.25)
                rows.append(
                    (
                        mean + gain * (mpmath.mpf(str(z)) - mean[0]),
                        covariance - gain * covariance[0, :],
                    )
                )
        back = [rows[-1]]
        for (name, _), (mean, covariance), after in zip(
            history[::-1], rows[-2::-1], rows[::-1], strict=False
        ):
            gain = covariance * move.T * after[1] ** -1
            later = (
                mean + gain * (back[-1][0] - after[0]),
                covariance + gain * (back[-1][1] - after[1]) * gain.T,
            )
            back.append(later if name == "tick" else back[-1])
    return [
        (np.array([list(m) for m, _ in own], float), np.array([c.tolist() for _, c in own], float))
        for own in (rows, back[::-1])
    ]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize(("start", "vagueness"), [(0, 10), (1700000000, 10), (0, 10000)])
def test_a_linear_trajectory_is_exact(smooth, start, vagueness):
    text = (
        (THEORIES / "cart.pl").read_text().replace("normal(0, 10)", f"normal({start}, {vagueness})")
    )
    history = drive(60, start)
    means, covariances = rauch_tung_striebel(history, start, vagueness)[smooth]
    path = sitcalc.loads(text).trajectory(["x", "v"], history, smooth=smooth)
    assert path.method == "closed-form"
    assert (
        abs(path.mean - means).max()
        <= path.error
        < (1e-8 if (start, vagueness) == (0, 10) else 1e-2)
    )
    assert path.covariance == pytest.approx(covariances, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("vagueness", [10, 10**12])
def test_a_long_linear_trajectory_is_exact(vagueness):
    text = (THEORIES / "cart.pl").read_text().replace("normal(0, 10)", f"normal(0, {vagueness})")
    means, covariances = rauch_tung_striebel(history := drive(1200), 0, vagueness)[1]
    path = sitcalc.loads(text).trajectory(["x", "v"], history)
    assert abs(path.mean - means).max() <= path.error < 1e-6
    assert path.covariance == pytest.approx(covariances, rel=1e-9)


def test_an_action_s_numbers_may_change_the_kind_of_its_reading():
    """A weight of 0 says nothing."""
    model = sitcalc.loads("""
        fluent(x). fluent(rate). prior(x, normal(0, 1)). initially(rate, 0.9).
        action(tick). ssa(x, tick, normal(rate * x, 0.5)).
        action(see(_, _, _)). likelihood(see(A, B, Z), exp((B - A) * (Z - x) ** 2 / 2)).
    """)
    random, history, rows = np.random.default_rng(0), [], [(0.0, 1.0)]
    for step in range(700):
        a, b = (0.3, 0.3) if step % 97 == 50 else (round(random.uniform(1, 3), 2), 0.5)
        history += [("tick",), ("see", a, b, z := round(random.normal(), 2))]
        mean, variance = 0.9 * rows[-1][0], 0.81 * rows[-1][1] + 0.25
        after = 1 / (1 / variance + a - b)
        rows += [(mean, variance), (after * (mean / variance + (a - b) * z), after)]
    means, variances = np.array(rows).T
    path = model.trajectory("x", history, smooth=False)
    assert path.method == "closed-form"
    assert path.table == pytest.approx(np.column_stack([means, variances**0.5]), abs=1e-10)
    tracker = model.track()
    tracked = [tracker.do(action).posterior("x").mean for action in history]
    assert tracked == pytest.approx(means[1:], abs=1e-10)
    belief = model.bel("x > 0", history)
    assert abs(belief - stats.norm.cdf(means[-1] / variances[-1] ** 0.5)) <= belief.error < 1e-9


@pytest.mark.parametrize("smooth", [False, True])
def test_a_value_is_not_beyond_its_own_copy(smooth):
    for formula, truth in ("x > after(0, x)", 0), ("x >= after(0, x)", 1):
        first = theory("cart").trace(formula, drive(2), smooth=smooth)[0]
        assert abs(first - truth) <= first.error < 1e-6


@pytest.mark.parametrize("formula", ["x > 4", "2 < x < 4"])
def test_a_smoothed_trace_is_the_belief_about_each_time(formula):
    history = drive(6)
    means, covariances = rauch_tung_striebel(history)[1]
    law = stats.norm(means[:, 0], covariances[:, 0, 0] ** 0.5)
    truths = law.sf(4) if formula == "x > 4" else law.cdf(4) - law.cdf(2)
    for belief, truth in zip(
        theory("cart").trace(formula, history, smooth=True), truths, strict=True
    ):
        assert abs(belief - truth) <= belief.error + 1e-15 < 1e-8


@pytest.mark.parametrize(
    ("name", "formula", "history"),
    [
        (
            "corridor",
            "pos = 1",
            ["look(door)", "step(1, _)", "look(wall)", "step(1, _)", "look(door)"],
        ),
        ("wall", "h < 4", ["fwd(2)", "sonar(3)", "fwd(1)", "sonar(1)"]),
        ("slide", "h < 4", ["slide(2, _)", "sonar(3)", "slide(1, _)", "sonar(1)"]),
    ],
)
def test_smoothing_agrees_with_asking_about_the_past(name, formula, history):
    for time, belief in enumerate(theory(name).trace(formula, history, smooth=True)):
        past = theory(name).bel(f"after({time}, {formula})", history)
        assert abs(belief - past) <= belief.error + past.error < 1e-6


WEATHER = """
fluent(wet). fluent(cold). fluent(day). initially(day, 0).
prior(cold, bernoulli(0.4)). prior(wet, bernoulli(if(cold, 0.8, 0.3))).
action(night). ssa(day, night, day + 1).
ssa(wet, night, bernoulli(if(wet, 0.7, 0.2) + if(cold, 0.15, 0))).
ssa(cold, night, bernoulli(if(cold, 0.9, 0.25))).
action(see(_)). reading(see(Z), Z, bernoulli(if(wet, 0.85, 0.35))).
"""


@pytest.mark.parametrize("seen", [(1, 0, 1), (0, 0, 1), (1, 1, 0), (0, 1, 0)])
def test_the_most_likely_sequence_is_that_of_brute_force(seen):
    def chance(holds, p):
        return p if holds else 1 - p

    def weight(states):
        total = chance(states[0][1], 0.4) * chance(states[0][0], 0.8 if states[0][1] else 0.3)
        for (wet, cold), (now_wet, now_cold), z in zip(states, states[1:], seen, strict=False):
            total *= chance(now_wet, (0.7 if wet else 0.2) + 0.15 * cold)
            total *= chance(now_cold, 0.9 if cold else 0.25) * chance(z, 0.85 if now_wet else 0.35)
        return total

    best = max(itertools.product(itertools.product([False, True], repeat=2), repeat=4), key=weight)
    history = [action for z in seen for action in ("night", ("see", bool(z)))]
    found = sitcalc.loads(WEATHER).most_likely("wet, day", history)
    assert found[::2] == [(wet, day) for day, (wet, _) in enumerate(best)]


def test_independent_and_constant_expressions_share_a_trajectory():
    path = sitcalc.loads(WEATHER).trajectory("day, cold, 2 * 3", ["night"])
    assert path.mean == pytest.approx(np.array([[0, 0.4, 6], [1, 0.51, 6]]))
    assert path.covariance[1] == pytest.approx(np.diag([0, 0.51 * 0.49, 0]))


def test_what_has_no_trajectory_is_refused_with_its_cause():
    with pytest.raises(LimitExceeded, match="for finite theories"):
        theory("cart").most_likely("x", drive(2))
    with pytest.raises(QueryError, match="symbol"):
        sitcalc.loads("fluent(at). prior(at, categorical([1::lab, 1::hall])).").trajectory("at")
    with pytest.raises((QueryError, TheoryError), match="division by zero"):
        sitcalc.loads(WEATHER).trajectory("1 / (day - 1)", ["night", "night"])
    with pytest.raises(QueryError, match="missing"):
        theory("cart").trajectory("x,", [])
    with pytest.raises(QueryError, match="Did you mean `linearized`"):
        theory("cart").trajectory("x", [], method="linearised")
    with pytest.raises(QueryError, match="only for `bel`"):
        theory("cart").trajectory("x", [], method="regression")


def test_a_trajectory_is_a_frame_and_a_picture():
    from matplotlib.figure import Figure

    path = pickle.loads(pickle.dumps(theory("cart").trajectory("x, v", drive(5))))
    frame = path.to_frame()
    assert list(frame) == ["x", "v", "deviation(x)", "deviation(v)"]
    assert frame["deviation(v)"].to_numpy() ** 2 == pytest.approx(path.covariance[:, 1, 1])
    assert path.plot(Figure().subplots()).lines[0].get_xydata() == pytest.approx(path.mean)
    bands = path.plot(Figure().subplots(), plane=False)
    assert [line.get_ydata()[-1] for line in bands.lines] == pytest.approx(path.mean[-1])


def run(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_command_writes_csv_from_a_log(tmp_path):
    history = drive(4)
    (log := tmp_path / "log.csv").write_text("fix\n" + "".join(f"{z}\n" for _, z in history[1::2]))
    asked = "trajectory", CART, "x, -v", "--history", str(log), "--row", "tick(_), gps(fix)"
    header, *rows = csv.reader(io.StringIO(run(*asked, "--plot", str(tmp_path / "path.png"))))
    assert header == ["step", "x", "(-v)", "deviation(x)", "deviation(-v)"]
    filtered, smoothed = rauch_tung_striebel(history)
    assert np.array(rows, float)[:, 1:3] == pytest.approx(smoothed[0] * [1, -1])
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(run(*asked, "--no-smooth", "--json"))["mean"] == pytest.approx(
        filtered[0] * [1, -1]
    )


def test_the_commands_smooth_a_belief_and_give_the_most_likely_sequence(tmp_path):
    (path := tmp_path / "weather.pl").write_text(WEATHER)
    after = "--after", "night, see(true)"
    assert run("trajectory", str(path), "wet", *after, "--most-likely").split() == [
        "step,wet",
        "0,true",
        "1,true",
        "2,true",
    ]
    first, second = map(float, run("bel", str(path), "wet", *after, "--each", "--smooth").split())
    assert first == pytest.approx(second) and first > 0.6


def test_a_linear_tracker_is_exact_and_an_earlier_posterior_stays_as_it_was():
    history, tracker = drive(200), theory("cart").track()
    means, covariances = rauch_tung_striebel(history)[0]
    found = [tracker.do(action).posterior(["x", "v"]) for action in history]
    assert np.array([joint.mean for joint in found]) == pytest.approx(means[1:], abs=1e-10)
    assert np.array([joint.covariance for joint in found]) == pytest.approx(
        covariances[1:], abs=1e-10
    )
    early = found[99].marginals[0]
    assert abs(early.mean - means[100, 0]) <= early.error < 1e-9
    assert early.cdf(means[100, 0]) == pytest.approx(0.5)
    assert tracker.history[-1] == f"gps({history[-1][1]})"


def test_actions_that_differ_in_a_name_or_a_tested_number_do_not_share_a_route():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 10)). action(see(_, _, _)).
        define(at(oak), -6). define(at(elm), 6). define(blur(1), 1). define(blur(2), 3).
        reading(see(B, K, Z), Z, normal(at(B) - x, blur(K))).
    """)
    random, tracker, precision, total = np.random.default_rng(0), model.track(), 0.01, 0.0
    for step in range(80):
        name, kind, z = (
            str(random.choice(["oak", "elm"])),
            int(random.integers(1, 3)),
            random.normal(),
        )
        tracker.do(("see", name, kind, z) if step % 2 else f"see({name}, {kind}, {z})")
        precision += 1 / (2 * kind - 1) ** 2
        total += ((6 if name == "elm" else -6) - z) / (2 * kind - 1) ** 2
        assert tracker.posterior("x").mean == pytest.approx(total / precision, abs=1e-12)


@pytest.mark.parametrize("cell", [float("nan"), float("inf"), True, "door"])
def test_a_known_form_of_action_with_an_odd_cell_means_what_it_does_elsewhere(cell):
    tracker = theory("cart").track()
    for action in drive(3):
        tracker.do(action).posterior("x")
    try:
        expected = theory("cart").posterior("x", [*drive(3), ("gps", cell)]).mean
    except sitcalc.SitcalcError as error:
        with pytest.raises(type(error)):
            tracker.do(("gps", cell))
    else:
        assert tracker.do(("gps", cell)).posterior("x").mean == pytest.approx(expected)


@pytest.mark.parametrize(("name", "actions"), [("cart", 4000), ("slide", 600)])
def test_a_tracker_grows_only_by_its_actions(name, actions):
    tracker, random = theory(name).track(), np.random.default_rng(0)

    def go(count):
        for z in random.normal(5, 1, count // 2).round(3).tolist():
            for action in (
                [("tick", None), ("gps", z)]
                if name == "cart"
                else [("slide", 0, None), ("sonar", z)]
            ):
                tracker.do(action)
            assert tracker.posterior("x").mean < 20 if name == "cart" else tracker.bel("h > 0") > 0

    def held():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    go(actions // 2)
    before = held()
    go(actions)
    grown = held() - before
    tracemalloc.stop()
    assert grown < 30_000 + 50 * actions


def test_a_linearized_smoother_takes_a_sharp_reading_after_an_exact_one():
    theory = sitcalc.loads("""
        fluent(x). fluent(v). fluent(b). action(go). action(gps(_)). action(two(_, _)).
        prior(x, normal(0, 1000)). prior(v, normal(1, 0.5)). prior(b, normal(0, 1)).
        ssa(x, go, 0.9 * x). reading(gps(Z), Z, normal(x + b, 0.001)).
        reading(two(A, B), [A, B], multivariate_normal([x, v], [[1, 1], [1, 1]])).""")
    path = theory.trajectory("x - v", "two(2.1, 1.5), go, gps(0.25)", method="linearized")
    # The two readings share their noise, so their difference is exact.
    assert path.mean[:2, 0] == pytest.approx(0.6, abs=1e-4)


def test_samples_far_from_0_may_be_proposed_at_the_end_of_a_law():
    theory = sitcalc.loads("""
        fluent(h). prior(h, truncated(normal(1000000, 1), 1000000, 1000009)).
        action(go). poss(go, h > 1000001).""")
    path = theory.trajectory("h - 1000000", ["go"], method="sampling")
    assert abs(path.mean[-1, 0] - stats.norm.pdf(1) / stats.norm.sf(1)) <= path.error < 0.05
