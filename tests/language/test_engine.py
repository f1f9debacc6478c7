"""Prolog as a dependable part of a Python process."""

import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import ROOT, THEORIES

from sitcalc import LimitExceeded, SitcalcError, TheoryError
from sitcalc.deadline import deadline
from sitcalc.engine import embedded
from sitcalc.engine.axioms import Axioms, check
from sitcalc.engine.rules import Source

LOOPING = """
define(k, 7).
loop :- loop.
stubborn :- catch(loop, _, stubborn).
deep :- set_prolog_flag(stack_limit, 20 000 000), call_cleanup(down, restore).
down :- down, loop.
restore :- set_prolog_flag(stack_limit, 1 073 741 824).
"""


def loads(text):
    return Axioms([Source(text)])


def value(axioms, text):
    return axioms.expression(text, is_formula=False).value


def python(code, **environment):
    command = [sys.executable, "-c", code]
    environment = {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("goal", ["loop", "stubborn"])
def test_a_timeout_stops_a_loop_and_the_next_answer_is_right(goal):
    axioms = loads(LOOPING)
    with pytest.raises(LimitExceeded, match="timeout"), deadline(0.05):
        value(axioms, goal)
    assert value(axioms, "k") == 7


def test_a_timeout_stops_a_looping_directive():
    with pytest.raises(LimitExceeded), deadline(0.05):
        loads(LOOPING + ":- loop.")
    assert value(loads(LOOPING), "k") == 7


def test_ctrl_c_stops_a_loop():
    axioms = loads(LOOPING)
    threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        value(axioms, "loop")
    assert value(axioms, "k") == 7


def test_a_stack_overflow_is_a_limit():
    axioms = loads(LOOPING)
    with pytest.raises(LimitExceeded, match="stack"):
        value(axioms, "deep")
    assert value(axioms, "k") == 7


def test_theories_share_neither_clauses_nor_operators():
    first = loads(":- op(700, xfx, likes). ann likes bob. define(k, 1).")
    second = loads("define(k, 2).")
    assert (value(first, "k"), value(second, "k"), value(first, "ann likes bob")) == (1, 2, "true")
    with pytest.raises(TheoryError, match="syntax"):
        loads("ann likes bob.")


def test_threads_get_their_own_answers():
    def ask(n):
        return value(loads(f"define(k, {n})."), "k * k")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(64))) == [n * n for n in range(64)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_goes_on_with_a_prolog_of_its_own():
    axioms = loads(LOOPING)

    def child():
        with suppress(LimitExceeded), deadline(0.5):
            value(axioms, "loop")
        sys.exit(int(value(axioms, "k")))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 7


def test_a_theory_is_freed_with_its_last_user():
    counter = "define(modules, N) :- statistics(modules, N)."
    tabled = "fluent(h). :- table p/1. p(1). initially(h, if(p(1), 1, 0))."
    loads(tabled)
    gc.collect()
    before = value(loads(counter), "modules")
    for _ in range(50):
        loads(tabled)
    assert value(loads(counter), "modules") <= before


def test_text_survives_a_bom_crlf_accents_and_control_characters():
    axioms = loads("\ufeff% é\r\ndefine(café, 'a\\\\b\"\\a😀').\r\ndefine(k, 0.1)\r\n.")
    assert (value(axioms, "café"), str(value(axioms, "k"))) == ("'a\\\\b\"\\a😀'", "1/10")


def test_an_included_file_is_found_beside_its_parent(tmp_path):
    (tmp_path / "map.pl").write_text("define(k, 0.1).\n:- include(main).")
    (tmp_path / "main.pl").write_text(":- include(map).")
    assert (
        str(value(Axioms([Source(":- include(map).", str(tmp_path / "main.pl"))]), "k")) == "1/10"
    )


def test_the_process_keeps_its_output_and_exit_status_in_any_locale():
    theory = r"':- writeln(noise). define(k, \xe9t\xe9). define(\xe9t\xe9, 3).'"
    code = f"""import sys; from sitcalc.engine.axioms import *
print(Axioms([Source({theory})]).expression("k", is_formula=False)); sys.exit(5)"""
    done = python(code, LC_ALL="C")
    assert (done.returncode, done.stdout) == (5, "3\n")


def test_a_call_that_cannot_be_interrupted_does_not_block_later_queries():
    code = """import sitcalc
theory = sitcalc.loads("nap :- sleep(600).")
try: theory.bel("nap", timeout=0.1)
except sitcalc.LimitExceeded: print(theory.bel("1 < 2"))"""
    assert python(code).stdout == "1.0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_replies_are_not_kept():
    code = """from sitcalc.engine.axioms import *
axioms = Axioms([Source(f"fluent({'x' * 50_000}).")])
def resident(count):
    for _ in range(count): axioms.fluent_names()
    return int(open("/proc/self/statm").read().split()[1])
before = resident(50)
print(min(resident(400), resident(50), resident(50)) / before)"""
    assert float(python(code).stdout) < 1.15


def test_a_missing_prolog_is_explained(tmp_path):
    code = "import sys, sitcalc; sys.executable = '/'; sitcalc.loads('')"
    assert "apt install swi-prolog" in python(code, PATH=str(tmp_path)).stderr


PIECES = [
    *"()[],.'\"_|\\",
    " X ",
    " h ",
    "0.5",
    " :- ",
    " if(",
    "::",
    " and ",
    "-",
    "[]",
    "{a}",
    "f()",
]


def mutated(rng, text):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text))
        text = text[:start] + rng.choice([*PIECES, ""]) + text[start + rng.randrange(4) :]
    return text


def test_any_text_gives_a_result_or_a_clear_error():
    rng = random.Random(0)
    texts = [(THEORIES / f"{name}.pl").read_text() for name in ("rooms", "corridor", "unsure")]
    rooms = loads(texts[0])
    for _ in range(300):
        faults, _ = check([Source(mutated(rng, rng.choice(texts)))])
        assert all(fault.line for fault in faults)
        query = mutated(rng, "exists(R, room, dirty(R) and next(loc) in [R, lab])")
        try:
            rooms.expression(query, is_formula=True)
        except SitcalcError as error:
            assert error.exit_status == 2, query
        rooms.rules([mutated(rng, "sniff(true)")])


def test_arguments_and_paths_need_not_be_utf8():
    code = """if True:
        import sys
        from sitcalc.engine.axioms import Axioms
        from sitcalc.engine.rules import Source
        sys.argv.append("th\\udce9.pl")
        axioms = Axioms([Source("define(k, 7).", sys.argv[-1])])
        print(axioms.expression("k", is_formula=False).value)
    """
    assert python(code).stdout == "7\n"


def test_an_interrupt_leaves_no_inference_limit_to_strike_a_later_request():
    axioms = loads("""
        spin :- repeat, call_with_inference_limit(true, 20 000, _), fail.
        work :- forall(between(1, 30 000, N), N > 0).""")
    for _ in range(20):
        with pytest.raises(LimitExceeded, match="timeout"), deadline(0.005):
            value(axioms, "spin")
        assert value(axioms, "work") == "true"


def test_a_body_may_catch_its_own_time_limit():
    axioms = loads("""
        brief :- call_with_time_limit(0.05, (repeat, fail)).
        define(k, X) :- catch(brief, time_limit_exceeded, X = 1).""")
    assert value(axioms, "k") == 1
    with pytest.raises(TheoryError, match="time_limit_exceeded"):
        value(axioms, "brief")


@pytest.mark.parametrize(
    ("body", "words"),
    [("abort", "^1: .*abort"), ("call(system:abort)", "abort"), ("throw(oops)", "oops")],
)
def test_what_a_body_throws_is_named(body, words):
    with pytest.raises(TheoryError, match=words):
        value(loads(f"define(k, 1) :- {body}."), "k")
    assert value(loads(LOOPING), "k") == 7


def test_an_error_at_start_up_is_raised():
    code = """import sys, types, sitcalc
sys.modules["pyswip"] = sys.modules["pyswip.core"] = types.SimpleNamespace(Prolog=None)
sitcalc.loads("")"""
    assert "SWI-Prolog could not be started" in python(code).stderr


@pytest.mark.parametrize("order", ["load(); use()", "use(); load()"])
def test_pyswip_can_be_used_beside_us(order):
    code = f"""import sys, sitcalc
def load(): print(sitcalc.loads("fluent(h). initially(h, 1).").bel("h = 1"))
def use():
    from pyswip import Prolog
    print(list(Prolog.query("X is 6 * 7")))
{order}; load(); use(); sys.exit(5)"""
    done = python(code)
    assert (done.returncode, set(done.stdout.splitlines())) == (5, {"1.0", "[{'X': 42}]"})


@pytest.mark.parametrize("name", ["C", "C.UTF-8"])
def test_loading_leaves_the_locale_as_it_was(name):
    code = """import locale, sitcalc
before = locale.setlocale(locale.LC_ALL)
sitcalc.loads("")
print(locale.setlocale(locale.LC_ALL) == before)"""
    assert python(code, LC_ALL=name).stdout == "True\n"


def test_a_body_that_prints_or_reads_spoils_no_answer_before_or_after_a_fork():
    code = """import os, sitcalc
text = "define(k, 7) :- format(user_output, 'noise~n', []), flush_output(user_output)."
print(sitcalc.loads(text).bel("k = 7"), flush=True)
if os.fork(): os.wait()
else: print(sitcalc.loads(text + " :- read(_).").bel("k = 7"), sitcalc.loads("").bel("1 > 2"))"""
    done = python(code)
    assert (done.stdout, "noise" in done.stderr) == ("1.0\n1.0 0.0\n", True)


def test_those_who_wait_behind_a_stuck_call_are_answered():
    code = """import sitcalc, threading
theory = sitcalc.loads("nap :- sleep(600).")
threading.Timer(0.1, lambda: print(theory.bel("1 < 2"))).start()
try: theory.bel("nap", timeout=0.2)
except sitcalc.LimitExceeded: pass"""
    assert python(code).stdout == "1.0\n"


def test_the_stack_is_one_that_windows_allows():
    assert 100 << 20 < embedded.STACK_BYTES < 0x10000000


def test_the_required_gmpy2_rounds_correctly():
    assert "gmpy2>=2.3" in (ROOT / "pyproject.toml").read_text()
    assert str(loads("fluent(x).").expression("x = 9 / 10", is_formula=True)) == "x = 0.9"
