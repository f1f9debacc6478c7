"""Weights that depend on an action's numbers, computed in floats for many actions and rows at once.

Whatever does not mention a slot is still computed exactly, once for each row. A comparison that
floats could get wrong marks its entry as doubtful, and that entry is left to the exact kernel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.discrete.kernels import Kernel, Offence, Row, is_graded
from sitcalc.evaluate.discrete.rounding import error_of, has_slots
from sitcalc.evaluate.discrete.scalars import (
    Function,
    World,
    remainder_function,
    remainders,
    rounded_function,
)
from sitcalc.evaluate.discrete.weights import Array, Logs, Weights
from sitcalc.memo import remembered
from sitcalc.steps.families import at_most, equal, less
from sitcalc.steps.operations import Forbid, Observe, Operation, Require, Weigh
from sitcalc.steps.step import Run
from sitcalc.terms import FALSE, ONE, ZERO, Term, apply, const, postorder, replace, rewrite, var
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers
from sitcalc.terms.values import Fault

_COMPARISONS = frozenset(["=", "\\=", "<", "=<", ">", ">="])
_STEADY = {"var", "if", "not", "and", "or", "implies", "+", "-", "*", "/", "**", "neg"}
_STEADY |= {"abs", "min", "max", "sqrt", "exp", "expm1", "lgamma", "logaddexp", "ndtr", "log_ndtr"}
_MARGIN = const(1e-12)
# A logarithm that may have lost more of its digits than this is left to the exact kernel.
_MOST_BLUR = 2.0**12
_SAMPLE = 16
_REST = "rest of "


class _NotSteady(Exception):
    """There is no bound on how far rounding can move the term."""


class _Formulas:
    """`function` gives the doubt, the log-weights and their errors, from slots and `features`."""

    def __init__(self, operation: Operation) -> None:
        logs = [rewrite(term, _without_case) for term in log_terms(operation)]
        nodes = [node for node in postorder(logs, has_slots) if has_slots(node)]
        doubt = apply("or", *map(_doubt, nodes))
        self.has_ties = doubt is not FALSE
        errors, offsets = zip(*map(error_of, logs), strict=True)
        terms = [doubt, *logs, *errors]
        self.features: list[Function] = []
        self.offset_slots: set[str] = set()
        stand_ins = self._stand_ins(terms)
        stand_ins |= {node: self._offset(node, stand_ins) for each in offsets for node in each}
        self.function = ArrayFunction([replace(term, stand_ins) for term in terms])

    def _stand_ins(self, terms: list[Term]) -> dict[Term, Term]:
        """A feature for each largest part that has variables but no slots."""
        nodes = postorder(terms, has_slots)
        tests = {test for node in nodes if has_slots(node) for test in _tests(node)} | {terms[0]}
        return {
            node: equal(self._feature(rounded_function(apply("if", node, ONE, ZERO))), ONE)
            if node in tests
            else self._feature(rounded_function(node))
            for node in nodes
            if node.names and not has_slots(node)
        }

    def _offset(self, term: Term, stand_ins: dict[Term, Term]) -> Term:
        """`Z - h` with what rounding took from each side put back, lest that be all there is."""
        rests = []
        for side in term.args:
            if has_slots(side):
                self.offset_slots.add(side.label)
                rests.append(var(_REST + side.label))
            else:
                rests.append(self._feature(remainder_function(side)))
        return replace(term, stand_ins) + (rests[0] - rests[1])

    def _feature(self, function: Function) -> Term:
        def feature(world: World) -> float:
            try:
                return function(world)
            except Fault:
                return math.nan

        self.features.append(feature)
        return var(str(len(self.features) - 1))


class Reading:
    """A `kernel` without outputs that mentions slots. `names` are its other inputs."""

    def __init__(self, kernel: Kernel, weights: Weights) -> None:
        self._kernel, self._weights = kernel, weights
        self.slots, self.names = kernel.slots, kernel.names

    @staticmethod
    def of(kernel: Kernel, weights: Weights) -> Reading | None:
        is_one = kernel.slots and not kernel.outputs and isinstance(weights, Logs)
        return Reading(kernel, weights) if is_one else None

    def suits(self, run: Run, positions: Integers) -> bool:
        """Small whole numbers tie all the time and recur, so exact weights are worth keeping."""
        firsts = run.first[positions[:_SAMPLE]].tolist()
        some = [float(run.numerals.items[at + int(s[1:])]) for at in firsts for s in self.slots]
        are_small = all(abs(number) < 256 and number % 0.5 == 0 for number in some)
        if are_small and self._has_masses:
            return False
        return self._formulas is not None and not (are_small and self._formulas.has_ties)

    def features(self, rows: Sequence[Row]) -> Floats:
        """A line for each part that mentions no slot, over rows that hold the values of `names`."""
        assert self._formulas
        worlds = [dict(zip(self.names, row, strict=True)) for row in rows]
        lines = [list(map(feature, worlds)) for feature in self._formulas.features]
        return np.array(lines).reshape(len(lines), len(rows))

    def weights(self, features: Floats, run: Run, positions: Integers) -> tuple[Array, float]:
        """A line of weights for each position, NaN where they need `settle`, and their blur.

        Each feature has a line for each position, or one for them all.
        """
        assert self._formulas
        arrays = {slot: run.floats(slot, positions)[:, None] for slot in self.slots}
        for slot in self._formulas.offset_slots:
            arrays[_REST + slot] = remainders(run.exact(slot, positions), arrays[slot])
        arrays.update((str(index), feature) for index, feature in enumerate(features))
        found: Array = np.full((len(positions), features.shape[2]), math.nan, self._weights.dtype)
        try:
            doubt, log, *others, error = self._formulas.function(arrays)
        except Fault:
            return found, 1.0
        if others:
            has_mass = log != -math.inf
            log = np.where(has_mass, log, others[0] + self._weights.density)
            error = np.where(has_mass, others[1], error)
        with np.errstate(invalid="ignore"):
            blur = np.where(log.real == -math.inf, 0, error / (1 + np.abs(log.real)))
        is_sure = ~(doubt | np.isnan(features).any(0)) & (blur < _MOST_BLUR) & (log.real < math.inf)
        np.copyto(found, log, where=is_sure)
        return found, float(np.where(is_sure, blur, 1).max(initial=1))

    def settle(self, found: Array, row: Callable[[int, int], Row], run: Run, at: Integers) -> None:
        """Puts exact weights for NaN, unless there is an `Offence`. `row` gives an entry's row."""
        known: dict[Row, Any] = {}
        for line, place in zip(*np.isnan(found).nonzero(), strict=True):
            check_deadline()
            values = (*map(run.slots_at(at[line]).__getitem__, self.slots), *row(line, place))
            if values not in known:
                known[values] = self._exact(values)
            found[line, place] = known[values]

    @remembered
    def _has_masses(self) -> bool:
        operation = self._kernel.operation
        return isinstance(operation, Observe) and not all(
            b.is_continuous for b in operation.branches
        )

    @remembered
    def _formulas(self) -> _Formulas | None:
        try:
            return _Formulas(self._kernel.operation)
        except _NotSteady:
            return None

    def _exact(self, values: Row) -> Any:
        try:
            outcomes = self._kernel(values)
        except Offence:
            return math.nan
        return outcomes[0][1] if outcomes else self._weights.zero


def log_terms(operation: Operation) -> list[Term]:
    """The log-weight; for a graded reading, that of its mass and that of its density."""
    never = apply("log", ZERO)
    if isinstance(operation, Observe):
        if is_graded(operation):
            return [operation.log_mass, operation.log_density]
        is_density = any(branch.is_continuous for branch in operation.branches)
        return [operation.log_density if is_density else operation.log_mass]
    if isinstance(operation, Require):
        return [apply("if", operation.formula, ZERO, never)]
    if isinstance(operation, Forbid):
        return [apply("if", operation.formula, -never, ZERO)]
    assert isinstance(operation, Weigh)
    return [operation.log_weight]


def _without_case(term: Term) -> Term:
    """Keys may be symbols, which a feature cannot be, but tests of them can."""
    if term.op != "case" or not has_slots(term):
        return term
    key, *rows, result = term.args
    for match, value in zip(rows[-2::-2], rows[::-2], strict=True):
        result = apply("if", equal(key, match), value, result)
    return result


def _doubt(term: Term) -> Term:
    """The formula that rounding may have turned this node, or made it exactly 0."""
    if term.op in _COMPARISONS:
        return _is_close(*term.args)
    if term.op == "log":
        inner = term.args[0].args[0] if term.args[0].op == "abs" else term.args[0]
        try:
            return _is_close(inner, ZERO)
        except _NotSteady:
            return at_most(apply("abs", inner), const(1e-300))
    if term.op not in _STEADY:
        raise _NotSteady
    return FALSE


def _is_close(left: Term, right: Term) -> Term:
    if any(isinstance(side.value, str) for side in (left, right)):
        raise _NotSteady
    # Negated, so that NaN is doubtful too.
    return ~less(_MARGIN * (_size(left) + _size(right)), apply("abs", left - right))


def _size(term: Term) -> Term:
    """The rounding error of a term is at most a few units in the last place of this."""
    op, args = term.op, term.args
    if op == "var" or not has_slots(term):
        return apply("abs", term)
    if op in ("+", "-", "neg", "abs", "min", "max"):
        return apply("+", *map(_size, args))
    if op == "*":
        return apply("*", *map(_size, args))
    if op == "/":
        return _size(args[0]) * _size(args[1]) / (args[1] * args[1])
    if op == "**" and args[1] is const(2):
        return _size(args[0]) ** 2
    if op == "if":
        return apply("if", args[0], _size(args[1]), _size(args[2]))
    raise _NotSteady


def _tests(term: Term) -> Sequence[Term]:
    """The arguments that it takes as formulas."""
    if term.op == "if":
        return term.args[:1]
    return term.args if term.op in ("not", "and", "or", "implies") else ()
