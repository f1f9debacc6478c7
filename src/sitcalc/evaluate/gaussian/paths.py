"""One way through a step, in symbols: each variable as a term over the values before the step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import linear
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form, affine, varies, with_forms
from sitcalc.evaluate.gaussian.moves import Layout, Move
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Operation
from sitcalc.terms import ONE, ZERO, Term, apply, postorder, substitute, var

_LARGEST_DEFERRED = 120
_FAR_OUT = 10**6


@dataclass(frozen=True)
class Path:
    """`sources` are the coordinates and the noises so far, each with its scale.

    A source in `even` is spread over all reals, until a weight has it `solved`. `readings` and
    `exact` are as in a `Link`. `values` leaves out the exact variables that have not changed.
    Worlds beyond a sensor's switch get at most `rival` times the weight of a perfect fit. A path
    `is_bent` if worlds beyond a guard, such as a clamp, move otherwise.
    """

    values: dict[str, Term]
    sources: dict[str, Term]
    even: frozenset[str] = frozenset()
    solved: dict[str, Term] = field(default_factory=dict)
    readings: tuple[Term, ...] = ()
    exact: tuple[tuple[Term, Operation], ...] = ()
    log_weight: Term = ZERO
    densities: int = 0
    dropped: frozenset[str] = frozenset()
    rival: Term = ZERO
    is_bent: bool = False

    @staticmethod
    def start(layout: Layout) -> Path:
        """The copies behind deferred variables are made anew at the end of each step."""
        copies = frozenset[str]().union(*(term.names for _, term in layout.deferred))
        values = {name: var(name) for name in layout.reals if name not in copies}
        sources = dict.fromkeys(layout.reals, ONE)
        return Path(values | dict(layout.deferred), sources, dropped=copies - sources.keys())

    def is_exact(self, term: Term) -> bool:
        return self.sources.keys().isdisjoint(term.names)

    def form(self, term: Term) -> Form | None:
        return affine(term, self.sources.keys())

    def linear(self, term: Term) -> Form:
        form = self.form(term)
        if form is None:
            raise Unsuited("a reading is not linear")
        return form

    def assigned(self, values: dict[str, Term]) -> Path:
        return replace(self, values=self.values | values)

    def without(self, names: frozenset[str]) -> Path:
        values = {name: term for name, term in self.values.items() if name not in names}
        return replace(self, values=values, dropped=self.dropped | names)

    def times(self, weight: Term, densities: int = 0) -> Path:
        log_weight = self.log_weight + logarithm(weight)
        return replace(self, log_weight=log_weight, densities=self.densities + densities)

    def with_noise(self, deviation: Term) -> tuple[Path, Term]:
        name = f"~{len(self.sources)}"
        return replace(self, sources=self.sources | {name: deviation}), var(name)

    def solving(self, source: str, solution: Term) -> Path:
        values, solved = (
            {name: substitute(term, {source: solution}) for name, term in terms.items()}
            for terms in (self.values, self.solved | {source: solution})
        )
        return replace(self, values=values, solved=solved, even=self.even - {source})

    def move(self, before: Layout, holds: Callable[[Term], bool]) -> Move:
        if self.even:
            raise Unsuited("an even spread has no normal weight")
        forms, deferred = self._parts(holds)
        reals = tuple(sorted(name for name, form in forms.items() if varies(form)))
        known = {name: form.get(CONSTANT, ZERO) for name, form in forms.items() if not varies(form)}
        updates = {name: term for name, term in known.items() if term is not var(name)}
        were_inexact = {*before.reals, *dict(before.deferred)}
        dropped = self.dropped.union(reals, dict(deferred)) - were_inexact - known.keys()
        return Move(
            layout=Layout(reals, tuple(deferred)),
            sources=self.sources,
            outputs=[forms[name] for name in reals],
            readings=[self.linear(term) for term in self.readings],
            exact=[(self.linear(term), operation) for term, operation in self.exact],
            log_weight=self.log_weight,
            densities=self.densities,
            updates=updates,
            dropped=frozenset(name for name in dropped if name[0] != "_"),
            rival=self.rival,
            is_bent=self.is_bent,
        )

    def _parts(
        self, holds: Callable[[Term], bool]
    ) -> tuple[dict[str, Form], list[tuple[str, Term]]]:
        """The form of each variable or copy, and the terms of the deferred variables."""
        forms: dict[str, Form] = {}
        deferred = []
        for name, term in sorted(self.values.items()):
            if (form := self.form(term)) is None:
                deferred.append((name, self._frozen(name, term, forms)))
            elif anchored := self._anchored(name, form, holds):
                forms |= anchored
                deferred.append((name, apply("+", *map(var, anchored))))
            else:
                forms[name] = form
        return forms, deferred

    def _anchored(self, name: str, form: Form, holds: Callable[[Term], bool]) -> dict[str, Form]:
        """A value such as a time stamp, too far from 0 for floats to show its spread, in two parts.

        The anchor is exact, and stays for as long as the value is only added to.
        """
        rest, anchor = f"{name}@rest", f"{name}@anchor"
        slopes = {source: slope for source, slope in form.items() if source != CONSTANT}
        offset = form.get(CONSTANT, ZERO)
        if slopes.get(rest) is ONE:
            base, shift = var(anchor), substitute(offset, {anchor: ZERO})
        else:
            base = linear(offset, _slots(offset)).get(ONE, ZERO)
            if base is ZERO or not slopes or name in slopes or rest in slopes:
                return {}
            spread = apply("+", *(apply("abs", a * self.sources[s]) for s, a in slopes.items()))
            if _slots(spread) or not holds(apply(">", apply("abs", base), _FAR_OUT * spread)):
                return {}
            shift = ZERO if base is offset else offset - base
        moved = slopes if shift is ZERO else slopes | {CONSTANT: shift}
        return {rest: moved, anchor: {CONSTANT: base}}

    def _frozen(self, name: str, term: Term, forms: dict[str, Form]) -> Term:
        """`term` over copies of its affine parts, which are added to `forms`."""
        copies: dict[frozenset[tuple[str, Term]], str] = {}

        def copy(form: Form) -> Term:
            label = copies.setdefault(frozenset(form.items()), f"{name}@{len(copies)}")
            forms[label] = form
            return var(label)

        (frozen,) = with_forms([term], self.sources.keys(), copy)
        if len(postorder([frozen])) > _LARGEST_DEFERRED:
            raise Unsuited("a move is not linear")
        return frozen


def _slots(term: Term) -> set[str]:
    return {name for name in term.names if name[0] == "#"}
