"""Random programs, run by sitcalc and by the public interpreters.

    python tests/golog/random_programs.py INDIGOLOG GOLOG COUNT [SEED]

INDIGOLOG is a checkout of ai-krml-uoft/indigolog, and GOLOG one of ai-krml-uoft/golog, which has
the interpreter of Reiter's book. Each difference is printed. With seed 0, the first answers of the
interpreters are written to interpreters/answers.json, which the tests hold sitcalc to.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import sitcalc

FOLDER = Path(__file__).with_name("interpreters")
RECORDED = 150
SHARED = ["ndet({e}, {e})", "star({e})", "if({p}, {e}, {e})", "while({p}, {e})"]
PICKS = ["pi({x}, {e})", "pi({x}, [?(shines({x})), {e}])", "pi({x}, if({p}, {e}, {e}))"]
CONGOLOG = [
    *SHARED,
    *PICKS,
    *["[{e}, {e}]", "[{e}, {e}, {e}]", "conc({e}, {e})", "pconc({e}, {e})", "search({e})"] * 2,
    "iconc([?({p}), {e}])",
    "{interrupts}",
]
CONSTRUCTS = {
    "reiter": [*SHARED[1:], *PICKS[::2], *["({e} : {e})", "({e} # {e})", "({e} : {e})"] * 2],
    "plain": CONGOLOG,
    "current": [
        *CONGOLOG,
        *["gexec({p}, {e})", "wndet({e}, {e})", "rrobin([{e}, {e}])", "star({e}, 2)"],
        *["for({x}, [2, 1], {e})", "pi({x}, [2, 1], {e})", "search({e}, why)"],
        "goal({p}, {e}, {p}, {e})",
    ],
}
INTERRUPTS = [
    "prioritized_interrupts([interrupt({p}, {e})])",
    "prioritized_interrupts([interrupt({p}, {e}), interrupt({p}, {e})])",
    "prioritized_interrupts([interrupt(w, shines(w), [off(w), {e}]), interrupt({p}, {e})])",
]
CONNECTIVES = {
    "reiter": ["-({p})", "({p} & {p})", "({p} v {p})", "({p} => {p})", "some(z, shines(z))"],
    "plain": ["neg({p})", "and({p}, {p})", "or({p}, {p})", "or([{p}, {p}])", "some(z, shines(z))"],
}
CONNECTIVES["current"] = [*CONNECTIVES["plain"], "and([{p}, {p}])", "done(inc)", "know(n)"]
STEPS = ["inc", "dec", "wave", "on({l})", "off({l})", "look({l})", "either", "drain", "?({p})"]
ATOMS = ["low", "high", "zero", "shines({l})", "shines({l})"]


def drawn(chooser, style, kind="e", depth=3, names=(), is_top=True):
    """The current interpreter asserts that interrupts run, even for a step that it only tries.
    So it gets them only where no step is taken back: at the top."""
    if kind == "l":
        return chooser.choice(["1", "2", *names, *names])
    if kind == "p":
        pattern = chooser.choice(CONNECTIVES[style] if chooser.random() < 0.3 else ATOMS)
    elif depth == 0 or (not is_top and chooser.random() < 0.3):
        pattern = chooser.choice(STEPS + ["[]"] * (style != "reiter"))
    else:
        pattern = chooser.choice(CONSTRUCTS[style])
    if pattern == "{interrupts}" or (is_top and style != "reiter" and chooser.random() < 0.1):
        pattern = chooser.choice(INTERRUPTS) if is_top or style == "plain" else "wave"
    name = f"x{len(names)}"
    inner = (*names, name) if "{x}" in pattern else names

    def part(hole):
        return name if hole[1] == "x" else drawn(chooser, style, hole[1], depth - 1, inner, False)

    return re.sub(r"\{(\w)\}", part, pattern)


def without_marks(actions):
    return " ".join(a for a in actions if not re.match(r"(start|stop)_interrupts|e\(", a))


def differences(theory, program, run, plans, prefix=""):
    """A `prefix` that tests a belief makes sitcalc search in Python, and not in Prolog."""
    program = f"if({prefix}, {program}, fail)" if prefix else program
    if run is not None:
        found = theory.simulate(program)
        if (ours := [without_marks(found.history), found.finished]) != run:
            yield "run", ours, run
    if plans is not None:
        ours = []
        for plan in islice(theory.plans(program), 200):
            ours += [text for text in [without_marks(plan)] if text not in ours]
            if len(ours) == 4:
                break
        if ours != plans:
            yield "plans", ours, plans


def interpreted(style, programs, indigolog, golog):
    loads = {
        "reiter": [golog / "book-kia-web/gologinterpreter"],
        "plain": [indigolog / "lib/utils.pl", indigolog / "interpreters/indigolog_plain.pl"],
        "current": [indigolog / name for name in ("lib/utils.pl", "interpreters/transfinal.pl")]
        + [indigolog / "eval/eval_bat.pl"],
    }[style]
    files = ", ".join(
        f"'{path}'" for path in [*loads, FOLDER / f"{style}.pl", FOLDER / "driver.pl"]
    )
    text = (
        ":- op(900, fy, not), multifile([holds/2, restoreSitArg/3, system_action/1]).\n"
        ":- dynamic([exog_action/1, causes_true/3, causes_false/3]).\n"
        "logging(_, _, _). log_warn(_). warn(_).\n"
        f":- [{files}].\n" + "".join(f"program(({program})).\n" for program in programs)
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.pl").write_text(text)
        command = ["swipl", "-q", "-g", f"main({style})", "-t", "halt", f"{folder}/main.pl"]
        lines = subprocess.run(
            command, capture_output=True, text=True, check=True
        ).stdout.splitlines()
    for program, line in zip(programs, lines, strict=True):
        run, plans = json.loads(line)
        yield program, run, None if style == "current" and "interrupt" in program else plans


def main(indigolog, golog, count, seed="0"):
    recorded, wrong = {}, 0
    for style in CONSTRUCTS:
        chooser, theory = random.Random(int(seed)), sitcalc.load(FOLDER / f"{style}.pl")
        programs = list(dict.fromkeys(drawn(chooser, style) for _ in range(int(count))))
        answers = interpreted(style, programs, Path(indigolog).resolve(), Path(golog).resolve())
        ended = [answer for answer in answers if answer[1:] != (None, None)]
        recorded[style] = ended[:RECORDED]
        for answer in ended:
            try:
                found = list(differences(theory, *answer))
            except sitcalc.SitcalcError as error:
                found = [error]
            if found:
                wrong += 1
                print(style, answer[0], *found, sep="\n  ")
        print(f"{style}: the interpreter ended on {len(ended)} of {len(programs)} programs")
    if seed == "0":
        rows = [json.dumps([style, *row]) for style in recorded for row in recorded[style]]
        (FOLDER / "answers.json").write_text("[\n" + ",\n".join(rows) + "\n]\n")
    print(f"{wrong} differ")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (4, 5) else __doc__)
