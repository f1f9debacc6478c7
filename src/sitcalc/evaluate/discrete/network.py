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
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import NoBelief, no_world
from sitcalc.evaluate.discrete import elimination
from sitcalc.evaluate.discrete.columns import Column, Undefined, taken
from sitcalc.evaluate.discrete.factors import MOST_CELLS, Factor, Scope, require_room, summed
from sitcalc.evaluate.discrete.marginals import Groups, Marginal
from sitcalc.evaluate.discrete.outcomes import Abbreviate, violation
from sitcalc.evaluate.discrete.schedule import schedule
from sitcalc.evaluate.discrete.tables import (
    CELLS_KEPT,
    Layout,
    Piece,
    Table,
    Values,
    frame_of,
    pieces,
    values_of,
)
from sitcalc.evaluate.discrete.weights import Weights, heavy
from sitcalc.steps.operations import Forbid, Operation, Require
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import TRUE, Term
from sitcalc.terms.names import Auxiliary, Hidden

# A variable's node and its `Values` there, or `KNOWN` and its value. Nodes count from 1.
View: TypeAlias = tuple[int, Any]
KNOWN = 0
_NOTHING = ""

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


class _Constraint(NamedTuple):
    """A factor with zeros, which may leave no world: how many there are with it, and its source."""

    factors: int
    position: int
    operation: Operation


class Network:
    """The weight of a world is the product of the `factors`. Its methods change only copies.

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
        self._narrowed: dict[Piece, list[View]] = {}
        self._constraints: list[_Constraint] = []
        self._nodes = self._settled = self._cells = 0
        self._is_due = False

    @staticmethod
    def of(run: Run, is_exact: bool, margin: float = math.inf) -> Network:
        """The priors are the same for most queries, so they are kept on their step."""
        if not len(run) or run.index[0] != START:
            return Network(is_exact).after(run)
        first = run.steps[run.order[0]]
        shelf = first.whole.compiled
        begun = shelf.get((Network, is_exact))
        if begun is None:
            begun = Network(is_exact)
            begun._do(_program(first, True, is_exact)[0], run, 0)
            begun._check_constraints(run)
            if begun._cells < CELLS_KEPT:
                shelf[Network, is_exact] = begun
        later = begun._copy()
        later._forget(schedule(first, True).dying)
        later._settled, later._cells, later.margin = len(later.factors), 0, margin
        return later._through(run, 1)

    @staticmethod
    def holding(columns: Mapping[str, Column], weights: Weights, amplification: float) -> Network:
        """A line of worlds as the values of one node."""
        network = Network(weights.is_exact)
        node = network._nodes = 1
        network.views = {name: _view(node, column) for name, column in columns.items()}
        network.factors, network.sizes = [Factor((node,), weights)], {node: weights.shape[0]}
        network.amplification = amplification
        return network

    def after(self, run: Run) -> Network:
        later = self._copy()._through(run, 0)
        # Each question would sum again what has piled up, so a small state is kept up to date.
        is_full = len(later.factors) > 1.25 * later._settled + _FACTORS_BETWEEN_RUNS
        if is_full or (later._cells and later._is_dense(later._live(), _DENSE_CELLS)):
            later._compact()
        return later

    def joint(self, terms: Sequence[Term], given: Term = TRUE) -> Marginal:
        asked = self._copy()
        conjuncts = given.args if given.op == "and" else () if given is TRUE else (given,)
        try:
            asked._do([_asking(part, None, self.is_exact) for part in conjuncts], _QUESTION, 0)
        except NoBelief:
            return Marginal([], Weights.ones((0,), self.is_exact), self.amplification)
        scope, layout = asked._answers(terms)
        return asked._marginal(layout, asked._joint(scope))

    @staticmethod
    def smoothed(
        run: Run, terms: Sequence[Term], stops: Sequence[int]
    ) -> tuple[list[Marginal], float]:
        """The `joint` after each of `stops` steps, given the whole run; and its log-weight."""
        network, answers, stopping = Network(False), {}, set(stops)
        for position, step in enumerate(run):
            check_deadline()
            program, dying = _program(step, run.index[position] == START, False)
            network._do(program, run, position)
            network._forget(dying)
            require_room(network._cells / 4)
            if position + 1 in stopping:
                answers[position + 1] = network._answers(terms)
        network._check_constraints(run)
        different = list(set(answers.values()))
        joints = elimination.marginals(network.factors, [s for s, _ in different], network.sizes)
        found = {a: network._marginal(a[1], w) for a, w in zip(different, joints, strict=True)}
        return [found[answers[stop]] for stop in stops], float(network._joint(()).logs())

    def _answers(self, terms: Sequence[Term]) -> tuple[Scope, Layout]:
        """Adds what it takes for each term to be a function of one node."""
        names = [Auxiliary("answer", place) for place in range(len(terms))]
        pairs = zip(terms, names, strict=True)
        self._do([_asking(term, name, self.is_exact) for term, name in pairs], _QUESTION, 0)
        return _lined_up([self.views.pop(name) for name in names])

    def _marginal(self, layout: Layout, weights: Weights) -> Marginal:
        names, weights = list(map(str, range(len(layout)))), weights.map(np.ravel)
        cells = weights.is_alive.nonzero()[0]
        columns = frame_of(names, layout).at(cells, frozenset(names)).columns
        groups = Groups.of("true", [columns[name] for name in names], cells.shape)
        return groups.marginal(weights[cells], self.amplification)

    def _copy(self) -> Network:
        twin = copy.copy(self)
        twin.views, twin.sizes = dict(self.views), dict(self.sizes)
        twin.factors = list(self.factors)
        twin._subterms, twin._narrowed = dict(self._subterms), dict(self._narrowed)
        twin._constraints = []
        return twin

    def _through(self, run: Run, start: int) -> Network:
        programs: list[Any] = [None] * len(run.steps)
        for position, kind in enumerate(run.order[start:].tolist(), start):
            if programs[kind] is None:
                programs[kind] = _program(
                    run.steps[kind], run.index[position] == START, self.is_exact
                )
            program, dying = programs[kind]
            self._do(program, run, position)
            self._forget(dying)
            if not position % 64:
                check_deadline()
            is_full = (
                len(self.factors) > self._settled + _FACTORS_IN_A_RUN or self._cells > MOST_CELLS
            )
            if is_full or self._is_due or self.margin < math.inf:
                self._check_constraints(run)
                self._compact()
            if self.margin < math.inf:
                self.dropped += len(program)
                self._drop_light_values()
        self._check_constraints(run)
        return self

    def _forget(self, names: frozenset[str]) -> None:
        for name in names:
            self.views.pop(name, None)

    def _do(self, program: Sequence[Sequence[Piece]], run: Run, position: int) -> None:
        """The pieces of one operation are all done before any of their outputs is set."""
        views = self.views
        for group in program:
            if len(group) == 1:
                views[group[0].output or _NOTHING] = self._result(group[0], run, position)
                continue
            results = [self._result(piece, run, position) for piece in group]
            for piece, view in zip(group, results, strict=True):
                views[piece.output or _NOTHING] = view
        views.pop(_NOTHING, None)

    def _result(self, piece: Piece, run: Run, position: int, may_split: bool = True) -> View:
        """Does a piece, and gives the view of its output if it has one."""
        inputs = list(map(self.views.__getitem__, piece.names))
        if piece.is_copy and not isinstance(piece.names[0], Hidden):
            return inputs[0]
        scope, layout = _lined_up(inputs)
        if len(scope) > 2 and may_split:
            pairs = zip(piece.names, inputs, strict=True)
            known = [(name, v) for name, (n, v) in pairs if n == KNOWN and type(v) is not Undefined]
            if known:
                return self._result(piece.given(tuple(known)), run, position)
            cells = math.prod(map(self.sizes.__getitem__, scope))
            if cells > _CONTEXT_CELLS and len(scope) <= _CONTEXT_NODES and piece.by_context:
                return [self._result(half, run, position) for half in piece.by_context][-1]
            if not self._is_whole(piece, inputs, cells, run.index[position] != START):
                return self._narrow_result(piece, run, position)
        if piece.slots:
            numbers = run.slots_at(position)
            layout += tuple([(None, numbers[slot]) for slot in piece.slots])
        return self._added(piece.table(layout), scope, piece, run, position)

    def _is_whole(self, piece: Piece, inputs: list[View], cells: int, is_action: bool) -> bool:
        """Running totals of the same sum at two times would multiply. One dense table does not."""
        if cells <= _WHOLE_CELLS or cells <= min(_CELLS_PER_SUBTERM * piece.length, MOST_CELLS):
            return True
        if not is_action or not self._is_dense(self._live()):
            return False
        return cells <= _DENSE_CELLS or self._narrowed.setdefault(piece, inputs) != inputs

    def _narrow_result(self, piece: Piece, run: Run, position: int) -> View:
        views, (parts, rests) = self.views, piece.narrowed
        for part in parts:
            key = *part.operation.terms, *map(views.__getitem__, part.names)
            view = self._subterms.get(key) or self._result(part, run, position, may_split=False)
            views[part.output or _NOTHING] = view
            if not part.slots and isinstance(part.operation, Abbreviate):
                self._subterms[key] = view
        results = [self._result(rest, run, position, may_split=False) for rest in rests]
        self._forget(frozenset(part.output or _NOTHING for part in parts))
        return results[-1]

    def _added(self, table: Table, scope: Scope, piece: Piece, run: Run, position: int) -> View:
        values, weights, codes, has_zeros, frame, amplification, cells = table
        if frame is not None:
            # Each such check sums the whole graph, which is therefore kept small.
            self._is_due = True
            is_alive = self._joint(scope).is_alive.ravel()
            if error := violation(piece.operation, frame, is_alive, run, position):
                raise error
        if isinstance(piece.operation, Forbid):
            # It removes no world that has weight, so its nodes need not be tied together.
            return KNOWN, None
        is_node = type(values) is Values
        if weights is None and codes is None:
            return (scope[0] if is_node else KNOWN), values
        node = KNOWN
        if is_node:
            node = self._nodes = self._nodes + 1
            self.sizes[node] = values.size
        factor = Factor(
            (*scope, node) if node else scope, weights, is_node and piece.is_conditional, codes
        )
        self.factors.append(factor)
        self._cells += cells
        self.amplification = max(self.amplification, amplification)
        if has_zeros:
            self._constrain(factor, piece, run, position)
        return node, values

    def _constrain(self, factor: Factor, piece: Piece, run: Run, position: int) -> None:
        self._constraints.append(_Constraint(len(self.factors), position, piece.operation))
        is_alive = factor.weights.is_alive
        if not is_alive.any():
            self._check_constraints(run)
        if len(factor.scope) == 1 and run is not _QUESTION:
            # Values that are ruled out give way to one that is not, lest they breed others.
            places = np.where(is_alive, np.arange(len(is_alive)), is_alive.argmax())
            for name in piece.names:
                node, values = self.views[name]
                if node == factor.scope[0]:
                    self.views[name] = _view(node, taken(values.column, places))

    def _check_constraints(self, run: Run) -> None:
        """Raises `NoBelief` at the first of them after which no world is left."""

        def is_empty(constraint: _Constraint) -> bool:
            earlier = self.factors[: constraint.factors]
            factors = [f for f in earlier if f.codes is not None or f.weights.has_zeros]
            return not elimination.joint(factors, (), self.sizes, self.is_exact).is_alive

        constraints, self._constraints = self._constraints, []
        if constraints and is_empty(constraints[-1]):
            first = constraints[bisect.bisect_left(constraints, True, key=is_empty)]
            raise no_world(run, first.position, first.operation)

    def _joint(self, scope: Scope) -> Weights:
        return elimination.joint(self.factors, scope, self.sizes, self.is_exact)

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
        reduce = elimination.eliminated if is_dense else elimination.tidied
        needed = elimination.without_barren(self.factors, live)
        self.factors = self._merged(reduce(needed, live, self.sizes, self.is_exact))
        nodes = live.union(*(factor.scope for factor in self.factors))
        self.sizes = {node: size for node, size in self.sizes.items() if node in nodes}
        self._settled, self._cells, self._is_due = len(self.factors), 0, False
        require_room(sum(factor.cells for factor in self.factors) / 4, self.is_exact)

    def _drop_light_values(self) -> None:
        """A count that every action adds to would otherwise spread for ever."""
        live = self._live() - {f.scope[-1] for f in self.factors if f.codes is not None}
        masks = {
            n: heavy(self._joint((n,)), self.margin) for n in live if self.sizes[n] > _FEW_VALUES
        }
        kept = {node: mask.nonzero()[0] for node, mask in masks.items() if not mask.all()}
        self.dropped += sum(self.sizes[node] for node in kept)
        self.factors, self.sizes = elimination.restricted(self.factors, kept, self.sizes)
        self._subterms = {}
        for name, (node, values) in self.views.items():
            if node in kept:
                self.views[name] = _view(node, taken(values.column, kept[node]))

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


_QUESTION = Run.of()


@lru_cache(maxsize=4096)
def _asking(term: Term, name: str | None, is_exact: bool) -> list[Piece]:
    """The step that gives a term's value that `name`, or that requires it."""
    return pieces(Require(term) if name is None else Abbreviate({name: term}), is_exact)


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


def _program(
    step: Step, is_start: bool, is_exact: bool
) -> tuple[list[list[Piece]], frozenset[str]]:
    """The pieces of each operation, and the variables that are not needed after them."""
    found = step.compiled.get((Piece, is_exact))
    if found is None:
        operations, dying = schedule(step, is_start)
        found = step.compiled[Piece, is_exact] = [pieces(op, is_exact) for op in operations], dying
    return found
