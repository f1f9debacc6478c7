"""Tests and experiments (Definitions 14 and 15), by name and by position."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from sitcalc.errors import QueryError
from sitcalc.systems.names import Name, Names, text

Pair = tuple[Name, Name]
Experiment = Iterable[Pair]
Step = tuple[int, int]

NOTHING = "nothing"
"""What a POMDP shows in place of a state that shows no observation."""


def spell(experiment: Experiment) -> str:
    """An experiment as text: `N E/red` is N, then E, after which red is seen."""
    pairs = ("/".join(text(part) for part in pair if part is not None) for pair in experiment)
    return " ".join(pairs)


def as_text(experiment: Experiment) -> list[list[str | None]]:
    """An experiment as JSON holds it."""
    return [[None if part is None else text(part) for part in pair] for pair in experiment]


class Test(tuple[Pair, ...]):
    """An experiment that names a state of a dual."""

    __slots__ = ()

    def __str__(self) -> str:
        return spell(self)


class Difference(list[Pair]):
    """An experiment on which two systems differ.

    It may name an observation that only one of them has. The other gives it probability 0.
    """


@dataclass(frozen=True)
class Alphabet:
    """What experiments on a system are made of.

    In a step, the position after the last action means "do not act", and the one after the last
    observation "do not look".
    """

    actions: Names
    observations: Names
    in_states: bool

    @property
    def stay(self) -> int:
        return len(self.actions)

    @property
    def unseen(self) -> int:
        return len(self.observations)

    def steps(self, experiment: Experiment) -> list[Step]:
        if isinstance(experiment, str | Mapping | Set) or not isinstance(experiment, Iterable):
            raise QueryError(
                f"an experiment is a list of (action, observation) pairs, not {experiment!r}"
            )
        return [self._step(pair, index) for index, pair in enumerate(experiment)]

    def _step(self, pair: Pair, index: int) -> Step:
        try:
            action, observation = (pair,) if isinstance(pair, str) else pair
        except (TypeError, ValueError):
            raise QueryError(
                f"step {index + 1} of the experiment is {pair!r}, not an (action, observation) pair"
            ) from None
        if action is None and not self.in_states:
            raise QueryError(
                f"step {index + 1} of the experiment has no action, "
                "but this system shows something only when it acts"
            )
        return (
            self.stay if action is None else self.actions.index(action),
            self.unseen if observation is None else self.observations.index(observation),
        )

    def pair(self, step: Step) -> Pair:
        action, observation = step
        return (
            None if action == self.stay else self.actions[action],
            None if observation == self.unseen else self.observations[observation],
        )

    def experiment(self, steps: Iterable[Step]) -> list[Pair]:
        return [self.pair(step) for step in steps]

    def test(self, word: Sequence[int], last: Step) -> list[Step]:
        """Actions that nobody looks at, and then one step that looks."""
        steps = [(action, self.unseen) for action in word]
        if steps and last[0] == self.stay:
            return [*steps[:-1], (word[-1], last[1])]
        return [*steps, last]

    def is_foreign(self, experiment: Experiment) -> bool:
        """Whether this is a `Difference` that sees what only the other system can show."""
        return isinstance(experiment, Difference) and any(
            seen is not None and self.observations.find(seen) is None for _, seen in experiment
        )
