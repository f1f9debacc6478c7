"""Terms in all samples at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.particles import columns
from sitcalc.evaluate.particles.arithmetic import COMPARISONS, ROUNDINGS, applied
from sitcalc.evaluate.particles.budget import Meter
from sitcalc.evaluate.particles.columns import Column, Mask, is_constant, loose_floats
from sitcalc.evaluate.particles.waves import LARGEST_ANGLE, sine_and_cosine
from sitcalc.terms import FORMULAS, Term, apply, names_in
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Fault, truth

# Rounding the arguments of these could change more than the last digits.
_ABRUPT = FORMULAS | ROUNDINGS | {"mod", "atan2"}

# Two floats that are this near, for their size, may differ by rounding alone.
_ROUNDING = 2.0**-43
_VARIED = 2.0**-23
_PROBES = 512


class Evaluator:
    """Computes each subterm once. A `Fault` counts only in samples that need that subterm."""

    def __init__(self, variables: Mapping[str, Column], count: int, meter: Meter) -> None:
        self.variables, self.count, self.meter = variables, count, meter
        self._columns: dict[Term, Column] = {}
        self._floats: dict[Term, Any] = {}

    def column(self, term: Term) -> Column:
        if term.value is not None:
            return term.value
        if term.op == "var":
            return self.variables[term.label]
        if term not in self._columns:
            self.meter.charge(self.count)
            self._columns[term] = self._column(term)
        return self._columns[term]

    def truths(self, formula: Term) -> Any:
        """A mask, or one truth value if that is certain to hold for all worlds."""
        return columns.truths(self.column(formula))

    def floats(self, term: Term) -> Any:
        """For weights and parameters, which need no exact values but in their conditions."""
        if term not in self._floats:
            self._floats[term] = self._rounded(term)
        return self._floats[term]

    def within(self, mask: Mask, *terms: Term) -> Evaluator:
        """The evaluator of `terms` in some of the samples."""
        places = np.flatnonzero(mask)
        names = names_in(terms)
        self.meter.charge(self.count * len(names))
        variables = {name: columns.take(self.variables[name], places) for name in names}
        return Evaluator(variables, len(places), self.meter)

    def _column(self, term: Term) -> Column:
        op, args = term.op, term.args
        if op in ("if", "case"):
            index, options = self._choice(term)
            if not np.ndim(index):
                return self.column(options[int(index)])
            return columns.select(index, self._options(index, options, Evaluator.column))
        if op in ("and", "or"):
            return self._junction(args, op == "and")
        if op == "implies":
            return self.column(~args[0] | args[1])
        if op == "not" and not is_constant(self.column(args[0])):
            return ~self.truths(args[0])
        if op in ("sin", "cos") and self._has_waves(args[0]):
            return self._columns[term]
        result = applied(term, [self.column(arg) for arg in args], self.meter)
        return self._with_ties(term, result) if op in COMPARISONS else result

    def _has_waves(self, angle: Term) -> bool:
        """Computes the sine and the cosine of an angle that varies: they mostly come as a pair."""
        angles = self.column(angle)
        if not columns.is_continuous(angles) or not abs(angles).max() < LARGEST_ANGLE:
            return False
        pair = apply("sin", angle), apply("cos", angle)
        self._columns.update(zip(pair, sine_and_cosine(angles), strict=True))
        return True

    def _rounded(self, term: Term) -> Any:
        op, args = term.op, term.args
        if term.value is not None or op not in OPERATORS or op in _ABRUPT:
            return columns.floats(self.column(term))
        self.meter.charge(self.count)
        if op in ("if", "case"):
            index, options = self._choice(term)
            if not np.ndim(index):
                return self.floats(options[int(index)])
            return columns.chosen(index, self._options(index, options, Evaluator.floats))
        if op == "log" and args[0].op in ("+", "-", "abs"):
            # A weight such as 1 - p - q must be 0 where it cancels.
            return np.log(columns.floats(self.column(args[0])))
        return OPERATORS[op].numpy(*map(self.floats, args))

    def _choice(self, term: Term) -> tuple[Any, Sequence[Term]]:
        """The options of an `if` or a `case`, and which of them each sample takes."""
        if term.op == "if":
            return self.truths(term.args[0]), (term.args[2], term.args[1])
        key, *rest, default = term.args
        rows = {match.value: row for match, row in zip(rest[-2::-2], rest[::-2], strict=True)}
        codes, table, _ = columns.coded(self.column(key))
        places: dict[Term, int] = {}
        index = np.array([places.setdefault(rows.get(v, default), len(places)) for v in table])
        if columns.is_continuous(self.column(key)):
            return 0, [default]
        return index.take(codes), list(places)

    def _options(
        self, index: Any, options: Sequence[Term], compute: Callable[[Evaluator, Term], Any]
    ) -> list[Any]:
        found = []
        for place, option in enumerate(options):
            try:
                found.append(compute(self, option))
            except Fault:
                found.append(self._only(index == place, option, compute))
        known = next(item for item in found if item is not None)
        return [known if item is None else item for item in found]

    def _only(self, needed: Mask, term: Term, compute: Callable[[Evaluator, Term], Any]) -> Any:
        """`term` where it is `needed`, and anything elsewhere. None if it is needed nowhere."""
        if not needed.any():
            return None
        return spread(compute(self.within(needed, term), term), needed)

    def _junction(self, parts: Sequence[Term], neutral: bool) -> Column:
        undecided = np.True_
        for part in parts:
            try:
                holds = self.truths(part)
            except Fault:
                if not undecided.ndim:
                    raise
                if (holds := self._only(undecided, part, Evaluator.truths)) is None:
                    continue
            if not holds.ndim and holds != neutral:
                return truth(not neutral)
            undecided = undecided & (holds if neutral else ~holds)
        result = undecided if neutral else ~undecided
        return result if result.ndim else truth(result)

    def _with_ties(self, comparison: Term, result: Column) -> Column:
        """Two reals that stem from one draw can be equal, as in `x - after(0, x) = 0.3`.

        Samples that pile up within rounding of a tie, with none just beyond, show such an atom.
        But if nothing in the comparison varies by more than that, it may be a very narrow peak.
        """
        sides = [self.column(side) for side in comparison.args]
        is_inexact = columns.varying(sides[0]) | columns.varying(sides[1])
        if is_constant(result) or not is_inexact.any():
            return result
        summands = [arg for side in comparison.args if side.op in ("+", "-") for arg in side.args]
        numbers = [loose_floats(column) for column in (*sides, *map(self.column, summands))]
        stride = self.count // _PROBES + 1
        gaps = _relative_gaps([array[::stride] if array.ndim else array for array in numbers])
        near = np.count_nonzero((gaps > 0) & (gaps < _ROUNDING))
        if near <= 10 * np.count_nonzero((gaps >= _ROUNDING) & (gaps < 1024 * _ROUNDING)):
            return result
        is_tie = is_inexact & (_relative_gaps(numbers) < _ROUNDING)
        tied = [array[is_tie] for array in numbers if array.ndim]
        if not any(np.ptp(array) > _VARIED * np.abs(array).max() for array in tied):
            raise LimitExceeded(
                f"this needs sampling, in floats, and they cannot decide `{comparison}`:"
                " its sides differ by no more than rounding"
            )
        return np.where(is_tie, comparison.op in ("=", "=<", ">="), result)


def spread(column: Column, mask: Mask) -> Column:
    """A column of the samples in `mask` as one of all samples, with any value for the others."""
    return columns.take(column, np.maximum(np.cumsum(mask) - 1, 0))


def _relative_gaps(numbers: Sequence[Any]) -> Any:
    return abs(numbers[0] - numbers[1]) / sum(map(abs, numbers))
