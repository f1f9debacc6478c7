"""Duals and double duals, as networkx graphs. `definitions` follows the paper."""
