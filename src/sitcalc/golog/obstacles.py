"""Why a program could not go on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_MOST_ACTIONS, _MOST_OBSTACLES = 12, 3


class Obstacle(NamedTuple):
    """`kind` is "test", "action", "unsure" for an action that only some worlds allow, "unknown"
    for a condition or an argument on which they disagree, or "excluded" by a policy's `actions`."""

    kind: str
    text: str

    def __str__(self) -> str:
        if self.kind == "test":
            return f"the test `{self.text}` does not pass"
        if self.kind == "unknown":
            return f"`{self.text}` is not known for certain"
        if self.kind == "excluded":
            return f"`{self.text}` is not among `actions`"
        if self.kind == "unsure":
            return f"the precondition of `{self.text}` may not hold"
        return f"the precondition of `{self.text}` does not hold"


def cut_short(actions: Sequence[str]) -> str:
    return f"{_place(actions)} the horizon was reached"


def dead_end(actions: Sequence[str], obstacles: Sequence[Obstacle]) -> str:
    """How far a run got, and what stopped it there."""
    in_order = sorted(dict.fromkeys(obstacles), key=lambda obstacle: obstacle.kind != "test")
    causes = [str(obstacle) for obstacle in in_order]
    if (hidden := len(causes) - _MOST_OBSTACLES) > 0:
        causes[_MOST_OBSTACLES:] = [f"{hidden} more fail"]
    cause = ", and ".join(causes) or "the program can neither take a step nor stop"
    return f"{_place(actions)} {cause}"


def _place(actions: Sequence[str]) -> str:
    shown = ["..."] * (len(actions) > _MOST_ACTIONS) + list(actions[-_MOST_ACTIONS:])
    count = f"{len(actions)} action{'s' * (len(actions) > 1)}"
    return f"after {count}, [{', '.join(shown)}]," if actions else "at the start"
