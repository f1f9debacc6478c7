"""The tracker, traces and many queries at once all agree with `bel`."""

import multiprocessing
import os
import random
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest.mock import patch

import pytest
from support import cases, theory

import sitcalc
from sitcalc.queries.tracker import reach as tracking

CASES = [
    case
    for case in cases("paper", "general")
    if "belief" in case and "after" not in case["formula"] and len(case["history"]) < 20
]


@pytest.mark.parametrize("case", CASES, ids=[f"{c['theory']} {c['formula']}" for c in CASES])
def test_a_tracker_and_a_trace_reach_the_known_answer(case):
    loaded, formula = theory(case["theory"]), case["formula"]
    tracker = loaded.track()
    along = [tracker.bel(formula)] + [tracker.do(a).bel(formula) for a in case["history"]]
    traced = loaded.trace(formula, case["history"])
    assert abs(along[-1] - case["belief"]) <= max(case["tolerance"], along[-1].error)
    for one, other in zip(along, traced, strict=True):
        assert abs(one - other) <= one.error + other.error + 1e-12


def test_a_refused_action_leaves_the_tracker_as_it_was():
    tracker = theory("guarded").track().do("fwd(6)")
    with pytest.raises(sitcalc.UndefinedBelief, match=r"2 of 2, fwd\(6\)") as error:
        tracker.do("fwd(6)")
    with pytest.raises(sitcalc.QueryError, match="2 of 2"):
        tracker.do("fly(1)")
    assert (error.value.index, tracker.history) == (1, ["fwd(6)"])
    assert tracker.do(("fwd", 3)).bel("h = 0") == pytest.approx(1 / 3)


def test_a_copy_goes_its_own_way():
    tracker = theory("wall").track().do("fwd(1)")
    other = tracker.copy().do("fwd(3)")
    tracker.do("fwd(2)")
    assert (tracker.bel("h = 0"), other.bel("h = 0")) == pytest.approx((0.1, 0.2))
    assert other.posterior("h").atoms == pytest.approx({0: 0.2})


def test_a_tracker_refuses_the_past():
    with pytest.raises(sitcalc.QueryError, match="after"):
        theory("wall").track().bel("after(0, h) > 3")


@pytest.mark.parametrize(
    ("name", "formula", "actions"),
    [
        ("corridor", "pos = 1", ["step(1, _)", "look(door)", "look(wall)"]),
        ("cart", "x > 0", ["tick(_)", "gps(0.5)"]),
        ("slide", "h = 0", ["slide(0.2, _)", "sonar(1)"]),
    ],
)
def test_a_tracker_does_not_go_back_over_its_history(name, formula, actions):
    tracker = theory(name).track().do_all(actions * 3)
    tracker.bel(formula)
    with patch.object(tracking.Reach, "replay", side_effect=AssertionError):
        for action in actions * 50:
            belief = tracker.do(action).bel(formula)
    assert belief == pytest.approx(theory(name).bel(formula, actions * 53), abs=1e-9)


def corridor_queries(count):
    draw = random.Random(count)
    walk = draw.choices(["step(1, _)", "look(door)", "look(wall)"], k=120)
    formulas = ["pos = 1", "pos > 4", "after(0, pos) = 0", "true"]
    return [
        (draw.choice(formulas), walk[: draw.randint(0, 120)] + ["step(2, _)"] * draw.randint(0, 1))
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    "pool",
    [
        None,
        lambda: ThreadPoolExecutor(3),
        lambda: ProcessPoolExecutor(2),
        lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
    ],
    ids=["alone", "threads", "processes", "spawned"],
)
def test_many_beliefs_come_back_in_order(pool):
    corridor, queries = theory("corridor"), corridor_queries(80)
    expected = [corridor.bel(*query) for query in queries]
    executor = pool and pool()
    assert corridor.bel_many(iter(queries), executor) == pytest.approx(expected, abs=1e-12)
    if executor:
        executor.shutdown()


def test_a_common_prefix_is_gone_through_once():
    prefix, counted = ["fwd(1)", "fwd(-1)"] * 50, []
    original = sitcalc.Tracker.do_all

    def counting(self, actions):
        counted.extend(actions)
        return original(self, actions)

    queries = [("h = 0", [*prefix, f"fwd({z})"]) for z in range(2, 12)]
    with patch.object(sitcalc.Tracker, "do_all", counting):
        found = theory("wall").bel_many(queries)
    assert found == pytest.approx([z / 10 for z in range(10)])
    assert len(counted) == 110


def test_the_first_error_among_many_is_raised():
    long = ["fwd(0)"] * 40
    queries = [("h = 0", long), ("h = 0", [*long, "fwd(7)", "fwd(7)"]), ("h = 0", ["fwd(20)"])]
    with pytest.raises(sitcalc.UndefinedBelief, match="42 of 42"):
        theory("guarded").bel_many(queries)


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_beliefs():
    from distributed import Client, LocalCluster

    corridor, queries = theory("corridor"), corridor_queries(600)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        victim, unfinished = min(client.run(os.getpid).values()), []

        def kill_midway():
            tasks = cluster.scheduler.tasks
            while not any(task.state == "processing" for task in list(tasks.values())):
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)
            unfinished.extend(task for task in list(tasks.values()) if task.state != "memory")

        killer = threading.Thread(target=kill_midway, daemon=True)
        killer.start()
        found = corridor.bel_many(queries, client.get_executor(), timeout=120)
        killer.join(5)
    assert unfinished
    assert found == pytest.approx(corridor.bel_many(queries), abs=1e-12)


def test_a_tracker_takes_in_untouched_fluents_without_going_back():
    switches = sitcalc.loads("""
        fluent(on(I)) :- between(1, 50, I).
        prior(on(_), bernoulli(0.25)).
        fluent(n). initially(n, 0).
        action(count(I)) :- between(1, 50, I).
        ssa(n, count(I), if(on(I), n + 1, n)).
        ssa(on(I), count(I), false).
    """)
    tracker = switches.track()
    tracker.bel("n = 0")
    with patch.object(tracking.Reach, "replay", side_effect=AssertionError):
        beliefs = [tracker.do(("count", i)).bel("n = 0") for i in range(1, 41)]
    assert tracker.bel("on(50) and n > 0") == pytest.approx(0.25 * (1 - 0.75**40), abs=1e-12)
    assert beliefs == pytest.approx([0.75**i for i in range(1, 41)])
