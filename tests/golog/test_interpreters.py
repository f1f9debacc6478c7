"""Programs against the recorded answers of the interpreters of Golog, IndiGolog and sGolog."""

import json

import pytest
from golog.random_programs import FOLDER, differences

import sitcalc
from sitcalc.golog.survey import assumptions

ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("style", ["reiter", "plain", "current"])
def test_runs_and_plans_in_the_interpreter_s_order(style):
    theory = sitcalc.load(FOLDER / f"{style}.pl")
    rows = [row[1:] for row in ANSWERS if row[0] == style]
    assert len(rows) > 100
    assert [(row[0], *found) for row in rows for found in differences(theory, *row)] == []


@pytest.mark.parametrize("style", ["reiter", "plain", "current"])
def test_a_program_that_tests_a_belief_runs_the_same(style):
    theory = sitcalc.load(FOLDER / f"{style}.pl")
    rows = [row[1:] for row in ANSWERS if row[0] == style][:60]
    found = [(row[0], *d) for row in rows for d in differences(theory, *row, "bel(true) = 1")]
    assert found == []


def paths(policy, history=()):
    if (action := policy.action(history)) is None:
        return [f"[{','.join(history)}]"]
    return [
        path for step in assumptions(action) or [action] for path in paths(policy, (*history, step))
    ]


def test_a_policy_is_one_of_sgolog_s_conditional_plans():
    theory, rows = sitcalc.load(FOLDER / "sgolog.pl"), (FOLDER / "trees.json").read_text()
    assert rows.count("assm") > 100
    for program, plans in json.loads(rows):
        if plans:
            assert paths(theory.policy(program)) in plans, program
        else:
            with pytest.raises(sitcalc.QueryError, match="no policy"):
                theory.policy(program)
