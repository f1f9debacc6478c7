"""Chooses between the forward algorithm and variable elimination, by what each would cost.

Elimination pays for every action anew, while the forward algorithm pays once for each state and
then almost nothing. So it may list as many states as the run is worth. Both methods know the size
of a table before they fill it, so the one that does not fit gives way at once. The forward
algorithm also gives way if its states are always new ones, which it cannot list ahead, and if its
actions are: a matrix serves one action, where a small table serves all instances of an axiom.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeAlias, TypeVar

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.forward import MOST_STATES, PATIENCE, Forward, Options, OutOfPatience
from sitcalc.evaluate.discrete.network import Network
from sitcalc.evaluate.discrete.ordering import Costly
from sitcalc.evaluate.discrete.truncation import is_wide
from sitcalc.memo import kept_on_first
from sitcalc.steps.operations import Draw
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms.names import Hidden, NewValue

Joint: TypeAlias = Forward | Network
Result = TypeVar("Result")

# Tuning: the states that any run is worth, and the further ones for each of its steps.
_LEAST_STATES, _STATES_PER_STEP = 2**8, 2**5
# Tuning: the states that a history of unknown length is worth.
_OPEN_ENDED_STATES = 2**13
# Tuning: how many states are listed for many variables, in case constraints leave only few.
_SPARSE_STATES = 2**14
# Tuning: an elimination with more terms takes far longer than it does to try that.
_CHEAP_TERMS = 2**28
# Tuning: tables with this many cells for each step cost less than a new matrix for each.
_CELLS_PER_STEP = 2**7


class Draws(NamedTuple):
    """What a run draws. `variables` are those that it sets, apart from hidden ones.

    Up to `renewed` of them are drawn anew in one step, which then holds their old values too.
    """

    variables: frozenset[str] = frozenset()
    has_any: bool = False
    has_wide: bool = False
    renewed: int = 0


@kept_on_first
def draws_of(run: Run) -> Draws:
    """Raises `Unsuited` if it draws a real number."""
    each = [_draws(step.whole) for step in run.steps]
    if reals := [name for name in each if isinstance(name, str)]:
        name = reals[0].fluent if isinstance(reals[0], NewValue) else reals[0]
        what = "an action's noise" if isinstance(name, Hidden) else f"`{name}`"
        raise Unsuited(f"{what} varies continuously")
    variables, has_any, has_wide, renewed = zip(Draws(), *each, strict=True)
    return Draws(frozenset[str]().union(*variables), any(has_any), any(has_wide), max(renewed))


def roundings(run: Run) -> int:
    """How many priors and actions there are, each of which rounds the weights."""
    return len(draws_of(run).variables) + len(run)


def joint_after(run: Run, options: Options) -> Joint:
    def by_elimination(cheap: float) -> Joint:
        return Network.of(run, options.is_exact, options.margin, cheap)

    if _has_new_actions(run, options):
        with suppress(Costly, Unsuited):
            return by_elimination(_CELLS_PER_STEP * len(run))
    return by_quickest(run, options, lambda forward: forward.after(run), by_elimination)


def by_quickest(
    run: Run,
    options: Options,
    by_forward: Callable[[Forward], Result],
    by_elimination: Callable[[float], Result],
) -> Result:
    """`by_elimination` is given the most terms that a sum may have before it raises `Costly`."""
    try:
        return by_forward(worthwhile(run, options))
    except Unsuited as refusal:
        is_hopeless = type(refusal) is not OutOfPatience and states_worth(run) == MOST_STATES
    if is_hopeless:
        return by_elimination(math.inf)
    return elimination_first(run, options, by_forward, by_elimination)


def elimination_first(
    run: Run,
    options: Options,
    by_forward: Callable[[Forward], Result],
    by_elimination: Callable[[float], Result],
) -> Result:
    """Dense factors know nothing of hard constraints, which may leave few states."""
    try:
        try:
            return by_elimination(_CHEAP_TERMS if len(run) > 1 else math.inf)
        except Costly:
            with suppress(Unsuited):
                return by_forward(Forward(run, options, _SPARSE_STATES))
            return by_elimination(math.inf)
    except Unsuited:
        with suppress(Unsuited):
            return by_forward(last_resort(run, options))
        raise


def worthwhile(run: Run, options: Options) -> Forward:
    """The start of a forward pass that gives way where elimination is likely to be quicker."""
    if not (most := states_worth(run, options.is_live)):
        raise Unsuited("the fluents have too many joint values to list")
    return Forward(run, options, most, PATIENCE if options.margin == math.inf else math.inf)


def continued(joint: Joint, run: Run) -> Joint:
    """If the forward algorithm gives way, elimination goes on from its states."""
    try:
        return joint.after(run)
    except OutOfPatience:
        assert isinstance(joint, Forward)
        return Network.holding(*joint.active(), joint.amplification).after(run)


def for_more_steps(network: Network, start: Run, options: Options) -> Joint:
    """The priors alone were not worth listing as states, but a history may be."""
    draws = draws_of(start)
    if draws.has_any and len(draws.variables) < _LEAST_STATES.bit_length():
        with suppress(Unsuited):
            return Forward(start, options, _OPEN_ENDED_STATES, PATIENCE).after(start)
    return network


def last_resort(run: Run, options: Options) -> Forward:
    """The start of a forward pass where nothing else will do."""
    has_many = len(draws_of(run).variables) >= MOST_STATES.bit_length()
    return Forward(run, options, _SPARSE_STATES if has_many else MOST_STATES)


def states_worth(run: Run, is_live: bool = False) -> int:
    """0 if no matrix would be used again, or if two values for each variable are too many."""
    draws = draws_of(run)
    if not draws.has_any:
        return 0
    if len(draws.variables) <= 1:
        return MOST_STATES
    if len(run) == 1 and run.index[0] == START:
        return 0
    most = min(_LEAST_STATES + _STATES_PER_STEP * len(run), MOST_STATES)
    if is_live and len(draws.variables) < most.bit_length():
        most = max(most, _OPEN_ENDED_STATES)
    return most if len(draws.variables) + draws.renewed < most.bit_length() else 0


def _has_new_actions(run: Run, options: Options) -> bool:
    """Whether the states could be listed, but most matrices would be used only once."""
    is_plain = not options.is_live and options.margin == math.inf
    return is_plain and len(run) < 2 * len(run.steps) and states_worth(run) > 0


@kept_on_first
def _draws(step: Step) -> Draws | str:
    """Or else the first variable that is drawn as a real."""
    draws = [operation for operation in step.operations if isinstance(operation, Draw)]
    with_laws = [draw for draw in draws if draw.laws]
    for draw in with_laws:
        if not all(law.family.is_discrete for law in draw.laws):
            return draw.name
    written = [name for operation in step.operations for name in operation.writes]
    variables = frozenset([name for name in written if not isinstance(name, Hidden)])
    renewed = list(map(type, written)).count(NewValue)
    return Draws(variables, bool(draws), any(map(is_wide, with_laws)), renewed)
