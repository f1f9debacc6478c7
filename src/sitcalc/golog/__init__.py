"""Golog programs: their executions, their chances, and single runs in a drawn world."""

from sitcalc.golog.chances import chance
from sitcalc.golog.search import plans
from sitcalc.golog.simulation import Simulation, simulate

__all__ = ["Simulation", "chance", "plans", "simulate"]
