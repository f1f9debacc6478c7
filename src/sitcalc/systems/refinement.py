"""Classes and shortest differences of deterministic machines, without the dual.

A machine here is `successor`, states by actions, and a `label` for what each state shows at once.
"""

from __future__ import annotations

import numpy as np

from sitcalc.limits import check_deadline
from sitcalc.systems.arrays import Array, Ints, Partition, offsets, ranks

CHECK_EVERY = 4096
LONG_SEARCH = 8 * CHECK_EVERY


def coarsest(successor: Ints, label: Ints) -> Partition:
    """The coarsest partition that respects labels and moves, in O(n log n).

    A few rounds of hashing settle most machines. Equivalent states always hash alike, so a result
    that passes the exact check is right. Hopcroft's method finishes any other.
    """
    columns = [np.ascontiguousarray(column) for column in successor.T]
    classes = _by_hashing(columns, label)
    if classes.respects(label) and all(classes.respects(classes.block[to]) for to in columns):
        return classes
    return _hopcroft(columns, ranks(classes.block, label))


def _by_hashing(columns: list[Ints], label: Ints) -> Partition:
    """Hash ever longer futures, for as long as that splits many classes."""
    size, count = len(label), 0
    digest = _scrambled(label.astype(np.uint64) + np.uint64(1))
    factors = np.random.default_rng(0).integers(0, 2**63, len(columns) + 1, np.uint64) * 2 + 1
    for batch in range(size.bit_length() + 1):
        for _ in range(3):
            check_deadline()
            mixed = digest * factors[-1]
            for to, factor in zip(columns, factors, strict=False):
                mixed += (digest * factor).take(to)
            digest = _scrambled(mixed)
        ordered = np.sort(digest)
        before, count = count, np.count_nonzero(ordered[1:] != ordered[:-1]) + 1
        if count in (before, size) or (batch > 1 and count - before < size // 1024):
            break
    return Partition.by_number(ranks(digest))


def _scrambled(digest: Array) -> Array:
    digest *= np.uint64(0x9E3779B97F4A7C15)
    digest ^= digest >> np.uint64(29)
    return digest


def _hopcroft(columns: list[Ints], coarse: Ints) -> Partition:
    """Split by the smaller half. The first splitters come from one exact round on `coarse`."""
    fine = ranks(coarse, *(coarse[to] for to in columns))
    sizes = np.bincount(fine)
    parent = np.empty(len(sizes), np.intp)
    parent[fine] = coarse
    by_size = np.lexsort((sizes, parent))
    pending = by_size[:-1][parent[by_size[1:]] == parent[by_size[:-1]]].tolist()
    inverses = [(np.argsort(to).tolist(), offsets(to, len(to)).tolist()) for to in columns]
    blocks = _Blocks(fine)
    blocks.stabilise(pending, inverses)
    return Partition.by_number(np.array(blocks.block))


class _Blocks:
    """A partition kept as ranges of one list, in which a split costs only its marked states."""

    def __init__(self, block: Ints) -> None:
        order, bounds = np.argsort(block), offsets(block, 0)
        self.block: list[int] = block.tolist()
        self.states: list[int] = order.tolist()
        self.place: list[int] = np.argsort(order).tolist()
        self.begin: list[int] = bounds[:-1].tolist()
        self.end: list[int] = bounds[1:].tolist()

    def stabilise(self, pending: list[int], inverses: list[tuple[list[int], list[int]]]) -> None:
        # One loop on local names: calls would double the time of the worst case.
        block, states, place, begin, end = self.block, self.states, self.place, self.begin, self.end
        for turn, splitter in enumerate(pending):
            if not turn % CHECK_EVERY:
                check_deadline()
            members = states[begin[splitter] : end[splitter]]
            for sources, bounds in inverses:
                marked_to: dict[int, int] = {}
                for target in members:
                    for state in sources[bounds[target] : bounds[target + 1]]:
                        home = block[state]
                        front = marked_to[home] if home in marked_to else begin[home]
                        other, spot = states[front], place[state]
                        states[front], states[spot] = state, other
                        place[other], place[state] = spot, front
                        marked_to[home] = front + 1
                for home, middle in marked_to.items():
                    low, high = begin[home], end[home]
                    if middle == high:
                        continue
                    if middle - low <= high - middle:
                        begin[home] = high = middle
                    else:
                        end[home] = low = middle
                    new = len(begin)
                    begin.append(low)
                    end.append(high)
                    pending.append(new)
                    for state in states[low:high]:
                        block[state] = new


def shortest_word(
    successor: Ints, label: Ints, first: int, second: int
) -> tuple[list[int], int, int] | None:
    """A shortest word that takes two states to different labels, and the states it ends in.

    Hopcroft and Karp's search, breadth first: a pair that earlier pairs imply is skipped.
    """
    leaders: dict[int, int] = {first: second} if first != second else {}
    pairs = [(first, second, -1, -1)]
    for turn, (left, right, _, _) in enumerate(pairs):
        if label[left] != label[right]:
            return _word_to(pairs, turn), left, right
        if not turn % CHECK_EVERY:
            check_deadline()
        if turn == LONG_SEARCH and len(set(coarsest(successor, label).block[[first, second]])) == 1:
            break
        moves = zip(successor[left].tolist(), successor[right].tolist(), strict=True)
        for action, (one, other) in enumerate(moves):
            one_leader, other_leader = _leader(leaders, one), _leader(leaders, other)
            if one_leader != other_leader:
                leaders[one_leader] = other_leader
                pairs.append((one, other, turn, action))
    return None


def _leader(leaders: dict[int, int], state: int) -> int:
    while state in leaders:
        above = leaders[state]
        leaders[state] = leaders.get(above, above)
        state = leaders[state]
    return state


def _word_to(pairs: list[tuple[int, int, int, int]], turn: int) -> list[int]:
    word = []
    while turn > 0:
        _, _, turn, action = pairs[turn]
        word.append(action)
    return word[::-1]
