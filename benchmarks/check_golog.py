"""Checks Golog theories against recorded answers: python benchmarks/check_golog.py CASES.json DIR

CASES.json lists theories by `name`, `repo` and `files`, with `queries` (a `history`, a `formula`,
its `belief` and perhaps its `chance`), `impossible` histories and the first plan of a `program`.
The files are looked for under DIR/<repo>, as in a checkout of that repository.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sitcalc

Case = dict[str, Any]


def outcomes(theory: sitcalc.Theory, case: Case) -> Iterator[tuple[str, bool]]:
    """What was asked, and whether the answer is the recorded one."""
    for query in case["queries"]:
        formula, history = query["formula"], query["history"]
        # A condition rules out the short way for theories with one world, so both ways are tried.
        beliefs = [theory.bel(formula, history, given=given) for given in (None, "true")]
        yield f"bel {formula} {history}", all(abs(b - query["belief"]) < 1e-9 for b in beliefs)
        if "chance" in query:
            chance = theory.chance(formula, " : ".join(history))
            yield f"chance {formula} {history}", abs(chance - query["chance"]) < 1e-9
    for refusal in case["impossible"]:
        yield f"impossible {refusal}", stops_at(theory, refusal["history"]) == refusal["index"]
    if program := case["program"]:
        yield f"plan {program['call']}", next(theory.plans(program["call"])) == program["first"]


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
        print(
            f"{case['name']}: {right} of {len(results)} right in {seconds:.2f} s",
            *wrong,
            sep="\n  ",
        )
        is_wrong |= bool(wrong)
    return int(is_wrong)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
