"""Factors, which are arrays of weights over nodes, and the sum of their product over some nodes.

    result(rest) = sum over the other nodes of f1 * f2 * ... * fn

A node is a number that stands for a random variable, with an axis in each factor that mentions it.
Small products are one `einsum`, and large ones a stack of matrix products.
No term is negative, so nothing cancels, and each operation adds one rounding.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.weights import MOST_SPAN, Array, Weights, spread

Scope = tuple[int, ...]
Sizes = Mapping[int, int]

# Limits: the cells of one factor, and of one in rationals.
MOST_CELLS, MOST_EXACT_CELLS = 2**24, 2**20
# Limit: the weights that a backward pass may keep.
MOST_KEPT = 2**26
# Tuning: up to here one call of `einsum` beats a matrix product.
_EINSUM_CELLS, _EINSUM_FACTORS = 2**11, 12
# Tuning: BLAS is called for each run of this many cells, rather than copying them into longer ones.
_LONG_RUN = 2**6


class Factor(NamedTuple):
    """`weights` has an axis for each node of `scope`.

    If it `is_conditional`, it sums to 1 over the last node, which no earlier factor mentions.
    With `codes` in place of weights, the last node is that function of the others.
    """

    scope: Scope
    weights: Any
    is_conditional: bool = False
    codes: Any = None

    @property
    def cells(self) -> int:
        return int((self.weights.mantissa if self.codes is None else self.codes).size)


def summed(factors: Sequence[Factor], rest: Scope, sizes: Sizes, is_exact: bool) -> Factor:
    """The product of `factors`, summed over their nodes outside `rest`."""
    axes = defaultdict(count(len(rest)).__next__, zip(rest, count(), strict=False))
    axis_of = axes.__getitem__
    operands: list[Any] = []
    span, exponent, order = 0.0, 0.0, 0
    for scope, weights, _, codes in factors:
        if codes is not None:
            return _through_functions(factors, rest, sizes, is_exact)
        if weights.is_plain:
            operands += weights.mantissa, [*map(axis_of, scope)]
            span += weights.span
            exponent += weights.exponent
            order += weights.order
        else:
            span = math.inf
    cells = math.prod(map(sizes.__getitem__, axes))
    if span > MOST_SPAN or cells > _EINSUM_CELLS or len(factors) > _EINSUM_FACTORS:
        return _in_pairs(factors, rest, sizes)
    total = np.einsum(*operands, [*range(len(rest))])
    return Factor(rest, Weights(total, exponent, order, span + math.log2(cells / total.size)))


def require_room(cells: float, is_exact: bool = False) -> None:
    most = MOST_EXACT_CELLS if is_exact else MOST_CELLS
    if cells > most:
        raise too_wide(most)


def require_keepable(cells: float) -> None:
    if cells > MOST_KEPT:
        raise Unsuited(f"a backward pass would keep more than {MOST_KEPT:,} weights")


def too_wide(most: int) -> Unsuited:
    return Unsuited(f"too many fluents depend on each other to fit a table of {most:,} cells")


def _in_pairs(factors: Sequence[Factor], rest: Scope, sizes: Sizes) -> Factor:
    """The smaller factors are multiplied out, and then contracted with the largest."""
    *others, largest = sorted(factors, key=lambda factor: factor.cells)
    if not others:
        return _summed_out(largest, rest, sizes)
    other = reduce(lambda a, b: _product(a, b, sizes), others)
    if other.weights.span + largest.weights.span > MOST_SPAN:
        other, largest = (Factor(f.scope, f.weights.rescaled()) for f in (other, largest))
    a, b = other.weights, largest.weights
    if not (a.is_plain and b.is_plain) or a.span + b.span > MOST_SPAN:
        return _summed_out(_product(other, largest, sizes), rest, sizes)
    other = _summed_out(other, [n for n in other.scope if n in rest or n in largest.scope], sizes)
    largest = _summed_out(
        largest, [n for n in largest.scope if n in rest or n in other.scope], sizes
    )
    return _matrix_product(other, largest, rest, sizes)


def _matrix_product(small: Factor, large: Factor, rest: Scope, sizes: Sizes) -> Factor:
    """A stack of products, laid out so that the large factor is copied in long runs, if at all."""
    inner = [node for node in large.scope if node in small.scope and node not in rest]
    rows = [node for node in small.scope if node not in large.scope]
    columns = list(takewhile(lambda node: node not in small.scope, large.scope[::-1]))[::-1]
    if math.prod([sizes[node] for node in columns]) < _LONG_RUN:
        columns = [node for node in large.scope if node not in small.scope]
    batch = [node for node in large.scope if node not in inner and node not in columns]

    def stacked(factor: Factor, *groups: list[int]) -> Array:
        array = _lined_up(factor.weights.mantissa, factor.scope, (*batch, *groups[0], *groups[1]))
        shape = [math.prod([sizes[node] for node in group]) for group in groups]
        return array.reshape(*array.shape[: len(batch)], *shape)

    left, right = stacked(small, rows, inner), stacked(large, inner, columns)
    scope, a, b = (*batch, *rows, *columns), small.weights, large.weights
    if left.shape[-2] * right.shape[-1] < 16:
        # BLAS is called once for each of a stack of matrices, which does not pay for tiny ones.
        total = np.einsum("...ri,...ic->...rc", left, right)
    else:
        total = left @ right
    span = a.span + b.span + math.log2(left.shape[-1])
    shaped = total.reshape([sizes[node] for node in scope])
    return Factor(scope, Weights(shaped, a.exponent + b.exponent, a.order + b.order, span))


def _product(a: Factor, b: Factor, sizes: Sizes) -> Factor:
    scope = (*[node for node in a.scope if node not in b.scope], *b.scope)
    require_room(math.prod([sizes[node] for node in scope]) / 2, a.weights.is_exact)
    return Factor(scope, lined_up(a, scope) * lined_up(b, scope))


def lined_up(factor: Factor, scope: Scope) -> Weights:
    """Its weights with an axis for each node of `scope`, of length 1 where it lacks the node."""
    if factor.scope == scope:
        return factor.weights
    return factor.weights.map(lambda array: _lined_up(array, factor.scope, scope))


def _lined_up(array: Array, own: Scope, scope: Scope) -> Array:
    axes = [own.index(node) for node in scope if node in own]
    shape = [array.shape[own.index(node)] if node in own else 1 for node in scope]
    return array.transpose(axes).reshape(shape)


def _summed_out(factor: Factor, rest: Sequence[int], sizes: Sizes) -> Factor:
    scope, weights = list(factor.scope), factor.weights
    for node in factor.scope:
        if node not in rest:
            weights = weights.sum(scope.index(node))
            scope.remove(node)
    return Factor(tuple(scope), weights)


def _through_functions(
    factors: Sequence[Factor], rest: Scope, sizes: Sizes, is_exact: bool
) -> Factor:
    """A node that is a function of others gets no axis: factors are looked up at its value."""
    functions = sorted((f for f in factors if f.codes is not None), key=lambda f: f.scope[-1])
    bound = {function.scope[-1] for function in functions}
    free = tuple(sorted({node for factor in factors for node in factor.scope} - bound))
    shape = tuple([sizes[node] for node in free])
    require_room(math.prod(shape) / 2, is_exact)
    index = dict(zip(free, np.indices(shape, sparse=True), strict=True))
    for scope, _, _, codes in functions:
        index[scope[-1]] = codes[tuple([index[node] for node in scope[:-1]])]
    total = Weights.ones((1,) * len(free), is_exact)
    for factor in sorted((f for f in factors if f.codes is None), key=lambda f: f.cells):
        if bound.isdisjoint(factor.scope):
            total *= lined_up(factor, free)
        else:
            total *= factor.weights[tuple([index[node] for node in factor.scope])]
    total = total.map(lambda array: spread(array, shape))
    if bound.isdisjoint(rest):
        return _summed_out(Factor(free, total), rest, sizes)
    lengths = [sizes[node] for node in rest]
    places: Any = 0
    for node in rest:
        places = places * sizes[node] + index[node]
    sums = total.map(np.ravel).collected(spread(places, shape).ravel(), math.prod(lengths))
    return Factor(rest, sums.map(lambda array: array.reshape(lengths)))
