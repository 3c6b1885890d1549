"""What import-linter's contracts cannot say about the layout."""

import ast
import graphlib

import pytest
from conftest import ROOT

from latencygui.probes import PROBES

USES = {"compare": {"layers", "watch"}}  # the probes that truly use another


def test_no_modules_import_each_other():
    grimp = pytest.importorskip("grimp")
    graph = grimp.build_graph("latencygui", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 300


def test_a_probe_is_named_only_in_its_folder_and_in_the_list():
    named = set()
    for path in (ROOT / "latencygui").rglob("*.py"):
        parts = path.relative_to(ROOT / "latencygui").parts
        own = parts[1] if parts[0] == "probes" else ""
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            text = node.value if isinstance(node, ast.Constant) else getattr(node, "module", "")
            for kind in PROBES.keys() - {own} - USES.get(own, set()):
                if text == kind or f"probes.{kind}" in str(text):
                    named.add("/".join(parts))
    offer_compare = {"__init__.py", "api/__init__.py", "api/comparing.py"}
    assert named == {"probes/__init__.py", *offer_compare}
