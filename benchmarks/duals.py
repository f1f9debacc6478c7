"""Duals of theories with astronomically many states, from loading the file to the last test."""

from pathlib import Path

from timing import Row, timed

import sitcalc

EXAMPLES = Path(__file__).parents[1] / "examples"


def dual_of(text, observed):
    return sitcalc.loads(text).dual(observe=[observed])


def rows():
    register, cube = ((EXAMPLES / name).read_text() for name in ("register.pl", "cube.pl"))
    for name, text, observed, states, goal in [
        ("a register of 64 bits", register, "bit(0)", 128, 1),
        ("Rubik's cube", cube, "sticker(1, 2, 1) = white", 24, 1),
        (
            "a register of 1,000 bits",
            register.replace("size(64)", "size(1000)"),
            "bit(0)",
            2000,
            10,
        ),
    ]:
        seconds, dual = timed(dual_of, text, observed)
        if len(dual.states) != states:
            raise AssertionError(f"{name}: {len(dual.states)} states, not {states}")
        yield Row(f"`dual` of {name}", "", seconds, None, f"under {goal} s", seconds < goal)
