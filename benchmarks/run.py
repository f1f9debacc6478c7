"""Prints the table of benchmarks. Name modules of this folder to run only those."""

import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from timing import Row, duration

MODULES = [
    "table",
    "piecewise",
    "gaussian",
    "panels",
    "particles",
    "robots",
    "networks",
    "process",
    "golog",
    "systems",
    "duals",
    "policies",
    "memory",
]


def line(row: Row) -> str:
    ratio = f"{row.theirs / row.ours:.3g}x" if row.theirs else ""
    cells = [row.workload, duration(row.ours), row.peer, duration(row.theirs), ratio, row.goal]
    return f"| {' | '.join(cells)} | {'yes' if row.met else 'NO'} |"


def print_rows(name: str) -> None:
    for row in import_module(name).rows():
        print(line(Row(*row)), flush=True)


if __name__ == "__main__":
    print("| workload | sitcalc | peer | its time | ratio | goal | met |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for name in sys.argv[1:] or MODULES:
        # A process for each, so that one peer's objects and threads do not slow the next row.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(print_rows, name).result()
