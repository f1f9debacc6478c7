"""From a history and a question to the run of steps that answers it: the backward walk."""

from sitcalc.steps.regressor import Question, Regressor
from sitcalc.steps.start import NoPrior

__all__ = ["NoPrior", "Question", "Regressor"]
