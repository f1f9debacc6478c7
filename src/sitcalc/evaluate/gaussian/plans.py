"""From the operations of a step to moves.

A step is traced for one row at one position, and the tests that it took are noted. Any row that
answers those tests alike gets the same plan, so the operations are read only a few times.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.choices import Choices, Oracle, Test
from sitcalc.evaluate.gaussian.forms import varies
from sitcalc.evaluate.gaussian.moves import Layout, Move
from sitcalc.evaluate.gaussian.paths import Path
from sitcalc.evaluate.gaussian.rivals import Switches
from sitcalc.evaluate.gaussian.weights import bells
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.families import ALL_REALS, FAMILIES, equal, less
from sitcalc.steps.operations import (
    Assign,
    Draw,
    Drop,
    Forbid,
    Observe,
    Operation,
    Require,
    Weigh,
)
from sitcalc.steps.step import Step
from sitcalc.terms import FALSE, FORMULAS, ONE, TRUE, ZERO, Term, apply, const, substitute

MOST_ROWS = 1024
NORMAL = FAMILIES["normal"]

_MOST_PLANS = 4096
_ROOT_TAU = apply("sqrt", 2 * apply("pi"))


@dataclass(eq=False)
class Plan:
    """A move for each outcome. If there is none, `last` took the weight.

    `violation` has a `Forbid` that holds, with the exact variables at that point. A plan that
    `needs_all_worlds` takes a set of measure zero for empty, which worlds at a clamp may belie.
    """

    moves: list[Move] = field(default_factory=list)
    last: Operation | None = None
    violation: tuple[Forbid, dict[str, Term]] | None = None
    needs_all_worlds: bool = False


def plan_for(step: Step, layout: Layout, answer: Oracle) -> Plan:
    known: dict[tuple[Any, ...], Test | Plan | str] = step.compiled.setdefault(Plan, {})
    key: tuple[Any, ...] = (layout,)
    while (found := known.get(key)) is not None and not isinstance(found, Plan | str):
        key = (*key, answer(found))
    if found is None:
        if len(known) > _MOST_PLANS:
            known.clear()
        found = _traced(step, layout, answer, known)
    if isinstance(found, str):
        raise Unsuited(found)
    return found


def _traced(
    step: Step, layout: Layout, answer: Oracle, known: dict[tuple[Any, ...], Test | Plan | str]
) -> Plan | str:
    answers: dict[Test, Any] = {}

    def ask(test: Test) -> Any:
        if isinstance(test, Term) and test.value is not None:
            return test.value
        if test not in answers:
            known[(layout, *answers.values())] = test
            answers[test] = answer(test)
        return answers[test]

    result: Plan | str
    try:
        result = _Tracer(ask).plan(step, layout)
    except Unsuited as refusal:
        result = str(refusal)
    known[(layout, *answers.values())] = result
    return result


def _is_normal(source: Law | Term) -> bool:
    return isinstance(source, Law) and source.family is NORMAL and not source.is_cut


class _Tracer:
    """With `use_guards`, laws and weights are chosen by where nearly all the weight is."""

    def __init__(self, ask: Oracle, use_guards: bool = False) -> None:
        self.ask, self.use_guards = ask, use_guards
        self.result = Plan()

    def plan(self, step: Step, layout: Layout) -> Plan:
        paths = [Path.start(layout)]
        for operation in step.operations:
            paths = [new for path in paths for new in self._carry_out(path, operation)]
            if len(paths) > MOST_ROWS:
                raise Unsuited("there are too many modes")
            if not paths or self.result.violation:
                self.result.last = operation
                return self.result
        self.result.moves = [path.move(layout, self._holds) for path in paths]
        return self.result

    def _carry_out(self, path: Path, operation: Operation) -> Iterator[Path]:
        match operation.map(lambda term: substitute(term, path.values)):
            case Assign(values=values):
                yield self._assigned(path, values)
            case Drop(names=names):
                yield path.without(names)
            case Draw() as draw if all(_is_normal(branch.source) for branch in draw.branches):
                yield from self._draw_switched(path, draw)
            case Draw() as draw:
                yield from self._draws(path, draw)
            case Observe() | Weigh() as weighing:
                yield from self._switched(path, weighing, operation)
            case Require(formula=formula):
                yield from self._require(path, formula)
            case Forbid(formula=formula) if isinstance(operation, Forbid):
                self._forbid(path, formula, operation)
                yield path

    def _switched(self, path: Path, weighing: Observe | Weigh, source: Operation) -> Iterator[Path]:
        def outcomes(tracer: _Tracer) -> list[Path]:
            if isinstance(weighing, Weigh):
                return list(tracer._weigh(path, weighing.weight))
            branches = tracer._active(path, weighing.branches)
            return list(tracer._observe(path, weighing.value, branches, source))

        switches = Switches(self.ask)
        likely = outcomes(tracer := _Tracer(switches.ask, use_guards=True))
        is_lost = bool(switches.sides) and not likely
        self.result.needs_all_worlds |= (
            tracer.result.needs_all_worlds or switches.has_tie or is_lost
        )
        if switches.sides:
            yield from switches.rivalled(path, likely, lambda ask: outcomes(_Tracer(ask, True)))
        else:
            yield from likely

    def _settled(self, path: Path, term: Term) -> Term:
        return Choices(path, self.ask, self.use_guards).settled(substitute(term, path.solved))

    def _exact(self, path: Path, term: Term) -> Term:
        term = self._settled(path, term)
        if not path.is_exact(term):
            raise Unsuited("a chance or a deviation depends on a real value")
        return term

    def _holds(self, formula: Term) -> bool:
        return const(self.ask(formula)) is TRUE

    def _assigned(self, path: Path, values: Mapping[str, Term]) -> Path:
        plain = {name: self._settled(path, term) for name, term in values.items()}
        likely = {name: self._straightened(path, term) for name, term in plain.items()}
        is_bent = any(likely[name] is not term for name, term in plain.items())
        return replace(path.assigned(likely), is_bent=path.is_bent or is_bent)

    def _straightened(self, path: Path, term: Term) -> Term:
        """Guards may choose among real values only: the exact ones hold in the cut worlds too."""
        if term.op in FORMULAS or path.form(term) is not None:
            return term
        likely = Choices(path, self.ask, use_guards=True).settled(term)
        form = path.form(likely)
        return likely if form is not None and varies(form) else term

    def _active(self, path: Path, branches: tuple[Branch, ...]) -> list[Branch]:
        active = []
        for branch in branches:
            if self._holds(self._exact(path, branch.when)):
                chance = self._exact(path, branch.chance)
                if self._holds(less(ZERO, chance)):
                    active.append(Branch(TRUE, chance, branch.source))
        return active

    def _draws(self, path: Path, draw: Draw) -> Iterator[Path]:
        for branch in self._active(path, draw.branches):
            yield from self._draw(path.times(branch.chance), draw.name, branch.source)

    def _draw_switched(self, path: Path, draw: Draw) -> list[Path]:
        """Guards may choose among normal laws, as they may among real values."""
        switches = Switches(self.ask)
        paths = list(_Tracer(switches.ask, use_guards=True)._draws(path, draw))
        self.result.needs_all_worlds |= switches.has_tie
        return [replace(new, is_bent=True) for new in paths] if switches.sides else paths

    def _draw(self, path: Path, name: str, source: Law | Term) -> Iterator[Path]:
        if isinstance(source, Term):
            yield self._assigned(path, {name: source})
        elif source.family is NORMAL:
            mean, deviation = source.parameters
            path, noise = path.with_noise(self._exact(path, deviation))
            path = self._assigned(path, {name: mean})
            value = path.values[name] + noise
            if source.is_cut and self._likely(path, source.covers(value)) is not TRUE:
                raise Unsuited("a normal law is cut where it has weight")
            yield path.assigned({name: value})
        elif source.family is ALL_REALS and not source.is_cut:
            path, noise = path.with_noise(ONE)
            yield replace(path, even=path.even | noise.names).assigned({name: noise})
        else:
            law = source.map(lambda term: self._exact(path, term))
            for value in self._outcomes(law):
                yield path.times(law.density(value)).assigned({name: value})

    def _outcomes(self, law: Law) -> list[Term]:
        low, high = law.support
        if not (law.family.is_discrete and low and high):
            raise Unsuited(f"`{law.family.name}` is neither normal nor finite")
        count = int(self.ask(high - low)) + 1
        if count > MOST_ROWS:
            raise Unsuited("there are too many modes")
        return [low + step for step in range(count)]

    def _observe(
        self, path: Path, value: Term, branches: list[Branch], operation: Operation
    ) -> Iterator[Path]:
        masses, densities = [], []
        for branch in branches:
            source, weighed = branch.source, path.times(branch.chance)
            if isinstance(source, Law) and _is_normal(source):
                deviation = self._exact(path, source.parameters[1])
                weighed = weighed.times(1 / (deviation * _ROOT_TAU), densities=1)
                densities.append(self._read(weighed, (source.parameters[0] - value) / deviation))
                continue
            if isinstance(source, Term):
                source = self._settled(path, source)
                if not path.is_exact(source):
                    densities += self._read_exactly(weighed, source - value, operation)
                elif self._holds(equal(source, value)):
                    masses.append(weighed)
                continue
            weight = self._exact(path, branch.weight_at(value))
            if self._holds(less(ZERO, weight)):
                found = densities if branch.is_continuous else masses
                found.append(path.times(weight, densities=int(branch.is_continuous)))
        # An exact reading of a real value may still turn out to be a mass.
        yield from masses
        yield from (new for new in densities if not masses or len(new.exact) > len(path.exact))

    def _read_exactly(self, path: Path, gap: Term, operation: Operation) -> list[Path]:
        self.result.needs_all_worlds = True
        if not path.even.isdisjoint(path.linear(gap)):
            raise Unsuited("an even spread has no normal weight")
        return [replace(path, exact=(*path.exact, (gap, operation)))]

    def _read(self, path: Path, misfit: Term) -> Path:
        """Weigh by exp(-misfit^2 / 2). To a value that was spread evenly, that gives a law."""
        misfit = self._settled(path, misfit)
        form = path.linear(misfit)
        for name in sorted(path.even.intersection(form)):
            if not self._holds(equal(form[name], ZERO)):
                path, noise = path.times(_ROOT_TAU / apply("abs", form[name])).with_noise(ONE)
                return path.solving(name, (noise - substitute(misfit, {name: ZERO})) / form[name])
        return replace(path, readings=(*path.readings, misfit))

    def _weigh(self, path: Path, weight: Term) -> Iterator[Path]:
        """A sum of products of bell curves and exact weights."""
        weight = self._settled(path, weight)
        op, args = weight.op, weight.args
        if path.is_exact(weight):
            if self._holds(less(weight, ZERO)):
                raise Unsuited("a part of a weight is negative")
            if self._holds(less(ZERO, weight)):
                yield path.times(weight)
        elif op == "+":
            for part in args:
                yield from self._weigh(path, part)
        elif op in ("*", "/"):
            first, rest = (
                args[0],
                apply("*", *args[1:]) if op == "*" else 1 / self._exact(path, args[1]),
            )
            for weighed in self._weigh(path, first):
                yield from self._weigh(weighed, rest)
        elif op == "exp":
            misfits, rest = bells(args[0], path, self._holds)
            yield reduce(self._read, misfits, path.times(apply("exp", rest)))
        else:
            raise Unsuited("a weight is not a normal density")

    def _likely(self, path: Path, formula: Term) -> Term:
        verdict = Choices(path, self.ask, use_guards=True).decided(formula)
        if verdict is not TRUE and verdict is not FALSE:
            raise Unsuited("a condition cuts the Gaussian where it has weight")
        return verdict

    def _require(self, path: Path, formula: Term) -> Iterator[Path]:
        formula = Choices(path, self.ask, use_guards=False).decided(formula)
        if self._likely(path, formula) is TRUE:
            yield path
        elif formula is not FALSE:
            self.result.needs_all_worlds = True

    def _forbid(self, path: Path, formula: Term, operation: Forbid) -> None:
        formula = Choices(path, self.ask, use_guards=False).decided(formula)
        if self._likely(path, formula) is TRUE:
            if path.exact:
                raise Unsuited("it is open whether the worlds at fault have weight")
            known = {name: term for name, term in path.values.items() if path.is_exact(term)}
            self.result.violation = operation, known
