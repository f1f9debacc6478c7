"""Random Golog programs over the dense models of `oracles`, and their values by brute force.

A program is a tuple that begins with its construct. The oracles keep a stack of them, and go down
every branch of every history with no merging.
"""

import numpy as np
from policies.oracles import branches

STUCK = -np.inf


def random_program(rng, depth, condition, constructs):
    kind = rng.choice(constructs) if depth else "act"

    def part():
        return random_program(rng, depth - 1, condition, constructs)

    match kind:
        case "act":
            return "act", int(rng.integers(3))
        case "nil":
            return ("nil",)
        case "test":
            return "test", condition(rng)
        case "seq" | "ndet":
            return kind, part(), part()
        case "if":
            return "if", condition(rng), part(), part()
    # A loop's body always acts, so the oracles end.
    body = "seq", part(), ("act", int(rng.integers(3)))
    return ("star", body) if kind == "star" else ("while", condition(rng), body)


def written(program, action, condition):
    def text(part):
        return written(part, action, condition)

    match program:
        case "act", a:
            return action(a)
        case "test", test:
            return f"?({condition(test)})"
        case "seq", first, second:
            return f"({text(first)} : {text(second)})"
        case "ndet", first, second:
            return f"({text(first)} # {text(second)})"
        case "if", test, then, otherwise:
            return f"if({condition(test)}, {text(then)}, {text(otherwise)})"
        case "while", test, body:
            return f"while({condition(test)}, {text(body)})"
        case "star", body:
            return f"star({text(body)})"
    return "nil"


def next_steps(stack, truth):
    """Pairs of an action and the stack after it, and None for the end. `truth` may be None."""
    if not stack:
        yield None
        return
    program, rest = stack[0], stack[1:]
    match program:
        case "act", a:
            yield a, rest
            return
        case ("nil",):
            stacks = [rest]
        case "test", test:
            stacks = [rest] if truth(test) else []
        case "seq", first, second:
            stacks = [(first, second, *rest)]
        case "ndet", first, second:
            stacks = [(first, *rest), (second, *rest)]
        case "if", test, then, otherwise:
            stacks = {True: [(then, *rest)], False: [(otherwise, *rest)], None: []}[truth(test)]
        case "while", test, body:
            stacks = {True: [(body, *stack)], False: [rest], None: []}[truth(test)]
        case "star", body:
            stacks = [rest, (body, *stack)]
    for later in stacks:
        yield from next_steps(later, truth)


def known(belief, test):
    """A test is a set of states, with a threshold for its belief or None to ask for certainty."""
    states, threshold = test
    inside = np.isin(np.arange(len(belief)), states)
    if threshold is not None:
        return bool(belief[inside].sum() > threshold * belief.sum())
    return None if belief[inside].any() and belief[~inside].any() else bool(belief[inside].any())


def program_value(model, possible, goal, stack, belief, left, discount=1, choose=None, past=()):
    """The best, or the best among the runs of the program that do what `choose(past)` says."""
    options, end = [STUCK], 0 if goal is None else belief @ goal
    for step in next_steps(stack, lambda test: known(belief, test)):
        if choose and choose(past) != (step[0] if step and left else None):
            continue
        if step is None or not left:
            options.append(end)
        elif possible[step[0]][belief > 0].all():
            action, rest = step
            later = [
                program_value(
                    model, possible, goal, rest, after, left - 1, discount, choose, (*past, seen)
                )
                for shown, after in branches(model, belief, action)
                for seen in [(action, shown)]
            ]
            options.append((goal is None) * (belief @ model[2][action]) + discount * sum(later))
    return max(options)


def best_do(model, possible, stack, state, left):
    """Whether some run succeeds, the utility and the first action, by the clauses of `bestDo`."""
    moves, _, rewards, _ = model
    reward = float(rewards[0, state])
    if not stack:
        return True, reward, None
    program, rest = stack[0], stack[1:]

    def go(*first):
        return best_do(model, possible, (*first, *rest), state, left)

    match program:
        case "test", (states, _):
            return go() if state in states else (False, reward, None)
        case "seq", first, second:
            return go(first, second)
        case "ndet", first, second:
            return max(go(second), go(first), key=lambda found: (found[0], round(found[1], 9)))
        case "if", (states, _), then, otherwise:
            return go(then if state in states else otherwise)
        case "while", (states, _), body:
            return go(body, program) if state in states else go()
        case ("nil",) if left:
            return go()
        case "act", a if left:
            ways = [
                (moves[a, state, to], best_do(model, possible, rest, to, left - 1))
                for to in np.flatnonzero(moves[a, state] * possible[a])
            ]
            value = reward + sum(p * found[1] for p, found in ways)
            return any(found[0] for _, found in ways), value, a if ways else None
    return True, reward, None


def dtgolog_text(model, possible):
    """Action go(A) has the outcomes to(A, T). Those with `possible[A, T]` false never happen."""
    moves, _, rewards, _ = model
    lines = [
        "at(0, s0). at(T, do(to(_, T), _)). restoreSitArg(at(T), S, at(T, S)).",
        "senseCondition(to(_, T), at(T)). reward(R, S) :- at(T, S), pays(T, R).",
        "nondetActions(go(A), _, [to(A, 0), to(A, 1), to(A, 2), to(A, 3)]).",
        "prob(to(A, T), P, S) :- at(F, S), leads(A, F, T, P).",
        "poss(to(A, T), S) :- at(F, S), leads(A, F, T, _).",
        "agentAction(go(0)). agentAction(go(1)). agentAction(go(2)). leads(9, 9, 9, 1).",
        *(
            f"leads({a}, {s}, {t}, {p:.17f})."
            for (a, s, t), p in np.ndenumerate(moves)
            if p and possible[a, t]
        ),
        *(f"pays({state}, {reward})." for state, reward in enumerate(rewards[0])),
    ]
    return "\n".join(lines)
