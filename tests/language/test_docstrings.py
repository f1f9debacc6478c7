"""The examples in the docstrings about regression give what they show."""

import doctest

import pytest

from sitcalc.queries import derivation, regressed, regression


@pytest.mark.parametrize("module", [derivation, regressed, regression])
def test_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > 0
    assert failed == 0
