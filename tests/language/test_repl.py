"""library(sitcalc), as a user of plain swipl meets it."""

import doctest
import re
import shutil
import signal
import subprocess
import sys

import pytest
from support import ROOT, THEORIES, cases

from sitcalc.engine.installation import swipl


def session(queries, *arguments, command=(sys.executable, "-m", "sitcalc", "repl")):
    return subprocess.run(
        [*command, *arguments],
        input="\n".join(queries),
        capture_output=True,
        text=True,
        cwd=ROOT,
        timeout=120,
    )


def answers(done):
    return [line for line in done.stdout.splitlines() if line]


def test_the_papers_cases_hold():
    known = [case for case in cases("paper") if "belief" in case]
    queries = [
        f"load_theory('{THEORIES / case['theory']}'), "
        f"bel(({case['formula']}), [{', '.join(case['history'])}], B)."
        for case in known
    ]
    found = [float(line[4:-1]) for line in answers(session(queries))]
    assert found == [pytest.approx(case["belief"], abs=case["tolerance"]) for case in known]


def test_each_predicate_gives_a_prolog_term():
    done = session(
        [
            "set_prolog_flag(toplevel_print_anon, false).",
            "regress(h <= 5, do(fwd(-2), s0), R).",
            "exact(h =< 5, [sonar(5)], _V), numerator(_V) / denominator(_V) =:= 2 / 3.",
            "posterior(-h, [sonar(5)], _S), memberchk(mean(_M), _S), abs(_M + 5) < 1e-9.",
            'bel("h != 3", [fwd(1r2), fwd(0.5)], _B), abs(_B - 0.9) < 1e-9.',
            "log_evidence([sonar(5)], _L), abs(_L - log(0.1)) < 1e-9.",
            "findall(_A, plan(fwd(1) : fwd(2), _A), Plans).",
            "chance(h = 0, fwd(4), _P), abs(_P - 0.3) < 1e-9.",
            f"load_theory('{THEORIES / 'unsure.pl'}'), bounds(h = 6, [], _L, _H),"
            " abs(_L - 0.1) + abs(_H - 0.5) < 1e-9.",
            f"load_theory('{THEORIES / 'wall.pl'}'), exact(h =< 5, [fwd(-2), sonar(8)], _V),"
            " abs(_V - 0.04514506678360421) < 1e-9.",
        ],
        str(THEORIES / "wall_discrete.pl"),
    )
    yes = ["true."]
    expected = [*yes, "R = (h=<3).", *yes * 4, "Plans = [[fwd(1), fwd(2)]].", *yes * 3]
    assert (answers(done), done.stderr.strip()) == (expected, "")


def test_an_error_is_one_line_and_the_session_goes_on():
    queries = ["bel(hh > 1, [], _).", "bel(h > 1, [sonar(99)], _).", "bel(h > 1, [], B)."]
    done = session(queries, str(THEORIES / "wall_discrete.pl"))
    first, second = done.stderr.strip().splitlines()
    assert first.endswith("Did you mean `h`?")
    assert "belief is undefined" in second
    assert answers(done) == ["B = 1.0."]


def test_a_slip_at_the_toplevel_costs_nothing():
    slips = [
        "load_theory(nope).",
        "load_theory(_).",
        "F = (not F), bel(F, _).",
        "bel(h > -2**2, _).",
    ]
    queries = ["bel('h < 3', B).", 'bel(h < 3, ["fwd(1)", fwd(1)], B).', 'bel("h > -2**2", B).']
    done = session(slips + queries, str(THEORIES / "wall_discrete.pl"))
    errors = done.stderr.strip().splitlines()
    for error, words in zip(errors, ["no such file", "a file", "cyclic", "-(2**2)"], strict=True):
        assert words in error
    assert [float(line[4:-1]) for line in answers(done)] == pytest.approx([0.1, 0.3, 1])


def test_a_faulty_theory_ends_the_command(tmp_path):
    (tmp_path / "bad.pl").write_text("fluent(h).\nprior(hh, 1).")
    done = session([], str(tmp_path / "bad.pl"))
    assert (done.returncode, "bad.pl:2: " in done.stderr) == (2, True)


def test_plain_swipl_finds_the_pack_and_make_picks_up_an_edit(tmp_path):
    path = tmp_path / "one.pl"
    path.write_text("fluent(h). initially(h, 1).")
    queries = [
        f"pack_attach('{ROOT}', []), setenv('SITCALC_PYTHON', '{sys.executable}').",
        "use_module(library(sitcalc)).",
        f"load_theory('{path}'), bel(h = 1, B).",
        f"tell('{path}'), write('fluent(h). initially(h, table).'), told, make.",
        "bel(h = (table) and true, B).",
    ]
    done = session(queries, command=(swipl(), "-q", "-f", "none"))
    assert answers(done) == ["true.", "true.", "B = 1.0.", "true.", "B = 1.0."]


def test_ctrl_c_stops_a_query_and_the_next_one_is_right(tmp_path):
    path = tmp_path / "loop.pl"
    path.write_text("stuck :- writeln(started), flush_output, repeat, fail.")
    command = [sys.executable, "-m", "sitcalc", "repl", str(path)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        print("bel(stuck, B).", file=process.stdin, flush=True)
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal.SIGINT)
        assert "B = 1.0." in process.communicate("bel(1 < 2, B).\n", timeout=60)[0]


def rounded(text):
    return re.sub(r"\d\.\d{12,}", lambda number: repr(round(float(number[0]), 10)), text)


def test_each_predicate_has_an_example_that_holds():
    source = (ROOT / "prolog" / "sitcalc.pl").read_text()
    examples = re.findall(r"^%? +\?- ((?:.*,\n)?.*)\n((?:%? {4,}\S.*\n)+)", source, re.MULTILINE)
    for name in set(re.findall(r"^[ \[]+(\w+)/\d", source, re.MULTILINE)):
        assert any(f"{name}(" in query for query, _ in examples), name
    done = session([f"{query.replace('%', '')}\nwriteln('====')." for query, _ in examples])
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for (query, shown), printed in zip(examples, done.stdout.split("====\ntrue."), strict=False):
        expected = rounded(re.sub(r"(?m)^%? +", "", shown))
        assert doctest.OutputChecker().check_output(expected, rounded(printed), options), query
    assert (done.stdout.count("===="), done.stderr.strip()) == (len(examples), "")


def test_a_slip_is_named():
    slips = {
        "bel(h < 5, [sonar(5)]).": "Write bel(Formula, History, B)",
        "bel(h < 5, [], [seed(1)]).": "Write bel(Formula, History, B, Options)",
        "chance(h < 5, sonar(5), []).": "variable for the answer is missing",
        "bel(H =< 5, [], B).": "the variable H has no value",
        "bel(h = 0, [slide(3, Y), slide(3, Y)], B).": "the variable Y occurs twice",
        "bel(h < 5, [], B, [sead(1)]).": "`sead` is not an option",
        "bel(h < 5, [], B, [seed(S)]).": "`seed` needs a value",
        "bel(h < 5, [], B, seed).": "options are a list",
    }
    done = session(slips, str(THEORIES / "slide.pl"))
    for error, words in zip(filter(None, done.stderr.splitlines()), slips.values(), strict=True):
        assert words in error
    assert answers(done) == []


def test_formulas_and_situations_may_be_written_as_in_the_papers(tmp_path):
    (tmp_path / "log.csv").write_text("cm;other\n100;1\n200,0;2\n")
    queries = [
        "bel(h < 5 & h > 3, B).",
        "bel(h = 0, do(fwd(-1), do([fwd(4), fwd(1)], s0)), B).",
        "bel(h = 0, do([fwd(-1), fwd(5)], do([], s0)), B).",
        "once((bel(exists(X, [2, 3], exists(_Y, [1], h = X + _Y)), _B), B = _B)).",
        f"read_log('{tmp_path}/log.csv', fwd(cm / 100), _H), bel(h = 0, _H, B).",
    ]
    quiet = "set_prolog_flag(toplevel_print_anon, false)."
    done = session([quiet, *queries], str(THEORIES / "wall_discrete.pl"))
    beliefs = [float(line[4:-1]) for line in answers(done)[1:]]
    assert beliefs == pytest.approx([0.1, 0, 0.3, 0.2, 0.2]), done.stderr


@pytest.mark.parametrize("is_plain", [True, False], ids=["library", "repl"])
def test_the_users_own_files_can_table(tmp_path, is_plain):
    (tmp_path / "own.pl").write_text(":- table path/1.\npath(X) :- path(X).\npath(1).\n")
    queries = [f"consult('{tmp_path}/own.pl').", "findall(_X, path(_X), [1])."]
    if is_plain:
        done = session(queries, command=(swipl(), "-q", "-f", "none", "prolog/sitcalc.pl"))
    else:
        done = session([*queries, "_ = (h = table and true)."])
    assert (set(answers(done)), done.stderr.strip()) == ({"true."}, "")


def test_a_child_that_was_killed_while_idle_is_replaced():
    kill = "sitcalc_child:child(_Pid, _, _), process_kill(_Pid, kill)"
    queries = [f"\\+ \\+ ({kill}, sleep({pause})), bel(h > 1, B)." for pause in (0, 0.2)]
    done = session(queries, str(THEORIES / "wall_discrete.pl"))
    assert (answers(done), done.stderr.strip()) == (["B = 1.0."] * 2, "")


def test_a_time_limit_around_a_query_is_the_users_to_catch(tmp_path):
    (tmp_path / "loop.pl").write_text("stuck :- repeat, fail.")
    queries = ["catch(call_with_time_limit(0.5, bel(stuck, _)), E, true).", "bel(1 < 2, B)."]
    done = session(queries, str(tmp_path / "loop.pl"))
    assert answers(done) == ["E = time_limit_exceeded.", "B = 1.0."]


def test_the_pack_installs(tmp_path, monkeypatch):
    source, packs = tmp_path / "sitcalc", tmp_path / "swi-prolog" / "pack"
    for folder in "prolog", "examples", "scripts":
        shutil.copytree(ROOT / folder, source / folder)
    for name in "pack.pl", "Makefile":
        shutil.copy(ROOT / name, source)
    packs.mkdir(parents=True)
    # Versions differ in the option that names the folder, so the default one is moved.
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("SITCALC_PYTHON", sys.executable)
    options = "[interactive(false), inquiry(false), global(false), link(false)]"
    queries = [
        f"pack_install('{source.as_uri()}', {options}).",
        "use_module(library(sitcalc)).",
        "load_theory('examples/wall.pl'), bel(h > 1, B).",
    ]
    done = session(queries, command=(swipl(), "-q", "-f", "none"))
    assert (answers(done), "ERROR" in done.stderr) == (["true.", "true.", "B = 1.0."], False)
    assert (packs / "sitcalc" / "pack.pl").exists()
