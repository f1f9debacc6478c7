"""What all benchmarks share: the row of the table, and how a pair of rivals is timed."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

THEORIES = Path(__file__).parents[1] / "tests" / "theories"


class Row(NamedTuple):
    workload: str
    peer: str
    ours: float
    theirs: float | None
    goal: str
    met: bool


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = work(*arguments)
    return time.perf_counter() - start, answer


def race(
    workload: str,
    peer: str,
    draw: Callable[[int], Any],
    ours: Callable[[Any], float],
    theirs: Callable[[Any], float],
    *,
    goal: float,
    within: float,
    rounds: int = 7,
) -> Row:
    """Median times over `rounds` new inputs, `draw(seed)`. The answers must agree `within`."""
    our_times, their_times = [], []
    for seed in range(rounds):
        given = draw(seed)
        our_time, our_answer = timed(ours, given)
        their_time, their_answer = timed(theirs, given)
        if not abs(our_answer - their_answer) <= within:
            raise AssertionError(f"{workload}: {our_answer}, but {peer} gives {their_answer}")
        our_times.append(our_time)
        their_times.append(their_time)
    our_time, their_time = median(our_times), median(their_times)
    return Row(workload, peer, our_time, their_time, f"{goal:g}x", their_time >= goal * our_time)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
