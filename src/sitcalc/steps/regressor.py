"""Walks a history backwards, keeping the set of fluents that still matter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.engine.rules import Axiom, Rule
from sitcalc.errors import QueryError
from sitcalc.history import Actions, History, read_history
from sitcalc.memo import Memo
from sitcalc.steps.actions import Core
from sitcalc.steps.context import Context
from sitcalc.steps.past import Snapshots, mentions_past, snapshots
from sitcalc.steps.rulebook import MOST_REMEMBERED, Rulebook, Ruled
from sitcalc.steps.slots import decide_slots
from sitcalc.steps.start import Start
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import Term, substitute
from sitcalc.terms.names import Carried


@dataclass(frozen=True)
class Question:
    """After `run`, the variables of `terms` are all that is left."""

    history: History
    run: Run
    terms: list[Term]


class Regressor:
    """The steps of a theory. Unless it `is_symbolic`, it refuses a parameter without a value."""

    def __init__(
        self,
        rulebook: Rulebook,
        parameters: Mapping[str, Term],
        *,
        is_symbolic: bool = False,
    ) -> None:
        self.rulebook, self.parameters = rulebook, parameters
        self._is_symbolic = is_symbolic
        self.context = Context(rulebook, parameters)
        self._start = Start(self.context, {})
        # Of all actions that change nothing that matters.
        self._idle = Step(())
        self._cores: Memo[tuple[Rule, frozenset[str]], Core] = Memo(MOST_REMEMBERED)

    def __reduce__(self) -> tuple[Any, ...]:
        return Regressor, (self.rulebook, dict(self.parameters))

    def assuming(self, priors: Mapping[str, Term]) -> Regressor:
        """With these Dists for fluents that the theory leaves without one."""
        other = Regressor.__new__(Regressor)
        vars(other).update(vars(self))
        other._start = Start(self.context, priors)
        return other

    def question(
        self, actions: Actions, formulas: Sequence[str] = (), expressions: Sequence[str] = ()
    ) -> Question:
        """Its terms are the formulas, then the expressions."""
        ruled = self.rulebook.ruled(read_history(actions))
        queries = [(text, True) for text in formulas] + [(text, False) for text in expressions]
        terms = self.rulebook.expressions(queries, lambda: ruled.symbols)
        return self.about(ruled, list(map(self.bound, terms)))

    def term(self, text: str, is_formula: bool, symbols: Iterable[str] = ()) -> Term:
        """A query with the parameters put in. `symbols` are those that the history mentions."""
        return self.bound(self.rulebook.expression(text, is_formula, symbols))

    def bound(self, term: Term) -> Term:
        term = substitute(term, self.parameters)
        self._refuse_open(term.names.intersection(self.rulebook.axioms.parameters))
        return term

    def about(self, ruled: Ruled, terms: Sequence[Term], *, throughout: bool = False) -> Question:
        """The run for `terms` at the end or, `throughout`, after every action."""
        taken: Snapshots = {}
        if any(map(mentions_past, terms)):
            length = None if throughout else len(ruled.history)
            terms, taken = snapshots(terms, length, self.context.fluents_in)
        asked = self.fluents_in(terms)
        pinned = frozenset(name for name in asked if throughout and not isinstance(name, Carried))
        return Question(ruled.history, self._run(ruled, asked, pinned, taken), list(terms))

    def fluents_in(self, terms: Iterable[Term]) -> frozenset[str]:
        return self.context.fluents_in(name for term in terms for name in term.names)

    def keeping(self, ruled: Ruled, kept: frozenset[str]) -> Run:
        """The run that holds `kept` from start to end."""
        return self._run(ruled, kept, kept, {})

    def closure(self, rules: Sequence[Rule], kept: frozenset[str]) -> frozenset[str]:
        """`kept`, and all that is needed to carry it through any number of these actions."""
        while True:
            live = set(kept)
            wider = kept.union(*(self.core(rule, live)[0].reads for rule in rules))
            if len(wider) == len(kept):
                return kept
            kept = wider
            check_deadline()

    def onward(self, ruled: Ruled, kept: frozenset[str], before: int) -> Run:
        """The steps of more actions, after `before` others, where `kept` is its own closure."""
        live, history = set(kept), ruled.history
        steps = [self.core(rule, live)[0].step(frozenset()) for rule in ruled.rules]
        index = np.arange(before, before + len(history))
        return decide_slots(Run(steps, ruled.order, index, history.first, history.numerals))

    def introducing(self, names: frozenset[str], run: Run) -> Run | None:
        """`run` after the priors of `names`, if those stand apart from all others."""
        start = self._start.apart(names)
        return self._starting(start, run) if start else None

    def core(self, rule: Rule, live: set[str]) -> tuple[Core, frozenset[str]]:
        """The operations of `rule` if `live` matters after it, and which of those it changes."""
        effects = rule.effects if rule.is_complete else self.rulebook.effects(rule, live)
        changed = frozenset(effects.keys() & live)
        core = self._cores.get((rule, changed))
        if core is None:
            check_deadline()
            core = Core(self.context, rule, {name: effects[name] for name in sorted(changed)})
            self._refuse_open(core.open_parameters)
            if not any(isinstance(name, Carried) for name in changed):
                self._cores.keep((rule, changed), core)
        return core, changed

    def _run(
        self, ruled: Ruled, asked: frozenset[str], pinned: frozenset[str], taken: Snapshots
    ) -> Run:
        history, rules = ruled.history, ruled.rules
        kinds, first, index = ruled.order, history.first, np.arange(len(history))
        if taken:
            times = sorted(taken)
            kinds = np.insert(kinds, times, np.arange(len(times)) + len(rules))
            first, index = np.insert(first, times, 0), np.insert(index, times, np.array(times) - 1)
            rules = rules + [_snapshot(taken[time]) for time in times]
        live = set(asked)
        steps, order = self._walk(rules, kinds, live, pinned)
        run = Run(steps, order, index, first, history.numerals)
        return self._starting(self._start.step(frozenset(live)), decide_slots(run))

    def _starting(self, start: Step, run: Run) -> Run:
        self._refuse_open(self.context.open_in(start.whole.operations))
        order = np.concatenate(([len(run.steps)], run.order))
        index, first = np.concatenate(([START], run.index)), np.concatenate(([0], run.first))
        return Run([*run.steps, start], order, index, first, run.numerals)

    def _walk(
        self, rules: list[Rule], kinds: np.ndarray, live: set[str], pinned: frozenset[str]
    ) -> tuple[list[Step], np.ndarray]:
        """The steps and their order. `live` ends as the fluents that matter at the start.

        A rule is settled while its step leaves `live` as it is. Soon all are, as a rule, and then
        the rest of the history is looked up at once.
        """
        numbers: dict[Step, int] = {}
        settled: dict[int, int] = {}
        backwards: list[int] = []
        for kind in kinds.data[::-1]:
            number = settled.get(kind)
            if number is None:
                core, _ = self.core(rules[kind], live)
                born, dead = core.reads - live, core.overwritten and core.overwritten - pinned
                step = core.step(born) if core.operations else self._idle
                number = numbers.setdefault(step, len(numbers))
                if born or dead:
                    live -= dead
                    live |= born
                    settled.clear()
                else:
                    settled[kind] = number
                    if len(settled) == len(rules):
                        break
            backwards.append(number)
        lookup = np.zeros(len(rules), np.intp)
        lookup[list(settled)] = list(settled.values())
        order = lookup[kinds]
        order[len(order) - len(backwards) :] = backwards[::-1]
        return list(numbers), order

    def _refuse_open(self, parameters: frozenset[str]) -> None:
        if parameters and not self._is_symbolic:
            names = sorted(parameters)
            listed = ", ".join(f"`{name}`" for name in names)
            raise QueryError(
                f"no value is set for the parameter{'s' * (len(names) > 1)} {listed}."
                f" Use bind({names[0]}=...) or --set {names[0]}=..., or ask for the exact formula."
            )


def _snapshot(values: Mapping[str, Term]) -> Rule:
    return Rule("after", effects={name: Axiom(term, "query") for name, term in values.items()})
