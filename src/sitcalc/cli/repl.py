"""The Prolog REPL: `launch` starts it, and this module, when run, is the child that serves it.

`bridge/child.pl` describes the conversation. Each answer is the text of a Prolog term.
"""

from __future__ import annotations

import inspect
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, NoReturn

from sitcalc import engine
from sitcalc.cli.repl_terms import AS_TERM, listed, plain, string
from sitcalc.engine.installation import ascii_atom, environment, prolog_folder, swipl
from sitcalc.engine.piped import Piped
from sitcalc.errors import LimitExceeded, QueryError, SitcalcError, TheoryError, UndefinedBelief

if TYPE_CHECKING:
    from sitcalc.theory import Theory

MAX_OPEN_SEARCHES = 100

# The options whose values are formulas or actions.
_TERMS = ("given", "goal", "program", "actions")
_ATTRIBUTES: dict[str, Callable[[Any], str]] = {"error": plain, "method": ascii_atom, "why": string}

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
    goals.append("sitcalc_repl:prepare_toplevel")
    if theory_paths:
        files = ", ".join(map(ascii_atom, theory_paths))
        goals.append(f"catch(load_theory([{files}]), E, (print_message(error, E), halt(2)))")
    executable = swipl()
    options = [option for goal in goals for option in ("-g", goal)]
    variables = os.environ | environment() | {"SITCALC_PYTHON": sys.executable}
    command = [executable, "-q", *options]
    if os.name == "posix":
        os.execve(executable, command, variables)
    # Windows would hand the console back at once. Ctrl-C is for Prolog alone.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command, env=variables))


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
        query, session, settings, asked, *arguments = engine.decode(line.decode())
        folder, paths, version, bindings = session
        try:
            theory = _bound(folder, tuple(paths), version, tuple(map(tuple, bindings)))
            result = _result(theory, query, arguments, settings, searches)
            found = [AS_TERM[query](result), *(_attribute(result, name) for name in asked)]
            ending = f"answer({string(listed(found))})"
        except SitcalcError as error:
            ending = f"failure({_KINDS.get(type(error), 'setup')}, {string(error)})"
        except Exception as error:
            ending = f"failure(setup, {string(f'internal error: {error!r}')})"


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


def _result(
    theory: Theory,
    query: str,
    arguments: list[Any],
    settings: list[list[str]],
    searches: dict[str, Iterator[list[str]]],
) -> Any:
    if query == "load":
        return "true"
    if query == "read_log":
        return _actions_in_log(theory, *arguments)
    if query == "next":
        if arguments[0] not in searches:
            raise QueryError("this search for plans was given up. Ask again.")
        return list(islice(searches[arguments[0]], 1))
    call = getattr(theory, query)
    if query == "policy":
        return call(history=arguments[0], **_keywords(call, settings, "program"))
    result = call(*arguments, **_keywords(call, settings))
    if query != "plans":
        return result
    # Prolog does not say when it cuts a search, so the oldest are dropped.
    if len(searches) == MAX_OPEN_SEARCHES:
        del searches[next(iter(searches))]
    key = os.urandom(8).hex()
    searches[key] = iter(result)
    return key


def _actions_in_log(theory: Theory, path: str, row: str | None = None) -> list[str]:
    from sitcalc.history.logs import read_log
    from sitcalc.steps.rulebook import ground_actions

    return ground_actions(theory.regressor.rulebook.ruled(read_log(path, row)))


def _keywords(call: Callable[..., Any], settings: list[list[str]], *also: str) -> dict[str, Any]:
    parameters = inspect.signature(call).parameters.values()
    known = [*also, *(one.name for one in parameters if one.kind is one.KEYWORD_ONLY)]
    keywords = {}
    for name, text in settings:
        if name not in known:
            raise QueryError(f"`{name}` is not an option here, only: {', '.join(known)}")
        is_plain = name not in _TERMS and re.fullmatch(r"true|false|-?\d+(\.\d+(e.\d+)?)?", text)
        keywords[name] = json.loads(text) if is_plain else text
    return keywords


def _attribute(result: Any, name: str) -> str:
    if name not in _ATTRIBUTES or not hasattr(result, name):
        raise QueryError(f"the option `{name}` needs a value")
    return _ATTRIBUTES[name](getattr(result, name))


if __name__ == "__main__":
    # Whatever a library prints must not get into the conversation.
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    serve(sys.stdin.buffer, _answers)
