"""The examples in the docstrings on systems and policies give what they show."""

import doctest
import shutil
from importlib import import_module

import pytest
from support import ROOT

MODULES = [
    "systems.automaton",
    "systems.comparison",
    "systems.deterministic",
    "systems.mealy",
    "systems.psr",
    "systems.stochastic",
    "systems.system",
    "formats",
    "convert.dual",
    "policies.policy",
]


@pytest.mark.parametrize("name", MODULES)
def test_examples(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(f"sitcalc.{name}"))
    assert (failed, attempted > 0) == (0, True)
