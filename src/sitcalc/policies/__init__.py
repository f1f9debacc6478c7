"""Deciding what to do: policies for systems and theories, with bounds on the best value.

systems, theories, knowledge    make a `Model`: a POMDP as matrices
solver, search, finite, endless close in on its value, in rounds
stages, beliefs, walks          choose the beliefs at which that is done
lower; upper, interpolation     the two bounds
controller, histories, policy   run the plans that were found, and draw them
programs                        keep to the choices of a Golog program
"""
