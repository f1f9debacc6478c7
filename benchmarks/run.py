"""Prints the table of benchmarks. Name modules of this folder to run only those."""

import sys
from importlib import import_module

from timing import Row, duration

MODULES = [
    "table",
    "piecewise",
    "gaussian",
    "panels",
    "particles",
    "process",
    "golog",
    "systems",
    "duals",
    "memory",
]


def line(row: Row) -> str:
    ratio = f"{row.theirs / row.ours:.3g}x" if row.theirs else ""
    cells = [row.workload, duration(row.ours), row.peer, duration(row.theirs), ratio, row.goal]
    return f"| {' | '.join(cells)} | {'yes' if row.met else 'NO'} |"


if __name__ == "__main__":
    print("| workload | sitcalc | peer | its time | ratio | goal | met |")
    print("|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or MODULES:
        for row in import_module(name).rows():
            print(line(Row(*row)), flush=True)
