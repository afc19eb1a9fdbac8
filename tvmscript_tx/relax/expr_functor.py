"""The classes that a pass derives from."""

from tvmscript_tx.relax.expr_mutator import PyExprMutator
from tvmscript_tx.relax.expr_visitor import PyExprVisitor
from tvmscript_tx.relax.functor import ExprFunctor, mutator, visitor

__all__ = ["ExprFunctor", "PyExprMutator", "PyExprVisitor", "mutator", "visitor"]
