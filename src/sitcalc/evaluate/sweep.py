"""Carries each independent part of a run in the first kind of block that can hold it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import NamedTuple, TypeVar

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import (
    Block,
    Estimate,
    NeedsHistory,
    Settings,
    Stopped,
    Unsuited,
    Violation,
    worst,
)
from sitcalc.evaluate.parts import Part, Parts, draws_reals, restricted
from sitcalc.evaluate.ties import settled
from sitcalc.memo import Memo, kept_on_first, remembered
from sitcalc.steps.operations import Weigh
from sitcalc.steps.step import Run, Step

Result = TypeVar("Result")

# From the most exact to the most general. Each is imported only if a run gets that far.
_EXACT = ["Discrete", "Gaussian", "Piecewise", "Panels", "Nested", "Parameter"]
LADDER = [*_EXACT, "Product", "GaussianSums", "Particles"]

_LADDER_OF = {"sampling": ["Particles"], "linearized": ["Discrete", "Gaussian", "Linearized"]}
_FOR_REALS = frozenset([*_EXACT[1:], "GaussianSums"])
_SAME_IDEA = ["Piecewise", "Nested"]
_HOME = {
    "Gaussian": "gaussian.block",
    "Linearized": "kalman.block",
    "Product": "particles.product",
    "GaussianSums": "kalman.sums",
    **{name: f"quadrature.{name.lower()}" for name in _EXACT[2:]},
}

# Parts that were joined for a question are carried on too, but only the latest few.
_JOINED_KEPT = 8


class _Held(NamedTuple):
    """`refusals` are those of the rungs before."""

    block: Block
    rung: int
    refusals: tuple[str, ...] = ()


class Sweep:
    """The joint weight after a run that starts with the priors. Raises `Stopped` if there is none.

    A part is worked out only once it is asked about, unless it might leave no world.
    """

    def __init__(self, run: Run, settings: Settings) -> None:
        self.settings = settings
        self._whole = parts = Parts(settled(run))
        self._part_of = parts.of_name
        self._held: dict[Part, _Held] = {}
        # For a part whose own block could not answer a question, the block that could.
        self._further: dict[Part, _Held] = {}
        # Those that were carried on from the sweep before. They go further only if asked again.
        self._spare: dict[Part, _Held] = {}
        self._start = run.part(slice(1))
        # A part is weighed, or infinite, if any of its variables is among these.
        self._weighed = self._infinite = frozenset[str]()
        _first_stop(self._check, self._take_in(parts))

    def after(self, run: Run, replay: Callable[[], Run]) -> Sweep:
        """The sweep after more steps, which may draw new variables.

        `replay` gives the whole run, those steps included. It is needed if they couple two parts.
        """
        onward = Parts(run)
        later = Sweep.__new__(Sweep)
        vars(later).update(vars(self))
        vars(later).pop("_whole", None)
        later._replay, later._held = replay, dict(self._held)
        later._further, later._spare = {}, {}
        begun = []
        for names in set(onward.of_name.values()):
            old = {self._part_of[name] for name in names if name in self._part_of}
            if len(old) > 1:
                return Sweep(replay(), self.settings)
            if new := names.difference(*old):
                later._grow(later._part_of[min(names - new)] if old else frozenset(), new)
                begun += [] if old else [names]
        stopping = later._take_in(onward)
        moving = {names for names in later._held if not names.isdisjoint(onward.of_name)}
        _first_stop(
            lambda names: later._advance(names, onward, names in begun),
            {*moving, *stopping, *begun},
        )
        for names in self._further.keys() & later._held.keys():
            with suppress(Unsuited, Stopped):
                held = self._further[names]
                block = held.block.after(onward.run_of(names)) if names in moving else held.block
                later._spare[names] = held._replace(block=block)
        return later

    def part_of(self, name: str) -> Part:
        return self._part_of[name]

    def is_finite(self, part: Part) -> bool:
        return part.isdisjoint(self._infinite)

    def ask(self, names: Iterable[str], question: Callable[[Block], Result]) -> Result:
        """Put `question` to a block that holds `names`, or to a more general one if it must be."""
        joined = self._joined(names)
        held = self._held.get(joined) or self._hold(joined)
        try:
            try:
                return question(held.block)
            except NeedsHistory:
                held = self._held[joined] = self._anew(joined, held.rung, held.refusals)
                return question(held.block)
        except Unsuited as refusal:
            if joined not in self._further:
                refusals = (*held.refusals, str(refusal))
                spare = self._spare.get(joined)
                self._further[joined] = spare or self._anew(joined, held.rung + 1, refusals)
        answer, self._further[joined] = _answer(
            question, self._further[joined], lambda: self._whole.run_of(joined), self.settings
        )
        return answer

    def why(self, names: Iterable[str] | None = None) -> str:
        """What has kept these variables, or any, from the more exact blocks."""
        asked = None if names is None else self._joined(names)
        held = {**self._held, **self._further}.items()
        own = [block for part, block in held if asked is None or not asked.isdisjoint(part)]
        return reason(max((block.refusals for block in own), key=len, default=()), self.settings)

    @property
    def has_reals(self) -> bool:
        """Whether some draw has infinitely many values."""
        return bool(self._infinite)

    @property
    def holds_approximation(self) -> bool:
        """Whether some part that has been worked out has no exact block."""
        return any(held.block.is_approximate for held in self._held.values())

    def is_approximate(self, names: Iterable[str]) -> bool:
        """Whether no exact block holds these variables."""
        joined = self._joined(names)
        return (self._held.get(joined) or self._hold(joined)).block.is_approximate

    def log_weight(self) -> Estimate:
        """Under the normalised prior."""
        terms = [Estimate(0.0, 0.0, "sum")]
        for part in sorted(set(map(self.part_of, self._weighed)), key=min):
            total, prior = self.ask(part, _log_weight), self._log_normaliser(part)
            terms += [total, prior._replace(value=-prior.value)]
        values, errors, methods = zip(*terms, strict=True)
        return Estimate(sum(values), sum(errors), worst(methods))

    @remembered
    def _whole(self) -> Parts:
        return Parts(settled(self._replay()))

    _replay: Callable[[], Run]

    def _joined(self, names: Iterable[str]) -> Part:
        parts = set(map(self.part_of, names))
        return parts.pop() if len(parts) == 1 else frozenset[str]().union(*parts)

    def _anew(self, names: Part, rung: int, refusals: tuple[str, ...]) -> _Held:
        return _solved(self._whole.run_of(names), self.settings, rung, refusals)

    def _take_in(self, parts: Parts) -> set[Part]:
        """Note what these steps do to each part, and give those that might stop."""
        named = [(next(iter(strand.names)), strand) for _, strand in parts.strands]
        if new := {name for name, strand in named if strand.weighs} - self._weighed:
            self._weighed |= new
        if new := {name for name, strand in named if not strand.is_finite} - self._infinite:
            self._infinite |= new
        return {self._part_of[name] for name, strand in named if strand.may_stop}

    def _grow(self, part: Part, new: Part) -> None:
        grown = part | new
        self._part_of = self._part_of | dict.fromkeys(grown, grown)
        held = self._held.items()
        self._held = {names if names.isdisjoint(part) else names | new: h for names, h in held}

    def _check(self, part: Part) -> None:
        if not self.is_finite(part):
            # Evidence could hide that the prior alone has no finite weight.
            self._log_normaliser(part)
        self._hold(part)

    def _hold(self, names: Part) -> _Held:
        if self._is_joined(names):
            joined = list(filter(self._is_joined, self._held))
            if len(joined) >= _JOINED_KEPT:
                self._held.pop(joined[0], None)
        held = self._held[names] = _solved(self._whole.run_of(names), self.settings)
        return held

    def _is_joined(self, names: Part) -> bool:
        return bool(names) and names != self.part_of(next(iter(names)))

    def _advance(self, names: Part, onward: Parts, is_new: bool) -> None:
        if is_new:
            self._held[names] = _solved(onward.run_of(names), self.settings)
            return
        if held := self._held.pop(names, None):
            try:
                self._held[names] = held._replace(block=held.block.after(onward.run_of(names)))
                return
            except Unsuited:
                pass
        self._hold(names)

    def _log_normaliser(self, part: Part) -> Estimate:
        step = restricted(self._start.steps[0], part)
        if not any(isinstance(operation, Weigh) for operation in step.operations):
            return Estimate(0.0, 0.0, "sum")
        known = _normalisers(step)
        if (found := known.get(self.settings)) is None:
            start = replace(self._start, steps=[step])
            held = _solved(start, self.settings)
            found, _ = _answer(_log_weight, held, lambda: start, self.settings)
            known.keep(self.settings, found)
        return found


@kept_on_first
def _normalisers(prior: Step) -> Memo[Settings, Estimate]:
    return Memo(4)


def _answer(
    question: Callable[[Block], Result], held: _Held, run: Callable[[], Run], settings: Settings
) -> tuple[Result, _Held]:
    while True:
        try:
            return question(held.block), held
        except NeedsHistory:
            held = _solved(run(), settings, held.rung, held.refusals)
        except Unsuited as refusal:
            held = _solved(run(), settings, held.rung + 1, (*held.refusals, str(refusal)))


def _log_weight(block: Block) -> Estimate:
    return block.log_weight()


def _solved(run: Run, settings: Settings, rung: int = 0, refusals: tuple[str, ...] = ()) -> _Held:
    names = ladder(settings)
    for place in range(rung, len(names)):
        check_deadline()
        if names[place] in _FOR_REALS and refusals and not any(map(draws_reals, run.steps)):
            continue
        try:
            return _Held(block_named(names[place]).of(run, settings), place, refusals)
        except Unsuited as refusal:
            # Whatever is too much for Piecewise, Nested has a better word on.
            refusals = (
                *refusals,
                "" if names[place : place + 3 : 2] == _SAME_IDEA else str(refusal),
            )
    raise unevaluable(refusals)


def ladder(settings: Settings) -> list[str]:
    return _LADDER_OF.get(settings.method or "", LADDER)


def reason(refusals: Sequence[str], settings: Settings) -> str:
    """The refusals of the more exact blocks, as one sentence."""
    if settings.method == "sampling":
        return "Sampling was asked for."
    listed = "; ".join(dict.fromkeys(filter(None, refusals)))
    return f"No more exact method applies: {listed}." if listed else ""


def unevaluable(refusals: Sequence[str]) -> LimitExceeded:
    return LimitExceeded(f"this cannot be evaluated: {refusals[-1]}")


@cache
def block_named(name: str) -> type[Block]:
    return getattr(import_module(f"sitcalc.evaluate.{_HOME.get(name, name.lower())}"), name)


def _first_stop(work: Callable[[Part], None], parts: Iterable[Part]) -> None:
    """Do all parts, for the one that stops first may come last. No world means no violation."""
    stops = []
    for part in sorted(parts, key=lambda part: min(part, default="")):
        try:
            work(part)
        except Stopped as stop:
            stops.append(stop)
    if stops:
        raise min(stops, key=lambda stop: (stop.index, isinstance(stop, Violation)))
