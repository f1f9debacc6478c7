"""Check a folder of public models against its expected.json: python check_models.py DIR

DIR may also hold such folders. The exit status is 1 if any answer is wrong.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sitcalc


def dual_size(system):
    try:
        return len(system.dual().states)
    except sitcalc.LimitExceeded:
        return None


MEASURES = {
    "states": lambda system: len(system.states),
    "classes": lambda system: len(system.equivalence_classes()),
    "rank": lambda system: system.psr().rank,
    "dual": dual_size,
    "double_dual": lambda system: len(system.double_dual().states),
}


def prediction_faults(system, experiments):
    predictors = {"system": system, "minimal system": system.minimize(), "PSR": system.psr()}
    for case in experiments:
        for name, predictor in predictors.items():
            found = predictor.probability(case["steps"])
            if not np.isclose(found, case["probability"], rtol=1e-9, atol=1e-13):
                yield f"the {name} gives {found} for {case['steps']}, not {case['probability']}"
        if not np.allclose(system.belief(case["steps"]), case["belief"], rtol=0, atol=1e-12):
            yield f"the belief after {case['steps']} is wrong"


def faults(path, expected):
    try:
        system = sitcalc.read_system(path)
    except sitcalc.TheoryError as error:
        if not expected.get("refused"):
            yield f"refused: {error}"
        return
    if expected.get("refused"):
        yield "read, but should be refused"
    for key, measure in MEASURES.items():
        if key in expected and (found := measure(system)) != expected[key]:
            yield f"{key} is {found}, not {expected[key]}"
    if "experiments" in expected:
        yield from prediction_faults(system, expected["experiments"])
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        system.minimize().write(copy)
        if difference := sitcalc.compare(system, sitcalc.read_system(copy)):
            yield f"minimised, written and read again, it differs on {difference}"


def main(folder):
    results = []
    for listing in sorted(Path(folder).rglob("expected.json")):
        for expected in json.loads(listing.read_text(encoding="utf-8")):
            began = time.perf_counter()
            found = list(faults(listing.parent / expected["file"], expected))
            seconds = time.perf_counter() - began
            print(f"{expected['file']:48}{seconds:6.2f} s  {'; '.join(found) or 'ok'}")
            results.append(not found)
    print(f"{sum(results)} of {len(results)} files are right")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
