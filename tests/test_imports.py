"""The shape of the import graph, beyond the layers that import-linter checks."""

from graphlib import TopologicalSorter

import pytest


def test_no_import_cycle_is_left_but_that_of_script():
    grimp = pytest.importorskip("grimp")  # It comes with import-linter, and sees lazy imports too.
    graph = grimp.build_graph("tvmscript_tx", exclude_type_checking_imports=True, cache_dir=None)
    graph.remove_import(importer="tvmscript_tx.ir.node", imported="tvmscript_tx.printer")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # Raises `CycleError` with one.
