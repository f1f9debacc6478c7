"""The compiled Prolog modules in the user's cache never change an answer."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from sitcalc.engine import compiled
from sitcalc.engine.installation import swipl

# The words of this fault come from a module that is loaded only then.
ASK = """
import sitcalc
print(sitcalc.loads("fluent(x). prior(x, bernoulli(0.25)).").bel("x"))
try:
    sitcalc.loads("prior(y, 1).")
except sitcalc.TheoryError as error:
    print(error.message)
"""
ANSWER = "0.25\nprior/2 is about `y`, which is not a fluent\n"


def printed(cache, root=ROOT):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "PYTHONPATH": str(root / "src")}
    done = subprocess.run(
        [sys.executable, "-c", ASK], env=environment, capture_output=True, text=True, timeout=60
    )
    return done.stdout + done.stderr


def test_the_file_is_made_once_and_made_again_if_it_is_damaged(tmp_path):
    assert printed(tmp_path) == ANSWER
    (file,) = (tmp_path / "sitcalc").iterdir()
    made = file.stat().st_mtime_ns
    assert printed(tmp_path) == ANSWER
    assert file.stat().st_mtime_ns == made
    file.write_bytes(file.read_bytes()[:5000])
    assert printed(tmp_path) == ANSWER


def test_a_changed_source_is_heeded(tmp_path):
    root, cache = tmp_path / "it's é", tmp_path / "link"
    shutil.copytree(ROOT / "prolog", root / "prolog")
    shutil.copytree(ROOT / "src", root / "src")
    (tmp_path / "deep" / "down").mkdir(parents=True)
    cache.symlink_to(tmp_path / "deep" / "down")
    assert printed(cache, root) == ANSWER
    with (root / "prolog" / "sitcalc" / "theory" / "memo.pl").open("a") as source:
        source.write(":- writeln(changed).\n")
    assert printed(cache, root).count("changed") == 1


def test_no_cache_is_needed(tmp_path):
    (tmp_path / "file").touch()
    assert printed(tmp_path / "file") == ANSWER


@pytest.mark.skipif(os.name != "posix", reason="files have no owner's number")
def test_the_cache_of_another_user_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    assert compiled.quick_load_file(swipl()) is None
    assert list(tmp_path.iterdir()) == []


def test_the_oldest_files_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (folder := tmp_path / "sitcalc").mkdir()
    for age in range(2 * compiled.MOST_FILES):
        (folder / f"{age}.qlf").touch()
        os.utime(folder / f"{age}.qlf", (1000 - age, 1000 - age))
    assert compiled.quick_load_file(swipl()).exists()
    assert len(list(folder.iterdir())) <= compiled.MOST_FILES
    assert (folder / "0.qlf").exists()
