"""The Prolog REPL: `launch` starts it, and this module, when run, is the child that serves it.

`bridge/child.pl` describes the conversation. Each answer is the text of a Prolog term.
"""

from __future__ import annotations

import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any, NoReturn

from sitcalc import engine
from sitcalc.engine.installation import ascii_atom, environment, prolog_folder, swipl
from sitcalc.engine.piped import Piped
from sitcalc.errors import LimitExceeded, QueryError, SitcalcError, TheoryError, UndefinedBelief

if TYPE_CHECKING:
    from sitcalc.theory import Theory

MAX_OPEN_SEARCHES = 100

# By default the toplevel cuts an answer off at depth 10, which is less than a short formula.
_LONG_ANSWERS = (
    "set_prolog_flag(answer_write_options,"
    " [quoted(true), portray(true), max_depth(200), spacing(next_argument)])"
)

_KINDS = {
    TheoryError: "theory",
    QueryError: "query",
    UndefinedBelief: "undefined",
    LimitExceeded: "limit",
}


def launch(theory_paths: Sequence[str]) -> NoReturn:
    """Become `swipl`, with library(sitcalc) and the theory loaded. A faulty theory ends it."""
    library = ascii_atom(prolog_folder().as_posix())
    goals = [f"asserta(file_search_path(library, {library}))", "use_module(library(sitcalc))"]
    goals.append(_LONG_ANSWERS)
    if theory_paths:
        files = ", ".join(map(ascii_atom, theory_paths))
        goals.append(f"catch(load_theory([{files}]), E, (print_message(error, E), halt(2)))")
    executable = swipl()
    options = [option for goal in goals for option in ("-g", goal)]
    variables = os.environ | environment() | {"SITCALC_PYTHON": sys.executable}
    os.execve(executable, [executable, "-q", *options], variables)


def serve(queries: IO[bytes], answers: IO[bytes]) -> None:
    """Answer queries until Prolog closes the pipe."""
    sys.set_int_max_str_digits(0)
    engine.connect(Piped(queries, answers))
    searches: dict[str, Iterator[list[str]]] = {}
    ending = "ready"
    while True:
        answers.write(ending.encode(errors="replace") + b"\n")
        answers.flush()
        if not (line := queries.readline()):
            return
        query, (folder, paths, version, bindings), *arguments = engine.decode(line.decode())
        try:
            theory = _bound(folder, tuple(paths), version, tuple(map(tuple, bindings)))
            ending = f"answer({_string(_answer(theory, query, arguments, searches))})"
        except SitcalcError as error:
            ending = f"failure({_KINDS.get(type(error), 'setup')}, {_string(error)})"
        except Exception as error:
            ending = f"failure(setup, {_string(f'internal error: {error!r}')})"


@lru_cache(maxsize=1)
def _loaded(folder: str, paths: tuple[str, ...], _version: int) -> Theory:
    from sitcalc.theory import load

    os.chdir(folder)
    return load(*paths)


@lru_cache(maxsize=1)
def _bound(
    folder: str, paths: tuple[str, ...], version: int, bindings: tuple[tuple[str, str], ...]
) -> Theory:
    theory = _loaded(folder, paths, version)
    return theory.bind(**dict(reversed(bindings))) if bindings else theory


def _answer(
    theory: Theory, query: str, arguments: list[Any], searches: dict[str, Iterator[list[str]]]
) -> str:
    if query == "load":
        return "true"
    if query == "next":
        if arguments[0] not in searches:
            raise QueryError("this search for plans was given up. Ask again.")
        plan = next(searches[arguments[0]], None)
        return "[]" if plan is None else f"[[{', '.join(plan)}]]"
    result = getattr(theory, query)(*arguments)
    if query != "plans":
        return _AS_TERM[query](result)
    # Prolog does not say when it cuts a search, so the oldest are dropped.
    if len(searches) == MAX_OPEN_SEARCHES:
        del searches[next(iter(searches))]
    key = os.urandom(8).hex()
    searches[key] = iter(result)
    return _string(key)


def _string(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def _float(number: float) -> str:
    if math.isinf(number):
        return "inf" if number > 0 else "-inf"
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(float(number)))


def _plain(data: Any) -> str:
    """A string is the text of a term already."""
    if isinstance(data, dict):
        return f"[{', '.join(f'({key})-({_float(value)})' for key, value in data.items())}]"
    if isinstance(data, list):
        return f"[{', '.join(map(_plain, data))}]"
    return f"({data})" if isinstance(data, str) else _float(data)


def _summary(data: dict[str, Any]) -> str:
    if "marginals" in data:
        data = {**data, "marginals": list(map(_summary, data["marginals"]))}
    if "method" in data:
        data = {**data, "method": f"'{data['method']}'"}
    return f"[{', '.join(f'{name}({_plain(value)})' for name, value in data.items())}]"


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

_AS_TERM: dict[str, Callable[[Any], str]] = {
    "bel": _float,
    "chance": _float,
    "log_evidence": _float,
    "bounds": lambda bounds: _plain(list(bounds)),
    "exact": _exact,
    "explain": _string,
    "posterior": _posterior,
    "regress": str,
}

if __name__ == "__main__":
    # Whatever a library prints must not get into the conversation.
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    serve(sys.stdin.buffer, _answers)
