"""Bayesian networks against pyAgrum, and dynamic ones against filters written for them in numpy."""

import json
import math
import os
import random
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from timing import Row, race, timed

import sitcalc

MACHINES = 20

RING = """
machine(I) :- between(1, {count}, I).
fluent(up(I)) :- machine(I).
prior(up(_), bernoulli(0.9)).
action(reboot(I)) :- machine(I).
ssa(up(I), reboot(K), bernoulli(if(I = K, 1, if(up(I), if(up(J), 0.95, 0.6), 0.05)))) :-
    machine(I), J is I mod {count} + 1.
action(ping(I, _)) :- machine(I).
reading(ping(I, Z), Z, bernoulli(if(up(I), 0.9, 0.1))).
"""

GRID = """
fluent(i, between(0, 47)).  prior(i, discrete_uniform(0, 47)).
fluent(j, between(0, 23)).  prior(j, discrete_uniform(0, 23)).
action(step(_, _)).
noise(step(A, _), A, categorical([1:: -1, 3::0, 1::1])).
noise(step(_, B), B, categorical([1:: -1, 3::0, 1::1])).
ssa(i, step(A, _), max(0, min(47, i + A))).
ssa(j, step(_, B), max(0, min(23, j + B))).
action(range(_, _, _)).
reading(range(X, Y, R), R, normal(sqrt((i / 4 - 2 - X)**2 + (j / 4 - 3 - Y)**2), 0.3)).
"""


def rows():
    if "SITCALC_DATA" in os.environ:
        yield from network_rows(Path(os.environ["SITCALC_DATA"]) / "networks")
    yield grid_row()
    ring = sitcalc.loads(RING.format(count=MACHINES))
    workload = f"a ring of {MACHINES} machines, 40 steps"
    ours = partial(ring.bel, "up(1)")
    yield race(
        workload,
        "a filter in numpy",
        ring_history,
        ours,
        ring_by_numpy,
        goal=1,
        within=1e-9,
        rounds=1,
    )


def grid_row():
    grid = sitcalc.loads(GRID)

    def ours(actions):
        means = grid.trajectory(["i", "j"], actions).mean[2::2]
        return means.mean() + path_score(grid.most_likely(["i", "j"], actions)[::2], actions)

    workload = "a grid of 48 x 24, smoothing and best path, 1,000 steps"
    row = race(
        workload,
        "numpy on the two axes",
        grid_history,
        ours,
        grid_by_numpy,
        goal=0.5,
        within=1e-6,
        rounds=3,
    )
    return row._replace(goal="at most twice the time")


def network_rows(folder):
    """Each query has a target and evidence that neither side has seen before."""
    import pyagrum as gum

    # The start of Prolog is no more timed than the import of pyAgrum is.
    sitcalc.loads("fluent(x). prior(x, bernoulli(0.5)).")
    known = json.loads((folder / "expected.json").read_text())
    found = {"while tables are new": [], "later queries": []}
    for name in dict.fromkeys(query["network"] for query in known):
        our_time, theory = timed(sitcalc.load, folder / f"{name}.pl")
        their_time, net = timed(gum.loadBN, str(folder / f"{name}.bif"))
        goal, met = "at most 3x the time", our_time <= 3 * their_time
        yield Row(f"{name}.pl, loading", "pyAgrum", our_time, their_time, goal, met)
        own = [query for query in known if query["network"] == name]
        for query in own:
            belief = theory.bel(query["formula"], given=query["given"])
            assert belief.method == "sum" and abs(belief - query["belief"]) < 1e-6
        counts = sorted({len(query["evidence"]) for query in own})
        ours, theirs = partial(by_sitcalc, theory, net), partial(by_pyagrum, net)
        for stage, rows in found.items():
            for count in counts:
                workload = f"{name}.pl, {count} observed, {stage}"
                draw = partial(network_query, net, count, stage)
                rows.append(race(workload, "pyAgrum", draw, ours, theirs, goal=0, within=1e-6))
            # A table is regressed and filled when a query first needs it. These need them all.
            for leaf in (node for node in net.nodes() if not net.children(node)):
                by_sitcalc(theory, net, (leaf, 0, {}))
        yield from (row._replace(goal="") for row in rows[-len(counts) :])
    for stage, rows in found.items():
        ours, theirs = (geometric_mean(row[place] for row in rows) for place in (2, 3))
        yield Row(
            f"those networks, {stage}, geometric mean",
            "pyAgrum",
            ours,
            theirs,
            "1x",
            theirs >= ours,
        )


def network_query(net, count, stage, seed):
    """A target, and the values of some leaves in a world that is drawn from the network."""
    chance, world = random.Random(f"{count} {stage} {seed}"), {}
    for node in net.topologicalOrder():
        parents = {net.variable(parent).name(): world[parent] for parent in net.parents(node)}
        chances = net.cpt(node).extract(parents).tolist()
        (world[node],) = chance.choices(range(len(chances)), chances)
    leaves = [node for node in sorted(world) if not net.children(node)]
    evidence = {node: world[node] for node in chance.sample(leaves, count)}
    target = chance.choice(sorted(world.keys() - evidence.keys()))
    return target, world[target], evidence


def by_sitcalc(theory, net, query):
    def statement(node, value):
        variable = net.variable(node)
        return f"v_{variable.name()} = 's_{variable.label(value)}'"

    target, value, evidence = query
    given = " and ".join(statement(*item) for item in evidence.items())
    return theory.bel(statement(target, value), given=given or None)


def by_pyagrum(net, query):
    import pyagrum as gum

    target, value, evidence = query
    inference = gum.LazyPropagation(net)
    inference.setEvidence(evidence)
    inference.addTarget(target)
    return inference.posterior(target)[value]


def grid_history(seed):
    """A step, and the range to one of 17 landmarks, 1,000 times."""
    chance, actions = random.Random(seed), []
    landmarks = [
        (round(chance.uniform(-2, 10), 2), round(chance.uniform(-3, 3), 2)) for _ in range(17)
    ]
    i, j = 20, 10
    for _ in range(1000):
        i, j = (
            min(max(k + chance.choice([-1, 0, 0, 0, 1]), 0), last) for k, last in [(i, 47), (j, 23)]
        )
        x, y = chance.choice(landmarks)
        seen = chance.gauss(math.hypot(i / 4 - 2 - x, j / 4 - 3 - y), 0.3)
        actions += [("step", None, None), ("range", x, y, seen)]
    return actions


def walk_matrix(size):
    cells = np.arange(size)
    return sum(
        p * np.eye(size)[np.clip(cells + k, 0, size - 1)]
        for k, p in [(-1, 0.2), (0, 0.6), (1, 0.2)]
    )


def range_logs(i, j, x, y, seen):
    return -(((np.hypot(i / 4 - 2 - x, j / 4 - 3 - y) - seen) / 0.3) ** 2) / 2


def path_score(path, actions):
    """The log-weight, since paths may tie."""
    i, j = np.array(path, int).T
    moves = walk_matrix(48)[i[:-1], i[1:]] * walk_matrix(24)[j[:-1], j[1:]]
    readings = np.array([action[1:] for action in actions[1::2]]).T
    return np.log(moves).sum() + range_logs(i[1:], j[1:], *readings).sum()


def grid_by_numpy(actions):
    down, across = walk_matrix(48), walk_matrix(24)
    i, j = np.ogrid[:48, :24]
    logs = [range_logs(i, j, *action[1:]) for action in actions[1::2]]
    likelihoods = list(map(np.exp, logs))
    alphas = [np.ones((48, 24))]
    for likelihood in likelihoods:
        alpha = down.T @ alphas[-1] @ across * likelihood
        alphas.append(alpha / alpha.sum())
    beta, means = np.ones((48, 24)), []
    for alpha, likelihood in zip(alphas[:0:-1], likelihoods[::-1], strict=True):
        gamma = alpha * beta
        means.append([gamma.sum(1) @ i[:, 0], gamma.sum(0) @ j[0]] / gamma.sum())
        beta = down @ (beta * likelihood) @ across.T
        beta /= beta.sum()
    with np.errstate(divide="ignore"):
        down, across = np.log(down), np.log(across)
    best, pointers = np.zeros((48, 24)), []
    for log in logs:
        first = best[:, None] + down[:, :, None]
        second = first.max(0)[:, :, None] + across
        pointers.append((first.argmax(0), second.argmax(1)))
        best = second.max(1) + log
    path = [np.unravel_index(best.argmax(), best.shape)]
    for rows, columns in pointers[::-1]:
        column = columns[path[-1]]
        path.append((rows[path[-1][0], column], column))
    return np.mean(means) + path_score(path[::-1], actions)


def ring_history(seed):
    chance, actions = random.Random(seed), []
    for _ in range(40):
        actions.append(("reboot", chance.randint(1, MACHINES)))
        actions.append(("ping", chance.randint(1, MACHINES), chance.random() < 0.7))
    return actions


def ring_by_numpy(actions, count=MACHINES):
    """Machines change in turn. The last needs the old value of the first, which has an axis too."""
    belief = np.ones(1)
    for _ in range(count):
        belief = np.kron(belief, [0.1, 0.9])
    for name, machine, *seen in actions:
        if name == "ping":
            likelihood = np.array([0.1, 0.9] if seen[0] else [0.9, 0.1])
            belief = (belief.reshape(2 ** (machine - 1), 2, -1) * likelihood[:, None]).ravel()
            belief /= belief.sum()
            continue
        # Axes: the old values from this machine on, the first one's old value, the new values.
        belief = (belief.reshape(2, -1, 1) * np.eye(2)[:, None]).ravel()
        for own in range(1, count + 1):
            up = np.ones((2, 2)) if own == machine else np.array([[0.05, 0.05], [0.6, 0.95]])
            matrices = np.stack([1 - up.T, up.T], -1)
            belief = (belief.reshape(2, 2, -1).transpose(1, 2, 0) @ matrices).ravel()
        belief = belief.reshape(2, -1).sum(0)
    return belief.reshape(2, -1)[1].sum() / belief.sum()
