"""Times every call through each interface, at a usual size and at ten times it.

Each cell is a process of its own, with its peak memory. The command is timed whole. In Python and
the REPL only the call is timed, after one on a small input has paid for the imports. The REPL's
memory is that of `swipl`, without its Python child.

    python benchmarks/features.py [WORD...]      only the rows whose name has one of these words
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import workloads
from timing import duration, timed

SITCALC = str(Path(sys.executable).with_name("sitcalc"))


class Feature(NamedTuple):
    """In `python`, x is the theory or system, f the formula, e the expression, h the history and
    p the program. The same letters in capitals stand for them in `command` and `repl`."""

    name: str
    workload: str
    size: int
    python: str
    command: str = ""
    repl: str = ""


def beliefs(workload: str, size: int) -> list[Feature]:
    tracked = "[t.do(a).bel(f) for t in [x.track()] for a in h]"
    summed_up = "[(d.mean, d.variance, d.quantile([0.05, 0.5, 0.95])) for d in [x.posterior(e, h)]]"
    return [
        Feature("bel", workload, size, "x.bel(f, h)", "bel X F --history H", "bel(F, H, _)"),
        Feature(
            "posterior",
            workload,
            size,
            summed_up,
            "posterior X E --history H",
            "posterior(E, H, _)",
        ),
        Feature("log_evidence", workload, size, "x.log_evidence(h)", "", "log_evidence(H, _)"),
        Feature("trace", workload, size, "x.trace(f, h)"),
        Feature("track", workload, size, tracked, "bel X F --history H --each"),
    ]


WALK = "[(x.actions[0], None)] * 1000"

FEATURES = [
    *beliefs("queue", 1000),
    *beliefs("room", 1000),
    *beliefs("tank", 100),
    *beliefs("battery", 100),
    *beliefs("pendulum", 20),
    Feature("bel_many", "queue", 100, "x.bel_many((f, h[:k]) for k in range(len(h)))"),
    Feature("exact", "queue", 20, "x.exact(f, h)", "bel X F --history H --exact", "exact(F, H, _)"),
    Feature("exact", "tank", 6, "x.exact(f, h)", "bel X F --history H --exact", "exact(F, H, _)"),
    Feature(
        "regress",
        "tank",
        100,
        "str(x.regress(f, h))",
        "regress X F --history H",
        "regress(F, H, _)",
    ),
    Feature(
        "explain", "tank", 10, "str(x.explain(f, h))", "explain X F --history H", "explain(F, H)"
    ),
    Feature(
        "bounds",
        "stock",
        100,
        "x.bounds(f, h)",
        "bel X F --history H --bounds",
        "bounds(F, H, _, _)",
    ),
    Feature("load, check", "belt", 100, "sitcalc.load(path)", "check X", "load_theory(X)"),
    Feature("plans", "belt", 30, "next(x.plans(p))", "run X P", "plan(P, _)"),
    Feature("simulate", "belt", 30, "x.simulate(p)", "run X P --simulate"),
    Feature("chance", "ring", 20, "x.chance(f, p)", "run X P --chance F", "chance(F, P, _)"),
    Feature("compare", "belt", 10, "sitcalc.compare(x, x)", "compare X X"),
    Feature("dual", "belt", 30, "x.dual('roll', [f])", "dual X --actions roll --observe F"),
    Feature("as_system", "ring", 1000, "x.as_system()", "convert X -o out.pomdp"),
    Feature(
        "read, write",
        "protocol",
        1000,
        "sitcalc.read_system(path).write('out.dot')",
        "convert X -o out.dot",
    ),
    Feature(
        "read, write",
        "maze",
        1000,
        "sitcalc.read_system(path).write('out.pomdp')",
        "convert X -o out.pomdp",
    ),
    Feature("minimize", "protocol", 1000, "x.minimize()", "minimize X"),
    Feature("minimize", "maze", 100, "x.minimize()", "minimize X"),
    Feature("equivalence_classes", "protocol", 1000, "x.equivalence_classes()"),
    Feature("distinguish", "shifter", 1000, "x.distinguish('s1', 's2')"),
    Feature("compare", "protocol", 1000, "sitcalc.compare(x, x)", "compare X X"),
    Feature("compare", "maze", 100, "sitcalc.compare(x, x)", "compare X X"),
    Feature("probability, belief", "maze", 1000, f"x.probability({WALK}), x.belief({WALK})"),
    Feature("equivalent", "maze", 1000, f"x.equivalent({WALK}, [])"),
    Feature("dual", "shifter", 300, "x.dual()", "dual X"),
    Feature("double_dual, sat", "shifter", 300, "x.double_dual(), x.sat('s0')", "dual X --double"),
    Feature("psr", "maze", 50, "x.psr().core_tests", "psr X"),
    Feature("to_networkx, back", "protocol", 1000, "sitcalc.from_networkx(x.to_networkx())"),
]


def saved(feature: Feature, size: int, stem: str) -> tuple[workloads.Workload, str]:
    workload = getattr(workloads, feature.workload)(size)
    Path(stem + workload.suffix).write_text(workload.source)
    return workload, stem + workload.suffix


def time_in_python(feature: Feature, size: int) -> float:
    import sitcalc

    for each in (10, size):
        workload, path = saved(feature, each, "model")
        names: dict[str, Any] = {"sitcalc": sitcalc, "path": path, "h": list(workload.history)}
        names |= {"f": workload.formula, "e": workload.expression, "p": workload.program}
        names["x"] = sitcalc.load(path) if path.endswith(".pl") else sitcalc.read_system(path)
        seconds, _ = timed(eval, feature.python, names)
    return seconds


def process(command: list[str], given: str = "") -> tuple[float, int, str]:
    """Its time, its peak megabytes and its output."""

    def run() -> tuple[int, int]:
        Path("input").write_text(given)
        with open("input") as stdin, open("output", "w") as stdout:
            child = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stdout)
            _, status, usage = os.wait4(child.pid, 0)
        return status, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)

    seconds, (status, megabytes) = timed(run)
    if status:
        raise RuntimeError(f"{command[:3]} failed: {Path('output').read_text()}")
    return seconds, megabytes, Path("output").read_text()


def in_python(feature: Feature, size: int) -> tuple[float, int]:
    place = str(FEATURES.index(feature))
    _, megabytes, output = process([sys.executable, __file__, "--one", place, str(size)])
    return float(output), megabytes


def in_command(feature: Feature, size: int) -> tuple[float, int]:
    workload, path = saved(feature, size, "model")
    Path("history").write_text("\n".join(workload.history))
    words = _letters(workload) | {"X": path, "H": "history"}
    return process([SITCALC, *(words.get(word, word) for word in feature.command.split())])[:2]


def in_repl(feature: Feature, size: int) -> tuple[float, int]:
    session = ""
    for each in (10, size):
        workload, path = saved(feature, each, f"model{each}")
        terms = _letters(workload) | {"X": f"'{path}'", "H": f"[{', '.join(workload.history)}]"}
        goal = "".join(terms.get(letter, letter) for letter in feature.repl)
        session += f"load_theory('{path}').\n"
        session += (
            f"\\+ \\+ (get_time(A), {goal}, get_time(B), T is B - A, format('~nTIME ~w~n', T)).\n"
        )
    _, megabytes, output = process([SITCALC, "repl"], session)
    _, _, timing = output.split("TIME")
    return float(timing.split()[0]), megabytes


def _letters(workload: workloads.Workload) -> dict[str, str]:
    return {"F": workload.formula, "E": workload.expression, "P": workload.program}


def cell(measure: Any, feature: Feature) -> str:
    (small, _), (large, megabytes) = (measure(feature, feature.size * k) for k in (1, 10))
    return f"{duration(small)}, {duration(large)}, {megabytes} MB"


def print_table(words: list[str]) -> None:
    print("| call | workload, size | Python | command | REPL |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for feature in FEATURES:
            if not words or {feature.workload, *feature.name.split(", ")} & set(words):
                ways = [(in_python, True), (in_command, feature.command), (in_repl, feature.repl)]
                cells = [cell(measure, feature) if exists else "" for measure, exists in ways]
                name = f"{feature.name} | {feature.workload}, {feature.size:,}"
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(time_in_python(FEATURES[int(sys.argv[2])], int(sys.argv[3])))
    else:
        print_table(sys.argv[1:])
