"""Each kind of answer as the text of a Prolog term, for the REPL."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from sitcalc.engine.installation import ascii_atom


def string(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(texts)}]"


def _float(number: float) -> str:
    if math.isnan(number):
        return "nan"
    if math.isinf(number):
        return "inf" if number > 0 else "-inf"
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(float(number)))


def plain(data: Any) -> str:
    """A string is the text of a term already."""
    if isinstance(data, dict):
        return f"[{', '.join(f'({key})-({_float(value)})' for key, value in data.items())}]"
    if isinstance(data, bool):
        return str(data).lower()
    if isinstance(data, list | tuple):
        return listed(map(plain, data))
    if getattr(data, "ndim", 0):
        return plain(data.tolist())
    return f"({data})" if isinstance(data, str | int) else _float(data)


def _summary(data: dict[str, Any]) -> str:
    if "marginals" in data:
        data = {**data, "marginals": list(map(_summary, data["marginals"]))}
    if "why" in data:
        error = math.inf if data["error"] is None else data["error"]
        data = {**data, "error": error, "why": string(data["why"])}
    if "method" in data:
        data = {**data, "method": f"'{data['method']}'"}
    return f"[{', '.join(f'{name}({plain(value)})' for name, value in data.items())}]"


def _posterior(posterior: Any) -> str:
    from sitcalc.queries.summary import summary

    return _summary(summary(posterior))


def _exact(value: Any) -> str:
    """A rational, or a sympy expression in the form that `is/2` evaluates where it can."""
    return f"{value.p}r{value.q}" if value.is_Rational else _arithmetic(value)


def _arithmetic(value: Any) -> str:
    name = type(value).__name__.lower()
    if value.is_Rational:
        return f"({value})"
    if value.is_Float:
        return f"({_float(float(value))})"
    if value.is_Symbol:
        return ascii_atom(value.name)
    parts = list(map(_arithmetic, value.args))
    if name in _INFIX:
        return f"({_INFIX[name].join(parts)})"
    if name in ("tuple", "exprcondpair"):
        return f"[{', '.join(parts)}]"
    return f"{name}({', '.join(parts)})" if parts else _CONSTANTS.get(name, name)


_INFIX = {
    "add": " + ",
    "mul": " * ",
    "pow": " ** ",
    "and": " and ",
    "or": " or ",
    "equality": " = ",
    "unequality": " \\= ",
    "lessthan": " =< ",
    "strictlessthan": " < ",
    "greaterthan": " >= ",
    "strictgreaterthan": " > ",
}
_CONSTANTS = {
    "exp1": "e",
    "infinity": "inf",
    "negativeinfinity": "(-inf)",
    "booleantrue": "true",
    "booleanfalse": "false",
}

_MOMENTS = ("mean", "deviation", "covariance")

AS_TERM: dict[str, Callable[[Any], str]] = {
    "bel": _float,
    "chance": _float,
    "log_evidence": _float,
    "bounds": plain,
    "exact": _exact,
    "explain": string,
    "load": str,
    "next": plain,
    "plans": string,
    "read_log": plain,
    "posterior": _posterior,
    "trace": plain,
    "trajectory": lambda path: _summary({name: getattr(path, name) for name in _MOMENTS}),
    "most_likely": plain,
    "policy": lambda policy: plain([policy.action() or "stop", policy.low, policy.high]),
    "regress": lambda regression: f"({regression})",
}
