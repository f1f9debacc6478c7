"""A POMDP written as a theory, so that it can be asked logical questions."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError
from sitcalc.systems import POMDP, System
from sitcalc.systems.names import fresh
from sitcalc.terms.values import exact, quoted, spell

_ATOM = re.compile(r"[a-z]\w*", re.ASCII)
_INTEGER = re.compile(r"0|[1-9][0-9]{0,14}")


# These mean something in a theory, so a state or an action of such a name gets a `_` after it.
_TAKEN = (
    "pi inf not and or implies in mod rem div divmod xor tdiv rdiv is as table dynamic"
    " discontiguous initialization meta_predicate module_transparent multifile public volatile"
    " thread_local thread_initialization tnot do s0 state next shows reward discount"
)


def theory_text(system: System) -> str:
    if system.alphabet.in_states:
        raise QueryError("only a POMDP or a Mealy machine can be written as a theory")
    return _Writer(system).text()


class _Writer:
    def __init__(self, system: System) -> None:
        self.system, self.kernel = system, system.kernel
        self.states = _symbols(system.state_names.texts)
        self.seen = _symbols(system.alphabet.observations.texts)
        actions = system.alphabet.actions.texts
        self.actions = _symbols(
            [f"a{name}" if _INTEGER.fullmatch(name) else name for name in actions]
        )
        self.moves, self.shows = self.kernel.moves.fractions(), self.kernel.shows.fractions()

    def text(self) -> str:
        start = self.system.starting().fractions()[0]
        example = f"{self.actions[0]}(_, {self.seen[0]})"
        sections = [
            [
                "% A POMDP. An action has two arguments: the state entered, which is hidden, and",
                f"% the observation. So a history reads [{example}, ...].",
                _clause(f"fluent(state, [{', '.join(self.states)}])"),
                _clause(f"prior(state, {_distribution(start, self.states)})"),
            ],
            *(list(self._action(action)) for action in range(len(self.actions))),
            list(self._payoff()),
        ]
        return "\n\n".join("\n".join(section) for section in sections if section) + "\n"

    def _action(self, action: int) -> Iterator[str]:
        name = self.actions[action]
        rows = [self._by_target(action, state) for state in range(len(self.states))]
        views = {(t, tuple(view.items())) for row in rows for t, (_, view) in row.items()}
        is_plain = len(views) == len({target for target, _ in views})
        yield f"action({name}(_, _))."
        yield f"noise({name}(Next, _), Next, next({name}, state))."
        keys = "Next" if is_plain else "state, Next"
        yield f"reading({name}(Next, Seen), Seen, shows({name}, {keys}))."
        yield f"ssa(state, {name}(Next, _), Next)."
        shown: dict[tuple[int, ...], Mapping[int, Fraction]] = {}
        for state, row in enumerate(rows):
            check_deadline()
            chances = _distribution({target: p for target, (p, _) in row.items()}, self.states)
            yield _clause(f"define(next({name}, {self.states[state]}), {chances})")
            shown |= {(t,) if is_plain else (state, t): view for t, (_, view) in row.items()}
        for states, view in sorted(shown.items(), key=lambda item: item[0]):
            keys = ", ".join(self.states[state] for state in states)
            yield _clause(f"define(shows({name}, {keys}), {_distribution(view, self.seen)})")

    def _by_target(
        self, action: int, state: int
    ) -> dict[int, tuple[Fraction, dict[int, Fraction]]]:
        """The probability of entering each state, and that of each observation on doing so."""
        joint: dict[int, dict[int, Fraction]] = {}
        for arrival, chance in self.moves[action * len(self.states) + state].items():
            row = joint.setdefault(int(self.kernel.target[arrival]), {})
            for seen, share in self.shows[self.kernel.view[arrival]].items():
                row[seen] = row.get(seen, 0) + chance * share
        totals = {target: sum(row.values(), Fraction(0)) for target, row in sorted(joint.items())}
        return {t: (p, {o: q / p for o, q in sorted(joint[t].items())}) for t, p in totals.items()}

    def _payoff(self) -> Iterator[str]:
        if not isinstance(self.system, POMDP):
            return
        if self.system.discount is not None:
            yield f"define(discount, {spell(exact(self.system.discount))})."
        if self.system.rewards is not None:
            yield "% The expected reward of an action in a state; a cost counts as negative."
            rewards = -self.system.rewards if self.system.payoff.costs else self.system.rewards
            for action, row in zip(self.actions, rewards.tolist(), strict=True):
                for state, reward in zip(self.states, row, strict=True):
                    yield f"define(reward({action}, {state}), {spell(exact(f'{reward:.15g}'))})."


def _distribution(chances: Mapping[int, Fraction], names: Sequence[str]) -> str:
    if len(chances) == 1:
        return names[next(iter(chances))]
    weights = [exact(p) for p in chances.values()]
    if any("/" in spell(weight) for weight in weights):
        # Weights are normalised, so thirds read better as 1, 1, 1.
        unit = math.lcm(*(p.denominator for p in chances.values()))
        weights = [exact(p * unit) for p in chances.values()]
    pairs = (f"{spell(w)}::{names[place]}" for w, place in zip(weights, chances, strict=True))
    return f"categorical([{', '.join(pairs)}])"


def _clause(text: str) -> str:
    if len(text) < 100 or " " in "".join(re.findall(r"'(?:[^'\\]|\\.)*'", text)):
        return f"{text}."
    return textwrap.fill(
        f"{text}.", 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )


def _symbols(names: Sequence[str]) -> list[str]:
    taken = set(_TAKEN.split())
    symbols = []
    for name in names:
        taken.add(symbol := fresh(name, taken))
        symbols.append(
            symbol if _ATOM.fullmatch(symbol) or _INTEGER.fullmatch(symbol) else _quoted(symbol)
        )
    return symbols


def _quoted(name: str) -> str:
    """A name of signs alone, such as `+`, could be an operator even in quotes."""
    return quoted(name if re.search(r"\w", name) else f"{name}_")
