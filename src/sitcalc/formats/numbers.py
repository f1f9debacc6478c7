"""Numbers in files, read and written without losing a digit."""

from __future__ import annotations

import re
from collections.abc import Collection
from decimal import Decimal
from fractions import Fraction
from math import lcm

NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
SPARE_DIGITS = 11


def decimals(distribution: Collection[Fraction]) -> list[str]:
    """Decimals in exactly these proportions, whose sum is within 1e-11 of 1.

    A reader that divides the row by its sum gets the same fractions back, thirds included.
    """
    whole = lcm(*(number.denominator for number in distribution))
    if pow(10, whole.bit_length(), whole) == 0:
        places = whole.bit_length()
    else:
        places = Decimal(whole).adjusted() + 1 + SPARE_DIGITS
    scale = 10**places // whole
    return [_point(n.numerator * (whole // n.denominator) * scale, places) for n in distribution]


def _point(digits: int, places: int) -> str:
    padded = str(Decimal(digits)).rjust(places + 1, "0")
    return f"{padded[:-places]}.{padded[-places:].rstrip('0') or '0'}"
