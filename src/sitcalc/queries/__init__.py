"""The questions that a theory answers, a module for each."""
