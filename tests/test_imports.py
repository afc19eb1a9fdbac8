"""The shape of the import graph, beyond the layers that import-linter checks."""

from graphlib import TopologicalSorter

import pytest


@pytest.fixture
def graph():
    grimp = pytest.importorskip("grimp")  # It comes with import-linter, and sees lazy imports too.
    return grimp.build_graph("tvmscript_tx", exclude_type_checking_imports=True, cache_dir=None)


def test_no_import_cycle_is_left_but_that_of_script(graph):
    graph.remove_import(importer="tvmscript_tx.ir.node", imported="tvmscript_tx.printer")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # Raises `CycleError` with one.


def test_no_layer_reaches_upward_through_the_lazy_names_of_the_root(graph):
    importers = graph.find_modules_that_directly_import("tvmscript_tx")
    assert {module.split(".")[1] for module in importers} <= {"cli", "lsp"}
