"""Any file gives a system that works, or a SitcalcError."""

import os
import random
import re

import pytest
from systems.machines import EXAMPLES, example

import sitcalc

ROUNDS = int(os.environ.get("SITCALC_FUZZ", "50"))
MARKS = '* : ; , = -> -- { } [ ] " < > \\ / | # /* + . 0 1 -1 2 0.5 1e999 1e-999 ٣ ² é \0 \n'
WORDS = "uniform identity reset start include T: O: OO: R: states: subgraph node label null"
SETTINGS = 'complete=false kind=pomdp kind=popa kind=nfa action=a probability=0 shows="1"'
SCRAPS = [*f"{MARKS} {WORDS} {SETTINGS}".split(" "), "9" * 5000]


def mutated(text, rng):
    pieces = re.findall(r"\s+|[\w.]+|.", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        new = rng.choice(
            [[], [rng.choice(SCRAPS)], [f" {rng.choice(SCRAPS)} "], [rng.choice(pieces)]]
        )
        pieces[at : at + rng.choice([0, 1, 1, 1, 6])] = new
    return "".join(pieces)


@pytest.mark.parametrize("name", ["tiger.pomdp", "late_choice.pomdp", "login.dot", "partial.dot"])
@pytest.mark.parametrize("as_written", [None, ".dot", ".pomdp"])
def test_damaged_files(name, as_written, read, reread, tmp_path):
    path, rng, readable = EXAMPLES / name, random.Random(f"{name}{as_written}"), 0
    if as_written:
        path = tmp_path / f"seed{as_written}"
        example(name).write(path)
    for _ in range(ROUNDS):
        try:
            system = read(mutated(path.read_text(), rng), path.suffix)
            readable += 1
            copy = reread(system.minimize(), path.suffix)
            assert sitcalc.compare(system, copy) is None
        except sitcalc.SitcalcError as error:
            assert "copy." not in str(error)
    assert 0 < readable < ROUNDS
