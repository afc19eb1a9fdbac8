"""The classes that a pass derives from."""

from tvmscript_tx.relax.expr_functor.dispatch import ExprFunctor, mutator, visitor
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.expr_functor.expr_visitor import PyExprVisitor

__all__ = ["ExprFunctor", "PyExprMutator", "PyExprVisitor", "mutator", "visitor"]
