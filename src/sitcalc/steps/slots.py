"""Decides, exactly, what depends on an action's own numbers alone, such as `Z >= 0`.

Blocks see those numbers as floats, which cannot settle a tie. So a step is split into one for each
way in which such conditions come out.
"""

from __future__ import annotations

from dataclasses import replace as changed
from typing import NamedTuple

import numpy as np

from sitcalc.history.numerals import encode
from sitcalc.memo import Memo, kept_on_first
from sitcalc.steps.lowering import simplified
from sitcalc.steps.step import Run, Step
from sitcalc.terms import FORMULAS, Term, apply, const, postorder, replace, rewrite, value_of
from sitcalc.terms.arrays import Integers, on_arrays
from sitcalc.terms.names import slots_in, without_slots
from sitcalc.terms.values import Fault, Rational, Value, is_rational, to_float

_CONNECTIVES = frozenset(["and", "or", "not", "implies"])
_JUMPS = (FORMULAS - _CONNECTIVES) | {"floor", "ceiling", "round", "sign", "//", "call"}


class _Choices(NamedTuple):
    step: Step
    conditions: list[Term]
    variants: Memo[tuple[Value, ...], Step]


def decide_slots(run: Run) -> Run:
    undecided = {k: c for k, step in enumerate(run.steps) if step.slots and (c := _choices(step))}
    if not undecided:
        return run
    steps, order = list(run.steps), run.order.copy()
    for kind, choices in undecided.items():
        positions = run.positions[kind]
        columns = [_outcomes(run, positions, condition) for condition in choices.conditions]
        rows, codes = encode(list(zip(*columns, strict=True)))
        steps[kind], *others = [_variant(choices, row) for row in rows]
        order[positions] = np.where(codes, len(steps) + codes - 1, kind)
        steps += others
    return changed(run, steps=steps, order=order)


@kept_on_first
def _choices(step: Step) -> _Choices | None:
    return _find_choices(step) if step.whole is step or _choices(step.whole) else None


def _find_choices(step: Step) -> _Choices | None:
    def is_jump(node: Term) -> bool:
        return node.op in _JUMPS and _is_known(node)

    nodes = postorder(term for operation in step.operations for term in operation.terms)
    if not any(is_jump(node) or _is_known_remainder(node) for node in nodes):
        return None
    operations = [op.map(lambda term: rewrite(term, _open_remainder)) for op in step.operations]
    nodes = postorder((term for op in operations for term in op.terms), lambda n: not is_jump(n))
    return _Choices(Step(tuple(operations)), list(filter(is_jump, nodes)), Memo(256))


def _is_known(term: Term) -> bool:
    return bool(term.names) and not without_slots(term.names)


def _is_known_remainder(term: Term) -> bool:
    return term.op == "mod" and _is_known(term)


def _open_remainder(term: Term) -> Term:
    """The quotient has few values, where the remainder may have another at each action."""
    if not _is_known_remainder(term):
        return term
    return term.args[0] - term.args[1] * apply("//", *term.args)


def _outcomes(run: Run, positions: Integers, condition: Term) -> list[Value]:
    slots = slots_in(condition.names)
    if len(positions) > 16 and (quick := _against_a_constant(run, positions, condition)):
        return quick
    rows, codes = run.distinct(slots, positions)
    values = [_outcome(condition, dict(zip(slots, row, strict=True))) for row in rows]
    return list(map(values.__getitem__, codes.tolist()))


def _against_a_constant(run: Run, positions: Integers, condition: Term) -> list[Value] | None:
    """Rounding keeps order, so floats do for `Z >= 0` wherever the two sides differ as floats."""
    if condition.op not in ("<", "=<", ">", ">=", "=", "\\="):
        return None
    limit, slot = sorted(condition.args, key=lambda side: side.op)
    if slot.op != "var" or not is_rational(limit.value):
        return None
    floats = run.floats(slot.label, positions)
    results = np.where(on_arrays(condition, {slot.label: floats}), "true", "false").tolist()
    ties = np.flatnonzero(floats == to_float(limit.value))
    for tie, value in zip(ties.tolist(), run.exact(slot.label, positions[ties]), strict=True):
        results[tie] = value_of(condition, {slot.label: value})
    return results


def _outcome(condition: Term, slots: dict[str, Rational]) -> Value:
    try:
        return value_of(condition, slots)
    except Fault:
        # Either nothing looks at this value, or a Forbid ahead of it reports the fault.
        return "false" if condition.op in FORMULAS else Rational(0)


def _variant(choices: _Choices, outcomes: tuple[Value, ...]) -> Step:
    if step := choices.variants.get(outcomes):
        return step
    known = dict(zip(choices.conditions, map(const, outcomes), strict=True))
    decided = (op.map(lambda term: replace(term, known)) for op in choices.step.operations)
    return choices.variants.keep(outcomes, Step(tuple(filter(None, map(simplified, decided)))))
