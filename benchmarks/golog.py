"""Golog theories against their own evaluation in Prolog, which goes back through the situation.

The rows for programs need SITCALC_DATA to name a folder with a checkout of ssardina-agts/indigolog,
as `indigolog`.
"""

import os
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from timing import Row, timed

import sitcalc

EXAMPLES = Path(__file__).parents[1] / "examples" / "golog"

CRATES = """
primitive_action(stack(_, _)).
primitive_action(unstack(_)).
poss(stack(X, Y), S) :- X \\= Y, free(X, S), free(Y, S).
poss(unstack(X), S) :- free(X, S), rests(X, _, S).
rests(X, Y, do(A, S)) :- A = stack(X, Y) ; rests(X, Y, S), A \\= unstack(X), A \\= stack(X, _).
free(X, S) :- between(1, 10, X), not rests(_, X, S).
rests(1, 2, s0).
"""

# Each peer checks every precondition and then the formula, and prints the answer and its time.
TIMING = """
main :-
    history(Actions), formula(Formula), get_time(Start),
    ( holds_after(Actions, Formula) -> Answer = 1 ; Answer = 0 ),
    get_time(End), Seconds is End - Start, format("~w ~f~n", [Answer, Seconds]).
"""
REITER = """
:- op(900, fy, not), op(950, xfy, :).
holds_after(Actions, Formula) :- foldl(done, Actions, s0, S), call(Formula, S).
done(A, S, do(A, S)) :- once(poss(A, S)).
"""
INDIGOLOG = """
holds_after(Actions, Formula) :- foldl(done, Actions, [], H), holds(Formula, H).
done(A, H, [A|H]) :- once(( poss(A, Condition), holds(Condition, H) )).
holds(and(P, Q), H) :- !, holds(P, H), holds(Q, H).
holds(neg(P), H) :- !, \\+ holds(P, H).
holds(P, H) :- valued(H, P, Goal), call(Goal).
valued(_, Term, Term) :- \\+ callable(Term), !.
valued(H, F, Value) :- ( fun_fluent(F) ; rel_fluent(F) ), !, value(H, F, Value).
valued(H, Term, Goal) :- Term =.. [Name|Xs], maplist(valued(H), Xs, Ys), Goal =.. [Name|Ys].
value([], F, Value) :- ( initially(F, Value) -> true ; Value = false ).
value([A|H], F, Value) :- ( law(A, F, Value, P), holds(P, H) -> true ; value(H, F, Value) ).
law(A, F, Value, P) :- causes_val(A, F, Value, P).
law(A, F, true, P) :- causes_true(A, F, P).
law(A, F, false, P) :- causes_false(A, F, P).
"""

PROGRAM = """
multifile(holds/2), dynamic(interrupts_running/0), assert(warn(_)), consult({files}), {start},
get_time(Start), findpath(control(smart), [], Path), get_time(End), Seconds is End - Start,
last(Path, History), reverse(History, Actions), forall(member(X, [Seconds|Actions]), writeln(X))
"""

Draw = Callable[[int, int], list[str]]


def rides(seed: int, length: int) -> list[str]:
    chooser, at, called, history = random.Random(seed), 3, {2, 5}, []
    for _ in range(length):
        options = ["up"] * (at < 6) + ["down"] * (at > 1) + [f"serve({at})"] * (at in called)
        floor = chooser.randint(1, 6)
        action = chooser.choice(options + [f"press({floor})"] * (floor not in called))
        at += (action == "up") - (action == "down")
        called ^= {int(action[-2])} if action.endswith(")") else set()
        history.append(action)
    return history


def stackings(seed: int, length: int) -> list[str]:
    chooser, rests, history = random.Random(seed), {1: 2}, []
    for _ in range(length):
        free = [crate for crate in range(1, 11) if crate not in rests.values()]
        crate, target = chooser.choice(free), chooser.choice(free)
        while crate == target and crate not in rests:
            target = chooser.choice(free)
        if crate == target:
            del rests[crate]
        else:
            rests[crate] = target
        history.append(f"unstack({crate})" if crate == target else f"stack({crate}, {target})")
    return history


def in_prolog(peer: str, text: str, formula: str, history: list[str]) -> tuple[float, int]:
    question = f"history([{', '.join(history)}]).\nformula({formula}).\n"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "peer.pl")
        path.write_text(":- style_check(-discontiguous).\n" + peer + text + TIMING + question)
        command = ["swipl", "-q", "-g", "main", "-t", "halt", str(path)]
        answer, seconds = subprocess.check_output(command, text=True).split()
    return float(seconds), int(answer)


def raced(name: str, text: str, peer: str, formula: str, draw: Draw) -> Iterator[Row]:
    theory = sitcalc.loads(text)
    ours, theirs = [], []
    for seed in range(5):
        history = draw(seed, 1_000)
        our_time, belief = timed(theory.bel, formula, history)
        their_time, answer = in_prolog(peer, text, formula, history)
        if belief != answer:
            raise AssertionError(f"{name}: {belief}, but Prolog gives {answer}")
        ours.append(our_time)
        theirs.append(their_time)
    short, peers = median(ours), median(theirs)
    yield Row(f"{name}, 1,000 actions", "Prolog", short, peers, "10x", peers >= 10 * short)
    long = median(timed(theory.bel, formula, draw(seed, 10_000))[0] for seed in range(5, 8))
    yield Row(f"{name}, 10,000 actions", "", long, None, "12x the time at most", long <= 12 * short)


def elevator_row(folder: Path, name: str, loads: list[str], start: str) -> Row:
    """Each round has a newly loaded theory, so nothing is remembered from the last."""
    path = folder / "examples" / name
    files = [str(folder / file) for file in ["lib/common.pl", *loads]] + [str(path)]
    goal = PROGRAM.format(files=files, start=start)
    ours, theirs = [], []
    for _ in range(7):
        our_time, found = timed(sitcalc.load(path).simulate, "control(smart)")
        command = ["swipl", "-q", "-g", goal, "-t", "halt"]
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
        seconds, *actions = output.split()
        if found.history != actions:
            raise AssertionError(f"{name}: {found.history}, but IndiGolog does {actions}")
        ours.append(our_time)
        theirs.append(float(seconds))
    short, peers = median(ours), median(theirs)
    return Row(f"`control(smart)` of {path.name}", "IndiGolog", short, peers, "1x", peers >= short)


def program_rows(folder: Path) -> Iterator[Row]:
    plain = ["interpreters/indigolog_plain.pl"]
    yield elevator_row(folder, "elevator_simple/elevator_01.pl", plain, "true")
    current = ["interpreters/transfinal.pl", "eval/eval_bat.pl"]
    yield elevator_row(folder, "elevator_sim/elevator.pl", current, "initialize(evaluator)")


def rows() -> Iterator[Row]:
    reiter = (EXAMPLES / "elevator_reiter.pl").read_text()
    indigolog = (EXAMPLES / "elevator_indigolog.pl").read_text()
    yield from raced("elevator in Reiter's dialect", reiter, REITER, "called(2)", rides)
    yield from raced("ten crates in Reiter's dialect", CRATES, REITER, "free(3)", stackings)
    yield from raced("elevator in IndiGolog's", indigolog, INDIGOLOG, "called(2)", rides)
    if (folder := Path(os.environ.get("SITCALC_DATA", ""), "indigolog")).is_dir():
        yield from program_rows(folder)
