"""Tables of `define` facts, whose rows are stored, checked and sent in bulk."""

import itertools
import math
import random

import pytest

from sitcalc import TheoryError, load, loads

COINS = "fluent(x, [a, b]). fluent(y, [a, b]). fluent(z, [a, b]).\n"
FAIR = "categorical([1::a, 1::b])"


@pytest.mark.parametrize(
    "clauses",
    [
        f"prior(x, t(y)). prior(y, t(x)). define(t(a), {FAIR}). define(t(b), {FAIR}).",
        "prior(x, t(z)). prior(y, x). define(t(a), a). define(t(b), y).",
        f"prior(x, t(z)). prior(y, x). define(t(a), {FAIR}). define(t(b), categorical([1::y])).",
        "prior(x, t(z)). prior(y, x). define(t(a), a). define(t(b), w). define(w, y).",
        "prior(x, t(z)). prior(y, x). define(t(a), a). other. define(t(_), y).",
        "prior(x, t(z)). prior(y, x). define(t(a), a). :- assertz(define(t(b), y)).",
    ],
)
def test_loading_finds_a_cycle_through_a_table(clauses):
    with pytest.raises(TheoryError, match="cycle|circle|depends"):
        loads(COINS + clauses)


def test_tables_may_share_rows_and_take_turns():
    theory = loads(
        COINS
        + f"""prior(x, categorical([0.3::a, 0.7::b])). prior(y, t(x)). prior(z, u(y)).
        define(t(a), categorical([0.3::a, 0.7::b])). define(u(a), {FAIR}).
        define(t(b), {FAIR}). define(u(b), categorical([0.3::a, 0.7::b]))."""
    )
    y = 0.3 * 0.3 + 0.7 * 0.5
    assert theory.bel("z = a") == pytest.approx(y * 0.5 + (1 - y) * 0.3)


def test_a_body_can_call_the_rows():
    theory = loads("define(t(a), 0.5). define(t(b), 0.25). small(K) :- define(t(K), P), P < 0.3.")
    assert (theory.bel("small(a)"), theory.bel("small(b)")) == (0, 1)


@pytest.mark.parametrize(
    "first",
    [
        "define(t(K), 1) :- K = b.",
        "define(H, 1) :- member(H, [t(b)]).",
        ":- assertz(define(t(b), 1)).",
        "define(t(b), 1). :- true.",
    ],
)
def test_rows_keep_their_place_among_other_clauses(first):
    theory = loads(
        f"""define(t(a), 0). {first} define(t(c), 2). define(t(d), 3). define(t(_), 9).
        in_order :- findall(V, define(t(_), V), [0, 1, 2, 3, 9])."""
    )
    assert theory.bel("in_order") == 1


def test_a_row_that_disagrees_with_an_earlier_one_is_a_fault():
    rows = "define(t(a), 1).\ndefine(t(b), 2).\ndefine(u(a), 0).\ndefine(t(b), {})."
    assert loads(rows.format(2)).bel("t(b) = 2") == 1
    with pytest.raises(TheoryError, match="disagree") as fault:
        loads(rows.format(3))
    assert fault.value.line == 4


def test_rows_may_be_in_an_included_file(tmp_path):
    (tmp_path / "rows.pl").write_text("define(t(b), 2). define(t(c), 3). define(u(a), 4).")
    (tmp_path / "main.pl").write_text("define(t(a), 1). :- include(rows). define(u(b), 5).")
    assert load(tmp_path / "main.pl").bel("t(a) + t(b) + t(c) + u(a) + u(b) = 15") == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_first_of_many_rows_with_wildcards_counts(seed):
    source, values = random.Random(seed), ["a", "b", "c"]
    rows = [tuple(source.choices([*values, "_"], [2, 2, 2, 1], k=4)) for _ in range(60)]
    rows = list(dict.fromkeys([*rows, ("_",) * 4]))
    chances = [source.randrange(100) for _ in rows]
    table = loads(
        "fluent(p(I)) :- between(1, 4, I).  prior(p(_), categorical([1::a, 2::b, 3::c]))."
        " fluent(q).  prior(q, t(p(1), p(2), p(3), p(4))).\n"
        + "".join(
            f"define(t({', '.join(row)}), bernoulli({chance} / 100)).\n"
            for row, chance in zip(rows, chances, strict=True)
        )
    )
    truth = 0.0
    for world in itertools.product(values, repeat=4):
        fits = (all(a in ("_", b) for a, b in zip(row, world, strict=True)) for row in rows)
        chance = next(itertools.compress(chances, fits))
        truth += chance / 100 * math.prod((values.index(value) + 1) / 6 for value in world)
    assert table.bel("q") == pytest.approx(truth, abs=1e-12)
