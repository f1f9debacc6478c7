"""The reals of one path, eliminated in such an order that there is only ever one to tabulate.

A stage restricts the density of X, and either ends the step or adds a noise to it:

    X' = drift(X) + spread(X) * noise

That is possible where all that is left of the path needs X and the noise only through this mix.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from functools import partial
from typing import NamedTuple

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import Linear, combined, linear
from sitcalc.evaluate.quadrature.densities.origins import X, line
from sitcalc.evaluate.quadrature.paths import Ending
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import equal
from sitcalc.terms import (
    ONE,
    ZERO,
    Term,
    apply,
    names_in,
    postorder,
    rebuild,
    replace,
    substitute,
    var,
)
from sitcalc.terms.names import Auxiliary, without_slots
from sitcalc.terms.values import is_rational

_MIX = var(Auxiliary("mix"))


class TwoReals(Unsuited):
    def __init__(self) -> None:
        super().__init__("two real values are needed at once, too many for a filter on a mesh")


class Bound(NamedTuple):
    """A real `term` lies between two exact ends. None is no end."""

    term: Term
    low: Term | None
    high: Term | None


class Restriction(NamedTuple):
    """A density is cut to `bounds`, and multiplied by the exponential of `log`."""

    bounds: tuple[Bound, ...] = ()
    log: Term = ZERO

    @property
    def terms(self) -> list[Term]:
        return [self.log, *(term for bound in self.bounds for term in bound if term)]


class Noise(NamedTuple):
    """One of a standard `law`, which is called X here. A smooth `bend` of it may take its place."""

    law: Law
    restriction: Restriction = Restriction()
    bend: Term | None = None

    @property
    def terms(self) -> list[Term]:
        return [*self.law.parameters, *self.restriction.terms, self.bend or ZERO]


class Mix(NamedTuple):
    noise: Noise
    drift: Term
    spread: Term


class Head(NamedTuple):
    """What paths do as one until their mix, if they have any. The noises `spent` are summed out."""

    restriction: Restriction
    spent: tuple[Noise, ...]
    mix: Mix | None = None
    log_weight: Term = ZERO
    log_chance: Term = ZERO
    order: int = 0

    @property
    def terms(self) -> list[Term]:
        noises = [*self.spent, *([self.mix.noise] if self.mix else [])]
        own = [*self.restriction.terms, self.log_weight, self.log_chance]
        return [*own, *(self.mix[1:] if self.mix else ()), *(t for n in noises for t in n.terms)]


class Stage(NamedTuple):
    """After a mix it goes `onward`. Else the variables take `values`, unless the path must `stop`.

    The head needs the exact variables `head_names`, and the whole needs `names`.
    """

    head: Head
    head_names: tuple[str, ...]
    names: tuple[str, ...]
    onward: Stage | None = None
    values: tuple[tuple[str, Term], ...] = ()
    stop: Ending | None = None


class Rest(NamedTuple):
    """What is left of a path. Its reals are X and `noises`."""

    noises: Mapping[str, Noise]
    bounds: tuple[Bound, ...]
    values: Mapping[str, Term]
    logs: tuple[Term, ...]

    @property
    def terms(self) -> list[Term]:
        return [*(bound.term for bound in self.bounds), *self.values.values(), *self.logs]

    @property
    def reals(self) -> frozenset[str]:
        return frozenset([X, *self.noises])

    def map(self, change: Callable[[Term], Term]) -> Rest:
        bounds = tuple(bound._replace(term=change(bound.term)) for bound in self.bounds)
        values = {name: change(term) for name, term in self.values.items()}
        return Rest(self.noises, bounds, values, tuple(map(change, self.logs)))

    def without(self, *noises: str) -> Rest:
        return self._replace(noises={n: own for n, own in self.noises.items() if n not in noises})


def staged(rest: Rest, head: Head, stop: Ending | None, holds: Callable[[Term], bool]) -> Stage:
    """`head` has the exact weight. `holds` decides an exact formula."""
    restriction, rest = _restricting(rest, X, Restriction())
    has_source = X in names_in(rest.terms)
    for name, noise in rest.noises.items():
        own, rest = _restricting(rest, name, noise.restriction, has_source)
        rest = rest._replace(noises={**rest.noises, name: noise._replace(restriction=own)})
    spent = {n: own for n, own in rest.noises.items() if n not in names_in(rest.terms)}
    rest, head = (
        rest.without(*spent),
        head._replace(restriction=restriction, spent=(*spent.values(),)),
    )
    onward, values = None, tuple(sorted(rest.values.items()))
    if rest.noises:
        mix, rest = _mixed(rest, holds) or _mixed(_bent(rest), holds) or _refuse()
        onward = staged(rest, Head(Restriction(), ()), stop, holds)
        head, values, stop = head._replace(mix=mix), (), None
    elif sum(X in term.names for _, term in values) > 1:
        raise TwoReals
    first = names_in(head.terms) - {X}
    names = first.union(onward.names if onward else names_in(rest.terms) - {X})
    return Stage(head, tuple(sorted(first)), tuple(sorted(names)), onward, values, stop)


def _refuse() -> tuple[Mix, Rest]:
    raise TwoReals


def _restricting(
    rest: Rest, name: str, earlier: Restriction, has_source: bool = True
) -> tuple[Restriction, Rest]:
    """Takes out the terms that have this real alone.

    With no source, a bound that depends on the world waits for the mix, unless a factor needs it.
    So an atom goes on as a density does, and the two are added before they are cut.
    """

    def is_own(term: Term) -> bool:
        return term.names & rest.reals == {name}

    bounds = [b for b in rest.bounds if is_own(b.term)]
    logs, as_x = list(filter(is_own, rest.logs)), {name: var(X)}
    if not (has_source or logs):
        bounds = [bound for bound in bounds if without_slots(bound.term.names) == {name}]
    own = Restriction(
        (*earlier.bounds, *(b._replace(term=substitute(b.term, as_x)) for b in bounds)),
        apply("+", earlier.log, *(substitute(log, as_x) for log in logs)),
    )
    others = tuple(b for b in rest.bounds if b not in bounds)
    return own, rest._replace(bounds=others, logs=tuple(t for t in rest.logs if t not in logs))


def _mixed(rest: Rest, holds: Callable[[Term], bool]) -> tuple[Mix, Rest] | None:
    for name, noise in rest.noises.items():
        mixer = _Mixer(name, rest.reals, holds)
        later = rest.map(mixer.rewritten)
        if names_in(later.terms).isdisjoint([name, X]) and (straight := line(mixer.term, name)):
            as_x = {_MIX.label: var(X)}
            return Mix(noise, *straight), later.without(name).map(
                partial(substitute, bindings=as_x)
            )
    return None


def _bent(rest: Rest) -> Rest:
    """A function of a noise alone, as in `h * exp(Y)`, becomes a noise of its own."""
    reals = rest.reals
    for name, noise in rest.noises.items():
        nodes = postorder(rest.terms, lambda node: len(node.names & reals) > 1)
        match [node for node in nodes if node.names & reals == {name}]:
            case [term] if not line(term, name) and not noise.bend:
                bent = noise._replace(bend=substitute(term, {name: var(X)}))
                rest = rest.map(partial(replace, replacements={term: var(name)}))
                rest = rest._replace(noises={**rest.noises, name: bent})
    return rest


class _Mixer:
    """Rewrites terms in one mix of a noise and X. The first sum that has the noise says which."""

    def __init__(self, noise: str, reals: Set[str], holds: Callable[[Term], bool]) -> None:
        self._noise, self._reals, self._holds = noise, reals, holds
        self._form: Linear = {}

    @property
    def term(self) -> Term:
        return combined(self._form)

    def rewritten(self, term: Term) -> Term:
        if self._noise not in term.names:
            return term
        form = linear(term, self._reals)
        own = {part: form.pop(part) for part in list(form) if self._is_mixed(part)}
        offset = form.pop(ONE, ZERO)
        if any(self._noise in part.names for part in own):
            self._form = self._form or _normalised(own | {ONE: ZERO if form else offset})
            if ratio := self._ratio(own):
                own, offset = {_MIX: ratio}, _simplified(offset - ratio * self._form[ONE])
        for part, scale in form.items():
            own[rebuild(part, [*map(self.rewritten, part.args)])] = scale
        return combined(own | {ONE: offset})

    def _is_mixed(self, part: Term) -> bool:
        reals = part.names & self._reals
        return bool(reals) and reals <= {self._noise, X} and line(part, self._noise) is not None

    def _ratio(self, own: Linear) -> Term | None:
        """Of these parts to those of the mix, if it is the same for all."""
        if own.keys() != self._form.keys() - {ONE}:
            return None
        pivot = min(own, key=lambda part: own[part].value is None)
        above, below = (linear(form[pivot], form[pivot].names) for form in (own, self._form))
        ratio = next((above[part] / c for part, c in below.items() if part in above), ZERO)
        if _simplified(own[pivot] - ratio * self._form[pivot]) is not ZERO:
            ratio = own[pivot] / self._form[pivot]
        gaps = (_simplified(own[p] - ratio * self._form[p]) for p in own if p is not pivot)
        return ratio if all(self._holds(equal(gap, ZERO)) for gap in gaps) else None


def _normalised(form: Linear) -> Linear:
    """With a slope of 1 in X or, for an atom, in its exact value. Then the two have one mix."""
    exact = linear(form[ONE], without_slots(form[ONE].names))
    slopes = [form.get(var(X), ZERO), *(c for part, c in exact.items() if part.op == "var")]
    unit = next((slope for slope in slopes if is_rational(slope.label) and slope.label), ONE)
    return {part: _simplified(scale / unit) for part, scale in form.items()}


def _simplified(term: Term) -> Term:
    return combined(linear(term, term.names))
