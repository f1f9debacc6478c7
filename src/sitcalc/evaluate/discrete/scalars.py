"""Terms as Python functions of one world, compiled once and then called for many rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import itemgetter
from typing import Any

import gmpy2
import numpy as np

from sitcalc.terms import Term, postorder, value_of
from sitcalc.terms.arrays import Floats
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.reals import Real
from sitcalc.terms.values import Fault, Number, Rational, Value, holds, not_a_number, to_float

# A world maps names to values. It also remembers shared subterms, so it must not be changed.
World = dict[Any, Any]
Function = Callable[[World], Any]

# The name of a variable that stands for a subterm starts with this. Its value may be `Undefined`.
PART = "?"

# The terms of a binomial's logarithm are far larger than their sum, so floats would lose digits.
_FINE = gmpy2.context(precision=100)
_FINE_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": lambda *args: reduce(_FINE.add, args),
    "*": lambda *args: reduce(_FINE.mul, args),
    "-": _FINE.sub,
    "/": _FINE.div,
    "neg": _FINE.minus,
    "log": lru_cache(2**10)(_FINE.log),
    "exp": _FINE.exp,
    "expm1": _FINE.expm1,
    "lgamma": lru_cache(2**12)(lambda x: _FINE.lgamma(x)[0]),
}
_VAST = frozenset(["exp", "**", "factorial", "ndtr"])
_IRRATIONAL = frozenset(["log", "exp", "expm1", "lgamma", "logaddexp", "ndtr", "log_ndtr"])


@dataclass(frozen=True)
class Undefined:
    """A subterm has no value. That is a fault only where the subterm is looked at."""

    cause: str


def exact_function(term: Term) -> Function:
    """What `value_of` gives, several times faster."""
    if term.value is not None:
        return _constant(term.value)
    nodes = postorder([term], lambda node: node.value is None)
    uses = dict.fromkeys(nodes, 0)
    for arg in (arg for node in nodes if node.value is None for arg in node.args):
        uses[arg] += 1
    compiled: dict[Term, Function] = {}
    for node in nodes:
        if node.value is not None:
            compiled[node] = _constant(node.value)
        elif node.op == "var":
            compiled[node] = _variable(node.label)
        else:
            function = _exact(node, [compiled[arg] for arg in node.args])
            compiled[node] = _shared(node, function) if uses[node] > 1 else function
    return compiled[term]


def rounded_function(term: Term) -> Function:
    """A float, such as a log-weight. Conditions and rational parts are still computed exactly."""
    compiled: dict[Term, Function] = {}
    for node in postorder([term]):
        parts = _numeric_parts(node)
        if node.op in _IRRATIONAL or any(part in compiled for part in parts):
            args = [compiled.get(part) or _number(part) for part in parts]
            function = _rounded(node, args)
            compiled[node] = _shared((node,), function) if node.names else _settled(function)
    result = compiled.get(term) or _number(term)
    return lambda world: to_float(result(world))


def remainder_function(term: Term) -> Function:
    """What `rounded_function` leaves out of a term's value."""
    number, rounded = _number(term), rounded_function(term)
    return lambda world: float(_FINE.sub(number(world), rounded(world)))


def remainders(numbers: Sequence[Rational], floats: Floats) -> Floats:
    """What these floats leave out of the numbers that they stand for."""
    rests = map(float, map(_FINE.sub, numbers, floats.ravel().tolist()))
    return np.fromiter(rests, float, len(numbers)).reshape(floats.shape)


def log_function(term: Term) -> Function:
    """The logarithm of the size of a term's exact value, as a float."""
    number = _number(term)

    def log(world: World) -> float:
        size = abs(number(world))
        return math.log(size) if 1e-300 < size < 1e300 else float(_FINE.log(size))

    return log if term.names else _settled(log)


def is_vast(term: Term) -> bool:
    """Whether its exact value may be slow to compute, or too small even for an interval."""
    return any(node.op in _VAST for node in postorder([term]))


def as_number(value: Value) -> Number:
    if isinstance(value, str):
        raise not_a_number(value)
    return value


def in_order(value: Value | Undefined) -> tuple[float, str]:
    """A key that sorts values of all kinds, and never has to settle a tie."""
    return (math.inf, str(value)) if isinstance(value, str | Undefined) else (to_float(value), "")


def _constant(value: Any) -> Function:
    return lambda _: value


_TRUE, _FALSE = _constant("true"), _constant("false")


def _variable(name: str) -> Function:
    def defined(world: World) -> Value:
        if isinstance(world[name], Undefined):
            raise Fault(world[name].cause)
        return world[name]

    return defined if name[0] == PART else itemgetter(name)


def _shared(key: object, function: Function) -> Function:
    def remembered(world: World) -> Any:
        if key not in world:
            world[key] = function(world)
        return world[key]

    return remembered


def _exact(term: Term, args: list[Function]) -> Function:
    op = term.op
    if op == "if":
        return _choice(*args)
    if op == "case":
        return _case(term, args[0], [*args[2::2], args[-1]])
    if op == "and":
        return lambda world: "true" if all(holds(arg(world)) for arg in args) else "false"
    if op == "or":
        return lambda world: "true" if any(holds(arg(world)) for arg in args) else "false"
    if op == "implies":
        return _choice(args[0], _choice(args[1], _TRUE, _FALSE), _TRUE)
    if op == "in" and all(member.op == "const" for member in term.args[1:]):
        return _looked_up(args[0], {member.value: _TRUE for member in term.args[1:]}, _FALSE)
    function = term.label if op == "call" else op in OPERATORS and OPERATORS[op].exact
    return _applied(function, args) if function else lambda world: value_of(term, world)


def _choice(condition: Function, then: Function, otherwise: Function) -> Function:
    return lambda world: then(world) if holds(condition(world)) else otherwise(world)


def _case(term: Term, key: Function, values: Sequence[Function]) -> Function:
    """`values` has one for each key of this `case`, and then the default."""
    rows = zip((match.value for match in term.args[1:-1:2]), values, strict=False)
    return _looked_up(key, dict(reversed(list(rows))), values[-1])


def _looked_up(key: Function, table: dict[Any, Function], default: Function) -> Function:
    def row(world: World) -> Any:
        value = key(world)
        if type(value) is Real:
            # An interval may equal a rational that has another hash.
            value = next((match for match in table if match == value), None)
        return table.get(value, default)(world)

    return row


def _applied(function: Callable[..., Any], args: Sequence[Function]) -> Function:
    if len(args) == 2:
        left, right = args
        return lambda world: function(left(world), right(world))
    return lambda world: function(*[arg(world) for arg in args])


def _numeric_parts(term: Term) -> Sequence[Term]:
    """The arguments whose rounding cannot turn a decision."""
    if term.op == "if":
        return term.args[1:]
    if term.op == "case":
        return (*term.args[2::2], term.args[-1])
    is_smooth = term.op in _FINE_OPERATORS or term.op in ("abs", "min", "max", "sqrt", "**")
    return term.args if is_smooth or term.op in _IRRATIONAL else ()


def _number(term: Term) -> Function:
    exact = exact_function(term)

    def number(world: World) -> Any:
        value = as_number(exact(world))
        return _FINE.div(_FINE.add(value.low, value.high), 2) if type(value) is Real else value

    return number


def _rounded(term: Term, args: list[Function]) -> Function:
    if term.op == "if":
        return _choice(exact_function(term.args[0]), *args)
    if term.op == "case":
        return _case(term, exact_function(term.args[0]), args)
    if term.op in _FINE_OPERATORS:
        return _applied(_FINE_OPERATORS[term.op], args)
    on_floats = OPERATORS[term.op].numpy
    return lambda world: float(on_floats(*[float(arg(world)) for arg in args]))


def _settled(function: Function) -> Function:
    """A function of no variables, computed now. A fault waits until the value is wanted."""
    try:
        return _constant(function({}))
    except Fault:
        return function
