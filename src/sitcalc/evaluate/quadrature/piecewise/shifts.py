"""What a step does to a value that is clear of all its breaks, if it only shifts and weighs it."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import chain

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import is_affine, linear, varies
from sitcalc.evaluate.quadrature.integration.regions import DRAWS, VARYING, Answered, Undecided
from sitcalc.evaluate.quadrature.piecewise.addends import Batch, Lenient
from sitcalc.evaluate.quadrature.piecewise.moves import Check, Update
from sitcalc.evaluate.quadrature.piecewise.programs import Way, way_of
from sitcalc.evaluate.resolving import MATCHES
from sitcalc.memo import Memo
from sitcalc.steps.step import Step
from sitcalc.terms import FALSE, FORMULAS, ONE, TRUE, ZERO, Term, postorder, substitute, var
from sitcalc.terms.names import Slot
from sitcalc.terms.values import Fault, Rational, is_rational

# The coefficient of each slot; that of "" is the constant.
Line = dict[str, Rational]

_X = var(DRAWS[0])
# Tuning: the outcomes of tests to try, and the compiled forms to keep.
_MOST_TRIES, _SHAPES_KEPT = 32, 64


@dataclass(frozen=True)
class Shift:
    """It holds for a value that lies strictly above all `floors` and below all `ceilings`."""

    floors: list[Line]
    ceilings: list[Line]
    shift: Line
    log_weight: Term
    order: int
    _batches: Memo[Term, Batch] = field(default_factory=lambda: Memo(_SHAPES_KEPT))

    def batch(self, value: Term) -> Batch:
        """For the components whose value has this form."""
        return self._batches.get(value) or self._batches.keep(
            value, Batch(substitute(self.log_weight, {_X.label: value}))
        )


def shift_of(step: Step, name: str) -> Shift | None:
    """None if the step needs another variable than `name`, or has no such plain way."""
    if (Shift, name) not in step.compiled:
        step.compiled[Shift, name] = _searched(step, name)
    return step.compiled[Shift, name]


def _searched(step: Step, name: str) -> Shift | None:
    way = list(chain.from_iterable(map(way_of, step.operations)))
    pending: list[dict[Term, Term]] = [{}]
    for _ in range(_MOST_TRIES):
        if not pending:
            break
        outcomes = pending.pop()
        try:
            return _Trial(name, outcomes).move(way)
        except Undecided as undecided:
            (test,) = undecided.args
            options = [ZERO] if test.op == "floor" else [TRUE, FALSE]
            pending += [{**outcomes, test: o} for o in options if varies(test, VARYING)]
        except (Unsuited, Fault):
            continue
    return None


class _Trial(Answered):
    """Follows one value through the moves, given the outcomes of their tests.

    The value may be an atom, so whatever tells single points apart is refused.
    """

    def __init__(self, name: str, outcomes: dict[Term, Term]) -> None:
        super().__init__(outcomes)
        self._name, self._values = name, {name: _X}
        self._log_weight, self._order = ZERO, 0

    def move(self, way: Way) -> Shift:
        if not self._survives(way) or self._values.keys() != {self._name}:
            raise Unsuited("the value is lost, or is not alone")
        nodes = postorder([self._log_weight])
        if any(node.op in FORMULAS | {"sign"} and varies(node, VARYING) for node in nodes):
            raise Unsuited("floats cannot tell on which side of a jump an atom lies")
        slope, shift = _straight(self._values[self._name])
        if slope != 1:
            raise Unsuited("the value is not shifted")
        floors: list[Line] = []
        ceilings: list[Line] = []
        for test, outcome in self.outcomes.items():
            gap = -test.args[0] if outcome is FALSE else test.args[0]
            for negative in [-gap, gap - 1] if test.op == "floor" else [gap]:
                slope, rest = _straight(negative)
                if not slope:
                    raise Unsuited("a test does not bound the value")
                (ceilings if slope > 0 else floors).append({s: -c / slope for s, c in rest.items()})
        return Shift(floors, ceilings, shift, self._log_weight, self._order)

    def _survives(self, way: Way) -> bool:
        return all(map(self._passes, way))

    def _passes(self, stage: object) -> bool:
        match stage:
            case Update(guard=guard):
                if not self.holds(self._put(guard)):
                    return False
                self._update(stage)
                return True
            case Check(formula=formula) if not self.holds(self._put(formula)):
                return True
            case list():
                before = self._values, self._log_weight, self._order
                ends = []
                for way in stage:
                    self._values, self._log_weight, self._order = before
                    if self._survives(way):
                        ends.append((self._values, self._log_weight, self._order))
                if len(ends) < 2:
                    self._values, self._log_weight, self._order = ends[0] if ends else before
                    return bool(ends)
        raise Unsuited("the step does more than to shift and to weigh")

    def _update(self, move: Update) -> None:
        self._log_weight += Lenient(self).resolved(self._put(move.log_weight))
        self._order += move.order
        new = {name: self.resolved(self._put(value)) for name, value in move.values.items()}
        self._values = {n: v for n, v in (self._values | new).items() if n not in move.dropped}

    def _put(self, term: Term) -> Term:
        if any(not isinstance(name, Slot) and name not in self._values for name in term.names):
            raise Unsuited("the step reads another variable")
        placed = substitute(term, self._values)
        if any(node.op == "case" and varies(node, VARYING) for node in postorder([placed])):
            raise Unsuited("the step tells single points apart")
        return placed

    def _applied(self, term: Term, args: list[Term]) -> Term:
        if term.op in MATCHES:
            seen = [self._smooth("-", *args)] if term.op in ("=", "\\=") else args
            if any(varies(part, VARYING) for part in seen):
                raise Unsuited("the step tells single points apart")
        return super()._applied(term, args)


def _straight(term: Term) -> tuple[Rational, Line]:
    """The slope of a term in the value, and the rest."""
    form = linear(term, term.names)
    if not is_affine(form) or not all(is_rational(scale.label) for scale in form.values()):
        raise Unsuited("a term is not straight")
    slope = form.pop(_X, ZERO).label
    return slope, {"" if part is ONE else part.label: c.label for part, c in form.items()}
