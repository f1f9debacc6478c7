"""The paper's duals. In each, a state is a class of tests, and δ′([t], a) = [a·t].

They differ in what a test is, and so in the vector that stands for its class.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from sitcalc.systems.duals import spaces
from sitcalc.systems.duals.graph import DualGraph
from sitcalc.systems.duals.limits import check_size
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.linear.probes import fingerprints
from sitcalc.systems.storage.arrays import Flags, Floats, Ints, Partition, ranks


def automaton_dual(successor: Ints, passing: Flags, depth: int | None, level: int) -> DualGraph:
    """Definition 5. S′ = {⟦t⟧}, O′ = S, and γ′(⟦t⟧) = ⟦t⟧, the states that pass t.

    `passing` has ⟦t⟧ for the shortest tests, which have `level` actions.
    """
    return DualGraph.unfolded(spaces.passing_sets(successor), passing, depth, level)


def sat(dual: DualGraph) -> Flags:
    """Definition 6. Sat(s) = {⟦t⟧ | s ⊨ t}, with a row for each s."""
    return np.ascontiguousarray(dual.vectors.T)


def automaton_double_dual(dual: DualGraph) -> tuple[DualGraph, Partition]:
    """Definition 11: the dual of the dual, and the state Sat(s) of it that each s becomes.

    The shortest tests of the dual are the states s, and ⟦s⟧ = Sat(s) (Lemma 7). Longer tests give
    no other class (Lemma 8).
    """
    sats = sat(dual)
    double = automaton_dual(dual.successor, sats, None, 0)
    number = {key: at for at, key in enumerate(spaces.set_keys(double.vectors))}
    return double, Partition.by_number(np.array([number[key] for key in spaces.set_keys(sats)]))


def stochastic_dual(
    kernel: Kernel, tests: Ints, letters: Ints, depth: int | None, level: int
) -> tuple[DualGraph, Floats]:
    """Definition 21, and section 4. S′ = {[e]}, O′ = S, and γ′([e], s) = ⟨s|e⟩, which is given too.

    An experiment is one of the shortest `tests`, with any of the `letters` in front.
    """
    check_size(1, len(tests) * kernel.size, depth)
    exact, real = kernel.exact, kernel.real
    dual = DualGraph.unfolded(
        spaces.predictions(kernel, letters), exact.of_letters(tests), depth, level
    )
    shortest = real.of_letters(tests[dual.seeds])
    return dual, dual.floats(shortest, partial(spaces.put_before, real, letters))


def stochastic_double_dual(
    kernel: Kernel, classes: int, end_tests_only: bool, depth: int | None
) -> tuple[DualGraph, Partition, Floats]:
    """Definition 22. S″ = {[αs]}, O″ = S′, and γ″([αs], [e]) = ⟨s|αᴿe⟩.

    That is ⟨m|e⟩, for the distribution m that αᴿ reaches from s. So m stands for the class, and the
    dual, which may be infinite, is never built. Also gives the class [s] of each s, and each m.
    """
    check_size(classes, kernel.size, depth)
    marks = fingerprints(kernel, classes, end_tests_only)
    states = Partition.by_number(ranks(*marks.T))
    certain = (states.firsts[:, None] == np.arange(kernel.size)).astype(np.int64)
    double = DualGraph.unfolded(spaces.mixtures(kernel, marks), certain, depth)
    return double, states, double.floats(certain, partial(spaces.move_on, kernel.real))
