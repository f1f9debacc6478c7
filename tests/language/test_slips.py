"""What a newcomer is likely to write gets its meaning, or an answer that helps."""

import pytest
from support import theory

import sitcalc
from sitcalc.engine.axioms import check
from sitcalc.engine.rules import Source
from sitcalc.steps.domains import suggested


def test_an_ampersand_is_and():
    wall = theory("wall")
    assert wall.bel("h < 5 & h > 3") == pytest.approx(0.2)
    assert wall.bel("not h > 5 & h > 3 or h > 11") == pytest.approx(0.3)
    assert wall.bel("exists(X, X = h & X < 3)") == pytest.approx(0.1)
    assert sitcalc.loads("fluent(h). initially(h, 4). define(ok, h < 5 & h > 3).").bel("ok") == 1


def test_the_paper_s_situation_with_a_list_of_actions():
    assert theory("wall").bel("h =< 5", "do([fwd(4), fwd(-4)], s0)") == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("fluent(h). ssa(h, go(Z), h = h - Z).", "ssa(h, go(Z), h-Z)"),
        ("fluent(h). prior(h, uniform(0, 1)). ssa(h, go(Z), h = Z).", "ssa(h, go(Z), Z)"),
        ("fluent(at). initially(at, lab). ssa(at, go(R), at = R).", "ssa(at, go(R), R)"),
        ("fluent(p(a), [x, y]). ssa(p(I), go(R), p(I) = R).", "ssa(p(I), go(R), R)"),
    ],
)
def test_an_equation_in_place_of_a_new_value_is_a_fault_of_its_line(text, advice):
    (fault,), _ = check([Source("action(go(_)).\n" + text)])
    assert fault.line == 2
    assert advice in str(fault)


@pytest.mark.parametrize("text", ["fluent(open).", "fluent(open). weight(if(open, 1, 2))."])
def test_a_boolean_without_a_prior_is_told_of_bool(text):
    with pytest.raises(sitcalc.SitcalcError, match=r"fluent\(open, bool\)"):
        sitcalc.loads(text).bel("open")


def test_a_boolean_may_be_compared_with_itself():
    text = "fluent(on). initially(on, false). action(flip). ssa(on, flip, on = false)."
    assert sitcalc.loads(text).bel("on", ["flip"]) == 1


@pytest.mark.parametrize(
    ("formula", "domain"),
    [
        ("f", "bool"),
        ("not f or g > 1", "bool"),
        ("if(f, 1, 2) > g", "bool"),
        ("f = true", "bool"),
        ("f = lab", "[lab, ...]"),
        ("f > 1", "real"),
    ],
)
def test_the_suggested_domain_fits_the_use(formula, domain):
    term = sitcalc.loads("fluent(f). fluent(g). room(lab).").regress(formula).formula
    assert suggested("f", [term], are_formulas=True) == domain


@pytest.mark.parametrize(
    "opening", ["(define (domain hall)", "; A hall.\n\n( DEFINE\n(domain hall)"]
)
def test_pddl_is_refused_by_name(opening):
    with pytest.raises(sitcalc.TheoryError, match="this is PDDL") as error:
        sitcalc.loads(opening + " (:predicates (at ?x)) (:action go :effect (at ?x)))\n")
    assert "full stop" not in str(error.value)


def test_an_axiom_of_another_language_gets_one_warning():
    text = "fluent(on). action(flip).\ncauses(flip, on, true).\ncauses(flip, on, false).\n"
    faults, (warning,) = check([Source(text)])
    assert (faults, warning.line) == ([], 2)
    assert "causes/3 looks like an axiom, but nothing reads it" in str(warning)
    assert check([Source(text + "ssa(F, A, V) :- causes(A, F, V), !.")]) == ([], [])
