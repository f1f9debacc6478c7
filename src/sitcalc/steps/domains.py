"""A fluent's Domain as a formula to check, and as the even spread over it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from sitcalc.engine.rules import Axiom, Domain, Fluent
from sitcalc.steps.distributions import is_distribution
from sitcalc.steps.families import ALL_INTEGERS, ALL_REALS, FAMILIES, at_most
from sitcalc.steps.lowering import forbid
from sitcalc.steps.operations import Operation
from sitcalc.steps.ranges import outcomes
from sitcalc.terms import FALSE, ONE, TRUE, Term, apply, const, fault, postorder, var
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import spell


def within(value: Term, domain: Domain) -> Term:
    if domain == "real":
        return apply("number", value)
    if domain == "integer":
        return apply("integer", value)
    if isinstance(domain, range):
        low, high = const(domain.start), const(domain.stop - 1)
        is_whole = apply("integer", value)
        return FALSE if is_whole is FALSE else is_whole & at_most(low, value) & at_most(value, high)
    return apply("in", value, *map(const, domain))


def spread_over(domain: Domain) -> Term:
    if isinstance(domain, str):
        return apply((ALL_REALS if domain == "real" else ALL_INTEGERS).name)
    if isinstance(domain, range):
        return apply("discrete_uniform", const(domain.start), const(domain.stop - 1))
    return apply("categorical", *(part for member in domain for part in (ONE, const(member))))


def suggested(name: str, terms: Iterable[Term], *, are_formulas: bool = False) -> str:
    """The Domain that a fluent seems to have, by its use in `terms`. For messages."""
    fluent, roots = var(name), list(terms)
    symbols: dict[Term, None] = {TRUE: None} if are_formulas and fluent in roots else {}
    for node in postorder(roots):
        if fluent not in node.args:
            continue
        if node.op in ("and", "or", "not") or (node.op == "if" and node.args[0] is fluent):
            symbols[TRUE] = None
        elif node.op in ("=", "\\=", "in"):
            symbols |= dict.fromkeys(arg for arg in node.args if isinstance(arg.value, str))
    if not symbols:
        return "real"
    return "bool" if symbols.keys() <= {TRUE, FALSE} else f"[{', '.join(map(repr, symbols))}, ...]"


def is_evident(term: Term, domain: Domain, domain_of: Callable[[str], Domain | None]) -> bool:
    """Whether an expression or a Dist stays in `domain` by its form, so that nothing is checked."""
    return all(_is_inside(outcome, domain, domain_of) for outcome in outcomes(term))


def check(fluent: Fluent, value: Term, axiom: Axiom) -> list[Operation]:
    assert fluent.domain is not None
    message = f"`{fluent.name}` becomes {{}}, which is outside its Domain, {_text(fluent.domain)}"
    return forbid(~within(value, fluent.domain), fault(message, value), axiom)


def _is_inside(term: Term, domain: Domain, domain_of: Callable[[str], Domain | None]) -> bool:
    if term.value is not None:
        return term.value in domain if type(domain) is tuple else within(term, domain) is TRUE
    if term.op == "var":
        own = domain_of(term.label)
        return own == domain or (domain in ("real", "integer") and isinstance(own, range))
    if domain == "real":
        return term.op in OPERATORS or is_distribution(term)
    if domain == "integer" and term.op in ("+", "-", "*", "neg", "abs", "min", "max", "mod"):
        return all(is_evident(arg, domain, domain_of) for arg in term.args)
    if term.op in FAMILIES:
        return domain == "integer" and FAMILIES[term.op].is_discrete
    return domain == "integer" and term.op in ("floor", "ceiling", "round", "sign", "//")


def _text(domain: Domain) -> str:
    if isinstance(domain, str):
        return domain
    if isinstance(domain, range):
        return f"between({domain.start}, {domain.stop - 1})"
    return f"[{', '.join(map(spell, domain[:8]))}{', ...' if len(domain) > 8 else ''}]"
