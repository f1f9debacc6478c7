"""A case in the terms of one Gaussian, and the affine `Transition` that it comes to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from itertools import count

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.cases import NORMAL, Case
from sitcalc.evaluate.forms import linear
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form, affine, varies, with_forms
from sitcalc.evaluate.gaussian.transitions import Layout, Transition
from sitcalc.memo import remembered
from sitcalc.steps.operations import Operation
from sitcalc.terms import ONE, ZERO, Term, apply, postorder, substitute, var
from sitcalc.terms.names import Auxiliary, Carried

# Limit: the nodes in the term of a deferred variable.
_LARGEST_DEFERRED = 120

# Tuning: a value this many deviations from 0 gets an exact anchor.
_FAR_OUT = 10**6

Holds = Callable[[Term], bool]


@dataclass(frozen=True, eq=False)
class AffineCase(Case):
    """A case over the `coordinates` of a Gaussian, whose normal noises have a mean of 0.

    Each of `whitened` weighs by exp(-r^2 / 2), and each of `exact` is seen to be 0. A noise with an
    improper flat prior is `solved` in terms of normal ones, once a reading has made it proper.
    Worlds beyond a sensor's switch get at most `likelihood_bound` times the weight of a perfect
    fit. It `is_clamped` if worlds beyond a guard move otherwise.
    """

    coordinates: tuple[str, ...] = ()
    whitened: tuple[Term, ...] = ()
    exact: tuple[tuple[Term, Operation], ...] = ()
    solved: Mapping[str, Term] = field(default_factory=dict)
    likelihood_bound: Term = ZERO
    is_clamped: bool = False

    @remembered
    def sources(self) -> dict[str, Term]:
        """The coordinates and then the noises, each with its scale."""
        noises = {n: law.parameters[1] if law.family is NORMAL else ONE for n, law in self.noises}
        return dict.fromkeys(self.coordinates, ONE) | noises

    @remembered
    def improper(self) -> set[str]:
        return {name for name, law in self.noises if law.family is not NORMAL} - self.solved.keys()

    def form(self, term: Term) -> Form | None:
        return affine(substitute(term, self.solved), self.reals)

    def linear(self, term: Term) -> Form:
        form = self.form(term)
        if form is None:
            raise Unsuited("a sensor reads something that is not linear in the real values")
        return form


def start_of(layout: Layout) -> AffineCase:
    """The copies behind deferred variables are made anew at the end of each step."""
    reals, copies = frozenset(layout.reals), layout.copies
    values = {name: var(name) for name in layout.reals if name not in copies}
    return AffineCase(
        values | dict(layout.deferred), reals, dropped=copies - reals, coordinates=layout.reals
    )


def transition_of(case: AffineCase, before: Layout, slots: Set[str], holds: Holds) -> Transition:
    """Each test of the case becomes one more coordinate."""
    if case.improper:
        raise Unsuited("a real fluent has no prior, and no weight makes it normal")
    if case.likelihoods:
        raise Unsuited("a likelihood is not a normal density")
    forms, deferred = _parts(case, slots, holds)
    free = (name for number in count() if (name := Auxiliary("test", number)) not in before.tests)
    tests: dict[str, Form] = dict(zip(free, map(case.linear, case.tests), strict=False))
    known = {name: form.get(CONSTANT, ZERO) for name, form in forms.items() if not varies(form)}
    reals = tuple(sorted((forms.keys() - known.keys()).union(tests)))
    were_inexact = {*before.reals, *dict(before.deferred)}
    return Transition(
        layout=Layout(reals, tuple(deferred), tuple(sorted([*before.tests, *tests]))),
        sources=case.sources,
        inputs=len(before.reals),
        outputs=[forms.get(name) or tests[name] for name in reals],
        readings=list(map(case.linear, case.whitened)),
        exact=[(case.linear(term), operation) for term, operation in case.exact],
        log_weight=case.log_weight,
        order=case.order - len(case.exact),
        updates={name: term for name, term in known.items() if term is not var(name)},
        dropped=case.dropped.union(reals, dict(deferred)) - were_inexact - known.keys(),
        likelihood_bound=case.likelihood_bound,
        is_clamped=case.is_clamped,
    )


def _parts(
    case: AffineCase, slots: Set[str], holds: Holds
) -> tuple[dict[str, Form], list[tuple[str, Term]]]:
    """The form of each variable or copy, and the terms of the deferred variables over copies."""
    forms: dict[str, Form] = {}
    copies: dict[frozenset[tuple[str, Term]], str] = {}
    deferred = []

    def copy(form: Form) -> Term:
        label = copies.setdefault(frozenset(form.items()), Auxiliary("copy", len(copies)))
        forms[label] = form
        return var(label)

    for name, term in sorted(case.values.items()):
        if (form := case.form(term)) is None:
            (frozen,) = with_forms([substitute(term, case.solved)], case.reals, copy)
            if len(postorder([frozen])) > _LARGEST_DEFERRED:
                raise Unsuited(f"`{name}` changes in a way that is not linear in the real values")
            deferred.append((name, frozen))
        elif anchored := _anchored(case, name, form, slots, holds):
            forms |= anchored
            deferred.append((name, apply("+", *map(var, anchored))))
        else:
            forms[name] = form
    return forms, deferred


def _anchored(
    case: AffineCase, name: str, form: Form, slots: Set[str], holds: Holds
) -> dict[str, Form]:
    """A value such as a time stamp, too far from 0 for floats to show its spread, in two parts.

    The anchor is exact, and stays for as long as the value is only added to.
    """
    rest, anchor = Carried("rest", name), Carried("anchor", name)
    slopes = {source: slope for source, slope in form.items() if source != CONSTANT}
    offset = form.get(CONSTANT, ZERO)
    if slopes.get(rest) is ONE:
        base, shift = var(anchor), substitute(offset, {anchor: ZERO})
    else:
        base = linear(offset, slots).get(ONE, ZERO)
        if base is ZERO or not slopes or name in slopes or rest in slopes:
            return {}
        spread = apply("+", *(apply("abs", a * case.sources[s]) for s, a in slopes.items()))
        if spread.names & slots or not holds(apply(">", apply("abs", base), _FAR_OUT * spread)):
            return {}
        shift = ZERO if base is offset else offset - base
    moved = slopes if shift is ZERO else slopes | {CONSTANT: shift}
    return {rest: moved, anchor: {CONSTANT: base}}
