"""What there is to do and to look at in a theory, even where that cannot be listed in advance."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sitcalc.errors import QueryError
from sitcalc.memo import Memo, remembered
from sitcalc.steps import Regressor
from sitcalc.terms import Term
from sitcalc.terms.values import Value, spell

if TYPE_CHECKING:
    from sitcalc.golog.worlds import Stage


class Summary(NamedTuple):
    """`dialect` is "", "reiter", "dtgolog", or IndiGolog's interpreter: "plain" or "current".

    `relations` are those of `fluents` that hold a whole relation of Reiter's, as a list. A theory
    `is_mixed` if it has native clauses beside those of its dialect.
    """

    dialect: str
    fluents: list[str]
    relations: list[str]
    is_mixed: bool


def assumptions(action: str) -> list[str]:
    """The two branches, if this is sGolog's `branch_on`."""
    name, _, rest = action.partition("(")
    return [f"assm({rest[:-1]},{value})" for value in (1, 0) if name == "branch_on"]


class Survey:
    def __init__(self, regressor: Regressor) -> None:
        self.regressor = regressor
        self._lists: Memo[tuple[str, str], list[str]] = Memo(100_000)

    @remembered
    def summary(self) -> Summary:
        return Summary(*self._ask("fluents"))

    def shown(self, world: Mapping[str, Value]) -> dict[str, Value]:
        """The world as its user would write it: a relation is its true atoms."""
        shown: dict[str, Value] = {}
        for name in dict.fromkeys([*self.summary.fluents, *sorted(world)]):
            if name in self.summary.relations:
                shown |= dict.fromkeys(self.members(world[name]), "true")
            else:
                shown[name] = world[name]
        return shown

    def sensed(self, action: str, stage: Stage, world: Mapping[str, Value]) -> list[str]:
        """The results of one of IndiGolog's sensing actions."""
        names = self.senses(action)
        stage.need(frozenset(names))
        for name in names:
            if world[name] == "no_value":
                raise QueryError(
                    f"`{action}` senses `{name}`, which has no value in the simulated world."
                    " Give it an `initially` or a `prior`."
                )
        return [f"e({name},{spell(world[name])})" for name in names]

    @remembered
    def reward(self) -> Term | None:
        """What a situation earns in DT-Golog's dialect; `no_value` where reward/2 fails."""
        decoder, found = self._request("reward")
        return decoder.term(found[0]) if found else None

    @remembered
    def actions(self) -> tuple[list[str], list[Term], list[str]]:
        """Declared actions, with `_` for what is open; terms whose values list possible actions;
        and the constants of the theory."""
        decoder, (patterns, terms, constants) = self._request("actions")
        return patterns, [decoder.term(tokens) for tokens in terms], constants

    def directly(self, history: Sequence[str], formulas: Iterable[str]) -> Any:
        """What Prolog itself makes of the clauses; survey.pl has the details."""
        return self._ask("direct", list(history), list(formulas))

    def senses(self, action: str) -> list[str]:
        return self._listed("senses", action)

    def members(self, listed: Value) -> list[str]:
        return self._listed("members", str(listed))

    def outcomes(self, action: str) -> list[str]:
        """What a policy sees in the place of an action of DT-Golog's, or a branch of sGolog's."""
        return assumptions(action) or self._listed("outcomes", action)

    def agent_actions(self) -> list[str]:
        """DT-Golog's."""
        return list(self._ask("agents"))

    def _listed(self, subject: str, text: str) -> list[str]:
        if (found := self._lists.get((subject, text))) is None:
            found = self._lists.keep((subject, text), list(self._ask(subject, text)))
        return found

    def _ask(self, subject: str, *arguments: Any) -> Any:
        return self._request(subject, *arguments)[1]

    def _request(self, subject: str, *arguments: Any) -> Any:
        return self.regressor.rulebook.axioms.ask("survey", subject, *arguments)
