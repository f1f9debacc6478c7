"""A posterior in a few numbers, for the command line and the REPL."""

from __future__ import annotations

import math
from typing import Any

from sitcalc.queries.posterior import JointPosterior, Posterior
from sitcalc.terms.values import spell_python

_QUANTILES = (0.05, 0.5, 0.95)
_ATOMS_SHOWN = 20


def summary(posterior: Posterior | JointPosterior) -> dict[str, Any]:
    """Plain data that JSON can hold. What has no meaning for symbols is left out."""
    if isinstance(posterior, JointPosterior):
        data: dict[str, Any] = {"marginals": list(map(summary, posterior.marginals))}
        if all(marginal.has_moments for marginal in posterior.marginals):
            data |= {"mean": posterior.mean.tolist(), "covariance": posterior.covariance.tolist()}
        return data
    data = {"expression": posterior.name, "method": posterior.method}
    data |= {
        "error": posterior.error if math.isfinite(posterior.error) else None,
        "why": posterior.why,
    }
    if posterior.has_moments:
        data |= {"mean": posterior.mean, "variance": posterior.variance}
    if posterior.is_numeric:
        data["quantiles"] = {str(q): posterior.quantile(q) for q in _QUANTILES}
    return data | {"atoms": {spell_python(value): mass for value, mass in posterior.atoms.items()}}


def describe(data: dict[str, Any]) -> str:
    if "marginals" in data:
        rows = ("  " + " ".join(f"{x:12.6g}" for x in row) for row in data.get("covariance", []))
        covariance = ["covariance", *rows] if "covariance" in data else []
        return "\n".join([*map(describe, data["marginals"]), *covariance])
    facts = []
    if "mean" in data:
        facts += [("mean", data["mean"]), ("deviation", math.sqrt(data["variance"]))]
    facts += [(f"{float(q):.0%} quantile", x) for q, x in data.get("quantiles", {}).items()]
    atoms = data["atoms"]
    shown = set(sorted(atoms, key=atoms.get, reverse=True)[:_ATOMS_SHOWN])
    facts += [(f"mass at {value}", mass) for value, mass in atoms.items() if value in shown]
    if rest := [mass for value, mass in atoms.items() if value not in shown]:
        facts.append((f"at {len(rest)} more", sum(rest)))
    width = max(len(name) for name, _ in facts)
    lines = (f"  {name:{width}}  {number:.6g}" for name, number in facts)
    return "\n".join([f"{data['expression']}, by {data['method']}", *lines])
