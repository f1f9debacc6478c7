"""Beliefs about real values, by numerical integration with a bound on its error.

`piecewise` keeps each value as a term of at most one real draw, and `nested` of at most three. They
record the likelihood, and `integration` integrates it when a question is asked. `panels` is a
filter for one real value under any number of noisy moves.
"""
