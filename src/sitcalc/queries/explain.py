"""Derives a belief one action at a time, as Belle and Levesque do in their Examples 6 and 9."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import sympy

from sitcalc.deadline import check_deadline, deadline
from sitcalc.engine.rules import Axiom, Fluent
from sitcalc.errors import LimitExceeded, SitcalcError
from sitcalc.evaluate.block import Settings
from sitcalc.history import Actions, read_history
from sitcalc.queries.belief import Belief, belief
from sitcalc.queries.derivation import BREAK, Bracketed, Derivation, Part, Row, Sign, elided
from sitcalc.queries.exact import exact, open_question
from sitcalc.queries.regression import Regression, Step, derive
from sitcalc.rounding import rounded_up
from sitcalc.steps import Regressor
from sitcalc.steps.distributions import branches, is_distribution
from sitcalc.steps.domains import spread_over
from sitcalc.steps.families import FAMILIES
from sitcalc.steps.rulebook import ground_actions
from sitcalc.steps.start import NoPrior
from sitcalc.terms import TRUE, Term, apply, names_in, rewrite, substitute, var
from sitcalc.terms.latex import name_latex
from sitcalc.terms.names import Hidden
from sitcalc.terms.values import is_rational

# Of a longer history, only the last few actions and the first are shown.
MOST_STEPS = 12
_LEADING_STEPS = 4
_MOST_LISTED = 6

# An exact value is shown if it comes within these seconds and is no longer than this.
_PATIENCE, _PATIENCE_WITH_PARAMETERS = 1.5, 10
_LONGEST_VALUE, _LONGEST_FORMULA = 120, 600

_NEGLIGIBLE = 1e-9

_TIMES = Sign(" * ", r"\cdot")
_COMMA = Sign(", ", ",")
_DRAWN = Sign(" ~ ", r"\sim")
_BECOMES = Sign(" := ", ":=")
_EQUALS = Sign(" = ", "=")
_NORM = Sign("norm", r"\gamma")
_OVER_NORM = Sign("1/norm * ", r"\frac{1}{\gamma}\,")
_TOTALS = {
    (False,): ("sum", r"\sum"),
    (False, True): ("sum and integral", r"\sum\!\!\int"),
    (True,): ("integral", r"\int"),
}
_OPEN, _CLOSE = Sign("[", r"\left["), Sign("]", r"\right]")


def explain(regressor: Regressor, formula: str, history: Actions) -> Derivation:
    rulebook, bound = regressor.rulebook, regressor.parameters
    actions = ground_actions(rulebook.ruled(read_history(history)))
    query, steps = derive(rulebook.axioms, formula, actions, bound)
    paragraphs = [[Row(_belief_in(query.formula, len(actions)), 0)]]
    if len(steps) <= MOST_STEPS:
        paragraphs += [list(_step(step, bound)) for step in steps]
    else:
        paragraphs += [list(_step(step, bound)) for step in steps[:_LEADING_STEPS]]
        skipped = len(steps) - _LEADING_STEPS - 1
        paragraphs.append([Row([f"... and so on through {skipped} more actions ..."], 0)])
        paragraphs.append(list(_step(steps[-1], bound)))
    start = steps[-1].before if steps else query
    initial = _Start(regressor, start)
    paragraphs.append(list(initial.rows()))
    paragraphs.append(list(_value(regressor, formula, actions)))
    paragraphs.append(list(_legend(bool(start.hidden) or not _is_plain(start), initial.has_norm)))
    return Derivation(paragraphs)


def _situation(time: int) -> Sign:
    return Sign(f"S{time}", f"S_{{{time}}}")


def _belief_in(formula: Term, time: int) -> list[Part]:
    opened, closed = Sign("Bel(", r"\mathit{Bel}\bigl("), Sign(")", r"\bigr)")
    return [opened, formula, _COMMA, _situation(time), closed]


def _step(step: Step, bound: Mapping[str, Term]) -> Iterator[Row]:
    check_deadline()
    yield Row([f"Back through action {step.position + 1}, {step.action}"], 0)
    effects = [(axiom, name) for name, axiom in step.effects.items()]
    others = [(axiom, None) for axiom in step.axioms if axiom.kind != "ssa"]
    known = {**bound, **_hidden_names(step)}
    uses = [_use(axiom, name, _BECOMES, known) for axiom, name in [*others, *effects]]
    yield from _few(uses, "axioms") or [Row(["no axiom applies, so nothing changes"])]
    before = step.before
    if _is_plain(before) and not before.hidden:
        yield Row(_belief_in(before.formula, step.position), is_equation=True)
        return
    opened, closed = Sign("E(", r"\mathrm{E}\Bigl("), Sign(")", r"\Bigr)")
    mean = [opened, *_product(before.factors, before.formula), _COMMA, _situation(step.position)]
    yield Row([*[_OVER_NORM] * (not _is_plain(before)), *mean, closed], is_equation=True)
    hidden = [Row(["with ", var(name), _DRAWN, dist], 2) for name, dist in _hidden(before).items()]
    yield from _few(hidden, "hidden values", 2)
    yield from _normaliser(before)


def _hidden_names(step: Step) -> dict[str, Term]:
    """An axiom numbers its action's hidden values from 1, and a regression adds the position."""
    own = [
        name for name in names_in(axiom.term for axiom in step.axioms) if isinstance(name, Hidden)
    ]
    return {
        name: var(Hidden(f"_Y{step.position + 1}{'' if name == '_1' else name}")) for name in own
    }


def _hidden(regression: Regression) -> dict[str, Term]:
    """In the order of their actions."""
    names = sorted(regression.hidden, key=lambda name: list(map(int, re.findall("[0-9]+", name))))
    return {name: regression.hidden[name] for name in names}


def _is_plain(regression: Regression) -> bool:
    return not regression.factors and regression.possible is TRUE


def _normaliser(regression: Regression) -> Iterator[Row]:
    if regression.possible is not TRUE:
        yield Row([_NORM, " has ", _OPEN, regression.possible, _CLOSE, " as its last factor"], 2)


def _use(axiom: Axiom, name: str | None, sign: Sign, bound: Mapping[str, Term]) -> Row:
    place = f"{os.path.basename(axiom.path)}:" if axiom.path else "line "
    source = f"{axiom.kind} ({place}{axiom.line}): " if axiom.line else f"{axiom.kind}: "
    subject: list[Part] = (
        [var(name), _DRAWN if is_distribution(axiom.term) else sign] if name else []
    )
    return Row([source, *subject, rewrite(substitute(axiom.term, bound), _without_two_signs)])


def _without_two_signs(term: Term) -> Term:
    """The axiom's `h - Z`, for `fwd(-2)`, reads better as `h + 2`."""
    last: Any = term.args[-1].value if term.op == "-" else None
    return term.args[0] + -term.args[1] if is_rational(last) and last < 0 else term


def _few(rows: Sequence[Row], what: str, depth: int = 1) -> list[Row]:
    return elided(rows, _MOST_LISTED, lambda count: Row([f"... {count} more {what} ..."], depth))


def _product(factors: Iterable[Term], formula: Term) -> list[Part]:
    listed: list[Part] = list(map(Bracketed, factors))
    shown = elided(listed, _MOST_LISTED, lambda count: f"... {count} more factors ...")
    return [*(p for factor in shown for p in (factor, BREAK, _TIMES)), _OPEN, formula, _CLOSE]


class _Start:
    """The last step: the sum or integral over the initial values that matter."""

    def __init__(self, regressor: Regressor, regression: Regression) -> None:
        self._regression, self._bound = regression, regressor.parameters
        axioms = regressor.rulebook.axioms
        self._weights = axioms.weights
        self.has_norm = bool(self._weights) or not _is_plain(regression)
        terms = [regression.formula, regression.possible, *regression.factors]
        terms += [*regression.hidden.values(), *(weight.term for weight in self._weights)]
        names = names_in(terms) - regression.hidden.keys() - axioms.parameters.keys()
        self._fluents = list(axioms.fluents(sorted(names)).values())

    def rows(self) -> Iterator[Row]:
        regression = self._regression
        yield Row(["Over the initial state"], 0)
        uses = [self._source(fluent) for fluent in self._fluents if not self._is_spread(fluent)]
        uses += [_use(weight, None, _EQUALS, self._bound) for weight in self._weights]
        yield from _few(uses, "axioms")
        dists = {fluent.name: self._dist(fluent) for fluent in self._fluents} | _hidden(regression)
        drawn = {name: dist for name, dist in dists.items() if not dist or is_distribution(dist)}
        factors = [*self._densities(drawn), *regression.factors]
        parts = [*_totals(drawn), BREAK, *_product(factors, regression.formula)]
        yield Row([*[_OVER_NORM] * self.has_norm, *parts], is_equation=True)
        yield from _normaliser(regression)

    def _is_spread(self, fluent: Fluent) -> bool:
        is_weighed = any(fluent.name in weight.term.names for weight in self._weights)
        return fluent.start is None and is_weighed

    def _source(self, fluent: Fluent) -> Row:
        if fluent.start is None:
            return Row([var(fluent.name), " has no prior, so its weight p is unknown"])
        return _use(fluent.start, fluent.name, _EQUALS, self._bound)

    def _dist(self, fluent: Fluent) -> Term | None:
        if fluent.start:
            return substitute(fluent.start.term, self._bound)
        return None if fluent.domain is None else spread_over(fluent.domain)

    def _densities(self, drawn: Mapping[str, Term | None]) -> Iterator[Term]:
        bare = [fluent for fluent in self._fluents if fluent.start is None]
        if unknown := [var(fluent.name) for fluent in bare if not self._is_spread(fluent)]:
            yield apply("p", *unknown)
        yield from (substitute(weight.term, self._bound) for weight in self._weights)
        for name in drawn:
            if (dist := drawn[name]) and all(name != fluent.name for fluent in bare):
                yield apply("pdf", dist, var(name))


def _totals(drawn: Mapping[str, Term | None]) -> Iterator[Part]:
    for kind, (words, sign) in _TOTALS.items():
        names = [name for name, dist in drawn.items() if _continuity(dist) == set(kind)]
        if shown := elided(names, 4, lambda _: "..."):
            subscript = ", ".join(map(name_latex, shown))
            yield from (
                BREAK,
                Sign(f"{words} over {', '.join(shown)} of ", f"{sign}_{{{subscript}}}"),
            )


def _continuity(dist: Term | None) -> set[bool]:
    """Whether each part of it is continuous. A width that might be 0 is not worth a mention."""
    if dist is None:
        return {False, True}
    if dist.op in FAMILIES:
        return {not FAMILIES[dist.op].is_discrete}
    return {branch.is_continuous for branch in branches(dist)}


def _value(regressor: Regressor, formula: str, actions: Sequence[str]) -> Iterator[Row]:
    try:
        _, parameters = open_question(regressor, actions, [formula])
    except NoPrior:
        yield from _range(regressor, formula, actions)
        return
    if parameters:
        patience = _PATIENCE_WITH_PARAMETERS if len(actions) <= MOST_STEPS else _PATIENCE
        closed = _exact(regressor, formula, actions, patience, _LONGEST_FORMULA)
        missing = Row(["This has no short closed form in its parameters."], 0)
        yield Row([closed], is_equation=True) if closed else missing
        return
    try:
        number = _number(regressor, formula, actions)
    except LimitExceeded as limit:
        check_deadline()
        yield Row([f"There is no number for this: {limit}"], 0)
        return
    is_short = len(actions) <= 50 and number.method != "sampling"
    closed = _exact(regressor, formula, actions, _PATIENCE, _LONGEST_VALUE) if is_short else None
    digits = _decimal(number, 4 if number.method == "sampling" else 9)
    within = f" (within {rounded_up(number.error, 1)}, by {number.method})"
    error = [within] * (number.error > _NEGLIGIBLE)
    if closed and closed != digits:
        yield Row([closed], is_equation=True)
    yield Row([digits, *error], is_equation=True)


def _number(regressor: Regressor, formula: str, actions: Sequence[str]) -> Belief:
    """The value of the sum or integral that was derived, unless it is too hard in that form.

    The usual route comes first, because only it can say at which action a belief is undefined.
    """
    usual = belief(regressor, formula, actions, None, Settings())
    with suppress(SitcalcError), deadline(_PATIENCE):
        derived = belief(regressor, formula, actions, None, Settings(method="regression"))
        if derived.error <= max(usual.error, _NEGLIGIBLE):
            return derived
    check_deadline()
    return usual


def _decimal(number: float, digits: int) -> Sign:
    text = f"{number:.{digits}g}"
    mantissa, _, exponent = text.partition("e")
    return Sign(text, rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else text)


def _exact(
    regressor: Regressor, formula: str, actions: Sequence[str], patience: float, longest: int
) -> Sign | None:
    with suppress(LimitExceeded), deadline(patience):
        value: Any = exact(regressor, formula, actions, None)
        is_short = all(abs(n.p) + n.q < 10**longest for n in value.atoms(sympy.Rational))
        if is_short and not value.has(sympy.Integral, sympy.Sum) and len(str(value)) <= longest:
            names = {symbol: name_latex(symbol.name) for symbol in value.free_symbols}
            return Sign(str(value), sympy.latex(value, symbol_names=names))
    check_deadline()
    return None


def _range(regressor: Regressor, formula: str, actions: Sequence[str]) -> list[Row]:
    from sitcalc.queries.bounds import bounds

    with suppress(SitcalcError):
        low, high = (_decimal(end, 7) for end in bounds(regressor, formula, actions, None))
        words: list[Part] = [low] if low == high else ["between ", low, " and ", high]
        return [Row([*words, ", for any p that the theory allows"], is_equation=True)]
    check_deadline()
    return [Row(["The value depends on p."], 0)]


def _legend(has_mean: bool, has_norm: bool) -> Iterator[Row]:
    yield Row([_OPEN, var("F"), _CLOSE, " is 1 where ", var("F"), " holds, and else 0."], 0)
    if has_mean:
        mean = Sign("E(X, Sk)", r"\mathrm{E}(X, S_k)")
        yield Row([mean, " is the mean of ", var("X"), " after ", var("k"), " actions."], 0)
    if has_norm:
        yield Row([_NORM, " is the same total with the query replaced by true."], 0)
