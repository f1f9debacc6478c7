"""The commands on systems take theories too."""

import json
import shutil

import pytest
from click.testing import CliRunner
from support import ROOT, THEORIES

import sitcalc
from sitcalc.cli import main

CORRIDOR = [THEORIES / "corridor.pl", "--actions", "step(1, _)", "--actions", "look(_)"]


def answer(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"])
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def test_the_dual_of_a_theory_is_by_regression(tmp_path):
    picture = tmp_path / "dual.dot"
    found = answer("dual", THEORIES / "register.pl", "--observe", "bit(0)", "-o", picture)
    assert (len(found["states"]), found["tests"]["bit(1)"]) == (128, "left, bit(0)?")
    assert picture.read_text().count("->") == 3 * 128


def test_a_theory_without_domains_gets_the_dual_of_its_reachable_worlds():
    found = answer("dual", THEORIES / "guarded.pl", "--actions", "fwd(5)", "--observe", "h = 0")
    assert len(found["states"]) == 8 and "tests" not in found


def test_minimize_and_psr_take_a_theory():
    assert len(answer("minimize", *CORRIDOR)["classes"]) == 10
    assert answer("psr", THEORIES / "coin.pl")["rank"] == 2


def test_a_theory_behaves_like_the_pomdp_written_from_it(tmp_path):
    answer("convert", *CORRIDOR, "-o", tmp_path / "corridor.pomdp")
    assert answer("compare", tmp_path / "corridor.pomdp", *CORRIDOR)["equivalent"]


@pytest.mark.parametrize("suffix", [".dot", ".pomdp"])
def test_an_automaton_with_an_uncertain_start_reads_back(tmp_path, suffix):
    path = tmp_path / f"guarded{suffix}"
    answer(
        "convert", THEORIES / "guarded.pl", "--actions", "fwd(5)", "--observe", "h = 0", "-o", path
    )
    experiment = [("fwd(5)", "impossible")]
    assert sitcalc.read_system(path).probability(experiment) == pytest.approx(0.3)


def test_a_pomdp_becomes_a_theory_and_files_need_no_suffix(tmp_path):
    shutil.copy(ROOT / "examples" / "systems" / "tiger.pomdp", tmp_path / "model")
    answer("convert", tmp_path / "model", "-o", tmp_path / "tiger.pl")
    (tmp_path / "tiger.pl").rename(tmp_path / "theory")
    heard = "listen(_, 'hear-left'), listen(_, 'hear-left')"
    found = answer("bel", tmp_path / "theory", "state = left", "--after", heard)
    assert found["belief"] == pytest.approx(0.85**2 / (0.85**2 + 0.15**2))
    assert answer("psr", tmp_path / "theory")["rank"] == 2
