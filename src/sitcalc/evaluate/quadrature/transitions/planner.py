"""Decides, from the terms alone, what a program does next. The numbers of an action stay open."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN, collected
from sitcalc.evaluate.quadrature.transitions import nodes
from sitcalc.evaluate.quadrature.transitions.components import Later, Node, World
from sitcalc.evaluate.quadrature.transitions.motions import TWO_REALS, Bending, Finish, Mixing
from sitcalc.evaluate.quadrature.transitions.program import (
    Program,
    Task,
    cut_to,
    is_drawn,
    program_of,
    sees,
)
from sitcalc.evaluate.quadrature.transitions.switches import (
    KINKS,
    Mix,
    first_switch,
    is_flat,
    is_smooth,
    line,
    mixes,
    sides,
    stair,
    tie,
)
from sitcalc.evaluate.resolving import STAIRS
from sitcalc.memo import Memo
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import equal, less
from sitcalc.steps.step import Step
from sitcalc.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Term,
    apply,
    const,
    postorder,
    substitute,
    var,
)
from sitcalc.terms import replace as replaced
from sitcalc.terms.values import Value


def first_node(step: Step, real: str | None, world: World) -> Later:
    """For components that hold these variables."""
    if Planner not in step.compiled:
        step.compiled[Planner] = Planner(), Memo(64)
    planner, starts = step.compiled[Planner]
    key = (real, *world)
    return starts.get(key) or starts.keep(
        key, planner.later(program_of(step.operations, [real, *world] if real else world, real))
    )


class Planner:
    """Makes each node when it is first reached. Ways that come to the same program share it."""

    def __init__(self) -> None:
        self._known: Memo[object, Later] = Memo(2048)

    def later(self, program: Program) -> Later:
        key = program.key
        found = self._known.get(key)
        return found or self._known.keep(key, Later(lambda: self._planned(program), program.names))

    def _planned(self, program: Program) -> Node:
        try:
            return self._node(program)
        except Unsuited as reason:
            return nodes.Refuse(str(reason))

    def _node(self, program: Program) -> Node:
        if unused := [name for name in program.reals if name not in program.names]:
            return nodes.SumOut(unused, self.later(program.without(*unused)))
        task = program.tasks[0]
        if task.kind == "ways":
            ways = [self.later(program.then(*way)) for way in task.ways]
            return ways[0].node if len(ways) == 1 else nodes.Fork(task.place, ways)
        if task.kind == "let":
            bindings = {task.names[0]: task.terms[0]}
            return self._node(program.then().map(lambda term: substitute(term, bindings)))
        if task.kind == "draw":
            return self._draw(program)
        if task.kind == "finish":
            return self._finish(program)
        if task.kind in ("require", "forbid") and not program.reals_in(task.terms[0]):
            return self._decide(program)
        if task.kind == "see" and not program.reals_in(task.terms[0]):
            return self._node(program.then(sees(task)))
        in_floats = task.kind in ("chance", "weigh", "density")
        for term in task.terms:
            if switch := first_switch(term, program.reals, in_floats):
                return self._settle(switch, program)
        return self._smooth(program)

    def _decide(self, program: Program) -> Node:
        task = program.tasks[0]
        formula = task.terms[0]
        if formula is not TRUE and formula is not FALSE:
            if formula.value is not None:
                raise Unsuited("a formula is neither true nor false")
            return self._choose(formula, program)
        if (formula is TRUE) == (task.kind == "require"):
            return self._node(program.then())
        if task.kind == "require":
            return nodes.Fork(task.place, [])
        if program.pending:
            return self._release(replace(program, tasks=(task,)))
        return nodes.Violate(task.place)

    def _choose(self, key: Term, program: Program) -> Node:
        if key.value is not None:
            raise Unsuited("a condition is neither true nor false")

        def given(value: Value) -> Later:
            return self.later(program.replacing(key, const(value)))

        return nodes.Choose(key, given)

    def _draw(self, program: Program) -> Node:
        task = program.tasks[0]
        (name,), law = task.names, task.law
        rest: Program = program.then()
        assert law
        exact = [end for end in law.support if end] if law.family.is_discrete else law.parameters
        if any(map(program.reals_in, exact)):
            raise Unsuited("a shape parameter of a distribution depends on a real value")
        if law.family.is_discrete:
            if len(exact) < 2:
                raise Unsuited("a count without an upper end is drawn beside a real value")
            return nodes.Count(name, exact[0], exact[1], self.later(rest))
        rest = replace(rest, reals=(*rest.reals, name), laws=(*rest.laws, (name, law)))
        return nodes.Spread(name, law, self.later(rest))

    def _smooth(self, program: Program) -> Node:
        """A task that has no switch left."""
        task, rest = program.tasks[0], program.then()
        if task.kind in ("require", "forbid"):
            raise Unsuited("a number is used as a formula")
        if task.kind in ("chance", "weigh", "density"):
            task = task.map(lambda term: collected(term, program.reals))
        reals = program.reals_in(apply("+", *task.terms))
        if task.kind == "exact":
            tests = [is_flat(term, reals) for term in task.terms]
            fixed = rest.map(lambda term: substitute(term, dict.fromkeys(reals, ZERO)))
            check = Task("require", 0, (apply("and", *tests),))
            return self._node(replace(fixed, tasks=(check, *fixed.tasks)))
        if len(reals) > 1:
            return self._unmix(program) or self._release(program)
        name = reals[0] if reals else None
        if name and task.kind == "see":
            if program.pending:
                return self._release(program)
            gap = task.terms[0] - task.terms[1]
            flat = program.then(Task("require", task.place, (tie(equal(gap, ZERO), reals),)))
            return nodes.Constrain(
                task.place, name, gap, self.later(rest.without(name)), self.later(flat)
            )
        parts = [term for term in task.terms if term is not ZERO]
        if not parts:
            return nodes.Fork(task.place, [])
        if parts == [ONE] and task.kind != "density":
            return self._node(rest)
        onward = self.later(rest.touching(name) if name else rest)
        return nodes.Scale(task, parts, name, onward)

    def _finish(self, program: Program) -> Node:
        task = program.tasks[0]
        varying = [term for term in task.terms if program.reals_in(term)]
        switches = [first_switch(term, program.reals) for term in varying]
        if switches.count(None) > 1:
            raise Unsuited(TWO_REALS)
        if key := next((s for s in switches if s and not program.reals_in(s)), None):
            return self._choose(key, program)
        # A noise is added before the result is cut, as it is in components where it meets a
        # density.
        if len(program.reals) == 1 and not program.pending and (node := self._shifted(program)):
            return node
        if switch := next(filter(None, switches), None):
            return self._settle(switch, program)
        if program.pending:
            return self._release(program)
        if len(program.reals) > 1:
            return self._unmix(program) or self._release(program)
        return Finish(task, program.reals[0] if program.reals else None)

    def _shifted(self, program: Program) -> Node | None:
        mix = next(mixes(program), None)
        return mix and self._blend(mix, program)

    def _settle(self, switch: Term, program: Program) -> Node:
        reals, op = program.reals_in(switch), switch.op
        if not reals:
            return self._choose(switch, program)
        if op in ("=", "\\=", "in"):
            if len(reals) == 1 and not all(line(side, reals[0]) for side in switch.args):
                return self._split(switch, reals[0], program)
            holds = tie(switch, reals)
            return self._node(program.replacing(switch, ~holds if op == "\\=" else holds))
        if op in ("integer", "between", "number"):
            return self._node(program.replacing(switch, TRUE if op == "number" else FALSE))
        if op == "case":
            return self._node(program.replacing(switch, switch.args[-1]))
        if op not in KINKS | STAIRS:
            raise Unsuited(f"`{op}` is applied to a value that varies continuously")
        if len(reals) > 1:
            return self._unmix(program) or self._defer(switch, program)
        return self._split(switch, reals[0], program)

    def _split(self, switch: Term, name: str, program: Program) -> Node:
        if switch.op in KINKS:
            gap, outcomes = sides(switch)
            if straight := line(gap, name):
                ways = zip(_cut_in_three(program, name, *straight), outcomes, strict=True)
                return nodes.Cut(
                    name, *straight, [self.later(w.replacing(switch, o)) for w, o in ways]
                )
        program = program.touching(name)
        if switch.op in STAIRS:
            whole = program.unused_name("whole")
            rounded, outcome = stair(switch, var(whole))
            if straight := line(rounded, name):
                repeats = (
                    switch.op == "mod" and name not in program.replacing(switch, var(whole)).names
                )
                rest = self.later(program.replacing(switch, outcome))
                return nodes.Stairs(name, *straight, whole, repeats, rest)
        return nodes.Pieces(name, switch, lambda term: self.later(program.replacing(switch, term)))

    def _unmix(self, program: Program) -> Node | None:
        """Brings two reals down to one, first doing what later tasks need of each alone."""
        for mix in mixes(program):
            if len(program.reals_in(mix.term)) == 2:
                return self._blend(mix, program)
        for term in (term for task in program.tasks for term in task.terms):
            switch = first_switch(term, program.reals)
            if switch and len(program.reals_in(switch)) < 2 and _is_ready(switch, program):
                return self._settle(switch, program)
        for at, task in enumerate(program.tasks):
            if task.kind in ("forbid", "finish", "draw"):
                break
            if at and (task.ways or task.kind == "let" or _is_on_one_real(task, program)):
                others = program.tasks[:at] + program.tasks[at + 1 :]
                return self._node(replace(program, tasks=(task, *others)))
        return self._bend(program)

    def _bend(self, program: Program) -> Node | None:
        """A function of a noise alone, as in `h * exp(Y)`, becomes a noise of its own."""
        for noise in program.noises:
            nodes_with = postorder(program.terms, lambda node: len(program.reals_in(node)) > 1)
            match [node for node in nodes_with if program.reals_in(node) == [noise]]:
                case [term] if is_smooth(term, [noise]) and not line(term, noise):
                    bent = program.touching(noise).replacing(term, var(noise))
                    return Bending(noise, term, self.later(bent))
        return None

    def _blend(self, mix: Mix, program: Program) -> Node:
        straight = line(mix.term, mix.noise)
        assert straight
        drift, spread = straight
        source = next((name for name in program.reals_in(mix.term) if name != mix.noise), None)
        silent = self.later(program.map(lambda term: _without(mix, term)))
        origin = program.unused_name(ORIGIN.role)
        afar = {mix.name: var(mix.name) + var(origin)}
        ways = mix.program, mix.program.map(lambda term: substitute(term, afar))
        return Mixing(mix, source, drift, spread, origin, [*map(self.later, ways)], silent)

    def _defer(self, switch: Term, program: Program) -> Node:
        if switch.op not in KINKS:
            raise Unsuited(TWO_REALS)
        gap, (below, _, above) = sides(switch)
        ways = [
            replace(way := program.replacing(switch, outcome), pending=(*way.pending, positive))
            for outcome, positive in ((below, -gap), (above, gap))
        ]
        return nodes.Fork(program.tasks[0].place, list(map(self.later, ways)))

    def _release(self, program: Program) -> Node:
        """Applies the pending conditions: to a mix of the reals, or as the chance of a noise."""
        if not program.pending:
            raise Unsuited(TWO_REALS)
        checks = [Task("require", -1, (less(ZERO, gap),)) for gap in program.pending]
        rest = replace(program, pending=())
        for name, law in program.laws:
            lines = [line(gap, name) for gap in program.pending]
            if name not in rest.names and all(lines) and len(program.reals) > 1:
                ways = _chances(law, [straight for straight in lines if straight])
                rest = rest.without(name)
                rests = [self.later(replace(rest, tasks=(*way, *rest.tasks))) for way in ways]
                return nodes.Forget(name, rests)
        checked = replace(rest, tasks=(*checks, *rest.tasks))
        if all(len(program.reals_in(gap)) < 2 for gap in program.pending):
            return self._node(checked)
        for mix in mixes(checked):
            if len(program.reals_in(mix.term)) == 2:
                return self._blend(mix, checked)
        raise Unsuited("a condition ties a noise to a real value, and both matter afterwards")


def _cut_in_three(program: Program, name: str, offset: Term, slope: Term) -> list[Program]:
    """For where `offset + slope * name` is below, at and above 0."""
    if slope.value is None or slope.value == 0:
        return [program.touching(name)] * 3
    root = -offset / slope
    ways = [program.knowing(name, None, root), program, program.knowing(name, root, None)]
    return ways if less(ZERO, slope) is TRUE else ways[::-1]


def _is_ready(switch: Term, program: Program) -> bool:
    """Whether `switch` mentions nothing that is yet to be drawn."""
    return not any(is_drawn(name) and name not in program.reals for name in switch.names)


def _is_on_one_real(task: Task, program: Program) -> bool:
    return len(program.reals_in(apply("+", *task.terms))) < 2 and task.kind != "see"


def _without(mix: Mix, term: Term) -> Term:
    return replaced(term, {mix.term: substitute(mix.term, {mix.noise: ZERO})})


def _chances(law: Law, lines: list[tuple[Term, Term]]) -> list[list[Task]]:
    """The chance that each `offset + slope * noise` is positive, for all signs of the slopes."""
    ways = []
    for signs in product((1, 0, -1), repeat=len(lines)):
        tests, roots = [], {1: list[Term](), -1: list[Term]()}
        for sign, (offset, slope) in zip(signs, lines, strict=True):
            tests.append(
                less(ZERO, sign * slope) if sign else equal(slope, ZERO) & less(ZERO, offset)
            )
            if sign:
                roots[sign].append(-offset / slope)
        if FALSE in tests:
            continue
        cut = cut_to(law, _extreme("max", roots[1]), _extreme("min", roots[-1]))
        low, high = cut.support
        tests.append(less(low, high) if low and high else TRUE)
        chance = Task("chance", -1, (cut.kept if cut.is_cut else ONE,))
        ways.append([*(Task("require", -1, (test,)) for test in tests), chance])
    return ways


def _extreme(op: str, terms: list[Term]) -> Term | None:
    return apply(op, *terms) if len(terms) > 1 else next(iter(terms), None)
