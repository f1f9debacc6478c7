"""Long histories, which go many steps at a time on a fixed mesh."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from frames import FRAMES, generated
from robots import check, kalman, normal, on_a_fixed_grid, robot, unbatched, wander
from scipy import signal, stats
from support import only

import sitcalc
from sitcalc.evaluate.quadrature.batches.segments import Batcher

MUD = "fluent(mud). prior(mud, bernoulli(0.5)). "


@pytest.fixture(autouse=True)
def segments(monkeypatch):
    """The lengths of the segments that were taken at once."""
    lengths, segment = [], Batcher.segment

    def counted(*arguments):
        if taken := segment(*arguments):
            lengths.append(taken.length)
        return taken

    monkeypatch.setattr(Batcher, "segment", counted)
    with only("Panels"):
        yield lengths


def near_the_wall(seed, cycles=40, **noises):
    return wander(np.random.default_rng(seed), 3.0, cycles, stride=1.0, wall=0.0, **noises)


@pytest.mark.parametrize(
    ("sensor", "likelihood"),
    [
        ("normal(h, 1)", lambda z, h: normal(z, h, 1)),
        ("normal(h, 0.7 + h / 10)", lambda z, h: normal(z, h, 0.7 + h / 10)),
        ("normal(min(h, 5), 1)", lambda z, h: normal(z, np.minimum(h, 5), 1)),
        ("mixture([9::normal(h, 1), 1::uniform(-9, 21)])", lambda z, h: 270 * normal(z, h) + 1),
    ],
)
def test_the_truth_near_a_wall_is_within_the_error(sensor, likelihood, segments):
    history = near_the_wall(3)
    belief = robot(sensor=sensor).bel("h = 0", history)
    check(belief, on_a_fixed_grid(history, lambda h: 0.5, likelihood), 1e-13)
    assert sum(segments) > len(history) / 2


def test_noise_that_grows_with_the_distance(segments):
    history = near_the_wall(3)
    belief = robot(noise="normal(X, 0.4 + h / 20)").bel("h = 0", history)
    check(belief, on_a_fixed_grid(history, lambda h: 0.4 + h / 20, normal), 1e-13)
    assert sum(segments) > len(history) / 2


@pytest.mark.parametrize("outliers", [{}, {1: 12}, {61: 9}, {119: -12}, {21: 8, 51: -8, 91: 8}])
@pytest.mark.parametrize("sensor", [1, 0.1])
def test_outliers_and_the_evidence_agree_with_a_kalman_filter(outliers, sensor, segments):
    history = wander(np.random.default_rng(5), 0.0, 60, stride=1.0, sensor=sensor)
    for at, size in outliers.items():
        history[at] = ("sonar", round(history[at][1] + size * math.hypot(sensor, 0.5), 5))
    model = robot(prior="normal(0, 1)", effect="h - Y", sensor=f"normal(h, {sensor})")
    truth, evidence = kalman(0, 1, history, sensor=sensor)
    edge = round(truth.mean(), 2)
    check(model.bel(f"h < {edge}", history), truth.cdf(edge), 1e-13)
    assert model.log_evidence(history) == pytest.approx(evidence, abs=1e-9)
    assert segments


def test_a_belief_that_walks_out_of_the_window_is_followed(segments):
    history = [step for k in range(1, 301) for step in [("go", -0.3, None), ("sonar", k * 0.3)]]
    belief = robot(prior="normal(0, 1)", effect="h - Y").bel("h < 90.5", history)
    check(belief, kalman(0, 1, history)[0].cdf(90.5), 1e-13)
    assert len(segments) > 1


def test_a_light_peak_far_from_the_window_wins_later(segments):
    model = robot(
        prior="mixture([1::normal(40, 1), 1.0e-30::normal(-40, 1)])",
        effect="h - Y",
        sensor="normal(abs(h), 1)",
        more="action(hint). likelihood(hint, if(h < 0, 1, 0.1)).",
    )
    check(model.bel("h < 0", ["go(0, _)", "sonar(40.1)", "hint"] * 30), 0.5, 1e-13)
    assert segments


def test_a_faint_peak_between_the_nodes_wins_later():
    model = robot(
        prior="mixture([1::normal(0, 1), 1.0e-15::normal(12, 0.001)])",
        effect="h - Y",
        more="action(hint). likelihood(hint, exp(-((h - 12) ** 2) / 128)).",
    )
    history = ["go(0, _)", *["hint"] * 60, "go(0, _)"]
    same = [("go", 0, None), *[("sonar", 12)] * 60, ("go", 0, None)]
    (near, a), (far, b) = (kalman(*start, same, sensor=8) for start in ((0, 1), (12, 1e-6)))
    share = 1 / (1 + 1e15 * math.exp(a - b))
    check(model.bel("h > 11", history), share * far.sf(11) + (1 - share) * near.sf(11))


@pytest.mark.parametrize(
    "changes",
    [
        {"effect": "min(4, max(0, h - Y))"},
        {"effect": "min(900, abs(h - Y))"},
        {"effect": "(h - Y) mod 6", "sensor": "normal(3 * sin(h), 2)"},
        {"effect": "max(0, h + sin(h) / 2 - Y) / 2"},
        {"effect": "if(h > 2, h - 2 * Y, max(0, h - Y))"},
        {"noise": "normal(X, 0.2 + 0.4 * abs(X))"},
        {"noise": "if(X > 0, normal(X, 0.5), normal(X / 2, 0.8))"},
        {"noise": "mixture([1::normal(X, 0.4), 1::normal(X + 1, 0.4), 1::0])"},
        {"noise": "uniform(X - 1, X + 1)"},
        {"noise": "uniform(X - 0.7, X + 0.9)", "effect": "min(4, max(0, h - Y))"},
        {"noise": "uniform(X - 1, X + 1 + X / 4)", "sensor": "normal(min(h, 5), 1)"},
        {"noise": "uniform(X - 1, X + 1)", "effect": "min(900, abs(h - Y))"},
        {"noise": "normal(X, 0.3 + abs(h - 2) / 10)"},
        {"noise": "laplace(X, 0.5)"},
        {"noise": "laplace(X, 0.4 + abs(X) / 4)", "effect": "min(6, max(0, h - Y))"},
        {"noise": "laplace(X, 0.5)", "sensor": "normal(h + if(mud, 1, 0), 1)", "more": MUD},
        {"more": "poss(sonar(Z), Z > 0 or h < 4)."},
        {"more": "poss(sonar(Z), h < Z + 4)."},
        {"sensor": "laplace(h, 1)"},
        {"sensor": "uniform(h - 4, h + 4)", "effect": "max(0, h + sin(h) / 2 - Y)"},
        {"sensor": "laplace(2 * h, 3)", "noise": "uniform(X - 1, X + 1)"},
        {"sensor": "laplace(h, 1)", "noise": "laplace(X, 0.5)"},
        {"noise": "if(X > 0, normal(X, 0.5), laplace(X, 0.5))"},
        {
            "effect": "max(0, h - if(mud, Y / 2, Y))",
            "more": MUD + "ssa(mud, go(_, _), if(h > 3, true, bernoulli(0.3))).",
        },
        {"sensor": "normal(h + if(mud, 1, 0), 1)", "more": MUD + "ssa(mud, sonar(_), not mud)."},
    ],
    ids=str,
)
def test_segments_agree_with_single_steps(changes, segments):
    model, history = robot(**changes), near_the_wall(8)
    belief, evidence = model.bel("h < 1", history), model.log_evidence(history)
    assert sum(segments) > len(history)
    with unbatched():
        stepwise = model.bel("h < 1", history)
        assert evidence == pytest.approx(model.log_evidence(history), abs=1e-9)
    check(belief, stepwise, stepwise.error)


def laplace_sums(history, step=0.002):
    """By the trapezoid rule, on points among which are all the readings, and its extrapolation."""
    found = []
    for spacing in (2 * step, step):
        x = np.arange(-10, 25 + spacing / 2, spacing)
        density = normal(x, 3)
        for name, number, *_ in history:
            if name == "go":
                kernel = normal(np.arange(-5000, 5001) * spacing, -number, 0.5)
                density = signal.fftconvolve(density, kernel, "same")
            else:
                density = density * np.exp(-abs(x - number))
            density /= density.sum()
        found.append(density @ x)
    return (4 * found[1] - found[0]) / 3


def test_a_sensor_whose_kink_moves_with_the_reading(segments):
    history = [(name, round(z, 1), *rest) for name, z, *rest in near_the_wall(4, cycles=20)]
    model = robot(prior="normal(3, 1)", effect="h - Y", sensor="laplace(h, 1)")
    assert model.posterior("h", history).mean == pytest.approx(laplace_sums(history), abs=1e-10)
    assert sum(segments) > len(history) / 2


def test_a_narrow_spike_at_such_a_kink_is_not_missed():
    sensor = "mixture([1::laplace(h, 0.000001), 1::uniform(-50, 50)])"
    model, history = robot(sensor=sensor), near_the_wall(2, cycles=10)
    belief = model.bel("h < 2", history)
    with unbatched():
        stepwise = model.bel("h < 2", history)
    check(belief, stepwise, stepwise.error)


def test_a_reading_that_no_world_can_give_is_found_in_the_midst_of_a_segment(segments):
    model = robot(effect="min(9, max(0, h - Y))", sensor="uniform(h - 5, h + 5)")
    with pytest.raises(sitcalc.UndefinedBelief) as caught:
        model.bel("h > 0", [*near_the_wall(1, cycles=15), "sonar(14.5)", *near_the_wall(2)])
    assert caught.value.index == 30
    assert segments


def on_cells(history, width):
    """With a whole `width` and whole moves, the density is smooth between integers."""
    roots, weights = np.polynomial.legendre.leggauss(24)
    x = np.arange(40)[:, None] + (roots + 1) / 2
    series = np.linalg.inv(np.polynomial.legendre.legvander(roots, 23))
    upto = np.polynomial.legendre.legval(roots, np.polynomial.legendre.legint(series, lbnd=-1)) / 2
    density, atom = ((x > 2) & (x < 12)) * 1.0, 0.0
    for name, number, *_ in history:
        if name == "go":
            sums = density @ weights / 2
            below = atom + (sums.cumsum() - sums)[:, None] + density @ upto
            below = np.vstack([np.zeros((20, 24)), below, np.full((20, 24), atom + sums.sum())])
            first = 20 + number - width // 2
            stops = [np.clip((number + width / 2 - at) / width, 0, 1) for at in (0, x)]
            atom = atom * stops[0] + (density * stops[1] @ weights).sum() / 2
            density = (below[first + width :][:40] - below[first:][:40]) / width
        else:
            density, atom = density * normal(number, x), atom * normal(number)
        whole = atom + (density @ weights).sum() / 2
        density, atom = density / whole, atom / whole
    return atom + density[0] @ weights / 2


@pytest.mark.parametrize("is_batched", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_uniform_noise_near_a_wall(seed, is_batched, segments):
    random, h, history = np.random.default_rng(seed), 4.0, []
    for _ in range(40):
        aim = round(h - random.uniform(0, 3))
        h = max(0.0, h - aim - random.uniform(-1, 1))
        history += [("go", aim, None), ("sonar", round(random.normal(h), 3))]
    with nullcontext() if is_batched else unbatched():
        belief = robot(noise="uniform(X - 1, X + 1)").bel("h < 1", [*history, ("go", 1, None)])
    check(belief, on_cells([*history, ("go", 1, None)], 2), 1e-12)
    assert bool(segments) == is_batched


def test_the_error_of_many_exponential_moves_does_not_compound():
    model = robot(prior="exponential(2)", noise="exponential(2)", effect="h + Y - 0.5")
    check(model.bel("h < 1", ["go(0, _)"] * 160), stats.gamma(161, scale=0.5).cdf(81))


def test_worlds_that_a_bounded_noise_cannot_reach_stay_impossible(segments):
    more = "action(ping(_)). reading(ping(Z), Z, normal(sqrt(h - 0.5), 1))."
    model = robot(noise="uniform(X - 1, X + 1)", more=more)
    history = [*near_the_wall(1), "go(-2, _)"]
    assert model.bel("h < 1", history) == 0
    assert 0 < model.bel("h < 3", [*history, "ping(1)"]) < 1
    assert segments


@pytest.mark.parametrize("frame", FRAMES[1:4], ids=" by ".join)
@pytest.mark.parametrize("seed", [7, 10, 11])
def test_segments_far_from_zero(seed, frame, segments):
    model = generated(seed, is_noisy=True, cycles=30)
    theory, history = model.loaded(frame)
    check(theory.bel(model.written("x =< @5", frame), history), model.below(5), 1e-13)
    assert segments


def test_an_odometer_sharpens_each_move(segments):
    model = sitcalc.loads("""
        fluent(h). prior(h, normal(0, 1)).
        action(go(_, _, _)). ssa(h, go(_, Y, _), h + Y).
        noise(go(X, Y, _), Y, normal(X, 0.5)). reading(go(_, Y, Z), Z, normal(Y, 0.5)).""")
    history = [("go", 0.1, None, 0.3), ("go", 0, None, -0.3)] * 32
    check(model.bel("h < 4.6", history), 0.5 * math.erfc(-(4.6 - 32 * 0.05) / 3 / 2**0.5))
    evidence = 32 * np.log(normal([0.2, 0.3], 0, 0.5**0.5)).sum()
    assert model.log_evidence(history) == pytest.approx(evidence, abs=1e-10)
    assert segments


def test_an_impossible_action_is_found_in_the_midst_of_a_segment(segments):
    model = robot(effect="min(9, max(0, h - Y))", more="action(jump). poss(jump, h > 9).")
    with pytest.raises(sitcalc.UndefinedBelief) as caught:
        model.bel("h > 0", [*near_the_wall(1), "jump", *near_the_wall(2)])
    assert caught.value.index == 80
    assert segments


def test_worlds_beyond_the_window_outlast_a_segment(segments):
    model = robot(effect="min(20, max(0, h - Y))", more="action(touch). poss(touch, h = 20).")
    assert model.bel("h = 20", [*near_the_wall(1), "go(0, _)", "touch"]) == 1
    assert segments


def test_a_mode_keeps_its_weight_however_far_it_has_fallen():
    theory = sitcalc.loads("""
        fluent(h). initially(h, 0.5). fluent(stuck). prior(stuck, bernoulli(0.25)).
        action(go(_, _)). noise(go(D, Y), Y, if(stuck, 0, normal(D, 0.5))).
        ssa(h, go(_, Y), min(8, max(0, h + Y))).
        action(see(_)). reading(see(Z), Z, normal(h, 1)).""")
    steps = [(0, 4)] * 100 + [(2, 0.5)] * 25
    # A filter on Gauss's nodes, after the two walls and the start.
    nodes, weights = np.polynomial.legendre.leggauss(120)
    places = np.r_[0, 8, 0.5, 4 * nodes + 4]
    masses, log_odds = (places == 0.5) * 1.0, np.log(1 / 3)
    for push, z in steps:
        law = stats.norm(places[:, None] + push, 0.5)
        moves = np.c_[law.cdf(0), law.sf(8), 0 * places, law.pdf(places[3:]) * 4 * weights]
        masses = masses @ moves * stats.norm.pdf(z, places)
        log_odds += stats.norm.logpdf(z, 0.5) - np.log(masses.sum())
        masses /= masses.sum()
    belief = theory.bel("stuck", [a for d, z in steps for a in (("go", d, None), ("see", z))])
    assert belief == pytest.approx(np.exp(log_odds), rel=1e-9, abs=0)


def test_a_tie_in_a_mode_that_never_comes_up_does_not_matter():
    def belief(origin):
        return sitcalc.loads(f"""
            fluent(h). define(d, h - {origin}).
            prior(h, mixture([3::uniform({origin} + 1, {origin} + 6), 1::({origin} + 3)])).
            action(square). ssa(h, square, {origin} + d * d / 8).
            action(go(_, _)). noise(go(D, Y), Y, mixture([4::normal(D, 0.3), 1::0])).
            ssa(h, go(_, Y), {origin} + abs(d + Y)).
            action(see(_)). reading(see(Z), Z, normal(d, 1)).""").bel(
            "d > 3", "square, go(-1, _), see(4.9), go(1, _), see(3.2), go(-1, _), see(2.7)"
        )

    assert belief(1000) == pytest.approx(belief(0), abs=1e-11)
