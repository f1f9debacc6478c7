"""Finds the bell curves in the exponent of a weight."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.gaussian.paths import Path
from sitcalc.steps.families import at_most, equal, less
from sitcalc.terms import ONE, ZERO, Term, apply, const, substitute, var

_NO_BELL = "a weight is not a normal density"


def bells(exponent: Term, path: Path, holds: Callable[[Term], bool]) -> tuple[list[Term], Term]:
    """Some misfits and an exact rest, such that `exponent` is the rest less half their squares."""
    misfits, others = [], []
    for scale, part in _summands(exponent, ONE, path):
        base = None if path.is_exact(part) else _base(part)
        if base is not None and holds(at_most(scale, ZERO)):
            misfits.append(base * apply("sqrt", -2 * scale))
        else:
            others.append(scale * part)
    if all(map(path.is_exact, others)):
        return misfits, apply("+", *others)
    return _completed(exponent, path, holds)


def _summands(term: Term, scale: Term, path: Path) -> Iterator[tuple[Term, Term]]:
    op, args = term.op, term.args
    real = [arg for arg in args if not path.is_exact(arg)]
    if real and op in ("+", "-", "neg"):
        for place, arg in enumerate(args, 1):
            yield from _summands(arg, -scale if op != "+" and place == len(args) else scale, path)
    elif op == "/" and real == [args[0]]:
        yield from _summands(args[0], scale / args[1], path)
    elif op == "*" and 0 < len(real) < len(args):
        scale = apply("*", scale, *filter(path.is_exact, args))
        yield from _summands(apply("*", *real), scale, path)
    else:
        yield scale, term


def _base(term: Term) -> Term | None:
    """What `term` is the square of."""
    if term.op not in ("*", "**") or len(term.args) != 2:
        return None
    return term.args[0] if term.args[1] is (term.args[0] if term.op == "*" else const(2)) else None


def _completed(term: Term, path: Path, holds: Callable[[Term], bool]) -> tuple[list[Term], Term]:
    """Complete the square in each variable in turn. What is left is the value at the vertex."""
    misfits = []
    for name in path.sources:
        coefficients = polynomial(term, name, 2)
        if coefficients is None:
            raise Unsuited(_NO_BELL)
        _, slope, curvature = [*coefficients, ZERO, ZERO][:3]
        form, vertex = path.form(slope), ZERO
        if form is None or not path.is_exact(curvature):
            raise Unsuited(_NO_BELL)
        if holds(less(curvature, ZERO)):
            vertex = slope / (-2 * curvature)
            misfits.append((var(name) - vertex) * apply("sqrt", -2 * curvature))
        elif not all(holds(equal(part, ZERO)) for part in (curvature, *form.values())):
            raise Unsuited(_NO_BELL)
        term = substitute(term, {name: vertex})
    return misfits, term
