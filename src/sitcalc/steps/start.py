"""The step that draws the initial worlds, as far as they matter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, count
from typing import Any, NamedTuple

from sitcalc.engine.rules import Axiom, Fluent
from sitcalc.errors import QueryError, TheoryError
from sitcalc.memo import Memo, remembered
from sitcalc.steps import domains, lowering
from sitcalc.steps.context import Context
from sitcalc.steps.operations import Operation
from sitcalc.steps.step import Step, dropping
from sitcalc.terms import Term, var


class NoPrior(QueryError):
    """The answer depends on `fluents`, of whose start the theory gives no distribution."""

    def __init__(self, fluents: tuple[str, ...]) -> None:
        super().__init__(fluents)
        self.fluents = fluents

    def __str__(self) -> str:
        names = ", ".join(f"`{name}`" for name in self.fluents[:5])
        return f"the answer depends on {names}, with no `prior`, `initially` or `weight`"


class _Piece(NamedTuple):
    """Operations, and the other fluents that must be there before them."""

    operations: list[Operation]
    needs: frozenset[str]


class Start:
    """`assumed` gives a Dist to fluents that the theory leaves without one."""

    def __init__(self, context: Context, assumed: Mapping[str, Term]) -> None:
        self._context, self._assumed = context, assumed
        self._priors: Memo[str, _Piece] = Memo(100_000)
        self._steps: Memo[frozenset[str], Step] = Memo(32)
        self._wholes: Memo[frozenset[str], Step] = Memo(32)

    def step(self, live: frozenset[str]) -> Step:
        return self._steps.get(live) or self._steps.keep(live, self._step(live))

    def apart(self, names: frozenset[str]) -> Step | None:
        """The priors of these fluents, if no weight or other fluent bears on them."""
        pieces = self._pieces(names)
        if any(piece.needs or name in self._context.weighed for name, piece in pieces.items()):
            return None
        return Step(tuple(op for name in sorted(names) for op in pieces[name].operations))

    def _step(self, live: frozenset[str]) -> Step:
        pieces = self._pieces(live.union(*(weight.needs for weight in self._weights)))
        names = frozenset(pieces)
        whole = self._wholes.get(names) or self._wholes.keep(names, self._whole(pieces))
        return dropping(whole, names - live)

    def _whole(self, pieces: dict[str, _Piece]) -> Step:
        """Each weight comes as soon as its fluents are there."""
        names = self._context.rulebook.in_order(pieces)
        groups = [[], *[pieces[name].operations for name in names]]
        rank = dict(zip(names, count(1), strict=False))
        for weight in self._weights:
            last = max(map(rank.__getitem__, weight.needs), default=0)
            groups[last] = groups[last] + weight.operations
        return Step(tuple(chain.from_iterable(groups)))

    def _pieces(self, names: Iterable[str]) -> dict[str, _Piece]:
        """The priors of `names`, and of all that those mention."""
        rulebook = self._context.rulebook
        pieces: dict[str, Any] = {}
        wanted = rulebook.in_order(names)
        for name in wanted:
            if name not in pieces:
                piece = pieces[name] = self._priors.get(name) or self._prior(rulebook.fluent(name))
                wanted += piece.needs if piece else ()
        if not all(pieces.values()):
            raise NoPrior(tuple(rulebook.in_order(name for name in pieces if not pieces[name])))
        return pieces

    def _prior(self, fluent: Fluent) -> _Piece | None:
        axiom = self._context.bound(fluent.start) if fluent.start else self._default(fluent)
        if axiom is None:
            return None
        operations = lowering.draw(fluent.name, self._context.without_gaps(axiom))
        if fluent.start and self._context.may_leave(fluent, axiom.term):
            operations += domains.check(fluent, var(fluent.name), axiom)
        piece = _Piece(operations, self._context.fluents_in(axiom.term.names))
        return self._priors.keep(fluent.name, piece)

    def _default(self, fluent: Fluent) -> Axiom | None:
        if fluent.name in self._assumed:
            return fluent.declaration._replace(term=self._assumed[fluent.name])
        weight = self._context.weighed.get(fluent.name)
        if weight and fluent.domain is None:
            message = (
                f"`{fluent.name}` has no prior, so this weight needs a Domain to spread it over"
            )
            domain = domains.suggested(fluent.name, [weight.term])
            raise TheoryError(
                f"{message}: fluent({fluent.name}, {domain}), say.", weight.path, weight.line
            )
        if weight is None or fluent.domain is None:
            return None
        return weight._replace(term=domains.spread_over(fluent.domain))

    @remembered
    def _weights(self) -> list[_Piece]:
        context = self._context
        return [
            _Piece(lowering.weigh(context.bound(weight)), context.fluents_in(weight.term.names))
            for weight in context.rulebook.axioms.weights
        ]
