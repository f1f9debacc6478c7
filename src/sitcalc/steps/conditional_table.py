"""A Dist that is a conditional probability table, kept as one until its branches are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from sitcalc.memo import remembered
from sitcalc.steps.distributions import Branch, branches
from sitcalc.terms import Term, option_taken
from sitcalc.terms.values import Rational, Value


class ConditionalTable(Sequence[Branch]):
    """`dist` chooses among `rows`, each a `categorical` of constants with weights that are valid.

    Its branches would need a term for the condition of each row and for each chance.
    """

    def __init__(self, dist: Term, rows: Sequence[Term], choices: int) -> None:
        self.dist, self.rows, self.choices = dist, rows, choices
        self._places = {row: place for place, row in enumerate(rows)}

    @staticmethod
    def of(dist: Term) -> ConditionalTable | None:
        rows: dict[Term, None] = {}
        choices, seen, stack = 0, {dist}, [dist]
        while stack:
            term = stack.pop()
            if term.op in ("if", "case") and _is_lookup(term.args[0]):
                options = term.args[1:] if term.op == "if" else (*term.args[2::2], term.args[-1])
                choices += len(options) - 1
                stack += [option for option in dict.fromkeys(options) if option not in seen]
                seen.update(options)
            elif term.op == "categorical" and _is_row(term):
                rows[term] = None
            else:
                return None
        return ConditionalTable(dist, list(rows), choices) if choices else None

    def row(self, world: Mapping[str, Value]) -> int:
        """The place of the row that this world looks up."""
        term = self.dist
        while term.op != "categorical":
            term = option_taken(term, world)
        return self._places[term]

    def entries(self) -> list[list[tuple[Any, Any]]]:
        """For each row, the chance and the value of each outcome."""
        rows: list[list[Any]] = [[arg.value for arg in row.args] for row in self.rows]
        totals = (sum(row[::2]) for row in rows)
        return [
            [(weight / total, value) for weight, value in zip(row[::2], row[1::2], strict=True)]
            for row, total in zip(rows, totals, strict=True)
        ]

    @remembered
    def _branches(self) -> tuple[Branch, ...]:
        return branches(self.dist)

    def __getitem__(self, place: Any) -> Any:
        return self._branches[place]

    def __iter__(self) -> Iterator[Branch]:
        return iter(self._branches)

    def __len__(self) -> int:
        return len(self._branches)


def _is_lookup(key: Term) -> bool:
    """A variable or a comparison of one with a constant, which has a value in every world."""
    return key.op == "var" or (key.op == "=" and [arg.op for arg in key.args] == ["var", "const"])


@lru_cache(maxsize=4096)
def _is_row(dist: Term) -> bool:
    weights: list[Any] = [arg.value for arg in dist.args[::2]]
    is_valid = all(type(weight) is Rational and weight >= 0 for weight in weights) and any(weights)
    return is_valid and all(arg.op == "const" for arg in dist.args[1::2])
