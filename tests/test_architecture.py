"""Imports run one way, and the converter has one entrance."""

import ast
import functools
import graphlib

import pytest
from nets import ROOT

# Each part may import those before it.
ORDER = [
    ("errors", "core", "kernels", "installation"),
    ("ops", "session", "saving"),
    ("converter",),
]
SOURCES = {
    ".".join(("ortops", *path.relative_to(root).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for root, folder in [(ROOT, "kernels"), (ROOT, "converter"), (ROOT / "ortops", "")]
    for path in (root / folder).rglob("*.py")
}


@functools.cache
def imports(name, *, with_types=True):
    """The modules of ortops that one imports, at its top or within its functions."""
    found, pending = set(), [ast.parse(SOURCES[name].read_text("utf-8"))]
    for node in pending:
        if isinstance(node, ast.ImportFrom):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            found.update(each if each in SOURCES else node.module for each in inner)
        elif isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif with_types or not (
            isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test)
        ):
            pending += (n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr))
    return found & SOURCES.keys() - {"ortops", name}


def level(name):
    part = [*name.split("."), ""][1]
    return next((index for index, parts in enumerate(ORDER) if part in parts), len(ORDER))


@pytest.mark.parametrize("rule", ["upwards", "into the converter"])
def test_no_import_crosses_a_boundary(rule):
    def crosses(name, other):
        if rule == "upwards":
            return level(other) > level(name)
        return other.startswith("ortops.converter.") and not name.startswith("ortops.converter")

    assert [
        (name, other) for name in SOURCES for other in imports(name) if crosses(name, other)
    ] == []


def test_imports_form_no_circle():
    graph = {name: imports(name, with_types=False) for name in SOURCES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES) > 100
