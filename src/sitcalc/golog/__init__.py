"""Golog programs: their executions, their chances, and single runs in a drawn world."""

from sitcalc.golog.chances import chance
from sitcalc.golog.search import Plans, plans
from sitcalc.golog.simulation import Simulation, simulate

__all__ = ["Plans", "Simulation", "chance", "plans", "simulate"]
