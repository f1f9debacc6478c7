"""What is left to do of a step, in worlds that have gone the same way so far."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from sitcalc import terms
from sitcalc.evaluate.quadrature.densities.noise import standard_forms
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN
from sitcalc.memo import remembered
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import at_most, equal, less
from sitcalc.steps.operations import (
    Assign,
    Change,
    Draw,
    Drop,
    Observe,
    Operation,
    Require,
    Weigh,
)
from sitcalc.terms import ONE, ZERO, Term, apply, substitute, var
from sitcalc.terms.names import Auxiliary


@dataclass(frozen=True, eq=False)
class Task:
    """One of these, for the operation at `place` in the step. The last task is always `finish`.

    require, forbid   a formula
    chance, weigh     the weight of a way that a draw may go, or of evidence
    density           the parts of a sum that is a density factor
    see               a value, and what is seen to equal it
    draw              the variable `name` takes a value by the standard or discrete `law`
    exact             terms; worlds where one varies continuously are left out
    let               the variable `name` stands for a term
    ways              lists of tasks, each of which a copy of the world goes through
    finish            the new values of `names`
    """

    kind: str
    place: int
    terms: tuple[Term, ...]
    names: tuple[str, ...] = ()
    law: Law | None = None
    ways: tuple[tuple[Task, ...], ...] = ()

    def map(self, change: Change) -> Task:
        ways = tuple(tuple(task.map(change) for task in way) for way in self.ways)
        law = self.law and self.law.map(change)
        return replace(self, terms=tuple(map(change, self.terms)), law=law, ways=ways)

    @property
    def all_terms(self) -> Iterator[Term]:
        yield from self.terms
        yield from self.law.terms if self.law else ()
        yield from (term for way in self.ways for task in way for term in task.all_terms)

    @property
    def key(self) -> Hashable:
        return self.kind, self.place, self.names, self.law, len(self.ways), *self.all_terms


@dataclass(frozen=True, eq=False)
class Program:
    """`reals` vary continuously, each on its own; the others are exact in each component.

    `laws` has those that are as they were drawn, or only cut. Each of `pending` is a term of two
    reals that must be positive. It waits until it is known what else needs the two.
    """

    tasks: tuple[Task, ...]
    reals: tuple[str, ...]
    laws: tuple[tuple[str, Law], ...] = ()
    pending: tuple[Term, ...] = ()

    @remembered
    def terms(self) -> list[Term]:
        return [*self.pending, *(term for task in self.tasks for term in task.all_terms)]

    @remembered
    def names(self) -> frozenset[str]:
        return frozenset[str]().union(*(term.names for term in self.terms))

    @property
    def key(self) -> Hashable:
        return self.reals, self.laws, self.pending, *(task.key for task in self.tasks)

    @property
    def noises(self) -> list[str]:
        """The reals that were drawn in this step, and not yet added to anything."""
        return [name for name in self.reals if is_noise(name)]

    def reals_in(self, term: Term) -> list[str]:
        return [name for name in self.reals if name in term.names]

    def map(self, change: Change) -> Program:
        tasks = tuple(task.map(change) for task in self.tasks)
        return replace(self, tasks=tasks, pending=tuple(map(change, self.pending)))

    def replacing(self, old: Term, new: Term) -> Program:
        return self.map(lambda term: terms.replace(term, {old: new}))

    def then(self, *tasks: Task) -> Program:
        """With these in place of the first task."""
        return replace(self, tasks=(*tasks, *self.tasks[1:]))

    def touching(self, name: str) -> Program:
        return replace(self, laws=tuple(entry for entry in self.laws if entry[0] != name))

    def knowing(self, name: str, low: Term | None, high: Term | None) -> Program:
        """With the law of `name`, if it has one, cut to these ends."""
        laws = tuple((n, cut_to(law, low, high) if n == name else law) for n, law in self.laws)
        return replace(self, laws=laws)

    def without(self, *names: str) -> Program:
        reals = tuple(name for name in self.reals if name not in names)
        return replace(self, reals=reals, laws=tuple(e for e in self.laws if e[0] in reals))

    def unused_name(self, role: str) -> str:
        return next(name for n in count() if (name := Auxiliary(role, n)) not in self.names)


def is_drawn(name: str) -> bool:
    """Whether it stands for a draw of the step, or for a mix or a whole part of those."""
    return isinstance(name, Auxiliary) and name.role in ("drawn", "noise", "mix", "whole")


def is_noise(name: str) -> bool:
    return isinstance(name, Auxiliary) and name.role == "noise"


def cut_to(law: Law, low: Term | None, high: Term | None) -> Law:
    low = apply("max", low, law.cut_low) if low and law.cut_low else low or law.cut_low
    high = apply("min", high, law.cut_high) if high and law.cut_high else high or law.cut_high
    return Law(law.family, law.parameters, low, high)


def program_of(operations: Iterable[Operation], held: Collection[str], real: str | None) -> Program:
    """Assignments are put into the terms that follow, so that only the last task changes values."""
    values = {name: var(name) for name in held if name != ORIGIN}
    if real and ORIGIN in held:
        values[real] += var(ORIGIN)
    tasks: list[Task] = []
    place = -1
    for place, given in enumerate(operations):
        operation = given.map(partial(substitute, bindings=values))
        if isinstance(operation, Assign):
            values |= operation.values
        elif isinstance(operation, Drop):
            values = {name: term for name, term in values.items() if name not in operation.names}
        elif isinstance(operation, Draw):
            values[operation.name] = var(Auxiliary("drawn", place))
            tasks.append(Task("ways", place, (), ways=tuple(_draws(operation, place))))
        elif isinstance(operation, Observe):
            tasks.append(Task("ways", place, (), ways=tuple(_sightings(operation, place))))
        elif isinstance(operation, Weigh):
            tasks.append(Task("weigh", place, (operation.weight,)))
        else:
            kind = "require" if isinstance(operation, Require) else "forbid"
            tasks.append(Task(kind, place, (operation.formula,)))
    return Program((*tasks, finish(values, place)), (real,) if real else ())


def finish(values: Mapping[str, Term], place: int = 0) -> Task:
    names = tuple(sorted(values))
    return Task("finish", place, tuple(values[name] for name in names), names)


def _draws(draw: Draw, place: int) -> Iterator[tuple[Task, ...]]:
    """In each way, a task `let` says which term the drawn value stands for."""
    name, standard = Auxiliary("drawn", place), Auxiliary("noise", place)
    for branch in draw.branches:
        law = branch.source
        start = Task("require", place, (branch.when,)), Task("chance", place, (branch.chance,))
        if not isinstance(law, Law):
            yield (*start, Task("let", place, (law,), (name,)))
        elif law.family.is_discrete:
            chance = Task("chance", place, (law.density(var(name)),))
            yield (*start, Task("draw", place, (), (name,), law), chance)
        else:
            for chance_of_form, shift, scale, form in standard_forms(law):
                value = shift + scale * var(standard)
                cuts = [(law.cut_low, value), (value, law.cut_high)]
                yield (
                    *start,
                    Task("chance", place, (chance_of_form,)),
                    Task("draw", place, (), (standard,), form),
                    *(Task("require", place, (at_most(a, b),)) for a, b in cuts if a and b),
                    Task("weigh", place, (1 / law.kept if law.is_cut else ONE,)),
                    Task("let", place, (value,), (name,)),
                )


def _sightings(observe: Observe, place: int) -> Iterator[tuple[Task, ...]]:
    """A world goes each way that it can. Of its copies, the one with fewer densities counts."""
    value = observe.value
    for branch in observe.branches:
        if not isinstance(branch.source, Law):
            yield (
                Task("require", place, (branch.when & less(ZERO, branch.chance),)),
                Task("see", place, (branch.source, value)),
                Task("weigh", place, (branch.chance,)),
            )
        elif not branch.is_continuous:
            yield (Task("weigh", place, (branch.weight_at(value),)),)
    if parts := tuple(b.weight_at(value) for b in observe.branches if b.is_continuous):
        yield (Task("density", place, parts),)


def sees(task: Task) -> Task:
    """The task `see` for a value that is exact."""
    return Task("require", task.place, (equal(*task.terms),))
