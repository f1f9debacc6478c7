import math
import random

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import cases, only, theory

import sitcalc

normal = stats.norm.cdf
UNIT, CENTRED, NORMAL = "uniform(0, 1)", "uniform(-1, 1)", "normal(0, 1)"


@pytest.fixture(autouse=True)
def nested_alone():
    with only("Nested"):
        yield


def reals(*priors, sensor="x", more=""):
    fluents = (
        f"fluent({n}).  prior({n}, {prior})." for n, prior in zip("xyzw", priors, strict=False)
    )
    return sitcalc.loads(
        f"{' '.join(fluents)} action(see(_)). reading(see(Z), Z, {sensor}). {more}"
    )


def assert_close(belief, expected):
    assert abs(belief - expected) <= belief.error + 2e-13 * expected
    assert belief.error <= 1e-9
    assert belief == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    "case", [c for c in cases("paper", "general") if c["theory"] in ("fuel.pl", "beacon.pl")]
)
def test_known_answers(case):
    assert_close(theory(case["theory"]).bel(case["formula"], case["history"]), case["belief"])


@pytest.mark.parametrize(
    ("priors", "formula", "expected"),
    [
        ([CENTRED] * 2, "x * x + y * y < 1", math.pi / 4),
        ([UNIT] * 2, "sqrt((x - 0.3)**2 + (y - 0.4)**2) < 0.00001", math.pi * 1e-10),
        ([CENTRED] * 2, "0.5 < sqrt(x**2 + y**2) < 0.9 and x > y", math.pi * 0.56 / 8),
        ([CENTRED] * 2, "x**2 + y**2 < 1 and (x - 1)**2 + y**2 < 1", math.pi / 6 - 3**0.5 / 8),
        ([UNIT] * 2, "abs(x - y) < 0.000001", 2e-6 - 1e-12),
        ([UNIT] * 2, "floor(3 * (x + y)) mod 2 = 0", 0.5),
        ([UNIT] * 2, "x + y > 2 or x = y", 0),
        (["uniform(0, 6)", CENTRED], "y < sin(x)", (7 - math.cos(6)) / 12),
        ([NORMAL] * 2, "x * x + y * y > 400", math.exp(-200)),
        ([NORMAL] * 2, "x / y > 1", 0.25),
        ([NORMAL] * 2, "atan2(y, x) > 1", (math.pi - 1) / math.tau),
        ([UNIT, "uniform(0, x)"], "y < 0.5", (1 + math.log(2)) / 2),
        (["gamma(2, 1)", "exponential(x)"], "y < 1", 0.75),
        (["gamma(0.3, 1)", "gamma(0.5, 1)"], "x + y < 1", special.gammainc(0.8, 1)),
        (["beta(0.5, 0.5)"] * 2, "x + y < 1", 0.5),
        ([UNIT] * 3, "x + y + z < 1", 1 / 6),
        ([UNIT] * 3, "x * y * z < 0.5", special.gammaincc(3, math.log(2))),
        ([CENTRED] * 3, "x * x + y * y + z * z < 1", math.pi / 6),
        ([NORMAL] * 3, "max(x, y) < z", 1 / 3),
    ],
)
def test_regions(priors, formula, expected):
    assert_close(reals(*priors).bel(formula), expected)


def test_a_heavy_tailed_weight_of_two_values():
    plane = "fluent(x, real).  fluent(y, real).  weight((1 + x**2 + y**2) ** {})."
    assert_close(sitcalc.loads(plane.format(-1.5)).bel("x > 3"), stats.cauchy.sf(3))
    with pytest.raises(sitcalc.UndefinedBelief, match="normalised"):
        sitcalc.loads(plane.format(-0.5)).bel("x > 3")


@pytest.mark.parametrize("seed", range(6))
def test_a_narrow_ridge_is_followed_to_where_it_leaves_the_range(seed):
    rng = random.Random(seed)
    total, limit = round(rng.uniform(0.3, 0.9), 4), round(rng.uniform(0.01, 0.25), 4)
    sharp = reals(UNIT, UNIT, sensor=f"normal(x + y, {10 ** -rng.randint(3, 6):f})")
    assert_close(sharp.bel(f"x < {limit}", [("see", total)]), limit / total)


def test_both_of_two_narrow_peaks_are_found():
    more = "action(other(_)).  reading(other(Z), Z, normal(sqrt((x - 6)**2 + y**2), 0.001))."
    wide = ["uniform(-50, 70)", "uniform(-30, 90)"]
    plane = reals(*wide, sensor="normal(sqrt(x**2 + y**2), 0.001)", more=more)
    assert_close(plane.bel("y < 1", ["see(5)", "other(5)"]), 0.5)


def test_a_narrow_bump_on_a_plateau_is_found():
    bump = "weight(1 + 1e8 / pi * exp(-1e8 * ((x - 0.123)**2 + (y - 0.77)**2)))."
    assert_close(reals(UNIT, UNIT, more=bump).bel("x < 0.5"), 0.75)


@pytest.mark.parametrize(
    ("priors", "sensor", "reading", "formula", "expected"),
    [
        ([UNIT] * 2, "x + y", 0.5, "x < 0.2", 0.4),
        ([UNIT] * 2, "x + y", 0.5, "y = 0.5 - x", 1),
        ([UNIT] * 2, "x * y", 0.25, "x < 0.5", 0.5),
        ([UNIT] * 2, "max(x, 2 * y)", 0.5, "x = 0.5", 0.5),
        (["uniform(-2, 2)"] * 2, "sqrt(x * x + y * y)", 1, "x > 0.5", 1 / 3),
        ([NORMAL] * 3, "x + y + z", 3, "x < 2", normal(1.5**0.5)),
    ],
)
def test_an_exact_reading_removes_a_dimension(priors, sensor, reading, formula, expected):
    assert_close(reals(*priors, sensor=sensor).bel(formula, [("see", reading)]), expected)


def test_a_region_that_is_only_touched_leaves_no_world():
    more = """action(above(_)).  poss(above(Z), x + y >= Z).
              action(inner).  poss(inner, x * x + y * y < 1)."""
    for history in (["above(1)", "above(2)"], ["above(1.42)", "inner", "above(0)"]):
        with pytest.raises(sitcalc.UndefinedBelief) as caught:
            reals(UNIT, UNIT, more=more).bel("x < y", history)
        assert caught.value.index == 1


def test_a_fault_in_a_corner_is_found():
    more = "action(root(_)).  ssa(x, root(Z), sqrt(Z - x - y))."
    assert_close(reals(UNIT, UNIT, more=more).bel("x < 1", ["root(2)"]), 0.5)
    with pytest.raises(sitcalc.TheoryError, match="square root"):
        reals(UNIT, UNIT, more=more).bel("x < 1", ["root(1.999999)"])


@pytest.mark.parametrize("seed", range(8))
def test_moves_by_an_unknown_stride_against_plain_quadrature(seed):
    rng = random.Random(seed)
    move, limit = rng.randint(2, 8) / 4, rng.randint(1, 8) / 4
    readings = [rng.randint(0, 12) / 4 for _ in range(2)]
    name, law = rng.choice([("normal", stats.norm), ("laplace", stats.laplace)])
    more = "action(fwd(_)).  ssa(x, fwd(Z), max(0, x - Z * y))."
    robot = reals("uniform(0, 6)", "uniform(0.5, 1.5)", sensor=f"{name}(x, 1)", more=more)
    nodes, weights = np.polynomial.legendre.leggauss(20)

    def inner(y):
        edges = np.unique(
            np.clip([0, 6, readings[0], *np.add([0, limit, readings[1]], move * y)], 0, 6)
        )
        halves = np.diff(edges)[:, None] / 2
        x = edges[:-1, None] + halves * (nodes + 1)
        later = np.maximum(0, x - move * y)
        masses = halves * weights * law.pdf(readings[0] - x) * law.pdf(readings[1] - later)
        return np.array([masses[later <= limit].sum(), masses.sum()])

    corners = [(readings[0] - end) / move for end in (0, limit, readings[1])] + [
        (6 - readings[1]) / move
    ]
    below, whole = integrate.quad_vec(inner, 0.5, 1.5, points=corners, epsrel=1e-13)[0]
    history = [("see", readings[0]), ("fwd", move), ("see", readings[1])]
    assert_close(robot.bel(f"x =< {limit}", history), below / whole)


def test_many_readings_of_three_values():
    more = "action(fit(_, _)).  reading(fit(T, Z), Z, normal(x + y * T + z * T * T, 0.5))."
    rng = np.random.default_rng(0)
    times = rng.uniform(-2, 2, 300).round(2)
    design = np.vander(times, 3, increasing=True)
    readings = rng.normal(design @ [1, -1, 0.5], 0.5).round(2)
    covariance = np.linalg.inv(np.eye(3) + 4 * design.T @ design)
    mean = 4 * covariance @ design.T @ readings
    history = [("fit", t, z) for t, z in zip(times, readings, strict=True)]
    belief = reals(*[NORMAL] * 3, more=more).bel("x < 1", history)
    assert_close(belief, normal(1, mean[0], covariance[0, 0] ** 0.5))


def test_a_posterior():
    posterior, law = reals("gamma(2, 1)", "exponential(1)").posterior("x + y"), stats.gamma(3)
    assert (posterior.mean, posterior.variance) == pytest.approx((3, 3))
    assert posterior.pdf([-1, 0.5, 4]) == pytest.approx(law.pdf([-1, 0.5, 4]))
    assert reals(UNIT, UNIT).posterior("max(0, x - y)").atoms == pytest.approx({0: 0.5})


def test_a_joint_posterior():
    joint = reals(UNIT, UNIT, more="weight(if(x + y < 1, x, 0)).").posterior(["x", "y"])
    assert joint.covariance == pytest.approx(stats.dirichlet([2, 1, 1]).cov()[:2, :2])
    assert stats.kstest(joint.sample(4000).sum(axis=1), stats.beta(3, 1).cdf).pvalue > 0.001


@pytest.mark.parametrize("formula", ["x + y + z + w < 1", "x**y + y**x < 1.3"])
def test_what_is_out_of_reach_is_refused(formula):
    with pytest.raises(sitcalc.LimitExceeded):
        reals(*[UNIT] * 4).bel(formula)


def in_square(sensor="x"):
    return sitcalc.loads(f"""
        fluent(x).  prior(x, uniform(0, 1)).  fluent(y).  prior(y, uniform(0, 1)).
        action(see(_)).  reading(see(Z), Z, {sensor}).
    """)


@pytest.mark.parametrize("width", ["0.0001", "0.000001"])
@pytest.mark.parametrize(
    ("sensor", "formula", "expected"),
    [
        ("normal(sqrt(x * x + y * y), {0})", "y < x / sqrt(3)", 1 / 3),
        ("normal(sqrt(x * x + y * y), {0} * (1 + x * x + y * y))", "y < x / sqrt(3)", 1 / 3),
        ("mixture([1::normal(x + y, {0}), 1::uniform(0, 2)])", "x < 0.2", 0.3),
        ("mixture([1::normal(x + y, {0}), 1::laplace(x + y - 1.49, {0})])", "x > 0.7", 1 / 51),
    ],
)
def test_very_narrow_ridges(sensor, formula, expected, width):
    belief = in_square(sensor.format(width)).bel(formula, ["see(0.5)"])
    assert abs(belief - expected) <= belief.error + 1e-14 < 1e-9


@pytest.mark.parametrize("most_cut", [0, 4])
def test_a_narrow_ridge_that_widens(most_cut, monkeypatch):
    monkeypatch.setattr("sitcalc.evaluate.quadrature.integration.ridges._MOST_RIDGES", most_cut)
    belief = in_square("normal(x + y, 0.000001 * (1 + x))").bel("x < 0.2", ["see(0.5)"])
    assert abs(belief - 0.2 / (0.5 + 1.5e-12)) <= belief.error + 1e-14 < 1e-9


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x * exp(x) < y * exp(y) and x + y < 1", 0.25),
        ("sin(3 * x) + sin(3 * y) > 1.999999", 2e-6 * math.pi / 9 * (1 + 1e-6 / 8)),
    ],
)
def test_a_boundary_that_has_no_formula(formula, expected):
    belief = in_square().bel(formula)
    assert abs(belief - expected) <= belief.error + 1e-15 < 1e-9


def test_the_error_tells_of_digits_lost_in_a_curved_sensor():
    far = sitcalc.loads("""
        fluent(x).  prior(x, gamma(2, 100000)).
        action(see(_)).  reading(see(Z), Z, normal(x * x / 100000, 0.000002)).
    """)
    belief = far.bel("x < 100000.0000013", ["see(100000.0000006)"])
    assert abs(belief - stats.norm.cdf(1)) <= belief.error + 1e-10 < 1e-4


def test_a_line_with_unknown_noise():
    """Given the variance, the slope is normal; so one integral over the variance is the truth."""
    random = np.random.default_rng(0)
    xs = np.arange(60.0)
    zs = (3 - 0.4 * xs + random.normal(0, 1.2, 60)).round(3)
    design = np.column_stack([xs, np.ones(60)])

    def weight(variance, limit):
        covariance = np.linalg.inv(np.eye(2) / 4 + design.T @ design / variance)
        slope = stats.norm((covariance @ design.T @ zs)[0] / variance, covariance[0, 0] ** 0.5)
        readings = stats.multivariate_normal(cov=4 * design @ design.T + variance * np.eye(60))
        return math.exp(readings.logpdf(zs) - variance + 100) * slope.cdf(limit)

    below, whole = (integrate.quad(weight, 0.1, 12, (x,), epsrel=1e-12)[0] for x in (-0.39, 9))
    line = sitcalc.loads("""
        fluent(a). fluent(b). fluent(v).
        prior(a, normal(0, 2)). prior(b, normal(0, 2)). prior(v, exponential(1)).
        action(see(_, _)). reading(see(X, Z), Z, normal(a * X + b, sqrt(v))).""")
    belief = line.bel("a < -0.39", [("see", *row) for row in zip(xs, zs, strict=True)])
    assert abs(belief - below / whole) <= belief.error + 1e-11 < 1e-9


def test_a_change_point_between_two_rates():
    """Each rate has a gamma posterior, given the year of the change."""
    counts = np.random.default_rng(0).poisson([3] * 15 + [1] * 25)
    years, early = np.arange(41), np.append(0, counts.cumsum())
    logs = sum(
        special.gammaln(total + 1) - (total + 1) * np.log(span + 1)
        for total, span in ((early, years), (early[-1] - early, 40 - years))
    )
    disasters = sitcalc.loads("""
        fluent(year). fluent(early). fluent(late). prior(year, discrete_uniform(0, 40)).
        prior(early, exponential(1)). prior(late, exponential(1)).
        action(count(_, _)). reading(count(T, Z), Z, poisson(if(T < year, early, late))).""")
    belief = disasters.bel("year =< 14", [("count", *row) for row in enumerate(counts.tolist())])
    assert abs(belief - special.softmax(logs)[:15].sum()) <= belief.error + 1e-13 < 1e-9


def test_a_change_point_between_two_coins():
    flips = np.random.default_rng(0).random(30) < [0.2] * 12 + [0.8] * 18
    counts, heads = np.arange(31), np.append(0, flips.cumsum())
    rest = heads[-1] - heads
    logs = special.betaln(heads + 0.5, counts - heads + 3) - special.betaln(0.5, 3)
    logs += special.betaln(rest + 1, 30 - counts - rest + 1) - math.log(31)
    coins = sitcalc.loads("""
        fluent(swap). fluent(p). fluent(q). prior(swap, discrete_uniform(0, 30)).
        prior(p, beta(0.5, 3)). prior(q, uniform(0, 1)).
        action(flip(_, _)). reading(flip(T, Z), Z, bernoulli(if(T < swap, p, q))).""")
    history = [("flip", *row) for row in enumerate(flips.tolist())]
    belief = coins.bel("swap =< 11", history)
    assert abs(belief - special.softmax(logs)[:12].sum()) <= belief.error + 1e-13 < 1e-9
    assert coins.log_evidence(history) == pytest.approx(special.logsumexp(logs), abs=1e-11)
