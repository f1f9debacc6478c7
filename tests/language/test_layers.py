"""The Prolog modules import one way."""

import re
from graphlib import TopologicalSorter

from support import ROOT

PROLOG = ROOT / "prolog" / "sitcalc"
LAYERS = ["theory", "language", "regress", "load", "check"]
IMPORT = re.compile(r"^:- (?:use_module|autoload|reexport)\('?([\w./]+)'?[,)]", re.MULTILINE)
IMPORTS = {
    path: {(path.parent / f"{name}.pl").resolve() for name in IMPORT.findall(path.read_text())}
    for layer in LAYERS
    for path in (PROLOG / layer).glob("*.pl")
}


def test_there_is_no_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= IMPORTS.keys()


def test_no_module_imports_from_a_later_layer():
    rank = {layer: number for number, layer in enumerate(LAYERS)}
    upward = [
        (path.name, other.name)
        for path, others in IMPORTS.items()
        for other in others
        if rank.get(other.parent.name, len(rank)) > rank[path.parent.name]
    ]
    assert upward == []
