"""Deciding what to do: policies for systems and theories, with bounds on the best value.

systems, theories, knowledge    make a `Model`: a POMDP as matrices
solver, search, stages          close in on its value, on the beliefs of `beliefs` and `walks`
lower; upper, interpolation     the two bounds
controller, histories, policy   run the plans that were found, and draw them
programs                        keep to the choices of a Golog program
"""
