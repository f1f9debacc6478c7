"""Discrete theories, against tools that are made for one kind of model each."""

import random
from functools import partial
from statistics import fmean, median

import numpy as np
from timing import THEORIES, Row, race, timed

import sitcalc

CELLS, DOORS = 1000, frozenset(random.Random(0).sample(range(1000), 300))
LAMPS = 200
PLAINLY = "pyAgrum with plain `add`"


def rows():
    wall, corridor = sitcalc.load(THEORIES / "wall_discrete.pl"), sitcalc.loads(corridor_text())
    yield from wall_rows(partial(wall.bel, "h =< 5"))
    yield from corridor_rows(corridor)
    yield from lamps_rows()
    yield growth("wall_discrete.pl", partial(wall.bel, "h =< 5"), wall_history)
    yield growth("corridor.pl, 1,000 cells", partial(corridor.bel, "pos < 500"), corridor_history)


def wall_rows(ours):
    workload, history = "wall_discrete.pl, 2,000 actions", partial(wall_history, 2000)
    peer = ("pyAgrum", wall_by_pyagrum, 20)
    for form, spelt in FORMS:
        yield contest(f"{workload} as {form}", peer, ours, history, spelt)
    plain = (PLAINLY, partial(wall_by_pyagrum, add_node=add_plainly), 20)
    yield contest(f"{workload} as tuples", plain, ours, history, list)
    for length in 2, 20, 200, 2000:
        workload, history = f"wall_discrete.pl, {length:,} actions", partial(wall_history, length)
        yield contest(workload, ("ProbLog", wall_by_problog, 10), ours, history, as_strings)


def corridor_rows(corridor):
    def traced(actions):
        return fmean(corridor.trace("pos < 500", actions))

    workload, history = "corridor.pl, 1,000 cells, 4,000 actions", partial(corridor_history, 4000)
    ours, peer = partial(corridor.bel, "pos < 500"), ("hmmlearn", corridor_by_hmmlearn, 40)
    for form, spelt in FORMS:
        yield contest(f"{workload} as {form}", peer, ours, history, spelt)
    by_hand = ("a forward pass in numpy", corridor_trace_by_numpy, 1)
    yield contest(f"{workload}, traced", by_hand, traced, history, list)


def lamps_rows():
    """There are 800 different actions, so early histories mostly have ones not yet regressed."""
    ours = partial(sitcalc.load(THEORIES / "lamps.pl").bel, "lit(100)")
    peer, history = ("pyAgrum", lamps_by_pyagrum, 3), partial(lamps_history, 200)
    plain = (PLAINLY, partial(lamps_by_pyagrum, add_node=add_plainly), 3)
    for rival in peer, plain:
        fresh = partial(sitcalc.load(THEORIES / "lamps.pl").bel, "lit(100)")
        yield contest("lamps.pl, 200 actions, first 7 queries", rival, fresh, history, list)
    for seed in range(30):
        ours(history(random.Random(seed)))
    for form, spelt in FORMS:
        yield contest(f"lamps.pl, 200 actions as {form}, later queries", peer, ours, history, spelt)
    yield contest("lamps.pl, 200 actions as tuples, later queries", plain, ours, history, list)


def contest(workload, peer, ours, history, spelt):
    """The peer always gets tuples, so that it has nothing to parse."""
    name, theirs, goal = peer

    def draw(seed):
        actions = history(random.Random(f"{workload} {name} {seed}"))
        return spelt(actions), actions

    return race(
        workload,
        name,
        draw,
        lambda given: ours(given[0]),
        lambda given: theirs(given[1]),
        goal=goal,
        within=1e-7,
    )


def growth(name, ours, history):
    def seconds(length):
        histories = (history(length, random.Random(seed)) for seed in range(3))
        return median(timed(ours, actions)[0] for actions in histories)

    short, long = seconds(100_000), seconds(1_000_000)
    workload = f"{name}, 1,000,000 actions"
    return Row(workload, "a tenth of them", long, short, "at most 12x the time", long <= 12 * short)


def as_strings(actions):
    def text(part):
        return "_" if part is None else str(part).lower()

    return [f"{name}({', '.join(map(text, parts))})" for name, *parts in actions]


FORMS = ("tuples", list), ("strings", as_strings)


def wall_history(length, chance):
    """A robot that wanders within 20 units of the wall, and reads its sonar after each move."""
    h, actions = chance.randint(2, 11), []
    for _ in range(length // 2):
        move = chance.choice([z for z in (-2, -1, 1, 2) if h - z <= 20])
        h = max(0, h - move)
        actions += [("fwd", move), ("sonar", h + chance.randint(-1, 1))]
    return actions


def add_numbered(net, values):
    """With its number given: left to pick one, pyAgrum takes time that grows with the network."""
    import pyagrum as gum

    number = net.size()
    return net.add(gum.RangeVariable(f"n{number}", "", 0, values - 1), number)


def add_plainly(net, values):
    """As users ordinarily write it."""
    import pyagrum as gum

    return net.add(gum.RangeVariable(f"n{net.size()}", "", 0, values - 1))


def wall_by_pyagrum(actions, add_node=add_numbered):
    import pyagrum as gum

    h = np.arange(24)
    net, evidence = gum.BayesNet(), {}
    node = add_node(net, 24)
    net.cpt(node).fillWith((((h >= 2) & (h <= 11)) / 10).tolist())
    moves = {z: np.eye(24)[np.clip(h - z, 0, 23)].ravel().tolist() for z in (-2, -1, 1, 2)}
    for name, z in actions:
        if name == "fwd":
            before, node = node, add_node(net, 24)
            net.addArc(before, node)
            net.cpt(node).fillWith(moves[z])
        else:
            # Scaling a likelihood changes no belief, and keeps the product from underflowing.
            evidence[node] = (abs(h - z) <= 1).astype(float).tolist()
    return pyagrum_posterior(net, evidence, node)[:6].sum()


def pyagrum_posterior(net, evidence, node):
    import pyagrum as gum

    inference = gum.LazyPropagation(net)
    for observed, likelihood in evidence.items():
        inference.addEvidence(observed, likelihood)
    inference.addTarget(node)
    return inference.posterior(node).toarray()


def wall_by_problog(actions):
    """The sonar's likelihood is flat, so a reading is a hard test, with no coin of its own."""
    from problog import get_evaluatable
    from problog.program import PrologString

    lines = ["; ".join(f"0.1::h0({h})" for h in range(2, 12)) + "."]
    time = 0
    for name, z in actions:
        if name == "fwd":
            time += 1
            lines.append(f"h{time}(H) :- h{time - 1}(G), H is max(0, G - ({z})).")
        else:
            lines.append(f"seen{time} :- h{time}(H), abs(H - ({z})) =< 1. evidence(seen{time}).")
    lines.append(f"near :- h{time}(H), H =< 5. query(near).")
    (belief,) = get_evaluatable().create_from(PrologString("\n".join(lines))).evaluate().values()
    return belief


def corridor_text():
    lines = (THEORIES / "corridor.pl").read_text().splitlines()
    text = "\n".join(line for line in lines if not line.startswith("door("))
    text = text.replace("(0, 9)", f"(0, {CELLS - 1})").replace("mod 10", f"mod {CELLS}")
    return text + "".join(f"\ndoor({cell})." for cell in sorted(DOORS))


def corridor_history(length, chance):
    pos, actions = chance.randrange(CELLS), []
    for _ in range(length // 2):
        pos = (pos + 1 + chance.choices([-1, 0, 1], [1, 8, 1])[0]) % CELLS
        sees_door = (pos in DOORS) == (chance.random() < 0.75)
        actions += [("step", 1, None), ("look", "door" if sees_door else "wall")]
    return actions


def corridor_by_hmmlearn(actions):
    from hmmlearn import _hmmc

    cells = np.arange(CELLS)
    move = np.zeros((CELLS, CELLS))
    for distance, chance in (0, 0.1), (1, 0.8), (2, 0.1):
        move[cells, (cells + distance) % CELLS] = chance
    door = np.where(np.isin(cells, list(DOORS)), 0.75, 0.25)
    seen = [action[1] == "wall" for action in actions if action[0] == "look"]
    frames = np.stack([door, 1 - door])[np.array(seen, int)]
    # The public `predict_proba` would also pay for a backward pass.
    _, forward, _ = _hmmc.forward_scaling(np.full(CELLS, 1 / CELLS), move, frames)
    return forward[-1, :500].sum()


def corridor_trace_by_numpy(actions):
    door = np.where(np.isin(np.arange(CELLS), list(DOORS)), 0.75, 0.25)
    likelihoods, belief = {"door": door, "wall": 1 - door}, np.full(CELLS, 1 / CELLS)
    trace = [belief[:500].sum()]
    for name, seen, *_ in actions:
        if name == "step":
            belief = 0.1 * belief + 0.8 * np.roll(belief, 1) + 0.1 * np.roll(belief, 2)
        else:
            belief = belief * likelihoods[seen]
            belief /= belief.sum()
        trace.append(belief[:500].sum())
    return fmean(trace)


def lamps_history(length, chance):
    lit = [None, chance.random() < 0.5]
    while len(lit) <= LAMPS:
        lit.append(chance.random() < (0.8 if lit[-1] else 0.3))
    actions = []
    for _ in range(length):
        name, lamp = chance.choice(["toggle", "relay", "peek"]), chance.randrange(1, LAMPS)
        if name == "peek":
            actions.append((name, lamp, chance.random() < (0.9 if lit[lamp] else 0.2)))
            continue
        actions.append((name, lamp))
        if name == "toggle":
            lit[lamp] = not lit[lamp]
        else:
            lit[lamp + 1] |= lit[lamp]
    return actions


def lamps_by_pyagrum(actions, add_node=add_numbered):
    import pyagrum as gum

    net, evidence = gum.BayesNet(), {}

    def add(table, *parents):
        node = add_node(net, 2)
        for parent in parents:
            net.addArc(parent, node)
        net.cpt(node).fillWith(table)
        return node

    lit = [None, add([0.5, 0.5])]
    while len(lit) <= LAMPS:
        lit.append(add([0.7, 0.3, 0.2, 0.8], lit[-1]))
    for name, lamp, *seen in actions:
        if name == "toggle":
            lit[lamp] = add([0, 1, 1, 0], lit[lamp])
        elif name == "relay":
            lit[lamp + 1] = add([1, 0, 0, 1, 0, 1, 0, 1], lit[lamp], lit[lamp + 1])
        else:
            likelihood = np.array([0.2, 0.9] if seen[0] else [0.8, 0.1])
            evidence[lit[lamp]] = (likelihood * evidence.get(lit[lamp], 1)).tolist()
    return pyagrum_posterior(net, evidence, lit[100])[1]
