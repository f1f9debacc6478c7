"""`after(K, Expr)`: a value from the past is one more variable, set at that time and then kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from sitcalc.errors import QueryError
from sitcalc.steps.distributions import is_distribution
from sitcalc.terms import Term, postorder, replace, rewrite, substitute, var
from sitcalc.terms.names import Carried
from sitcalc.terms.values import is_rational

Snapshots = dict[int, dict[str, Term]]


@lru_cache(maxsize=64)
def mentions_past(term: Term) -> bool:
    return any(node.op == "after" for node in postorder([term]))


def snapshots(
    terms: Sequence[Term], length: int | None, fluents_in: Callable[[Iterable[str]], frozenset[str]]
) -> tuple[list[Term], Snapshots]:
    """The terms over such variables, and what is set after each number of actions.

    Each variable holds as large a subterm as it can: a truth value is easier to carry than a real.
    With no `length`, the terms are asked at every time, so only the start is always past.
    """
    dated: dict[str, tuple[int, str]] = {}

    def date(node: Term) -> Term:
        if node.op != "after":
            return node
        time = _time(node.args[0], length)
        copies = {
            name: Carried(f"after {time}", name)
            for name in fluents_in(node.args[1].names) - dated.keys()
        }
        dated.update({copy: (time, name) for name, copy in copies.items()})
        return substitute(node.args[1], {name: var(copy) for name, copy in copies.items()})

    def time_of(node: Term) -> int | None:
        times = {dated.get(name, (None,))[0] for name in fluents_in(node.names)}
        return times.pop() if len(times) == 1 and _is_value(node) else None

    stamped = [rewrite(term, date) for term in terms]
    present = {copy: var(name) for copy, (_, name) in dated.items()}
    taken: Snapshots = {}
    stand_ins: dict[Term, Term] = {}
    for node in postorder(stamped, lambda node: time_of(node) is None):
        if (time := time_of(node)) is not None:
            stand_ins[node] = value = substitute(node, present)
            if time != length:
                name = Carried("past", len(stand_ins))
                taken.setdefault(time, {})[name], stand_ins[node] = value, var(name)
    return [replace(term, stand_ins) for term in stamped], taken


def _is_value(term: Term) -> bool:
    return term.op != "fault" and not is_distribution(term)


def _time(term: Term, length: int | None) -> int:
    time: Any = term.value
    if not is_rational(time) or time.denominator != 1 or time < 0:
        raise QueryError(f"after({term}, ...) needs a number of actions: 0, 1, 2 and so on")
    if length is None and time > 0:
        raise QueryError(f"a trace starts before after({term}, ...) has a value")
    if length is not None and time > length:
        raise QueryError(f"after({term}, ...) is past the end of a history of length {length}")
    return int(time)
