"""Every way of giving a history means the same, and a bad one is refused with its place."""

from decimal import Decimal
from fractions import Fraction
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from support import theory

import sitcalc
from sitcalc.history import read_history

README_VALUE = 0.045145066783604214

JAR = sitcalc.loads("""
    fluent(level). initially(level, 0.9).
    fluent(label). initially(label, none).
    action(pour(_)). ssa(level, pour(X), level - X).
    action(name(_)). ssa(label, name(X), X).
    action(pour_all(_)). ssa(level, pour_all([X, Y]), level - X - Y).
    action(shake).
""")


@pytest.mark.parametrize(
    "history",
    [
        "fwd(-2), sonar(8)",
        " [fwd(-2), sonar(8)]. ",
        "do(sonar(8), do(fwd(-2), s0))",
        "do([fwd(-2), sonar(8)], s0)",
        "fwd( -2 ).\n\n% a comment, with (a bracket\nsonar(8.0)  % it's 8\n",
        ["fwd(-2)\n", "sonar(0.8e1)"],
        ["\ufeff# A log\n", "fwd(-2) % Back, (2)\n", "\n", "sonar(8)", ""],
        pd.DataFrame({"action": ["fwd", "sonar"], "value": [-2, 8]}).to_records(index=False),
        [("fwd", np.array(-2.0)), ("sonar", np.ma.masked), ("sonar", 8)],
        ["fwd(-4*2^-1)", "sonar(8)"],
        (("fwd", -2), "sonar(8)"),
        [["fwd", "-2"], ["sonar", np.float32(8)]],
        [("fwd", Fraction(-2)), ("sonar", Decimal("8.0"))],
        iter([("fwd", np.int64(-2)), ("sonar", np.float64(8))]),
        pd.DataFrame({"action": ["fwd", "sonar"], "value": [-2, 8]}),
    ],
    ids=range(15),
)
def test_all_forms_of_a_history_agree(history):
    assert theory("wall").bel("h =< 5", history) == pytest.approx(README_VALUE, abs=1e-12)


@pytest.mark.parametrize("history", [(), [], "", "[]", "s0", "\n% nothing yet\n"])
def test_the_empty_history(history):
    assert theory("wall").bel("h =< 5", history) == pytest.approx(0.3)


@pytest.mark.parametrize("amount", [0.3, np.float32(0.3), np.float64(0.3), "0.3", ".3", "3/10"])
@pytest.mark.parametrize("shakes", [0, 100])
def test_a_float_means_the_decimal_that_prints_it(amount, shakes):
    assert JAR.bel("level = 0", [("pour", amount)] * 3 + [("shake",)] * shakes) == 1


@pytest.mark.parametrize("missing", [None, float("nan"), np.nan, pd.NA, "_", ""])
@pytest.mark.parametrize("repeats", [1, 30, 100])
def test_a_missing_cell_is_summed_out(missing, repeats):
    rows = [("step", 1, missing), ("look", "door"), ("look", missing)] * repeats
    texts = ["step(1, _)", "look(door)"] * repeats
    corridor = theory("corridor")
    assert corridor.bel("pos = 1", rows) == pytest.approx(corridor.bel("pos = 1", texts))


@pytest.mark.parametrize("repeats", [1, 30])
def test_cells_that_only_pad_a_table_are_dropped(repeats):
    rows = [("pour", 0.01, None), ("shake", None, None)] * repeats
    frame = pd.DataFrame(rows)
    assert JAR.bel(f"level = 0.9 - {repeats} / 100", frame) == 1
    assert JAR.track().do_all(frame).bel(f"level = 0.9 - {repeats} / 100") == 1


def test_true_is_not_one_in_a_row():
    rows = [("name", 1)] * 200 + [("name", 1), ("name", True)] * 20
    assert JAR.trace("label = true", rows)[201:] == [0, 1] * 20


@pytest.mark.parametrize(
    ("action", "formula"),
    [
        (("name", "New York"), "label = 'New York'"),
        (("name", "it's 50%, N/A (\\"), "label = 'it\\'s 50%, N/A (\\\\'"),
        (("name", "1st"), "label = '1st'"),
        (("pour", "-9 / (2 - 12)"), "level = 0"),
        (("name", "Küche"), "label = 'Küche'"),
        ("name('a, 1, (b')", "label = 'a, 1, (b'"),
        ("name(room(3))", "label = room(3)"),
        (("pour_all", [0.5, 0.4]), "level = 0"),
    ],
)
def test_symbols_and_lists_stay_whole(action, formula):
    assert JAR.bel(formula, [action]) == 1
    assert JAR.bel(formula, ", ".join(read_history([action]).texts())) == 1


def test_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "días.txt"
    path.write_bytes("\ufeff# café\r\nfwd(-2)\r\n\r\nsonar(8)".encode())
    assert theory("wall").bel("h =< 5", path) == pytest.approx(README_VALUE, abs=1e-12)


def test_an_error_in_a_file_names_its_line(tmp_path):
    path = tmp_path / "log.txt"
    path.write_text("fwd(1)\n\nsonnar(3)\n")
    with pytest.raises(sitcalc.QueryError, match=r"action 2 of 2, sonnar\(3\).*log.txt:3.*`sonar"):
        theory("wall").bel("h =< 5", path)
    path.write_text("fwd(1)\nfwd(2\nfwd(3)\n")
    with pytest.raises(sitcalc.QueryError, match=r"log.txt:2: a bracket is never closed"):
        theory("wall").bel("h =< 5", path)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (["fwd(1)", "fwd(h)"], "action 2 of 2"),
        (["fwd(_)"], "action 1 of 1"),
        ([("fwd", reduce(lambda inner, _: [inner], range(5000), 1))], "too large"),
        (["fwd(1), fwd(2)"], "action 1 of 1"),
        (["fwd(1)", "sonar(True)"], "action 2 of 2.*`True` is a variable"),
        (["grasp([_A, _A])"], "`_A` is a variable"),
        (["sonar(far)"], "not the symbol `far`"),
        ([("fwd", 1)] * 40 + [("fwd", float("inf"))], "action 41 of 41: inf"),
        ([("fwd", 1)] * 40 + [()], "action 41 of 41"),
        ([("fwd", 1)] * 400 + [(2, 1)], "action 401 of 401"),
        ([("fwd", {1})], "not a number, a symbol or a list"),
        ([3], "neither a string nor a tuple"),
        (["fwd(\0)"], "control character"),
        ("fwd(1))", "closes nothing"),
        ("do(fwd(1), fwd(2), s0)", "a situation is written"),
        (None, "not NoneType"),
        ({"fwd(1)"}, "not set"),
    ],
)
def test_a_bad_history_is_refused(history, message):
    with pytest.raises(sitcalc.QueryError, match=message):
        theory("wall").bel("h =< 5", history)


def test_a_situation_may_be_very_deep():
    situation = "do(fwd(1), do(fwd(-1), " * 15_000 + "s0" + ")" * 30_000
    assert theory("wall_discrete").bel("h = 2", situation) == pytest.approx(0.1)


def test_an_action_nested_without_reason_is_refused():
    with pytest.raises(sitcalc.LimitExceeded, match="1,000 brackets"):
        theory("wall").bel("h < 3", "fwd(" + "max(0, " * 10_000 + "1" + ")" * 10_001)


def test_a_history_without_end_is_refused(monkeypatch):
    monkeypatch.setattr("sitcalc.history.MAX_ACTIONS", 1000)
    monkeypatch.setattr("sitcalc.history.history.MAX_ACTIONS", 1000)
    with pytest.raises(sitcalc.LimitExceeded, match="1,000 actions"):
        theory("wall").bel("h =< 5", iter(lambda: "fwd(1)", None))


def test_any_text_gives_a_belief_or_an_error():
    random = np.random.default_rng(0)
    pieces = [
        "fwd(",
        "sonar(",
        "do(",
        "s0",
        ")",
        ")",
        "[",
        "]",
        ",",
        "\n",
        "'",
        "%",
        "_",
        "1",
        "-2",
    ]
    pieces += [".", "e9", " ", "é", "\\", "fwd(1)", "sonar(3),", '"', "1e999"]
    answered = 0
    for _ in range(1500):
        text = "".join(random.choice(pieces, random.integers(1, 7)))
        try:
            answered += 0 <= theory("wall_discrete").bel("h =< 5", text) <= 1
        except sitcalc.SitcalcError:
            continue
    assert answered > 50


def test_a_history_is_the_same_across_batches(monkeypatch):
    actions = [f"pour({n}.5)" if n % 3 else f"name('{n}')" for n in range(20)]
    monkeypatch.setattr("sitcalc.history.numerals._BATCH", 3)
    history = read_history(actions)
    assert list(history) == actions
    assert history.numerals.floats.tolist() == [n + 0.5 for n in range(20) if n % 3]


@pytest.mark.parametrize("cells", [(1, True), (True, 1), (False, 0.0), (0, False)])
def test_one_row_among_many_equal_ones_keeps_a_truth_value_apart_from_a_number(cells):
    usual, odd = cells
    texts = read_history([("see", usual)] * 200 + [("see", odd)]).texts()
    assert (texts[0], texts[-1]) == (f"see({usual})".lower(), f"see({odd})".lower())


def test_many_rows_keep_their_order_and_their_numbers(monkeypatch):
    monkeypatch.setattr("sitcalc.history.rows._BLOCK", 50)
    kinds = [
        lambda k: (("a", k / 7, None, np.int64(k)), f"a({k / 7}, _, {k})", [k / 7, k]),
        lambda k: (("b", 10**20 + k), f"b({10**20 + k})", [1e20]),
        lambda k: (("b", np.float64(-k), "up"), f"b({-k:.1f}, up)", [-k]),
    ]
    rows, texts, numbers = zip(*(kinds[k * k // 9 % 3](k) for k in range(1, 400)), strict=True)
    history = read_history(rows)
    assert list(history) == list(texts)
    assert len(history.shapes) == 3
    floats = history.numerals.floats
    found = [floats[first:][: history.slots(i)].tolist() for i, first in enumerate(history.first)]
    assert found == list(numbers)
