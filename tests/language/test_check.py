"""What `check` finds in a theory, and that it leaves sound ones alone."""

import itertools
from contextlib import nullcontext

import pytest
from support import THEORIES

from sitcalc import TheoryError, loads
from sitcalc.engine.axioms import Axioms, check
from sitcalc.engine.rules import Source

BASE = """\
fluent(h). prior(h, uniform(2, 12)). fluent(x). fluent(y).
fluent(loc). prior(loc, categorical([1::hall, 1::lab])).
action(fwd(_)). action(sweep). action(pour(_)). room(hall). room(lab).
noise(pour(How), How, categorical([1::spill, 3::fine])).
"""


def findings(clauses):
    return check([Source(BASE + clauses, "robot.pl")])


FAULTS = [
    ("ssa(h, fwd(Z) h - Z).", "syntax error"),
    ("ssa(h, sweep, 1)", "full stop"),
    ("initially(x, 1).initially(y, 1).", "followed by a space"),
    ("poss(sweep, h != 3).", r"write: poss(sweep, h \= 3)."),
    ("poss(sweep, h<-1).", "h< -1"),
    ("initially(x, .5).", "initially(x, 0.5)"),
    ("prior(x, categorical([0.1::-1])).", "0.1:: -1"),
    ("ssa(hh, sweep, 0).", "changes `hh`, which is not a fluent. Did you mean `h`?"),
    ("ssa(h, fwdd(Z), Z).", "Did you mean `fwd`?"),
    ("ssa(h, fwd(Z, _), Z).", "`fwd` takes 1 argument"),
    ("ssa(h, sweep).", "Did you mean ssa/3?"),
    ("intially(x, 1).", "Did you mean initially/2?"),
    ("rewrad(sweep, -8).", "Did you mean reward/2?"),
    ("rewards(fwd(_), 1).", "Did you mean reward/2?"),
    ("reward(sweep, hall, 1).", "Did you mean reward/2?"),
    ("reward(swep, 1).", "Did you mean `sweep`?"),
    ("reward(fwd, 1).", "`fwd` takes 1 argument"),
    ("reward(sweep, 1). reward(dance, 1).", "`dance` is not an action"),
    ("reward(sweep, maxx(h, 1)).", "Did you mean `max`?"),
    ("porc(tidy, [sweep, sweep]).", "Did you mean proc/2?"),
    ("prior(x, gaussian(0, 1)).", "gaussian/2 is not a known distribution"),
    ("prior(x, normal(0)).", "`normal` takes 2 arguments, not 1"),
    ("ssa(h, fwd(Z), maxx(0, h - Z)).", "Did you mean `max`?"),
    ("ssa(h, sweep, gauss(0, 1)).", "gauss/2 is not a known"),
    ("ssa(h, sweep, h + normal(0, 1)).", "stands where a value is needed"),
    ("ssa(h, sweep, kitchen + 1).", "the symbol `kitchen` is used as a number"),
    ("weight(loc + 1).", "its values are symbols"),
    ("weight(h > 1).", "write `if(h>1, 1, 0)`"),
    ("poss(sweep, h + 1).", "neither true nor false"),
    ("ssa(h, fwd(Z), Y + Z).", "the variable Y has no value"),
    ("ssa(h, sweep, after(0, h)).", "only be used in a query"),
    ("ssa(x, sweep, true) :- loc = lab.", "tests the fluent `loc`"),
    ("ssa(x, sweep, true) :- h > 3.", "`if("),
    ("ssa(x, sweep, true) :- room(loc).", "tests the fluent `loc`"),
    ("ssa(x, pour(How), true) :- How = spill.", "tests a hidden argument"),
    ("initially(x, 1) :- rooom(lab).", "Did you mean `room`?"),
    ("prior(x, normal(y, 1)). prior(y, normal(x, 1)).", "x needs y needs x"),
    ("initially(h, 3).", "line 1 and line 5"),
    ("ssa(h, fwd(Z), Z). ssa(h, fwd(_), 0).", "two different answers"),
    ("ssa(loc, sweep, R) :- room(R).", "two different answers"),
    ("define(k, 1). define(k, 2).", "two different answers"),
    ("define(h, 1).", "both a fluent and a define"),
    ("fluent(z, rooms).", "Did you mean `room`?"),
    ("fluent(z, between(3, 1)).", "the lower one first"),
    ("reading(fwd(_), 3, normal(h, 1)).", "must be a variable"),
    ("parameter(p, negative).", "`positive`"),
    ("constraint(bel(h > 3) > 0.5).", "can only be compared"),
    ("weight(1) :- between(1, inf, _).", "without end"),
    ("fluent([u, v]).", "a clause of its own"),
    ("action([u, v]).", "a clause of its own"),
    ("action(_).", "name of an action"),
    ("fluent(n = 2).", "cannot be the name"),
    ("fluent(true).", "cannot be the name"),
    ("fluent(z, bool). fluent(z, real).", "two different Domains"),
    ("fluent(z, [a, b]). initially(z, c).", "`c` puts `z` outside its Domain `[a, b]`"),
    ("fluent(z, real). initially(z, hall).", "outside its Domain"),
    ("fluent(z, integer). prior(z, normal(0, 1)).", "outside its Domain"),
    ("fluent(z, bool). prior(z, discrete_uniform(0, 1)).", "outside its Domain"),
    ("parameter(n). fluent(z, between(1, n)).", "write `integer`"),
    ("prior(x, uniform(0, inf)).", "only as a bound of `truncated`"),
    ("prior(x, gaussian(0, 2)).", "Did you mean `normal`?"),
    ("poss(sweep, S) :- h(S) > 1.", "is given a situation"),
    ("reading(pour(Z), Z, categorical([1::spill, 3::fine])).", "both a `noise` and a `reading`"),
    ("ssa(h, sweep, h - 1). ssa(h, sweep, 1 - h).", "two different answers"),
    ("define(near, h < 3). ssa(x, sweep, 1) :- near.", "`if("),
    ("define(goal, 3). ssa(x, fwd(Z), 1) :- Z = goal.", "does not see the `define`"),
    ("parameter(n). initially(x, 1) :- n = 3.", "tests the parameter `n`"),
    ("ssa(x, fwd(Z), 1) :- Y = loc, Y == Z.", "tests the fluent `loc`"),
    ("ssa(x, fwd(Z), 1) :- Z <= 3.", "Write `=<`"),
    ("ssa(x, fwd(Z), 1) :- 1 < Z < 3.", "no chains"),
    ("ssa(x, fwd(Z), 1) :- Z in [1, 2].", "member/2"),
    ("ssa(x, fwd(Z), exists(Z, bool, Z)).", "which the head does not use"),
    (":- halt.", "may not call halt"),
    (":- fail.", "failed"),
]


@pytest.mark.parametrize(("clause", "words"), FAULTS)
def test_a_fault_is_reported_at_its_line(clause, words):
    (fault,), _ = findings(clause)
    assert (fault.path, fault.line) == ("robot.pl", 5)
    assert words in fault.message


def test_all_faults_come_at_once_and_loading_refuses_them():
    clauses = "ssa(hh, sweep, 0).\nssa(h, fwd(Z) h).\nprior(x, gaussian(0, 1)).\n"
    assert [fault.line for fault in findings(clauses)[0]] == [5, 6, 7]
    with pytest.raises(
        TheoryError, match=r"(?s)robot.pl:5: .*robot.pl:6: .*robot.pl:7: "
    ) as caught:
        Axioms([Source(BASE + clauses, "robot.pl")])
    assert caught.value.line == 5


def test_axioms_that_disagree_across_files_name_both():
    sources = [Source(BASE, "robot.pl"), Source("initially(h, 3).", "extra.pl")]
    (fault,), _ = check(sources)
    assert "line 1 of robot.pl and line 1 of extra.pl" in fault.message


@pytest.mark.parametrize(
    ("clause", "words"),
    [
        ("poss(pour(fine), h > 1).", "makes the other outcomes impossible"),
        ("ssa(x, pour(spil), true).", "Did you mean `spill`?"),
        ("fluent(dirty(R)) :- room(R). dirty(lab).", "use `initially`"),
        ("fluent(z, [a, b]). initially(z, a). ssa(z, sweep, bb).", "outside its Domain"),
        ("fluent(z, room). poss(sweep, z = hal).", "Did you mean `hall`?"),
        ("ssa(x, sweep, if(h > 3, normal(0, -1), 0)).", "not negative"),
        ("ssa(x, fwd(A - B), A * B).", "never matches numbers"),
        ("reward(gold, 10).", "`gold` is not an action"),
    ],
)
def test_a_likely_slip_is_a_warning(clause, words):
    faults, (warning,) = findings(clause)
    assert faults == []
    assert words in warning.message


SOUND = [
    "poss(pour(fine), h > 1). poss(pour(spill), true).",
    "ssa(h, fwd(Z), 0) :- Z > 5, !. ssa(h, fwd(Z), h - Z).",
    "ssa(h, fwd(Z), E) :- E = h - Z.",
    "ssa(h, sweep, 0). ssa(h, sweep, 0.0).",
    "ssa(F, sweep, 0) :- member(F, [x, y]).",
    "ssa(F, sweep, 0) :- fluent(F), F \\= loc.",
    "fluent(F) :- member(F, [u, v]). initially(u, v + 1). initially(v, 0).",
    "nat(0). nat(N) :- nat(M), N is M + 1. fluent(f(N)) :- nat(N). action(set(N)) :- nat(N).",
    "fluent(at). prior(at, cell(0, 0)). action(to(_, _)). ssa(at, to(X, Y), cell(X, Y)).",
    "define(rooms, [hall, lab]). weight(sum(R, rooms, if(loc = R, 2, 1))).",
    "define(odds, [1::a, 2::b]). prior(x, categorical(odds)).",
    "define(blur(X), normal(X, 1)). prior(x, truncated(blur(h), 0, inf)).",
    "define(fact(0), 1). define(fact(N), N * fact(N - 1)). initially(x, fact(5)).",
    "ssa(x, sweep, if(x = none, 0, x + 1)). initially(x, none).",
    "weight(box, 5). heavy(B) :- weight(B, W), W > 3.",
    "action(turn(pi / 2)). ssa(x, turn(pi / 2), 1).",
    "initially(x, table). poss(sweep, x = table and h > 1). :- table p/1. p(1).",
    ":- dynamic seen/1. :- forall(room(R), assertz(fluent(in(R, 1)))). initially(in(lab, 1), 0).",
    "ssa(h, sweep, normal(h + 1, 2 * x)). ssa(h, sweep, normal(1 + h, x + x)).",
    "fluent(z, bool). fluent(z, [true, false]). fluent(z).",
    "fluent(z, between(1, 3)). prior(z, poisson(2)). weight(if(z in [1, 2], 1, 0)).",
    "fluent(z, [a]). prior(z, categorical([1::a, 0::b])).",
    "fluent(z, integer). prior(z, normal(3, 0)).",
    "fluent(z, [a, b]). ssa(z, sweep, c). poss(fwd(_), z = c).",
    "define(lab, 10). ssa(x, fwd(R), lab) :- R = lab.",
    "define(pi, 3). ssa(x, fwd(Z), Y) :- Y is Z * pi.",
    "ssa(x, A, exists(Z, A = fwd(Z) and Z > 2) or x).",
    "reward(_, -1). reward(fwd(Z), Z * h). reward(pour(spill), -5). proc(tidy, sweep).",
    "reward(gold, high). ssa(x, fwd(Z), R) :- reward(Z, R).",
    "close(X) :- X < 3. poss(sweep, close(h)).",
]


@pytest.mark.parametrize("clauses", SOUND)
def test_no_false_alarm(clauses):
    assert findings(clauses) == ([], [])


DISTS = "uniform normal laplace exponential gamma beta discrete_uniform binomial poisson bernoulli"


@pytest.mark.parametrize("name", DISTS.split())
def test_check_and_a_query_agree_on_the_parameters_of_a_dist(name):
    count = 1 if name in ("bernoulli", "exponential", "poisson") else 2
    for parameters in itertools.product(["-1", "0", "0.5", "2"], repeat=count):
        text = f"fluent(x). prior(x, {name}({', '.join(parameters)}))."
        faults, _ = check([Source(text)])
        with pytest.raises(TheoryError, match="needs") if faults else nullcontext():
            loads(text).bel("x = 0")


def test_a_predicate_of_a_module_is_told_from_a_slip(tmp_path):
    (tmp_path / "gates.pl").write_text(":- module(gates, [gate/1]). gate(X) :- X < 3.")
    (fault,), _ = findings(f":- use_module('{tmp_path}/gates'). poss(sweep, gate(h)).")
    assert "`:- include(File)`" in fault.message and "Did you mean" not in fault.message
    assert findings(f":- include('{tmp_path}/gates'). poss(sweep, gate(h)).") == ([], [])


@pytest.mark.parametrize("path", sorted(THEORIES.glob("*.pl")), ids=lambda path: path.stem)
def test_the_theories_with_known_answers_are_clean(path):
    assert check([Source(path.read_text())]) == ([], [])


@pytest.mark.parametrize("row", ["categorical([a::x])", "categorical([])", "normal(0)", "1 + x(2)"])
def test_loading_finds_a_fault_in_any_row_of_a_long_table(row):
    rows = [f"define(t({n}), categorical([0.25::a, 0.75::b]))." for n in range(3000)]
    rows[2500] = f"define(t(2500), {row})."
    with pytest.raises(TheoryError) as error:
        loads("\n".join(rows))
    assert error.value.line == 2501
