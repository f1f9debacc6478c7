"""A table gives the history that its rows spell out, however it was saved."""

import io
import math
import os
import pickle
import random
import threading
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import THEORIES, theory

import sitcalc
from sitcalc import LimitExceeded, QueryError
from sitcalc.cli import main
from sitcalc.history import LogFile
from sitcalc.history.logs import read_log

CLEAN = """time,dt,speed,east,north,seen
12:00:01,0.02,36,1203.5,-4.25,door
12:00:02,0.125,4.5,,,
12:00:03,0.5,0,1210.125,,wall
"""
ROW = "imu(dt, speed / 3.6, _), gps(east, north), tick, look(seen)"
ACTIONS = [
    *("imu(0.02, 10, _)", "gps(1203.5, -4.25)", "tick", "look(door)"),
    *("imu(0.125, 1.25, _)", "tick"),
    *("imu(0.5, 0, _)", "gps(1210.125, _)", "tick", "look(wall)"),
]


def german(text):
    return text.replace(",", ";").replace(".", ",")


def each_row(change):
    return lambda text: "".join(f"{change(line.split(','))}\n" for line in text.splitlines())


def header(change):
    return lambda text: change(text.partition("\n")[0]) + text[text.index("\n") :]


SAVED = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "decimal commas": german,
    "thousands points": lambda text: german(text).replace("12", "1.2").replace("0,1.25", "0,125"),
    "thousands spaces": lambda text: german(text).replace("1203", "1\u00a0203"),
    "thousands commas": lambda text: text.replace("1203.5", '"1,203.5"'),
    "quoted decimal commas": each_row(lambda row: '"' + '","'.join(row).replace(".", ",") + '"'),
    "title": lambda text: "Speed, east and north: a drive\n\nrate,50\n" + text,
    "title and semicolons": lambda text: "Fahrt 3, Dresden;;;;;\n;;;;;\n" + german(text),
    "separator line": lambda text: "sep=;\n" + german(text),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,\n  \n"),
    "comments": lambda text: "# " + text.replace("door\n", "door\n# lost the fix, 3,4\n"),
    "joined files": lambda text: text.replace("door\n", f"door\n\ufeff{text.split()[0]}\n"),
    "capitals": header(str.upper),
    "units": header(lambda line: line.replace("speed", "Speed (km/h)").replace("dt", "dt [s]")),
    "spaces": each_row(lambda row: " , ".join(row)),
    "other order": each_row(lambda row: ",".join(reversed(row))),
    "trailing separator": each_row(lambda row: ",".join([*row, ""])),
    "short rows": each_row(lambda row: ",".join(row).rstrip(",")),
    "NA": each_row(lambda row: ",".join(cell or "NA" for cell in row)),
    "aligned with spaces": each_row(lambda row: "  ".join(f"{cell or 'nan':>9}" for cell in row)),
    "other numerals": lambda text: text.replace(",36,", ",+3.60E1,").replace("-4", "\u2212\uff14"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", SAVED.values(), ids=SAVED)
def test_a_table_gives_one_history_however_it_was_saved(saved, form):
    assert list(read_log(saved(form(CLEAN)), ROW)) == ACTIONS


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"dt": "float32", "seen": "category"}),
        lambda frame: frame.rename(columns=str.title).set_index("Time"),
        lambda frame: frame.to_records(),
        lambda frame: frame.to_dict("list"),
        lambda frame: io.StringIO(frame.to_csv()),
    ],
    ids=["frame", "nullable", "narrow", "indexed", "records", "dictionary", "open file"],
)
def test_a_frame_gives_the_same(form):
    assert list(read_log(form(pd.read_csv(io.StringIO(CLEAN))), ROW)) == ACTIONS


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("f(n * 0.1, -n ** 2, n ^ 2, n mod 2, n // 2)", "f(0.3, -9, 9, 1, 1)"),
        ("f(stamp - 1395837505119146000, stamp)", "f(123, 1395837505119146123)"),
        ("f(n * pi / 180, sqrt(n + 1), max(n, 7))", "f(0.05235987755982989, 2, 7)"),
        ("f(hypot(n, 4), round(10 * wrap(2 * n)), asin(n - 3))", "f(5, -3, 0)"),
        ("f(n < 4, n = 4, on, in \\= 'a')", "f(true, false, true, false)"),
        ("f([n, -n], room(n), 'kitchen', 'Hall 2')", "f([3, -3], room(3), kitchen, 'Hall 2')"),
        ("f(pi / 2, -1, 2 * (1 + 3), n + none)", "f(pi / 2, -1, 2 * (1 + 3), _)"),
        ("[F(\"Yaw rate\", yaw_rate, 'yaw rate', `N`)].", "f(5, 5, 5, 3)"),
    ],
)
def test_arguments_are_columns_or_exact_arithmetic_on_them(saved, row, expected):
    path = saved("n,stamp,on,in,none,Yaw rate\n3,1395837505119146123,TRUE,a,,5\n")
    assert list(read_log(path, row)) == [expected]


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("a,b\n1.234,1\n", None, "1.234"),
        ("a;b\n1,234;1\n", None, "1.234"),
        ("a;b\n1.234;0.5\n", None, "1.234"),
        ("a;b\n1.234;1\n2,5;1\n", None, "1234"),
        ('a,b\n"1,234",1\n"1,000,000",1\n', None, "1234"),
        ("a\n1,234\n2,5\n", None, "1.234"),
        ("a;b\n1.234;1\n", ",", "1234"),
        ("a;b\n1.234;1\n", ".", "1.234"),
    ],
)
def test_the_table_shows_which_mark_is_the_decimal_one(saved, text, decimal, expected):
    assert read_log(saved(text), "f(a)", decimal=decimal)[0] == f"f({expected})"


@pytest.mark.parametrize(
    ("text", "row", "message"),
    [
        ("a;b\n1.234;1\n", "f(a)", "row 2, column `a`: `1.234` could be 1.234 or 1234"),
        ("a;b\n1;2,5\n1.234;1\n", "f(a)", "row 3, column `a`: `1.234` could be"),
        ('a,b\n"1,234",1\n', "f(a)", "row 2, column `a`: `1,234` could be"),
        ("Title\n\na,b\n1,2\n\n3,fast\n", "f(a, b)", "row 6, column `b`: `fast` is not a number"),
        ('a,b\n1,"x\ny"\n#DIV/0!,z\n', "f(a)", "row 4, column `a`: `#DIV/0!` is not a number"),
        ("a,b\n4 m,1\n", "f(a)", "row 2, column `a`: `4 m` is not a number"),
        ("a,b\n2024-01-02,1\n", "f(a)", "row 2, column `a`: `2024-01-02` is not a number"),
        ("a,b\n1,1\n10²,1\n", "f(a)", "row 3, column `a`"),
        ("a,b\ninf,1\n", "f(a)", "row 2, column `a`: `inf` is not a number"),
        ("a,b\n1e999,1\n", "f(a)", "row 2, column `a`: `1e999` is beyond"),
        ("a,b\n1,\n1,2\n1,0\n", "f(a / b)", "row 4, columns `a`, `b`: division by zero"),
        ("a,b\n1,1\n-1,1\n", "f(sqrt(a))", "row 3, column `a`: `sqrt` has no finite value"),
        ("a,b\nup,1\n", "f(2 * a)", "row 2, column `a`: the symbol `up` is used as a number"),
        ("a,b\n1,5,2\n", "f(a)", "row 2, column 3: `2` lies beyond the header"),
        ("a,b\n1,2\n3;4\n", "f(b)", "row 3 is not separated by ','"),
        ("a b c\n1 2\n", "f(b)", "row 2 has 2 of 3 cells"),
        ('a,b\n1,"x\n2,y\n', "f(a)", "row 2: a quotation mark"),
        ("t,a\n1,2\n2,3\nTotal,5\n", "f(a)", "row 4, column `t`: `Total` marks a row of totals"),
        ("Log\nt,north\n1,2\n", "f(t, nrth)", "row 2 has no column `nrth`.*Did you mean `north`"),
        ("t,z\n1,2\n", "go(kitchen)", "no column `kitchen`.*write 'kitchen'"),
        ("a,a\n1,2\n", "f(a)", "row 1: `a` could be the columns 1 .* and 2"),
        ("v,V\n1,2\n", "f(v)", "could be the columns .* double quotes"),
        ("t,beacon\n1,2\n", None, r"no column `action`, only: t, beacon\. Say which .*--row"),
        ("t,beacon\n1,2\n", None, r"no column `action`, only: t, beacon\. Say which .*--row"),
        ("action,z\nfwd,1\n,2\n", None, "row 3, column `action`: .* no name"),
        ("action,z\nfwd,1\nlook,up\nfwd,far\n", None, "row 4, column `z`: `far` is not a number"),
        ("\n\n", "f(a)", "is empty"),
        ("a\n1\n", "f(a", "cannot be read"),
        ("a\n1\n", "f(a.real)", "cannot be read"),
        ("a\n1\n", "f(2 * g(a))", "`g`, which is not a function"),
        ("a\n1\n", "f(sin(a, a))", "wrong number of arguments"),
    ],
)
def test_what_is_bad_or_ambiguous_is_refused_with_its_place(saved, text, row, message):
    with pytest.raises(QueryError, match=message):
        read_log(saved(text), row)


def test_a_frames_row_is_named_by_its_label():
    with pytest.raises(QueryError, match="row late, column `z`: `inf`"):
        read_log(pd.DataFrame({"z": [1, np.inf]}, index=["early", "late"]), "sonar(z)")


def test_a_missing_file_and_a_wrong_type_are_faults_of_the_query(tmp_path):
    for table in tmp_path / "none.csv", 3, np.zeros((2, 2)):
        with pytest.raises(QueryError, match="cannot be read|a log is"):
            read_log(table, "f(a)")


def test_an_action_without_columns_is_kept_where_the_only_column_is_empty(saved):
    frame = pd.DataFrame({"z": [None, 2]})
    for table in frame, saved(frame.to_csv(index=False)):
        assert list(read_log(table, "tick, sonar(z)")) == ["tick", "tick", "sonar(2)"]


@pytest.mark.parametrize(
    "text",
    [
        "time,action,first,second\n1,slide,3,\n2,sonar,1.2,\n",
        "Run 1\nTime;Action;First;Second\n1;SLIDE;3\n1,5;;;\n2;Sonar;1,2\n",
        'action\n"slide(3, _)"\nsonar(1.2)\n',
        "slide(3, _)\nsonar(1.2) % a list, despite its name\n",
    ],
)
def test_without_a_row_the_action_column_is_read(saved, text):
    slide = theory("slide")
    assert slide.bel("h = 0", saved(text)) == slide.bel("h = 0", "slide(3, _), sonar(1.2)")


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("move,range\n-2,\n,8\n", "fwd(move), sonar(range)"),
        ("action,a,b\nfwd,-2,\nsonar,8,\n", None),
    ],
)
def test_a_log_serves_wherever_a_history_does(saved, text, row):
    wall, log = theory("wall"), read_log(saved(text), row)
    tracker = wall.track()
    for action in log:
        tracker.do(action)
    found = [
        *(wall.bel("h =< 5", form) for form in (log, list(log), pickle.loads(pickle.dumps(log)))),
        *wall.bel_many([("h =< 5", log), ("h =< 5", [log[0], "sonar(8)"])]),
        wall.trace("h =< 5", log)[-1],
        wall.track().do_all(log[:1]).do(log[-1]).bel("h =< 5"),
        tracker.bel("h =< 5"),
        float(wall.exact("h =< 5", log)),
    ]
    assert found == pytest.approx([0.045145066783604214] * len(found))
    assert tracker.history == ["fwd(-2)", "sonar(8)"]
    assert str(wall.regress("h =< 5", log[:1])) == "h =< 3"


def test_an_action_that_the_theory_refuses_is_traced_to_its_row(saved):
    with pytest.raises(QueryError, match=r"action 2 of 2, jump\(2\) \(.*log.csv:4\)"):
        theory("wall").bel("true", saved("action,z\nfwd,1\n\njump,2\n"))


def test_symbols_take_the_letter_case_that_the_theory_gives_them(saved):
    rooms = sitcalc.loads("""
        fluent(at, [hall, 'Büro', a, 'A']). initially(at, a).
        action(goTo(_)). ssa(at, goTo(P), P).
    """)
    log = read_log(saved("action,to\nGOTO,HALL\ngoto,bu\u0308ro\ngoTo,A\ngoTo,a\n"))
    tracker = rooms.track()
    for count, place in enumerate(["hall", "'Büro'", "'A'", "a"], 1):
        assert rooms.bel(f"at = {place}", log[:count]) == 1
        assert tracker.do(log[count - 1]).bel(f"at = {place}") == 1


def test_a_pipe_gives_each_row_as_it_arrives(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    heard = threading.Event()

    def robot():
        with open(tmp_path / "pipe", "w") as pipe:
            print("t;z\n1;2,5", file=pipe, flush=True)
            print("2;3" if heard.wait(10) else "2;0", file=pipe)

    threading.Thread(target=robot).start()
    actions = iter(LogFile(str(tmp_path / "pipe"), "sonar(z)"))
    assert next(actions) == "sonar(2.5)"
    heard.set()
    assert list(actions) == ["sonar(3)"]


def test_a_long_log_has_few_shapes_and_the_numbers_that_pandas_reads(saved):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 2)) * [1e-6, 1e9], columns=["a", "b"])
    frame.loc[rng.random(3000) < 0.5, "b"] = None
    log = read_log(saved(frame.to_csv(index=False)), "f(a), g(b)")
    numbers = log.numerals.floats[log.first]
    assert numbers.tolist() == [x for x in frame.to_numpy().ravel() if not math.isnan(x)]
    assert len(log.shapes) == 2


def test_a_log_has_a_limit(saved, monkeypatch):
    monkeypatch.setattr("sitcalc.history.history.MAX_ACTIONS", 5)
    with pytest.raises(LimitExceeded, match="at most 5 actions"):
        read_log(saved(CLEAN), ROW)


def test_any_text_gives_a_history_or_a_clear_error(saved):
    rng = random.Random(0)
    pieces = [*",;\t\n\"'()[]_.-/ \0", "e", "pi", "sin(", "**", "1e400", "²", "=", "mod", "NA"]

    def mutated(text):
        start = rng.randrange(len(text))
        return text[:start] + rng.choice(pieces) + text[start + rng.randrange(3) :]

    read = 0
    for _ in range(500):
        text, row = rng.choice([(mutated(mutated(CLEAN)), ROW), (CLEAN, mutated(ROW))])
        text, row = rng.choice([(text, row), (text.replace("time", "action"), None)])
        with suppress(QueryError):
            read += bool(list(read_log(saved(text), row)))
    assert 50 < read < 400


def test_every_command_with_a_history_takes_a_log(saved):
    log = ["--history", str(saved("Run 1\nMove;Range\n-2,000;\n;8\n"))]
    row, wall = ["--row", "fwd(move), sonar(range)"], str(THEORIES / "wall.pl")
    for command, *query in [
        ("bel", "h =< 5"),
        ("bel", "h =< 5", "--each"),
        ("regress", "h =< 5"),
        ("explain", "h =< 5"),
        ("posterior", "h"),
        ("run", "?(bel(h > 5) > 0.9) : fwd(1)"),
    ]:
        listed, logged = (
            CliRunner().invoke(main, [command, wall, *query, *history])
            for history in (["--after", "fwd(-2), sonar(8)"], log + row)
        )
        assert (logged.exit_code, logged.output) == (0, listed.output)
    assert "--history FILE" in CliRunner().invoke(main, ["bel", wall, "true", *row]).output
    thousands = CliRunner().invoke(main, ["regress", wall, "h > 0", *log, *row, "--decimal", "."])
    assert "h > -2000" in thousands.output
