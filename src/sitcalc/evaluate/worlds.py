"""Steps done in one world at a time, exactly, for what needs the worlds themselves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Unsuited, faulty, forbidden
from sitcalc.steps.distributions import Law
from sitcalc.steps.operations import Assign, Draw, Drop, Forbid, Observe, Operation, Require
from sitcalc.steps.step import Run
from sitcalc.terms import number_of, value_of, var
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Fault, Number, Rational, Value, holds

World = dict[str, Value]

_DRAWN = var(Auxiliary("drawn"))


def successors(
    run: Run, position: int, world: Mapping[str, Value], most: int
) -> list[tuple[World, Number]]:
    """Each way in which a step can turn out, with its weight. Some may end in the same world.

    Raises `Unsuited` for a draw without a finite list of values, and `LimitExceeded` past `most`.
    """
    step = run.steps[run.order[position]]
    ways: list[tuple[World, Number]] = [({**world, **run.slots_at(position)}, Rational(1))]
    for operation in step.operations:
        check_deadline()
        later: list[tuple[World, Number]] = []
        try:
            for before, weight in ways:
                if isinstance(operation, Forbid) and holds(value_of(operation.formula, before)):
                    raise forbidden(run, position, operation, before)
                later += [(w, weight * p) for w, p in _outcomes(operation, before, most) if p > 0]
                if len(later) > most:
                    raise too_many(most)
        except Fault as fault:
            raise faulty(run, position, operation, fault) from None
        ways = later
    return ways


def too_many(most: int) -> LimitExceeded:
    return LimitExceeded(f"there are more than {most:,} worlds, which is the limit")


def _outcomes(operation: Operation, world: World, most: int) -> Iterator[tuple[World, Number]]:
    match operation:
        case Draw():
            drawn: dict[Value, Number] = {}
            for value, chance in _values(operation, world, most):
                drawn[value] = drawn.get(value, 0) + chance
            yield from (({**world, operation.name: value}, p) for value, p in drawn.items())
        case Assign():
            new = {name: value_of(term, world) for name, term in operation.values.items()}
            yield world | new, Rational(1)
        case Drop():
            yield {name: world[name] for name in world.keys() - operation.names}, Rational(1)
        case Require():
            yield world, Rational(holds(value_of(operation.formula, world)))
        case Forbid():
            yield world, Rational(1)
        case Observe():
            if any(branch.is_continuous for branch in operation.branches):
                raise Unsuited("a reading has a density, and not finitely many values")
            yield world, number_of(operation.mass, world)
        case _:
            yield world, number_of(operation.weight, world)


def _values(draw: Draw, world: World, most: int) -> Iterator[tuple[Value, Number]]:
    for branch in draw.branches:
        if (
            not holds(value_of(branch.when, world))
            or (chance := number_of(branch.chance, world)) == 0
        ):
            continue
        law = branch.source
        if not isinstance(law, Law):
            yield value_of(law, world), chance
            continue
        low, high = law.support
        if not law.family.is_discrete or low is None or high is None:
            raise Unsuited(f"`{law.family.name}` has infinitely many values")
        values = range(int(number_of(low, world)), int(number_of(high, world)) + 1)
        if len(values) > most:
            raise too_many(most)
        mass = law.density(_DRAWN)
        for value in map(Rational, values):
            yield value, chance * number_of(mass, {**world, _DRAWN.label: value})
