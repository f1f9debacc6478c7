"""Whether two systems behave alike from their starts."""

from __future__ import annotations

import numpy as np

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError
from sitcalc.systems.automaton import Automaton
from sitcalc.systems.deterministic import Deterministic
from sitcalc.systems.experiments import NOTHING, Alphabet, Difference, Step
from sitcalc.systems.linear.kernel import side_by_side
from sitcalc.systems.linear.probes import shortest_difference
from sitcalc.systems.mealy import Mealy
from sitcalc.systems.names import Names, fresh
from sitcalc.systems.refinement import shortest_word
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Ints, ranks
from sitcalc.systems.system import System


def compare(a: System, b: System, *, timeout: float | None = None) -> Difference | None:
    """None if two systems behave alike from their starts, else a shortest experiment that differs.

    They must have the same actions. An observation that one lacks has probability 0 in it. If only
    one is observed in its states, the experiments never look without acting.

    >>> compare(Mealy({0: {"coin": (0, "tea")}}, 0), Mealy({0: {"coin": (0, "soup")}}, 0))
    [('coin', 'tea')]
    """
    for which, system in (("first", a), ("second", b)):
        if not isinstance(system, System):
            raise QueryError(f"the {which} argument of compare is {system!r}, not a system")
        system.require_complete()
        if system.start_table is None:
            raise QueryError(f"the {which} system has no start state to compare from")
    with deadline(timeout):
        pair = _Pair(a, b)
        is_certain = all(isinstance(s, Deterministic) and s.has_one_start for s in (a, b))
        same_kind = is_certain and type(a) is type(b)
        steps = pair.differing_test() if same_kind else pair.differing_experiment()
    return None if steps is None else Difference(pair.alphabet.experiment(steps))


def _union(first: Names, second: Names) -> tuple[Names, list[Ints]]:
    """All the names, matched by their text, and where each side's names stand among them."""
    position = {name: at for at, name in enumerate(first.texts)}
    extra = [
        name for name, shown in zip(second, second.texts, strict=True) if shown not in position
    ]
    places = [position.setdefault(name, len(position)) for name in second.texts]
    return Names(first.role, [*first, *extra]), [np.arange(len(first)), np.array(places, np.intp)]


class _Pair:
    """Two systems over one alphabet."""

    def __init__(self, a: System, b: System) -> None:
        self.systems = a, b
        actions, self.actions = _union(a.alphabet.actions, b.alphabet.actions)
        for which, places in zip(("first", "second"), self.actions, strict=True):
            for lacking in np.setdiff1d(np.arange(len(actions)), places):
                raise QueryError(
                    f"the {which} system has no action `{actions.texts[lacking]}`; "
                    "systems can be compared only if they have the same actions"
                )
        seen, self.observations = _union(a.alphabet.observations, b.alphabet.observations)
        self.alphabet = Alphabet(actions, seen, a.alphabet.in_states and b.alphabet.in_states)

    def differing_experiment(self) -> list[Step] | None:
        sees = np.append(np.ones(self.alphabet.unseen, bool), False)
        for system in self.systems:
            sees[-1] |= system.alphabet.in_states
            if system.alphabet.in_states and not self.alphabet.in_states:
                filler = fresh(NOTHING, system.alphabet.observations.texts)
                sees[:-1] &= np.array(self.alphabet.observations.texts) != filler
        kernels = [system.kernel for system in self.systems]
        kernel = side_by_side(kernels, self.actions, self.observations, sees)
        exact, real = np.zeros(kernel.size, np.int64), np.zeros(kernel.size)
        for system, sign, offset in zip(self.systems, (1, -1), (0, kernels[0].size), strict=True):
            start = system.starting()
            np.add.at(exact, start.column + offset, sign * start.residues)
            np.add.at(real, start.column + offset, sign * start.floats)
        return shortest_difference(kernel, exact % modular.PRIME, real)

    def differing_test(self) -> list[Step] | None:
        a, b = self.systems
        assert isinstance(a, Deterministic) and isinstance(b, Deterministic)
        size, order = len(a.successor), np.argsort(self.actions[1])
        successor = np.vstack([a.successor, b.successor[:, order] + size])
        starts = int(a.starting().column[0]), int(b.starting().column[0]) + size
        found = shortest_word(successor, self._labels(order), *starts)
        if found is None:
            return None
        word, left, right = found
        action = np.append(self.actions[1], self.alphabet.stay).tolist()
        seen = self.observations[1].tolist()
        differing = a.outcomes(left) ^ {(action[x], seen[o]) for x, o in b.outcomes(right - size)}
        shared = set(range(a.alphabet.unseen)) & set(seen)
        last = min(differing, key=lambda step: (step[1] not in shared, step))
        return self.alphabet.test(word, last)

    def _labels(self, order: Ints) -> Ints:
        a, b = self.systems
        if isinstance(a, Mealy) and isinstance(b, Mealy):
            return ranks(*np.vstack([a.output, self.observations[1][b.output[:, order]]]).T)
        numbers: dict[frozenset[int], int] = {}
        labels = []
        for system, places in zip(self.systems, self.observations, strict=True):
            assert isinstance(system, Automaton)
            sets = (frozenset(places[list(lights)].tolist()) for lights in system.lights)
            labels.append(
                np.array([numbers.setdefault(s, len(numbers)) for s in sets])[system.label]
            )
        return np.concatenate(labels)
