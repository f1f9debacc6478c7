"""What a reading does to the samples: it weighs them, and may steer a recent draw towards it."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate import columns
from sitcalc.evaluate.particles.drawing import chance_of
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.solving import Record, Tape, records, revise, solve
from sitcalc.evaluate.sampling import draw_law, pick
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.operations import Observe
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply
from sitcalc.terms.values import Fault

# A sensor is sharp if its deviation is less than this share of the spread of what it measures.
_SHARP = 0.05
_PROBES = 256


class Unsolved(Exception):
    """An exact reading of a real value for which no draw can be solved."""


class Seen(NamedTuple):
    """What to add to log weights and density factors. If draws changed, `past` is the new tape.

    It `is_blind` if the worlds that explain the reading best may be among those never sampled.
    """

    logs: Any
    factors: Any
    now: Evaluator
    past: list[Record] | None = None
    is_blind: bool = False


def observe(
    reading: Observe, now: Evaluator, logs: Any, tape: Tape | None, random: Generator
) -> Seen:
    """`logs` are the weights so far. Guided samples have no `tape`, and need no steering."""
    if tape is None and reading.mass is ZERO:
        return Seen(now.floats(reading.log_density), 1, now)
    masses = now.floats(reading.log_mass)
    has_mass = masses > -np.inf
    if has_mass.all():
        return Seen(masses, 0, now)
    exact = [branch for branch in reading.branches if _is_exact_reading(branch, now, has_mass)]
    if not exact and reading.density is ZERO:
        return Seen(masses, 0, now)
    if exact:
        seen = _solved(reading, exact, now, ~has_mass, records(tape or ()), random)
    else:
        seen = _steered(reading, now, tape or (), random) or Seen(
            now.floats(reading.log_density), 1, now
        )
        if tape is not None and len(reading.branches) > 1:
            seen = seen._replace(is_blind=_may_miss_a_peak(reading, now, logs, seen.logs))
    if not has_mass.any():
        return seen._replace(is_blind=seen.is_blind or _may_miss_an_atom(reading, now))
    return seen._replace(logs=np.where(has_mass, masses, seen.logs), factors=1 - has_mass)


def _is_exact_reading(branch: Branch, now: Evaluator, has_mass: Any) -> bool:
    if isinstance(branch.source, Law) or branch.source.value is not None:
        return False
    source = now.column(apply("if", branch.when, branch.source, ZERO))
    return bool(np.any(columns.varying(source) & ~has_mass & (chance_of(branch, now) > 0)))


def _solved(
    reading: Observe,
    exact: list[Branch],
    now: Evaluator,
    lacks_mass: Any,
    past: list[Record],
    random: Generator,
) -> Seen:
    """Each sample explains the reading in one way, chosen by the density that it gives."""
    value = now.column(reading.value)
    ways = [np.broadcast_to(now.floats(reading.log_density), now.count)]
    if isinstance(value, str):
        return Seen(ways[0], 1, now)
    solutions = []
    for branch in exact:
        assert isinstance(branch.source, Term)
        chance = chance_of(branch, now)
        source = apply("if", branch.when, branch.source, ZERO)
        found = solve(past, now, source, value, lacks_mass & (chance > 0))
        if found is None:
            raise Unsolved(
                f"`{branch.source}` is read exactly, but no recent draw can be solved to give that"
                " value. Give the sensor some noise"
            )
        solutions += [(branch.source, solution) for solution in found]
        ways += [solution.logs + np.log(chance) for solution in found]
    logs = reduce(np.logaddexp, ways)
    taken = pick([np.exp(way - logs) for way in ways], now.count, random)
    for place, (source, solution) in enumerate(solutions, 1):
        variables = revise(past, now, solution, taken == place)
        if source.op == "var":
            variables[source.label] = columns.select(
                taken == place, [variables[source.label], value]
            )
        now = Evaluator(variables, now.count, now.meter)
    return Seen(logs, 1, now, past)


def _steered(reading: Observe, now: Evaluator, tape: Tape, random: Generator) -> Seen | None:
    """A sharp sensor tells more than the draw before it: draw its noise, and solve for that."""
    (branch, *others) = reading.branches
    law = branch.source
    if others or branch.when is not TRUE or branch.chance is not ONE or not _is_centred(law):
        return None
    assert isinstance(law, Law)
    centre, width = law.parameters
    if not all(columns.is_constant(now.variables[name]) for name in width.names):
        return None
    centres = now.floats(centre)
    if not centres.ndim or now.floats(width) >= _SHARP * centres[:: now.count // _PROBES + 1].std():
        return None
    around = replace(law, parameters=(reading.value, width))
    past = records(tape)
    found = solve(past, now, centre, draw_law(around, now.floats, now.count, random), np.True_)
    if not found or found[1:] or not (solution := found[0]).is_total:
        return None
    if _effective(solution.logs) <= _effective(now.floats(reading.log_density)):
        return None
    variables = revise(past, now, solution, np.ones(now.count, bool))
    return Seen(solution.logs, 1, Evaluator(variables, now.count, now.meter), past)


def _is_centred(source: Law | Term) -> bool:
    return (
        isinstance(source, Law)
        and source.family.name in ("normal", "laplace")
        and not source.is_cut
    )


def _effective(logs: Any) -> float:
    weights = np.exp(logs - logs.max())
    return float(np.nan_to_num(weights.sum() ** 2 / (weights**2).sum()))


def _may_miss_an_atom(reading: Observe, now: Evaluator) -> bool:
    """However rare the worlds in which a reading has mass, they would take all the belief."""
    for branch in reading.branches:
        if branch.is_continuous or not _reads_a_real(branch.when & branch.chance, now):
            continue
        if isinstance(branch.source, Term) and _reads_a_real(branch.source, now):
            continue
        try:
            could_match = now.floats(Branch(TRUE, ONE, branch.source).weight_at(reading.value)) > 0
        except Fault:
            continue
        if could_match.any():
            return True
    return False


def _reads_a_real(term: Term, now: Evaluator) -> bool:
    return any(columns.varying(now.variables[name]).any() for name in term.names)


def _may_miss_a_peak(reading: Observe, now: Evaluator, before: Any, logs: Any) -> bool:
    """Beside a broad branch, a narrow one that falls between the samples would go unnoticed."""
    value = now.floats(reading.value)
    for branch in reading.branches:
        law = branch.source
        if not branch.is_continuous or not isinstance(law, Law):
            continue
        centre = apply("if", branch.when, law.family.mean(*law.parameters), reading.value)
        if not _reads_a_real(law.family.mean(*law.parameters), now):
            continue
        centres = now.floats(centre)
        widths = now.floats(apply("if", branch.when, law.family.deviation(*law.parameters), ZERO))
        chance = chance_of(branch, now)
        peak = np.max(np.where(chance > 0, chance / widths, 0))
        hits = np.count_nonzero(abs(centres - value) < 3 * widths)
        weights = np.exp(before - before.max())
        mean_density = np.average(np.broadcast_to(np.exp(logs), now.count), weights=weights)
        if hits < 20 and peak > mean_density * _effective(before) / 20:
            return True
    return False
