"""Replays a cart's log through pandas. An empty cell is a value that nobody saw."""

from pathlib import Path

import pandas as pd

import sitcalc

HERE = Path(__file__).parent

cart = sitcalc.load(HERE / "cart.pl")
log = pd.read_csv(HERE / "cart_log.csv")
history = log[["action", "value"]]

log["past 10"] = cart.trace("x > 10", history)[1:]
print(log.to_string(index=False, na_rep="", float_format="{:.3f}".format))
print(cart.posterior(["x", "v"], history))
