"""Truncates each draw with too many values to a window, and bounds the weight that this loses.

The integers are covered with blocks. Those whose envelope comes within a `margin` of the highest
are split again and again, and what remains of them is the window. The loss is at most

    (envelopes of the other blocks) + (states dropped) * exp(-margin) * (greatest likelihood)

and its share of the weight that is kept goes into the error of an answer.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from sitcalc.evaluate.block import Unsuited, diverges
from sitcalc.evaluate.discrete.envelope import ALL_BLOCKS, UNBOUNDED, Envelope
from sitcalc.evaluate.discrete.outcomes import CONCENTRATED, MOST_OUTCOMES, Truncated
from sitcalc.evaluate.discrete.witnesses import witnesses
from sitcalc.memo import Memo, kept_on_first
from sitcalc.steps.operations import Draw, Operation
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import is_rational

# It is empty for a draw that is truncated in each world by itself, around its mean.
Window = tuple[range, ...]
# The earlier history and the latest run, so that adding one copies nothing.
History: TypeAlias = "tuple[History, Run] | None"

# Limit: the values of one window.
MOST_VALUES = 2**17
# Tuning: a law with a peak is mostly tails, long before it is too large to list.
_MOST_PEAKED_VALUES = 2**12
# Tuning: how many nats a first window reaches, and how blocks are split.
_FIRST_MARGIN = 32.0
_SHORT_BLOCK = 4
_SPLITS = 16
# Limit: floats cannot split a block that is this many times shorter than its distance from 0.
_FINEST_SPLIT = 2.0**46


@dataclass(frozen=True)
class Tails:
    """The `envelopes` are those of the blocks outside the `windows`, and so are the `probes`.

    The `history` is kept for cutting again further out.
    """

    windows: Mapping[Draw, Window]
    priors: Collection[Draw]
    envelopes: Sequence[Envelope]
    probes: Sequence[Envelope]
    margin: float
    history: History

    @staticmethod
    def of(runs: Sequence[Run], margin: float) -> Tails:
        """A world is lost by the first draw to leave its window, so earlier priors keep theirs."""
        windows: dict[Draw, Window] = {}
        priors: dict[Draw, Window] = {}
        envelopes: list[Envelope] = []
        probes: list[Envelope] = []
        history: History = None
        for run in runs:
            history = history, run
        for draw, is_prior in _wide_draws(runs).items():
            cuts = [cut(run, priors) for run in runs]
            windows[draw], (envelope, *probe) = _window(draw, cuts, margin, is_prior)
            priors |= {draw: windows[draw]} if is_prior else {}
            envelopes.append(envelope)
            probes += probe
        if any(each.suspects for each in (*envelopes, *probes)):
            for draw, values in witnesses(runs, _wide_draws(runs)):
                windows[draw] = windows[draw] and including(windows[draw], values)
        return Tails(windows, priors, envelopes, probes, margin, history)

    @property
    def state_margin(self) -> float:
        """A count that every action adds to would spread for ever, unless light states are dropped.

        However light a state is, an error in it counts.
        """
        return self.margin if self._ceiling < UNBOUNDED and not self.probes else math.inf

    def cut(self, run: Run) -> Run:
        return cut(run, self.windows, self.state_margin)

    def lost(self, dropped: int = 0) -> float:
        """A bound on the log of the weight outside the windows and in `dropped` states."""
        states = math.log(dropped) - self.margin + self._ceiling if dropped else -math.inf
        pairs = zip(self.windows.values(), self.envelopes, strict=True)
        bounds = np.concatenate([[states], *(each.bounds for window, each in pairs if window)])
        return float(np.logaddexp.reduce(bounds))

    @property
    def _ceiling(self) -> float:
        pairs = zip(self.windows, self.envelopes, strict=True)
        return min((e.ceiling for draw, e in pairs if draw not in self.priors), default=math.inf)

    @property
    def runs(self) -> list[Run]:
        runs, history = [], self.history
        while history:
            history, run = history
            runs.append(run)
        return runs[::-1]

    def after(self, run: Run) -> Tails:
        if not _wide_draws([run]).keys() <= self.windows.keys():
            raise Unsuited("a new draw needs a window")
        envelopes = [envelope.after(run) for envelope in self.envelopes]
        probes = [probe.after(run) for probe in self.probes]
        pairs = zip([*envelopes, *probes], [*self.envelopes, *self.probes], strict=True)
        if any(later.suspects > earlier.suspects for later, earlier in pairs):
            raise Unsuited("an error may lie outside the windows")
        return replace(self, envelopes=envelopes, probes=probes, history=(self.history, run))


def around_faults(run: Run) -> Run | None:
    """With only the values that may meet an error, for when no window can hold the rest."""
    windows: dict[Draw, Window] = {}
    for draw, values in witnesses([run], _wide_draws([run])):
        windows[draw] = including(windows.get(draw, ()), values)
    return cut(run, windows) if windows else None


def first_margin(run: Run) -> float:
    """Dropping light states as well loses more, so an action's draw starts further out."""
    return _FIRST_MARGIN * (1 if all(_wide_draws([run]).values()) else 2)


def is_wide(draw: Draw) -> bool:
    """Whether it has too many values to list, so that it needs a window."""
    for law in draw.laws:
        low, high = law.support
        if low is None or high is None:
            return True
        count: Any = (high - low).value
        is_flat = law.family.name == "discrete_uniform"
        if is_rational(count) and count >= (MOST_VALUES if is_flat else _MOST_PEAKED_VALUES):
            return True
    return False


def cut(run: Run, windows: Mapping[Draw, Window], margin: float = math.inf) -> Run:
    """With a `margin`, an action's draw also loses outcomes that add up to exp(-`margin`)."""
    steps = [
        _cut_step(step, windows, math.inf if run.index[at[0]] == START else margin)
        for step, at in zip(run.steps, run.positions, strict=True)
    ]
    return replace(run, steps=steps)


def _cut_step(step: Step, windows: Mapping[Draw, Window], margin: float) -> Step:
    draws = [op for op in step.operations if isinstance(op, Draw) and op.laws]
    own = tuple(map(windows.get, draws))
    if not draws or (not any(own) and margin == math.inf):
        return step
    steps = _cuts(step)
    if found := steps.get((own, margin)):
        return found
    each = margin + math.log(MOST_OUTCOMES)
    truncated: dict[Operation, Operation] = {
        draw: Truncated(draw.name, draw.branches, window or None, each, axiom=draw.axiom)
        for draw, window in zip(draws, own, strict=True)
        if window or margin < math.inf
    }
    return steps.keep((own, margin), Step(tuple(truncated.get(op, op) for op in step.operations)))


@kept_on_first
def _cuts(_: Step) -> Memo[tuple[tuple[Window | None, ...], float], Step]:
    return Memo(8)


def _wide_draws(runs: Sequence[Run]) -> dict[Draw, bool]:
    """In the order in which they first come, each with whether it is a prior."""
    found: dict[Draw, bool] = {}
    for run in runs:
        for position in sorted(positions[0] for positions in run.positions):
            for operation in run.steps[run.order[position]].operations:
                if isinstance(operation, Draw) and operation not in found and is_wide(operation):
                    found[operation] = run.index[position] == START
    return found


def _window(
    draw: Draw, runs: Sequence[Run], margin: float, is_prior: bool
) -> tuple[Window, list[Envelope]]:
    """The values of `draw` that matter, and the envelope of the others, with a probe if need be."""
    starts, stops = ALL_BLOCKS
    while True:
        envelope = reduce(Envelope.after, runs, Envelope(draw, starts, stops))
        envelopes = [envelope]
        is_harmless = not (is_prior or envelope.suspects) and envelope.ceiling < UNBOUNDED
        if is_harmless and all(
            law.family.name in CONCENTRATED and not law.is_cut for law in draw.laws
        ):
            return (), envelopes
        if envelope.suspects and not is_prior:
            envelopes.append(reduce(Envelope.after, runs, Envelope(draw, starts, stops, True)))
        if envelope.diverges and runs[-1].index[-1] == START:
            raise diverges(runs[0], 0)
        is_kept = _that_matter(envelope.bounds, envelopes[-1].fault_times, margin)
        is_long = is_kept & (stops - starts > _SHORT_BLOCK)
        is_far = np.abs(starts) > _FINEST_SPLIT * (stops - starts)
        if _SHORT_BLOCK * is_kept.sum() > MOST_VALUES or (is_kept & is_far).any():
            raise Unsuited("a draw has too many likely values to list")
        if not is_long.any():
            return _joined(starts[is_kept], stops[is_kept]), [e.without(is_kept) for e in envelopes]
        starts, stops = _split(starts, stops, is_long)


def _that_matter(bounds: Floats, fault_times: Floats, margin: float) -> np.ndarray:
    """The blocks near the top, and the likeliest and soonest others that may hold an error."""
    top = bounds.max(where=bounds < UNBOUNDED, initial=-math.inf)
    is_kept = bounds > top - margin
    is_left = ~is_kept & (bounds > -math.inf)
    for times in fault_times:
        suspects = np.flatnonzero(is_left & (times < math.inf))
        if len(suspects):
            for chosen in suspects, suspects[times[suspects] == times[suspects].min()]:
                is_kept[chosen[bounds[chosen].argmax()]] = True
    return is_kept


def including(window: Window, values: Floats) -> Window:
    missing = {int(x) for x in values if not any(int(x) in span for span in window)}
    return tuple(
        sorted([*window, *(range(x, x + 1) for x in missing)], key=lambda span: span.start)
    )


def _split(starts: Floats, stops: Floats, is_long: np.ndarray) -> tuple[Floats, Floats]:
    lengths = np.maximum((stops - starts)[is_long] / _SPLITS, _SHORT_BLOCK)
    inner = starts[is_long, None] + lengths[:, None] * np.arange(1, _SPLITS)
    edges = np.sort(np.concatenate([starts, stops[-1:], inner[inner < stops[is_long, None]]]))
    return edges[:-1], edges[1:]


def _joined(starts: Floats, stops: Floats) -> Window:
    """Where no value is possible the window is just 0, so that the exact method can say why."""
    if not len(starts):
        return (range(1),)
    gaps = np.flatnonzero(starts[1:] != stops[:-1])
    firsts, ends = starts[np.r_[0, gaps + 1]], stops[np.r_[gaps, -1]]
    return tuple(range(int(first), int(end)) for first, end in zip(firsts, ends, strict=True))
