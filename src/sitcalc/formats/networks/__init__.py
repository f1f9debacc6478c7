"""Systems as networkx graphs."""
