"""Machines in Graphviz's DOT, as learning tools write them."""
