"""What every kind of system can be asked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError, SitcalcError, UndefinedBelief
from sitcalc.files import PathLike
from sitcalc.systems.experiments import Alphabet, Experiment, Pair, Step, spell
from sitcalc.systems.linear.filtering import Outcome
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.linear.probes import equivalent_states
from sitcalc.systems.listing import Listing
from sitcalc.systems.names import Name, Names
from sitcalc.systems.rewards import Payoff
from sitcalc.systems.storage.arrays import Array, Partition
from sitcalc.systems.storage.tables import Table

if TYPE_CHECKING:
    import networkx

    from sitcalc.policies.policy import Policy
    from sitcalc.systems.psr import PSR

Self = TypeVar("Self", bound="System")
Start = Any  # a state, a mapping from states to probabilities, or a probability for each state


class System(ABC):
    """A finite transition system: an immutable value, checked when it is built.

    An experiment is a list of `(action, observation)` pairs. `None` as the observation means that
    nobody looks. As the action it means "look without acting", where states are observed.
    """

    state_names: Names
    alphabet: Alphabet
    start_table: Table | None
    complete: bool = True
    """False if `depth` cut moves off this dual."""
    payoff: Payoff = Payoff()

    @classmethod
    def of_parts(cls: type[Self], **parts: Any) -> Self:
        """From attributes that are already known to fit together."""
        system = cls.__new__(cls)
        vars(system).update(parts)
        return system

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a system cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a system cannot be changed")

    @property
    def states(self) -> tuple[Name, ...]:
        return self.state_names.all

    @property
    def actions(self) -> tuple[Name, ...]:
        return self.alphabet.actions.all

    @property
    def observations(self) -> tuple[Name, ...]:
        return self.alphabet.observations.all

    @property
    @abstractmethod
    def kernel(self) -> Kernel: ...

    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def _run(self, start: Table, steps: Sequence[Step]) -> Outcome: ...

    @abstractmethod
    def _meaning(self, steps: Sequence[Step]) -> Array:
        """⟨s|e⟩ for every s, in a form that can be compared exactly."""

    @abstractmethod
    def _classes(self) -> Partition: ...

    @abstractmethod
    def _difference(self, first: int, second: int) -> list[Step] | None: ...

    @abstractmethod
    def _quotient(self: Self, classes: Partition) -> Self: ...

    @abstractmethod
    def _dual(self, depth: int | None) -> System: ...

    @abstractmethod
    def _double_dual(self, depth: int | None) -> System: ...

    def starting(self, start: Start = None) -> Table:
        """`start`, or else the system's own, as a table of one row."""
        if start is not None:
            return distribution(self.state_names, start, QueryError)
        if self.start_table is None:
            raise QueryError("this system has no start state; name one with `start`")
        return self.start_table

    def require_complete(self) -> None:
        if not self.complete:
            raise QueryError("this needs every move, but `depth` cut some off this dual")

    @cached_property
    def partition(self) -> Partition:
        self.require_complete()
        return self._classes()

    @cached_property
    def partition_with_rewards(self) -> Partition:
        """The classes of states that also earn the same under every policy."""
        if self.payoff.expected is None:
            return self.partition
        if self.payoff.fully_observed:
            return Partition(np.arange(len(self.state_names)))
        return equivalent_states(self.kernel, self.payoff.residues())

    def probability(
        self,
        experiment: Experiment,
        start: Start = None,
        end: Name = None,
        *,
        timeout: float | None = None,
    ) -> float:
        """⟨s|e⟩ of Definition 19, or with `end` ⟨s|e|q⟩ of Definition 18.

        >>> from sitcalc import read_system
        >>> tiger = read_system("examples/systems/tiger.pomdp")
        >>> tiger.probability([("listen", "hear-left")], start="left")
        0.85
        """
        if self.alphabet.is_foreign(experiment):
            return 0.0
        with deadline(timeout):
            outcome = self._run(self.starting(start), self.alphabet.steps(experiment))
        if end is None:
            return outcome.probability
        share = outcome.weights[outcome.ends() == self.state_names.index(end)].sum()
        return outcome.probability * min(1.0, float(share))

    def belief(
        self, experiment: Experiment, start: Start = None, *, timeout: float | None = None
    ) -> Array:
        """The distribution over `states` after an experiment, however unlikely that was.

        >>> from sitcalc import read_system
        >>> tiger = read_system("examples/systems/tiger.pomdp")
        >>> tiger.belief([("listen", "hear-left")]).round(9).tolist()
        [0.85, 0.15]
        """
        with deadline(timeout):
            steps = self.alphabet.steps(experiment)
            outcome = self._run(self.starting(start), steps)
        if (index := outcome.impossible_at) is not None:
            step = spell([self.alphabet.pair(steps[index])])
            raise UndefinedBelief(
                f"belief is undefined: step {index + 1} of {len(steps)}, {step}, cannot happen",
                index,
            )
        return np.bincount(outcome.ends(), outcome.weights, len(self.state_names))

    def equivalent(self, e1: Experiment, e2: Experiment, *, timeout: float | None = None) -> bool:
        """Whether two experiments have the same probability from every state (Definition 20).

        >>> from sitcalc import read_system
        >>> lights = read_system("examples/systems/lights.dot")
        >>> lights.equivalent([(None, "G")], [("0", None), ("0", "G")])
        True
        """
        self.require_complete()
        with deadline(timeout):
            first, second = (self._meaning(self.alphabet.steps(e)) for e in (e1, e2))
        return np.array_equal(first, second)

    def equivalence_classes(self, *, timeout: float | None = None) -> list[frozenset[Name]]:
        """The sets of states that no experiment tells apart, in the order of `states`.

        >>> from sitcalc import read_system
        >>> lights = read_system("examples/systems/lights.dot")
        >>> list(map(sorted, lights.equivalence_classes()))
        [['s1', 's4'], ['s2', 's5'], ['s3', 's6']]
        """
        with deadline(timeout):
            members: list[list[Name]] = [[] for _ in range(len(self.partition))]
        for state, block in zip(self.states, self.partition.block.tolist(), strict=True):
            members[block].append(state)
        return list(map(frozenset, members))

    def distinguish(self, s: Name, t: Name, *, timeout: float | None = None) -> list[Pair] | None:
        """A shortest experiment whose probability differs between two states, or None.

        >>> from sitcalc import read_system
        >>> lights = read_system("examples/systems/lights.dot")
        >>> lights.distinguish("s1", "s2"), lights.distinguish("s1", "s4")
        ([(None, 'G')], None)
        """
        self.require_complete()
        with deadline(timeout):
            steps = self._difference(self.state_names.index(s), self.state_names.index(t))
        return None if steps is None else self.alphabet.experiment(steps)

    def minimize(self: Self, *, rewards: bool = True, timeout: float | None = None) -> Self:
        """The system with one state for each class, reachable or not.

        States that differ in what they earn, now or later, stay apart, so every policy keeps its
        value. Without `rewards` they merge by tests alone, and the result has no rewards. A class
        is named after its first member, and answers to the name of any member.

        >>> from sitcalc import POMDP
        >>> twins = POMDP([[[1, 0], [0, 1]]], [[[1], [1]]], rewards=[[10, -100]])
        >>> twins.minimize().states, twins.minimize(rewards=False).states
        ((0, 1), (0,))
        """
        with deadline(timeout):
            expected = self.payoff.expected
            classes = self.partition_with_rewards if rewards else self.partition
            if len(classes) == len(self.state_names) and (rewards or expected is None):
                return self
            kept = expected[:, classes.firsts] if rewards and expected is not None else None
            return self._quotient(classes).with_payoff(self.payoff.of_states(kept))

    def with_payoff(self: Self, payoff: Payoff) -> Self:
        parts = {key: part for key, part in vars(self).items() if key != "partition_with_rewards"}
        return self.of_parts(**parts | {"payoff": payoff})

    def dual(self, depth: int | None = None, *, timeout: float | None = None) -> System:
        """The system whose states are classes of tests, and whose observations are these states.

        Each state is named by a shortest test of its class, of at most `depth` actions.

        >>> from sitcalc import read_system
        >>> lights = read_system("examples/systems/lights.dot")
        >>> list(map(str, lights.dual().states))
        ['G', 'R', 'Y']
        """
        self._check_depth(depth, 0 if self.alphabet.in_states else 1)
        with deadline(timeout):
            return self._dual(depth)

    def double_dual(self, depth: int | None = None, *, timeout: float | None = None) -> System:
        """The dual of the dual, read with the observations of this system.

        Its states are these states after at most `depth` actions whose results nobody saw.

        >>> from sitcalc import read_system
        >>> lights = read_system("examples/systems/lights.dot")
        >>> lights.double_dual().states
        ('s1', 's2', 's3')
        """
        self._check_depth(depth, 0)
        with deadline(timeout):
            return self._double_dual(depth)

    def _check_depth(self, depth: int | None, least: int) -> None:
        self.require_complete()
        if depth is not None and not (isinstance(depth, int | np.integer) and depth >= least):
            raise QueryError(f"depth must be a whole number, {least} or more, not {depth!r}")

    def psr(self, *, timeout: float | None = None) -> PSR:
        """The predictive state representation: a basis of the span of all experiments.

        >>> from sitcalc import read_system
        >>> tiger = read_system("examples/systems/tiger.pomdp")
        >>> tiger.psr()
        <PSR of rank 2>
        """
        from sitcalc.systems.psr import PSR

        with deadline(timeout):
            return PSR(self)

    def policy(
        self,
        *,
        horizon: int | None = None,
        discount: float | None = None,
        gap: float = 1e-3,
        seconds: float = 10,
        timeout: float | None = None,
    ) -> Policy:
        """The best policy found until its bounds are within `gap`, or `seconds` have passed.

        It does `horizon` actions, or goes on for ever. The discount is by default the system's own.

        >>> from sitcalc import read_system
        >>> read_system("examples/systems/tiger.pomdp").policy(horizon=3, discount=1)
        <Policy: value 2.72>
        """
        from sitcalc.policies.systems import policy

        with deadline(timeout):
            return policy(self, horizon, discount, gap, seconds)

    def to_networkx(self, *, timeout: float | None = None) -> networkx.MultiDiGraph[Any]:
        """A graph with an edge for each move, which `from_networkx` turns back.

        >>> from sitcalc import read_system
        >>> lights = read_system("examples/systems/lights.dot")
        >>> lights.to_networkx().number_of_edges()
        12
        """
        from sitcalc.formats.networks.writer import to_networkx

        with deadline(timeout):
            return to_networkx(self)

    def write(self, path: PathLike, *, timeout: float | None = None) -> None:
        """Write a `.dot`, `.pomdp`, `.svg` or `.png` file, whole or not at all.

        >>> from sitcalc import read_system
        >>> lights = read_system("examples/systems/lights.dot")
        >>> lights.write("lights.pomdp")
        """
        from sitcalc.formats.writing import write_system

        with deadline(timeout):
            write_system(self, path)

    def __repr__(self) -> str:
        parts = self.state_names, self.alphabet.actions, self.alphabet.observations
        sizes = ", ".join(counted(len(names), names.role) for names in parts)
        return f"<{type(self).__name__}: {sizes}{'' if self.complete else ', cut off'}>"

    def _repr_svg_(self) -> str | None:
        """A picture for notebooks, unless it would be too crowded to read."""
        from sitcalc.formats.dot.writer import picture
        from sitcalc.formats.graph import MOST_NODES_SHOWN

        return picture(self).svg_if_legible() if len(self.state_names) <= MOST_NODES_SHOWN else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def distribution(states: Names, start: Start, error: type[SitcalcError]) -> Table:
    """A state or a distribution over states, as a table of one row."""
    try:
        if isinstance(start, Mapping):
            table = Table.of_matrix([list(start.values())], "start")
            named = np.array([states.index(state) for state in start], np.intp)
            table = table.with_columns(named[table.column], len(states))
        elif _is_vector(start) and states.find(start) is None:
            table = Table.of_matrix([start], "start")
        else:
            return Table.certain(np.array([states.index(start)]), len(states))
    except SitcalcError as fault:
        raise error(str(fault)) from None
    if table.width != len(states):
        raise error(f"start has {table.width} probabilities, for {len(states)} states")
    table.check_rows(lambda _, complaint: error(f"the probabilities of start {complaint}"))
    return table


def _is_vector(start: Start) -> bool:
    return hasattr(start, "__len__") and not isinstance(start, str | frozenset)
