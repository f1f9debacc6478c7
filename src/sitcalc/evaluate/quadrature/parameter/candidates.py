"""The priors that can serve as the parameter: those on which the run depends smoothly."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.cases import NORMAL
from sitcalc.evaluate.forms import linear
from sitcalc.evaluate.intervals import ANY, Interval, IntervalFunction
from sitcalc.steps.distributions import Law
from sitcalc.steps.operations import Assign, Draw, Observe, Operation, Weigh
from sitcalc.steps.step import Run, Step
from sitcalc.terms import FALSE, FORMULAS, TRUE, Term, number_of, postorder, replace, var
from sitcalc.terms.values import Fault, to_float

_SMOOTH = frozenset(["var", "+", "-", "*", "/", "neg", "**", "sqrt", "exp", "log", "if", "case"])


class Candidate(NamedTuple):
    draw: Draw
    law: Law

    @property
    def support(self) -> tuple[float, float]:
        low, high = (None if e is None else to_float(number_of(e, {})) for e in self.law.support)
        return -math.inf if low is None else low, math.inf if high is None else high


def candidates(run: Run) -> Iterator[Candidate]:
    """Those that are not normal come first, since no other method would take them as they are."""
    start, *_ = run.part(slice(1)).steps
    later = (op for step in run.steps if step is not start for op in step.operations)
    changed = {name for operation in later for name in operation.writes}
    found = []
    for draw in start.operations:
        if isinstance(draw, Draw) and not (draw.mentions or draw.name in changed):
            law = draw.laws[0] if draw.laws and len(draw.branches) == 1 else None
            if law and not law.family.is_discrete:
                found.append(Candidate(draw, law))
    found.sort(key=lambda candidate: candidate.law.family is NORMAL)
    for candidate in found:
        with suppress(Unsuited, Fault):
            if _enters_smoothly(candidate, run):
                yield candidate


def is_smooth_in(name: str, terms: Iterable[Term]) -> bool:
    nodes = (node for node in postorder(terms, lambda n: name in n.names) if name in node.names)
    return all(
        node.op in _SMOOTH and not (node.op == "case" and name in node.args[0].names)
        for node in nodes
    )


def _enters_smoothly(candidate: Candidate, run: Run) -> bool:
    name, (low, high) = candidate.draw.name, candidate.support
    # The ends have no weight, and the margin keeps a product from underflowing to a tie.
    inside = np.nextafter(low + 1e-100, high), np.nextafter(high - 1e-100, low)
    has_modes = any(map(_has_modes, run.steps))
    for step, positions in zip(run.steps, run.positions, strict=True):
        numbers = {slot: run.floats(slot, positions) for slot in step.slots}
        box = {slot: (own.min(), own.max()) for slot, own in numbers.items()} | {name: inside}
        draws = (own for own in step.operations if isinstance(own, Draw))
        noises = {draw.name for draw in draws if all(b.is_continuous for b in draw.branches)}
        for operation in (own for own in step.operations if name in own.reads):
            operation = operation.map(partial(_decided, name, box))
            if _is_rough(operation, name, noises - {name}):
                return False
            # Among several explanations, a place that is read sharply has narrow peaks.
            if has_modes and any(name in term.names for term in _places(operation)):
                return False
    return True


def _decided(name: str, box: Mapping[str, Interval], term: Term) -> Term:
    """Without the tests on `name` that come out alike throughout the box."""
    tests = [node for node in postorder([term]) if node.op in FORMULAS and name in node.names]
    bounds = IntervalFunction(tests)({own: box.get(own, ANY) for own in term.names})
    pairs = zip(tests, bounds, strict=True)
    return replace(term, {test: TRUE if a else FALSE for test, (a, b) in pairs if a == b})


def _is_rough(operation: Operation, name: str, noises: set[str]) -> bool:
    """Whether the parameter is tested, or moves a point mass, the end of a law or any weight."""
    if not is_smooth_in(name, operation.terms):
        return True
    if isinstance(operation, Assign):
        moved = (term for term in operation.terms if name in term.names)
        return any(linear(term, noises).keys().isdisjoint(map(var, noises)) for term in moved)
    if isinstance(operation, Draw | Observe):
        sources = (branch.source for branch in operation.branches)
        ends = (end for s in sources for end in (s.support if isinstance(s, Law) else [s]))
        return any(end and name in end.names for end in ends)
    return isinstance(operation, Weigh)


def _places(operation: Operation) -> Iterable[Term]:
    if not isinstance(operation, Draw | Observe):
        return operation.terms if isinstance(operation, Assign) else ()
    laws = (b.source for b in operation.branches if isinstance(b.source, Law))
    return (law.family.mean(*law.parameters) for law in laws if law.support == (None, None))


def _has_modes(step: Step) -> bool:
    """Whether it chooses by chance. The branches of a law whose width may be 0 do not."""
    choices = (operation for operation in step.operations if isinstance(operation, Draw | Observe))
    return any(
        branch.chance.value != 1 or (isinstance(branch.source, Law) and not branch.is_continuous)
        for operation in choices
        for branch in operation.branches
    )
