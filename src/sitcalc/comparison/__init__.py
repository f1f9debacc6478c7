"""`compare`, for two systems or for theories."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sitcalc import systems
from sitcalc.deadline import deadline
from sitcalc.errors import QueryError

if TYPE_CHECKING:
    from sitcalc.theory import Theory


def compare(
    a: systems.System | Theory,
    b: systems.System | Theory | None = None,
    *,
    seed: int = 0,
    timeout: float | None = None,
) -> Any:
    """None if the two behave alike. Else a shortest experiment on which two systems differ, or a
    history and a formula on which two theories were found to.

    A Golog theory alone is compared with its own execution in Prolog.

    >>> lights = sitcalc.read_system("examples/systems/lights.dot")
    >>> compare(lights, lights.minimize()) is None
    True
    """
    if isinstance(a, systems.System) and isinstance(b, systems.System):
        return systems.compare(a, b, timeout=timeout)
    from sitcalc.comparison.theories import compare_theories
    from sitcalc.queries.belief import settings_of
    from sitcalc.theory import Theory

    if not (isinstance(a, Theory) and isinstance(b, Theory | None)):
        raise QueryError("compare takes two systems, or one or two theories. See as_system(...).")
    with deadline(timeout):
        return compare_theories(a.regressor, b.regressor if b else None, settings_of(None, seed))
