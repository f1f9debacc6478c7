"""Decides, exactly, what depends on an action's own numbers alone, such as `Z >= 0`.

Blocks see those numbers as floats, which cannot settle a tie. So a step is split into one for each
way in which such conditions come out.
"""

from __future__ import annotations

from dataclasses import replace as changed
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sitcalc.history.numerals import encode
from sitcalc.memo import Memo, kept_on_first
from sitcalc.steps.lowering import simplified
from sitcalc.steps.step import Run, Step
from sitcalc.terms import FORMULAS, ZERO, Term, apply, const, postorder, replace, rewrite, value_of
from sitcalc.terms.arrays import ArrayFunction, Integers
from sitcalc.terms.names import slots_in, without_slots
from sitcalc.terms.values import Fault, Rational, Value, is_rational

_CONNECTIVES = frozenset(["and", "or", "not", "implies"])
_JUMPS = (FORMULAS - _CONNECTIVES) | {"floor", "ceiling", "round", "sign", "//", "call"}

# Tolerances: a sum of products is off by less than this share of its size, which counts each number
# as at least the second.
_ROUNDING, _UNDERFLOW = 1e-11, const(1e-100)
# Tuning: so few actions are quicker to decide one by one.
_FEW_ACTIONS = 16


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
    """By floats where the sides of a comparison are far enough apart, and elsewhere exactly."""
    slots, results = slots_in(condition.names), np.empty(len(positions), object)
    unsettled = np.arange(len(positions))
    if len(positions) > _FEW_ACTIONS and (function := _with_gap(condition)):
        truths, gaps, sizes = function({slot: run.floats(slot, positions) for slot in slots})
        results[:] = np.where(truths, "true", "false").tolist()
        unsettled = np.flatnonzero(~(np.abs(gaps) > _ROUNDING * sizes))
    rows, codes = run.distinct(slots, positions[unsettled])
    values = [_outcome(condition, dict(zip(slots, row, strict=True))) for row in rows]
    results[unsettled] = np.array(values, object)[codes]
    return results.tolist()


@lru_cache(maxsize=256)
def _with_gap(condition: Term) -> ArrayFunction | None:
    """For a comparison: itself, the gap between its sides, and the size of all that they add up."""
    if condition.op not in ("<", "=<", ">", ">=", "=", "\\="):
        return None
    size = _size(gap := condition.args[0] - condition.args[1])
    return ArrayFunction([condition, gap, size]) if size else None


def _size(term: Term) -> Term | None:
    """What its rounding error is a small share of, if there is a simple such term."""
    op, args = term.op, term.args
    if op == "var" or is_rational(term.value) or (op == "sqrt" and args[0].op == "var"):
        return apply("abs", term) + _UNDERFLOW
    if op == "/" and is_rational(args[1].value) and args[1] is not ZERO:
        return _size(args[0] * (1 / args[1]))
    sizes = list(filter(None, map(_size, args)))
    if op not in ("+", "-", "*", "neg", "abs", "min", "max") or len(sizes) < len(args):
        return None
    return apply("*" if op == "*" else "+", *sizes)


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
