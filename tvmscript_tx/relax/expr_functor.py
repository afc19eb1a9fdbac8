"""The classes that a pass derives from."""

from tvmscript_tx.graph.functor import ExprFunctor, mutator, visitor
from tvmscript_tx.graph.mutator import PyExprMutator
from tvmscript_tx.graph.visitor import PyExprVisitor

__all__ = ["ExprFunctor", "PyExprMutator", "PyExprVisitor", "mutator", "visitor"]
