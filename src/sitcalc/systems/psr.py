"""Predictive state representations: the finite, linear form of the dual."""

from __future__ import annotations

import io
import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import qr, solve_triangular

from sitcalc.deadline import deadline
from sitcalc.errors import LimitExceeded, QueryError, UndefinedBelief
from sitcalc.files import PathLike, write_whole
from sitcalc.systems.experiments import Experiment, Pair, as_text, spell
from sitcalc.systems.linear.basis import core_tests
from sitcalc.systems.storage.arrays import Floats, Ints
from sitcalc.threads import one_thread

if TYPE_CHECKING:
    from sitcalc.systems.system import Start, System

MOST_CLASSES = 5_000
MOST_CELLS = 30_000_000
ACCURACY = 1e-9


class PSR:
    """Core tests, whose probabilities fix the probability of every experiment.

    The state is the vector `predictions()`. An experiment's probability is its product with
    `weights(experiment)`, which does not depend on the state.
    """

    def __init__(self, system: System) -> None:
        classes = system.partition
        if len(classes) > MOST_CLASSES or len(classes) * len(system.kernel.letters) > MOST_CELLS:
            raise LimitExceeded(
                f"a PSR is limited to {MOST_CLASSES:,} classes of states, and {MOST_CELLS:,} "
                f"classes times actions times observations; there are {len(classes):,} classes"
            )
        self._system, self._kernel = system, system.kernel.quotient(classes)
        with one_thread():
            tests, self._vectors, log_lengths = core_tests(self._kernel, len(classes))
        self._lengths = np.exp(log_lengths)
        self.core_tests: list[list[Pair]] = [system.alphabet.experiment(test) for test in tests]

    @property
    def rank(self) -> int:
        """The number of linearly independent experiments."""
        return len(self.core_tests)

    @cached_property
    def _factors(self) -> tuple[Floats, Floats, Ints]:
        """A QR factorisation of the core tests, less any that floats cannot tell from the rest."""
        with one_thread():
            basis, triangle, order = qr(self._vectors, mode="economic", pivoting=True)
        kept = int((abs(triangle.diagonal()) > 1e-14).sum())
        return basis[:, :kept], triangle[:kept, :kept], order[:kept]

    def _in_core_terms(self, vectors: Floats) -> Floats:
        basis, triangle, order = self._factors
        weights = np.zeros((self.rank, *vectors.shape[1:]))
        weights[order] = solve_triangular(triangle, basis.T @ vectors, check_finite=False)
        if abs(self._vectors @ weights - vectors).max() > ACCURACY:
            raise LimitExceeded("these core tests are too nearly dependent to predict in floats")
        return weights

    def _vector(self, experiment: Experiment) -> Floats:
        return self._kernel.real.of_experiment(self._system.alphabet.steps(experiment))

    def _unit_predictions(self, start: Start) -> Floats:
        table = self._system.starting(start)
        return table.floats @ self._vectors[self._system.partition.block[table.column]]

    def _per_prediction(self, weights: Floats) -> Floats:
        """Weights on the vectors of length 1, as weights on the core tests' probabilities."""
        if self._lengths.min() < 1e-290:
            raise LimitExceeded("the probability of a core test is too small for a float")
        return (weights.T / self._lengths).T

    def predictions(self, start: Start = None) -> Floats:
        """The probability of each core test.

        >>> from sitcalc import read_system
        >>> psr = read_system("examples/systems/tiger.pomdp").psr()
        >>> len(psr.predictions()) == psr.rank
        True
        """
        return self._unit_predictions(start) * self._lengths

    def weights(self, experiment: Experiment, *, timeout: float | None = None) -> Floats:
        """The factor of each core test's probability in that of an experiment.

        >>> from sitcalc import read_system
        >>> psr = read_system("examples/systems/tiger.pomdp").psr()
        >>> round(float(psr.predictions() @ psr.weights([("listen", "hear-left")])), 9)
        0.5
        """
        with deadline(timeout):
            return self._per_prediction(self._in_core_terms(self._vector(experiment)))

    def probability(
        self, experiment: Experiment, start: Start = None, *, timeout: float | None = None
    ) -> float:
        """⟨start|e⟩, as a weighted sum of the core tests' probabilities.

        >>> from sitcalc import read_system
        >>> psr = read_system("examples/systems/tiger.pomdp").psr()
        >>> round(psr.probability([("listen", "hear-left")] * 2), 9)
        0.3725
        """
        with deadline(timeout):
            weights = self._in_core_terms(self._vector(experiment))
        return float(np.clip(self._unit_predictions(start) @ weights, 0, 1))

    def matrix(self, pair: Pair) -> Floats:
        """Its columns are the weights of the core tests with `pair` put in front.

        >>> from sitcalc import read_system
        >>> psr = read_system("examples/systems/tiger.pomdp").psr()
        >>> step = psr.matrix(("listen", "hear-left"))
        >>> round(float(psr.predictions() @ step @ step @ psr.weights([])), 9)
        0.3725
        """
        letter = self._kernel.letter(*self._system.alphabet.steps([pair]))
        extended = self._kernel.real.before(np.full(self.rank, letter), self._vectors)
        return self._per_prediction(self._in_core_terms(extended)) * self._lengths

    def update(self, predictions: Floats, pair: Pair) -> Floats:
        """The predictions after one more action and observation.

        >>> from sitcalc import read_system
        >>> psr = read_system("examples/systems/tiger.pomdp").psr()
        >>> heard = ("listen", "hear-left")
        >>> round(float(psr.update(psr.predictions(), heard) @ psr.weights([heard])), 9)
        0.745
        """
        chance = predictions @ self.weights([pair])
        if chance < 1e-13:
            raise UndefinedBelief(f"the predictions give {spell([pair])} no probability", 0)
        return predictions @ self.matrix(pair) / chance

    def write(self, path: PathLike, *, timeout: float | None = None) -> None:
        """Write `.json` or `.npz`. P(e) is `predictions` times each step's matrix times `stop`.

        >>> from sitcalc import read_system
        >>> psr = read_system("examples/systems/tiger.pomdp").psr()
        >>> psr.write("tiger.json")
        """
        suffix = Path(path).suffix.lower()
        if suffix not in (".json", ".npz"):
            raise QueryError(f"{path}: a PSR is written as .json or .npz")
        if len(self._kernel.letters) * self.rank**2 > MOST_CELLS:
            raise LimitExceeded(f"the matrices of this PSR hold over {MOST_CELLS:,} numbers")
        pairs = self._system.alphabet.experiment(map(self._kernel.step, self._kernel.letters))
        with deadline(timeout):
            arrays = {"stop": self.weights([]), "matrices": np.array(list(map(self.matrix, pairs)))}
        if self._system.start_table is not None:
            arrays["predictions"] = self.predictions()
        names = {"core_tests": list(map(as_text, self.core_tests)), "steps": as_text(pairs)}
        if suffix == ".json":
            numbers = {key: array.tolist() for key, array in arrays.items()}
            write_whole(path, json.dumps({"rank": self.rank, **names, **numbers}) + "\n")
        else:
            archive, labels = io.BytesIO(), {key: json.dumps(part) for key, part in names.items()}
            np.savez_compressed(archive, **labels, **arrays)  # type: ignore[arg-type]
            write_whole(path, archive.getvalue())

    def __repr__(self) -> str:
        return f"<PSR of rank {self.rank}>"
