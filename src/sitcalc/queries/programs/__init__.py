"""Golog programs: their executions, their chances, and single runs in a drawn world."""

from sitcalc.queries.programs.chances import chance
from sitcalc.queries.programs.search import plans
from sitcalc.queries.programs.simulation import Simulation, simulate

__all__ = ["Simulation", "chance", "plans", "simulate"]
