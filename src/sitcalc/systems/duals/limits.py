"""How large a dual may be."""

from sitcalc.errors import LimitExceeded

MOST_STATES = 100_000
MOST_CELLS = 20_000_000
MOST_CANDIDATES = 5_000_000
EXTRA_LENGTH = 1000  # a search that goes this much deeper than there are states is taken as endless


class DualTooLarge(LimitExceeded):
    """The search passed a limit."""


def check_size(states: int, width: int, depth: int | None, steps: int = 0) -> None:
    if states > MOST_STATES or states * width + steps > MOST_CELLS:
        raise too_large(min(MOST_STATES, states - 1), depth)


def too_large(states: int, depth: int | None) -> DualTooLarge:
    advice = "Give a `depth` to build a part of it." if depth is None else "Give a smaller `depth`."
    return DualTooLarge(
        f"the dual is infinite or too large: the search stopped at {states:,} states. {advice}"
    )
