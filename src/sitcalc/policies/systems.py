"""The policy of a system, and the files in which other solvers keep one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from sitcalc.errors import QueryError, UndefinedBelief
from sitcalc.files import PathLike, write_whole
from sitcalc.policies.controller import Controller, Step
from sitcalc.policies.model import Model
from sitcalc.policies.policy import MustLook, Node, Policy
from sitcalc.policies.solver import Settings, Solution, solve
from sitcalc.systems.experiments import Experiment
from sitcalc.systems.names import text

if TYPE_CHECKING:
    from sitcalc.systems.system import System


def policy(
    system: System, horizon: int | None, discount: float | None, gap: float, seconds: float
) -> Policy:
    model, own = _model(system), system.payoff.discount
    settings = Settings.checked(horizon, own if discount is None else discount, gap, seconds)
    return SystemPolicy(system, solve(model, settings))


def _model(system: System) -> Model:
    """Costs become negative rewards. The agent of an MDP sees which state it starts in."""
    payoff = system.payoff
    if payoff.expected is None:
        raise QueryError("this system has no rewards. Give it `R:` entries, or `rewards=`.")
    if system.alphabet.in_states:
        raise QueryError("an automaton has no policy of its own. Ask its theory for one.")
    system.require_complete()
    kernel, start = system.kernel, system.starting().dense()
    moves, size = kernel.moves, kernel.size
    arrival, entry = kernel.arrival_sightings()
    return Model.of_factors(
        csr_array((moves.floats, (moves.row % size, moves.column)), (size, len(kernel.action))),
        arrival,
        (kernel.action[arrival], kernel.shows.column[entry], kernel.target[arrival]),
        kernel.shows.floats[entry],
        payoff.expected.T * (-1 if payoff.costs else 1),
        _split(start[0]) if payoff.fully_observed else csr_array(start),
        np.zeros(size),
    )


def _split(start: np.ndarray) -> csr_array:
    states = np.flatnonzero(start)
    return csr_array((start[states], states, np.arange(len(states) + 1)), (len(states), len(start)))


class _Experiments:
    """A controller that is told of experiments. One of an MDP may begin by looking at the state."""

    def __init__(self, system: System, solution: Solution) -> None:
        self._system, self._starts = system, solution.model.starts.indices.tolist()
        alphabet, names = system.alphabet, system.state_names.texts
        firsts = [names[state] for state in self._starts]
        self._controller = Controller(
            solution, alphabet.actions.texts, alphabet.observations.texts, start_names=firsts
        )

    def nodes(self) -> list[Node]:
        return self._controller.nodes()

    def action(self, history: Experiment) -> str | None:
        start, rest = self._start(history) if self._system.payoff.fully_observed else (0, history)
        alphabet = self._system.alphabet
        steps: list[Step] = [
            (action, None if seen == alphabet.unseen else seen)
            for action, seen in alphabet.steps(rest)
        ]
        return self._controller.action(steps, start)

    def _start(self, history: Experiment) -> tuple[int | None, Experiment]:
        pairs = list(history) if isinstance(history, Iterable) else history
        match pairs:
            case [(None, state), *rest]:
                place = self._system.state_names.index(state)
                if place not in self._starts:
                    raise UndefinedBelief(f"belief is undefined: `{text(state)}` is not a start", 0)
                return self._starts.index(place), rest
            case [] if len(self._starts) > 1:
                raise MustLook(
                    "this MDP may start in several states. Say in which, as [(None, state)]."
                )
        return (0 if len(self._starts) == 1 else None), pairs


class SystemPolicy(Policy):
    """Its α vectors can be written too. As in both tools, they hold rewards, even for costs."""

    def __init__(self, system: System, solution: Solution) -> None:
        low, high = solution.low, solution.high
        bounds = (-high, -low) if system.payoff.costs else (low, high)
        super().__init__(*bounds, _Experiments(system, solution))
        self._solution = solution

    def _write_vectors(self, path: PathLike) -> None:
        writer = {".alpha": _alpha_text, ".policy": _sarsop_text}.get(Path(path).suffix.lower())
        if writer is None:
            raise QueryError(
                f"{os.fspath(path)}: the suffix must be .dot, .svg, .png, .alpha or .policy"
            )
        plans, values = self._solution.vectors[0]
        actions = self._solution.plans.action[plans].clip(0).tolist()
        rows = ["".join(f"{value!r} " for value in vector) for vector in values.T.tolist()]
        write_whole(path, writer(list(zip(actions, rows, strict=True)), len(values)))


def _alpha_text(vectors: list[tuple[int, str]], _states: int) -> str:
    return "".join(f"{action}\n{values}\n\n" for action, values in vectors)


def _sarsop_text(vectors: list[tuple[int, str]], states: int) -> str:
    lines = [
        '<?xml version="1.0" encoding="ISO-8859-1"?>',
        '<Policy version="0.1" type="value" model="">',
        f'<AlphaVector vectorLength="{states}" numObsValue="1" numVectors="{len(vectors)}">',
        *(
            f'<Vector action="{action}" obsValue="0">{values}</Vector>'
            for action, values in vectors
        ),
        "</AlphaVector> </Policy>",
    ]
    return "\n".join(lines) + "\n"
