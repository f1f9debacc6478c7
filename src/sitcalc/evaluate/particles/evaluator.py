"""Terms in all samples at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import Column, Mask, is_constant, loose_floats
from sitcalc.evaluate.particles.arithmetic import COMPARISONS, ROUNDINGS, applied
from sitcalc.evaluate.particles.budget import Meter
from sitcalc.evaluate.particles.smooth import SMOOTH, Smooth, waves
from sitcalc.terms import FORMULAS, Term, apply, names_in
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Fault, truth

# Rounding the arguments of these could change more than the last digits.
_ABRUPT = FORMULAS | ROUNDINGS | {"mod", "atan2"}

# Two floats that are this near, for their size, may differ by rounding alone.
_ROUNDING = 2.0**-43
_VARIED = 2.0**-36
_PROBES = 512


class Evaluator:
    """Computes each subterm once. A `Fault` counts only in samples that need that subterm.

    If it `is_lenient`, a test that turns on less than rounding goes as the floats have it.
    """

    def __init__(
        self,
        variables: Mapping[str, Column],
        count: int,
        meter: Meter,
        waves: dict[Term, Any] | None = None,
        is_lenient: bool = False,
    ) -> None:
        """`waves` has sines and cosines that earlier evaluators of these variables have found."""
        self.variables, self.count, self.meter = variables, count, meter
        self.is_lenient = is_lenient
        self._waves = {} if waves is None else waves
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

    def having(self, name: str, values: Column) -> Evaluator:
        """For the density of a law at proposed `values`, to which no tie matters."""
        return Evaluator({**self.variables, name: values}, self.count, self.meter, is_lenient=True)

    def within(self, mask: Mask, *terms: Term) -> Evaluator:
        """The evaluator of `terms` in some of the samples."""
        places = np.flatnonzero(mask)
        names = names_in(terms)
        self.meter.charge(self.count * len(names))
        variables = {name: columns.take(self.variables[name], places) for name in names}
        return Evaluator(variables, len(places), self.meter, is_lenient=self.is_lenient)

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
        if op in SMOOTH and op != "mod" and (found := self._at_once(term, True)) is not None:
            return found
        values = [self.column(arg) for arg in args]
        if op in ROUNDINGS or op == "mod":
            values[0] = self._at_stairs(term, values)
        result = applied(term, values, self.meter)
        return self._with_ties(term, result) if op in COMPARISONS else result

    def _at_once(self, term: Term, is_value: bool) -> Any:
        """A smooth term of reals by straight-line code. None if an exact 0 might make it exact."""
        variables = self.variables
        reals = frozenset([name for name in term.names if columns.is_continuous(variables[name])])
        if not reals:
            return None
        smooth = Smooth.of(term, reals, is_value)
        inputs = []
        for part in smooth.parts:
            if part.op == "var" and part.label in reals:
                inputs.append(variables[part.label])
            elif part in smooth.waves:
                if part not in self._waves:
                    self.meter.charge(8 * self.count)
                    self._waves.update(waves(part.args[0], variables[part.args[0].label]))
                inputs.append(self._waves[part])
            elif not is_value:
                inputs.append(self.floats(part))
            elif columns.is_continuous(column := self.column(part)):
                inputs.append(column)
            elif is_constant(column) and column != 0:
                inputs.append(columns.floats(column))
            else:
                return None
        self.meter.charge(self.count * smooth.cost)
        return smooth.code(inputs)[0]

    def _rounded(self, term: Term) -> Any:
        op, args = term.op, term.args
        if op in SMOOTH and (found := self._at_once(term, False)) is not None:
            return found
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
        sides = [self.column(side) for side in comparison.args]
        is_inexact = columns.varying(sides[0]) | columns.varying(sides[1])
        if is_constant(result) or not is_inexact.any():
            return result
        left, right = map(loose_floats, sides)
        is_tie = self._ties(comparison, left, right, is_inexact)
        if is_tie is None:
            return result
        return np.where(is_tie & is_inexact, comparison.op in ("=", "=<", ">="), result)

    def _at_stairs(self, rounding: Term, values: list[Column]) -> Column:
        """What is rounded, but exactly on a stair where it ties with one."""
        if not columns.varying(values[0]).any() or not all(map(is_constant, values[1:])):
            return values[0]
        numbers = loose_floats(values[0])
        unit = values[1] if values[1:] else mpq(1, 2 if rounding.op == "round" else 1)
        stairs = np.rint(numbers / columns.floats(unit)) * (rounding.op != "sign")
        is_tie = self._ties(
            rounding, numbers, stairs * columns.floats(unit), columns.varying(values[0])
        )
        if is_tie is None:
            return values[0]
        exact = applied(
            apply("*", *rounding.args[:1] * 2), [stairs.astype(np.int64), unit], self.meter
        )
        return columns.select(is_tie & columns.varying(values[0]), [values[0], exact])

    def _ties(self, test: Term, left: Any, right: Any, is_inexact: Any) -> Any:
        """Where two reals that stem from one draw are equal, as in `x - after(0, x) = 0.3`.

        A law with a density leaves no pile of samples within rounding of a tie and none just
        beyond, so such a pile is an atom. None if there is none. But if nothing in `test` takes
        more values than there are stairs, the pile may be a narrow peak, or the work of rounding.
        """
        size = sum(map(self._magnitude, test.args)) + math.ulp(0)
        relative = np.broadcast_to(np.where(is_inexact, abs(left - right) / size, 1), self.count)
        gaps = relative[:: self.count // _PROBES + 1]
        near = np.count_nonzero(gaps < _ROUNDING)
        if near <= 10 * np.count_nonzero((gaps >= _ROUNDING) & (gaps < 1024 * _ROUNDING)):
            return None
        is_tie = relative < _ROUNDING
        parts = (left, right, *(loose_floats(self.column(part)) for part in _summands(test.args)))
        stairs = 1 if test.op in COMPARISONS else _variety(right, is_tie)
        if any(_variety(part, is_tie) > stairs for part in parts):
            return is_tie
        if self.is_lenient:
            return None
        raise LimitExceeded(
            f"this needs sampling, in floats, and they cannot decide `{test}`:"
            " it turns on less than rounding"
        )

    def _magnitude(self, term: Term) -> Any:
        """What its rounding error is a share of: its size, if no sum in it had cancelled."""
        if term.op in ("+", "-", "neg", "abs"):
            return sum(map(self._magnitude, term.args))
        if term.op == "*":
            return math.prod(map(self._magnitude, term.args))
        if term.op == "/":
            return self._magnitude(term.args[0]) / abs(loose_floats(self.column(term.args[1])))
        return abs(loose_floats(self.column(term)))


def _variety(numbers: Any, where: Mask) -> int:
    """How many of these numbers differ by more than rounding."""
    if not np.ndim(numbers):
        return 1
    some = np.sort(numbers[where])
    return 1 + int(np.count_nonzero(np.diff(some) > _VARIED * abs(some).max()))


def _summands(terms: Sequence[Term]) -> Iterator[Term]:
    """What has been added up to make these, and may have cancelled."""
    for term in terms:
        if term.op in ("+", "-"):
            yield from term.args
        if term.op in ("+", "-", "neg", "abs", "*", "/"):
            yield from _summands(term.args)


def spread(column: Column, mask: Mask) -> Column:
    """A column of the samples in `mask` as one of all samples, with any value for the others."""
    return columns.take(column, np.maximum(np.cumsum(mask) - 1, 0))
