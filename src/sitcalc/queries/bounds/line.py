"""The initial values of a real or integer fluent without a prior, cut at every break."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Set
from itertools import pairwise

from sitcalc.evaluate.breaks import End, inside
from sitcalc.evaluate.parts import Parts
from sitcalc.evaluate.roots import FARTHEST
from sitcalc.history import read_history
from sitcalc.queries.bounds.fractional import Signature
from sitcalc.queries.bounds.knowledge import Knowledge
from sitcalc.queries.bounds.landmarks import landmarks, pieces, with_breaks
from sitcalc.queries.bounds.search import Stretch
from sitcalc.queries.bounds.trellis import Ends, Start, Trellis
from sitcalc.steps import Regressor
from sitcalc.steps.domains import spread_over
from sitcalc.steps.rulebook import Ruled
from sitcalc.terms import TRUE, Term, const, names_in, substitute
from sitcalc.terms.values import Rational, Value


class Line:
    """It `is_stepwise` if no weight varies between two `marks`."""

    def __init__(
        self, regressor: Regressor, ruled: Ruled, terms: list[Term], knowledge: Knowledge
    ) -> None:
        assert knowledge.open is not None
        self._knowledge, self._name = knowledge, knowledge.names[knowledge.open]
        name, is_whole = self._name, knowledge.is_whole
        self._trellis = Trellis(name, knowledge.names)
        self._ends = self._followed(regressor, ruled, terms)
        self._initial = None
        if regressor.rulebook.axioms.weights:
            nothing = regressor.rulebook.ruled(read_history(()))
            self._initial = self._followed(regressor, nothing, [TRUE, TRUE])
        low, high = knowledge.span()
        self._logs = logs = self._trellis.logs
        found = landmarks([*self._trellis.checks, *logs.values()], name, is_whole, low, high)
        # Floats are finest near 0, so that is where the search starts from.
        marks = {*found, *knowledge.marks, Rational(0)}
        self.marks = sorted(mark for mark in marks if low <= mark <= high)
        broken = [with_breaks(log, name, is_whole) for log in logs.values()]
        self._pieces = [
            (piece.low, piece.high, dict(zip(logs, piece.terms, strict=True)))
            for left, right in pairwise([low, *self.marks, high])
            for piece in pieces(broken, name, left, right)
        ]
        self.is_stepwise = not any(names_in(smooth.values()) for *_, smooth in self._pieces)

    def _followed(self, regressor: Regressor, ruled: Ruled, terms: list[Term]) -> dict[Start, Ends]:
        knowledge = self._knowledge
        even = dict(zip(knowledge.names, map(spread_over, knowledge.domains), strict=True))
        question = regressor.assuming(even).about(ruled, terms)
        parts, coupled = Parts(question.run), names_in(question.terms).union(knowledge.names)
        run = parts.run_of(coupled.union(*(parts.of_name.get(other, ()) for other in coupled)))
        return self._trellis.add(run, *question.terms)

    def stretches(self, usable: Set[Signature]) -> Iterator[Stretch]:
        is_whole = self._knowledge.is_whole
        for mark in self.marks:
            if not is_whole or mark.denominator == 1:
                at = {self._name: const(mark)}
                smooth = {weight: substitute(log, at) for weight, log in self._logs.items()}
                yield from self._from_each_start(smooth, mark, mark, usable)
        for low, high, smooth in self._pieces:
            first, last = _finite(low, high), _finite(high, low)
            if is_whole:
                first, last = Rational(math.floor(first) + 1), Rational(math.ceil(last) - 1)
            if first <= last:
                yield from self._from_each_start(smooth, first, last, usable)

    def _from_each_start(
        self, smooth: Mapping[Term, Term], first: Rational, last: Rational, usable: Set[Signature]
    ) -> Iterator[Stretch]:
        knowledge = self._knowledge
        value = first if knowledge.is_whole else inside(first, last)
        kinds = set()
        for world, signature in knowledge.allowed(knowledge.with_open([value])).items():
            if signature in usable:
                start = {**dict(zip(knowledge.names, world, strict=True)), self._name: None}
                initial = 0 if self._initial is None else self._find(self._initial, start).holds
                kinds.add((self._find(self._ends, start), initial, signature))
        origin, direction = (first, 1) if first >= 0 else (last, -1)
        for kind in sorted(kinds):
            yield Stretch(
                self._trellis, smooth, *kind, knowledge.is_whole, origin, direction, last - first
            )

    def _find(self, ends: dict[Start, Ends], start: Mapping[str, Value | None]) -> Ends:
        """Only some fluents are drawn, and a start from which no course lasts has no ends."""
        drawn = frozenset((name, start[name]) for name, _ in next(iter(ends), ()))
        return ends.get(drawn, Ends(Trellis.NOWHERE, Trellis.NOWHERE))


def _finite(end: End, other: End) -> Rational:
    """A limit: like the search for breaks, this one ends far out."""
    if not math.isinf(end):
        return end
    return Rational(math.copysign(FARTHEST, end)) + 1000 * other
