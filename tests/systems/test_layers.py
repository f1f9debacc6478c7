"""No module of the packages on systems imports itself, however lazily or indirectly."""

import ast

import networkx
from support import ROOT

PACKAGES = ["systems", "formats", "convert", "policies"]


def imported(node):
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_imports_run_one_way():
    paths = [path for name in PACKAGES for path in (ROOT / "src/sitcalc" / name).rglob("*.py")]
    names = [".".join(path.relative_to(ROOT / "src").with_suffix("").parts) for path in paths]
    names = [name.removesuffix(".__init__") for name in names]
    graph = networkx.DiGraph()
    for name, path in zip(names, paths, strict=True):
        for full in imported(ast.parse(path.read_text())):
            graph.add_edge(name, full if full in names else full.rpartition(".")[0])
    assert graph.has_edge("sitcalc.systems.system", "sitcalc.formats.writing")
    assert next(networkx.simple_cycles(graph), None) is None
