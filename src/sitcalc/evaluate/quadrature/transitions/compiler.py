"""The paths of a step, for components that have exact values and at most one density.

A test on that real is answered by cutting it. A test that has a noise gets both answers, and is
kept as a bound until the noise has been added. A noise that nothing needs but such bounds is summed
out by its cdf.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from sitcalc import terms
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.cases import Sides, with_noise
from sitcalc.evaluate.forms import solutions
from sitcalc.evaluate.quadrature.densities.noise import standard_form
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN, X, line
from sitcalc.evaluate.quadrature.paths import JUMPS, Asking, Ending, Path, PathCompiler
from sitcalc.evaluate.quadrature.transitions.stages import (
    Bound,
    Head,
    Noise,
    Rest,
    Restriction,
    Stage,
    TwoReals,
    staged,
)
from sitcalc.evaluate.resolving import STAIRS
from sitcalc.memo import kept_on_first
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import ALL_REALS, at_most, less
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Assign, Draw, Drop, Operation
from sitcalc.steps.step import Step
from sitcalc.terms import (
    FORMULAS,
    ONE,
    TRUE,
    ZERO,
    Term,
    apply,
    names_in,
    postorder,
    rebuild,
    substitute,
    var,
)
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Fault

# The exact value of X once it has been read exactly.
ROOT = Auxiliary("root")

_UNROUNDED = Auxiliary("unrounded")
_BREAKS = FORMULAS | JUMPS | {"min", "max", "abs", "case", "call"}


class Start(NamedTuple):
    """The fluent that X stands for, if any, and the exact variables."""

    real: str | None
    names: tuple[str, ...]


@dataclass(frozen=True)
class Floor:
    """Which variable holds the floor of `term`, whose `noises` have these laws?

    Of countless values, those near the belief stand for all. That loses no world if it `repeats`.
    """

    term: Term
    noises: tuple[tuple[str, Law], ...]
    repeats: bool


@dataclass(frozen=True)
class Roots:
    """Where is this term of X equal to 0? The answer is in `ROOT`."""

    term: Term


class Transition(NamedTuple):
    """A path that ends in no `stage` is lost, or cannot be followed."""

    end: Ending
    stage: Stage | None = None


class _Sides(Asking):
    def __init__(self, case: Path, compiler: PanelCompiler) -> None:
        super().__init__(case, compiler._ask)
        self._case, self._compiler = case, compiler

    def decide(self, test: Term) -> Term:
        if test.op == "floor" and self._case.is_real(test):
            return self._compiler.floor(test.args[0], self._case)
        return super().decide(test)

    def _resolved(self, term: Term) -> Term:
        smooth = super()._resolved(term)
        read = (value for source, value in self._case.equalities[-1:] if source is smooth)
        return next(read, smooth) if self._case.is_real(smooth) else smooth

    def unbroken(self, term: Term) -> Term:
        """As `resolved`, but a sum keeps its form, and floats may compute what is exact."""
        if term.op == "if":
            return self.unbroken(term.args[1 if self.holds(term.args[0]) else 2])
        if term.op in JUMPS and not self._case.is_real(term):
            return super().decide(term)
        if term.op in _BREAKS and not (term.op == "abs" and not self._case.is_real(term)):
            return self.resolved(term)
        return rebuild(term, [*map(self.unbroken, term.args)]) if term.names else term


class PanelCompiler(PathCompiler):
    def floor(self, term: Term, case: Path) -> Term:
        noises = tuple(noise for noise in case.noises if noise[0] in term.names)
        for question, whole in self._answers.items():
            if isinstance(question, Floor) and question.term is term:
                return whole
        return self._answers(Floor(term, noises, self._repeats(term.names & case.reals)))

    def _repeats(self, reals: frozenset[str]) -> bool:
        """Whether the rest of the step needs these reals only through one `mod`."""
        values, needed = dict(self._case.values), list[Term]()
        for operation in self._operations[self._place :]:
            own = operation.map(partial(substitute, bindings=values))
            needed += own.terms
            if isinstance(own, Assign):
                values |= own.values
            elif isinstance(own, Draw | Drop):
                values |= dict.fromkeys(own.names if isinstance(own, Drop) else own.writes, ZERO)
        nodes = postorder([*needed, *values.values()], lambda node: node.op != "mod")
        found = [n for n in nodes if n.op in ("mod", "var") and not reals.isdisjoint(n.names)]
        return [node.op for node in found] == ["mod"]

    def _first_case(self) -> Path:
        real, names = self._start
        values = {name: var(name) for name in names if name != ORIGIN}
        return Path(values | ({real: var(X)} if real else {}), frozenset([X] if real else []))

    def _sides(self, case: Path) -> _Sides:
        return _Sides(case, self)

    def _log_of(self, weights: Sequence[Term], sides: Sides) -> Term:
        assert isinstance(sides, _Sides)
        logs = [logarithm(part) for part in map(sides.unbroken, weights) if part is not ZERO]
        return apply("logaddexp", *logs) if len(logs) > 1 else next(iter(logs), logarithm(ZERO))

    def _noisy(self, case: Path, law: Law, sides: Sides) -> Iterator[tuple[Path, Term]]:
        if law.family.is_discrete:
            yield from super()._noisy(case, law, sides)
            return
        shift, scale, standard = standard_form(law)
        if any(map(case.is_real, (standard := standard.map(sides.resolved)).parameters)):
            raise Unsuited("a shape parameter of a distribution depends on a real value")
        case, noise = with_noise(case, standard)
        value, sides = sides.resolved(shift) + sides.resolved(scale) * noise, self._sides(case)
        cuts = (law.cut_low, value), (value, law.cut_high)
        if all(sides.holds(at_most(low, high)) for low, high in cuts if low and high):
            log = self._log_of([law.kept], sides) if law.is_cut else ZERO
            yield self._times_log(case, -log), value

    def _constrained(self, case: Path, source: Term, value: Term) -> Iterator[Path]:
        """A noise is solved for, and its density taken there. Else that of X is."""
        gap, sides = source - value, self._sides(case)
        laws = {name: law for name, law in case.noises if name in gap.names}
        name = next((name for name in laws if solutions(gap, name) is not None), X)
        if name == X and laws:
            raise Unsuited("an exact reading cannot be solved for a real value")
        # Where the width of the noise varies, their product is solved for, so that it cancels.
        uses = [node for node in postorder([gap]) if var(name) in node.args]
        is_product = len(uses) == 1 and uses[0].op == "*" and line(uses[0], name) and laws
        unknown = uses[0] if is_product else var(name)
        inner = terms.replace(gap, {unknown: var(name)})
        roots = solutions(inner, name) if laws else [(self._answers(Roots(gap)), TRUE)]
        for root, condition in self._chosen("root", roots or []):
            if root is None or not sides.holds(condition):
                return
            point = sides.resolved(root / derivative(unknown, name))
            if laws and not sides.holds(laws[name].covers(point)):
                return
            known = {source: value, var(name): point, unknown: sides.resolved(root)}
            solved = partial(terms.replace, replacements=known)
            logs = [solved(factor.log) for factor in case.likelihoods]
            values = {own: sides.resolved(solved(term)) for own, term in case.values.items()}
            # The rest of the step may use the source again, where the noise would not cancel.
            again = sides.resolved(terms.replace(source, {var(name): point, unknown: root}))
            equalities = (*case.equalities, *reversed(known.items()), (again, value))
            case = replace(
                case,
                values=values,
                reals=case.reals - {name},
                likelihoods=(),
                equalities=equalities,
            )
            height = laws[name].density(point) if laws else ONE
            stretch = apply("abs", solved(derivative(gap, name)))
            for log in (*logs, self._log_of([height / stretch], self._sides(case))):
                case = self._times_log(case, log)
            tests = (test for _, test in self._bounds(case) if name in test.names)
            if all(self._sides(case).holds(_solved(test, case)) for test in tests):
                yield case

    def _compiled(self, end: Ending) -> Transition:
        if end.fate == "lost":
            return Transition(end)
        try:
            stage = self._staged(end)
        except (Unsuited, Fault) as refusal:
            return Transition(end._replace(fate="refused", reason=str(refusal)))
        return Transition(end if stage else Ending("lost", end.case), stage)

    def _staged(self, end: Ending) -> Stage | None:
        """A path that stops is followed too, since only that shows whether it has any worlds."""
        case, stop = end.case, None if end.fate == "through" else end
        read = {real.label for real, _ in case.equalities if real.op == "var"}
        bounds = tuple(own for own, test in self._bounds(case) if test.names.isdisjoint(read))
        noises = {name: Noise(law) for name, law in case.noises if name in case.reals}
        values = {n: term for n, term in case.values.items() if not (stop and case.is_real(term))}
        rest: Rest | None = Rest(noises, bounds, values, tuple(f.log for f in case.likelihoods))
        while rest:
            exact = [log for log in rest.logs if not case.is_real(log)]
            log_weight = apply("+", case.log_weight, *exact)
            head = Head(Restriction(), (), None, log_weight, case.log_chance, case.order)
            try:
                logs = tuple(log for log in rest.logs if log not in exact)
                return staged(rest._replace(logs=logs), head, stop, self.holds)
            except TwoReals:
                rest = self._summed_out(rest, self._sides(case))
        return None

    def _bounds(self, case: Path) -> Iterator[tuple[Bound, Term]]:
        """The answers that have a noise, each also as a formula."""
        noises = {name for name, _ in case.noises}
        for question, answer in self._answers.items():
            if isinstance(question, Floor) and question.noises:
                term = question.term
                yield (
                    Bound(term, answer, answer + 1),
                    at_most(answer, term) & less(term, answer + 1),
                )
            elif isinstance(question, Term) and question.op != "=" and noises & question.names:
                if answer == "true":
                    yield Bound(question.args[0], None, ZERO), question
                else:
                    yield Bound(question.args[0], ZERO, None), ~question

    def _summed_out(self, rest: Rest, sides: Sides) -> Rest | None:
        """With the chance that some noise keeps its bounds in place of those, if there is any."""
        needed = names_in([*rest.values.values(), *rest.logs])
        for name, (law, *_) in rest.noises.items():
            own = {b: line(b.term, name) for b in rest.bounds if name in b.term.names}
            if name in needed or law.family is ALL_REALS or not all(own.values()):
                continue
            ends: list[list[Term]] = [[], []]
            for bound, (offset, slope) in ((b, s) for b, s in own.items() if s):
                falls = sides.holds(less(slope, ZERO))
                for side, end in enumerate(bound[1:]):
                    ends[side != falls] += [(end - offset) / slope] if end else []
            law = Law(
                law.family, law.parameters, _extreme("max", ends[0]), _extreme("min", ends[1])
            )
            low, high = law.support
            if low and high and not sides.holds(less(low, high)):
                return None
            log = self._log_of([law.kept if law.is_cut else ONE], sides)
            bounds = tuple(bound for bound in rest.bounds if bound not in own)
            return rest.without(name)._replace(bounds=bounds, logs=(*rest.logs, log))
        raise TwoReals


@kept_on_first
def sections(step: Step, reals: frozenset[str]) -> list[Step]:
    """The step in two, if a noisy value is rounded and is all that is left of some `reals`.

    Then the components are added up first, and only their sum is cut at each stair.
    """
    operations = step.operations
    draws = (own for own in operations if isinstance(own, Draw))
    noises = {draw.name for draw in draws if any(law.is_continuous for law in draw.branches)}
    for place, operation in enumerate(operations):
        given = operation.terms if isinstance(operation, Assign) else ()
        for node in postorder(given, lambda node: node.op not in FORMULAS | {"if", "case"}):
            term = node.args[0] if node.op in STAIRS else ZERO
            if not (own := term.names & noises) or not all(line(term, name) for name in own):
                continue
            rounding = operation.map(partial(terms.replace, replacements={term: var(_UNROUNDED)}))
            later = rounding, *operations[place + 1 :], Drop(frozenset([_UNROUNDED]))
            spent = term.names - needed_by(later, term.names)
            if term.names & (noises | reals) <= spent:
                moved = Assign({_UNROUNDED: term}, axiom=operation.axiom), Drop(spent)
                return [Step((*operations[:place], *moved)), Step(later)]
    return [step]


def needed_by(operations: Sequence[Operation], kept: frozenset[str]) -> frozenset[str]:
    """The variables whose values they read, or leave as they are among the `kept` ones."""
    for operation in reversed(operations):
        gone = operation.names if isinstance(operation, Drop) else operation.writes
        kept = kept.difference(gone) | operation.reads
    return kept


def _solved(term: Term, case: Path) -> Term:
    """With what the exact readings have shown."""
    for real, root in case.equalities:
        term = terms.replace(term, {real: root})
    return term


def _extreme(op: str, ends: list[Term]) -> Term | None:
    return apply(op, *ends) if len(ends) > 1 else next(iter(ends), None)
