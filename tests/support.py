"""What many tests share."""

import json
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import sitcalc

ROOT = Path(__file__).parents[1]
THEORIES = ROOT / "tests" / "theories"


@cache
def theory(name):
    """A theory of tests/theories, named with or without its suffix."""
    return sitcalc.load((THEORIES / name).with_suffix(".pl"))


def cases(*groups):
    """The known answers of these groups."""
    listed = json.loads((THEORIES / "beliefs.json").read_text())
    return [case for case in listed if case["group"] in groups]


@contextmanager
def only(*blocks):
    """Evaluate with these kinds of block alone, given as classes or by name."""
    names = [getattr(block, "__name__", block) for block in blocks]
    with patch("sitcalc.evaluate.sweep.LADDER", names):
        yield
