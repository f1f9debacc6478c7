"""`method="linearized"` against filters and smoothers that are written out by hand."""

import math
import tracemalloc

import numpy as np
import pytest
from generated import answers
from generated.carts import Cart
from generated.lines import Line
from scipy import optimize, stats
from support import only, theory

import sitcalc
from sitcalc.evaluate.kalman import lattice, recurrence

UNICYCLE = """
fluent(x). fluent(y). fluent(th).
prior(x, {x}). prior(y, normal(0, 0.1)). prior(th, {th}).
action(drive(_, _, _, _, _)).
noise(drive(V, _, A, _, _), A, normal(V, 0.05)). noise(drive(_, W, _, B, _), B, normal(W, 0.03)).
noise(drive(_, _, _, _, C), C, normal(0, {slip})).
ssa(x, drive(_, _, A, _, C), x + A * cos(th) - C * sin(th)).
ssa(y, drive(_, _, A, _, C), y + A * sin(th) + C * cos(th)).
ssa(th, drive(_, _, _, B, _), th + B).
action(see(_, _, _, _)).
reading(see(LX, LY, R, _), R, normal(hypot(LX - x, LY - y), 0.2)).
likelihood(see(LX, LY, _, B), pdf(normal(0, 0.1), wrap(B - atan2(LY - y, LX - x) + th))).
"""
BEACONS = [(4.0, 3.0), (-3.0, 5.0)]


def unicycle(slip=0, x="normal(0, 0.1)", th="normal(3, 0.1)"):
    return sitcalc.loads(UNICYCLE.format(slip=slip, x=x, th=th))


def wrap(angle):
    return (angle + math.pi) % math.tau - math.pi


def moved(pose, speed, turn):
    return pose + [speed * math.cos(pose[2]), speed * math.sin(pose[2]), turn]


def misfit(pose, beacon, distance, bearing):
    east, north = np.subtract(beacon, pose[:2])
    seen = math.hypot(east, north), math.atan2(north, east) - pose[2]
    return np.array([(distance - seen[0]) / 0.2, wrap(bearing - seen[1]) / 0.1])


def circling(steps, seed=0):
    """The heading passes pi at once, and goes round several times."""
    random, pose, history = np.random.default_rng(seed), np.array([0, 0, 3.0]), []
    for step in range(steps):
        pose = moved(pose, random.normal(0.3, 0.05), random.normal(0.25, 0.03))
        beacon = BEACONS[step % 2]
        distance, bearing = -misfit(pose, beacon, 0, 0) * [0.2, 0.1] + random.normal(0, [0.2, 0.1])
        history += [
            ("drive", 0.3, 0.25, None, None, None),
            ("see", *beacon, distance, wrap(bearing)),
        ]
    return history, pose


def jacobian(function, point):
    steps = 1e-6 * np.eye(len(point))
    return np.array([function(point + step) - function(point - step) for step in steps]).T / 2e-6


def extended_kalman_filter(history):
    mean, covariance = np.array([0, 0, 3.0]), np.eye(3) / 100
    rows = [(mean, covariance)]
    for name, *numbers in history:
        if name == "drive":
            joint = jacobian(lambda z: moved(z[:3], *z[3:]), np.r_[mean, numbers[:2]])
            state, noise = joint[:, :3], joint[:, 3:] * [0.05, 0.03]
            mean, covariance = (
                moved(mean, *numbers[:2]),
                state @ covariance @ state.T + noise @ noise.T,
            )
        else:
            reading = numbers[:2], *numbers[2:]
            slopes = -jacobian(lambda pose: misfit(pose, *reading), mean)  # noqa: B023
            gain = covariance @ slopes.T @ np.linalg.inv(slopes @ covariance @ slopes.T + np.eye(2))
            mean, covariance = (
                mean + gain @ misfit(mean, *reading),
                covariance - gain @ slopes @ covariance,
            )
        rows.append((mean, covariance))
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("steps", [60, 1500])
def test_the_filter_is_the_extended_kalman_filter(steps):
    history, _ = circling(steps)
    means, covariances = extended_kalman_filter(history)
    path = unicycle().trajectory("x, y, th", history, smooth=False, method="linearized")
    assert (path.method, path.error) == ("linearized", math.inf)
    assert path.mean == pytest.approx(means, abs=1e-7 * steps / 60)
    assert path.covariance == pytest.approx(covariances, abs=1e-8)
    belief = unicycle().bel(f"x > {means[-1, 0] + 0.05:.9f}", history, method="linearized")
    assert belief == pytest.approx(stats.norm.sf(0.05 / covariances[-1, 0, 0] ** 0.5), abs=1e-6)
    assert (belief.method, belief.error) == ("linearized", 1)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("heading", ["normal(3, 0.1)", "uniform(-9, 9)"])
def test_long_loops_and_replayed_blocks_change_nothing(smooth, heading, monkeypatch):
    history, _ = circling(150)
    history[201] = (*history[201][:3], 9.0, 1.0)

    def path(long, block):
        monkeypatch.setattr(recurrence, "LONG", long)
        monkeypatch.setattr(lattice, "_BLOCK", block)
        robot = unicycle(slip=0.01, th=heading)
        return robot.trajectory("x, y, th", history, smooth=smooth, method="linearized")

    plain, split, replayed = path(10**9, 10**9), path(0, 10**9), path(10**9, 500)
    assert split.table == pytest.approx(plain.table, rel=1e-9)
    assert replayed.table == pytest.approx(plain.table, rel=1e-9)


@pytest.mark.parametrize("method", [None, "linearized"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_tracker_gives_the_same_means_and_covariances(method, as_text):
    history, _ = circling(150)
    means, covariances = extended_kalman_filter(history)
    texts = [
        f"{name}({', '.join('_' if c is None else str(c) for c in cells)})"
        for name, *cells in history
    ]
    tracker = unicycle().track(method=method)
    for action, mean, covariance in zip(
        texts if as_text else history, means[1:], covariances[1:], strict=True
    ):
        pose = tracker.do(action).posterior(["x", "y", "th"])
        slack = 1e-7 if method else 0.03
        assert pose.mean == pytest.approx(mean, abs=slack)
        assert pose.covariance == pytest.approx(covariance, abs=slack / 5)
    assert pose.error == math.inf if method else pose.error < 0.02
    assert len(tracker.history) == 300


def test_the_smoother_ends_at_the_most_likely_path():
    history, _ = circling(25)

    def path(standard):
        poses = [np.array([0, 0, 3.0]) + standard[:3] / 10]
        for noise in standard[3:].reshape(-1, 2):
            poses.append(moved(poses[-1], *([0.3, 0.25] + noise * [0.05, 0.03])))
        return np.array(poses)

    def residuals(standard):
        pairs = zip(path(standard)[1:], history[1::2], strict=True)
        return np.concatenate(
            [standard, *(misfit(pose, see[1:3], *see[3:]) for pose, see in pairs)]
        )

    best = optimize.least_squares(residuals, np.zeros(53), xtol=1e-12)
    found = unicycle().trajectory("x, y, th", history, method="linearized")
    assert found.mean[::2] == pytest.approx(path(best.x), abs=1e-4)
    start = np.linalg.inv(best.jac.T @ best.jac)[:3, :3] / 100
    assert found.covariance[0] == pytest.approx(start, abs=1e-5)


@pytest.mark.parametrize("method", [None, "linearized"])
def test_a_robot_that_may_be_anywhere_finds_itself(method):
    history, pose = circling(30)
    lost = unicycle(0.02, x="uniform(-8, 8)", th="uniform(-pi, pi)")
    found = lost.posterior(
        ["x", "y", "cos(th)"], history, method=method, tolerance=None if method else 0.1
    )
    assert found.mean == pytest.approx([*pose[:2], math.cos(pose[2])], abs=0.25)


@pytest.mark.parametrize("vagueness", [5, 1000000])
@pytest.mark.parametrize("landmarks", [1, 6])
def test_a_landmark_is_placed_by_its_first_sighting(vagueness, landmarks):
    """Six make the state too large for straight-line code."""
    model = sitcalc.loads(f"""
        fluent(x). prior(x, normal(0, 0.001)). action(see(_, _, _)).
        fluent(lx(J)) :- between(1, 6, J). fluent(ly(J)) :- between(1, 6, J).
        prior(lx(_), normal(0, {vagueness})). prior(ly(_), normal(0, {vagueness})).
        reading(see(J, R, _), R, normal(hypot(lx(J) - x, ly(J)), 0.01)).
        likelihood(see(J, _, B), pdf(normal(0, 0.002), wrap(B - atan2(ly(J), lx(J) - x)))).
    """)
    history = [("see", j, 5, 4 - j) for j in range(1, landmarks + 1)] * 2
    names = [f"l{axis}({j})" for j in range(1, landmarks + 1) for axis in "xy"]
    places = [5 * wave(4 - j) for j in range(1, landmarks + 1) for wave in (math.cos, math.sin)]
    found = model.trajectory(names, history, method="linearized")
    assert found.mean[[1, -1]] == pytest.approx(np.array([places] * 2), abs=1e-3)
    assert found.deviation[-1] == pytest.approx(0.01 / math.sqrt(2), rel=0.03)


def test_each_peak_of_a_sharp_reading_is_a_component():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(0.5, 2)). action(see(_)).
        reading(see(Z), Z, normal(x ** 2, 0.01)).
    """)
    left, right = stats.norm.pdf([-2, 2], 0.5, 2)
    belief = model.bel("x > 0", ["see(4)"], method="linearized")
    assert belief == pytest.approx(right / (left + right), abs=1e-3)


def test_a_test_on_a_real_value_cuts_the_gaussian():
    model = sitcalc.loads("fluent(x). prior(x, normal(0, 1)). action(pass). poss(pass, x > 1).")
    found = model.posterior("x", ["pass"], method="linearized")
    assert (found.mean, found.variance) == pytest.approx(stats.truncnorm.stats(1, np.inf))


def test_any_likelihood_of_one_value_gets_its_moments():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 3)). action(see(_)). reading(see(Z), Z, laplace(x, 0.2)).
    """)
    grid = np.linspace(-20, 20, 400001)
    weights = stats.norm.pdf(grid, 0, 3) * stats.laplace.pdf(2, grid, 0.2)
    mean = np.average(grid, weights=weights)
    found = model.posterior("x", ["see(2)"], method="linearized")
    assert found.mean == pytest.approx(mean, abs=3e-3)
    assert found.variance == pytest.approx(
        np.average((grid - mean) ** 2, weights=weights), rel=0.05
    )


def test_a_linear_theory_stays_exact():
    belief = theory("cart").bel("x =< 4", "tick(_), gps(1.1)", method="linearized")
    assert belief.error < 1e-9


SWITCHING = """
fluent(p). fluent(broken). prior(p, normal(0, 2)). initially(broken, false).
action(tick(_)). noise(tick(A), A, normal(0, 0.3)). ssa(p, tick(A), 0.95 * p + A).
ssa(broken, tick(_), if(broken, bernoulli(0.9), bernoulli(0.03))).
action(gps(_)). reading(gps(Z), Z, normal(p + if(broken, 2, 0), 1)).
"""


def switching(seed, fixes):
    """A history, and the filtered and the smoothed belief in `broken` from a grid."""
    random, grid = np.random.default_rng(seed), np.linspace(-14, 14, 561)
    move, switch = (
        stats.norm.pdf(grid[:, None], 0.95 * grid, 0.3),
        np.array([[0.97, 0.1], [0.03, 0.9]]),
    )
    p, broken, history, likelihoods = 0.0, False, [], []
    filtered = [np.outer([1, 0], stats.norm.pdf(grid, 0, 2))]
    for _ in range(fixes):
        p, broken = random.normal(0.95 * p, 0.3), random.random() < (0.9 if broken else 0.03)
        history += [("tick", None), ("gps", z := round(random.normal(p + 2 * broken), 2))]
        likelihoods.append(stats.norm.pdf(z, [grid, grid + 2]))
        weights = switch @ filtered[-1] @ move.T * likelihoods[-1]
        filtered.append(weights / weights.sum())
    later, smoothed = np.ones((2, len(grid))), [filtered[-1]]
    for likelihood, own in zip(likelihoods[::-1], filtered[-2::-1], strict=True):
        later = switch.T @ (later * likelihood) @ move
        smoothed.append(own * (later := later / later.max()))
    return history, *([w[1].sum() / w.sum() for w in rows] for rows in (filtered, smoothed[::-1]))


@pytest.mark.parametrize("seed", range(6))
def test_modes_are_summed_beside_a_gaussian_for_each(seed):
    history, filtered, _ = switching(seed, 120)
    with only("GaussianSums"):
        belief = sitcalc.loads(SWITCHING).bel("broken", history, seed=seed)
    assert abs(belief - filtered[-1]) <= belief.error < 0.005


def test_modes_are_filtered_and_smoothed():
    history, filtered, smoothed = switching(1, 60)
    model = sitcalc.loads(SWITCHING)
    assert model.trace("broken", history, method="linearized")[::2] == pytest.approx(
        filtered, abs=0.005
    )
    found = model.trace("broken", history, smooth=True, method="linearized")
    assert found[::2] == pytest.approx(smoothed, abs=0.05)
    sampled = model.trace("broken", history, smooth=True, method="sampling", samples=8000)[::2]
    assert all(abs(b - truth) <= b.error < 0.2 for b, truth in zip(sampled, smoothed, strict=True))


def test_an_impossible_action_and_a_fault_are_still_reported():
    model = sitcalc.loads("""
        fluent(x). fluent(n). prior(x, uniform(0, 1)). initially(n, 1).
        action(use). poss(use, n > 0). ssa(n, use, n - 1). ssa(x, use, x * x).
        action(share). ssa(x, share, x / n).
    """)
    with pytest.raises(sitcalc.UndefinedBelief, match="action 2"):
        model.bel("x > 0.5", ["use", "use"], method="linearized")
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        model.bel("x > 0.5", ["use", "share"], method="linearized")


@pytest.mark.parametrize(
    ("axioms", "actions"),
    [
        ("poss(go, x * x + y * y < 0).", ["go"]),
        ("poss(go, th > 3.3 and th < 3.2).", ["go"]),
        ("poss(go, 2 * (x - y) > 0.2). poss(stay, not(y - x > -0.1) and x < y).", ["go", "stay"]),
        ("fluent(u). prior(u, uniform(0, 1)). poss(go, u + sin(x) > 2.01).", ["go"]),
    ],
)
@pytest.mark.parametrize("options", [{"method": "linearized"}, {"samples": 2000}])
def test_an_action_that_only_the_tail_of_a_gaussian_allows_is_impossible(axioms, actions, options):
    text = UNICYCLE.format(slip=0, x="normal(0, 0.1)", th="normal(3, 0.1)")
    robot = sitcalc.loads(f"{text} action(go). action(stay). {axioms}")
    history = [*circling(80)[0], *actions]
    for question in robot.bel, robot.trajectory:
        with pytest.raises(sitcalc.UndefinedBelief, match=f"action {len(history)} of"):
            question("x > 0", history, **options)
    tracker = robot.track(**options).do_all(history[:-1])
    with pytest.raises(sitcalc.UndefinedBelief):
        tracker.do(history[-1])


def test_a_condition_that_rounding_would_break_is_possible():
    model = sitcalc.loads("""
        fluent(x). fluent(y). prior(x, uniform(0, 1)). prior(y, normal(0, 1)).
        fluent(n). initially(n, 0). action(go). ssa(n, go, n + 0.1). ssa(y, go, y * x).
        action(stop). poss(stop, n =< 0.3 and n >= 0.3 and y < 5).
    """)
    assert model.bel("y < 0", "go, go, go, stop", method="linearized") == pytest.approx(0.5)


def test_a_condition_that_underflow_would_break_is_possible():
    model = sitcalc.loads("""
        fluent(x). fluent(y). prior(x, uniform(1, 2)). prior(y, normal(0, 1)).
        fluent(n). initially(n, 1). action(go). ssa(n, go, n / 10 ** 60). ssa(y, go, y * x).
        action(stop). poss(stop, n > 0 and y < 10 ** 6).
    """)
    assert model.bel("y < 0", ["go"] * 9 + ["stop"], method="linearized") == pytest.approx(0.5)


def test_a_count_whose_rate_falls_with_the_distance_places_a_source():
    model = sitcalc.loads("""
        fluent(x). fluent(y). prior(x, normal(2, 0.6)). prior(y, normal(0, 0.1)).
        action(count(_)). reading(count(Z), Z, poisson(100 / (1 + x * x + y * y))).
    """)
    x, y = np.meshgrid(np.linspace(0, 5, 400), np.linspace(-0.5, 0.5, 50))
    weights = stats.norm.pdf(x, 2, 0.6) * stats.norm.pdf(y, 0, 0.1)
    weights *= stats.poisson.pmf(16, 100 / (1 + x * x + y * y))
    found = model.posterior("x", ["count(16)"], method="linearized")
    assert found.mean == pytest.approx(np.average(x, weights=weights), abs=0.06)


def test_components_that_differ_only_in_a_sum_of_fluents_are_not_merged():
    parts = {"curve": "straight", "drift": "still", "prior": "two peaks", "move": "rare jumps"}
    line = Line(48, mixed=True, surprise=True, cycles=25, error="outliers", **parts)
    with only("GaussianSums"):
        check = answers.fault(line, sitcalc.loads(line.text))
    assert abs(check.value - check.truth) <= check.error < 2e-3


@pytest.mark.parametrize("event", ["outlier", "kick", "fault"])
def test_a_few_switches_are_smoothed_exactly(event):
    cart = Cart(4, cycles=3, event=event, frame=("0", "1"))
    with only("Gaussian"):
        path = sitcalc.loads(cart.text).trajectory("x", cart.history)
    assert abs(path.mean[:, 0] - cart.truths[0].mean(smooth=True)).max() <= path.error < 1e-6


@pytest.mark.parametrize("smooth", [False, True])
def test_a_large_state_is_not_kept_for_every_step(smooth, monkeypatch):
    ring = sitcalc.loads("""
        fluent(t(I)) :- between(1, 30, I).
        prior(t(_), normal(0, 1)).
        action(tick). ssa(t(I), tick, (t(I) + t(J)) / 2) :- between(1, 30, I), J is I mod 30 + 1.
    """)
    monkeypatch.setattr(lattice, "_BLOCK", 20_000)
    ring.trajectory("t(1)", ["tick"] * 40, smooth=smooth)
    tracemalloc.start()
    path = ring.trajectory("t(1)", ["tick"] * 1000, smooth=smooth)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.covariance[-1, 0, 0] == pytest.approx(1 / 30, rel=1e-3)
    assert peak < 1000 * 30 * 30 * 8 / 2
