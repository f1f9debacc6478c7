"""Minimisation against Storm and automata-lib, and PSRs of two public POMDPs.

The POMDP rows need SITCALC_DATA to name a folder that holds hallway2.pomdp and tag_avoid.pomdp.
Each side is timed on a model that is already built, and must find the known number of states.
"""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np

import sitcalc

# The ranks are proved in exact arithmetic; the goals are seconds.
PUBLIC_POMDPS = [("hallway2", 89, 0.1), ("tag_avoid", 870, 2.0)]
ABOUT = 1.25


def timed(build, work, repeats):
    """The least processor time that `work` takes on a fresh model, and its result."""
    best = np.inf
    for _ in range(repeats):
        model = build()
        began = time.process_time()
        result = work(model)
        best = min(best, time.process_time() - began)
    return best, result


def twins(size, actions):
    """A random automaton in which every state has a twin, and every state can be reached."""
    rng, half = np.random.default_rng(actions), size // 2
    successor = np.tile(rng.integers(0, half, (half, actions)), (2, 1))
    successor += half * rng.integers(0, 2, (size, actions))
    tour = rng.permutation(half)
    tour = np.concatenate([tour, tour + half])
    successor[tour, 0] = np.roll(tour, -1)
    return successor, np.tile(rng.integers(0, 2, half), 2)


def cycle(size):
    return (np.arange(1, size + 1) % size)[:, None], (np.arange(size) == 0).astype(int)


def ours(successor, label):
    seconds, minimal = timed(
        lambda: sitcalc.Automaton.from_arrays(successor, label), sitcalc.Automaton.minimize, 5
    )
    return seconds, len(minimal.states)


def automata_lib(successor, label):
    from automata.base import config
    from automata.fa.dfa import DFA

    config.should_validate_automata = False
    symbols = [str(action) for action in range(successor.shape[1])]
    moves = {s: dict(zip(symbols, row, strict=True)) for s, row in enumerate(successor.tolist())}
    dfa = DFA(
        states=set(moves),
        input_symbols=set(symbols),
        transitions=moves,
        initial_state=0,
        final_states=set(np.flatnonzero(label).tolist()),
    )
    seconds, minimal = timed(lambda: dfa, DFA.minify, 3 if len(label) <= 100_000 else 1)
    return seconds, len(minimal.states)


def storm(successor, label):
    import stormpy
    from stormpy import datastructures, models, transformations

    size, actions = successor.shape
    builder = datastructures.SparseMatrixBuilder[float](has_custom_row_grouping=True)
    for row, target in enumerate(successor.ravel().tolist()):
        if row % actions == 0:
            builder.new_row_group(row)
        builder.add_next_value(row, target, 1.0)
    labels = models.StateLabeling(size)
    for name, states in (("init", [0]), ("accept", np.flatnonzero(label).tolist())):
        labels.add_label(name)
        labels.set_states(name, datastructures.BitVector(size, states))
    model = models.SparseMdp(models.SparseModelComponents(builder.build(), labels))
    options = transformations.BisimulationOptions()
    options.action_sensitive = True
    goal = stormpy.parse_property('Pmax=? [X "accept"]')
    quotient_of = partial(transformations.perform_bisimulation, properties=goal, options=options)
    results = []
    for by_signature in (False, True):  # it gets the faster of its two methods
        options.prefer_signature_refinement = by_signature
        seconds, quotient = timed(lambda: model, quotient_of, 2)
        results.append((seconds, quotient.nr_states))
    return min(results)


def minimisation_rows(workload, machine, classes, goals):
    seconds, found = ours(*machine)
    assert found == classes, f"{workload}: {found} classes, not {classes}"
    for name, peer, ratio in goals:
        peer_seconds, peer_found = peer(*machine)
        assert peer_found == classes, f"{workload}: {name} found {peer_found}, not {classes}"
        yield workload, name, seconds, peer_seconds, f"{ratio}x", peer_seconds >= ratio * seconds


def psr_rows(folder):
    for name, rank, goal in PUBLIC_POMDPS:
        path = next(Path(folder).rglob(f"{name}.pomdp"))
        seconds, psr = timed(path.resolve, lambda file: sitcalc.read_system(file).psr(), 5)
        system = sitcalc.read_system(path)
        experiment = psr.core_tests[-1] + [(action, None) for action in system.actions]
        experiment += psr.core_tests[0]
        assert psr.rank == rank, f"{name}: rank {psr.rank}, not {rank}"
        assert abs(psr.probability(experiment) - system.probability(experiment)) < 1e-12
        met = seconds <= ABOUT * goal
        yield f"read and psr, {name}", "none", seconds, None, f"right, in about {goal:g} s", met


def rows():
    goals = [("Storm", storm, 2), ("automata-lib", automata_lib, 50)]
    for actions in (2, 5):
        workload = f"minimize, 1,000,000 twinned states, {actions} actions"
        yield from minimisation_rows(workload, twins(1_000_000, actions), 500_000, goals)
    workload, goals = "minimize, a cycle of 100,000 states", [("automata-lib", automata_lib, 5)]
    yield from minimisation_rows(workload, cycle(100_000), 100_000, goals)
    if folder := os.environ.get("SITCALC_DATA"):
        yield from psr_rows(folder)


if __name__ == "__main__":
    for workload, peer, seconds, peer_seconds, goal, met in rows():
        against = (
            f", {peer} {peer_seconds:.3f} s, {peer_seconds / seconds:.1f}x" if peer_seconds else ""
        )
        print(f"{workload}: {seconds:.3f} s{against}; goal {goal}: {'met' if met else 'MISSED'}")
