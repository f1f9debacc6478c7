"""A policy as a graph of decisions, each with the branches of its options."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from sitcalc.deadline import check_deadline
from sitcalc.errors import UndefinedBelief
from sitcalc.golog.listed import Seen
from sitcalc.history import Actions
from sitcalc.policies.controller import MOST_NODES, too_many_nodes
from sitcalc.policies.histories import Reader, Step, label
from sitcalc.policies.policy import Node, merged

Place = TypeVar("Place")


class Option(NamedTuple):
    """The action None stops. `then` has the chance of each thing seen, and the next place."""

    action: str | None
    earned: float
    then: dict[Seen, tuple[float, Any]]


class Decisions(ABC, Generic[Place]):
    """Follows the best options from a start."""

    def __init__(self, reader: Reader, start: Place) -> None:
        self._reader, self.start = reader, start

    @abstractmethod
    def ranked(self, place: Place) -> Sequence[Option]:
        """The options that the policy may take, best first. There are none at the end."""

    def departed(self, place: Place) -> None:  # noqa: B027
        """The history has come here by an action that the policy would not have chosen."""

    def action(self, history: Actions) -> str | None:
        place, index = self.start, 0

        def choices() -> list[str]:
            return [option.action for option in self.ranked(place) if option.action]

        def take(step: Step) -> None:
            nonlocal place, index
            (action, seen), options = step, self.ranked(place)
            option = next(option for option in options if option.action == action)
            if seen not in option.then:
                raise UndefinedBelief(
                    f"belief is undefined: step {index + 1} of the policy's history, {action},"
                    f" cannot show {label(seen)}",
                    index,
                )
            place, index = option.then[seen][1], index + 1
            if option is not options[0]:
                self.departed(place)

        self._reader.follow(history, choices, take)
        return next((option.action for option in self.ranked(place)), None)

    def nodes(self) -> list[Node]:
        places, numbers, nodes = [self.start], {self.start: 0}, []
        for place in places:
            check_deadline()
            action, _, then = next(iter(self.ranked(place)), Option(None, 0, {}))
            for _, later in then.values():
                if numbers.setdefault(later, len(places)) == len(places):
                    places.append(later)
            if len(places) > 2 * MOST_NODES:
                raise too_many_nodes()
            nodes.append(
                Node(action, {label(seen): numbers[then[seen][1]] for seen in sorted(then)})
            )
        if len(nodes := merged(nodes)) > MOST_NODES:
            raise too_many_nodes()
        return nodes
