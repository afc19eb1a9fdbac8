"""Puts Relax into normal form: every expression has its type, and every operand is a leaf.

A leaf is a variable, a constant, a shape, scalar arithmetic, or a tuple of leaves. Anything else that is
used as an operand is first bound to a new variable in the open block.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.ir.expr import Call, Expr, FloatImm, GlobalVar, IntImm, StringImm, Var
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    Constant,
    DataflowBlock,
    DataflowVar,
    DataTypeImm,
    ExternFunc,
    Function,
    If,
    MatchCast,
    SeqExpr,
    Tuple,
    TupleGetItem,
    VarBinding,
)
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.traversal import Steps, find, substitute, trampoline, walk
from tvmscript_tx.ir.types import MissingType, Type
from tvmscript_tx.relax.inference import infer, result_type, tuple_item
from tvmscript_tx.relax.relations import Fit, fit, join, pair_sizes, solve_sizes
from tvmscript_tx.relax.types import (
    definable_sizes,
    erase_variables,
    expressions_in,
    find_variables,
    is_missing,
    leaves,
    own_sizes,
)

_ATOMS = frozenset({Op, Constant, IntImm, FloatImm, StringImm, DataTypeImm, ExternFunc})


class _OpenBlock(NamedTuple):
    is_dataflow: bool
    bindings: list[Binding]
    operands: dict[Expr, Expr]
    """The variable of each computation that was an operand, so that a second use does not repeat it."""


class Normaliser:
    """Collects bindings into blocks, and knows which variables are in scope and what they are bound to.

    `name_from` names a new variable after a stem. `current_global` gives the variable that has the present
    type of the function that another names.
    """

    def __init__(
        self,
        name_from: Callable[[str], str] = lambda stem: stem,
        current_global: Callable[[GlobalVar], GlobalVar] = lambda var: var,
    ) -> None:
        self._name_from, self._current_global = name_from, current_global
        self._blocks: list[_OpenBlock] = []
        self._scopes: list[list[Var]] = [[]]
        self._in_scope: set[Var] = set()
        self._values: dict[Var, Expr] = {}
        self._casts: dict[Var, MatchCast] = {}
        self._typed_vars: dict[Var, Var] = {}  # For those that were defined without a type.
        self._normal: set[Expr] = set()

    # Blocks and scopes

    def begin_block(self, is_dataflow: bool = False) -> None:
        self._blocks.append(_OpenBlock(is_dataflow, [], {}))

    def end_block(self) -> BindingBlock:
        is_dataflow, bindings, _ = self._open_block()
        self._blocks.pop()
        return (DataflowBlock if is_dataflow else BindingBlock)(tuple(bindings))

    def _open_block(self) -> _OpenBlock:
        if not self._blocks:
            raise Mistake(
                "misplaced", "there is no block to hold a binding", "open one with `function` first"
            )
        return self._blocks[-1]

    def current_block_is_dataflow(self) -> bool:
        """Whether bindings go to a dataflow block."""
        return self._open_block().is_dataflow

    def begin_scope(self, params: Iterable[Var] | None = None) -> None:
        """Open the scope of a branch, or of a function with these parameters."""
        self._scopes.append([])
        for param in params or ():
            self._define([*definable_sizes(param.ty), param])

    def end_scope(self) -> set[Var]:
        """Close the innermost scope; returns the variables that end with it."""
        gone = set(self._scopes.pop())
        self._in_scope -= gone
        return gone

    @contextmanager
    def unwind_on_exit(self) -> Iterator[None]:
        """Closes, at its end, the blocks and scopes that were left open within it."""
        blocks, scopes = len(self._blocks), len(self._scopes)
        try:
            yield
        finally:
            del self._blocks[blocks:]
            while len(self._scopes) > scopes:
                self.end_scope()

    def _define(self, variables: Iterable[Var]) -> None:
        for var in variables:
            if var not in self._in_scope:
                self._in_scope.add(var)
                self._scopes[-1].append(var)

    def end_sequence(
        self, blocks: Iterable[BindingBlock], body: Expr, like: SeqExpr | None = None
    ) -> SeqExpr:
        """Close the innermost scope around normal blocks and a leaf. It is `like`, if nothing differs."""
        gone = self.end_scope()
        merged = merge_blocks(blocks)
        is_same = like is not None and like.body is body and like.blocks == merged and not is_missing(like.ty)
        if like is not None and is_same and gone.isdisjoint(find_variables(like.ty)):
            sequence = like
        else:
            sequence = SeqExpr(
                merged, body, erase_variables(body.ty, gone.__contains__), span=like.span if like else None
            )
        self._normal.add(sequence)
        return sequence

    # Bindings

    def lookup_binding(self, var: Var) -> Expr | None:
        """The value that `var` was bound to; None for a parameter or a `match_cast`."""
        return self._values.get(var)

    def emit_normalized(self, binding: Binding) -> None:
        """Add a binding whose value is in normal form."""
        self._open_block().bindings.append(binding)
        if isinstance(binding, MatchCast):
            self._casts[binding.var] = binding
            self._define(definable_sizes(binding.ty))
        else:
            self._values[binding.var] = binding.value
        self._define((binding.var,))

    def new_var(self, ty: Type, name: str = "", span: Span | None = None) -> Var:
        """A variable of the kind that the open block defines."""
        kind, stem = (DataflowVar, "lv") if self._open_block().is_dataflow else (Var, "gv")
        return kind(name or self._name_from(stem), ty, span=span)

    def retract(self, var: Var) -> Expr:
        """Take back the binding of `var` if it is the latest; returns what then stands for `var`."""
        bindings = self._open_block().bindings
        return bindings.pop().value if bindings and bindings[-1].var is var else var

    def open_variables(self) -> set[Var]:
        """Those that the open block has bound so far."""
        return {binding.var for binding in self._open_block().bindings}

    def is_in_scope(self, var: Var) -> bool:
        return var in self._in_scope

    def known_sizes(self) -> dict[Var, Expr]:
        """What the casts in scope have shown some sizes to equal."""
        casts = (self._casts[var] for scope in self._scopes for var in scope if var in self._casts)
        return solve_sizes(pair_sizes((cast.ty, cast.value.ty) for cast in casts))

    def bind(self, value: Expr, name: str = "", span: Span | None = None) -> Var:
        """Bind a value in normal form to a new variable."""
        span = span or value.span
        var = self.new_var(value.ty, name, span)
        self.emit_normalized(VarBinding(var, value, span=span))
        return var

    def cast(self, value: Expr, ty: Type, name: str = "", span: Span | None = None) -> Var:
        """Bind a leaf to a new variable of type `ty`, which is checked at run time."""
        if fit(ty, value.ty) is Fit.NEVER:
            raise Mistake("type-mismatch", f"a value of type {value.ty!r} can never be cast to {ty!r}")
        var = self.new_var(ty, name, span)
        self.emit_normalized(MatchCast(var, value, ty, span=span))
        return var

    # Normal form

    def normalize(self, expr: Expr) -> Expr:
        """`expr` with its type and with leaves for operands; the same object if it is so already."""
        return expr if self._is_settled(expr) else trampoline(self._normalize(expr))

    def normalize_argument(self, expr: Expr) -> Expr:
        """`expr` as a leaf."""
        return trampoline(self._leaf(expr))

    def normalize_type(self, ty: Type) -> Type:
        """`ty` with a variable for each computation within its sizes, or that is its whole shape."""
        compound = [
            size for leaf in leaves(ty) for size in own_sizes(leaf) if type(size) not in (IntImm, Var)
        ]
        compound += [each for each in expressions_in(ty) if is_computation(each)]
        normal = ((size, self.normalize_argument(size)) for size in compound)
        return substitute(ty, {old: new for old, new in normal if new is not old})

    def _is_settled(self, expr: Expr) -> bool:
        if isinstance(expr, Var):
            return expr not in self._typed_vars
        return type(expr) in _ATOMS or expr in self._normal

    def _normalize(self, expr: Expr) -> Steps[Expr]:
        if self._is_settled(expr):
            return expr
        result: Expr
        if isinstance(expr, Var):
            return self._typed_vars[expr]
        if isinstance(expr, GlobalVar):
            return self._current_global(expr) if is_missing(expr.ty) else expr
        if isinstance(expr, Tuple):
            fields = yield from self._leaves(expr.fields)
            result = expr if fields == expr.fields else expr.replace(fields=fields)
        elif isinstance(expr, TupleGetItem):
            whole = yield self._leaf(expr.tuple_value)
            item = tuple_item(whole, expr.index)
            result = expr if (whole, item.index) == (expr.tuple_value, expr.index) else item
        elif isinstance(expr, SeqExpr):
            result = yield self._sequence(expr)
        elif isinstance(expr, If):
            result = yield self._conditional(expr)
        elif isinstance(expr, Function):
            result = yield self._function(expr)
        elif isinstance(expr, Call) and is_computation(expr):
            result = yield from self._call(expr)
        else:
            result = yield from self._arithmetic(expr)
        self._normal.add(result)
        return result

    def _leaf(self, expr: Expr) -> Steps[Expr]:
        if not is_computation(expr):
            leaf: Expr = yield self._normalize(expr)
            return leaf
        known = self._open_block().operands
        if expr not in known:
            is_sequence = isinstance(expr, SeqExpr)
            normal = yield self._inline(expr) if isinstance(expr, SeqExpr) else self._normalize(expr)
            known[expr] = normal if is_sequence else self.bind(normal)
        return known[expr]

    def _leaves(self, operands: Sequence[Expr]) -> Steps[tuple[Expr, ...]]:
        found = []
        for operand in operands:
            is_leaf = self._is_settled(operand) and not is_computation(operand)
            found.append(operand if is_leaf else (yield self._leaf(operand)))
        return tuple(found)

    def _call(self, call: Call) -> Steps[Expr]:
        operands = yield from self._leaves((call.op, *call.args))
        types = tuple(map(self.normalize_type, (call.ty, *call.ty_args)))
        if types != (call.ty, *call.ty_args):
            call = call.replace(ty=types[0], ty_args=types[1:])
        if is_missing(call.ty):
            callee, *args = (
                self._current_global(each) if type(each) is GlobalVar else each for each in operands
            )
            call = call.replace(op=callee, args=args)
            try:
                return call.replace(ty=infer(call))
            except Mistake as mistake:
                mistake.span = mistake.span or call.span
                raise
        return call if operands == (call.op, *call.args) else call.replace(op=operands[0], args=operands[1:])

    def _arithmetic(self, expr: Expr) -> Steps[Expr]:
        """A shape or a scalar stays whole, but for the Relax computations among its operands."""
        parts = walk(expr, lambda part: not is_computation(part))
        inner = [part for part in parts if isinstance(part, Expr) and is_computation(part)]
        operands = list(dict.fromkeys(inner))
        values = yield from self._leaves(operands)
        return substitute(expr, dict(zip(operands, values, strict=True)))

    def _conditional(self, expr: If) -> Steps[Expr]:
        cond = yield self._leaf(expr.cond)
        first = yield self._normalize(expr.true_branch)
        second = yield self._normalize(expr.false_branch)
        is_same = (cond, first, second) == (expr.cond, expr.true_branch, expr.false_branch)
        if is_same and not is_missing(expr.ty):
            return expr
        return If(cond, first, second, join(first.ty, second.ty), span=expr.span)

    def _function(self, function: Function) -> Steps[Expr]:
        self.begin_scope(function.params)
        body = yield self._normalize(function.body)
        self.end_scope()
        stated = None if is_missing(function.ret_ty) else function.ret_ty
        if body is function.body and stated is not None:
            return function
        return function.replace(body=body, ret_ty=result_type(function.params, body.ty, stated))

    def _sequence(self, sequence: SeqExpr) -> Steps[Expr]:
        self.begin_scope()
        blocks = []
        for block in sequence.blocks:
            self.begin_block(isinstance(block, DataflowBlock))
            yield from self._rebind(block.bindings)
            rebuilt = self.end_block()
            blocks.append(block if rebuilt.bindings == block.bindings else rebuilt)
        self.begin_block()
        body = yield self._leaf(sequence.body)
        return self.end_sequence([*blocks, self.end_block()], body, sequence)

    def _inline(self, sequence: SeqExpr) -> Steps[Expr]:
        """The result of a sequence that is an operand, whose bindings join the open block."""
        if not self.current_block_is_dataflow():
            private = [var for var in find(sequence, DataflowVar) if var not in self._in_scope]
            sequence = substitute(sequence, {var: Var(var.name, var.ty, span=var.span) for var in private})
        for block in sequence.blocks:
            yield from self._rebind(block.bindings)
        body: Expr = yield self._leaf(sequence.body)
        return body

    def _rebind(self, bindings: Iterable[Binding]) -> Steps[None]:
        for binding in bindings:
            var, value = binding.var, binding.value
            if isinstance(binding, MatchCast) or isinstance(value, SeqExpr):
                value = yield self._leaf(value)
            elif not self._is_settled(value):
                value = yield self._normalize(value)
            if type(var.ty) is MissingType:
                var = var.replace(ty=binding.ty if isinstance(binding, MatchCast) else value.ty)
                self._typed_vars[binding.var] = var
            is_same = var is binding.var and value is binding.value
            self.emit_normalized(binding if is_same else binding.replace(var=var, value=value))


def merge_blocks(blocks: Iterable[BindingBlock]) -> tuple[BindingBlock, ...]:
    """Without empty blocks, and with neighbours of one kind joined."""
    runs: list[list[BindingBlock]] = []
    for block in blocks:
        if block.bindings and runs and type(runs[-1][0]) is type(block):
            runs[-1].append(block)
        elif block.bindings:
            runs.append([block])
    return tuple(
        run[0].replace(bindings=[each for block in run for each in block.bindings]) if run[1:] else run[0]
        for run in runs
    )
