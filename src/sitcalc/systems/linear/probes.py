"""Classes and shortest differences of stochastic systems, in polynomial time and without the dual.

The k-th *probe* is a random combination of the vectors ⟨·|e⟩ of all experiments of k steps. Two
states, or two distributions, agree on all those experiments just when they agree on the probe.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from sitcalc.systems.experiments import Step
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Array, Floats, Ints, Partition, ranks

if TYPE_CHECKING:
    from sitcalc.systems.linear.matrices import Operators


def _probes(operators: Operators, end: Array | None = None) -> Iterator[Array]:
    rng, probe = np.random.default_rng(0), operators.ones() if end is None else end
    while True:
        yield probe
        probe = operators.before_any(probe, rng)
        if probe.dtype.kind == "f":
            probe = unit(probe)


def unit(vectors: Floats) -> Floats:
    """Scaled so that long products neither overflow nor vanish."""
    return vectors / (abs(vectors).max() or 1)


def is_bisimulation(kernel: Kernel, classes: Partition) -> bool:
    rng = np.random.default_rng(len(classes))
    marks = kernel.exact.field.random(rng, len(classes))[classes.block]
    return classes.respects(kernel.exact.before_any(marks[:, None], rng))


def _refinements(kernel: Kernel, end: Ints | None = None) -> Iterator[tuple[Ints, Partition, bool]]:
    """Each probe, the classes so far, and whether those are known to be final.

    The span of the experiments grows with each step until it is whole, and its dimension is at most
    the number of classes. So there is nothing to learn from more steps than there are classes.
    With `end`, a number for each state, its expectation after an experiment must agree too.
    """
    classes, final, checked = Partition(np.zeros(kernel.size, np.intp)), False, False
    if end is not None:
        classes = Partition.by_number(ranks(end[:, 0]))
    for length, probe in enumerate(islice(_probes(kernel.exact, end), 1, None), 1):
        if not classes.respects(probe):
            classes = Partition.by_number(ranks(classes.block * modular.PRIME + probe[:, 0]))
            final, checked = len(classes) == kernel.size, False
        elif not checked:
            final, checked = is_bisimulation(kernel, classes), True
        yield probe[:, 0], classes, final
        if length >= len(classes):
            return


def equivalent_states(kernel: Kernel, rewards: Ints | None = None) -> Partition:
    """With `rewards`, by state and action, a class also expects the same after every experiment."""
    end = None
    if rewards is not None:
        weights = kernel.exact.field.random(np.random.default_rng(1), rewards.shape[1])
        end = (1 + modular.times(rewards, weights).sum(axis=1, keepdims=True)) % modular.PRIME
    for _, classes, final in _refinements(kernel, end):  # noqa: B007
        if final:
            break
    return classes


def shortest_difference(kernel: Kernel, exact: Ints, real: Floats) -> list[Step] | None:
    """A shortest experiment with ⟨weights|e⟩ ≠ 0, for weights given as residues and as floats."""
    for length, (probe, classes, final) in enumerate(_refinements(kernel), 1):
        if modular.times(exact, probe).sum() % modular.PRIME:
            return _spell_out(kernel, exact, real, length)
        if final:
            totals = np.zeros(len(classes), np.int64)
            np.add.at(totals, classes.block, exact)
            if not (totals % modular.PRIME).any():
                break
    return None


def _spell_out(kernel: Kernel, exact: Ints, real: Floats, length: int) -> list[Step]:
    """Of the letters that keep a difference alive, take each time the one that keeps it largest."""
    rests = list(islice(zip(_probes(kernel.exact), _probes(kernel.real), strict=True), length))
    letters, steps = kernel.letters, []
    for exact_rest, real_rest in reversed(rests):
        alive = (kernel.exact.after_each(exact) @ exact_rest)[letters, 0] != 0
        size = abs(kernel.real.after_each(real) @ real_rest)[letters, 0]
        letter = letters[np.where(alive, size, -1).argmax()]
        exact = kernel.exact.after(letter, exact[:, None])[:, 0]
        real = unit(kernel.real.after(letter, real[:, None])[:, 0])
        steps.append(kernel.step(letter))
    return steps


def fingerprints(kernel: Kernel, count: int, end_tests_only: bool) -> Ints:
    """Two random combinations of all experiments, or of all tests that look only at the end.

    `count` is the number of classes, which bounds the length of the experiments that matter.
    """
    exact, rng = kernel.exact, np.random.default_rng(0)
    marks = np.zeros((kernel.size, 2), np.int64)
    for _ in range(count + 1):
        marks = exact.before_any(marks, rng, blind=end_tests_only)
        if end_tests_only:
            sights = exact.shows @ exact.field.random(rng, 2 * kernel.unseen).reshape(-1, 2)
            marks += sights[kernel.view[kernel.arrivals(len(kernel.acts) - 1)]]
        else:
            marks += exact.field.random(rng, 2)
        marks %= modular.PRIME
    return marks
