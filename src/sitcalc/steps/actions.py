"""The step of one action, cut down to the fluents that matter after it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile

from sitcalc.engine.rules import Axiom, Fluent, Outcome, Rule
from sitcalc.memo import Memo
from sitcalc.steps import domains, lowering
from sitcalc.steps.context import Context
from sitcalc.steps.distributions import is_distribution
from sitcalc.steps.operations import Assign, Operation
from sitcalc.steps.step import Step, dropping
from sitcalc.terms import TRUE, Term, apply, var
from sitcalc.terms.names import Carried, Hidden, NewValue

_ALWAYS = Axiom(TRUE, "poss")


class Core:
    """A rule's operations, for one set of effects. `reads` are the fluents that matter before it.

    The precondition, the likelihood and what may leave its Domain always matter.
    """

    def __init__(self, context: Context, rule: Rule, effects: Mapping[str, Axiom]) -> None:
        self.operations = _operations(context, rule, effects)
        mentioned = [name for operation in self.operations for name in operation.reads]
        self.reads = context.fluents_in(mentioned)
        self.open_parameters = context.open_in(self.operations)
        self._hidden = {
            name for op in self.operations for name in op.writes if isinstance(name, Hidden)
        }
        self._whole = Step(tuple(self.operations))
        self.overwritten = frozenset(effects.keys() - self.reads)
        self._steps: Memo[frozenset[str], Step] = Memo(64)

    def step(self, dying: frozenset[str]) -> Step:
        """`dying` are those of `reads` that nothing later needs."""
        steps = self._steps
        return steps.get(dying) or steps.keep(dying, dropping(self._whole, dying | self._hidden))


def _operations(context: Context, rule: Rule, needed: Mapping[str, Axiom]) -> list[Operation]:
    watched = _watched(context, rule, needed)
    effects = {name: context.bound(needed.get(name) or rule.effects[name]) for name in watched}
    effects |= {name: context.bound(axiom) for name, axiom in needed.items()}
    before, after = _guards(context.bound(rule.precondition))
    rest = lowering.require(after)
    if rule.likelihood:
        rest += lowering.weigh(context.bound(rule.likelihood))
    values: dict[str, Term] = {}
    for name, axiom in effects.items():
        if is_distribution(axiom.term):
            operations, value = lowering.draw(NewValue(name), axiom), var(NewValue(name))
        else:
            operations, value = lowering.checked(axiom)
        rest += operations + (domains.check(watched[name], value, axiom) if name in watched else [])
        if name in needed:
            values[name] = value
    if values:
        rest.append(Assign(values, effects))
    for outcome in reversed(rule.outcomes):
        rest = _outcome(context, outcome, rest) + rest
    return lowering.require(before) + rest


def _outcome(context: Context, outcome: Outcome, later: list[Operation]) -> list[Operation]:
    """A hidden value that nothing reads integrates to 1."""
    axiom = context.bound(outcome.distribution)
    if not outcome.hidden:
        return lowering.observe(context.bound(axiom._replace(term=outcome.value)).term, axiom)
    name = outcome.value.label
    return lowering.draw(name, axiom) if any(name in op.reads for op in later) else []


def _guards(precondition: Axiom) -> tuple[Axiom, Axiom]:
    """What can be required before the noise is drawn, which may rely on it, and the rest."""
    if not precondition.term.names:
        return precondition, _ALWAYS
    parts = precondition.term.args if precondition.term.op == "and" else (precondition.term,)
    early = list(
        takewhile(lambda part: all(not isinstance(name, Hidden) for name in part.names), parts)
    )
    before, after = apply("and", *early), apply("and", *parts[len(early) :])
    return precondition._replace(term=before), precondition._replace(term=after)


def _watched(context: Context, rule: Rule, needed: Mapping[str, Axiom]) -> dict[str, Fluent]:
    if not context.rulebook.axioms.has_domains:
        return {}
    if rule not in context.watched:
        context.watched[rule] = _leaving(context, rule.effects)
    return context.watched[rule] | ({} if rule.is_complete else _leaving(context, needed))


def _leaving(context: Context, effects: Mapping[str, Axiom]) -> dict[str, Fluent]:
    fluents = context.rulebook.fluents(name for name in effects if not isinstance(name, Carried))
    return {f.name: f for f in fluents if context.may_leave(f, effects[f.name].term)}
