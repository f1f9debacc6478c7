"""Singular Gaussians, modes, guards and questions, against closed forms."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm
from support import only, theory

import sitcalc

PAIR = """
    fluent(x). fluent(y). prior(x, normal(0, 1)). prior(y, normal(x, 1)).
    action(see(_)). reading(see(Z), Z, x).
    action(total(_)). reading(total(Z), Z, x + y).
    action(sense(_)). reading(sense(Z), Z, normal(x, 1)).
    action(copy). ssa(y, copy, x).
    action(scale(_)). ssa(x, scale(K), K * x).
    action(shift(_)). ssa(x, shift(D), x + D).
    action(multiply). ssa(y, multiply, x * y).
    action(shake). ssa(x, shake, normal(x, 1)).
"""

WALL = """
    fluent(h). prior(h, normal(100, 2)).
    action(fwd(_, _)). noise(fwd(D, Real), Real, normal(D, 0.1 * abs(D))).
    ssa(h, fwd(_, Real), max(0, h - Real)).
    action(pass). poss(pass, h > 80).
    action(sonar(_)). reading(sonar(Z), Z, normal(h, 1)).
"""

OUTLIERS = """
    fluent(x). prior(x, normal(0, 2)).
    action(see(_)). reading(see(Z), Z, mixture([0.9::normal(x, 1), 0.1::uniform(-50, 50)])).
"""


@pytest.fixture
def alone():
    with only("Gaussian"):
        yield


@pytest.fixture(scope="module")
def pair():
    return sitcalc.loads(PAIR)


def close(value):
    return pytest.approx(value, rel=1e-11, abs=0)


def refusal(model, formula, history):
    with only("Gaussian"), pytest.raises(sitcalc.LimitExceeded) as refused:
        model.bel(formula, history)
    return str(refused.value)


@pytest.mark.usefixtures("alone")
class TestSingular:
    def test_a_copy_equals_its_source_with_mass(self, pair):
        assert pair.bel("x = y") == 0
        assert pair.bel("x = y", ["copy", "sense(2)"]) == 1
        assert pair.bel("x = y", ["copy", "shake"]) == 0

    def test_a_relation_stays_exact_through_a_long_history(self, pair):
        history = ["copy", *["shift(0.1)", "sense(1)"] * 30]
        assert pair.bel("x = y + 3", history) == 1
        assert pair.bel("x < y + 3", history) == 0

    def test_a_coefficient_that_happens_to_be_0_leaves_an_atom(self, pair):
        history = [*["scale(0.9)"] * 20, "scale(0)", *["shift(0.3)"] * 20]
        assert pair.bel("x = 6", history) == 1

    def test_a_map_that_happens_to_be_singular_is_noticed_among_many(self):
        model = sitcalc.loads(PAIR + "action(mix(_)). ssa(x, mix(K), (1 - K) * x + K * y).")
        history = ["mix(0.01)"] * 20
        assert model.bel("x = y", history) == 0
        assert model.bel("x = y", [*history, "mix(1)", *history]) == 1

    def test_a_tiny_variance_is_no_atom(self, pair):
        assert pair.bel("x = 0", ["scale(1.0e-30)"]) == 0
        assert pair.bel("x < 1.0e-30", ["scale(1.0e-30)"]) == close(norm.cdf(1))

    def test_an_exact_reading_conditions_on_a_density(self, pair):
        assert pair.bel("x < 1", ["total(3)"]) == close(norm.cdf(1, 1.2, math.sqrt(0.2)))
        assert pair.log_evidence(["total(3)"]) == close(norm.logpdf(3, 0, math.sqrt(5)))

    def test_a_repeated_exact_reading_is_a_mass(self, pair):
        history = ["total(0.9)", *["shift(0.3)"] * 3, "total(1.8)"]
        assert pair.log_evidence(history) == close(norm.logpdf(0.9, 0, math.sqrt(5)))

    def test_an_exact_reading_that_misses_by_a_hair_leaves_no_world(self, pair):
        with pytest.raises(sitcalc.UndefinedBelief) as undefined:
            pair.bel("x < 1", ["total(3)", "sense(1)", "total(3.00000000000000000001)"])
        assert undefined.value.index == 2

    def test_a_value_that_was_read_exactly_can_be_a_coefficient(self, pair):
        history = ["see(2)", "multiply", "total(5)"]
        assert pair.log_evidence(history) == close(norm.logpdf(2) + norm.logpdf(3, 4, 2))
        assert pair.bel("y = 3", history) == 1

    def test_noise_along_a_known_heading(self):
        model = sitcalc.loads("""
            fluent(x). fluent(y). fluent(a). initially(x, 0). initially(y, 0). initially(a, 0).
            action(turn(_)). ssa(a, turn(A), a + A).
            action(roll(_, _)). noise(roll(D, R), R, normal(D, 0.1 * abs(D))).
            ssa(x, roll(_, R), x + R * cos(a)). ssa(y, roll(_, R), y + R * sin(a)).
        """)
        assert model.bel("x = 0", ["turn(pi / 2)", "roll(2, _)", "roll(0, _)"]) == 1
        sines = np.sin(0.1 * np.arange(1, 21))
        belief = model.bel("y < 14", ["turn(0.1)", "roll(1, _)"] * 20)
        assert belief == close(norm.cdf(14, sines.sum(), 0.1 * np.linalg.norm(sines)))


@pytest.mark.usefixtures("alone")
class TestWaysToWriteIt:
    def test_an_odometer_reads_the_noise_of_its_own_move(self):
        model = sitcalc.loads("""
            fluent(x). initially(x, 0). action(go(_, _)).
            noise(go(R, _), R, normal(1, 1)). reading(go(R, Z), Z, normal(R, 1)).
            ssa(x, go(R, _), x + R).
        """)
        assert model.bel("x < 1", ["go(_, 3)"]) == close(norm.cdf(1, 2, math.sqrt(0.5)))

    def test_a_known_noise_value_is_weighed_and_used(self):
        cart = theory("cart")
        assert cart.bel("v < 2", ["tick(0.5)"]) == close(norm.cdf(2, 1.5, 2))
        with only("Discrete", "Gaussian"):
            assert cart.log_evidence(["tick(0.5)"]) == close(norm.logpdf(0.5, 0, 0.3))

    @pytest.mark.parametrize(
        "bell",
        [
            "pdf(normal(x, 1), Z)",
            "pdf(normal(0, 1), Z - x)",
            "3 * exp(-0.5 * (x - Z)**2)",
            "exp(-(x - Z) * (x - Z) / 2 - 1)",
            "if(Z >= 0, pdf(normal(Z, 1), x), 0)",
        ],
    )
    def test_a_likelihood_that_is_a_bell_curve(self, bell):
        model = sitcalc.loads(
            f"fluent(x). prior(x, normal(0, 1)). action(s(_)). likelihood(s(Z), {bell})."
        )
        assert model.bel("x < 0", ["s(2)"]) == close(norm.cdf(0, 1, math.sqrt(0.5)))

    def test_weights_alone_make_a_prior(self):
        model = sitcalc.loads("""
            fluent(x, real). fluent(y, real).
            weight(pdf(normal(2 * y, 1), x) * pdf(normal(3, 2), y)).
            action(s(_)). reading(s(Z), Z, normal(x, 1)).
        """)
        assert model.bel("x < 5") == close(norm.cdf(5, 6, math.sqrt(17)))
        assert model.log_evidence(["s(1)"]) == close(norm.logpdf(1, 6, math.sqrt(18)))

    def test_a_weight_that_is_a_quadratic_form(self):
        model = sitcalc.loads(
            "fluent(x, real). fluent(y, real). weight(exp(x * y - x**2 - y**2 + x))."
        )
        joint = model.posterior(["x", "y"])
        assert joint.mean == close(np.array([2, 1]) / 3)
        assert joint.covariance == close(np.array([[2, 1], [1, 2]]) / 3)

    @pytest.mark.parametrize("start", ["prior(t, normal(1.0e12, 0.001))", "initially(t, 1.0e12)"])
    def test_a_time_stamp_keeps_its_small_spread(self, start):
        model = sitcalc.loads(f"""
            fluent(t). {start}.
            action(wait(_)). ssa(t, wait(D), normal(t + D, 0.001)).
            action(set). ssa(t, set, normal(0, 1.0e-9)).
            action(look(_)). reading(look(Z), Z, normal(t, 0.001)).
        """)
        waits = 16 if "initially" in start else 15
        history = ["wait(0.5)"] * (waits - 1) + [f"wait({8.5 - waits / 2})"]
        assert model.bel("t > 1.0e12 + 8.004", history) == close(norm.sf(1))
        history += ["look(1000000000008.017)"]
        expected = norm.sf(17, 16, math.sqrt(16 / 17))
        assert model.bel("t > 1.0e12 + 8.017", history) == close(expected)
        assert model.bel("after(1, t) < t - 7.5", history[:-1]) == close(0.5)
        assert model.bel("t > 1.0e-9", [*history, "set"]) == close(norm.sf(1))

    def test_smoothing_is_exact(self, pair):
        history = ["shake", "sense(3)", *["shake"] * 20]
        assert pair.bel("after(0, x) =< 0.5", history) == close(norm.cdf(0.5, 1, math.sqrt(2 / 3)))


@pytest.mark.usefixtures("alone")
class TestModes:
    def test_a_mode_that_was_all_but_lost_comes_back(self):
        model = sitcalc.loads("""
            fluent(m). fluent(x). prior(m, categorical([1::a, 3::b])). prior(x, normal(0, 1)).
            action(s(_)). reading(s(Z), Z, normal(if(m = a, 2, -2), 1)).
            action(t(_)). reading(t(Z), Z, normal(if(m = a, x, -x), 1)).
        """)
        history = ["s(2)", "t(1)"] * 400 + ["s(-2)"] * 400
        belief = model.bel("m = a", history)
        assert abs(belief - 0.25) <= belief.error < 1e-9

    def test_outliers_are_summed_over_all_subsets(self):
        readings = np.array([1.0, 1.4, 9.0, 0.2, -3.0])
        weights, chances = [], []
        for is_true in itertools.product([False, True], repeat=5):
            seen = readings[list(is_true)]
            n = len(seen)
            fit = multivariate_normal.pdf(seen, np.zeros(n), 4 + np.eye(n)) if n else 1
            weights.append(fit * 0.9**n * 0.001 ** (5 - n))
            chances.append(norm.cdf(1, seen.sum() / (n + 0.25), (n + 0.25) ** -0.5))
        model, history = sitcalc.loads(OUTLIERS), [("see", z) for z in readings]
        assert model.bel("x < 1", history) == close(np.average(chances, weights=weights))
        assert model.log_evidence(history) == close(math.log(sum(weights)))

    def test_modes_without_bound_are_refused(self):
        history = [("see", math.sqrt(z)) for z in range(40)]
        assert "too many modes" in refusal(sitcalc.loads(OUTLIERS), "x < 1", history)

    def test_rows_with_the_same_gaussian_merge(self):
        model = sitcalc.loads("""
            fluent(x). prior(x, normal(0, 1)).
            action(hop). ssa(x, hop, x + if(coin, 1, 0)).
            fluent(coin). prior(coin, bernoulli(0.5)). ssa(coin, hop, bernoulli(0.5)).
        """)
        expected = sum(math.comb(25, k) * norm.cdf(11, k) for k in range(26)) / 2**25
        assert model.bel("x < 11", ["hop"] * 25) == close(expected)

    def test_mass_outweighs_density_until_its_worlds_are_gone(self):
        model = sitcalc.loads("""
            fluent(stuck). fluent(x).
            prior(stuck, bernoulli(0.001)). prior(x, if(stuck, 4, normal(4, 1))).
            action(see(_)). reading(see(Z), Z, x).
            action(free). poss(free, not stuck).
        """)
        assert model.bel("stuck", ["see(4)"]) == 1
        assert model.bel("stuck", ["see(3)"]) == 0
        assert model.log_evidence(["see(4)", "free"]) == close(math.log(0.999 * norm.pdf(0)))

    def test_a_fault_in_a_mode_with_weight_is_an_error_at_its_action(self):
        model = sitcalc.loads("""
            fluent(k). fluent(x). prior(k, discrete_uniform(1, 3)). prior(x, normal(0, 1)).
            action(see(_)). reading(see(Z), Z, normal(x, k)).
            action(wear). ssa(k, wear, k - 2).
        """)
        with pytest.raises(sitcalc.TheoryError, match="not negative, at action 22"):
            model.bel("x < 0", [*["see(1)"] * 20, "wear", "see(1)"])

    def test_the_posterior_of_a_mixture(self):
        model = sitcalc.loads(
            "fluent(x). prior(x, mixture([1::normal(-2, 1), 2::normal(4, 2), 1::7]))."
        )
        posterior = model.posterior("x")
        assert posterior.atoms == {7: close(0.25)}
        assert posterior.mean == close(3.25)
        assert posterior.variance == close((5 + 40 + 49) / 4 - 3.25**2)
        assert posterior.pdf(1) == close(norm.pdf(1, -2) / 4 + norm.pdf(1, 4, 2) / 2)
        assert np.mean(posterior.sample(20_000)[:10_000] == 7) == pytest.approx(0.25, abs=0.02)


class TestGuards:
    def test_a_far_clamp_costs_nothing(self, alone):
        belief = sitcalc.loads(WALL).bel("h < 89", ["fwd(10, _)", "sonar(87)"])
        assert abs(belief - norm.cdf(89, 87.5, math.sqrt(5 / 6))) <= belief.error < 1e-12

    def test_the_weight_beyond_a_guard_is_in_the_error(self, alone):
        belief = sitcalc.loads(WALL).bel("h < 95", ["fwd(3.5, _)", "pass"])
        assert norm.cdf(80, 96.5, math.hypot(2, 0.35)) < belief.error < 1e-12

    def test_a_near_guard_is_refused(self):
        assert "cuts" in refusal(sitcalc.loads(WALL), "h < 85", ["fwd(18, _)", "pass"])

    def test_later_evidence_that_pulls_towards_a_guard_is_noticed(self):
        assert "guard" in refusal(sitcalc.loads(WALL), "h < 81", ["pass", "sonar(75)"])

    def test_a_clamp_that_only_the_question_reads_keeps_its_atom(self, alone):
        belief = sitcalc.loads(WALL).bel("h = 0", ["fwd(95, _)"])
        assert belief == close(norm.cdf(0, 5, math.hypot(2, 9.5)))


class TestQuestions:
    @pytest.mark.parametrize(
        ("low", "high"),
        [
            ("30", "99"),
            ("-8", "-7.999"),
            ("1", "1.000000000001"),
            ("36", "36.0001"),
            ("2", "2.005"),
        ],
    )
    def test_tails_and_narrow_intervals_keep_their_digits(self, pair, alone, low, high):
        with mpmath.workdps(400):
            expected = float(mpmath.ncdf(mpmath.mpf(high)) - mpmath.ncdf(mpmath.mpf(low)))
        belief = pair.bel(f"{low} < x and x < {high}")
        assert abs(belief - expected) <= belief.error < 1e-9 * expected

    def test_a_condition_far_out_does_not_underflow(self, pair, alone):
        expected = math.exp(norm.logsf(100.01) - norm.logsf(100))
        assert pair.bel("x > 100.01", given="x > 100") == close(expected)

    def test_a_curved_question_on_one_combination(self, pair, alone):
        belief = pair.bel("(x + y)**2 < 5 or abs(x + y) > 10")
        assert belief == close(1 - 2 * norm.sf(1) + 2 * norm.sf(10 / math.sqrt(5)))
        assert belief.method == "closed-form"

    def test_two_combinations_are_exact(self, pair):
        belief = pair.bel("x > 0 and y > 0")
        assert abs(belief - 3 / 8) <= belief.error < 1e-9
        belief = pair.bel("x**2 + (y - x)**2 < 2")
        assert abs(belief - (1 - math.exp(-1))) <= belief.error < 1e-8

    @pytest.mark.parametrize("seed", range(25))
    def test_half_planes_agree_with_integration_along_rays(self, pair, alone, seed):
        """Small whole numbers make lines parallel, equal, or meet in one point such as the mean."""
        rows = np.random.default_rng(seed).integers(-2, 3, (4, 3))
        rows[:, 2] *= seed % 3 > 0
        sides = [f"({a}) * x + ({b}) * (y - x) < {c}" for a, b, c in rows]
        belief = pair.bel("{} and {} or not {} and {}".format(*sides))

        def along(angle):
            speeds = rows[:, :2] @ [math.cos(angle), math.sin(angle)]
            radii = sorted(
                {
                    0,
                    50,
                    *(
                        c / s
                        for c, s in zip(rows[:, 2], speeds, strict=True)
                        if 0 < c * s < 50 * s * s
                    ),
                }
            )
            total = 0
            for near, far in itertools.pairwise(radii):
                a, b, c, d = speeds * (near + far) / 2 < rows[:, 2]
                total += ((a and b) or (not c and d)) * (
                    math.exp(-(near**2) / 2) - math.exp(-(far**2) / 2)
                )
            return total / math.tau

        corners = [np.cross(p, q)[:2] for p, q in itertools.combinations([*rows, [0, 0, 1]], 2)]
        breaks = {
            round(math.atan2(s * y, s * x) % math.tau, 13) for x, y in corners for s in (1, -1)
        }
        expected, _ = quad(along, 0, math.tau, points=sorted(breaks), epsabs=1e-12, limit=200)
        assert belief == pytest.approx(expected, abs=1e-10)

    def test_a_periodic_question(self, pair, alone):
        expected = sum(
            norm.cdf((2 * k + 1) * math.pi, 1) - norm.cdf(2 * k * math.pi, 1) for k in range(-3, 3)
        )
        assert pair.bel("sin(x + 1) > 0") == close(expected)

    def test_moments_far_from_0_do_not_cancel(self, pair, alone):
        joint = pair.posterior(["x", "y"], ["shift(1000000000)"])
        assert joint.covariance == close(np.array([[1, 1], [1, 2]]))
        assert pair.posterior("x * y").variance == close(3)

    @pytest.mark.parametrize("seed", range(3))
    def test_a_wide_question_is_sampled(self, alone, seed):
        model = sitcalc.loads("""
            fluent(c). prior(c, normal(0, 1)).
            fluent(x(I)) :- between(1, 5, I).
            prior(x(_), normal(c, 1)).
        """)
        belief = model.bel("forall(I, between(1, 5), x(I) > 0)", seed=seed, tolerance=4e-3)
        assert belief.method == "sampling"
        assert abs(belief - 1 / 6) <= belief.error <= 4e-3

    @pytest.mark.parametrize("moves", [3, 4, 9])
    def test_one_real_value_is_not_sampled(self, moves):
        growth = sitcalc.loads("""
            fluent(h). prior(h, 1).
            action(go(_, _)). noise(go(X, Y), Y, normal(X, 0.5)).
            ssa(h, go(_, Y), h * exp(0.2 * Y)).
        """)
        belief = growth.bel("h < 1.2", ["go(0, _)"] * moves)
        assert abs(belief - norm.cdf(math.log(1.2), 0, 0.1 * moves**0.5)) <= belief.error <= 1e-9
