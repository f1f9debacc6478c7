"""From steps to numbers. Nothing here reads an axiom or needs Prolog."""
