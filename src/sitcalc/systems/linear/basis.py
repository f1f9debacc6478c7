"""A basis of the span of all experiments: exact in number, and well conditioned in floats.

Floats propose: of the tests that extend a core test by one step, those that stand furthest from
the span so far. Residues decide which are independent, and add any that floats cannot see.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import qr

from sitcalc.deadline import check_deadline
from sitcalc.systems.experiments import Step
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.linear.matrices import Operators
from sitcalc.systems.storage.arrays import Array, Floats, Ints
from sitcalc.systems.storage.modular import Span

SKETCH = 4  # random directions that estimate the length of every candidate at once
SHORTLIST = 192
GOOD_ENOUGH = 0.1  # of the best residual of a round
NOISE = 1e-12


class _Tests:
    """A tree of tests, each a letter before an earlier one. Test 0 is the empty experiment."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.steps: list[tuple[Step, ...]] = [()]
        self.exact: list[Array] = [kernel.exact.ones()[:, 0]]
        self.real: list[Array] = [kernel.real.ones()[:, 0] / np.sqrt(kernel.size)]
        self.log_length = [np.log(kernel.size) / 2]

    def extended(self, operators: Operators, letters: Ints, parents: Ints) -> Array:
        vectors = self.exact if operators is self.kernel.exact else self.real
        return operators.before(letters, np.array([vectors[at] for at in parents]).T)

    def add(self, letters: Ints, parents: Ints) -> None:
        real = self.extended(self.kernel.real, letters, parents)
        lengths = _lengths(real)
        self.exact += list(self.extended(self.kernel.exact, letters, parents).T)
        self.real += list((real / lengths).T)
        for letter, parent, length in zip(letters, parents, lengths, strict=True):
            self.steps.append((self.kernel.step(letter), *self.steps[parent]))
            self.log_length.append(self.log_length[parent] + np.log(length))


def _lengths(vectors: Floats) -> Floats:
    """Of columns with no negative entries, never 0, and without squaring tiny numbers."""
    peak = np.maximum(vectors.max(axis=0), np.finfo(float).tiny)
    return peak * np.maximum(np.linalg.norm(vectors / peak, axis=0), 1)


def core_tests(kernel: Kernel, classes: int) -> tuple[list[tuple[Step, ...]], Floats, Floats]:
    """The tests, their vectors as columns of length 1, and the logs of their true lengths."""
    tests, span = _Tests(kernel), Span()
    _propose(tests, classes)
    core = [at + 1 for at in span.add(np.array(tests.exact[1:]).reshape(-1, kernel.size))]
    rng, pending = np.random.default_rng(0), [0, *core]
    while pending and len(core) < classes:
        probes = kernel.exact.before_any(np.array([tests.exact[at] for at in pending]).T, rng)
        first_new = len(tests.steps)
        for parent in np.array(pending)[span.remainder(probes.T).any(axis=1)]:
            parents = np.full(len(kernel.letters), parent)
            if new := span.add(tests.extended(kernel.exact, kernel.letters, parents).T):
                tests.add(kernel.letters[new], parents[new])
        pending = list(range(first_new, len(tests.steps)))
        core += pending
    vectors = np.array([tests.real[at] for at in core]).T
    return [tests.steps[at] for at in core], vectors, np.array(tests.log_length)[core]


def _propose(tests: _Tests, most: int) -> None:
    kernel, rng = tests.kernel, np.random.default_rng(0)
    basis, vectors = np.empty((kernel.size, most), order="F"), np.empty((kernel.size, most + 1))
    sizers = [kernel.real.after_each(z) for z in rng.standard_normal((SKETCH, kernel.size))]
    sizes = np.empty((len(kernel.letters), most + 1))
    count, sized = 0, 0
    while count < most:
        check_deadline()
        vectors[:, sized : count + 1] = new = np.array(tests.real[sized:]).T
        sizes[:, sized : count + 1] = sum(abs(fan @ new)[kernel.letters] for fan in sizers)
        sized, known = count + 1, basis[:, :count]
        letters, parents = _shortlist(kernel, known, vectors[:, :sized], sizes[:, :sized], rng)
        candidates = tests.extended(kernel.real, letters, parents)
        residuals = _outside(known, candidates / _lengths(candidates))
        directions, triangle, order = qr(residuals, mode="economic", pivoting=True)
        heights = abs(triangle.diagonal())
        taken = min(most - count, int((heights > max(NOISE, GOOD_ENOUGH * heights[0])).sum()))
        if not taken:
            return
        tests.add(letters[order[:taken]], parents[order[:taken]])
        basis[:, count : count + taken] = _outside(known, directions[:, :taken])
        count += taken


def _outside(basis: Floats, vectors: Floats) -> Floats:
    return vectors - basis @ (basis.T @ vectors)


def _shortlist(
    kernel: Kernel, basis: Floats, vectors: Floats, sizes: Floats, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """The letters and parents of the candidates that seem furthest from the span."""
    directions = _outside(basis, _outside(basis, rng.standard_normal((kernel.size, SKETCH))))
    vectors = np.ascontiguousarray(vectors)
    sketch = np.array([(kernel.real.after_each(z) @ vectors)[kernel.letters] for z in directions.T])
    sketch = sketch.reshape(SKETCH, -1)
    reach = abs(sketch).sum(axis=0)
    score = reach / np.maximum(sizes.ravel(), 1e-250)
    best = np.argpartition(-score, min(len(score) - 1, 64 * SHORTLIST))[: 64 * SHORTLIST]
    best = best[np.argsort(-score[best], kind="stable")]
    best = best[score[best] >= score[best[0]] * GOOD_ENOUGH**2]
    # Many candidates point the same way, and would crowd the others out.
    heading = (abs(sketch[0, best]) / np.maximum(reach[best], 1e-250)).round(9)
    most = min(SHORTLIST, 2 * (kernel.size - basis.shape[1]) + 8)
    best = best[np.sort(np.unique(heading, return_index=True)[1])[:most]]
    letter, parent = np.divmod(best, vectors.shape[1])
    return kernel.letters[letter], parent
