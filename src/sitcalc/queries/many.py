"""Many beliefs at once: a common history or prefix is gone through once, on any executor."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from concurrent.futures import TimeoutError as FutureTimeout
from itertools import groupby
from os.path import commonprefix
from typing import Any, NamedTuple

from sitcalc import progress
from sitcalc.deadline import deadline, seconds_left, timed_out
from sitcalc.errors import QueryError, SitcalcError
from sitcalc.evaluate.block import Settings
from sitcalc.history import Actions, read_history
from sitcalc.queries.belief import Belief, belief
from sitcalc.queries.tracker import Tracker
from sitcalc.steps import Regressor
from sitcalc.steps.past import mentions_past
from sitcalc.steps.rulebook import ground_actions

# Enough tasks to keep a cluster busy, and few enough that neighbours still share their work.
_TASKS = 64
# A shorter common prefix is quicker done again than carried.
_WORTH_SHARING = 32


class _Query(NamedTuple):
    """Queries about the same `fluents` can share a tracker; those about the past have none."""

    fluents: tuple[str, ...]
    actions: tuple[str, ...]
    place: int
    formula: str


Outcome = tuple[int, Belief | SitcalcError]


def beliefs(
    regressor: Regressor,
    pairs: Iterable[tuple[str, Actions]],
    executor: Executor | None,
    settings: Settings,
) -> list[Belief]:
    """Raises the error of the first pair that has one."""
    queries = sorted(_queries(regressor, pairs))
    if executor is None:
        outcomes = _answer(regressor, queries, settings, None)
    else:
        outcomes = _distributed(regressor, queries, settings, executor)
    results = [result for _, result in sorted(outcomes, key=lambda outcome: outcome[0])]
    if error := next((result for result in results if isinstance(result, SitcalcError)), None):
        raise error
    return [result for result in results if isinstance(result, Belief)]


def _queries(regressor: Regressor, pairs: Iterable[Any]) -> Iterator[_Query]:
    given, actions, symbols = object(), tuple[str, ...](), frozenset[str]()
    for place, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise QueryError(f"query {place + 1} is not a pair of a formula and a history")
        formula, history = pair
        # A generator may hand over one list again and again, longer each time.
        if not (isinstance(history, str | list | tuple) and _is_same(history, given)):
            ruled = regressor.rulebook.ruled(read_history(history))
            given = history[:] if isinstance(history, str | list | tuple) else object()
            actions, symbols = tuple(ground_actions(ruled)), ruled.symbols
        term = regressor.term(formula, True, symbols)
        fluents = () if mentions_past(term) else tuple(sorted(term.names))
        yield _Query(fluents, actions, place, formula)


def _is_same(history: Any, earlier: Any) -> bool:
    """Rows are compared by identity, since to Python 1 and True are equal."""
    if type(history) is not type(earlier) or len(history) != len(earlier):
        return False
    return all(a is b or (type(a) is str and a == b) for a, b in zip(history, earlier, strict=True))


def _distributed(
    regressor: Regressor, queries: list[_Query], settings: Settings, executor: Executor
) -> list[Outcome]:
    alike = [list(same) for _, same in groupby(queries, lambda query: query[:2])]
    size = math.ceil(len(alike) / _TASKS) or 1
    tasks = [sum(alike[start : start + size], []) for start in range(0, len(alike), size)]
    futures = [executor.submit(_answer, regressor, task, settings, _timeout()) for task in tasks]
    outcomes: list[Outcome] = []
    try:
        for future in futures:
            outcomes += future.result(_timeout())
            progress.advance(len(outcomes), len(queries))
    except FutureTimeout:
        raise timed_out() from None
    finally:
        for future in futures:
            future.cancel()
    return outcomes


def _timeout() -> float | None:
    left = seconds_left()
    return max(left, 1e-3) if math.isfinite(left) else None


def _answer(
    regressor: Regressor, queries: list[_Query], settings: Settings, timeout: float | None
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    with deadline(timeout):
        for _, alike in groupby(queries, lambda query: query.fluents):
            for query, tracker in _with_trackers(regressor, list(alike), settings):
                progress.advance(len(outcomes), len(queries))
                outcomes.append((query.place, _outcome(regressor, query, tracker, settings)))
    return outcomes


def _with_trackers(
    regressor: Regressor, queries: list[_Query], settings: Settings
) -> Iterator[tuple[_Query, Tracker | None]]:
    """Walk the tree of the sorted histories. A query that shares too little gets no tracker."""
    stack: list[tuple[list[_Query], int, Tracker | None]] = [(queries, 0, None)]
    while stack:
        branch, depth, tracker = stack.pop()
        actions = branch[0].actions
        shared = len(commonprefix([actions, branch[-1].actions]))
        is_common = len(branch) > 1 and (shared >= _WORTH_SHARING or actions == branch[-1].actions)
        if branch[0].fluents and (tracker or is_common):
            try:
                start = tracker.copy() if tracker else Tracker(regressor, settings)
                tracker, depth = start.do_all(list(actions[depth:shared])), shared
            except SitcalcError:
                yield from ((query, None) for query in branch)
                continue
        for following, group in _by_action(branch, shared):
            if following:
                stack.append((list(group), depth, tracker))
            else:
                yield from ((query, tracker) for query in group)


def _by_action(queries: list[_Query], index: int) -> Iterator[tuple[object, Iterator[_Query]]]:
    return groupby(queries, lambda query: query.actions[index : index + 1])


def _outcome(
    regressor: Regressor, query: _Query, tracker: Tracker | None, settings: Settings
) -> Belief | SitcalcError:
    """An error is always that of the plain query, which names the whole history."""
    try:
        if tracker:
            try:
                return tracker.bel(query.formula)
            except SitcalcError:
                pass
        return belief(regressor, query.formula, list(query.actions), None, settings)
    except SitcalcError as error:
        return error
