"""Between theories and transition systems: a theory as a system, its dual, and the way back."""
