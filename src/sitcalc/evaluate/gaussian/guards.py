"""Tests on real values that a Gaussian all but surely passes, and what is lost by skipping them.

A test that is z deviations away fails in a share 1 - Phi(z) of the worlds. Their weight is counted
as lost, and a later reading may multiply it by as much as a perfect fit gets. Beyond a sensor's
switch that is the perfect fit of another case, which the `likelihood_bound` allows for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.cases import Sides, Undecided
from sitcalc.evaluate.forms import varies
from sitcalc.evaluate.gaussian.affine_cases import AffineCase
from sitcalc.evaluate.gaussian.coefficients import AffineMap
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form
from sitcalc.memo import remembered
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, apply, rebuild
from sitcalc.terms.values import Value

# Tuning: a guard is far away at this many deviations, beyond which there is less than 1e-12.
FAR = 7.1

# Tolerance: a term surely varies if its deviation is this many times its rounding error.
SURELY = 1000


@dataclass(frozen=True)
class Guard:
    """A question to the Gaussian about a form in its `inputs` coordinates and in noises.

    The answer is the sign of the form if that is all but certain, and for a tie it is 1 if the form
    surely varies. Otherwise it is 0.
    """

    form: frozenset[tuple[str, Term]]
    sources: tuple[tuple[str, Term], ...]
    inputs: int
    is_tie: bool

    @staticmethod
    def of(form: Form, case: AffineCase, is_tie: bool) -> Guard:
        sources = tuple(case.sources.items())
        return Guard(frozenset(form.items()), sources, len(case.coordinates), is_tie)

    @remembered
    def map(self) -> AffineMap:
        return AffineMap([dict(self.form)], dict(self.sources))


def clearance(mean: Any, deviation: Any, error: Any) -> Any:
    """How many deviations a mean is above 0, at least."""
    return (mean - error) / (deviation + error + 1e-300)


class GuardedSides(Sides):
    """`sign(term, is_tie)` answers as a `Guard` does. Exact terms are left as they are.

    The Gaussian may be singular, so a single point cannot be ignored. Where it would have to be,
    the undecided term is `ZERO`.
    """

    def __init__(
        self,
        case: AffineCase,
        ask: Callable[[Term], Value],
        sign: Callable[[Term, bool], int] = lambda *_: 0,
    ) -> None:
        super().__init__(case, ask)
        self._sign, self._partly = sign, dict[Term, Term]()

    def resolved(self, term: Term) -> Term:
        return super().resolved(term) if varies(term, self.varying) else term

    def partly(self, term: Term) -> Term:
        """Resolved as far as it can be."""
        try:
            return self.resolved(term)
        except (Undecided, Unsuited):
            if term not in self._partly:
                self._partly[term] = rebuild(term, list(map(self.partly, term.args)))
            return self._partly[term]

    def decide(self, test: Term) -> Term:
        if test.op in ("floor", "=") and varies(test, self.varying):
            raise Undecided(ZERO)
        try:
            return super().decide(test)
        except Undecided:
            if sign := self._sign(test.args[0], False):
                return TRUE if sign < 0 else FALSE
            raise

    def _resolved(self, term: Term) -> Term:
        if term.op in ("case", "integer", "between"):
            self._rule_out_ties(self.resolved(term.args[0]))
        return super()._resolved(term)

    def _equals(self, a: Term, b: Term) -> bool:
        if not isinstance(a.value, str) and not isinstance(b.value, str):
            self._rule_out_ties(self._smooth("-", a, b))
        return super()._equals(a, b)

    def _rule_out_ties(self, term: Term) -> None:
        if varies(term, self.varying) and not self._sign(term, True):
            raise Undecided(ZERO)


def with_likelihood_bound(
    before: AffineCase, likely: AffineCase, others: Sequence[AffineCase]
) -> AffineCase:
    """The `likely` case of a reading, with the most that those beyond its guards gain on it."""
    if any(before.improper or other.exact != before.exact for other in others):
        raise Unsuited("the worlds beyond a sensor's switch may have any weight")
    if any(other.order < likely.order - len(likely.exact) + len(before.exact) for other in others):
        raise Unsuited("a reading has positive probability only beyond a sensor's switch")
    gains = [
        apply("exp", other.log_weight - likely.log_weight + _best_fit(before, other))
        for other in others
        if other.order == likely.order
    ]
    old, new = before.likelihood_bound, apply("+", *gains)
    bound = old * apply("max", new, ONE) + new * apply("max", old, ONE)
    return replace(likely, likelihood_bound=bound)


def _best_fit(before: AffineCase, after: AffineCase) -> Term:
    """The most that the new readings add to the log weight of a world that passes the tests."""
    total, tests = ZERO, list(map(after.linear, after.tests))
    for residual in map(after.linear, after.whitened[len(before.whitened) :]):
        least = apply("max", ZERO, *(_gap(residual, test) for test in tests))
        total -= least * least / 2
    return total


def _gap(residual: Form, test: Form) -> Term:
    """How far from 0 `residual` must be where `test` is negative. Only a parallel one binds it."""
    names = sorted((residual.keys() | test.keys()) - {CONSTANT})
    if residual.keys() == {CONSTANT}:
        return apply("abs", residual[CONSTANT])
    if not all(name in residual and name in test and test[name].value for name in names):
        return ZERO
    slope, *others = (residual[name] / test[name] for name in names)
    if any(other is not slope for other in others):
        return ZERO
    at_switch = residual.get(CONSTANT, ZERO) - slope * test.get(CONSTANT, ZERO)
    return -at_switch * apply("sign", slope)
