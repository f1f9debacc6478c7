"""Golog programs: their executions, their chances, and single runs, real or simulated."""

from sitcalc.golog.chances import chance
from sitcalc.golog.online import Online
from sitcalc.golog.search import Plans, plans
from sitcalc.golog.simulation import Simulation, simulate

__all__ = ["Online", "Plans", "Simulation", "chance", "plans", "simulate"]
