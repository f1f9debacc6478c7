"""A run as a factor graph, in which each variable is known or is a function of one node.

A step only adds its factors. Nothing is summed until a question brings its evidence, or until a
long run has piled up factors over nodes that no variable needs any more. A copy, a known value or a
function of one node adds nothing, so a deterministic theory never has a graph.
"""

from __future__ import annotations

import bisect
import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import SitcalcError
from sitcalc.evaluate.block import NoBelief, no_world
from sitcalc.evaluate.columns import Column, take
from sitcalc.evaluate.discrete import elimination
from sitcalc.evaluate.discrete.factors import MOST_CELLS, Factor, Scope, require_room, summed
from sitcalc.evaluate.discrete.marginals import Groups, Marginal
from sitcalc.evaluate.discrete.ordering import Costly
from sitcalc.evaluate.discrete.outcomes import Abbreviate, violation
from sitcalc.evaluate.discrete.schedule import schedule
from sitcalc.evaluate.discrete.templates import (
    CELLS_KEPT,
    Layout,
    Table,
    Template,
    Values,
    frame_of,
    templates,
    values_of,
)
from sitcalc.evaluate.discrete.weights import Weights, heavy
from sitcalc.memo import kept_on_first
from sitcalc.steps.operations import Forbid, Operation, Require
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import TRUE, Term, value_of
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Fault

# A variable's node and its `Values` there, or `KNOWN` and its value. Nodes count from 1.
View: TypeAlias = tuple[int, Any]
KNOWN = 0

# Tuning: an operation over three nodes or more is taken apart if it has more cells than this,
# and than this many for each of its subterms.
_WHOLE_CELLS, _CELLS_PER_SUBTERM = 2**7, 4
# Tuning: a large table over few nodes is split by its conditions, where that leaves nodes out.
_CONTEXT_CELLS, _CONTEXT_NODES = 2**14, 6
# Tuning: up to here an action's operation stays whole, if all the fluents fit in one array.
_DENSE_CELLS = 2**18
# Tuning: how many factors may pile up within a run, and from one run to the next.
_FACTORS_IN_A_RUN, _FACTORS_BETWEEN_RUNS = 2**11, 32
# Tuning: a node with no more values than this keeps them all.
_FEW_VALUES = 16

_QUESTION = Run.of()


class _Constraint(NamedTuple):
    """A factor with zeros, which may leave no world: how many there are with it, and its source."""

    factors: int
    position: int
    operation: Operation


class Network:
    """The weight of a world is the product of the `factors`. Its public methods change only copies.

    A node's values that are `margin` nats below its likeliest may be dropped, `dropped` at most.
    """

    def __init__(self, is_exact: bool) -> None:
        self.is_exact, self.amplification = is_exact, 1.0
        self.margin, self.dropped = math.inf, 0
        self.views: dict[str, View] = {}
        self.factors: list[Factor] = []
        self.sizes: dict[int, int] = {}
        # Each reading of a long sum finds the same running totals, which must not multiply.
        self._subterms: dict[tuple[Any, ...], View] = {}
        self._narrowed: dict[Template, list[View]] = {}
        self._constraints: list[_Constraint] = []
        self._nodes = self._settled = self._cells = 0
        self._is_due = False
        # Where the operations come from that are being added.
        self._run, self._position = _QUESTION, 0
        self._cheap = math.inf

    @staticmethod
    def of(run: Run, is_exact: bool, margin: float = math.inf, cheap: float = math.inf) -> Network:
        """Raises `Costly` at tables or a sum of more than `cheap` terms, as `joint` does.

        The priors are the same for most queries, so they are kept on their step.
        """
        if not len(run) or run.index[0] != START:
            return Network(is_exact).after(run)
        first = run.steps[run.order[0]]
        kept = _after_priors(first.whole)
        if (begun := kept.get(is_exact)) is None:
            begun = Network(is_exact)._copy(run, cheap)
            begun._add(_program(first.whole, True, is_exact)[0])
            begun._check_constraints()
            if begun._cells < CELLS_KEPT:
                kept[is_exact] = begun = begun._copy()
        if begun._cells > cheap:
            raise Costly
        later = begun._copy(run, cheap)
        later._forget(_program(first, True, is_exact)[1])
        later._settled, later._cells, later.margin = len(later.factors), 0, margin
        return later._through(1)

    @staticmethod
    def holding(variables: Mapping[str, Column], weights: Weights, amplification: float) -> Network:
        """A line of worlds as the values of one node."""
        network = Network(weights.is_exact)
        node = network._nodes = 1
        network.views = {name: _view(node, column) for name, column in variables.items()}
        network.factors, network.sizes = [Factor((node,), weights)], {node: weights.shape[0]}
        network.amplification = amplification
        return network

    def after(self, run: Run) -> Network:
        later = self._copy(run)._through(0)
        # Each question would sum again what has piled up, so a small state is kept up to date.
        is_full = len(later.factors) > 1.25 * later._settled + _FACTORS_BETWEEN_RUNS
        if is_full or (later._cells and later._is_dense(later._live(), _DENSE_CELLS)):
            later._compact()
        return later

    def joint(self, terms: Sequence[Term], given: Term = TRUE, cheap: float = math.inf) -> Marginal:
        asked = self._copy(cheap=cheap)
        conjuncts = given.args if given.op == "and" else () if given is TRUE else (given,)
        try:
            asked._add([_asking(part, None, self.is_exact) for part in conjuncts])
        except NoBelief:
            return Marginal([], Weights.ones((0,), self.is_exact), self.amplification)
        scope, layout = asked._answers(terms)
        return asked._marginal(layout, asked._joint(scope))

    @staticmethod
    def smoothed(run: Run, terms: Sequence[Term], stops: Sequence[int]) -> list[Marginal]:
        """The `joint` after each of `stops` steps, given the whole run; then that of no terms."""
        network, answers, stopping = Network(False), {}, set(stops)
        for position, step in enumerate(run):
            network._run, network._position = run, position
            network._step(step, run.index[position] == START)
            require_room(network._cells / 4)
            if position + 1 in stopping:
                network._run, network._position = _QUESTION, 0
                answers[position + 1] = network._answers(terms)
        network._run = run
        network._check_constraints()
        different = list(set(answers.values()))
        joints = elimination.marginals(network.factors, [s for s, _ in different], network.sizes)
        found = {a: network._marginal(a[1], w) for a, w in zip(different, joints, strict=True)}
        return [*(found[answers[stop]] for stop in stops), network.joint([])]

    def _answers(self, terms: Sequence[Term]) -> tuple[Scope, Layout]:
        """Adds what it takes for each term to be a function of one node."""
        names = [Auxiliary("answer", place) for place in range(len(terms))]
        self._add(
            [_asking(term, name, self.is_exact) for term, name in zip(terms, names, strict=True)]
        )
        return _lined_up([self.views.pop(name) for name in names])

    def _marginal(self, layout: Layout, weights: Weights) -> Marginal:
        weights = weights.map(np.ravel)
        if weights.shape[0] <= _WHOLE_CELLS:
            return _all_groups(layout).marginal(weights, self.amplification)
        (cells,) = weights.mantissa.nonzero()
        return _groups(layout, cells).marginal(weights[cells], self.amplification)

    def _copy(self, run: Run = _QUESTION, cheap: float = math.inf) -> Network:
        twin = copy.copy(self)
        twin.views, twin.sizes, twin.factors = dict(self.views), dict(self.sizes), [*self.factors]
        twin._subterms, twin._narrowed = dict(self._subterms), dict(self._narrowed)
        twin._constraints, twin._run, twin._position, twin._cheap = [], run, 0, cheap
        return twin

    def _through(self, start: int) -> Network:
        run, has_margin = self._run, self.margin < math.inf
        places = zip(run.order[start:].tolist(), (run.index[start:] == START).tolist(), strict=True)
        for self._position, (kind, is_start) in enumerate(places, start):
            operations = self._step(run.steps[kind], is_start)
            is_full = len(self.factors) > self._settled + _FACTORS_IN_A_RUN
            if is_full or self._cells > MOST_CELLS or self._is_due or has_margin:
                self._check_constraints()
                self._compact()
            if has_margin:
                self.dropped += operations
                self._drop_light_values()
        self._check_constraints()
        self._run = _QUESTION
        return self

    def _step(self, step: Step, is_start: bool) -> int:
        """Gives the number of its operations."""
        if not self._position % 64:
            check_deadline()
        program, dying = _program(step, is_start, self.is_exact)
        self._add(program)
        if dying:
            self._forget(dying)
        return len(program)

    def _forget(self, names: frozenset[str]) -> None:
        for name in names:
            self.views.pop(name, None)

    def _add(self, program: Sequence[Sequence[Template]]) -> None:
        """The templates of one operation are all done before any of their outputs is set."""
        views = self.views
        for group in program:
            if len(group) == 1:
                views[group[0].output] = self._result(group[0])
            else:
                views.update([(template.output, self._result(template)) for template in group])
        views.pop("", None)

    def _result(self, template: Template, may_split: bool = True) -> View:
        """Adds the factor of a template, and gives the view of its output if it has one."""
        inputs = list(map(self.views.__getitem__, template.names))
        if template.is_copy:
            return inputs[0]
        scope, layout = _lined_up(inputs)
        if not scope and template.value:
            # One world is quicker to compute than to look up. Only a fault needs the table.
            with suppress(Fault, SitcalcError):
                world = {name: view[1] for name, view in zip(template.names, inputs, strict=True)}
                return KNOWN, value_of(template.value, world)
        if 0 < len(scope) < len(inputs):
            pairs = zip(template.names, inputs, strict=True)
            known = {name: value for name, (node, value) in pairs if node == KNOWN}
            if known and (variant := template.given(known)) is not template:
                return self._result(variant, may_split)
        if len(scope) > 2 and may_split:
            cells = math.prod(map(self.sizes.__getitem__, scope))
            if cells > _CONTEXT_CELLS and len(scope) <= _CONTEXT_NODES and template.by_context:
                return list(map(self._result, template.by_context))[-1]
            if not self._is_whole(template, inputs, cells):
                return self._narrow_result(template)
        if template.slots:
            numbers = self._run.slots_at(self._position)
            layout += tuple([(None, numbers[slot]) for slot in template.slots])
        return self._instance(template, template.table(layout), scope)

    def _is_whole(self, template: Template, inputs: list[View], cells: int) -> bool:
        """Running totals of the same sum at two times would multiply. One dense table does not."""
        if cells <= _WHOLE_CELLS or cells <= min(_CELLS_PER_SUBTERM * template.length, MOST_CELLS):
            return True
        if self._run.index[self._position] == START or not self._is_dense(self._live()):
            return False
        return cells <= _DENSE_CELLS or self._narrowed.setdefault(template, inputs) != inputs

    def _narrow_result(self, template: Template) -> View:
        views, (parts, rests) = self.views, template.narrowed
        for part in parts:
            key = *part.operation.terms, *map(views.__getitem__, part.names)
            view = views[part.output] = self._subterms.get(key) or self._result(part, False)
            if not part.slots and isinstance(part.operation, Abbreviate):
                self._subterms[key] = view
        results = [self._result(rest, False) for rest in rests]
        self._forget(frozenset(part.output for part in parts))
        return results[-1]

    def _instance(self, template: Template, table: Table, scope: Scope) -> View:
        values, weights, codes, has_zeros, frame, amplification, cells = table
        if frame is not None:
            # Each such check sums the whole graph, which is therefore kept small.
            self._is_due = True
            is_alive = self._joint(scope).is_alive.ravel()
            if error := violation(template.operation, frame, is_alive, self._run, self._position):
                raise error
            if isinstance(template.operation, Forbid):
                # It removes no world that has weight, so its nodes need not be tied together.
                return KNOWN, None
        is_node = type(values) is Values
        if weights is None and codes is None:
            return (scope[0] if is_node else KNOWN), values
        node = KNOWN
        if is_node:
            node = self._nodes = self._nodes + 1
            self.sizes[node], scope = values.size, (*scope, node)
        self.factors.append(Factor(scope, weights, is_node and template.is_conditional, codes))
        self._cells += cells
        if self._cells > self._cheap:
            raise Costly
        if amplification > self.amplification:
            self.amplification = amplification
        if has_zeros:
            self._constrain(template)
        return node, values

    def _constrain(self, template: Template) -> None:
        """The latest factor has zeros."""
        self._constraints.append(_Constraint(len(self.factors), self._position, template.operation))
        scope, weights, _, _ = self.factors[-1]
        if not np.count_nonzero(weights.mantissa):
            self._check_constraints()
        if len(scope) == 1 and self._run is not _QUESTION:
            # Values that are ruled out give way to one that is not, lest they breed others.
            is_alive = weights.is_alive
            places = np.where(is_alive, np.arange(len(is_alive)), is_alive.argmax())
            for name in template.names:
                node, values = self.views[name]
                if node == scope[0]:
                    self.views[name] = _view(node, take(values.column, places))

    def _check_constraints(self) -> None:
        """Raises `NoBelief` at the first of them after which no world is left."""

        def is_empty(constraint: _Constraint) -> bool:
            earlier = self.factors[: constraint.factors]
            factors = [f for f in earlier if f.codes is not None or f.weights.has_zeros]
            return not elimination.joint(factors, (), self.sizes, self.is_exact).is_alive

        constraints, self._constraints = self._constraints, []
        if constraints and is_empty(constraints[-1]):
            first = constraints[bisect.bisect_left(constraints, True, key=is_empty)]
            raise no_world(self._run, first.position, first.operation)

    def _joint(self, scope: Scope) -> Weights:
        return elimination.joint(self.factors, scope, self.sizes, self.is_exact, self._cheap)

    def _live(self) -> set[int]:
        return {node for node, _ in self.views.values()} - {KNOWN}

    def _is_dense(self, nodes: set[int], most: int = MOST_CELLS) -> bool:
        is_few = len(nodes) < most.bit_length()
        return is_few and math.prod(map(self.sizes.__getitem__, nodes)) <= most

    def _compact(self) -> None:
        """Sums out the nodes that no variable needs: all of them if the state fits in one array."""
        live = self._live()
        is_dense = self._is_dense(live)
        subterms, self._subterms = self._subterms, {}
        for key, view in () if is_dense else subterms.items():
            if all(part[0] in live or part[0] == KNOWN for part in key if type(part) is tuple):
                live.add(view[0])
                self._subterms[key] = view
        in_full = partial(elimination.eliminated, cheap=self._cheap)
        reduce = in_full if is_dense else elimination.tidied
        needed = elimination.without_barren(self.factors, live)
        self.factors = self._merged(reduce(needed, live, self.sizes, self.is_exact))
        nodes = live.union(*(factor.scope for factor in self.factors))
        self.sizes = {node: size for node, size in self.sizes.items() if node in nodes}
        self._settled, self._cells, self._is_due = len(self.factors), 0, False
        require_room(sum(factor.cells for factor in self.factors) / 4, self.is_exact)

    def _drop_light_values(self) -> None:
        """A count that every action adds to would otherwise spread for ever."""
        live = self._live() - {f.scope[-1] for f in self.factors if f.codes is not None}
        large = (node for node in live if self.sizes[node] > _FEW_VALUES)
        masks = {node: heavy(self._joint((node,)), self.margin) for node in large}
        kept = {node: mask.nonzero()[0] for node, mask in masks.items() if not mask.all()}
        self.dropped += sum(self.sizes[node] for node in kept)
        self.factors, self.sizes = elimination.restricted(self.factors, kept, self.sizes)
        self._subterms = {}
        for name, (node, values) in self.views.items():
            if node in kept:
                self.views[name] = _view(node, take(values.column, kept[node]))

    def _merged(self, factors: Sequence[Factor]) -> list[Factor]:
        """One likelihood for each set of nodes, so that readings do not pile up."""
        alike: dict[frozenset[int], list[Factor]] = {}
        for factor in factors:
            if not factor.is_conditional:
                alike.setdefault(frozenset(factor.scope), []).append(factor)
        return [factor for factor in factors if factor.is_conditional] + [
            summed(same, same[0].scope, self.sizes, self.is_exact) if same[1:] else same[0]
            for same in alike.values()
        ]


@kept_on_first
def _after_priors(_: Step) -> dict[bool, Network]:
    """The network in floats and that in rationals, if they are small enough to keep."""
    return {}


@kept_on_first
def _program(
    step: Step, is_start: bool, is_exact: bool
) -> tuple[list[list[Template]], frozenset[str]]:
    """The templates of each operation, and the variables that are not needed after them."""
    if step.dying:
        program, dying = _program(step.whole, is_start, is_exact)
        return program, dying | step.dying
    operations, dying = schedule(step, is_start)
    return [templates(operation, is_exact) for operation in operations], dying


@lru_cache(maxsize=4096)
def _asking(term: Term, name: str | None, is_exact: bool) -> list[Template]:
    """The step that gives a term's value that `name`, or that requires it."""
    return templates(Require(term) if name is None else Abbreviate({name: term}), is_exact)


def _groups(layout: Layout, cells: Any = None) -> Groups:
    """Of the joint values of some nodes, in flat order: all, or those in `cells`."""
    names = list(map(str, range(len(layout))))
    frame = frame_of(names, layout)
    line = frame.at(np.arange(frame.size) if cells is None else cells, frozenset(names))
    return Groups.of("true", [line.variables[name] for name in names], line.shape)


_all_groups = lru_cache(maxsize=256)(_groups)


def _view(node: int, column: Column) -> View:
    values = values_of(column)
    return node if type(values) is Values else KNOWN, values


def _lined_up(views: Sequence[View]) -> tuple[Scope, Layout]:
    """The nodes of some views, and each view with the axis of its node among those."""
    if len(views) == 1:
        ((node, values),) = views
        return ((node,), ((0, values),)) if node else ((), ((None, values),))
    axes: dict[int, int] = {}
    layout = [(axes.setdefault(node, len(axes)) if node else None, v) for node, v in views]
    return tuple(axes), tuple(layout)
