"""Classes and shortest differences of deterministic machines, without the dual.

A machine here is `successor`, states by actions, and a `label` for what each state shows at once.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.systems.storage.arrays import Array, Ints, Partition, offsets, ranks

CHECK_EVERY = 4096
LONG_SEARCH = 8 * CHECK_EVERY


def coarsest(successor: Ints, label: Ints) -> Partition:
    """The coarsest partition that respects labels and moves, in O(n log n).

    A few rounds of hashing settle most machines. Equivalent states always hash alike, so a result
    that passes the exact check is right. Hopcroft's method finishes any other.
    """
    columns = [np.ascontiguousarray(column) for column in successor.T]
    for digest in _digests(columns, label):
        classes = _grouped(digest)
        block = classes.block.astype(np.int32)
        if classes.respects(label) and all(classes.respects(block.take(to)) for to in columns):
            return classes
    return _hopcroft(columns, ranks(classes.block, label))


def _digests(columns: list[Ints], label: Ints) -> Iterator[Array]:
    """Hashes of ever longer futures, each when it may be the last that is needed."""
    size, rng = len(label), np.random.default_rng(0)
    digest = _mixed(label.astype(np.uint64), [], rng)
    count, doublings = 0, size.bit_length()
    for _ in range(doublings):
        for _ in range(2):
            digest = _mixed(digest, columns, rng)
        ordered = np.sort(_short(digest))
        before, count = count, int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1
        if count - before <= count // 64 or count > size // 4:
            break
    for _ in range(2):
        digest = _mixed(_mixed(digest, columns, rng), columns, rng)
        yield digest
    # What is left lies far ahead. Repeats of one action, as in a counter, get there by squaring.
    powers = columns
    for _ in range(doublings):
        digest = _mixed(digest, powers, rng)
        powers = [to.take(to) for to in powers]
    yield _mixed(digest, columns, rng)


def _short(digest: Array) -> Array:
    return (digest >> np.uint64(32)).astype(np.uint32)


def _mixed(digest: Array, columns: list[Ints], rng: np.random.Generator) -> Array:
    """A hash of each state's digest and of its successors'."""
    check_deadline()
    *factors, last = rng.integers(0, 2**63, len(columns) + 1, np.uint64) * 2 + 1
    short, mixed = _short(digest), digest ^ last
    for to, factor in zip(columns, factors, strict=True):
        mixed += np.multiply(short.take(to), factor, dtype=np.uint64)
    mixed ^= mixed >> np.uint64(29)
    mixed *= last
    return mixed


def _grouped(digest: Array) -> Partition:
    """One plain sort, of the digests with each state's number in their low bits."""
    size = len(digest)
    bits = size.bit_length()
    keys = np.sort((digest.view(np.int64) >> bits << bits) | np.arange(size))
    states = keys & (1 << bits) - 1
    keys >>= bits
    begins = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    leader = np.empty(size, np.intp)
    leader[states] = np.repeat(states[begins], np.diff(begins, append=size))
    return Partition(leader)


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
