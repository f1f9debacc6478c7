"""Values by brute force, on dense arrays: T[a, s, t], O[a, t, o] and R[a, s]."""

import numpy as np

import sitcalc


def random_model(seed, states=4, actions=3, observations=2):
    """About half of the entries are 0, so that beliefs rule states out."""
    rng = np.random.default_rng(seed)

    def rows(*shape):
        weights = rng.random(shape) * (rng.random(shape) < 0.5)
        weights[..., 0] += weights.sum(axis=-1) == 0
        return weights / weights.sum(axis=-1, keepdims=True)

    moves, shows = rows(actions, states, states), rows(actions, states, observations)
    return moves, shows, rng.integers(-9, 10, (actions, states)), rows(states)


def generated(model, possible):
    """The theory of dense arrays. Its action a is `go(a, Next, Seen)`."""

    def chances(row):
        return f"categorical([{', '.join(f'{p:.17f}::{at}' for at, p in enumerate(row) if p)}])"

    moves, shows, rewards, start = model
    lines = [
        f"fluent(s). prior(s, {chances(start)}). action(go(A, _, _)) :- between(0, 2, A).",
        "noise(go(A, T, _), T, next(A, s)). reading(go(A, T, Z), Z, shows(A, T)).",
        "ssa(s, go(_, T, _), T). poss(go(A, _, _), can(A, s) = 1).",
        "reward(go(A, _, _), pays(A, s)).",
    ]
    for (a, s), reward in np.ndenumerate(rewards):
        lines += [f"define(next({a}, {s}), {chances(moves[a, s])})."]
        lines += [f"define(shows({a}, {s}), {chances(shows[a, s])})."]
        lines += [
            f"define(pays({a}, {s}), {reward}). define(can({a}, {s}), {int(possible[a, s])})."
        ]
    return sitcalc.loads("\n".join(lines))


def branches(model, belief, action):
    moves, shows, *_ = model
    after = (belief @ moves[action])[:, None] * shows[action]
    return [(seen, each) for seen, each in enumerate(after.T) if each.any()]


def best_value(model, belief, steps, discount=1, possible=None, goal=None):
    """Over every policy, as a tree of unnormalised beliefs. A dead end is worth -inf."""
    options = [belief @ goal] if goal is not None else [0 if steps == 0 else -np.inf]
    for action, reward in enumerate(model[2] if steps else []):
        if possible is None or possible[action][belief > 0].all():
            later = (
                best_value(model, after, steps - 1, discount or 1e-300, possible, goal)
                for _, after in branches(model, belief, action)
            )
            options.append((goal is None) * (belief @ reward) + (discount or 1e-300) * sum(later))
    return max(options)


def earned(model, choose, belief, history=(), discount=1, possible=None, goal=None):
    """By following `choose(history)`, an action's number or None, down every branch."""
    action = choose(history)
    if action is None:
        return 0 if goal is None else belief @ goal
    assert possible is None or possible[action][belief > 0].all()
    later = (
        earned(model, choose, after, (*history, (action, seen)), discount, possible, goal)
        for seen, after in branches(model, belief, action)
    )
    return (goal is None) * (belief @ model[2][action]) + discount * sum(later)


def graph_value(model, graph, discount):
    """Of a policy's graph, by one linear solve. A branch that is left out costs 1,000."""
    moves, shows, rewards, start = model
    size = len(start)
    step, constant = np.zeros((len(graph), size, len(graph), size)), np.zeros((len(graph), size))
    for node, name in graph.nodes(data="action"):
        if name is not None:
            for _, target, seen in graph.out_edges(node, data="observation"):
                step[node, :, target] += moves[int(name)] * shows[int(name), :, int(seen)]
            lost = 1 - step[node].sum(axis=(1, 2))
            constant[node] = rewards[int(name)] - 1e3 * (lost > 1e-9)
    matrix = np.identity(constant.size) - discount * step.reshape(constant.size, -1)
    return start @ np.linalg.solve(matrix, constant.ravel())[:size]


def two_state_value(model, discount, grid=2001):
    """Value iteration on a grid of beliefs. By convexity it is an upper bound, and a close one."""
    moves, shows, rewards, start = model
    chance = np.linspace(0, 1, grid)
    beliefs, values = np.column_stack([1 - chance, chance]), np.zeros(grid)
    after = np.einsum("gs,ast,ato->aogt", beliefs, moves, shows)
    mass = after.sum(axis=-1)
    for _ in range(int(25 / (1 - discount))):
        later = mass * np.interp(after[..., 1] / np.maximum(mass, 1e-300), chance, values)
        values = (rewards @ beliefs.T + discount * later.sum(axis=1)).max(axis=0)
    return np.interp(start[1], chance, values)
