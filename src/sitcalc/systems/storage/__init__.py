"""How systems are stored: index arrays, and sparse tables of exact numbers."""
