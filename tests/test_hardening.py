"""Theories, formulas and histories as people save them, mistype them and overdo them."""

import json
import math
import os
import random
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import THEORIES, theory

import sitcalc
from sitcalc import LimitExceeded, QueryError, SitcalcError, TheoryError
from sitcalc.deadline import deadline, seconds_left
from sitcalc.files import write_whole

TIMED_OUT = "no answer within the timeout of"

FLAT = """% Où est le robot ?
fluent(pièce).
prior(pièce, categorical([1::küche, 3::'Büro'])).
/* Un capteur
   peu sûr. */
action(écoute(_)).
reading(écoute(Z), Z,
    bernoulli(if(pièce = küche, 0.9, 0.1))).
"""
LISTENING = "# deux écoutes\nécoute(true)\nécoute(true)\n"
IN_THE_KITCHEN = pytest.approx(0.81 / (0.81 + 3 * 0.01))

SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no last newline": str.rstrip,
    "tabs and trailing spaces": lambda text: text.replace("\n", "  \n\t"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
}


def saved(folder, name, text, encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("form", SAVED.values(), ids=SAVED)
def test_files_give_one_answer_however_they_were_saved(tmp_path, form):
    flat = sitcalc.load(saved(tmp_path, "flat.pl", form(FLAT)))
    history = saved(tmp_path, "log.txt", form(LISTENING))
    assert flat.bel("pièce = küche", history) == IN_THE_KITCHEN


@pytest.mark.parametrize("form", ["byte-order mark", "CRLF", "CR"])
def test_a_fault_keeps_its_line_however_the_file_was_saved(tmp_path, form):
    path = saved(tmp_path, "flat.pl", SAVED[form](FLAT + "poss(écoute(_), piece < 3).\n"))
    with pytest.raises(TheoryError, match="Did you mean `pièce`") as caught:
        sitcalc.load(path)
    assert caught.value.line == 9


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_refused_and_not_guessed(tmp_path, encoding):
    with pytest.raises(TheoryError, match="UTF-8"):
        sitcalc.load(saved(tmp_path, "flat.pl", FLAT, encoding))
    with pytest.raises(SitcalcError, match="UTF-8"):
        sitcalc.loads(FLAT).bel("true", saved(tmp_path, "log.txt", LISTENING, encoding))


def test_the_command_works_in_the_c_locale_from_an_odd_folder(tmp_path):
    folder = tmp_path / "déjà vu 'x' $HOME [1]"
    folder.mkdir()
    saved(folder, "pièces.pl", FLAT)
    main = saved(folder, "thé orie.pl", ":- include(pièces).")
    saved(folder, "été.txt", LISTENING)
    query = ["bel", main, "pièce = küche", "--history", "été.txt", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "sitcalc", *query],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout)["belief"] == IN_THE_KITCHEN


@pytest.mark.parametrize("goal", ["{}", "user:{}", "call({})", "\\+ {}", "(true, {})", "{} = 1"])
def test_a_history_runs_no_goal_and_licenses_none_in_the_formula(tmp_path, goal):
    notes = sitcalc.loads("""
        fluent(last).    initially(last, nothing).    short(X) :- X \\= long.
        action(note(X)) :- short(X).                  ssa(last, note(X), X).
    """)
    folder = tmp_path / "made"
    text = goal.format(f"make_directory('{folder}')")
    assert notes.bel("last = nothing", [("note", f"make_directory('{folder}')")]) == 0
    for history in [text], [f"note({text})"], [("note", text)]:
        for formula in text, f"short({text})", f"'{folder}' in make_directory", "last":
            with suppress(SitcalcError):
                notes.bel(formula, history)
    assert not folder.exists()


def test_a_name_that_reads_as_python_stays_a_name(tmp_path):
    folder = tmp_path / "made"
    name = f'__import__("os").mkdir("{folder}")'
    odd = sitcalc.loads(f"parameter('{name}'). fluent(x). prior(x, bernoulli('{name}')).")
    assert [symbol.name.strip("'") for symbol in odd.exact("x").free_symbols] == [name]
    real = sitcalc.loads(f"fluent('{name}'). prior('{name}', uniform(0, 4)).")
    assert real.bel(f"'{name}' < 1") == pytest.approx(0.25)
    assert len(real.regress(f"'{name}' < 1").sympy().free_symbols) == 1
    assert not folder.exists()


@pytest.mark.parametrize("opening, closing", [("(", ")"), ("abs(", ")")])
def test_any_depth_is_answered_or_refused_and_the_next_answer_is_right(opening, closing):
    wall = theory("wall")

    def nested(core, depth):
        return opening * depth + core + closing * depth

    assert wall.bel(f"{nested('h', 50)} < 3") == pytest.approx(0.1)
    for depth in 500, 5_000:
        with suppress(LimitExceeded, QueryError):
            assert wall.bel(f"{nested('h', depth)} < 3") == pytest.approx(0.1)
        with suppress(LimitExceeded, QueryError):
            assert wall.bel("h < 3", f"fwd({nested('1', depth)})") == pytest.approx(0.2)
        with suppress(LimitExceeded, TheoryError):
            assert sitcalc.loads(f"define(k, {nested('1', depth)}).").bel("k = 1") == 1
    assert wall.bel(f"{nested('h', 3)} < 7") == pytest.approx(0.5)


@pytest.mark.parametrize("formula", ["h < 9^9^9^9", "h < sum(X, between(1, 10^9), X)"])
def test_a_short_formula_of_enormous_cost_is_refused_before_the_timeout(formula):
    with pytest.raises(LimitExceeded, match="too large|limit of"):
        theory("wall").bel(formula, timeout=60)


# Swapping whole words keeps the syntax, so these faults get past the reader and into evaluation.
WORD = re.compile(r"(?<![\w.])(?:\d+(?:\.\d+)?|\w+)(?![\w(])")
FUNCTOR = re.compile(r"\b[a-z]\w*(?=\()")
WORDS = """0 1 2 0.5 (-1) 1e300 1e-300 pi true false lab inf real bool _ Z [] [1,2] (1/0) (1<2)
    sqrt(2) f(1) "é" normal(0,1) poisson(2) bernoulli(0.5) between(1,3) after(0,1)""".split()  # noqa: SIM905
FUNCTORS = """abs log sqrt floor sign not max atan2 if sum exists forall pdf cdf after poss normal
    uniform binomial gamma truncated categorical mixture prior initially weight noise reading
    likelihood define constraint parameter""".split()  # noqa: SIM905


def mistyped(rng, text):
    pattern, others = rng.choice([(WORD, WORDS), (WORD, WORDS), (FUNCTOR, FUNCTORS)])
    found = list(pattern.finditer(text)) or list(WORD.finditer(text))
    if not found:
        return text
    start, end = rng.choice(found).span()
    return text[:start] + rng.choice([rng.choice(others), rng.choice(found).group()]) + text[end:]


SAMPLES = [
    (
        """fluent(h). prior(h, uniform(2, 12)). action(fwd(_)). poss(fwd(Z), Z < h + 1).
        ssa(h, fwd(Z), max(0, h - Z)). action(sonar(_)). reading(sonar(Z), Z, normal(h, 2)).""",
        "after(0, h) > 3 and if(h < 4, abs(h - 1), min(h, 7)) =< 5",
        "fwd(1), sonar(5)",
    ),
    (
        """fluent(pos, between(0, 2)). weight(pos + 1). door(0). door(2). define(far, pos > 1).
        fluent(open(D), bool) :- door(D). prior(open(D), bernoulli(1 / (D + 2))).
        action(step(_, _)). noise(step(X, Y), Y, categorical([3::X, 1::0])).
        ssa(pos, step(_, Y), (pos + Y) mod 3). action(look(_)).
        likelihood(look(Z), if(Z = (door(pos) and open(pos)), 0.9, 0.1)).""",
        "exists(D, door, open(D) and pos in [D, 1]) or far and sum(X, [1, 2], X * pos) > 3",
        "step(1, _), look(true)",
    ),
    (
        """fluent(a, bool). fluent(n, [1, 2, 3]). constraint(bel(a) = 0.5). constraint(n = 2).
        action(flip). ssa(a, flip, bernoulli(if(a, 1 / n, 0.5))).""",
        "a implies cdf(binomial(n, 0.5), 1) > 0.5",
        "flip, flip",
    ),
]


def belief_or_none(text, formula, history):
    try:
        loaded = sitcalc.loads(text)
        str(loaded.regress(formula, history, timeout=1))
        return loaded.bel(formula, history, timeout=1)
    except SitcalcError:
        return None


@pytest.mark.parametrize("sample", SAMPLES, ids=["real", "finite", "unsure"])
def test_a_mistyped_theory_formula_or_history_gives_a_probability_or_an_error(sample):
    rng = random.Random(0)
    answered = 0
    for _ in range(60):
        texts = list(sample)
        part = rng.choice([0, 0, 1, 1, 2])
        texts[part] = mistyped(rng, texts[part])
        belief = belief_or_none(*texts)
        assert belief is None or 0 <= belief <= 1, texts
        answered += belief is not None
    assert 6 < answered < 54


# With every bounded cache made tiny, a few hundred calls show what would take 100,000.
KEPT_PER_CALL = '''
import functools, gc, json, sys
bounded = functools.lru_cache
def tiny(maxsize=128, typed=False):
    return bounded(min(maxsize, 8) if isinstance(maxsize, int) else maxsize, typed)
functools.lru_cache = tiny
import sitcalc, sitcalc.memo
sitcalc.memo.Memo.__init__ = lambda memo, size: setattr(memo, "size", 8)

def load(n):
    return sitcalc.loads(f"""
        fluent(h). prior(h, uniform({n}, {n + 10})). fluent(place). initially(place, home{n}).
        action(go(_, _)). ssa(place, go(P, _), P). ssa(h, go(_, D), max(0, h - D)) :- D > 0.""")
def ask(theory, n):
    assert theory.bel(f"h < {n} + 2000 and place = room{n}", f"go(room{n}, {n} / 1000)") > 0.999
def held():
    gc.collect()
    gauge = sitcalc.loads("""define(held, Atoms + Clauses) :-
        set_prolog_gc_thread(false), garbage_collect_clauses, garbage_collect_atoms,
        statistics(atoms, Atoms), statistics(clauses, Clauses).""")
    in_prolog = gauge.posterior("held").mean
    return sys.getallocatedblocks(), in_prolog
def kept(work, calls=100):
    """A leak shows in every stretch of calls, and a cache that fills and empties does not."""
    sizes = []
    for start in range(1, 3 * calls, calls):
        for n in range(start, start + calls):
            work(n)
        sizes.append(held())
    return [min(second - first, third - second) / calls for first, second, third in zip(*sizes)]
one = load(0)
print(json.dumps([kept(lambda n: ask(one, n)), kept(lambda n: ask(load(n), n))]))
'''


def test_queries_and_loads_leave_nothing_behind_in_python_or_prolog():
    output = subprocess.check_output([sys.executable, "-c", KEPT_PER_CALL])
    for python_objects, atoms_and_clauses in json.loads(output):
        assert python_objects < 5
        assert atoms_and_clauses < 0.9


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_moment_leaves_no_wrong_answer_behind():
    rng = random.Random(0)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(30):
            wall = sitcalc.load(THEORIES / "wall.pl")
            tracker = wall.track()
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 10 ** rng.uniform(-4, -2))
                for _ in range(20):
                    tracker.do("fwd(0.25)").bel("h < 3")
                signal.setitimer(signal.ITIMER_REAL, 0)
            assert tracker.bel("h < 3") == pytest.approx((1 + len(tracker.history) / 4) / 10)
            assert wall.bel("h < 3", ["fwd(0.25)"] * 4) == pytest.approx(0.2)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_a_signal_after_a_timeout_does_no_harm():
    code = """import signal, sitcalc
try: sitcalc.loads("loop :- repeat, fail.").bel("loop", timeout=0.1)
except sitcalc.LimitExceeded: pass
blanks = [bytes(2000) for _ in range(5000)]
signal.signal(signal.SIGINT, lambda *_: None)
signal.raise_signal(signal.SIGINT)
assert not any(map(any, blanks))"""
    subprocess.run([sys.executable, "-c", code], check=True)


def busy():
    """Never looks at the deadline, and swallows errors, as a library may."""
    while True:
        with suppress(Exception):
            sum(range(1000))


def test_work_that_ignores_the_deadline_is_stopped_on_any_thread():
    def limited(inner):
        with pytest.raises(LimitExceeded) as caught, deadline(0.02), deadline(inner):
            busy()
        return str(caught.value), seconds_left()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited, 60).result() == (f"{TIMED_OUT} 0.02 s", math.inf)
    assert limited(0.01) == (f"{TIMED_OUT} 0.01 s", math.inf)


def test_an_import_is_finished_before_the_work_is_stopped(tmp_path, monkeypatch):
    saved(tmp_path, "slow_module.py", "import time\nfor _ in range(60): time.sleep(0.01)\nend = 1")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(LimitExceeded), deadline(0.01):
        import slow_module

        busy()
    assert slow_module.end == 1


def test_a_command_that_waits_for_input_keeps_its_timeout():
    query = ["bel", THEORIES / "wall.pl", "h < 3", "--history", "-", "--timeout", "1", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "sitcalc", *query], **pipes) as process:
        assert process.wait(30) == 4
        assert json.load(process.stdout)["message"] == f"{TIMED_OUT} 1 s"


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "out.dot")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_whole(pipe, "digraph {}")
        assert (reader.read(), pipe.is_fifo()) == ("digraph {}", True)
