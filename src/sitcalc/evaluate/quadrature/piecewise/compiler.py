"""The paths of a step for components of one shape, as Python that changes a component in place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from sitcalc.evaluate.cases import Answers, Case, Sides
from sitcalc.evaluate.quadrature.integration.regions import VARYING
from sitcalc.evaluate.quadrature.paths import Asking, Ending, Path, PathCompiler
from sitcalc.evaluate.quadrature.piecewise.addends import Addend, Lenient, addends
from sitcalc.evaluate.quadrature.piecewise.code import Code, Numerals, as_tuple
from sitcalc.evaluate.quadrature.piecewise.components import shaped, templates
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.memo import kept_on_first
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Assign, Draw, Observe, Operation, Weigh
from sitcalc.steps.step import Step
from sitcalc.terms import Term, apply, rewrite, substitute, var
from sitcalc.terms.names import Auxiliary, Slot, without_slots
from sitcalc.terms.values import Rational, is_rational


class Start(NamedTuple):
    """If it `is_exact`, sums of rationals are rounded only once they are taken."""

    shape: Term
    is_exact: bool


class Update:
    """What happens at the `end` of the path with these `answers`.

    `run` takes the component and the action's numerals. It adds the `addends`
    to the log weight and, unless they are None, sets `numbers` and `shape`. An exact reading is
    left for after that: its `equality` has what is read, and what that is seen to be.
    """

    def __init__(self, end: Ending, start: Start, answers: Answers) -> None:
        self.end, self.answers, case = end, answers, end.case
        self.addends: list[Addend] = []
        self.shape, self.numbers = start.shape, None
        self.equality = case.equalities[0] if case.equalities else None
        if end.fate != "through":
            return
        logs = (likelihood.log for likelihood in case.likelihoods)
        self.addends = list(addends(apply("+", case.log_chance, case.log_weight, *logs)))
        code = Code(start.is_exact)
        for addend in self.addends:
            addend.write(code)
        if case.order:
            code.add(f"component.order += {case.order}")
        if case.values != templates(start.shape):
            self.shape, self.numbers = shaped(case.values)
            code.add(f"component.numbers = {as_tuple([*map(code.exact, self.numbers)])}")
            code.add(f"component.shape = {code.given(self.shape)}")
        self.run = code.function()


class PiecewiseCompiler(PathCompiler):
    def _first_case(self) -> Path:
        return Path(templates(self._start.shape), VARYING)

    def _compiled(self, end: Ending) -> Update:
        return Update(end, self._start, self._answers)

    def _log_of(self, weights: Sequence[Term], sides: Sides) -> Term:
        logs = [logarithm(weight) for weight in weights]
        return Lenient(sides).resolved(apply("logaddexp", *logs) if len(logs) > 1 else logs[0])

    def _constrained(self, case: Path, source: Term, value: Term) -> Iterator[Path]:
        yield replace(case, equalities=((source, value),))


@lru_cache(maxsize=64)
def question(terms: tuple[Term, ...]) -> tuple[Step, Numerals]:
    """As one more step. The limits of comparisons become slots, so `h < 4` and `h < 5` are one."""
    limits: list[Rational] = []

    def with_slots(node: Term) -> Term:
        if node.op not in ORDERS | {"=", "\\="} or not is_rational(node.args[1].label):
            return node
        limits.append(node.args[1].label)
        return apply(node.op, node.args[0], var(Slot(len(limits) - 1)))

    return _asking(tuple(rewrite(term, with_slots) for term in terms)), limits


@lru_cache(maxsize=64)
def _asking(terms: tuple[Term, ...]) -> Step:
    return Step((Assign({Auxiliary("answer", place): term for place, term in enumerate(terms)}),))


def smooth_terms(operations: Sequence[Operation], shape: Term, answers: Answers) -> list[Term]:
    """The leaf of a question."""
    sides, values = Asking(Case({}, VARYING), answers), templates(shape)
    return [sides.resolved(substitute(term, values)) for term in operations[0].terms]


@kept_on_first
def sections(step: Step) -> list[Step]:
    """The parts that are compiled as one: the whole step, or else each of its operations.

    A draw or an exact reading changes which reals there are, and a weight must see the exact
    result of an assignment.
    """
    has_assigned = has_read = False
    for operation in step.operations:
        is_weighed = has_assigned and isinstance(operation, Observe | Weigh)
        if is_weighed or isinstance(operation, Draw) or has_read and operation.mentions:
            return list(map(_alone, step.operations))
        has_assigned |= isinstance(operation, Assign)
        has_read |= _may_read_exactly(operation)
    return [Step(step.operations)]


@kept_on_first
def _alone(operation: Operation) -> Step:
    return Step((operation,))


def _may_read_exactly(operation: Operation) -> bool:
    sources = [b.source for b in operation.branches] if isinstance(operation, Observe) else []
    return any(isinstance(source, Term) and without_slots(source.names) for source in sources)
