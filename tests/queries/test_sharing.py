"""What a theory compiles is shared by its queries. Neither threads nor Ctrl-C may spoil it."""

import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import THEORIES

import sitcalc

# A formula, and how to draw a few more actions.
WORKLOADS = {
    "corridor": ("pos > 4", lambda r: [f"step({r.randint(-9, 9)}, _)", "look(door)"]),
    "wall_discrete": ("h > 6", lambda r: [f"fwd({r.randint(-30, 30)})", "fwd(-1)"]),
    "lamps": (
        "lit(9)",
        lambda r: [f"relay({r.randint(1, 30)})", f"peek({r.randint(1, 30)}, true)"],
    ),
    "cart": ("x > 1", lambda r: ["tick(_)"] * r.randint(1, 2) + [f"gps({r.randint(0, 3)})"]),
    "wall": ("h > 6", lambda r: [f"fwd({r.randint(-3, 3)})", f"sonar({r.randint(3, 8)})"]),
    "slide": ("h = 0", lambda r: [f"slide({r.randint(-1, 2)}, _)", f"sonar({r.randint(0, 2)})"]),
}


def fresh(name):
    return sitcalc.load(THEORIES / f"{name}.pl")


def queries(name, count):
    formula, more = WORKLOADS[name]
    draw = random.Random(name)
    return [
        (formula, [action for _ in range(draw.randint(1, 12)) for action in more(draw)])
        for _ in range(count)
    ]


@pytest.mark.parametrize("name", WORKLOADS)
def test_threads_get_the_answers_of_one_thread(name):
    asked, alone, shared = queries(name, 40), fresh(name), fresh(name)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(lambda query: shared.bel(*query), asked))
    finally:
        sys.setswitchinterval(interval)
    assert found == pytest.approx([alone.bel(*query) for query in asked], abs=1e-9)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", WORKLOADS)
def test_an_interrupted_query_leaves_nothing_half_done(name):
    asked, alone, shared, draw = queries(name, 40), fresh(name), fresh(name), random.Random(0)
    expected = [alone.bel(*query) for query in asked]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for query in asked * 2:
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, draw.uniform(1e-4, 3e-3))
                shared.bel(*query)
                signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert [shared.bel(*query) for query in asked] == pytest.approx(expected, abs=1e-9)
