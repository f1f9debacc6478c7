"""The linear algebra of a stochastic system: its kernel, and the vectors of its tests."""
