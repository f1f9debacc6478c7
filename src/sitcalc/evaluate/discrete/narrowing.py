"""Takes an operation over many variables apart, into small ones over new variables.

`a + b + c + d >= 2` becomes `p := a + b`, `q := p + c` and `q + d >= 2`, which elimination can pass
along in linear time. This is the parent divorcing of Bayesian networks (Olesen and others, 1989).
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from sitcalc import terms
from sitcalc.evaluate.discrete.outcomes import Abbreviate
from sitcalc.evaluate.discrete.schedule import summands
from sitcalc.steps.distributions import Branch, branches
from sitcalc.steps.families import equal
from sitcalc.steps.noisy_or import coins
from sitcalc.steps.operations import Draw, Forbid, Observe, Operation, Require, Weigh
from sitcalc.terms import ONE, ZERO, Term, apply, names_in, postorder, rebuild, var
from sitcalc.terms.names import Hidden, without_slots

_ASSOCIATIVE = frozenset(["+", "*", "min", "max", "and", "or"])


def narrowed(operation: Operation) -> tuple[list[Operation], list[Operation]]:
    """Operations that set the new variables, and then some with the same effect as `operation`."""
    parts = _Parts()
    tosses, operation = _with_coins(operation)
    small = [factor.map(parts.narrow) for factor in _factorised(operation)]
    small = [op.map(parts.named) if len(op.reads) > 3 else op for op in small]
    return [*tosses, *(Abbreviate({n.label: term}) for term, n in parts.names.items())], small


def by_context(operation: Operation) -> list[Operation]:
    """A likelihood of `if(C, a, b)` as two: of `a` where C holds, and of `b` where it does not.

    Neither then needs the other's variables (Boutilier and others, 1996). If it has no such choice,
    there are none.
    """
    for node in postorder(() if operation.writes else operation.terms):
        if node.op == "if" and node.args[0].names and all(map(_width, node.args[1:])):
            test, *sides = node.args
            halves = [
                _only_where(
                    condition, operation.map(partial(terms.replace, replacements={node: side}))
                )
                for condition, side in zip((test, ~test), sides, strict=True)
            ]
            if all(half.reads < operation.reads for half in halves):
                return halves
    return []


def _only_where(condition: Term, operation: Operation) -> Operation:
    """Elsewhere it weighs each world by 1."""
    if isinstance(operation, Observe):
        own = [replace(branch, when=condition & branch.when) for branch in operation.branches]
        return replace(operation, branches=(*own, Branch(~condition, ONE, operation.value)))
    if isinstance(operation, Weigh):
        return replace(operation, weight=apply("if", condition, operation.weight, ONE))
    if isinstance(operation, Forbid):
        return replace(operation, formula=condition & operation.formula)
    assert isinstance(operation, Require)
    return replace(operation, formula=~condition | operation.formula)


def _with_coins(operation: Operation) -> tuple[list[Draw], Operation]:
    """In a noisy-or a coin is tossed for each cause, since the product has too many values."""
    options = tuple(operation.branches) if isinstance(operation, Draw | Observe) else ()
    chance = options[0].chance if options else ZERO
    if options != branches(apply("bernoulli", chance)) or not (found := coins(chance)):
        return [], operation
    whole, factors = found
    tosses = [
        Draw(Hidden(f"_coin {n}"), branches(apply("bernoulli", q))) for n, q in enumerate(factors)
    ]
    all_up = apply("if", apply("and", *(var(toss.name) for toss in tosses)), ONE, ZERO)
    return tosses, operation.map(lambda term: terms.replace(term, {whole: all_up}))


def _factorised(operation: Operation) -> list[Operation]:
    """A conjunction or a product, as an operation for each of its parts."""
    if isinstance(operation, Require) and operation.formula.op == "and":
        return [replace(operation, formula=part) for part in operation.formula.args]
    if isinstance(operation, Weigh):
        weight = operation.weight
        if weight.op == "exp" and weight.args[0].op == "+":
            return [replace(operation, weight=apply("exp", part)) for part in weight.args[0].args]
        if weight.op == "*":
            return [op for arg in weight.args for op in _factorised(replace(operation, weight=arg))]
    return [operation]


class _Parts:
    """`names` has the variable that stands for each subterm that was split off."""

    def __init__(self) -> None:
        self.names: dict[Term, Term] = {}
        self._narrow: dict[Term, Term] = {}

    def narrow(self, term: Term) -> Term:
        """The same value from about two variables."""
        if term not in self._narrow:
            self._narrow[term] = self._joined(term) if _is_wide(term) else term
        return self._narrow[term]

    def named(self, term: Term) -> Term:
        """The same value from one variable."""
        if _width(term) <= 1 or term.op == "fault":
            return term
        return self.names.setdefault(term, var(Hidden(f"_subterm {len(self.names)}")))

    def _joined(self, term: Term) -> Term:
        op, args = ("+", summands(term)) if term.op in ("+", "-") else (term.op, list(term.args))
        args = list(map(self.narrow, args))
        if op in _ASSOCIATIVE:
            return reduce(lambda left, right: apply(op, *self._few(left, right)), args)
        if op == "case":
            key, result = self.named(args[0]), args[-1]
            for match, value in zip(args[-3:0:-2], args[-2:0:-2], strict=True):
                result = apply("if", equal(key, match), self.named(value), self.named(result))
            return result
        return rebuild(term, self._few(*args))

    def _few(self, *args: Term) -> list[Term]:
        return list(map(self.named, args) if _width(*args) > 2 else args)


def _width(*parts: Term) -> int:
    return len(without_slots(names_in(parts)))


def _is_wide(term: Term) -> bool:
    return term.op != "fault" and _width(term) > 2
