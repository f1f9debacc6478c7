"""What a file holds. The command line asks this too, so nothing heavy is imported."""

import re

KINDS = ("dfa", "nfa", "moore", "mealy", "popa", "pomdp")
DOT_SUFFIXES = (".dot", ".gv")
POMDP_SUFFIXES = (".pomdp", ".mdp")

OPENS_A_GRAPH = re.compile(r"^\s*(strict\s+)?(di)?graph\b.*\s*\{", re.IGNORECASE | re.MULTILINE)
DECLARES_STATES = re.compile(r"^\s*states\s*:(?!-)", re.IGNORECASE | re.MULTILINE)
