"""What can be told of a term from its form alone, whatever its variables are.

This only spares checks that can never fail, such as whether `abs(x)` is negative.
"""

from __future__ import annotations

import math
import sys

from sitcalc.terms import FALSE, FORMULAS, TRUE, Term, postorder, replace
from sitcalc.terms.values import to_float

Range = tuple[float, float]

_ANY: Range = (-math.inf, math.inf)
_NOT_NEGATIVE: Range = (0.0, math.inf)
_FIXED: dict[str, Range] = {
    **dict.fromkeys(["abs", "sqrt", "pdf", "factorial"], _NOT_NEGATIVE),
    **dict.fromkeys(["cdf", "ndtr", "gammainc", "gammaincc", "betainc"], (0.0, 1.0)),
    **dict.fromkeys(["i0e", "von_mises_tail"], (0.0, 1.0)),
    **dict.fromkeys(["sin", "cos", "sign"], (-1.0, 1.0)),
    "exp": (sys.float_info.min, math.inf),
}


def ranges(term: Term) -> dict[Term, Range]:
    """For each subterm, an interval that holds its value wherever it has one."""
    found: dict[Term, Range] = {}
    for node in postorder([term]):
        found[node] = _range(node, [found[arg] for arg in node.args])
    return found


def decided(formula: Term) -> Term:
    """`formula` without the comparisons that go the same way in every world."""
    if formula.value is not None:
        return formula
    found = ranges(formula)
    verdicts = {}
    for node in found:
        if node.op in ("<", "=<", "=") and (verdict := _verdict(node, found)):
            verdicts[node] = verdict
    return replace(formula, verdicts) if verdicts else formula


def outcomes(term: Term) -> set[Term]:
    """The terms one of which gives the value of `term`, past its choices and chances."""
    found, seen, stack = set(), {term}, [term]
    while stack:
        node = stack.pop()
        options = set(_options(node))
        if not options and node.op != "fault":
            found.add(node)
        stack.extend(options - seen)
        seen |= options
    return found


def _options(term: Term) -> tuple[Term, ...]:
    if term.op in FORMULAS or term.op == "bernoulli":
        return TRUE, FALSE
    if term.op == "if":
        return term.args[1:]
    if term.op == "case":
        return (*term.args[2::2], term.args[-1])
    return term.args[1::2] if term.op in ("categorical", "mixture") else ()


def _verdict(comparison: Term, found: dict[Term, Range]) -> Term | None:
    (low, high), (other_low, other_high) = (found[side] for side in comparison.args)
    if high < other_low:
        return FALSE if comparison.op == "=" else TRUE
    if low > other_high or (comparison.op == "<" and low == other_high and low in (0, 1)):
        return FALSE
    return None


def _range(term: Term, args: list[Range]) -> Range:
    op = term.op
    if term.value is not None:
        return _ANY if isinstance(term.value, str) else _constant(term)
    if op in ("if", "case"):
        known = dict(zip(term.args, args, strict=True))
        return _hull([end for part in _options(term) if part.op != "fault" for end in known[part]])
    if op == "+":
        return _hull([sum(low for low, _ in args), sum(high for _, high in args)])
    if op == "-":
        return _hull([args[0][0] - args[1][1], args[0][1] - args[1][0]])
    if op == "neg":
        return -args[0][1], -args[0][0]
    if op in ("min", "max"):
        pick = min if op == "min" else max
        return pick(low for low, _ in args), pick(high for _, high in args)
    if op in ("*", "/", "**"):
        return _product(term, args)
    return _FIXED.get(op, _ANY)


def _constant(term: Term) -> Range:
    """Exact at 0 and 1, the usual limits, and elsewhere wide enough for any rounding."""
    number = to_float(term.value)
    if term.op == "const" and term.label in (0, 1):
        return number, number
    margin = abs(number) * 1e-12 + 5e-324
    return _hull([number - margin, number + margin])


def _product(term: Term, args: list[Range]) -> Range:
    factors = args[:1] if term.op == "**" else args
    if all(low > 0 for low, _ in factors):
        return 5e-324, math.inf
    is_square = term.op == "*" and len(args) == 2 and term.args[0] is term.args[1]
    is_even = term.op == "**" and term.args[1].op == "const" and term.args[1].label in (2, 4, 6, -2)
    return _NOT_NEGATIVE if is_square or is_even or all(low >= 0 for low, _ in factors) else _ANY


def _hull(ends: list[float]) -> Range:
    return _ANY if not ends or any(map(math.isnan, ends)) else (min(ends), max(ends))
