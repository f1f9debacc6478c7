"""What to believe after acting and sensing under noise."""

from importlib import import_module
from typing import Any

from sitcalc.errors import (
    LimitExceeded,
    PoorEstimate,
    QueryError,
    SitcalcError,
    TheoryError,
    UndefinedBelief,
)

# Each name is imported on first use: start-up time is most of a short command's time.
_HOME = {
    "Automaton": "sitcalc.systems",
    "Belief": "sitcalc.queries.belief",
    "JointPosterior": "sitcalc.queries.posterior",
    "Posterior": "sitcalc.queries.posterior",
    "Policy": "sitcalc.policies.policy",
    "Trajectory": "sitcalc.queries.trajectory",
    "Theory": "sitcalc.theory",
    "Tracker": "sitcalc.queries.tracker",
    "load": "sitcalc.theory",
    "loads": "sitcalc.theory",
    "Mealy": "sitcalc.systems",
    "POMDP": "sitcalc.systems",
    "POPA": "sitcalc.systems",
    "compare": "sitcalc.comparison",
    "from_networkx": "sitcalc.formats",
    "read_log": "sitcalc.history.logs",
    "read_system": "sitcalc.formats",
}

__all__ = [
    "LimitExceeded",
    "PoorEstimate",
    "QueryError",
    "SitcalcError",
    "TheoryError",
    "UndefinedBelief",
]
__all__ += list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'sitcalc' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)


def __dir__() -> list[str]:
    return __all__
