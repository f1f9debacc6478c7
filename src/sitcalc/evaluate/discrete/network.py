"""Many variables at once: each is known, or a function of one node in a graph of factors.

A step costs only as much as its own terms. A copy, a known value or a function of one node adds
nothing to the graph, so a deterministic theory never has one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import no_world
from sitcalc.evaluate.discrete.factors import Factor, Scope
from sitcalc.evaluate.discrete.graph import Graph
from sitcalc.evaluate.discrete.grids import Values, chosen
from sitcalc.evaluate.discrete.kernels import Offence
from sitcalc.evaluate.discrete.pieces import Piece, pieces
from sitcalc.evaluate.discrete.questions import Marginal, answers, question
from sitcalc.evaluate.discrete.rounding import Rounding
from sitcalc.evaluate.discrete.tabulation import Layout, Tabulated, merged, rows_at
from sitcalc.evaluate.discrete.weights import Weights
from sitcalc.steps.operations import Drop, Forbid, Require
from sitcalc.steps.step import Dropping, Run, Step, undropped
from sitcalc.terms import Term
from sitcalc.terms.values import Value

# A variable's node, and its value for each value of the node. Nodes count from 1.
View: TypeAlias = tuple[int, Values]
KNOWN = 0
# The subterms that were split off wide operations, by the views of their variables. Each reading of
# a long sum then finds the same running totals, where totals side by side would multiply.
Parts: TypeAlias = dict[tuple[tuple[Term, ...], tuple[View, ...]], View]

Program: TypeAlias = list[list[Piece] | Drop]

# The priors are the same for most queries, and are kept if they are no larger than this.
_CELLS_KEPT = 2**16
# An operation over three nodes or more is taken apart if it has more cells than this.
_WHOLE_CELLS = 128
_FRESH_KEPT = 16
_OUTPUT = attrgetter("output")


class Network:
    """Only `after` and `joint` change a network, and each changes a copy of its own."""

    dropped = 0

    def __init__(self, views: dict[str, View], graph: Graph, parts: Parts) -> None:
        self._views, self._graph, self._parts = views, graph, parts
        self._is_suspicious = False

    @staticmethod
    def of(run: Run, weights: Weights) -> Network:
        if not len(run) or (first := undropped(run.steps[run.order[0]])).slots:
            return Network({}, Graph(weights), {}).after(run)
        begun = first.compiled.get((Network, weights))
        if begun is None:
            begun = Network({}, Graph(weights), {})
            begun._do(_program(first, weights), run, 0)
            if begun._graph.cells < _CELLS_KEPT:
                first.compiled[Network, weights] = begun
        return begun._through(run, _dying(run.steps[run.order[0]]))

    def after(self, run: Run) -> Network:
        return self._through(run, None)

    def _through(self, run: Run, rest_of_first: Program | None) -> Network:
        """With `rest_of_first`, only that is left to do of the first position."""
        later = self._copy()
        graph = later._graph
        graph = later._graph
        programs = [_program(step, graph.weights) for step in run.steps]
        for position, kind in enumerate(run.order.tolist()):
            program = programs[kind] if position or rest_of_first is None else rest_of_first
            later._do(program, run, position)
            if position % 64 == 0:
                check_deadline()
            if graph.fresh and (graph.is_due or later._is_suspicious):
                later._settle(run)
        if graph.may_be_empty or len(graph.fresh) > _FRESH_KEPT:
            later._settle(run)
        return later

    def log_total(self) -> tuple[float, Rounding]:
        return self._graph.log_total()

    def joint(self, terms: Sequence[Term]) -> Marginal:
        asked = self._copy()
        run, weights = question(tuple(terms), ()), self._graph.weights
        asked._do(_program(run.steps[0], weights), run, 0)
        scope, layout = _lined_up([asked._views[name] for name in answers(len(terms))])
        table, level, rounding = asked._graph.marginal(scope)
        layout, table = merged(layout, np.atleast_1d(table), weights)
        is_alive = weights.alive(table)
        return Marginal(rows_at(layout, is_alive), table[is_alive], level, rounding)

    def _copy(self) -> Network:
        twin = Network(self._views.copy(), self._graph.copy(), self._parts.copy())
        twin._is_suspicious = self._is_suspicious
        return twin

    def _do(self, program: Program, run: Run, position: int) -> None:
        views = self._views
        for part in program:
            if isinstance(part, Drop):
                for name in part.names:
                    views.pop(name, None)
            elif len(part) == 1:
                view = self._result(part[0], run, position)
                if part[0].output is not None:
                    views[part[0].output] = view
            else:
                results = [self._result(piece, run, position) for piece in part]
                views.update(zip(map(_OUTPUT, part), results, strict=True))

    def _result(self, piece: Piece, run: Run, position: int, may_split: bool = True) -> View:
        """Does a piece, and gives the view of its output if it has one."""
        inputs = list(map(self._views.__getitem__, piece.names))
        if piece.is_copy:
            return inputs[0]
        known = [values[0] for node, values in inputs if node == KNOWN]
        if len(known) == len(inputs) and not piece.is_draw:
            return self._known_result(piece, known, run, position)
        scope, layout = _lined_up(inputs)
        if len(scope) > 2 and may_split:
            if known:
                names = [name for name in piece.names if self._views[name][0] == KNOWN]
                return self._result(piece.given(tuple(names), tuple(known)), run, position)
            if math.prod(map(self._graph.sizes.__getitem__, scope)) > _WHOLE_CELLS:
                return self._narrow_result(piece, run, position)
        return self._added(piece.tabulated(layout, run, position), scope, piece, run, position)

    def _known_result(self, piece: Piece, values: list[Value], run: Run, position: int) -> View:
        if piece.slots:
            values[:0] = map(run.slots_at(position).__getitem__, piece.slots)
        graph = self._graph
        try:
            outcomes = piece.kernel(values)
        except Offence as offence:
            raise graph.extinction(run) or offence.at(run, position) from None
        if not outcomes:
            raise graph.extinction(run) or no_world(run, position, piece.operation)
        row, weight = outcomes[0]
        if not row:
            graph.weigh(weight)
        return KNOWN, row

    def _narrow_result(self, piece: Piece, run: Run, position: int) -> View:
        views, (parts, rests) = self._views, piece.narrowed
        for name, part in parts.items():
            key = tuple(part.operation.terms), tuple(map(views.__getitem__, part.names))
            views[name] = self._parts.get(key) or self._result(part, run, position, may_split=False)
            if not part.slots:
                self._parts[key] = views[name]
        results = [self._result(rest, run, position, may_split=False) for rest in rests]
        for name in parts:
            del views[name]
        return results[-1]

    def _added(self, found: Tabulated, scope: Scope, piece: Piece, run: Run, position: int) -> View:
        graph = self._graph
        if found.table is None:
            return _view(scope[0], found.values)
        if found.offences:
            self._is_suspicious = True
            is_alive = graph.weights.alive(graph.marginal(scope)[0]).ravel()
            for cell, offence in found.offences.items():
                if is_alive[cell]:
                    raise graph.extinction(run) or offence.at(run, position)
        if isinstance(piece.operation, Forbid if found.can_kill else Forbid | Require):
            # It removes no world that has weight, so its nodes need not be tied together.
            return KNOWN, ()
        node = graph.node(len(found.values)) if found.values else KNOWN
        graph.add(Factor((*scope, node) if node else scope, found.table, found.codes))
        if found.blur > 1:
            graph.rounding = graph.rounding.blurred(found.blur)
        if found.can_kill:
            graph.suspect(position, piece.operation)
        if piece.output is not None and not node:
            raise graph.extinction(run) or AssertionError("a factor of zeros leaves no world")
        return _view(node, found.values) if node else (KNOWN, ())

    def _settle(self, run: Run) -> None:
        self._is_suspicious = False
        live = {node for node, _ in self._views.values()} | {KNOWN}
        parts, self._parts = self._parts, {}
        for key, view in parts.items() if parts and not self._graph.is_narrow(live) else ():
            if live.issuperset(node for node, _ in key[1]):
                live.add(view[0])
                self._parts[key] = view
        kept = self._graph.settle(live, run)
        if kept:
            self._parts = {}
        for name, (node, values) in self._views.items() if kept else ():
            if node in kept:
                self._views[name] = _view(node, chosen(values, kept[node]))


def _view(node: int, values: Values) -> View:
    is_known = values[0] == values[-1] and values.count(values[0]) == len(values)
    return (KNOWN, (values[0],)) if is_known else (node, values)


def _lined_up(views: Sequence[View]) -> tuple[Scope, Layout]:
    """The nodes of some views, and each view with the axis of its node among those."""
    if len(views) == 1:
        ((node, values),) = views
        return ((node,), ((0, values),)) if node else ((), ((None, values),))
    scope = tuple(sorted({node for node, _ in views if node}))
    return scope, tuple([(scope.index(node) if node else None, values) for node, values in views])


def _dying(step: Step) -> Program:
    """Nodes are summed out only between steps, so their variables may as well go last."""
    return [Drop(step.dying)] if isinstance(step, Dropping) else []


def _program(step: Step, weights: Weights) -> Program:
    """The pieces of each operation. They are done together, before any output is set."""
    found = step.compiled.get((Piece, weights))
    if found is None:
        if isinstance(step, Dropping):
            found = _program(step.whole, weights) + _dying(step)
        else:
            found = [op if isinstance(op, Drop) else pieces(op, weights) for op in step.operations]
        step.compiled[Piece, weights] = found
    return found
