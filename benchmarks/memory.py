"""Whether a process that goes on asking and loading keeps its size.

Caches are bounded, so the size may rise at first. The goal is about the second half of each run.
"""

import gc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil
from timing import THEORIES, Row, timed

import sitcalc

ALLOWED_MEGABYTES = 10


def queries():
    """Every formula, action and symbol is new, over three kinds of evaluation."""
    wall, discrete = (sitcalc.load(THEORIES / name) for name in ("wall.pl", "wall_discrete.pl"))
    walk = sitcalc.loads("""
        fluent(x).     prior(x, normal(0, 1)).     fluent(place).     initially(place, home).
        action(go(_, _)).     ssa(place, go(P, _), P).     ssa(x, go(_, D), x + D) :- D > 0.
    """)

    def ask(n):
        share = n / 1_000_000
        theory, formula, history, expected = [
            (wall, f"h =< 4 + {share:f}", f"fwd({share:f})", 0.2 + share / 5),
            (discrete, f"h =< 5 + {share:f}", "fwd(1), sonar(5)", 2 / 3),
            (walk, f"x > {n} and place = room{n}", [("go", f"room{n}", n)], 0.5),
        ][n % 3]
        confirm(theory.bel(formula, history), expected)

    return ask


def loads():
    """Every theory has names and numbers of its own, and is asked one question."""

    def load(n):
        theory = sitcalc.loads(f"""
            fluent(h{n}).     prior(h{n}, uniform({n}, {n + 10})).
            action(fwd{n}(_)).     ssa(h{n}, fwd{n}(Z), max(0, h{n} - Z)) :- short{n}(Z).
            short{n}(Z) :- between(1, 5, Z).
        """)
        confirm(theory.bel(f"h{n} < {n}", f"fwd{n}(1)"), 0.1)

    return load


def confirm(belief, expected):
    if abs(belief - expected) > 1e-9:
        raise AssertionError(f"the belief is {belief}, not {expected}")


def megabytes_after(work, numbers):
    for n in numbers:
        work(n)
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def sizes(workload, count):
    """The size after one call, and the largest in each half, since a full cache starts afresh."""
    work, batch = workload(), count // 100
    first = megabytes_after(work, [count + 1])
    later = [megabytes_after(work, range(n + 1, n + batch + 1)) for n in range(0, count, batch)]
    return first, max(later[:50]), max(later[50:])


def rows():
    for workload, count in (queries, 100_000), (loads, 1_000):
        # A fresh process has no freed memory in which a leak could hide.
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            seconds, (first, middle, last) = timed(pool.submit(sizes, workload, count).result)
        name = f"{count:,} distinct {workload.__name__}: {first:.0f}, {middle:.0f}, {last:.0f} MB"
        goal = f"at most {ALLOWED_MEGABYTES} MB more in the second half"
        yield Row(name, "", seconds, None, goal, last - middle <= ALLOWED_MEGABYTES)
