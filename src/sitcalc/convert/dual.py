"""The dual of a theory, by regression alone.

A move in the dual puts an action in front of a test, and that is the regression of the test's
formula through the action. So the states of the theory are never listed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from oxidd.bdd import BDDFunction as Diagram
from oxidd.util import DDMemoryError

from sitcalc import progress
from sitcalc.convert.alphabet import BOOLEAN, Alphabet, Observed, alphabet, finite_domain
from sitcalc.convert.diagrams import MAX_NODES, Diagrams
from sitcalc.engine.rules import Axiom
from sitcalc.errors import LimitExceeded, QueryError, TheoryError
from sitcalc.files import PathLike
from sitcalc.formats.graph import MOST_NODES_SHOWN, Graph
from sitcalc.history import Actions
from sitcalc.steps import Regressor
from sitcalc.steps.distributions import is_distribution
from sitcalc.steps.lowering import checked
from sitcalc.steps.operations import Forbid
from sitcalc.terms import FORMULAS, Term, apply, const, fault_message, substitute, var
from sitcalc.terms.names import Slot
from sitcalc.terms.printing import short_text, written_size
from sitcalc.terms.values import Rational, Value, spell

if TYPE_CHECKING:
    import networkx

MAX_TESTS = 20_000
MAX_DOMAIN = 4_096


class NoDualByRegression(QueryError):
    """The theory has noise, or a fluent without a finite Domain."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}. The dual by regression needs exact actions and finite Domains."


class Test(NamedTuple):
    """Do `actions`, and then see whether `observation` holds."""

    actions: tuple[str, ...]
    observation: str

    def __str__(self) -> str:
        return ", ".join([*self.actions, f"{self.observation}?"])


@dataclass(frozen=True, repr=False)
class Dual:
    """Each state is a formula about the start: the one under which its test succeeds.

    `moves[state][action]` is the state of the test that does `action` first. No test depends on the
    fluents in `unobservable`. All tests together may still not tell those in `undetermined`.
    """

    states: tuple[str, ...]
    actions: tuple[str, ...]
    moves: Mapping[str, Mapping[str, str]]
    unobservable: tuple[str, ...]
    undetermined: tuple[str, ...]
    # For each state, its test's first action and the state of the rest; or None and what is seen.
    origins: Mapping[str, tuple[str | None, str]]

    def __repr__(self) -> str:
        return f"<Dual: {len(self.states):,} states, {len(self.actions):,} actions>"

    def __len__(self) -> int:
        return len(self.states)

    def test(self, state: str) -> Test:
        """A shortest test that succeeds just where the formula `state` holds.

        >>> from sitcalc import load
        >>> dual = load("examples/register.pl").dual(["left", "right", "flip"], ["bit(0)"])
        >>> print(dual.test("bit(1)"))
        left, bit(0)?
        """
        actions, (action, rest) = [], self.origins[state]
        while action is not None:
            actions.append(action)
            action, rest = self.origins[rest]
        return Test(tuple(actions), rest)

    @property
    def tests(self) -> dict[str, Test]:
        return {state: self.test(state) for state in self.states}

    def to_networkx(self) -> networkx.MultiDiGraph[Any]:
        """Each node has its `test`, and each edge its `action`.

        >>> from sitcalc import load
        >>> dual = load("examples/register.pl").dual(["left", "right", "flip"], ["bit(0)"])
        >>> len(dual.to_networkx())
        128
        """
        import networkx

        graph: networkx.MultiDiGraph[Any] = networkx.MultiDiGraph()
        graph.add_nodes_from((state, {"test": self.test(state)}) for state in self.states)
        graph.add_edges_from((s, t, a, {"action": a, "label": a}) for s, a, t in self._edges())
        return graph

    def write(self, path: PathLike) -> None:
        """As `.dot`, `.svg` or `.png`.

        >>> from sitcalc import load
        >>> dual = load("examples/register.pl").dual(["left", "right", "flip"], ["bit(0)"])
        >>> dual.write("register.dot")
        """
        self._graph().write(path)

    def _repr_svg_(self) -> str | None:
        return self._graph().svg_if_legible() if len(self.states) <= MOST_NODES_SHOWN else None

    def _edges(self) -> list[tuple[str, str, str]]:
        return [(s, action, t) for s, row in self.moves.items() for action, t in row.items()]

    def _graph(self) -> Graph:
        labels: dict[Any, str] = {state: f"{state}\n{self.test(state)}" for state in self.states}
        return Graph.labelled(labels, self._edges())


def dual(regressor: Regressor, actions: Actions | None, observe: Observed) -> Dual:
    letters = alphabet(regressor, actions, observe)
    try:
        return _Builder(regressor, letters).dual()
    except DDMemoryError:
        raise LimitExceeded(
            f"the tests need over {MAX_NODES:,} nodes of decision diagram"
        ) from None


class _Builder:
    def __init__(self, regressor: Regressor, letters: Alphabet) -> None:
        self.regressor, self.letters = regressor, letters
        self.diagrams = Diagrams(self._domain)
        self.actions = [_Action(self, place) for place in range(len(letters.actions))]
        self.fluents = regressor.rulebook.axioms.fluent_names()
        # One request for all is far quicker than one for each.
        regressor.rulebook.fluents((self.fluents or [])[:MAX_TESTS])
        self.places: dict[Diagram, int] = {}
        self.formulas: list[Term] = []
        self.origins: list[tuple[str | None, int | str]] = []

    def dual(self) -> Dual:
        """Breadth first, so that the test by which a state is first reached is a shortest."""
        if not self.letters.observed:
            raise QueryError("the dual needs something to observe: `observe` or --observe")
        for text, term in self.letters.observed.items():
            for name, formula in self._observations(text, term):
                self._place(formula, (None, name))
        moves = []
        for place, formula in enumerate(self.formulas):
            progress.advance(place, len(self.formulas))
            moves.append([self._place(a.regress(formula), (a.name, place)) for a in self.actions])
        states, names = tuple(map(short_text, self.formulas)), tuple(self.letters.actions)
        seen, told = self.diagrams.mentioned(self.places), self.diagrams.determined(self.places)
        fluents = self.fluents or sorted(seen)
        return Dual(
            states,
            names,
            {
                s: {a: states[t] for a, t in zip(names, row, strict=True)}
                for s, row in zip(states, moves, strict=True)
            },
            tuple(name for name in fluents if name not in seen),
            tuple(name for name in fluents if name not in told),
            {
                s: (a, states[r] if isinstance(r, int) else r)
                for s, (a, r) in zip(states, self.origins, strict=True)
            },
        )

    def total(self, axiom: Axiom, where: Diagram, context: str) -> Term:
        """The term of an axiom, which must have a value wherever it is used."""
        checks, term = checked(axiom)
        for check in checks:
            assert isinstance(check, Forbid)
            if (self.diagrams.of(check.formula) & where).satisfiable():
                raise _fault(
                    fault_message(check.fault, map(repr, check.fault.args)), axiom, context
                )
        return term

    def _observations(self, text: str, term: Term) -> list[tuple[str, Term]]:
        """A formula is one observation, and any other expression one for each of its values."""
        term = self.total(Axiom(term, "query"), self.diagrams.true, f"`{text}`")
        values = self.diagrams.cases(term, is_formula=True)
        if not self.diagrams.union(values.values()).valid():
            raise QueryError(f"`{text}` has no value for some values of the fluents")
        if values.keys() <= set(BOOLEAN):
            return [(text, term)]
        return [(f"{text}={spell(value)}", apply("=", term, const(value))) for value in values]

    def _place(self, formula: Term, origin: tuple[str | None, int | str]) -> int:
        diagram = self.diagrams.of(formula)
        if diagram not in self.places:
            if len(self.places) == MAX_TESTS:
                raise LimitExceeded(
                    f"the dual has more than {MAX_TESTS:,} states, which is the limit"
                )
            self.places[diagram] = len(self.formulas)
            self.formulas.append(self._shorter(formula, diagram))
            self.origins.append(origin)
        return self.places[diagram]

    def _shorter(self, formula: Term, diagram: Diagram) -> Term:
        """Regression only makes a formula longer, while its diagram may stay small."""
        size = written_size(formula)
        if size == 1 or diagram.node_count() > 4 * size:
            return formula
        return min(self.diagrams.formula(diagram), formula, key=written_size)

    def _domain(self, name: str, is_formula: bool) -> Sequence[Value]:
        (fluent,) = self.regressor.rulebook.fluents([name])
        domain = finite_domain(fluent)
        effects = (rule.effects.get(name) for rule in self.letters.ruled.rules)
        is_set_to_truth = any(effect and effect.term.op in FORMULAS for effect in effects)
        if domain is None and not fluent.start and (is_formula or is_set_to_truth):
            return BOOLEAN
        if domain is None or isinstance(domain, str):
            kind = "has no Domain" if domain is None else f"is {domain}"
            raise NoDualByRegression(f"`{name}` {kind}")
        if len(domain) > MAX_DOMAIN:
            raise LimitExceeded(
                f"the dual takes Domains of up to {MAX_DOMAIN:,} values, not that of `{name}`"
            )
        return list(map(Rational, domain)) if isinstance(domain, range) else domain


class _Action:
    """One ground action, whose effects are looked at only once a test depends on them."""

    def __init__(self, builder: _Builder, place: int) -> None:
        ruled = builder.letters.ruled
        self.name, self._builder = builder.letters.actions[place], builder
        self._rule = rule = ruled.rules[ruled.order[place]]
        first = int(ruled.history.first[place])
        numbers = ruled.history.numerals.exact(range(first, first + ruled.history.slots(place)))
        self._slots: dict[str, Term] = {
            Slot(slot): const(number) for slot, number in enumerate(numbers)
        }
        if (
            rule.likelihood
            or rule.outcomes
            or any(is_distribution(e.term) for e in rule.effects.values())
        ):
            raise self._noisy()
        self._where = builder.diagrams.true
        self._possible = self._term(rule.precondition)
        self._where = builder.diagrams.of(self._possible)
        self._effects: dict[str, Term] = {}

    def regress(self, formula: Term) -> Term:
        """A test fails if one of its actions is impossible."""
        if new := {name for name in formula.names if name not in self._effects}:
            axioms = self._builder.regressor.rulebook.effects(self._rule, new)
            for name in new:
                self._effects[name] = (
                    self._effect(name, axioms[name]) if name in axioms else var(name)
                )
        return self._possible & substitute(formula, self._effects)

    def _effect(self, name: str, axiom: Axiom) -> Term:
        diagrams, term = self._builder.diagrams, self._term(axiom)
        domain = diagrams.cases(var(name))
        values = diagrams.cases(term, is_formula=domain.keys() == set(BOOLEAN))
        if not self._where.imp(diagrams.union(w for v, w in values.items() if v in domain)).valid():
            raise _fault(f"`{name}` can leave its Domain", axiom, f"`{self.name}`")
        return term

    def _term(self, axiom: Axiom) -> Term:
        term = self._builder.regressor.bound(substitute(axiom.term, self._slots))
        if is_distribution(term):
            raise self._noisy()
        return self._builder.total(axiom._replace(term=term), self._where, f"`{self.name}`")

    def _noisy(self) -> NoDualByRegression:
        return NoDualByRegression(f"`{self.name}` has noise or a sensor")


def _fault(cause: str, axiom: Axiom, context: str) -> TheoryError:
    message = f"{cause} in {context}, for some values of the fluents; the dual ranges over them all"
    return TheoryError(message, axiom.path, axiom.line)
