"""How much may be spent on samples.

Work is counted and not timed, so that a seed gives one answer on every machine. A unit is about one
operation on one float, and a billion of them take one or two seconds.
"""

from __future__ import annotations

from dataclasses import dataclass

# What things cost: a call of numpy however short its arrays, and one operation in Python.
CALL = 2_000
EXACT_VALUE = 1_500

# What is spent to reach the default aim, on one answer of a tracker, and at most for a tolerance.
USUAL_WORK = 1_500_000_000
LIVE_WORK = 100_000_000
MOST_WORK = 20_000_000_000

# The most samples in one population and held at once, and the most values in all of them together.
LARGEST_BATCH = 2**20
MOST_SAMPLES = 2**22
MOST_VALUES = 2**25


@dataclass
class Meter:
    spent: int = 0

    def charge(self, units: int) -> None:
        self.spent += units + CALL
