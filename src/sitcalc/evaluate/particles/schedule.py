"""The operations of a run, with each prior drawn only when it is first needed.

Of hundreds of values drawn at the start, few combinations would survive the evidence. One that is
drawn just before it is looked at is fresh in every sample.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import NamedTuple

from sitcalc.steps.operations import Assign, Draw, Drop, Operation
from sitcalc.steps.step import START, Run


class Task(NamedTuple):
    position: int
    operation: Operation


def in_order(run: Run) -> Iterator[Task]:
    return (Task(place, op) for place, step in enumerate(run) for op in step.operations)


def undropped(run: Run) -> Iterator[Task]:
    return (task for task in in_order(run) if not isinstance(task.operation, Drop))


def delayed(run: Run) -> Iterator[Task]:
    waiting: list[Task] = []
    for task in in_order(run):
        operation = task.operation
        if isinstance(operation, Draw | Assign) and run.index[task.position] == START:
            waiting.append(task)
        elif not waiting:
            yield task
        elif isinstance(operation, Drop):
            names = sorted(operation.names)
            waiting += [Task(task.position, Drop(frozenset([name]))) for name in names]
            waiting = yield from _drops_released(waiting)
        else:
            needed, waiting = _split(waiting, operation)
            yield from needed
            yield task
    yield from waiting


def _changes(operation: Operation) -> frozenset[str]:
    return operation.names if isinstance(operation, Drop) else frozenset(operation.writes)


def _split(waiting: list[Task], operation: Operation) -> tuple[list[Task], list[Task]]:
    """The tasks that must be done before `operation`, and those that can wait."""
    changed = set(_changes(operation))
    touched = changed | operation.reads
    needed, rest = [], []
    for task in reversed(waiting):
        reads, changes = task.operation.reads, _changes(task.operation)
        if touched.isdisjoint(changes) and changed.isdisjoint(reads):
            rest.append(task)
        else:
            needed.append(task)
            changed |= changes
            touched |= changes | reads
    return needed[::-1], rest[::-1]


def _drops_released(waiting: list[Task]) -> Generator[Task, None, list[Task]]:
    """Yields the drops that no earlier task holds up, and returns the other tasks."""
    held: set[str] = set()
    rest = []
    for task in waiting:
        operation = task.operation
        if isinstance(operation, Drop) and held.isdisjoint(operation.names):
            yield task
        else:
            rest.append(task)
            held |= operation.reads | _changes(operation)
    return rest
