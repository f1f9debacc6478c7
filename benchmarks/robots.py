"""Tracking and smoothing, against filters written with filterpy.

The rows for real logs need SITCALC_DATA to name a folder whose logs/ holds their theories,
drive.csv, Barfoot's dataset2.mat, and a logs.py that reads the two and has their filterpy filters.
"""

import os
import runpy
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from gaussian import journey, kalman
from timing import THEORIES, Row, race, timed

import sitcalc

PEER = "filterpy"
POSE = ["x", "y", "th"]


def rows():
    yield from cart_rows()
    if "SITCALC_DATA" in os.environ:
        yield from log_rows(Path(os.environ["SITCALC_DATA"]) / "logs")


def live(theory, names, steps, **options):
    """The means after each step, of a tracker that is also asked for the covariance."""
    tracker, means = theory.track(**options), []
    for step in steps:
        for action in step:
            tracker.do(action)
        found = tracker.posterior(names)
        means.append((found.mean, found.covariance)[0])
    return np.array(means)


def cart_rows():
    cart, push = sitcalc.load(THEORIES / "cart.pl"), 0.3 * np.array([0.5, 1])

    def peer():
        return kalman([0, 1], [100, 4], np.array([[1.0, 1], [0, 1]]), np.outer(push, push))

    def filtered(history):
        own = peer()
        for _, fix in history[1::2]:
            own.predict()
            own.update(fix)
        return own.x[0, 0]

    def smoothed(history):
        own = peer()
        means, covariances, *_ = own.batch_filter([fix for _, fix in history[1::2]])
        return own.rts_smoother(means, covariances)[0][:, 0].mean()

    def draw(seed):
        return journey(seed)[0]

    def tracked(history):
        return live(cart, ["x", "v"], zip(history[::2], history[1::2], strict=True))[-1, 0]

    workload = "cart.pl, live: 10,000 actions, with the mean and covariance at each fix"
    yield race(workload, PEER, draw, tracked, filtered, goal=1, within=1e-6)
    yield race(
        "cart.pl, smoothed trajectory of 10,000 actions",
        "filterpy's filter and smoother",
        draw,
        lambda history: cart.trajectory(["x", "v"], history).mean[2::2, 0].mean(),
        smoothed,
        goal=10,
        within=1e-6,
    )


def log_rows(folder):
    logs = runpy.run_path(str(folder / "logs.py"))
    log, noise = logs["woods"](folder / "dataset2.mat"), logs["TUNED"]
    history = [action for step in log.steps for action in step]
    ends = np.cumsum(list(map(len, log.steps)))
    woods = sitcalc.load(folder / "woods.pl").bind(**log.start, **noise)
    theirs, means = typical(partial(logs["woods_ekf"], log, noise))

    def woods_row(workload, work, speed, slack):
        ours, found = typical(work)
        error, peer_error = log.rmse(found), log.rmse(means)
        assert error <= (1 + slack) * peer_error, (workload, error, peer_error)
        workload = f"woods log, {workload} (RMSE {error:.4f} m against {peer_error:.4f})"
        return Row(workload, PEER, ours, theirs, f"{speed:g}x", theirs >= speed * ours)

    def path():
        return woods.trajectory(POSE, history, smooth=False, method="linearized").mean[ends]

    yield woods_row("filtered trajectory, linearized", path, 10, 0.05)
    tracked = partial(live, woods, POSE, log.steps)
    yield woods_row("live, linearized", partial(tracked, method="linearized"), 2, 0.05)
    yield woods_row("live, by default", tracked, 0.1, 0.1)
    ours, belief = timed(woods.bel, f"x > {means[-1, 0] + 0.01:.3f}", history)
    workload = f"woods log, belief at its end, by default (error {belief.error:.1g})"
    yield Row(workload, PEER, ours, theirs, "0.2x", belief.error <= 0.01 and ours <= 5 * theirs)

    steps, names = logs["drive"](folder / "drive.csv"), ["x", "y", "psi", "bias"]
    drive = sitcalc.load(folder / "drive.pl").bind(psi0=2.2)
    theirs, means = typical(partial(logs["drive_ekf"], steps, 2.2))
    for method, speed in (("linearized", 1), (None, 0.1)):
        ours, found = typical(partial(live, drive, names, steps, method=method))
        assert abs(found - means).max() < 0.5
        workload = f"drive log, live, {method or 'by default'}"
        yield Row(workload, PEER, ours, theirs, f"{speed:g}x", theirs >= speed * ours)


def typical(work):
    times, answers = zip(*(timed(work) for _ in range(3)), strict=True)
    return median(times), answers[-1]
