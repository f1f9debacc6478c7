"""The actions that one row of a log stands for, such as `imu(dt, speed / 3.6, _), gps(e, n)`."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.history.history import GAP
from sitcalc.history.logs.table import Header, plain
from sitcalc.terms.operators import OPERATORS

MAX_LENGTH = 30_000

_TOKEN = re.compile(
    r"""(?P<number> (?:\d+\.?\d*|\.\d+) (?:[eE][-+]?\d{1,3})? (?!\w))
      | (?P<name> \w+ | '[^']*' | "[^"]*" | `[^`]*` )
      | (?P<sign> =< | \\= | [<>=!]= | [=^\n] | [%\#] )""",
    re.VERBOSE,
)
_IN_PYTHON = {"=<": "<=", "\\=": "!=", "=": "==", "^": "**", "mod": "%", "\n": " "}
_IN_PYTHON |= {"%": "?", "#": "?"}
_SIGNS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "mod",
    ast.Pow: "**",
    ast.USub: "neg",
    ast.UAdd: "+",
    ast.NotEq: "\\=",
    ast.Lt: "<",
    ast.LtE: "=<",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "=",
}
EXACT = {*_SIGNS.values(), "abs", "min", "max", "floor", "ceiling", "round", "sign"} - {"**"}
ON_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: OPERATORS[name].numpy for name in ("**", "sqrt", "exp", "log", "sin", "cos", "tan")},
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "tanh": np.tanh,
    "wrap": lambda a: (a + np.pi) % (2 * np.pi) - np.pi,
}
_CONSTANTS = {"_", "true", "false", "pi"}


class Operation(NamedTuple):
    name: str
    arguments: Sequence[Expression]


# A column by its index, a constant by its text, or arithmetic.
Expression: TypeAlias = int | str | Operation


@dataclass(frozen=True)
class Pattern:
    """An action with a gap for each argument that depends on the row."""

    shape: str
    arguments: Sequence[Expression]

    @property
    def columns(self) -> list[int]:
        return sorted({column for argument in self.arguments for column in columns_in(argument)})


class Row:
    """Python's parser reads it, once each name and number is replaced by a harmless name."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise QueryError(f"a row is a string of actions, not {type(text).__name__}")
        if len(text) > MAX_LENGTH:
            raise LimitExceeded(f"a row may have at most {MAX_LENGTH:,} characters")
        self._text, self._tokens = text, list[str]()
        python = _TOKEN.sub(self._in_python, plain(text).removesuffix("."))
        try:
            listed = ast.parse(python.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._malformed() from None
        self._actions = listed.elts if isinstance(listed, ast.Tuple | ast.List) else [listed]
        calls = [node for node in ast.walk(listed) if isinstance(node, ast.Call)]
        functors = {*self._actions, *(call.func for call in calls)}
        leaves = (n for n in ast.walk(listed) if isinstance(n, ast.Name) and n not in functors)
        tokens = [token for token in map(self._token, leaves) if not _is_constant(token)]
        self.names = {_unquoted(token) for token in tokens if not _may_be_symbol(token)}

    def patterns(self, header: Header) -> list[Pattern]:
        patterns = []
        for action in self._actions:
            name = action.func if isinstance(action, ast.Call) else action
            if not isinstance(name, ast.Name) or _is_constant(self._token(name)):
                raise self._malformed()
            arguments: list[Expression] = []
            try:
                patterns.append(Pattern(self._compound(action, header, arguments), arguments))
            except RecursionError:
                raise self._malformed() from None
        return patterns

    def _in_python(self, found: re.Match[str]) -> str:
        if found.lastgroup == "sign" or found[0] == "mod":
            return _IN_PYTHON.get(found[0], found[0])
        self._tokens.append(found[0])
        return f" t{len(self._tokens) - 1} "

    def _token(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name):
            raise self._malformed()
        return self._tokens[int(node.id[1:])]

    def _malformed(self) -> QueryError:
        return QueryError(
            f"the row `{self._text[:200]}` cannot be read. It lists actions whose arguments are"
            ' columns or arithmetic on them: imu(dt, "speed (km/h)" / 3.6, _), gps(east, north)'
        )

    def _compound(self, node: ast.expr, header: Header, gaps: list[Expression]) -> str:
        name = self._token(node.func if isinstance(node, ast.Call) else node)
        name = name.lower() if name[0].isupper() else name
        if not isinstance(node, ast.Call) or not node.args:
            return name
        return f"{name}({', '.join(self._argument(arg, header, gaps) for arg in node.args)})"

    def _argument(self, node: ast.expr, header: Header, gaps: list[Expression]) -> str:
        if isinstance(node, ast.List):
            return f"[{', '.join(self._argument(item, header, gaps) for item in node.elts)}]"
        if isinstance(node, ast.Call) and not _is_function(self._token(node.func)):
            return self._compound(node, header, gaps)
        expression = self._expression(node, header)
        if not any(True for _ in columns_in(expression)):
            return written(expression)
        gaps.append(expression)
        return GAP

    def _expression(self, node: ast.expr, header: Header) -> Expression:
        match node:
            case ast.Name():
                return _leaf(self._token(node), header)
            case ast.Call(function, operands, []):
                name = self._token(function)
                if not _is_function(name):
                    raise QueryError(f"the row computes with `{name}`, which is not a function")
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                name, operands = _SIGNS[type(sign)], [left, right]
            case ast.Compare(left, [test], [right]) if type(test) in _SIGNS:
                name, operands = _SIGNS[type(test)], [left, right]
            case ast.UnaryOp(prefix, operand) if type(prefix) in _SIGNS:
                name, operands = _SIGNS[type(prefix)], [operand]
            case _:
                raise self._malformed()
        return Operation(name, [self._expression(operand, header) for operand in operands])


def _is_constant(token: str) -> bool:
    return token in _CONSTANTS or bool(re.fullmatch(r"[\d.]+([eE][-+]?\d+)?", token))


def _may_be_symbol(token: str) -> bool:
    return bool(re.fullmatch(r"'[\w ]*'", token))


def _unquoted(token: str) -> str:
    return token[1:-1].strip() if token[0] in "'\"`" else token


def _is_function(name: str) -> bool:
    return name in ON_FLOATS or name in EXACT


def _leaf(token: str, header: Header) -> Expression:
    name = _unquoted(token)
    if token == "pi" and header.matches(token):
        raise QueryError(f'{header.source} has a column `pi`. Write "pi", or else 3.14159265358979')
    if _is_constant(token) or (_may_be_symbol(token) and not header.matches(name)):
        return token
    return header.column(name, name != token, f" If it is a symbol, write '{name}'.")


def columns_in(expression: Expression) -> Iterator[int]:
    if isinstance(expression, Operation):
        for argument in expression.arguments:
            yield from columns_in(argument)
    elif isinstance(expression, int):
        yield expression


def written(expression: Expression, is_inner: bool = False) -> str:
    """An argument without columns is left to the theory, for which `pi / 2` is exact."""
    if not isinstance(expression, Operation):
        return re.sub(r"^'([a-z]\w*)'$", r"\1", str(expression), flags=re.ASCII)
    name, arguments = expression
    if name not in _SIGNS.values():
        return f"{name}({', '.join(map(written, arguments))})"
    operands = [written(argument, is_inner=True) for argument in arguments]
    text = f"-{operands[0]}" if name == "neg" else f" {name} ".join(operands)
    return f"({text})" if is_inner else text
