"""Fits a sonar's bias and noise to a log, by making the log's evidence as large as it can be.

The true distance is never recorded. The robot drives into the wall once, which is what tells the
bias apart from where it started.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import sitcalc

TRUE_BIAS, TRUE_NOISE = 0.4, 0.7


def record(seed):
    random = np.random.default_rng(seed)
    distance, log = 7.0, []
    for move in [1, 2, -1, 10, -3, -2, 1, -2]:
        distance = max(0, distance - move)
        readings = random.normal(distance + TRUE_BIAS, TRUE_NOISE, size=10)
        log += [("fwd", move), *(("sonar", round(z, 2)) for z in readings)]
    return log


robot = sitcalc.load(Path(__file__).with_suffix(".pl"))
log = record(seed=1)


def surprise(guess):
    return -robot.bind(bias=guess[0], noise=guess[1]).log_evidence(log)


fit = minimize(surprise, x0=[0, 1], bounds=[(None, None), (0.05, None)], method="Nelder-Mead")
bias, noise = fit.x
print(f"bias  {bias:.2f} (truly {TRUE_BIAS})")
print(f"noise {noise:.2f} (truly {TRUE_NOISE})")
print(robot.bind(bias=bias, noise=noise).posterior("after(0, h)", log))
