"""Weights that depend on an action's numbers, computed in floats for many actions and rows at once.

Whatever does not mention a slot is still computed exactly, once for each row. A comparison that
floats could get wrong marks its entry as doubtful, and that entry is left to the exact kernel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sitcalc.evaluate.arrays import ArrayFunction, Floats, Integers
from sitcalc.evaluate.families import at_most, equal, less
from sitcalc.evaluate.operations import Forbid, Observe, Operation, Require, Weigh
from sitcalc.evaluate.steps import Run
from sitcalc.evaluate.table.kernels import Kernel, Offence, Row, is_graded
from sitcalc.evaluate.table.scalars import Function, World, rounded_function
from sitcalc.evaluate.table.weights import Array, Logs, Weights
from sitcalc.limits import check_deadline
from sitcalc.terms import FALSE, ONE, ZERO, Term, apply, const, postorder, replace, rewrite, var
from sitcalc.values import Fault

_COMPARISONS = frozenset(["=", "\\=", "<", "=<", ">", ">="])
_STEADY = {"var", "if", "not", "and", "or", "implies", "+", "-", "*", "/", "**", "neg"}
_STEADY |= {"abs", "min", "max", "sqrt", "exp", "expm1", "lgamma", "logaddexp", "ndtr", "log_ndtr"}
_MARGIN = const(1e-12)
# Beyond this a float has too few decimals left for a difference such as `Z - h`.
_LARGEST_SLOT = 1e5
_SAMPLE = 16


class _NotSteady(Exception):
    """There is no bound on how far rounding can move the term."""


class Reading:
    """A `kernel` without outputs that mentions slots. `names` are its other inputs."""

    def __init__(self, kernel: Kernel, weights: Weights) -> None:
        self._kernel, self._weights = kernel, weights
        self.slots, self.names = kernel.slots, kernel.names
        logs = [rewrite(term, _without_case) for term in log_terms(kernel.operation)]
        nodes = [node for node in postorder(logs, _has_slots) if _has_slots(node)]
        doubt = apply("or", *map(_doubt, nodes))
        self._has_ties = doubt is not FALSE
        terms = [*logs, doubt]
        nodes = postorder(terms, _has_slots)
        exact = [node for node in nodes if node.names and not _has_slots(node)]
        tests = {test for node in nodes if _has_slots(node) for test in _tests(node)} | {doubt}
        self._features = [_feature(apply("if", n, ONE, ZERO) if n in tests else n) for n in exact]
        stand_ins = {node: var(str(index)) for index, node in enumerate(exact)}
        stand_ins |= {node: equal(stand_ins[node], ONE) for node in exact if node in tests}
        self._function = ArrayFunction([replace(term, stand_ins) for term in terms])

    @staticmethod
    def of(kernel: Kernel, weights: Weights) -> Reading | None:
        if kernel.outputs or not kernel.slots or not isinstance(weights, Logs):
            return None
        try:
            return Reading(kernel, weights)
        except _NotSteady:
            return None

    def suits(self, run: Run, positions: Integers) -> bool:
        """Small whole numbers tie all the time and recur, so exact weights are worth keeping."""
        if self._has_ties:
            firsts = run.first[positions[:_SAMPLE]].tolist()
            some = [float(run.numerals.items[at + int(s[1:])]) for at in firsts for s in self.slots]
            if all(abs(number) < 256 and number % 0.5 == 0 for number in some):
                return False
        return all(np.abs(run.floats(slot, positions)).max() < _LARGEST_SLOT for slot in self.slots)

    def features(self, rows: Sequence[Row]) -> Floats:
        """A line for each part that mentions no slot, over rows that hold the values of `names`."""
        worlds = [dict(zip(self.names, row, strict=True)) for row in rows]
        lines = [list(map(feature, worlds)) for feature in self._features]
        return np.array(lines).reshape(len(lines), len(rows))

    def weights(self, features: Floats, run: Run, positions: Integers) -> Array:
        """A line of weights for each position, with NaN for those that need `settle`.

        Each feature has a line for each position, or one for them all.
        """
        arrays = {slot: run.floats(slot, positions)[:, None] for slot in self.slots}
        arrays.update((str(index), feature) for index, feature in enumerate(features))
        found: Array = np.full((len(positions), features.shape[2]), math.nan, self._weights.dtype)
        try:
            log, *density, doubt = self._function(arrays)
        except Fault:
            return found
        if density:
            log = np.where(log == -math.inf, density[0] + self._weights.density, log)
        is_sure = ~(doubt | np.isnan(features).any(0)) & (log.real < math.inf)
        np.copyto(found, log, where=is_sure)
        return found

    def settle(self, found: Array, row: Callable[[int, int], Row], run: Run, at: Integers) -> None:
        """Puts exact weights for NaN, unless there is an `Offence`. `row` gives an entry's row."""
        known: dict[Row, Any] = {}
        for line, place in zip(*np.isnan(found).nonzero(), strict=True):
            check_deadline()
            values = (*map(run.slots_at(at[line]).__getitem__, self.slots), *row(line, place))
            if values not in known:
                known[values] = self._exact(values)
            found[line, place] = known[values]

    def _exact(self, values: Row) -> Any:
        try:
            outcomes = self._kernel(values)
        except Offence:
            return math.nan
        return outcomes[0][1] if outcomes else self._weights.zero


def _has_slots(term: Term) -> bool:
    return any(name[0] == "#" for name in term.names)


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
    if term.op != "case" or not _has_slots(term):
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
    if op == "var" or not _has_slots(term):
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


def _feature(term: Term) -> Function:
    function = rounded_function(term)

    def feature(world: World) -> float:
        try:
            return function(world)
        except Fault:
            return math.nan

    return feature
