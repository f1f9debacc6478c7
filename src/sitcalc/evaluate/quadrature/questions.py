"""What the blocks of this package do alike with a question."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.terms import Term, const

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Tuning: a larger mean is worth a second pass.
_LARGE_MEAN = 100.0


def quietly(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Infinite logarithms are meant, and what is not a number is looked for where it matters."""
    return np.errstate(all="ignore")(method)


def refined_mean(mean_of: Callable[[Term], float], term: Term) -> float:
    """The error of a mean is relative to the size of the term, so a large one is taken away."""
    mean = mean_of(term)
    return mean + mean_of(term - const(mean)) if _LARGE_MEAN < abs(mean) < math.inf else mean


def shuffled(
    batches: Sequence[Sequence[NDArray[Any]]], random: np.random.Generator
) -> list[NDArray[Any]]:
    """The draws from all components as one column for each term, in random order."""
    columns = [_one_array(parts) for parts in zip(*batches, strict=True)]
    order = random.permutation(len(columns[0]) if columns else 0)
    return [column[order] for column in columns]


def _one_array(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Numbers, symbols and truth values must not be turned into each other."""
    if len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    return np.concatenate(
        [(np.where(p, "true", "false") if p.dtype == bool else p).astype(object) for p in parts]
    )
