"""Rewrites the tree of a model before it is exported, as quantisation does."""

from __future__ import annotations

from typing import Any

from tvmscript_tx.nn.containers import ModuleDict, ModuleList, ParameterDict, ParameterList
from tvmscript_tx.nn.effects import Effect
from tvmscript_tx.nn.module import Module
from tvmscript_tx.nn.tensor import Parameter

_HOOKS = {
    ParameterDict: "visit_parameterdict",
    ParameterList: "visit_parameterlist",
    ModuleDict: "visit_moduledict",
    ModuleList: "visit_modulelist",
    Module: "visit_module",
    Effect: "visit_effect",
    Parameter: "visit_param",
}


class Mutator:
    """Each `visit_*` is given a member's path and the member, and returns what takes its place."""

    def visit(self, name: str, node: Any) -> Any:
        """Replace each child of `node`, in place, by what its hook gives."""
        for key, child in node._list_children() if isinstance(node, Module) else ():
            if hook := next((hook for kind, hook in _HOOKS.items() if isinstance(child, kind)), None):
                node._replace_child(key, getattr(self, hook)(f"{name}.{key}" if name else str(key), child))
        return node

    def visit_module(self, name: str, node: Any) -> Any:
        return self.visit(name, node)

    visit_modulelist = visit_moduledict = visit_parameterlist = visit_parameterdict = visit_module
    visit_effect = visit_param = visit_module
