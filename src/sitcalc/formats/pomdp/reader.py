"""From the rules of a `.pomdp` file to its POMDP."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np

from sitcalc.errors import TheoryError
from sitcalc.formats.numbers import NUMBER
from sitcalc.formats.pomdp.syntax import LISTS, MOST_ENTRIES, RESET, PomdpFile
from sitcalc.systems.experiments import Alphabet
from sitcalc.systems.linear.kernel import Kernel, by_arrival
from sitcalc.systems.names import Names
from sitcalc.systems.rewards import Payoff, expected_rewards
from sitcalc.systems.stochastic import POMDP, row_fault
from sitcalc.systems.storage.arrays import Ints, gather
from sitcalc.systems.storage.tables import ROW_TOLERANCE, Pool, Table
from sitcalc.systems.storage.wildcards import ANY, Rules


def read_pomdp(source: str) -> POMDP:
    return _Reader(PomdpFile(source)).pomdp()


class _Reader:
    def __init__(self, file: PomdpFile) -> None:
        self.file = file
        self.states, self.actions, self.seen = (
            Names.given(axis[:-1], file.names(axis), len(file.positions[axis])) for axis in LISTS
        )
        self.size = len(self.states)
        self.start = self._start()
        # `reset` stands for the start's probabilities, which therefore join the pool.
        self.start_codes = len(file.numbers)
        resets = self.start.fractions()[0] if (self._rules("T")[1] == RESET).any() else {}
        self.resets = np.array(list(resets), np.intp)
        numbers = [*file.numbers, *resets.values(), 0]
        self.pool = Pool(numbers)
        self.nonzero = np.array([bool(number) for number in numbers])

    def pomdp(self) -> POMDP:
        moves = self._table(*self._transition_rules())
        self._check(moves, "T", "moves from", np.arange(len(moves)))
        if self.file.entries["OO"].flat:
            kernel = self._kernel_by_move(moves)
        else:
            shows = self._sightings(len(moves))
            self._check(shows, "O", "observations on entering", np.arange(len(shows)))
            action, target = np.divmod(np.arange(len(shows)), self.size)
            kernel = Kernel.on_moves(by_arrival(moves), action, target, shows, self.size)
        return POMDP.of_parts(
            state_names=self.states,
            alphabet=Alphabet(self.actions, self.seen, False),
            start_table=self.start,
            joint=kernel,
            payoff=self._payoff(kernel),
        )

    def _sightings(self, arrivals: int) -> Table:
        if self.file.is_mdp:
            return Table.certain(np.arange(arrivals) % self.size, self.size)
        return self._table(*self._rules("O"))

    def _rules(self, table: str) -> tuple[Rules, Ints, Ints]:
        return self.file.entries[table].rules(self.file.shape(table))

    def _start(self) -> Table:
        file, everywhere = self.file, range(self.size)
        at, words = file.headers.get("start", (0, []))
        form = file.start_form() if words else ":"
        if form == ":" and words in ([], ["uniform"]):
            return Table.of_rows([dict.fromkeys(everywhere, 1)], self.size)
        if form == ":" and self._is_vector(words):
            numbers = [file.numbers[file.code(word, at + 2 + i)] for i, word in enumerate(words)]
            if len(numbers) != self.size:
                file.fail(at, f"start has {len(numbers)} probabilities, for {self.size} states")
            table = Table.of_rows([dict(enumerate(numbers))], self.size)
            table.check_rows(
                lambda _, why: TheoryError(f"the probabilities of start {why}", line=file.line(at))
            )
            return table
        first = at + (2 if form == ":" else 3)
        named = {file.position("states", word, first + i) for i, word in enumerate(words)}
        chosen = [state for state in everywhere if (state in named) != (form == "exclude")]
        if not chosen:
            file.fail(at, "start excludes every state")
        return Table.of_rows([dict.fromkeys(chosen, 1)], self.size)

    def _is_vector(self, words: list[str]) -> bool:
        """`start: 0 1` is a vector if there are two states, and else a list of states."""
        if not all(map(NUMBER.fullmatch, words)):
            return False
        total = sum(map(float, words))
        is_distribution = len(words) == self.size and abs(total - 1) <= ROW_TOLERANCE
        return is_distribution or len(set(words)) < len(words) or not "".join(words).isdigit()

    def _transition_rules(self) -> tuple[Rules, Ints, Ints]:
        """With each `reset` spelt out: a rule that clears, then one for each state of the start."""
        rules, codes, tokens = self._rules("T")
        counts = np.where(codes == RESET, 1 + len(self.resets), 1)
        self._check_size(counts, tokens)
        bounds = np.concatenate([[0], np.cumsum(counts)])
        rule, index = gather(bounds, np.arange(len(codes)))
        patterns, codes, part = rules.patterns[rule], codes[rule], index - bounds[rule] - 1
        spelt = part >= 0
        patterns[spelt, 2], codes[spelt] = self.resets[part[spelt]], self.start_codes + part[spelt]
        return Rules(rules.shape, patterns), codes, tokens[rule]

    def _check_size(self, sizes: Ints, tokens: Ints) -> None:
        for token in tokens[np.cumsum(sizes, dtype=float) > MOST_ENTRIES][:1]:
            self.file.limit(token, f"a table may have {MOST_ENTRIES:,} entries that are not 0")

    def _table(self, rules: Rules, codes: Ints, tokens: Ints) -> Table:
        chosen = np.flatnonzero(self.nonzero[codes])
        self._check_size(rules.sizes()[chosen], tokens[chosen])
        cells = rules.covered(chosen)
        row = cells[0] * self.size + cells[1]
        count = len(self.actions) * self.size
        return self._nonzero(row, cells[2], codes[rules.deciding(cells)], count, rules.shape[2])

    def _nonzero(self, row: Ints, column: Ints, code: Ints, count: int, width: int) -> Table:
        kept = self.nonzero[code]
        return Table(width, row[kept], column[kept], code[kept], self.pool, np.ones(count, bool))

    def _check(self, table: Table, name: str, what: str, rows: Ints) -> None:
        """`rows` gives the action and state that each row of `table` is about."""
        table.check_rows(partial(self._fault, name, what, rows))

    def _fault(self, name: str, what: str, rows: Ints, row: int, complaint: str) -> TheoryError:
        rules, _, tokens = self._rules(name)
        about = rules.patterns[:, :2]
        touching = tokens[((about == divmod(rows[row], self.size)) | (about == ANY)).all(axis=1)]
        token = touching[-1] if len(touching) else self.file.headers["states"][0]
        message = row_fault(what, int(rows[row]), complaint, self.states, self.actions)
        hint = "" if len(touching) else f": no `{name}:` entry gives them"
        return TheoryError(message + hint, line=self.file.line(token))

    def _kernel_by_move(self, moves: Table) -> Kernel:
        """With `OO:` an observation depends on the state left, so each move is an arrival."""
        (plain, *plain_rest), (full, *full_rest) = self._rules("O"), self._rules("OO")
        codes, tokens = np.hstack([plain_rest, full_rest])
        order = np.argsort(tokens, kind="stable")
        patterns = np.vstack([np.insert(plain.patterns, 1, ANY, axis=1), full.patterns])
        count, width = len(moves.row), len(self.seen)
        self._check_size(np.array([count * width]), full_rest[1][:1])
        move, seen = np.divmod(np.arange(count * width), width)
        action, source = np.divmod(moves.row, self.size)
        cells = action[move], source[move], moves.column[move], seen
        deciding = Rules(full.shape, patterns[order]).deciding(cells)
        shows = self._nonzero(move, seen, np.append(codes[order], -1)[deciding], count, width)
        self._check(shows, "OO", "observations on leaving", moves.row)
        arrivals = moves.with_columns(np.arange(count), count)
        return Kernel.on_moves(arrivals, action, moves.column, shows, self.size)

    def _payoff(self, kernel: Kernel) -> Payoff:
        file, payoff = self.file, Payoff(fully_observed=self.file.is_mdp)
        if "discount" in file.headers:
            at, words = file.headers["discount"]
            discount = file.number(words[0], at) if len(words) == 1 else Decimal(-1)
            if not 0 <= discount <= 1:
                file.fail(at, "the discount must be one number from 0 to 1")
            payoff = replace(payoff, discount=float(discount))
        at, words = file.headers.get("values", (0, ["reward"]))
        if words not in (["reward"], ["rewards"], ["cost"], ["costs"]):
            file.fail(at, "`values:` must be `reward` or `cost`")
        rules, codes, _ = self._rules("R")
        if file.is_mdp:
            rules = Rules((*rules.shape, 1), np.insert(rules.patterns, 3, ANY, axis=1))
        if len(codes):
            detail = rules, self.pool.floats[codes]
            payoff = replace(payoff, expected=expected_rewards(kernel, *detail), detail=detail)
        return replace(payoff, costs=words[0].startswith("cost"))
