"""Programs against the recorded answers of Reiter's interpreter and IndiGolog's two."""

import json

import pytest
from golog.random_programs import FOLDER, differences

import sitcalc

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
