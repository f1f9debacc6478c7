"""How well a reading could fit the worlds on the other side of a sensor's switch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.choices import Oracle, Test
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form
from sitcalc.evaluate.gaussian.moves import Guard
from sitcalc.evaluate.gaussian.paths import Path
from sitcalc.terms import ONE, ZERO, Term, apply

# The sign of each of some forms.
Sides = dict[frozenset[tuple[str, Term]], int]
Weighing = Callable[[Oracle], list[Path]]

_MOST_SWITCHES = 6


class _Open(Exception):
    """A guard has no answer yet."""


class Switches:
    """Answers as `ask` does, and notes the `sides` that guards take, and whether one was a tie."""

    def __init__(self, ask: Oracle) -> None:
        self._ask = ask
        self.sides: Sides = {}
        self.has_tie = False

    def ask(self, test: Test) -> Any:
        if not isinstance(test, Guard):
            return self._ask(test)
        if test.is_tie:
            self.has_tie = True
            return self._ask(test)
        if test.key not in self.sides:
            self.sides[test.key] = self._ask(test)
        return self.sides[test.key]

    def rivalled(self, before: Path, likely: list[Path], weighing: Weighing) -> Iterator[Path]:
        """The `likely` outcomes, each with the most that the other sides could gain on it."""
        others = list(self._others(weighing, {}))
        if any(before.even or other.exact != before.exact for other, _ in others):
            raise Unsuited("the worlds beyond a switch may have any weight")
        for path in likely:
            if any(other.densities < path.densities for other, _ in others):
                raise Unsuited("the worlds beyond a switch give a reading mass")
            gains = [
                apply("exp", other.log_weight - path.log_weight + _best_fit(before, other, sides))
                for other, sides in others
                if other.densities == path.densities
            ]
            old, new = before.rival, apply("+", *gains)
            yield replace(path, rival=old * apply("max", new, ONE) + new * apply("max", old, ONE))

    def _others(self, weighing: Weighing, sides: Sides) -> Iterator[tuple[Path, Sides]]:
        def ask(test: Test) -> Any:
            if not isinstance(test, Guard):
                return self._ask(test)
            if test.key not in sides and not test.is_tie:
                raise _Open(test.key)
            return 1 if test.is_tie else sides[test.key]

        try:
            paths = weighing(ask)
        except _Open as question:
            if len(sides) == _MOST_SWITCHES:
                raise Unsuited("a sensor has too many switches") from None
            for sign in (-1, 1):
                yield from self._others(weighing, sides | {question.args[0]: sign})
        else:
            if not sides.items() <= self.sides.items():
                yield from ((path, sides) for path in paths)


def _best_fit(before: Path, after: Path, sides: Sides) -> Term:
    """The most that the new readings add to the log weight of a world on these `sides`."""
    total = ZERO
    for misfit in map(after.linear, after.readings[len(before.readings) :]):
        gaps = [_gap(misfit, dict(form), sign) for form, sign in sides.items()]
        least = apply("max", ZERO, *gaps)
        total -= least * least / 2
    return total


def _gap(misfit: Form, guard: Form, sign: int) -> Term:
    """How far from 0 `misfit` must be where `guard` has this sign. Only a parallel one binds it."""
    names = sorted((misfit.keys() | guard.keys()) - {CONSTANT})
    if misfit.keys() == {CONSTANT}:
        return apply("abs", misfit[CONSTANT])
    if not all(name in misfit and name in guard and guard[name].value for name in names):
        return ZERO
    slope, *others = (misfit[name] / guard[name] for name in names)
    if any(other is not slope for other in others):
        return ZERO
    at_switch = misfit.get(CONSTANT, ZERO) - slope * guard.get(CONSTANT, ZERO)
    return at_switch * apply("sign", slope) * sign
