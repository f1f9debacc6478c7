"""The probability of a formula at every point of a history, in one pass."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import numpy as np

from sitcalc import progress
from sitcalc.engine.rules import Axiom
from sitcalc.evaluate import sweep as sweeps
from sitcalc.evaluate.block import Estimate, Settings, Stopped, Unsuited
from sitcalc.evaluate.parts import Parts
from sitcalc.evaluate.probability import clipped, probability
from sitcalc.evaluate.sweep import Sweep, block_named
from sitcalc.steps.lowering import checked
from sitcalc.steps.step import START, Run
from sitcalc.terms import Term


def along(run: Run, formula: Term, length: int, settings: Settings) -> list[Estimate]:
    """Before the `length` actions of `run`, and after each."""
    return _at_once(run, formula, length, settings) or _step_by_step(run, formula, length, settings)


def _at_once(run: Run, formula: Term, length: int, settings: Settings) -> list[Estimate] | None:
    checks, total = checked(Axiom(formula, "query"))
    if checks or not total.names or np.count_nonzero(run.index == START) > 1:
        return None
    parts = Parts(run)
    names = frozenset[str]().union(*(parts.of_name[name] for name in total.names))
    own = parts.run_of(names)
    for name in sweeps.LADDER:
        # What stops this part need not be the first thing that stops; the slow way finds that.
        with suppress(Unsuited, Stopped):
            estimates = block_named(name).trace(own, total, settings)
            Sweep(parts.run_of(frozenset(parts.of_name.keys() - names)), settings)
            return [clipped(estimates[end - 1]) for end in _ends(own, length)]
    return None


def _step_by_step(run: Run, formula: Term, length: int, settings: Settings) -> list[Estimate]:
    start, *ends = _ends(run, length)
    sweep = Sweep(run.part(slice(start)), settings)
    estimates = [probability(sweep, formula)]
    for end in ends:
        progress.advance(end, len(run))
        sweep = sweep.after(run.part(slice(end - 1, end)), partial(run.part, slice(end)))
        estimates.append(probability(sweep, formula))
    return estimates


def _ends(run: Run, length: int) -> list[int]:
    """How many positions come before each action, and before the end."""
    return np.searchsorted(run.index, np.arange(length + 1)).tolist()
