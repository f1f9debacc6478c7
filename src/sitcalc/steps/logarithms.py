"""The logarithm of a weight, as a term that does not underflow where the weight does."""

from __future__ import annotations

from sitcalc.steps.families import less
from sitcalc.steps.ranges import ranges
from sitcalc.terms import ONE, ZERO, Term, apply, rebuild


def logarithm(weight: Term) -> Term:
    """log |weight|, for arrays of floats, on which the logarithm of 0 is minus infinity.

    Products become sums and `exp` cancels, so a reading 250 deviations away keeps its weight.
    """
    found = ranges(weight)
    logs: dict[Term, Term] = {}

    def log(term: Term) -> Term:
        if term not in logs:
            logs[term] = structural(term) or apply("log", _size(term, found[term][0]))
        return logs[term]

    def structural(term: Term) -> Term | None:
        op, args = term.op, term.args
        if op == "*":
            return apply("+", *map(log, args))
        if op == "/":
            return log(args[0]) - log(args[1])
        if op in ("neg", "abs"):
            return log(args[0])
        if op == "sqrt":
            return log(args[0]) / 2
        if op == "exp":
            return args[0]
        if op == "**":
            return _power(args[1], log(args[0]))
        if op == "factorial":
            return apply("lgamma", args[0] + 1)
        if op == "ndtr":
            return apply("log_ndtr", args[0])
        if op == "if":
            return apply("if", args[0], log(args[1]), log(args[2]))
        if op == "case":
            last = len(args) - 1
            parts = [log(a) if (i and i % 2 == 0) or i == last else a for i, a in enumerate(args)]
            return rebuild(term, parts)
        if op == "+" and all(found[arg][0] >= 0 for arg in args):
            return apply("logaddexp", *map(log, args))
        if op in ("min", "max") and all(found[arg][0] >= 0 for arg in args):
            return apply(op, *map(log, args))
        if op == "-" and all(arg is ONE or arg.op in ("ndtr", "exp") for arg in args):
            return _between_tails(*args)
        return None

    return log(weight)


def _size(term: Term, least: float) -> Term:
    return term if least >= 0 else apply("abs", term)


def _power(exponent: Term, log_base: Term) -> Term:
    """0 to the power 0 is 1."""
    return apply("if", apply("=", exponent, ZERO), ZERO, exponent * log_base)


def _between_tails(upper: Term, lower: Term) -> Term:
    """Far out on the right two cdfs both round to 1, while their complements stay apart."""
    if lower.op == "ndtr" and upper is ONE:
        return apply("log_ndtr", -lower.args[0])
    direct = _log_difference(logarithm(upper), logarithm(lower))
    if not upper.op == lower.op == "ndtr":
        return direct
    mirrored = _log_difference(*(apply("log_ndtr", -side.args[0]) for side in (lower, upper)))
    return apply("if", less(ZERO, lower.args[0]), mirrored, direct)


def _log_difference(log_a: Term, log_b: Term) -> Term:
    gap = -apply("abs", log_a - log_b)
    return apply("max", log_a, log_b) + apply("log", -apply("expm1", gap))
