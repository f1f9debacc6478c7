"""Generated linear-Gaussian theories, against a textbook Kalman filter at 400 bits."""

import math
import random

import gmpy2
import numpy as np
import pytest
from support import cases, only, theory
from textbook_kalman import Kalman, batching, combination, wide
from threadpoolctl import threadpool_info, threadpool_limits

import sitcalc
from sitcalc.evaluate.gaussian.scan.stacks import Stack


@pytest.fixture(autouse=True)
def gaussian_alone():
    with only("Gaussian"), gmpy2.context(precision=400):
        yield


def generated(seed, length):
    """Each kind of move has a time step and a control, each sensor a deviation as argument."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 5))
    names = [f"x{i}" for i in range(size)]
    means, deviations = rng.integers(-9, 9, size), rng.choice([0, 0.5, 30], size)
    deviations[0] = 2
    rates = (rng.normal(0, 0.2, (size, size)) - 0.5 * np.eye(size)).round(2)
    pushes, rows = (rng.uniform(0.1, 1, (n, size)).round(2) for n in (1, 2))
    lines = ["action(go(_, _, _)).", "noise(go(T, _, W), W, normal(0, 0.4 * T))."]
    for i, name in enumerate(names):
        change = f"T * ({combination(rates[i], names)}) + {pushes[0, i]} * (W + U)"
        lines += [f"fluent({name}).", f"prior({name}, normal({means[i]}, {deviations[i]}))."]
        lines += [f"ssa({name}, go(T, U, W), {name} + {change})."]
    for k, row in enumerate(rows):
        lines += [f"action(see{k}(_, _))."]
        lines += [f"reading(see{k}(S, Z), Z, normal({combination(row, names)}, S))."]
    kalman, history = Kalman(means, deviations), []
    is_regular = seed % 2
    for _ in range(length):
        kind, scale = rng.integers(3), 0.5 if is_regular else round(rng.uniform(0.1, 1), 3)
        number = round(rng.normal(0, 2), 3)
        if kind < 2:
            history.append((f"see{kind}", scale, number))
            kalman.read(wide(rows[kind]), scale, number)
        else:
            history.append(("go", scale, number, None))
            transition = wide(np.eye(size)) + wide(rates) * wide(scale)
            noise = wide(pushes).T * wide(0.4) * wide(scale)
            kalman.move(transition, noise, wide(pushes[0]) * wide(number))
    question = kalman.question(rng.uniform(0.5, 2, size).round(1), names)
    return sitcalc.loads("\n".join(lines)), history, kalman, *question


def cart(prior, push, sensor):
    return sitcalc.loads(f"""
        fluent(x). fluent(v).
        prior(x, normal(0, {prior})). prior(v, normal(1, {prior})).
        action(tick(_)). noise(tick(P), P, normal(0, {push})).
        ssa(x, tick(P), x + v + P / 2). ssa(v, tick(P), v + P).
        action(gps(_)). reading(gps(Z), Z, normal(x, {sensor})).
    """)


def drive(prior, push, sensor, rounds):
    rng, kalman = random.Random(rounds), Kalman([0, 1], [prior, prior])
    transition, noise, row = wide([[1, 1], [0, 1]]), wide([[0.5], [1]]) * wide(push), wide([1, 0])
    x, v, history = 3.0, 1.0, []
    for _ in range(rounds):
        kick = rng.gauss(0, push)
        x, v = x + v + kick / 2, v + kick
        history += [("tick", None), ("gps", round(rng.gauss(x, sensor), 6))]
        kalman.move(transition, noise)
        kalman.read(row, sensor, history[-1][1])
    return history, kalman


@pytest.mark.parametrize(
    "case", [c for c in cases("paper", "general") if c["theory"] in ("cart.pl", "conjugate.pl")]
)
def test_known_answers(case):
    belief = theory(case["theory"]).bel(case["formula"], case["history"])
    assert belief == pytest.approx(case["belief"], abs=1e-13)
    assert belief.method == "closed-form"


@pytest.mark.parametrize("seed", range(30))
def test_the_true_belief_lies_within_the_error(seed):
    model, history, kalman, formula, expected = generated(seed, [3, 25, 170][seed % 3])
    belief = model.bel(formula, history)
    assert abs(belief - expected) <= belief.error < 1e-10
    assert model.log_evidence(history) == pytest.approx(float(kalman.log_evidence), rel=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_a_tracker_agrees_with_the_filter(seed):
    model, history, _, formula, expected = generated(seed, 80)
    tracker = model.track()
    for action in history:
        tracker.do(action)
        belief = tracker.bel(formula)
    assert abs(belief - expected) <= belief.error < 1e-10


@pytest.mark.parametrize("rounds", [1, 2, 3, 9, 60])
@pytest.mark.parametrize("deviations", [(1e6, 0.3, 0.01), (1e6, 0, 0.01), (1e9, 0.001, 0.001)])
def test_a_vague_prior_meets_a_sharp_sensor(deviations, rounds):
    history, kalman = drive(*deviations, rounds)
    for weights in ([1, 0], [0, 1], [1, -1]):
        formula, expected = kalman.question(weights, "xv")
        belief = cart(*deviations).bel(formula, history)
        assert abs(belief - expected) <= min(belief.error, 1e-10)


@pytest.mark.parametrize("readings", [1, 2, 40])
def test_a_sharp_reading_of_a_difference_of_vague_values(readings):
    model = sitcalc.loads("""
        fluent(x). fluent(y). prior(x, normal(0, 1000000)). prior(y, normal(5, 3000000)).
        action(gap(_)). reading(gap(Z), Z, normal(x - 0.3 * y, 0.01)).
    """)
    kalman, history = Kalman([0, 5], [1e6, 3e6]), [("gap", 2 + i % 3 / 64) for i in range(readings)]
    for _, value in history:
        kalman.read(wide([1, -0.3]), 0.01, value)
    for weights in ([1, 0], [1, -0.3]):
        formula, expected = kalman.question(weights, "xy")
        belief = model.bel(formula, history)
        assert abs(belief - expected) <= belief.error
        assert belief == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("deviations", "rounds"), [((10, 0.3, 1.5), 1500), ((10, 0, 1.5), 1500), ((1, 1e4, 1e-3), 60)]
)
def test_a_long_history_keeps_its_digits_and_a_positive_variance(deviations, rounds):
    history, kalman = drive(*deviations, rounds)
    formula, expected = kalman.question([0, 1], "xv")
    belief = cart(*deviations).bel(formula, history)
    assert abs(belief - expected) <= belief.error
    variance = cart(*deviations).posterior("x", history).variance
    assert variance == pytest.approx(float(kalman.covariance[0, 0]), rel=1e-8)


def test_the_error_of_a_long_drive_is_within_a_tight_tolerance():
    history, kalman = drive(10, 0.3, 1.5, 2000)
    formula, expected = kalman.question([1, 0], "xv")
    belief = theory("cart").bel(formula, history, tolerance=1e-10)
    assert abs(belief - expected) <= belief.error


def test_roundings_that_all_point_one_way_lie_within_the_error():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(70000, 0.1)). action(add). ssa(x, add, x + 0.1).
    """)
    tracker = model.track()
    tracker.bel("x < 0")
    for _ in range(2000):
        tracker.do("add")
    for belief in tracker.bel("x < 70200"), model.bel("x < 70200", ["add"] * 2000):
        assert abs(belief - 0.5) <= belief.error < 1e-6


MIXED = """
    fluent(x). fluent(v). fluent(a). fluent(gear). fluent(bias).
    initially(x, 0). initially(gear, 1). prior(v, normal(0, 1)). prior(a, normal(v, 1)).
    prior(bias, categorical([1::0, 2::0.1])).
    action(tick(_)). ssa(x, tick(T), x + v * T * gear). ssa(v, tick(T), normal(0.9 * v + a * T, T)).
    action(press). ssa(a, press, normal(0, 0.1)).
    action(shift(_)). ssa(gear, shift(G), (gear + floor(G)) mod 3).
    action(halt). ssa(v, halt, 0).
    action(home). ssa(x, home, v).
    action(see(_, _)). reading(see(Z, _), Z, normal(x + bias, 2 + gear)).
    reading(see(_, W), W, normal(if(gear > 0, v, a), 3)).
"""


@pytest.mark.parametrize("seed", range(8))
def test_batches_agree_with_single_steps_as_the_variables_come_and_go(seed):
    model, rng = sitcalc.loads(MIXED), random.Random(seed)
    makers = [
        *[lambda: ("tick", rng.choice([0, 0.1, 0.25]))] * 3,
        *[lambda: ("see", round(rng.gauss(0, 2), 2), rng.choice([None, 0.5]))] * 3,
        lambda: ("shift", rng.choice([0.5, 1.0, 2.9])),
        lambda: rng.choice(["press", "press", "halt", "home"]),
    ]
    history = [rng.choice(makers)() for _ in range(90)]
    formula = rng.choice(["x < 0.1", "x = v", "bias = 0", "after(40, v) < 0.1", "v = 0"])
    belief = model.bel(formula, history)
    with batching(False):
        single = model.bel(formula, history)
    assert abs(belief - single) <= belief.error + single.error < 1e-9


def test_an_unstable_system_is_held_by_its_readings():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 1)).
        action(grow). ssa(x, grow, 1.5 * x).
        action(see(_)). reading(see(Z), Z, normal(x, 1)).
    """)
    kalman, history, rng = Kalman([0], [1]), [], random.Random(1)
    for _ in range(2000):
        history += ["grow", ("see", round(rng.gauss(0, 1), 3))]
        kalman.move(wide([[1.5]]), wide([[0]]))
        kalman.read(wide([1]), 1, history[-1][1])
    formula, expected = kalman.question([1], "x")
    belief = model.bel(formula, history)
    assert abs(belief - expected) <= belief.error < 1e-8


def test_a_time_step_that_is_a_difference_of_time_stamps_is_exact():
    model = sitcalc.loads("""
        fluent(x). fluent(v). fluent(clock).
        initially(clock, 1700000000). prior(x, normal(0, 1)). prior(v, normal(1, 1)).
        action(at(_)). ssa(clock, at(T), T). ssa(x, at(T), x + v * (T - clock)).
        action(gps(_)). reading(gps(Z), Z, normal(x, 0.1)).
    """)
    kalman, history = Kalman([0, 1], [1, 1]), []
    for step in range(1, 40):
        history += [f"at({1700000000 + step // 10}.{step % 10})", ("gps", step / 8)]
        kalman.move(wide([[1, 0.1], [0, 1]]), wide([[0], [0]]))
        kalman.read(wide([1, 0]), 0.1, step / 8)
    formula, expected = kalman.question([0, 1], "xv")
    belief = model.bel(formula, history)
    assert abs(belief - expected) <= belief.error < 1e-10


@pytest.mark.parametrize("seed", range(6))
def test_a_trace_agrees_with_single_steps(seed):
    model, history, _, formula, expected = generated(seed, 101)
    trace = model.trace(formula, history)
    assert abs(trace[-1] - expected) <= trace[-1].error
    tracker = model.track()
    for belief, action in zip(trace[1:], history, strict=True):
        single = tracker.do(action).bel(formula)
        assert abs(belief - single) <= belief.error + single.error < 1e-9
        assert belief == pytest.approx(single, rel=1e-8, abs=1e-300)


@pytest.mark.parametrize("deviations", [(10, 0.3, 1.5), (10, 0, 1.5), (1e6, 0.3, 0.01)])
def test_each_true_belief_of_a_trace_lies_within_its_error(deviations):
    history, _ = drive(*deviations, 150)
    prior, push, sensor = deviations
    trace = cart(*deviations).trace("0.9 < v and v < 1.01", history)
    kalman = Kalman([0, 1], [prior, prior])
    for belief, (_, value) in zip(trace[1:], history, strict=True):
        if value is None:
            kalman.move(wide([[1, 1], [0, 1]]), wide([[0.5], [1]]) * wide(push))
        else:
            kalman.read(wide([1, 0]), sensor, value)
        scale = gmpy2.sqrt(2 * kalman.covariance[1, 1])
        low, high = (gmpy2.erf((end - kalman.mean[1]) / scale) for end in wide([0.9, 1.01]))
        assert abs(belief - float((high - low) / 2)) <= belief.error + 1e-100 < 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_a_trace_goes_on_as_the_variables_come_and_go(seed):
    model = sitcalc.loads(MIXED.replace("categorical([1::0, 2::0.1])", "normal(0, 1)"))
    rng = random.Random(seed)
    usual = [("tick", 0.25), ("see", 0.5, None), ("see", -1, 0.5)] * 12
    history = rng.choices([*usual, ("shift", 1), "press", "halt", "home"], k=150)
    formula = ["x < gear", "x = v", "v = 0", "x < v"][seed]
    tracker = model.track()
    singles = [tracker.do(action).bel(formula) for action in history]
    assert model.trace(formula, history)[1:] == pytest.approx(singles, abs=1e-11)


@pytest.mark.parametrize(("size", "sensors"), [(9, 1), (9, 3), (9, 9), (26, 1), (26, 12)])
def test_many_coupled_values_in_random_order(size, sensors):
    model = sitcalc.loads(f"""
        cell(I) :- between(1, {size}, I).
        fluent(t(I)) :- cell(I).
        prior(t(_), normal(0, 10)).
        action(tick(_)).
        ssa(t(I), tick(U), normal((t(I) + t(J)) / 2 + U, 0.25)) :- cell(I), J is I mod {size} + 1.
        action(gps(I, _)) :- cell(I). reading(gps(I, Z), Z, normal(t(I), 1.5)).
    """)
    rng, history = random.Random(size), []
    mean, covariance = np.zeros(size, np.longdouble), 100 * np.eye(size, dtype=np.longdouble)
    transition, log_evidence = (np.eye(size) + np.roll(np.eye(size), 1, axis=1)) / 2, 0
    for _ in range(1500):
        if rng.random() < 0.5:
            history.append(("tick", rng.randrange(-4, 5) / 64))
            mean = transition @ mean + history[-1][1]
            covariance = transition @ covariance @ transition.T + np.eye(size) / 16
        else:
            history.append(("gps", 1 + (i := rng.randrange(sensors)), rng.randrange(64) / 16))
            miss, variance = history[-1][2] - mean[i], covariance[i, i] + 2.25
            mean = mean + covariance[i] * miss / variance
            covariance = covariance - np.outer(covariance[i], covariance[i]) / variance
            log_evidence -= (miss**2 / variance + np.log(2 * np.pi * variance)) / 2
    belief, evidence = model.bel("t(3) < 2", history), model.log_evidence(history)
    expected = math.erfc((mean[2] - 2) / np.sqrt(2 * covariance[2, 2])) / 2
    assert abs(belief - expected) <= belief.error < 1e-11
    assert abs(evidence - log_evidence) <= evidence.error < 1e-7


def test_a_long_history_takes_one_thread_and_gives_the_others_back(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    def noted(*arguments, through=Stack.through):
        seen.update(threads())
        return through(*arguments)

    seen = set()
    monkeypatch.setattr(Stack, "through", noted)
    with threadpool_limits(2):
        before = threads()
        theory("cart").trace("x > 1", ["tick(_)", "gps(1)"] * 20)
        assert (seen, threads()) == ({1} if before else set(), before)
