"""Expressions and formulas, as a graph in which equal subterms are one object.

Build terms with `const`, `var` and `apply`, which folds what is known. A variable is a fluent (its
Prolog text, `lit(3)`), a parameter, or one of the kinds in `names`.

Besides the rows of `OPERATORS` and the distributions, a term may be:

    case(Key, K1, V1, ..., Default)   the V of the first K that equals Key; each K is a constant
    in(X, M1, ..., Mn)                whether X is one of these
    between(X, Low, High)             whether X, which must be an integer, lies in this range
    call(Args...)                     `label(*values)`: a Prolog goal that can only be run
    fault(Args...)                    no value; `label` is the message, with `{}` for each argument
    pdf(Dist, X), cdf(Dist, X), after(K, Expr), inf
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from sitcalc.errors import LimitExceeded
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.reals import Real
from sitcalc.terms.values import Fault, Number, Value, exact, holds, not_a_number, spell, truth


class Term:
    """`names` are its variables. `value` is known if there are none, unless it has no value.

    The arithmetic operators of Python build terms. `==` is identity, which for terms is equality.
    """

    __slots__ = ("__weakref__", "args", "label", "names", "op", "value")
    op: str
    args: tuple[Term, ...]
    label: Any
    names: frozenset[str]
    value: Value | None

    def __repr__(self) -> str:
        from sitcalc.terms.printing import text

        return text(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _node, (self.op, self.args, self.label, self.value)

    def __add__(self, other: Term | int) -> Term:
        return apply("+", self, _term(other))

    def __radd__(self, other: int) -> Term:
        return apply("+", const(other), self)

    def __sub__(self, other: Term | int) -> Term:
        return apply("-", self, _term(other))

    def __rsub__(self, other: int) -> Term:
        return apply("-", const(other), self)

    def __mul__(self, other: Term | int) -> Term:
        return apply("*", self, _term(other))

    def __rmul__(self, other: int) -> Term:
        return apply("*", const(other), self)

    def __truediv__(self, other: Term | int) -> Term:
        return apply("/", self, _term(other))

    def __rtruediv__(self, other: int) -> Term:
        return apply("/", const(other), self)

    def __pow__(self, other: Term | int) -> Term:
        return apply("**", self, _term(other))

    def __neg__(self) -> Term:
        return apply("neg", self)

    def __and__(self, other: Term) -> Term:
        return apply("and", self, other)

    def __or__(self, other: Term) -> Term:
        return apply("or", self, other)

    def __invert__(self) -> Term:
        return apply("not", self)


_TERMS: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()
_NO_NAMES: frozenset[str] = frozenset()


def _node(op: str, args: tuple[Term, ...], label: Any = None, value: Value | None = None) -> Term:
    key = (op, label, args)
    term = _TERMS.get(key)
    if term is not None:
        return term
    term = Term()
    term.op, term.args, term.label, term.value = op, args, label, value
    names = frozenset([label]) if op == "var" else _NO_NAMES
    for arg in args:
        if not arg.names <= names:
            names = names | arg.names if names else arg.names
    term.names = names
    return _TERMS.setdefault(key, term)


def const(value: Value | int | float) -> Term:
    known = exact(value) if isinstance(value, int | float) else value
    return _node("const", (), known, known)


def var(name: str) -> Term:
    return _node("var", (), name)


def call(function: Callable[..., Value], *args: Term) -> Term:
    """`function` must be hashable, remember its results, and have a `name` to be printed by."""
    return _build("call", args, function)


def fault(message: str, *shown: Term) -> Term:
    return _node("fault", shown, message)


def _term(operand: Term | int) -> Term:
    return operand if isinstance(operand, Term) else const(operand)


TRUE, FALSE, ZERO, ONE = const("true"), const("false"), const(0), const(1)

_COMPARISONS = frozenset(["=", "\\=", "<", "=<", ">", ">="])
CONNECTIVES = frozenset(["not", "and", "or", "implies"])
FORMULAS = _COMPARISONS | CONNECTIVES | {"in", "between", "integer", "number"}


def apply(op: str, *args: Term) -> Term:
    """The term `op(args)`, or a simpler one with the same value."""
    shortcut = _SHORTCUTS.get(op)
    simpler = shortcut(op, *args) if shortcut else None
    return simpler or _build(op, args)


def _build(op: str, args: tuple[Term, ...], label: Any = None) -> Term:
    """An irrational constant such as `2 * pi` keeps its form, to be printed, beside its value."""
    function = label if op == "call" else op in OPERATORS and OPERATORS[op].exact
    value = None
    if function and all(arg.value is not None for arg in args):
        # Whether a fault counts depends on the weight of the worlds, which is not known here.
        with suppress(Fault, LimitExceeded):
            value = function(*(arg.value for arg in args))
    if value is None or isinstance(value, Real):
        return _node(op, args, label, value)
    return const(value)


def _junction(op: str, *args: Term) -> Term:
    neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
    parts = dict.fromkeys(part for arg in args for part in (arg.args if arg.op == op else (arg,)))
    parts.pop(neutral, None)
    if decisive in parts or any(part.op == "not" and part.args[0] in parts for part in parts):
        return decisive
    return _node(op, tuple(parts)) if len(parts) > 1 else next(iter(parts), neutral)


def _without_neutral(op: str, *args: Term) -> Term:
    neutral = ZERO if op == "+" else ONE
    if op == "*" and ZERO in args:
        return ZERO
    parts = tuple(arg for arg in args if arg is not neutral)
    return _build(op, parts) if len(parts) > 1 else next(iter(parts), neutral)


def _conditional(_: str, condition: Term, then: Term, otherwise: Term) -> Term | None:
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    return condition if then is TRUE and otherwise is FALSE else None


def _case(_: str, key: Term, *rest: Term) -> Term | None:
    if len(rest) == 1:
        return rest[0]
    return None if key.value is None else _selected(key.value, rest)


def _selected(key: Value, rest: Sequence[Term]) -> Term:
    for index in range(0, len(rest) - 1, 2):
        if rest[index].value == key:
            return rest[index + 1]
    return rest[-1]


def _comparison(op: str, left: Term, right: Term) -> Term | None:
    return const(truth(op in ("=", "=<", ">="))) if left is right else None


def _implication(_: str, premise: Term, conclusion: Term) -> Term | None:
    return ~premise | conclusion if {premise, conclusion} & {TRUE, FALSE} else None


_SHORTCUTS: dict[str, Callable[..., Term | None]] = {
    "and": _junction,
    "or": _junction,
    "+": _without_neutral,
    "*": _without_neutral,
    "-": lambda _, a, b: ZERO if a is b else a if b is ZERO else None,
    "/": lambda _, a, b: a if b is ONE else None,
    "**": lambda _, a, b: a if b is ONE else None,
    "neg": lambda _, a: a.args[0] if a.op == "neg" else None,
    "not": lambda _, a: a.args[0] if a.op == "not" else None,
    "implies": _implication,
    "if": _conditional,
    "case": _case,
    **dict.fromkeys(_COMPARISONS, _comparison),
}


def names_in(terms: Iterable[Term]) -> frozenset[str]:
    return _NO_NAMES.union(*[term.names for term in terms])


def postorder(roots: Iterable[Term], enter: Callable[[Term], bool] | None = None) -> list[Term]:
    """Each subterm once, after its arguments; those of a term that fails `enter` are skipped."""
    order: list[Term] = []
    seen: set[Term] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        term, is_done = stack.pop()
        if is_done:
            order.append(term)
        elif term not in seen:
            seen.add(term)
            stack.append((term, True))
            if term.args and (enter is None or enter(term)):
                stack.extend([(arg, False) for arg in reversed(term.args)])
    return order


@lru_cache(maxsize=1024)
def has_calls(term: Term) -> bool:
    """Whether its value takes a goal of the theory, which may be slow or may never end."""
    return any(node.op == "call" for node in postorder([term]))


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """`term` with other arguments."""
    if all(new is old for new, old in zip(args, term.args, strict=True)):
        return term
    if term.op in ("call", "fault"):
        return _build(term.op, tuple(args), term.label)
    return apply(term.op, *args)


def rewrite(term: Term, rule: Callable[[Term], Term]) -> Term:
    """Apply `rule` to each subterm, from the leaves up."""
    done: dict[Term, Term] = {}
    for node in postorder([term]):
        done[node] = rule(rebuild(node, [done[arg] for arg in node.args]))
    return done[term]


def replace(term: Term, replacements: Mapping[Term, Term]) -> Term:
    """`term` with whole subterms replaced."""
    done = dict(replacements)
    for node in postorder([term], lambda node: node not in replacements):
        if node not in done:
            done[node] = rebuild(node, [done[arg] for arg in node.args])
    return done[term]


def substitute(term: Term, bindings: Mapping[str, Term]) -> Term:
    """`term` with variables replaced, all at once."""
    bound = {name for name in term.names if name in bindings}
    if not bound:
        return term
    done: dict[Term, Term] = {}
    for node in postorder([term], lambda node: not bound.isdisjoint(node.names)):
        if bound.isdisjoint(node.names):
            done[node] = node
        elif node.op == "var":
            done[node] = bindings[node.label]
        else:
            done[node] = rebuild(node, [done[arg] for arg in node.args])
    return done[term]


def value_of(term: Term, world: Mapping[str, Value]) -> Value:
    """The exact value of `term` in one world. Raises `Fault` if it has none."""
    return _value(term, world, {})


def number_of(term: Term, world: Mapping[str, Value]) -> Number:
    """As `value_of`, but a symbol is a `Fault` too."""
    value = value_of(term, world)
    if isinstance(value, str):
        raise not_a_number(value)
    return value


def option_taken(choice: Term, world: Mapping[str, Value]) -> Term:
    """The branch of an `if` or a `case` that gives its value in this world."""
    return _option(choice, _value(choice.args[0], world, {}))


def _option(choice: Term, key: Value) -> Term:
    args = choice.args
    return args[1 if holds(key) else 2] if choice.op == "if" else _selected(key, args[1:])


def _value(term: Term, world: Mapping[str, Value], known: dict[Term, Value]) -> Value:
    if term.value is not None:
        return term.value
    op, args = term.op, term.args
    if op == "var":
        return world[term.label]
    if term in known:
        return known[term]
    if op in ("if", "case"):
        value = _value(_option(term, _value(args[0], world, known)), world, known)
    elif op in ("and", "or"):
        value = truth((all if op == "and" else any)(holds(_value(a, world, known)) for a in args))
    elif op == "implies":
        value = _value(~args[0] | args[1], world, known)
    else:
        values = [_value(arg, world, known) for arg in args]
        if op == "fault":
            raise Fault(fault_message(term, map(spell, values)))
        function = term.label if op == "call" else op in OPERATORS and OPERATORS[op].exact
        if not function:
            raise Fault(f"`{term}` is used as a value, but has none")
        value = function(*values)
    known[term] = value
    return value


def fault_message(term: Term, shown: Iterable[str]) -> str:
    """Fill the `{}` of a fault. Other braces may be the user's text, so this is no `format`."""
    message: str = term.label
    pieces = message.split("{}", len(term.args))
    return pieces[0] + "".join(text + piece for text, piece in zip(shown, pieces[1:], strict=False))
