"""The vectors that stand for tests, one in each row, and what a letter in front does to them.

Equal keys mean equal classes. Probabilities are residues here, so that equality is exact, and a key
is two random linear combinations of them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sitcalc.systems.duals.limits import EXTRA_LENGTH, MOST_STATES
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.linear.matrices import Operators
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Array, Flags, Ints


@dataclass(frozen=True)
class Space:
    """`apply(vectors, letters)` puts one letter in front of each vector.

    `keys_after(vectors)` has the key of every such result without forming it: the first vector's by
    letter, then the next's.
    """

    letters: int
    keys: Callable[[Array], Sequence[Hashable]]
    keys_after: Callable[[Array], Sequence[Hashable]]
    apply: Callable[[Array, Ints], Array]
    longest: int = MOST_STATES


def set_keys(sets: Flags) -> list[bytes]:
    packed = np.ascontiguousarray(np.packbits(sets, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()


def passing_sets(successor: Ints) -> Space:
    """⟦t⟧ as the states that pass t. Those that pass a·t are those from which a leads into it."""
    size, actions = successor.shape
    return Space(
        actions,
        set_keys,
        lambda sets: set_keys(sets.take(successor.T.ravel(), axis=1).reshape(-1, size)),
        lambda sets, letters: np.take_along_axis(sets, successor.T[letters], axis=1),
    )


def predictions(kernel: Kernel, letters: Ints) -> Space:
    """[e] as ⟨s|e⟩ for every s."""
    exact, rng = kernel.exact, np.random.default_rng(0)
    marks = [exact.field.random(rng, kernel.size) for _ in range(2)]
    fans = list(map(exact.after_each, marks))
    return Space(
        len(letters),
        partial(_marked, np.column_stack(marks)),
        lambda vectors: _paired(*((fan @ vectors.T)[letters].T for fan in fans)),
        partial(put_before, exact, letters),
        kernel.size + EXTRA_LENGTH,
    )


def mixtures(kernel: Kernel, marks: Ints) -> Space:
    """[αs] as the distribution that α reaches from s. `marks` tell apart those that differ."""
    letters = kernel.blind_letters
    marks_before = kernel.exact.before(letters.repeat(2), np.tile(marks, len(letters)))
    return Space(
        len(letters),
        partial(_marked, marks),
        partial(_marked, marks_before),
        partial(move_on, kernel.exact),
        kernel.size + EXTRA_LENGTH,
    )


def put_before(operators: Operators, letters: Ints, vectors: Array, chosen: Ints) -> Array:
    return operators.before(letters[chosen], vectors.T).T


def move_on(operators: Operators, mixtures: Array, actions: Ints) -> Array:
    moved, letters = np.empty_like(mixtures), operators.kernel.blind_letters
    for action in np.unique(actions).tolist():
        chosen = actions == action
        moved[chosen] = operators.after(letters[action], mixtures[chosen].T).T
    return moved


def _marked(marks: Ints, vectors: Ints) -> list[Hashable]:
    values = modular.reduced(vectors @ marks, vectors @ marks.astype(float))
    return _paired(values[:, 0::2], values[:, 1::2])


def _paired(first: Ints, second: Ints) -> list[Hashable]:
    return (first.ravel() + 1j * second.ravel()).tolist()
