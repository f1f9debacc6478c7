"""Transition systems, their duals and their smallest forms.

The definitions and theorems cited in this package are those of Dinculescu, Hundt, Panangaden,
Pineau and Precup, "The Duality of State and Observation in Probabilistic Transition Systems".
"""

from sitcalc.systems.automaton import Automaton
from sitcalc.systems.comparison import compare
from sitcalc.systems.mealy import Mealy
from sitcalc.systems.stochastic import POMDP, POPA
from sitcalc.systems.system import System

__all__ = [
    "POMDP",
    "POPA",
    "Automaton",
    "Mealy",
    "System",
    "compare",
]
