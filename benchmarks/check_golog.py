"""Checks Golog theories against recorded answers: python benchmarks/check_golog.py CASES.json DIR

CASES.json lists theories by `name`, `repo` and `files`. Each of its `queries` has a `formula` with
its `belief` and perhaps its `chance`, the first `plan` of a program, a run by `simulate`, or the
`value` and `first` action of a `policy`. It may also have `impossible` histories, and the first
plan of a `program`. The files are looked for under DIR/<repo>, as in a checkout of that repository.
"""

import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sitcalc

Case = dict[str, Any]


def plain(actions: list[str] | None) -> list[str] | None:
    """Without what the interpreters record in different ways."""
    if actions is None:
        return None
    kept = [a for a in actions if not re.match(r"(start|stop)_interrupts$|e\(", a)]
    return [action.replace('"', "'") for action in kept]


def answers(theory: sitcalc.Theory, query: Case) -> Iterator[bool]:
    history = query.get("history", [])
    if "formula" in query:
        # A condition rules out the short way for theories with one world, so both ways are tried.
        for given in (None, "true"):
            yield abs(theory.bel(query["formula"], history, given=given) - query["belief"]) < 1e-9
    if "chance" in query:
        yield abs(theory.chance(query["formula"], " : ".join(history)) - query["chance"]) < 1e-9
    if "plan" in query:
        yield plain(next(theory.plans(query["plan"], history), None)) == plain(query["actions"])
    if "policy" in query:
        policy = theory.policy(query["policy"], history, horizon=query["horizon"])
        yield abs(policy.low - query["value"]) < 1e-9 and policy.action() == query["first"]
    if "simulate" in query:
        run = theory.simulate(query["simulate"])
        yield (plain(run.history), run.finished) == (plain(query["actions"]), query["finished"])


def outcomes(theory: sitcalc.Theory, case: Case) -> Iterator[tuple[Case, bool]]:
    """What was asked, and whether the answer is the recorded one."""
    queries = list(case["queries"])
    if program := case.get("program"):
        queries.append({"plan": program["call"], "actions": program["first"]})
    for query in queries:
        if found := list(answers(theory, query)):
            yield query, all(found)
    for refusal in case.get("impossible", []):
        yield refusal, stops_at(theory, refusal["history"]) == refusal["index"]


def stops_at(theory: sitcalc.Theory, history: list[str]) -> int | None:
    try:
        theory.bel("true", history)
    except sitcalc.UndefinedBelief as undefined:
        return undefined.index
    return None


def main(cases: Path, folder: Path) -> int:
    is_wrong = False
    for case in json.loads(cases.read_text()):
        start = time.perf_counter()
        theory = sitcalc.load(*(folder / case["repo"] / name for name in case["files"]))
        results = list(outcomes(theory, case))
        wrong = [asked for asked, is_right in results if not is_right]
        right, seconds = len(results) - len(wrong), time.perf_counter() - start
        summary = f"{case['name']}: {right} of {len(results)} right in {seconds:.2f} s"
        print(summary, *wrong, sep="\n  ")
        is_wrong |= bool(wrong)
    return int(is_wrong)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
