"""Any Dist as a flat list of branches, each a point mass or one law of a named family."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import chain

from sitcalc.memo import remembered
from sitcalc.steps.families import (
    FAMILIES,
    Family,
    at_most,
    equal,
    less,
    not_a_probability,
    on_any_turn,
)
from sitcalc.steps.ranges import decided
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, apply, const, fault

# A discrete law cut to at most this many values is summed term by term, which keeps it exact.
_LONGEST_SUM = 64

# Tuning: so few constants are looked up by `if`, and more by `case`.
_FEW_ROWS = 4

_COMBINATORS = frozenset(["bernoulli", "categorical", "mixture", "truncated"])


@dataclass(frozen=True)
class Law:
    """One member of a family, of positive width, cut to [`cut_low`, `cut_high`] if given."""

    family: Family
    parameters: tuple[Term, ...]
    cut_low: Term | None = None
    cut_high: Term | None = None

    @property
    def is_cut(self) -> bool:
        return self.cut_low is not None or self.cut_high is not None

    @remembered
    def support(self) -> tuple[Term | None, Term | None]:
        """The least and the greatest value; None where there is no end."""
        low, high = self.family.support(*self.parameters)
        cut_low, cut_high = self.cut_low, self.cut_high
        if self.family.is_discrete:
            cut_low = cut_low and apply("ceiling", cut_low)
            cut_high = cut_high and apply("floor", cut_high)
        return _tighter("max", low, cut_low), _tighter("min", high, cut_high)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.parameters, *filter(None, (self.cut_low, self.cut_high)))

    def covers(self, x: Term) -> Term:
        """The formula that `x` is a possible value."""
        low, high = self.support
        is_whole = apply("integer", x) if self.family.is_discrete else TRUE
        return is_whole & _ordered(low, x) & _ordered(x, high)

    def density(self, x: Term) -> Term:
        """The density, or the mass of a discrete law, at an `x` that it covers."""
        return self.family.density(x, *self.parameters) / self.kept

    def cdf(self, x: Term) -> Term:
        low, high = self.support
        x = apply("floor", x) if self.family.is_discrete else x
        inside = self._mass(low if self.cut_low else None, x) / self.kept
        return apply("if", _ordered(low, x), apply("if", _beyond(x, high), ONE, inside), ZERO)

    @remembered
    def kept(self) -> Term:
        """The share of the family's mass that the cut keeps."""
        low, high = self.support
        return self._mass(self.cut_low and low, self.cut_high and high)

    def within(self, low: Term | None, high: Term | None) -> tuple[Term, Law]:
        """The formula that something of it lies between these ends, and the law cut to them."""
        ends = _tighter("max", self.cut_low, low), _tighter("min", self.cut_high, high)
        inner = Law(self.family, self.parameters, *ends)
        first, last = inner.support
        return _ordered(first, last) if self.family.is_discrete else ~_beyond(first, last), inner

    def map(self, change: Callable[[Term], Term]) -> Law:
        cuts = (cut and change(cut) for cut in (self.cut_low, self.cut_high))
        return Law(self.family, tuple(map(change, self.parameters)), *cuts)

    def _mass(self, low: Term | None, high: Term | None) -> Term:
        """Of the uncut law on [low, high], from the nearer tail so that nothing cancels."""
        family, parameters = self.family, self.parameters
        floor = family.support(*parameters)[0]
        if family.is_discrete and high and (first := low or floor):
            count = (high - first).value
            if count is not None and not isinstance(count, str) and count < _LONGEST_SUM:
                points = (first + step for step in range(round(float(count)) + 1))
                return apply("+", *(family.density(x, *parameters) for x in points))
        below_high = family.below(high, *parameters) if high else ONE
        if low is None:
            return below_high
        edge = low - 1 if family.is_discrete else low
        upper = family.above(edge, *parameters) - (family.above(high, *parameters) if high else 0)
        lower = below_high - family.below(edge, *parameters)
        inner = apply("if", less(family.mean(*parameters), low), upper, lower) if high else upper
        return apply("if", _beyond(floor, low), below_high, inner)


@dataclass(frozen=True)
class Branch:
    """Where `when` holds, the value comes from `source` with probability `chance`, which may be 0.

    A `source` that is a term is a point mass. Neither it nor `chance` need have a value elsewhere.
    """

    when: Term
    chance: Term
    source: Law | Term

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.source, Law) and not self.source.family.is_discrete

    @property
    def terms(self) -> tuple[Term, ...]:
        source = self.source
        return (self.when, self.chance, *(source.terms if isinstance(source, Law) else [source]))

    def map(self, change: Callable[[Term], Term]) -> Branch:
        source = self.source.map(change) if isinstance(self.source, Law) else change(self.source)
        return Branch(change(self.when), change(self.chance), source)

    def weight_at(self, x: Term) -> Term:
        """What this branch adds to the mass or the density of `x`."""
        return apply("+", *weights_at([self], x))


def is_distribution(term: Term) -> bool:
    """Whether `term` is random, as opposed to a plain expression."""
    if term.op == "if":
        return any(map(is_distribution, term.args[1:]))
    if term.op == "case":
        return any(map(is_distribution, (*term.args[2::2], term.args[-1])))
    return term.op in FAMILIES or term.op in _COMBINATORS


@lru_cache(maxsize=64)
def branches(dist: Term) -> tuple[Branch, ...]:
    return possible(_branches(dist))


def likelihood_branches(dist: Term, seen: Term) -> tuple[Branch, ...]:
    """The branches that weigh the value `seen`. An angle is the same on every turn."""

    def weighing(branch: Branch) -> Branch:
        law = branch.source
        if not isinstance(law, Law) or not law.family.is_circular or law.is_cut:
            return branch
        return replace(branch, source=Law(on_any_turn(law.family), (seen, *law.parameters)))

    return tuple(map(weighing, branches(dist)))


def possible(candidates: Iterable[Branch]) -> tuple[Branch, ...]:
    return tuple(b for b in candidates if b.when is not FALSE and b.chance is not ZERO)


def by_condition(choices: Iterable[Branch]) -> dict[Term, list[Branch]]:
    """A table of Dists has thousands of branches, and only a condition for each of its rows."""
    groups: dict[Term, list[Branch]] = {}
    for branch in choices:
        groups.setdefault(branch.when, []).append(branch)
    return groups


def weights_at(choices: Iterable[Branch], x: Term) -> list[Term]:
    """Terms that are not negative, and add up to what `choices` give the value `x`."""
    weights: list[Term] = []
    tables: dict[Term, dict[Term, Term]] = {}
    for when, group in by_condition(choices).items():
        if when.op == "=" and when.args[1].op == "const":
            tables.setdefault(when.args[0], {})[when.args[1]] = apply("+", *_inside(group, x))
        else:
            weights += [_where(when, weight) for weight in _inside(group, x)]
    weights += [_looked_up(key, rows) for key, rows in tables.items()]
    return [weight for weight in weights if weight is not ZERO]


def _inside(group: list[Branch], x: Term) -> list[Term]:
    listed: dict[Term, Term] = {}
    others = []
    for branch in group:
        source = branch.source
        if isinstance(source, Law):
            others.append(_where(source.covers(x), branch.chance * source.density(x)))
        elif source.op == "const":
            listed[source] = listed[source] + branch.chance if source in listed else branch.chance
        else:
            others.append(_where(equal(source, x), branch.chance))
    return [_looked_up(x, listed), *others]


def _looked_up(key: Term, rows: dict[Term, Term]) -> Term:
    if key.op == "const":
        return rows.get(key, ZERO)
    kept = [(match, weight) for match, weight in rows.items() if weight is not ZERO]
    if len(kept) > _FEW_ROWS:
        return apply("case", key, *chain.from_iterable(kept), ZERO)
    return reduce(lambda rest, row: apply("if", equal(key, row[0]), row[1], rest), kept, ZERO)


def mass_at(choices: Iterable[Branch], x: Term) -> Term:
    return apply("+", *weights_at((b for b in choices if not b.is_continuous), x))


def density_at(choices: Iterable[Branch], x: Term) -> Term:
    return apply("+", *weights_at((b for b in choices if b.is_continuous), x))


def pdf(dist: Term, x: Term) -> Term:
    """Mass outweighs density: where `x` has mass, that is the answer."""
    choices = likelihood_branches(dist, x)
    mass, density = mass_at(choices, x), density_at(choices, x)
    return mass if density is ZERO else apply("if", less(ZERO, mass), mass, density)


def cdf(dist: Term, x: Term) -> Term:
    def share(source: Law | Term) -> Term:
        return source.cdf(x) if isinstance(source, Law) else _where(at_most(source, x), ONE)

    return apply("+", *(_where(b.when, b.chance * share(b.source)) for b in branches(dist)))


def objections(dist: Term) -> dict[Term, Term]:
    """Each `fault` that this one node of a Dist can have, with the formula under which it has."""
    op, args = dist.op, dist.args
    if op in FAMILIES:
        message = f"{op}({', '.join(['{}'] * len(args))}) needs {FAMILIES[op].demand}"
        return {fault(message, *args): FAMILIES[op].invalid(*args)}
    if op == "bernoulli":
        return {fault("bernoulli({}) needs a probability", *args): not_a_probability(*args)}
    if op in ("categorical", "mixture"):
        negative = apply("or", *(less(weight, ZERO) for weight in args[::2]))
        return {
            fault(f"a weight of `{op}` is negative"): negative,
            fault(f"all the weights of `{op}` are 0"): at_most(apply("+", *args[::2]), ZERO),
        }
    if op == "truncated":
        left = apply("or", *(b.when & less(ZERO, b.chance) for b in _cut(*args)))
        return {fault("`truncated` leaves nothing of its distribution"): ~left}
    return {}


def _branches(dist: Term, when: Term = TRUE, chance: Term = ONE) -> list[Branch]:
    """The branches of `dist`, which is itself reached with this `chance` where `when` holds."""
    op, args = dist.op, dist.args
    if not is_distribution(dist):
        return [Branch(when, chance, dist)]
    if op == "if":
        then = _branches(args[1], when & args[0], chance)
        return then + _branches(args[2], when & ~args[0], chance)
    if op == "case":
        key, matches = args[0], args[1:-1:2]
        rows = zip(matches, args[2::2], strict=False)
        listed = [
            b for match, row in rows for b in _branches(row, when & equal(key, match), chance)
        ]
        return listed + _branches(args[-1], when & ~apply("in", key, *matches), chance)
    if op in ("categorical", "mixture"):
        total = apply("+", *args[::2])
        shares = args[::2] if total is ONE else [weight / total for weight in args[::2]]
        parts = zip(shares, args[1::2], strict=True)
        return [b for share, part in parts for b in _branches(part, when, _times(chance, share))]
    return [Branch(when & b.when, _times(chance, b.chance), b.source) for b in _own_branches(dist)]


def _own_branches(dist: Term) -> list[Branch]:
    op, args = dist.op, dist.args
    if op == "bernoulli":
        return [Branch(TRUE, args[0], TRUE), Branch(TRUE, 1 - args[0], FALSE)]
    if op == "truncated":
        return _renormalised(_cut(*args))
    family = FAMILIES[op]
    collapsed = decided(family.collapsed(*args))
    spread = Branch(~collapsed, ONE, Law(family, args))
    return [spread] if collapsed is FALSE else [Branch(collapsed, ONE, family.mean(*args)), spread]


def _times(chance: Term, share: Term) -> Term:
    return share if chance is ONE else chance * share


def _cut(dist: Term, low_end: Term, high_end: Term) -> list[Branch]:
    """The branches of `dist` within the two ends, with their chances as they were."""
    low, high = (None if _is_infinite(end) else end for end in (low_end, high_end))
    is_point = decided(equal(low, high)) if low and high else FALSE
    cut = []
    for branch in branches(dist):
        law = branch.source
        if not isinstance(law, Law):
            cut.append(
                Branch(branch.when & _ordered(low, law) & _ordered(law, high), branch.chance, law)
            )
            continue
        is_left, inner = law.within(low, high)
        cut.append(Branch(branch.when & is_left, branch.chance / law.kept, inner))
    if low and is_point is not FALSE:
        # A density cut to one point leaves that point, unless a mass there outweighs it.
        has_mass = apply("or", *(b.when for b in cut))
        covered = less(ZERO, density_at(branches(dist), low))
        cut.append(Branch(is_point & ~has_mass & covered, ONE, low))
    return list(possible(cut))


def _renormalised(cut: list[Branch]) -> list[Branch]:
    if all(b.chance is ONE for b in cut) and _exclusive(cut):
        return cut
    shares = [b.chance * (b.source.kept if isinstance(b.source, Law) else ONE) for b in cut]
    total = apply("+", *(_where(b.when, share) for b, share in zip(cut, shares, strict=True)))
    return [Branch(b.when, share / total, b.source) for b, share in zip(cut, shares, strict=True)]


def _exclusive(cut: list[Branch]) -> bool:
    return all(a.when & b.when is FALSE for i, a in enumerate(cut) for b in cut[:i])


def _is_infinite(end: Term) -> bool:
    return end.op == "inf" or (end.op == "neg" and end.args[0].op == "inf")


def _where(condition: Term, weight: Term) -> Term:
    return apply("if", condition, weight, const(0))


def _ordered(low: Term | None, high: Term | None) -> Term:
    return at_most(low, high) if low and high else TRUE


def _beyond(x: Term | None, end: Term | None) -> Term:
    return at_most(end, x) if x and end else FALSE


def _tighter(op: str, a: Term | None, b: Term | None) -> Term | None:
    return apply(op, a, b) if a and b else a or b
