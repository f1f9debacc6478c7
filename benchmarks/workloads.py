"""Theories and systems that nothing was tuned to, each at any size, for `features`."""

import random
from collections.abc import Callable
from typing import NamedTuple


class Workload(NamedTuple):
    """`source` is the text of a file with this `suffix`."""

    source: str
    formula: str = ""
    expression: str = ""
    history: tuple[str, ...] = ()
    suffix: str = ".pl"
    program: str = ""


def cycles(size: int, cycle: Callable[[random.Random], list[str]]) -> tuple[str, ...]:
    draw = random.Random(size)
    return tuple(action for _ in range(size) for action in cycle(draw))[:size]


def queue(size: int) -> Workload:
    """Finite: a queue of up to 40 behind a server that breaks down."""
    source = """
        fluent(waiting, between(0, 40)). prior(waiting, binomial(10, 0.5)).
        fluent(broken). prior(broken, bernoulli(0.1)).
        action(minute(_)). noise(minute(New), New, binomial(2, 0.4)).
        ssa(waiting, minute(New), max(0, min(40, waiting + New - if(broken, 0, 1)))).
        ssa(broken, minute(_), bernoulli(if(broken, 0.7, 0.05))).
        action(glance(_)). reading(glance(Long), Long, bernoulli(0.1 + waiting / 50)).
    """
    history = cycles(size, lambda r: ["minute(_)", f"glance({r.choice(['true', 'false'])})"])
    return Workload(source, "waiting > 20", "waiting", history)


def tank(size: int) -> Workload:
    """One real under exact moves: a tank that overflows."""
    source = """
        fluent(level). prior(level, truncated(normal(50, 20), 0, 100)).
        action(pump(_)). ssa(level, pump(V), max(0, min(100, level + V))).
        action(gauge(_)). reading(gauge(Z), Z, normal(level, 8)).
    """

    def cycle(r: random.Random) -> list[str]:
        amount = round(r.uniform(0, 20), 1)
        return [f"pump({amount})", f"gauge({r.gauss(60 + amount, 8):.1f})", f"pump({-amount})"]

    return Workload(source, "level > 60", "level", cycles(size, cycle))


def room(size: int) -> Workload:
    """Linear and Gaussian: a heated room and its wall."""
    source = """
        fluent(air). prior(air, normal(18, 3)).
        fluent(wall). prior(wall, normal(air - 2, 1)).
        action(heat(_)).
        ssa(air, heat(P), normal(0.8 * air + 0.2 * wall + P, 0.2)).
        ssa(wall, heat(_), normal(0.85 * wall + 0.1 * air + 0.5, 0.1)).
        action(read(_)). reading(read(Z), Z, normal(air, 0.5)).
    """
    history = cycles(size, lambda r: [f"heat({r.random():.2f})", f"read({r.gauss(17, 0.5):.2f})"])
    return Workload(source, "wall > 15", "wall", history)


def battery(size: int) -> Workload:
    """One real under noisy moves: a charge between empty and full."""
    source = """
        fluent(charge). prior(charge, uniform(0, 10)).
        action(use(_, _)). noise(use(D, Real), Real, normal(D, 0.4)).
        ssa(charge, use(_, Real), max(0, min(10, charge - Real))).
        action(meter(_)). reading(meter(Z), Z, normal(charge, 0.7)).
    """
    history = cycles(
        size, lambda r: [f"use({r.uniform(-1, 1):.2f}, _)", f"meter({r.gauss(9, 1):.1f})"]
    )
    return Workload(source, "charge = 10", "charge", history)


def pendulum(size: int) -> Workload:
    """Not linear, so sampled."""
    source = """
        fluent(angle). prior(angle, normal(0, 0.3)).
        fluent(speed). prior(speed, normal(0, 0.3)).
        action(tick).
        ssa(angle, tick, angle + 0.3 * speed).
        ssa(speed, tick, normal(0.8 * speed - 0.3 * sin(angle), 0.2)).
        action(camera(_)). reading(camera(Z), Z, normal(sin(angle), 0.4)).
    """
    history = cycles(size, lambda r: ["tick", f"camera({r.gauss(0, 0.4):.2f})"])
    return Workload(source, "angle > 0", "angle", history)


def stock(size: int) -> Workload:
    """No prior: a stock of up to `size` items."""
    source = f"""
        fluent(items, between(0, {size})).
        constraint(bel(items < {size // 4}) =< 0.2). constraint(bel(items > {size // 2}) >= 0.3).
        action(sell(_)). ssa(items, sell(N), max(0, items - N)).
        action(peek(_)). reading(peek(Z), Z, bernoulli(0.1 + 0.8 * items / {size})).
    """
    history = cycles(20, lambda r: ["sell(1)", f"peek({r.choice(['true', 'false'])})"])
    return Workload(source, f"items > {size // 3}", "items", history)


def belt(size: int) -> Workload:
    """Exact actions on a conveyor belt of `size` places."""
    source = f"""
        place(I) :- between(1, {size}, I).
        fluent(box(I), bool) :- place(I). initially(box(_), false).
        action(roll). ssa(box(I), roll, box(J)) :- place(I), I > 1, J is I - 1.
        ssa(box(1), roll, false).
        action(load). poss(load, not box(1)). ssa(box(1), load, true).
    """
    return Workload(source, f"box({size})", program=f"[load, while(not box({size}), roll)]")


def ring(size: int) -> Workload:
    """A noisy walk round `size` cells."""
    source = f"""
        fluent(cell). initially(cell, 0).
        action(hop). ssa(cell, hop, categorical([3::(cell + 1) mod {size}, 1::cell])).
        action(listen(_)). reading(listen(Z), Z, bernoulli(if(cell mod 7 = 0, 0.9, 0.2))).
    """
    return Workload(source, "cell = 0", program=f"[{', '.join(['hop'] * size)}]")


def protocol(size: int) -> Workload:
    """A random Mealy machine."""
    draw = random.Random(size)
    edges = (
        f's{state} -> s{draw.randrange(size)} [label="in{letter}/out{draw.randrange(3)}"];'
        for state in range(size)
        for letter in range(4)
    )
    return Workload("digraph {\n__start0 -> s0;\n" + "\n".join(edges) + "\n}\n", suffix=".dot")


def shifter(size: int) -> Workload:
    """A cycle with one accepting state, whose dual is as large as itself."""
    edges = (f's{state} -> s{(state + 1) % size} [label="a"];' for state in range(size))
    head = "digraph {\n__start0 -> s0;\ns0 [shape=doublecircle];\n"
    return Workload(head + "\n".join(edges) + "\n}\n", suffix=".dot")


def maze(size: int) -> Workload:
    """A random sparse POMDP."""
    draw = random.Random(size)
    lines = ["discount: 0.9", "values: reward", f"states: {size}", "actions: 3", "observations: 4"]
    for action, state in ((a, s) for a in range(3) for s in range(size)):
        (near, far), (usual, rare) = draw.sample(range(size), 2), draw.sample(range(4), 2)
        lines += [f"T: {action} : {state} : {t} {p}" for t, p in ((near, 0.8), (far, 0.2))]
        lines += [f"O: {action} : {state} : {o} {p}" for o, p in ((usual, 0.9), (rare, 0.1))]
    return Workload("\n".join(lines) + "\n", suffix=".pomdp")
