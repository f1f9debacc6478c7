"""Bounds as text. They are rounded outward, so that what is printed is still a bound."""

from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR, Context


def rounded_down(number: float, digits: int) -> str:
    """
    >>> rounded_down(11.9149996, 7), rounded_down(-0.121, 2), rounded_down(0.3, 2)
    ('11.91499', '-0.13', '0.3')
    """
    return _rounded(number, digits, ROUND_FLOOR)


def rounded_up(number: float, digits: int) -> str:
    """
    >>> rounded_up(1.01e-7, 2), rounded_up(float("inf"), 2), rounded_up(0.1, 2)
    ('1.1e-07', 'inf', '0.1')
    """
    return _rounded(number, digits, ROUND_CEILING)


def _rounded(number: float, digits: int, rounding: str) -> str:
    decimal = Context(digits, rounding).create_decimal(repr(float(number)))
    return f"{float(decimal) + 0:.{digits}g}"
