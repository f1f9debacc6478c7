"""Deciding what to do: policies for systems and theories, with bounds on the best value.

A system or a theory becomes a `Model`. `solver.solve` closes in on its value from both sides, and
leaves a `Controller`, which a `Policy` presents by name.
"""
