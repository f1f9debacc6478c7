"""The cases of a step for one Gaussian, in which everything that is read is affine.

The shared compiler splits a case at every test on real values. This one first puts the test to the
Gaussian as a `Guard`, and follows only the likely side of one that is far off. A value that is not
affine is left as it is, so that no case is split for it unless a later step reads it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, cast

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.cases import (
    LOG_ROOT_TAU,
    MOST_CASES,
    NORMAL,
    Cases,
    Compiler,
    Oracle,
    Sides,
    Undecided,
    opposite,
    with_noise,
)
from sitcalc.evaluate.gaussian.affine_cases import AffineCase, start_of, transition_of
from sitcalc.evaluate.gaussian.forms import completed_square, varies
from sitcalc.evaluate.gaussian.guards import Guard, GuardedSides, with_likelihood_bound
from sitcalc.evaluate.gaussian.transitions import Layout, Transition
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import ALL_REALS, equal, less
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Draw, Observe, Operation, Weigh
from sitcalc.steps.step import Step
from sitcalc.terms import FORMULAS, ONE, ZERO, Term, apply, substitute

# Limit: the tests on real values that a component may be cut by.
MOST_TESTS = 6

NEAR_TESTS = "conditions on real values cut the Gaussian too often where it has weight"
_NO_BELL = "a likelihood or a chance depends on real values, but not as a normal density does"


class Transitions(NamedTuple):
    """One for each case. `last` and `at` are as in a `Leaf`.

    If they `need_all_worlds`, they take a set of measure zero for empty, which worlds at a clamp
    may belie. A `refusal` says why the step is not linear and Gaussian.
    """

    each: Sequence[Transition] = ()
    last: Operation | None = None
    at: Mapping[str, Term] = {}
    need_all_worlds: bool = False
    refusal: str = ""


def transitions(step: Step, layout: Layout, oracle: Oracle) -> Transitions:
    found = Cases.by(_compiled, step, layout).asking(oracle)
    if found.refusal:
        raise Unsuited(found.refusal)
    return found


def _compiled(operations: Sequence[Operation], layout: Layout, oracle: Oracle) -> Transitions:
    compiler = _AffineCompiler(oracle)
    slots = {name for operation in operations for name in operation.mentions - operation.reads}
    try:
        cases, last, at = compiler.leaf(operations, start_of(layout))
        finished = map(compiler.straightened, cast("Sequence[AffineCase]", cases))
        each = [transition_of(case, layout, slots, compiler.holds) for case in finished]
    except Unsuited as refusal:
        return Transitions(refusal=str(refusal))
    return Transitions(each, last, at, compiler.need_all_worlds)


class _AffineCompiler(Compiler[AffineCase]):
    MOST_OUTCOMES = MOST_CASES

    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self.need_all_worlds = False
        # Of the operation at hand: whether guards may decide, the tests that they have found to be
        # negative, and whether they have ruled out a tie.
        self._is_guarded, self._taken, self._has_tie = True, set[Term](), False

    def straightened(self, case: AffineCase) -> AffineCase:
        """The tests of a case also decide the values that were left as they were."""
        if not case.tests:
            return case
        sides = GuardedSides(case, self._ask)
        return replace(case, values={name: sides.partly(t) for name, t in case.values.items()})

    def _sides(self, case: AffineCase) -> Sides:
        return GuardedSides(case, self._ask, partial(self._sign, case))

    def _sign(self, case: AffineCase, term: Term, is_tie: bool) -> int:
        form = case.form(term)
        if form is None or not case.improper.isdisjoint(form) or not (is_tie or self._is_guarded):
            return 0
        sign: int = self._oracle(Guard.of(form, case, is_tie))
        if sign and is_tie:
            self._has_tie = True
        elif sign:
            self._taken.add(term if sign < 0 else opposite(term, case.reals))
        return sign

    def _through(self, case: AffineCase, operation: Operation) -> list[AffineCase]:
        """Guards may choose among real values only, for the exact ones hold beyond them too."""
        self._operation, self._taken, self._has_tie = operation, set(), False
        self._is_guarded = not isinstance(operation, Draw) or all(
            isinstance(b.source, Law) and b.source.family is NORMAL for b in operation.branches
        )
        found, taken = self._on_each_side(case, operation), self._taken
        is_lost = not found and bool(taken or self._has_tie)
        is_weighed = isinstance(operation, Observe | Weigh)
        is_drawn = isinstance(operation, Draw)
        self.need_all_worlds |= is_lost or (self._has_tie and (is_weighed or is_drawn))
        if taken and is_weighed:
            self._is_guarded = False
            beyond = {opposite(test, case.reals) for test in taken}
            others = [
                c for c in self._on_each_side(case, operation) if beyond.intersection(c.tests)
            ]
            return [with_likelihood_bound(case, new, others) for new in found]
        if taken and operation.writes:
            return [replace(new, is_clamped=True) for new in found]
        return found

    def _split(self, case: AffineCase, side: Term) -> list[AffineCase]:
        if len(case.tests) == MOST_TESTS:
            raise Unsuited(NEAR_TESTS)
        if case.form(side) is None or side is ZERO:
            raise Unsuited("an axiom tests or rounds real values in a way that is not linear")
        return super()._split(case, side)

    def _value(self, case: AffineCase, term: Term, sides: Sides) -> Term:
        if case.form(term) is not None:
            return term
        plain = GuardedSides(case, self._ask).partly(term)
        if plain.op in FORMULAS or case.form(plain) is not None:
            return plain
        before = set(self._taken), self._has_tie
        with suppress(Undecided, Unsuited):
            likely = self._sides(case).resolved(plain)
            if varies(case.form(likely) or {}):
                return likely
        self._taken, self._has_tie = before
        return plain

    def _checked(self, case: AffineCase, formula: Term, sides: Sides) -> AffineCase:
        if case.exact:
            with suppress(Undecided):
                if sides.holds(formula):
                    return self._unchecked(case)
        return super()._checked(case, formula, sides)

    def _unchecked(self, case: AffineCase) -> AffineCase:
        raise Unsuited("an axiom has no value for some real values that may have weight")

    def _listed(self, case: AffineCase, law: Law) -> list[Term]:
        return super()._listed(case, law) if law.support[1] else []

    def _noisy(self, case: AffineCase, law: Law, sides: Sides) -> Iterator[tuple[AffineCase, Term]]:
        if law.family is ALL_REALS and not law.is_cut:
            yield with_noise(case, law)
            return
        if law.family is not NORMAL:
            few = f", nor on at most {MOST_CASES:,} known values" * law.family.is_discrete
            raise Unsuited(f"a value is drawn from `{law.family.name}`, which is not normal{few}")
        mean, deviation = law.parameters
        new, noise = with_noise(case, Law(NORMAL, (ZERO, _exact(case, sides.resolved(deviation)))))
        value = self._value(case, mean, sides) + noise
        if not law.is_cut:
            yield new, value
        elif self._sides(new).holds(law.covers(value)):
            # What a far cut keeps is all but 1, however it depends on real values.
            is_far = new.is_real(law.kept) and not any(noise.label in t.names for t in new.tests)
            kept = ONE if is_far else _exact(new, law.kept)
            yield replace(new, log_weight=new.log_weight - logarithm(kept)), value

    def _of_lowest_order(self, cases: list[AffineCase]) -> list[AffineCase]:
        """An exact reading of a real value may still turn out to be a mass."""
        lowest = super()._of_lowest_order(cases)
        least = min((len(case.exact) for case in cases), default=0)
        return [case for case in cases if case in lowest or len(case.exact) > least]

    def _weighed(self, case: AffineCase, weight: Term, sides: Sides) -> Iterator[AffineCase]:
        if case.reals != sides.varying:
            sides = self._sides(case)
        if weight.op == "+" and case.is_real(weight):
            return (new for part in weight.args for new in self._weighed(case, part, sides))
        return super()._weighed(case, weight, sides)

    def _times(
        self, case: AffineCase, weight: Term, sides: Sides, seen: Term | None = None
    ) -> Iterator[AffineCase]:
        if not case.is_real(weight):
            if self.holds(less(weight, ZERO)):
                raise Unsuited("a likelihood is a sum with a negative part")
            yield from super()._times(case, weight, sides)
        elif (smooth := sides.resolved(weight)) is not weight:
            yield from self._weighed(case, smooth, sides)
        elif weight.op == "exp" and (
            square := completed_square(weight.args[0], list(case.sources), self.holds)
        ):
            residuals, rest = square
            case = replace(case, log_weight=case.log_weight + rest)
            yield reduce(self._whitened, residuals, case)
        else:
            raise Unsuited(_NO_BELL)

    def _read(self, case: AffineCase, residual: Term, deviation: Term) -> AffineCase:
        if deviation is ZERO:
            self.need_all_worlds = True
            if not case.improper.isdisjoint(case.linear(residual)):
                raise Unsuited("a real fluent without a prior is read exactly")
            return replace(case, exact=(*case.exact, (residual, self._operation)))
        log_weight = case.log_weight - logarithm(_exact(case, deviation)) - LOG_ROOT_TAU
        return self._whitened(replace(case, log_weight=log_weight), residual / deviation)

    def _whitened(self, case: AffineCase, residual: Term) -> AffineCase:
        """Weigh by exp(-residual^2 / 2). That makes an improper flat prior normal."""
        form = case.linear(residual)
        for name in sorted(case.improper.intersection(form)):
            if not self.holds(equal(form[name], ZERO)):
                rest = substitute(substitute(residual, case.solved), {name: ZERO})
                case, noise = with_noise(case, Law(NORMAL, (ZERO, ONE)))
                new = {name: (noise - rest) / form[name]}
                solved = {old: substitute(term, new) for old, term in case.solved.items()} | new
                log_weight = case.log_weight + LOG_ROOT_TAU - logarithm(apply("abs", form[name]))
                return replace(case, solved=solved, log_weight=log_weight)
        return replace(case, whitened=(*case.whitened, residual))


def _exact(case: AffineCase, term: Term) -> Term:
    if case.is_real(term):
        raise Unsuited("the spread of a normal law depends on a real value")
    return term
