"""What a history makes of each possible start: its weight, and the share where a formula holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import NoBelief, Settings
from sitcalc.evaluate.probability import probability, total
from sitcalc.evaluate.sweep import Sweep
from sitcalc.queries.bounds.knowledge import World
from sitcalc.steps import Regressor
from sitcalc.steps.distributions import branches
from sitcalc.steps.operations import Assign, Draw, Drop
from sitcalc.steps.rulebook import Ruled
from sitcalc.steps.step import Step
from sitcalc.terms import ZERO, Term, apply, call, const, var
from sitcalc.terms.names import Carried, Hidden
from sitcalc.terms.values import Rational, Value, holds

# A float keeps its digits this far below the total. Lighter starts are weighed again on their own.
_VISIBLE = 1e-100
_UNSEEN = Rational(1, 10**330)

_DRAWN, _KEPT = var(Hidden("_start")), var(Carried("start"))


@dataclass(frozen=True, eq=False)
class _Lookup:
    name: str
    values: list[Value]

    def __call__(self, index: Rational) -> Value:
        return self.values[int(index)]


def weighed(
    regressor: Regressor,
    ruled: Ruled,
    formulas: Sequence[Term],
    names: Sequence[str],
    worlds: Sequence[World],
) -> dict[World, tuple[Rational, Rational]]:
    """For each start, the weight where both formulas hold, and where the second does.

    All weights have one unknown factor. A start that cannot last through the history is left out,
    and `NoBelief` is raised if none can.
    """
    weights: dict[World, tuple[Rational, Rational]] = {}
    rest, scale = list(worlds), Rational(1)
    while rest:
        try:
            shares = _shares(regressor, ruled, formulas, names, rest)
        except NoBelief:
            if not weights:
                raise
            break
        for world, (both, given, whole) in zip(rest, shares, strict=True):
            if whole > _VISIBLE:
                weights[world] = scale * Rational(both), scale * Rational(given)
        scale *= Rational(sum(whole for *_, whole in shares if whole <= _VISIBLE)) or _UNSEEN
        rest = [world for world in rest if world not in weights]
    return weights


def _shares(
    regressor: Regressor,
    ruled: Ruled,
    formulas: Sequence[Term],
    names: Sequence[str],
    worlds: Sequence[World],
) -> list[list[float]]:
    """One sweep for all: the start is drawn evenly, and its number kept to the end."""
    columns = zip(names, zip(*worlds, strict=True), strict=True)
    assumed = {name: call(_Lookup(name, list(values)), _DRAWN) for name, values in columns}
    question = regressor.assuming(assumed).about(ruled, formulas)
    steps, start = list(question.run.steps), question.run.order[0]
    choice = Draw(_DRAWN.label, branches(apply("discrete_uniform", ZERO, const(len(worlds) - 1))))
    keep = Assign({_KEPT.label: _DRAWN}), Drop(_DRAWN.names)
    steps[start] = Step((choice, *steps[start].operations, *keep))
    sweep = Sweep(replace(question.run, steps=steps), Settings())
    given = total(sweep, question.terms[1])
    both = given & total(sweep, question.terms[0], given)
    if probability(sweep, both | apply("=", _KEPT, ZERO)).method == "sampling":
        raise LimitExceeded("bounds need exact beliefs, and this theory can only be sampled")
    terms = [_KEPT, both, given]
    shares = [[0.0, 0.0, 0.0] for _ in worlds]
    atoms = sweep.ask(_KEPT.names | both.names | given.names, lambda block: block.atoms(terms))
    for (index, *truths), mass in atoms.items():
        for place, counts in enumerate([*map(holds, truths), True]):
            shares[int(index)][place] += mass * counts
    return shares
