"""Policies for the public POMDPs in $SITCALC_DATA/pomdp, against the bounds that SARSOP reached.

sarsop.json has its bounds and its time. If its `pomdpsol` is on the PATH, it is run again instead.
Where it took over a second, we must reach its gap in half its time; else a gap of 1e-3 within 1 s.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import Row, timed

import sitcalc

EXAMPLES = Path(__file__).parents[1] / "examples"


def sarsop(path):
    """Seconds, and the two bounds, from the last line of its table."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["pomdpsol", path, "--timeout", "10", "--output", f"{folder}/out.policy"]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, _, _, low, high, *_ = re.findall(r"^ *[\d.]+ +\d+ .*", printed, re.M)[-1].split()
    return float(seconds), float(low), float(high)


def against_sarsop(path, seconds, low, high):
    system, is_long = sitcalc.read_system(path), seconds > 1
    gap, allowed = (max(high - low, 1e-3), seconds / 2) if is_long else (1e-3, 1)
    ours, policy = timed(lambda: system.policy(gap=gap, seconds=10))
    printing = 5e-6 * max(abs(low), abs(high))
    if policy.low > high + printing or policy.high < low - printing:
        raise AssertionError(f"{path.name}: {policy}, but SARSOP has {low} to {high}")
    met = policy.high - policy.low <= gap and ours <= allowed
    workload = f"`policy` of {path.stem}, to a gap of {gap:.3g}"
    return Row(workload, "SARSOP", ours, seconds or None, "2x" if is_long else "under 1 s", met)


def rows():
    grid = sitcalc.load(EXAMPLES / "slippery.pl")
    grid.policy(goal="x = 1", horizon=1)  # for the imports
    seconds, policy = timed(lambda: grid.policy(goal="x = 5 and y = 5", horizon=10))
    met = seconds < 2 and policy.high - policy.low <= 1e-3
    yield Row("the best ten moves on `slippery.pl`", "", seconds, None, "under 2 s", met)
    if "SITCALC_DATA" in os.environ:
        folder = Path(os.environ["SITCALC_DATA"]) / "pomdp"
        for known in json.loads((folder / "sarsop.json").read_text()):
            path, recorded = folder / known["file"], (known["seconds"], known["low"], known["high"])
            yield against_sarsop(path, *(sarsop(path) if shutil.which("pomdpsol") else recorded))
