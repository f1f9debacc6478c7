"""A loaded theory, and everything that can be asked of it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sitcalc.deadline import deadline
from sitcalc.engine.axioms import Axioms
from sitcalc.engine.rules import Source
from sitcalc.errors import QueryError
from sitcalc.files import PathLike, read_text
from sitcalc.history import Actions, read_history
from sitcalc.queries import belief
from sitcalc.queries.belief import Approximation, Belief, Trace, settings_of
from sitcalc.steps import Regressor
from sitcalc.steps.parameters import bindings
from sitcalc.steps.rulebook import Rulebook, ground_actions
from sitcalc.terms import Term

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from sympy import Expr

    from sitcalc.convert.alphabet import Observed
    from sitcalc.convert.dual import Dual
    from sitcalc.golog import Online, Plans, Simulation
    from sitcalc.policies.policy import Policy
    from sitcalc.queries.bounds import Bounds
    from sitcalc.queries.derivation import Derivation
    from sitcalc.queries.posterior import JointPosterior, Posterior
    from sitcalc.queries.regression import Regression
    from sitcalc.queries.tracker import Tracker
    from sitcalc.queries.trajectory import Trajectory
    from sitcalc.systems import System

Seconds = float | None


class Theory:
    """An action theory. It never changes, so threads may share it, and it pickles as its text.

    A history is one string, or a list of strings or of tuples such as `("sonar", 8.1)`. Each call
    gives up with `LimitExceeded` after `timeout` seconds.

    >>> wall = sitcalc.load("examples/wall.pl")
    >>> wall
    <Theory from examples/wall.pl>
    """

    def __init__(self, rulebook: Rulebook, parameters: Mapping[str, Term] | None = None) -> None:
        self.regressor = Regressor(rulebook, parameters or {})

    def __repr__(self) -> str:
        paths = [source.path or "text" for source in self._axioms.sources]
        values = [f"{name}={value}" for name, value in self.regressor.parameters.items()]
        return f"<Theory from {', '.join(paths + values)}>"

    def _repr_html_(self) -> str:
        from html import escape

        return "".join(f"<pre>{escape(source.text)}</pre>" for source in self._axioms.sources)

    def __reduce__(self) -> tuple[Any, ...]:
        return Theory, (self.regressor.rulebook, dict(self.regressor.parameters))

    def bel(
        self,
        formula: str,
        history: Actions = (),
        *,
        given: str | None = None,
        method: str | None = None,
        samples: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> Belief:
        """The degree of belief in `formula` after `history`, if the formula `given` holds then.

        >>> wall = loads("fluent(h). prior(h, uniform(2, 12)). action(fwd(_)). "
        ...              "ssa(h, fwd(Z), max(0, h - Z)).")
        >>> round(wall.bel("h = 0", ["fwd(4)"]), 9)
        0.2
        """
        with deadline(timeout):
            settings = settings_of(tolerance, seed, method, samples)
            return belief.belief(self.regressor, formula, history, given, settings)

    def bel_many(
        self,
        queries: Iterable[tuple[str, Actions]],
        executor: Executor | None = None,
        *,
        method: str | None = None,
        samples: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> list[Belief]:
        """The belief for each (formula, history) pair. What histories share is done once.

        >>> wall = sitcalc.load("examples/wall.pl")
        >>> wall.bel_many([("h = 0", [("fwd", z)]) for z in (3, 4)])
        [0.1, 0.2]
        """
        from sitcalc.queries.many import beliefs

        with deadline(timeout):
            return beliefs(
                self.regressor, queries, executor, settings_of(tolerance, seed, method, samples)
            )

    def trace(
        self,
        formula: str,
        history: Actions,
        *,
        smooth: bool = False,
        method: str | None = None,
        samples: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> Trace:
        """The belief before the history and after each action; given all of it if `smooth`.

        >>> wall = sitcalc.load("examples/wall_discrete.pl")
        >>> [round(belief, 9) for belief in wall.trace("h = 0", ["fwd(4)"])]
        [0.0, 0.3]
        """
        with deadline(timeout):
            return belief.trace(
                self.regressor,
                formula,
                history,
                smooth,
                settings_of(tolerance, seed, method, samples),
            )

    def trajectory(
        self,
        exprs: str | Sequence[str],
        history: Actions = (),
        *,
        smooth: bool = True,
        method: str | None = None,
        samples: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> Trajectory:
        """The means and covariances of `exprs` before the history and after each action.

        Each row is given the whole history if `smooth`, and else the history so far.

        >>> cart = sitcalc.load("examples/cart.pl")
        >>> cart.trajectory("x", "tick(_), gps(1.1)", smooth=False).mean.round(2).tolist()
        [[0.0], [1.0], [1.1]]
        """
        from sitcalc.queries.trajectory import trajectory

        with deadline(timeout):
            settings = settings_of(tolerance, seed, method, samples)
            return trajectory(self.regressor, exprs, history, smooth, settings)

    def most_likely(
        self, exprs: str | Sequence[str], history: Actions = (), *, timeout: Seconds = None
    ) -> list[tuple[Any, ...]]:
        """The values of `exprs` along the most likely sequence of states of a finite theory.

        >>> corridor = sitcalc.load("examples/corridor.pl")
        >>> corridor.most_likely("pos", "look(door), step(1, _), look(door)")
        [(0,), (0,), (1,), (1,)]
        """
        from sitcalc.queries.trajectory import most_likely

        with deadline(timeout):
            return most_likely(self.regressor, exprs, history)

    def log_evidence(
        self,
        history: Actions = (),
        *,
        method: str | None = None,
        samples: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> Approximation:
        """The log of the history's total weight, under the normalised prior.

        >>> corridor = sitcalc.load("examples/corridor.pl")
        >>> round(corridor.log_evidence(["look(door)"]), 4)
        -0.9163
        """
        with deadline(timeout):
            return belief.log_evidence(
                self.regressor, history, settings_of(tolerance, seed, method, samples)
            )

    def posterior(
        self,
        expr: str | Sequence[str],
        history: Actions = (),
        *,
        method: str | None = None,
        samples: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> Posterior | JointPosterior:
        """The distribution of an expression after `history`, or the joint one of several.

        >>> wall = sitcalc.load("examples/wall.pl")
        >>> wall.posterior("h", ["fwd(4)"]).atoms
        {0: 0.2}
        """
        from sitcalc.queries.posterior import posterior

        with deadline(timeout):
            return posterior(
                self.regressor,
                expr,
                history,
                settings_of(tolerance, seed, method, samples),
                timeout,
            )

    def track(
        self,
        *,
        method: str | None = None,
        samples: int | None = None,
        tolerance: float | None = None,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> Tracker:
        """A tracker at the start, to be told of each action as it happens.

        >>> wall = sitcalc.load("examples/wall.pl")
        >>> wall.track().do("fwd(4)").bel("h = 0")
        0.2
        """
        from sitcalc.queries.tracker import Tracker

        with deadline(timeout):
            return Tracker(self.regressor, settings_of(tolerance, seed, method, samples))

    def regress(
        self, formula: str, history: Actions = (), *, timeout: Seconds = None
    ) -> Regression:
        """The formula about the initial state that holds just when `formula` does afterwards.

        >>> wall = sitcalc.load("examples/wall.pl")
        >>> print(wall.regress("h =< 5", ["fwd(-2)"]))
        h =< 3
        """
        from sitcalc.queries.regression import regress

        with deadline(timeout):
            actions = ground_actions(self.regressor.rulebook.ruled(read_history(history)))
            return regress(self._axioms, formula, actions, self.regressor.parameters)

    def exact(
        self,
        formula: str,
        history: Actions = (),
        *,
        given: str | None = None,
        timeout: Seconds = None,
    ) -> Expr:
        """The belief in sympy: a rational, a closed form, or else a sum or an integral.

        >>> wall = sitcalc.load("examples/wall.pl")
        >>> wall.exact("h = 0", ["fwd(4)"])
        1/5
        """
        from sitcalc.queries.exact import exact

        with deadline(timeout):
            return exact(self.regressor, formula, history, given)

    def explain(
        self, formula: str, history: Actions = (), *, timeout: Seconds = None
    ) -> Derivation:
        """How the belief is derived, one action at a time.

        >>> wall = sitcalc.load("examples/wall.pl")
        >>> "h =< 3" in str(wall.explain("h =< 5", ["fwd(-2)"]))
        True
        """
        from sitcalc.queries.explain import explain

        with deadline(timeout):
            return explain(self.regressor, formula, history)

    def bounds(
        self,
        formula: str,
        history: Actions = (),
        *,
        given: str | None = None,
        timeout: Seconds = None,
    ) -> Bounds:
        """The lowest and the highest belief over every prior that the theory allows.

        >>> sitcalc.load("examples/unsure.pl").bounds("h =< 2", ["fwd(2)"])
        Bounds(low=0.5, high=0.9)
        """
        from sitcalc.queries.bounds import bounds

        with deadline(timeout):
            return bounds(self.regressor, formula, history, given)

    def plans(self, program: str, history: Actions = (), *, timeout: Seconds = None) -> Plans:
        """The executions of a Golog program, as they are found. Each gets `timeout` anew.

        >>> lift = sitcalc.load("examples/golog/elevator_reiter.pl")
        >>> next(lift.plans("control"))[:2]
        ['down', 'serve(2)']
        """
        from sitcalc.golog import plans

        return plans(self.regressor, program, history, timeout)

    def chance(
        self,
        formula: str,
        program: str,
        history: Actions = (),
        *,
        seed: int = 0,
        timeout: Seconds = None,
    ) -> Belief:
        """The probability that `formula` holds when a program without choices stops.

        >>> courier = sitcalc.load("examples/golog/courier.pl")
        >>> courier.chance("-carrying", "ride(shop) : deliver")
        0.72
        """
        from sitcalc.golog import chance

        with deadline(timeout):
            return chance(self.regressor, formula, program, history, seed)

    def simulate(
        self, program: str, seed: int = 0, *, horizon: int | None = None, timeout: Seconds = None
    ) -> Simulation:
        """One run of a program, in a world drawn from the prior, for at most `horizon` actions.

        >>> lift = sitcalc.load("examples/golog/elevator_reiter.pl")
        >>> lift.simulate("down : serve(2)").history
        ['down', 'serve(2)']
        """
        from sitcalc.golog import simulate

        with deadline(timeout):
            return simulate(self.regressor, program, settings_of(None, seed), horizon)

    def online(
        self, program: str, history: Actions = (), *, seed: int = 0, timeout: Seconds = None
    ) -> Online:
        """A run in the real world: it gives each action, and is told the readings.

        >>> run = sitcalc.load("examples/golog/robot.pl").online("park")
        >>> run.action(), run.done(9.1).done(8.9).done(9).action()
        ('sonar(_)', 'step(4,_)')
        """
        from sitcalc.golog import Online

        with deadline(timeout):
            return Online(self.regressor, program, history, settings_of(None, seed))

    def policy(
        self,
        program: str | None = None,
        history: Actions = (),
        *,
        actions: Actions | None = None,
        goal: str | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        gap: float = 1e-3,
        seconds: float = 10,
        timeout: Seconds = None,
    ) -> Policy:
        """What to do after `history` to earn the most, or to make `goal` most likely.

        >>> load("examples/tiger.pl").policy(horizon=3)
        <Policy: value 2.72>
        """
        from sitcalc.policies.theories import policy

        with deadline(timeout):
            return policy(
                self.regressor,
                program,
                history,
                actions=actions,
                goal=goal,
                horizon=horizon,
                discount=discount,
                gap=gap,
                seconds=seconds,
            )

    def as_system(
        self, actions: Actions | None = None, observe: Observed = (), *, timeout: Seconds = None
    ) -> System:
        """The automaton or POMDP of the worlds that `actions` reach; by default all declared.

        >>> corridor = sitcalc.load("examples/corridor.pl")
        >>> len(corridor.as_system("step(1, _), look(_)").states)
        10
        """
        from sitcalc.convert.system import as_system

        with deadline(timeout):
            return as_system(self.regressor, actions, observe)

    def dual(
        self, actions: Actions | None = None, observe: Observed = (), *, timeout: Seconds = None
    ) -> Dual:
        """The distinct tests of the observed formulas, found without listing any state.

        >>> flip = loads("fluent(on, bool). action(flip). ssa(on, flip, not on).")
        >>> len(flip.dual(observe=["on"]).states)
        2
        """
        from sitcalc.convert.dual import dual

        with deadline(timeout):
            return dual(self.regressor, actions, observe)

    def bind(self, /, **values: Any) -> Theory:
        """The theory with these parameters set.

        >>> coin = loads("parameter(p). fluent(heads). prior(heads, bernoulli(p)).")
        >>> coin.bind(p=0.3).bel("heads")
        0.3
        """
        bound = {**self.regressor.parameters, **bindings(self.regressor.rulebook, values)}
        return Theory(self.regressor.rulebook, bound)

    @property
    def _axioms(self) -> Axioms:
        return self.regressor.rulebook.axioms


def load(*paths: PathLike, timeout: Seconds = None) -> Theory:
    """The theory in one file, or in several joined.

    >>> load("examples/wall.pl").bel("h < 7")
    0.5
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise QueryError("load takes the path of a theory, or several: load(a, b)")
    with deadline(timeout):
        return Theory(Rulebook(Axioms(read_sources(paths))))


def loads(text: str, *, timeout: Seconds = None) -> Theory:
    """The theory with this text.

    >>> loads("fluent(die). prior(die, discrete_uniform(1, 6)).").exact("die > 4")
    1/3
    """
    if not isinstance(text, str):
        raise QueryError(f"loads takes the text of a theory, not {type(text).__name__}")
    with deadline(timeout):
        return Theory(Rulebook(Axioms([Source(text.removeprefix("\ufeff"))])))


def read_sources(paths: Iterable[PathLike]) -> list[Source]:
    return [Source(read_text(path), os.fspath(path)) for path in paths]
