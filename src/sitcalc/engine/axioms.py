"""A theory as loaded in Prolog, and every question that Python may put to it."""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from unicodedata import normalize

from sitcalc import engine
from sitcalc.engine import wire
from sitcalc.engine.embedded import GivenUp
from sitcalc.engine.respell import query_text, respell
from sitcalc.engine.rules import Axiom, Fluent, Inspected, Rule, Source
from sitcalc.engine.wire import Data, Decoder, Stage
from sitcalc.errors import QueryError, SitcalcError, TheoryError
from sitcalc.memo import remembered
from sitcalc.terms import Term
from sitcalc.terms.values import Fault, Value, spell

MAX_FAULTS_LISTED = 20


class Axioms:
    """Terms leave parameters as variables. Results are not remembered here: callers do that."""

    sources: tuple[Source, ...]
    parameters: Mapping[str, bool]  # whether each is declared positive
    weights: tuple[Axiom, ...]
    constraints: tuple[Axiom, ...]  # `bel(F) >= P` is the term >=(bel(F), P)
    has_domains: bool  # whether any fluent declares a Domain
    has_one_world: bool  # whether it is wholly in Reiter's dialect, with nothing left to chance

    def __init__(self, sources: Sequence[Source]) -> None:
        """Load and check. Raises the first `TheoryError`, with the others listed in its message."""
        self._module = _Module(sources)
        decoder, (faults, _, summary) = self._module.load("quick")
        self.sources = (sources[0]._replace(includes=self._module.includes), *sources[1:])
        if faults:
            raise _as_one([_fault(data, self.sources) for data in faults])
        parameters, weights, constraints, has_domains, has_one_world = summary
        self.parameters = {name: sign == "positive" for name, sign in parameters}
        self.weights = tuple(map(decoder.axiom, weights))
        self.constraints = tuple(map(decoder.axiom, constraints))
        self.has_domains, self.has_one_world = bool(has_domains), bool(has_one_world)

    def ask(self, request: str, *arguments: Data) -> tuple[Decoder, Data]:
        """The data that `request/4` of serve.pl gives, and the decoder for its terms."""
        return self._module.ask(request, *arguments)

    def expression(self, text: str, *, is_formula: bool, symbols: Iterable[str] = ()) -> Term:
        """A query, with `after(K, E)` left in. `symbols` are those that the history mentions."""
        return self.expressions([(text, is_formula)], symbols)[0]

    def expressions(
        self, queries: Iterable[tuple[str, bool]], symbols: Iterable[str] = ()
    ) -> list[Term]:
        """The same for each text, which comes with whether it is a formula, in one request."""
        asked = [[query_text(text), "formula" if kind else "value"] for text, kind in queries]
        decoder, rows = self.ask("expressions", asked, list(symbols))
        return list(map(decoder.term, rows))

    def fluents(self, names: Iterable[str]) -> dict[str, Fluent]:
        """These fluents, and all that their priors mention, each after those that it mentions."""
        decoder, rows = self.ask("fluents", list(names))
        return {row[0]: decoder.fluent(row) for row in rows}

    def fluent_names(self) -> list[str] | None:
        """Every fluent, or None if they cannot be listed."""
        _, listed = self.ask("fluent_names")
        return listed[0] if listed else None

    def spelling(self, name: str) -> str:
        """A name from a log as the theory writes it, if that differs only in letter case."""
        bare = name.strip("'")
        found = self._spellings.get(_loosely(name), [])
        return found[0] if len(found) == 1 and found[0].strip("'") != bare else name

    @remembered
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self.ask("names")[1]:
            spellings[_loosely(name)].append(name)
        return spellings

    def rules(self, forms: Sequence[str]) -> list[Rule | Inspected | SitcalcError]:
        """Regress each form, such as `slide('$slot'(0), _)`. An error leaves out the position."""
        decoder, rows = self.ask("rules", list(forms))
        return [decoder.rule(form, row) for form, row in zip(forms, rows, strict=True)]

    def successors(self, form: str, fluents: Sequence[str]) -> dict[str, Axiom]:
        """The effects of a rule that is not complete on those of `fluents` that it changes."""
        decoder, rows = self.ask("successors", form, list(fluents))
        return decoder.effects(rows)

    def undeclared(self, actions: Sequence[str]) -> dict[str, SitcalcError]:
        """Those of these ground actions that no `action` clause matches, and why."""
        _, rows = self.ask("undeclared", list(actions))
        return {action: wire.error(problem) for action, problem in rows}

    def regress(
        self,
        formula: str,
        actions: Sequence[str],
        each: bool = False,
        conditions: Sequence[str] = (),
    ) -> list[Stage]:
        """A stage for the query, and then one for each of the ground `actions`, last first."""
        texts = list(map(query_text, (formula, *conditions)))
        decoder, rows = self.ask("regress", texts, list(actions), int(each))
        return [decoder.stage(row) for row in rows]


def check(sources: Sequence[Source]) -> tuple[list[TheoryError], list[TheoryError]]:
    """Every fault of a theory, and every warning, in the order of their lines."""
    _, (faults, warnings, _) = _Module(sources).load("thorough")
    return [_fault(data, sources) for data in faults], [_fault(data, sources) for data in warnings]


class _Module:
    """The Prolog module that holds a theory. It is freed once no `Axioms` or term needs it."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._texts = [[path or "", text.removeprefix("\ufeff")] for text, path, _ in sources]
        self.includes = tuple(include for source in sources for include in source.includes)
        self._goals: weakref.WeakValueDictionary[str, _Goal] = weakref.WeakValueDictionary()

    def load(self, effort: str) -> tuple[Decoder, Data]:
        transport = engine.current()
        unused = []
        with _FREEING:
            while transport.unused:
                unused.append(transport.unused.pop())
        try:
            reply = engine.ask(transport, "load", self._texts, self.includes, effort, unused)
        except GivenUp:
            return self.load(effort)
        decoder, (includes, name, *data) = self._read(reply)
        self.includes = tuple(map(tuple, includes))
        self._home = transport, name
        weakref.finalize(self, transport.unused.append, name)
        return decoder, data

    def ask(self, request: str, *arguments: Data) -> tuple[Decoder, Data]:
        if self._home[0].is_closed:
            self.load("quick")
        transport, name = self._home
        try:
            return self._read(engine.ask(transport, "ask", request, name, arguments))
        except GivenUp:
            return self.ask(request, *arguments)

    def _read(self, reply: Data) -> tuple[Decoder, Data]:
        if reply[0] == "error":
            raise wire.error(reply[1])
        return Decoder(reply[1], self._goal), reply[2]

    def _goal(self, name: str) -> _Goal:
        return self._goals.get(name) or self._goals.setdefault(name, _Goal(self, name))


_FREEING = threading.Lock()


class _Goal:
    """A predicate or table of the theory that can only be run, one tuple of values at a time."""

    def __init__(self, module: _Module, name: str) -> None:
        @lru_cache(maxsize=1 << 16)
        def run(*values: Value) -> Value:
            goal = f"{name}({', '.join(map(spell, values))})"
            try:
                return wire.value(module.ask("call", goal)[1])
            except (QueryError, TheoryError) as error:
                # The quoted name of a dialect's job would mean nothing to the user.
                raise Fault(str(error) if name[0] == "'" else f"in `{goal}`: {error}") from None

        self.name, self._run = name, run

    def __call__(self, *values: Value) -> Value:
        return self._run(*values)


def _loosely(name: str) -> str:
    return normalize("NFKC", name.strip("'")).removesuffix(".").casefold()


def _fault(data: Data, sources: Sequence[Source]) -> TheoryError:
    kind, message, path, line, *hint = data
    if kind == "syntax":
        message += _spelling_hint(sources, path or None, line)
    error = wire.error(["theory", message, path, line, *hint])
    assert isinstance(error, TheoryError)
    return error


def _spelling_hint(sources: Sequence[Source], path: str | None, line: int) -> str:
    for source in sources:
        if source.path == path:
            for written in source.text.split("\n")[line - 1 : line]:
                if respell(written) != written:
                    return f". In a file, write: {respell(written).strip()}"
    return ""


def _as_one(faults: Sequence[TheoryError]) -> TheoryError:
    first, *others = faults
    lines = [first.message, *map(str, others[:MAX_FAULTS_LISTED])]
    if len(others) > MAX_FAULTS_LISTED:
        lines.append(f"and {len(others) - MAX_FAULTS_LISTED} more, which `sitcalc check` lists")
    return TheoryError("\n".join(lines), first.path, first.line)
