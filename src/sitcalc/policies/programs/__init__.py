"""Policies within the choices of a Golog program.

`choices` says what a program allows an agent who knows this much. If its tests ask only what is
certain, `product` makes one POMDP of the theory and the program. If they ask for degrees of belief,
`search` goes through the beliefs. `bestdo` has the rules of DT-Golog, where every outcome is seen.
"""
