"""What `check` finds in a theory, and that it leaves sound ones alone."""

import pytest
from support import THEORIES

from sitcalc import TheoryError
from sitcalc.axioms import Axioms, check
from sitcalc.rules import Source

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
    "close(X) :- X < 3. poss(sweep, close(h)).",
]


@pytest.mark.parametrize("clauses", SOUND)
def test_no_false_alarm(clauses):
    assert findings(clauses) == ([], [])


@pytest.mark.parametrize("path", sorted(THEORIES.glob("*.pl")), ids=lambda path: path.stem)
def test_the_theories_with_known_answers_are_clean(path):
    assert check([Source(path.read_text())]) == ([], [])
