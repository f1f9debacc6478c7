"""Examples 6 and 9 of Belle and Levesque: a robot at distance h from a wall, with a sonar."""

from pathlib import Path

import sitcalc

HERE = Path(__file__).parent

EXAMPLES = {
    "wall_discrete.pl": [
        ("6.1", "h = 10 or h = 11", ""),
        ("6.1", "h =< 9", ""),
        ("6.2", "h = 11", "fwd(1)"),
        ("6.3", "h =< 5", "sonar(5)"),
    ],
    "wall.pl": [
        ("9.1", "h = 3 or h = 4", ""),
        ("9.1", "4 =< h =< 6", ""),
        ("9.2", "h >= 11", "fwd(1)"),
        ("9.3", "h = 0", "fwd(4)"),
        ("9.4", "h = 4", "fwd(4), fwd(-4)"),
        ("9.5", "h = 4", "fwd(-4), fwd(4)"),
        ("9.6", "4 =< h =< 6", "sonar(5)"),
        ("9.7", "4 =< h =< 6", "sonar(5), sonar(5)"),
    ],
}

for file, queries in EXAMPLES.items():
    theory = sitcalc.load(HERE / file)
    print(f"\n{file:23}{'after':21}{'belief':9}about the start")
    for number, formula, history in queries:
        belief, regressed = theory.bel(formula, history), theory.regress(formula, history)
        print(f"{number:5}{formula:18}{history:21}{belief:<9.4g}{regressed}")
