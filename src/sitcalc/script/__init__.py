"""From a history and a question to the run of steps that answers it: the backward walk."""

from sitcalc.script.regressor import Question, Regressor
from sitcalc.script.start import NoPrior

__all__ = ["NoPrior", "Question", "Regressor"]
