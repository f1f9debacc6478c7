"""Derivations, and terms in LaTeX and in sympy."""

import re
import shutil
import subprocess

import pytest
import sympy
from support import theory

import sitcalc
from sitcalc.terms.latex import formula_latex, text_latex

ODD = sitcalc.loads(r"""
    fluent('a_b$c'). prior('a_b$c', categorical([1::'<b>50% & #1</b>', 1::'it''s ~^"`--'])).
    action(say(_)). likelihood(say('}$$\\end{align*}'), if('a_b$c' = '<b>50% & #1</b>', 1, 1/3)).
""")
ODD_QUERY = "'a_b$c' = '<b>50% & #1</b>'", [r"say('}$$\\end{align*}')"]


def lines(derivation):
    return [line.strip() for line in str(derivation).splitlines() if line]


def test_the_paper_s_example_6_2_goes_back_through_the_axiom():
    assert lines(theory("wall_discrete").explain("h = 11", ["fwd(1)"]))[:8] == [
        "Bel(h = 11, S1)",
        "Back through action 1, fwd(1)",
        "ssa (wall_discrete.pl:6): h := max(0, h - 1)",
        "= Bel(h = 12, S0)",
        "Over the initial state",
        "prior (wall_discrete.pl:3): h ~ discrete_uniform(2, 11)",
        "= sum over h of pdf(discrete_uniform(2, 11), h) * [h = 12]",
        "= 0",
    ]


def test_a_reading_weighs_by_the_regressed_value_and_the_value_comes_last():
    derivation = theory("wall").explain("h =< 5", ["fwd(-2)", "sonar(8)"])
    text = str(derivation)
    assert repr(derivation) == text
    assert text.index("reading (wall.pl:9)") < text.index("ssa (wall.pl:6)")
    assert "integral over h of pdf(uniform(2, 12), h) * pdf(normal(max(0, h + 2), 2), 8)" in text
    assert "erf(" in text
    assert "= 0.0451450668" in lines(derivation)


def test_a_precondition_is_in_the_normaliser_too():
    found = lines(theory("guarded").explain("h = 0", ["fwd(5)"]))
    assert {"poss (guarded.pl:6): h >= 5", "norm has [h >= 5] as its last factor"} <= set(found)
    assert "= 1/7" in found


def test_a_hidden_value_has_one_name_throughout():
    text = str(theory("slide").explain("h = 0", ["sonar(4)", "slide(3, _)"]))
    assert "h := max(0, h - _Y2)" in text
    assert "_Y2 ~ normal(3, 0.5)" in text
    assert "integral over h, _Y2 of" in text


def test_an_action_without_effect_says_so():
    assert "nothing changes" in str(theory("wall").explain("h =< 5", ["grasp(obj5)"]))


def test_open_parameters_end_in_their_formula():
    model = theory("conjugate_open")
    assert f"= {model.exact('f =< b', ['sense(z)'])}" in lines(
        model.explain("f =< b", ["sense(z)"])
    )
    assert "normal(f + 0.5, sigma2)" in str(model.bind(mu2=0.5).explain("f =< b", ["sense(z)"]))


def test_a_theory_without_a_prior_ends_in_its_bounds():
    text = str(theory("unsure").explain("h =< 2", ["fwd(2)"]))
    assert "sum over h of p(h) * [h =< 4]" in text
    assert "between 0.5 and 0.9" in text


def test_an_undefined_belief_is_an_error():
    with pytest.raises(sitcalc.UndefinedBelief):
        theory("guarded").explain("h = 0", ["fwd(6)", "fwd(6)"])


@pytest.mark.parametrize(
    ("name", "formula", "actions"),
    [
        ("wall", "h < 3", ["fwd(0.3)", "sonar(3)", "fwd(-0.3)"]),
        ("corridor", "pos = 2", ["step(1, _)", "look(wall)", "step(2, _)"]),
        ("rooms", "all_clean", ["sweep", "go(_)", "sniff(false)"]),
    ],
)
def test_a_long_history_stays_short(name, formula, actions):
    found = lines(theory(name).explain(formula, actions * 40))
    assert "... and so on through 115 more actions ..." in found
    assert len(found) < 120
    assert max(map(len, found)) < 300


def test_users_text_is_escaped():
    assert text_latex("a_b$ {c}") == r"\text{a}\_\text{b}\$\text{ }\{\text{c}\}"
    body = ODD.explain(*ODD_QUERY)._repr_latex_()[2:-2]
    assert not re.search(r"(?<!\\)[$%#]|<b>", body)
    assert body.count(r"\end{align") == 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(tmp_path):
    derivations = [
        ODD.explain(*ODD_QUERY),
        theory("conjugate_open").explain("f =< b", ["sense(z)"]),
        theory("rooms").explain("dirty(loc)", ["sweep", "go(_)", "sniff(true)"] * 5),
        theory("wall_literal").explain("round(h) ** 2 // 3 in [1, 2] or h < 1.0e-9", ["sonar(5)"]),
    ]
    body = "\n".join(derivation.latex() for derivation in derivations)
    start = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{start}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (
            "(h + 1) * (h - (2 - h))",
            r"\left(h + 1\right) \cdot \left(h - \left(2 - h\right)\right)",
        ),
        ("(1 / h) ** h", r"{\left(\frac{1}{h}\right)}^{h}"),
        ("sqrt(abs(h))", r"\sqrt{\left| h \right|}"),
        ("(h < 1 or h > 5) and h < 9", r"\left(h < 1 \lor h > 5\right) \land h < 9"),
    ],
)
def test_latex_has_the_brackets_that_it_needs(expression, expected):
    assert formula_latex(theory("wall").regressor.term(expression, False)) == expected


def test_a_regression_in_sympy_means_the_same():
    formula = theory("wall").regress("h * h =< 9", ["fwd(4)"]).sympy()
    assert formula.free_symbols == {sympy.Symbol("h")}
    assert [bool(formula.subs("h", h)) for h in (0, 7, 8)] == [True, True, False]


def test_symbols_and_truth_values_go_to_sympy():
    formula = theory("rooms").regress("dirty(loc)", ["sweep"]).sympy()
    assert isinstance(formula, sympy.logic.boolalg.Boolean)
    formula = theory("lamps").regress("lit(2) = lit(3)", ["relay(1)"]).sympy()
    world = {sympy.Symbol(f"lit({k})"): on for k, on in [(1, True), (2, False), (3, True)]}
    assert formula.subs(world) is sympy.true


def test_a_formula_too_deep_for_sympy_is_refused():
    regression = theory("slide").regress("h < 1", ["slide(1, _)"] * 300)
    with pytest.raises(sitcalc.LimitExceeded, match="too large for sympy"):
        regression.sympy()
