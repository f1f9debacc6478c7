"""The whole command, from the shell to the answer, against the start of Python with numpy."""

import subprocess
import sys
from pathlib import Path
from statistics import median

from timing import THEORIES, Row, timed


def output(command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def rows():
    sitcalc = Path(sys.executable).with_name("sitcalc")
    query = [sitcalc, "bel", THEORIES / "wall_discrete.pl", "h =< 5", "--after", "fwd(1), sonar(5)"]
    ours, theirs = [], []
    for _ in range(15):
        seconds, answer = timed(output, query)
        if abs(float(answer) - 2 / 3) > 1e-9:
            raise AssertionError(f"the command printed {answer}")
        ours.append(seconds)
        theirs.append(timed(output, [sys.executable, "-c", "import numpy"])[0])
    mine, peer = median(ours), median(theirs)
    name = "`sitcalc bel`, whole process"
    yield Row(name, "`import numpy`", mine, peer, "at most 3x its time", mine <= 3 * peer)
