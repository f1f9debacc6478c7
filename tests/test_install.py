"""A built wheel, and a git URL, work in a fresh environment away from the checkout."""

import subprocess
import sys

import pytest
from support import ROOT, THEORIES

WALL = THEORIES / "wall_discrete.pl"


def run(*command, folder, **options):
    result = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False, timeout=900, **options
    )
    return result.returncode, result.stdout + result.stderr


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder


def install(fresh, source):
    pip = fresh / "bin" / "pip"
    run(pip, "uninstall", "--yes", "sitcalc", folder=fresh)
    status, output = run(pip, "install", "--quiet", "--no-compile", source, folder=fresh)
    assert status == 0, output


def answers(fresh):
    """What the installed command and its REPL print."""
    sitcalc = fresh / "bin" / "sitcalc"
    _, printed = run(sitcalc, "bel", WALL, "h =< 5", "--after", "sonar(5)", "--exact", folder=fresh)
    _, session = run(sitcalc, "repl", WALL, folder=fresh, input="bel(h =< 5, [sonar(5)], B).\n")
    return printed, "B = 0.66666666666" in session


def test_a_wheel(fresh):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, folder=fresh)
    install(fresh, next(fresh.glob("sitcalc-*.whl")))
    assert answers(fresh) == ("2/3\n", True)

    sitcalc = fresh / "bin" / "sitcalc"
    status, message = run(sitcalc, "bel", WALL, "true", folder=fresh, env={"PATH": str(fresh)})
    assert status == 2
    assert "install swi-prolog" in message


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url(fresh):
    install(fresh, f"git+{ROOT.as_uri()}")
    assert answers(fresh) == ("2/3\n", True)
