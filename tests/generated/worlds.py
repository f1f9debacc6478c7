"""The theories of `oracle`, smoothed and decoded by going through every world."""

from collections import defaultdict

import oracle

FLUENTS = ["a", "b", "on", "colour"]


def generated(seed):
    """A finite theory, and as many of three steps as can happen: also as a history."""
    model = oracle.Theory(seed, is_noisy=True)
    steps = model.history(3)
    steps = steps[: sum(map(bool, model.run(steps))) - 1]
    return model, steps, [step[0] for step in steps]


def smoothed(model, steps):
    """The worlds before the steps and after each, weighed by the later steps too."""
    stages = model.run(steps)
    later, rows = dict.fromkeys(stages[-1], 1), [stages[-1]]
    for worlds, step in zip(stages[-2::-1], steps[::-1], strict=True):
        later = {
            world: sum(chance * later[end] for end, chance in ends(world, step).items())
            for world in worlds
        }
        rows.append({world: weight * later[world] for world, weight in worlds.items()})
    return rows[::-1]


def ends(world, step):
    found = defaultdict(int)
    for end, chance in oracle.Theory._successors(dict(world), *step[1:]):
        if chance:
            found[tuple(end.items())] += chance
    return found


def heaviest(model, steps, rows=None):
    """The most weight that one sequence of worlds has, or that of the one with these `rows`."""

    def fitting(worlds, row):
        return {
            world: weight
            for world, weight in worlds.items()
            if rows is None or all(map(is_same, map(dict(world).get, FLUENTS), rows[row]))
        }

    best = fitting(model.worlds, 0)
    for row, step in enumerate(steps, 1):
        later = defaultdict(int)
        for world, weight in best.items():
            for end, chance in ends(world, step).items():
                later[end] = max(later[end], weight * chance)
        best = fitting(later, row)
    return max(best.values(), default=0)


def is_same(own, given):
    return own == given or not isinstance(own, str) and float(own) == given
