"""Linear-Gaussian theories against filterpy's Kalman filter."""

import math
from functools import partial
from statistics import median

import numpy as np
from timing import THEORIES, Row, race, timed

import sitcalc

PEER = "filterpy"
ACTIONS = 10_000

TIMED_CART = """
fluent(x).  prior(x, normal(0, 10)).
fluent(v).  prior(v, normal(1, 2)).
action(tick(_, _)).
noise(tick(_, Push), Push, normal(0, 0.3)).
ssa(x, tick(T, Push), x + v * T + Push * T * T / 2).
ssa(v, tick(T, Push), v + Push * T).
action(gps(_)).
reading(gps(Z), Z, normal(x, 1.5)).
"""

# Heat in a ring of cells, with a thermometer in the first.
RING = """
cell(I) :- between(1, {size}, I).
fluent(t(I)) :- cell(I).
prior(t(_), normal(0, 10)).
action(tick).
ssa(t(I), tick, normal(0.6 * t(I) + 0.39 * t(J), 0.3)) :- cell(I), J is I mod {size} + 1.
action(gps(_)).
reading(gps(Z), Z, normal(t(1), 1.5)).
"""


def journey(seed, length=ACTIONS, is_irregular=False, is_timed=False):
    """A history of the cart, and a place near its end to ask about."""
    random = np.random.default_rng(seed)
    is_tick = random.random(length) < 0.5 if is_irregular else np.arange(length) % 2 == 0
    steps = is_tick * (random.uniform(0.5, 1.5, length).round(6) if is_timed else 1.0)
    kicks = random.normal(0, 0.3, length) * steps
    places = np.cumsum((1 + np.cumsum(kicks) - kicks / 2) * steps)
    readings = random.normal(places, 1.5).round(3).tolist()
    ticks = [("tick", step, None) if is_timed else ("tick", None) for step in steps.tolist()]
    rows = zip(is_tick, ticks, readings, strict=True)
    return [tick if is_on else ("gps", z) for is_on, tick, z in rows], round(float(places[-1]), 2)


def warming(seed, size, is_irregular):
    random = np.random.default_rng(seed)
    heat, history = random.normal(0, 10, size), []
    for place in range(ACTIONS):
        if random.random() < 0.5 if is_irregular else place % 2 == 0:
            heat = random.normal(0.6 * heat + 0.39 * np.roll(heat, -1), 0.3)
            history.append(("tick",))
        else:
            history.append(("gps", round(random.normal(heat[0], 1.5), 3)))
    return history, round(float(heat[0]), 2)


def kalman(mean, variances, transition, noise):
    from filterpy.kalman import KalmanFilter

    peer = KalmanFilter(len(mean), 1)
    peer.x, peer.P = np.array(mean, float)[:, None], np.diag(variances)
    peer.F, peer.Q, peer.R = transition, noise, np.array([[1.5**2]])
    peer.H = np.eye(1, len(mean))
    return peer


def cart_matrices(step):
    push = np.array([[step * step / 2], [step]]) * 0.3
    return np.array([[1, step], [0, 1.0]]), push @ push.T


def cart_filter():
    return kalman([0, 1], [100.0, 4.0], *cart_matrices(1))


def ring_filter(size):
    transition = 0.6 * np.eye(size) + 0.39 * np.roll(np.eye(size), 1, axis=1)
    return kalman([0] * size, [100.0] * size, transition, 0.09 * np.eye(size))


def filtered(make_filter, given):
    history, limit = given[:2]
    peer = make_filter()
    for action in history:
        if action[0] == "gps":
            peer.update(action[1])
        elif len(action) == 3:
            transition, noise = cart_matrices(action[1])
            peer.predict(F=transition, Q=noise)
        else:
            peer.predict()
    return math.erfc((peer.x[0, 0] - limit) / math.sqrt(2 * peer.P[0, 0])) / 2


def believed(theory, fluent, given):
    return theory.bel(f"{fluent} =< {given[1]}", given[-1] if len(given) > 2 else given[0])


def with_strings(seed):
    history, limit = journey(seed)
    return history, limit, ["tick(_)" if z is None else f"gps({z})" for _, z in history]


def contest(workload, theory, fluent, draw, make_filter, goal=5):
    ours, theirs = partial(believed, theory, fluent), partial(filtered, make_filter)
    return race(workload, PEER, draw, ours, theirs, goal=goal, within=1e-8, rounds=5)


def traced(theory, given):
    return math.fsum(theory.trace("v =< 1", given[0])[1:])


def filtered_along(given):
    peer, beliefs = cart_filter(), []
    for action in given[0]:
        if action[0] == "gps":
            peer.update(action[1])
        else:
            peer.predict()
        beliefs.append(math.erfc((peer.x[1, 0] - 1) / math.sqrt(2 * peer.P[1, 1])) / 2)
    return math.fsum(beliefs)


def growth(cart):
    small, large = (
        median(timed(believed, cart, "x", journey(seed, length))[0] for seed in range(3))
        for length in (100_000, 1_000_000)
    )
    return Row(
        "cart, 1,000,000 actions", "100,000", large, small, "12x at most", large <= 12 * small
    )


def rows():
    cart = sitcalc.load(THEORIES / "cart.pl")
    for variant, theory, draw in [
        ("as tuples", cart, journey),
        ("as strings", cart, with_strings),
        ("in random order", cart, partial(journey, is_irregular=True)),
        ("with time steps", sitcalc.loads(TIMED_CART), partial(journey, is_timed=True)),
    ]:
        yield contest(f"cart, 10,000 actions {variant}", theory, "x", draw, cart_filter)
    ours = partial(traced, cart)
    yield race(
        "cart, trace of 10,000 actions", PEER, journey, ours, filtered_along, goal=1, within=1e-6
    )
    guarded = sitcalc.loads((THEORIES / "cart.pl").read_text() + "poss(tick(_), v < 100).")
    workload = "cart, 10,000 actions under a speed limit"
    yield contest(workload, guarded, "x", journey, cart_filter, goal=2)
    for size in (4, 12, 50):
        ring = sitcalc.loads(RING.format(size=size))
        for order, is_irregular in [("in turn", False), ("in random order", True)]:
            draw = partial(warming, size=size, is_irregular=is_irregular)
            workload = f"{size} coupled reals, 10,000 actions {order}"
            yield contest(workload, ring, "t(1)", draw, partial(ring_filter, size))
    yield growth(cart)
