"""Random programs with `branch_on`, and the conditional plans that sGolog's interpreter finds.

    python tests/golog/random_trees.py SGOLOG

SGOLOG is the file of Lakemeyer's interpreter (1999). Its answers are written to
interpreters/trees.json, which the tests hold sitcalc to. A plan is the list of its paths.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).with_name("interpreters")
STEPS = [
    "on",
    "off",
    "sail",
    "hide",
    "wait",
    "check({f})",
    "branch_on({f})",
    "sense({f})",
    "?({p})",
]
PROGRAMS = [
    *["({e} : {e})", "({e} # {e})", "if({p}, {e}, {e})", "(check({f}) : {e})"] * 2,
    "(while(lit, off) : {e})",
]
TESTS = ["{f}", "{f}", "lit", "neg({f})", "and({f}, lit)", "or({f}, neg({f}))"]
DRIVER = """
path([], []).
path([[P, Yes, No]], [assm(P, V)|Path]) :- !, member(V-Tree, [1-Yes, 0-No]), path(Tree, Path).
path([Action|Tree], [Action|Path]) :- path(Tree, Path).
paths(Tree, Texts) :- findall(Text, ( path(Tree, Path), term_string(Path, Text) ), Texts).
main :- forall(program(P),
               ( findall(Texts, distinct(Texts, ( do(P, s0, Tree), paths(Tree, Texts) )), Plans),
                 writeq(Plans), nl )).
"""


def drawn(chooser, kind="e", depth=3):
    patterns = {"f": ["rain", "wind"], "p": TESTS, "e": PROGRAMS if depth > 0 else STEPS}[kind]

    def part(hole):
        return drawn(chooser, hole[1], depth - chooser.choice([1, 1, 2]))

    return re.sub(r"\{(\w)\}", part, chooser.choice(patterns))


def main(interpreter):
    chooser = random.Random(0)
    programs = list(dict.fromkeys(drawn(chooser) for _ in range(200)))
    text = (
        ":- op(900, fy, not), multifile(holds/2).\n"
        f":- ['{Path(interpreter).resolve()}', '{FOLDER / 'sgolog.pl'}'].\n{DRIVER}"
    ) + "".join(f"program(({program})).\n" for program in programs)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.pl").write_text(text)
        command = ["swipl", "-q", "-g", "main", "-t", "halt", f"{folder}/main.pl"]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    answers = zip(programs, map(json.loads, printed.splitlines()), strict=True)
    rows = [json.dumps(answer) for answer in answers if len(str(answer)) < 600]
    (FOLDER / "trees.json").write_text("[\n" + ",\n".join(rows) + "\n]\n")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
