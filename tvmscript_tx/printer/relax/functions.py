"""Relax functions, with their blocks, bindings and branches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    DataflowBlock,
    DataflowVar,
    Function,
    If,
    MatchCast,
    SeqExpr,
    Tuple,
    TupleGetItem,
    ValuedPrimType,
    VarBinding,
    as_sequence,
    signature,
)
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.traversal import Steps, children, find, substitute
from tvmscript_tx.ir.types import MissingType, TupleType, is_unit
from tvmscript_tx.printer.code import call
from tvmscript_tx.printer.functions import declare_undefined, definition_name, write_header
from tvmscript_tx.printer.relax.expressions import operand
from tvmscript_tx.printer.writer import Printer, statement


class _Writer:
    """Writes the statements under one root, knowing how often each variable occurs there."""

    def __init__(self, printer: Printer, root: Node) -> None:
        self.printer = printer
        self.occurrences = Counter(find(root, Var))

    def function(self, node: Function, name: str, is_local: bool) -> Steps[None]:
        printer, attrs = self.printer, dict(node.attrs)
        options = {} if node.is_pure else {"pure": False}
        if not is_local and "global_symbol" not in attrs:
            options["private"] = True
        if not is_local and not node.is_checked:
            options["check_well_formed"] = False
        if not is_local and attrs.get("global_symbol") == name:
            del attrs["global_symbol"]
        with printer.names.scope():
            write_header(printer, "R.function", options, name, *self.signature(node, is_local))
            with printer.indent():
                if attrs:
                    with printer.use_dialect("T"):
                        printer.line(call("R.func_attr", printer.attributes(attrs)))
                top, body = len(printer.lines), as_sequence(node.body)
                yield self.blocks(body.blocks)
                printer.line(f"return {(yield operand(printer, body.body))}")
                if not is_local:
                    with printer.insert_at(top), printer.use_dialect("T"):
                        declare_undefined(printer)

    def signature(self, node: Function, is_local: bool) -> tuple[list[str], str | None]:
        printer = self.printer
        # Types outside a local function can name its scalar parameters, which are then sizes out there.
        shared = {
            ty.value: ty
            for ty in (is_local and signature(node.params, node.ret_ty, True).params) or ()
            if isinstance(ty, ValuedPrimType)
        }
        names = [
            printer.names.fresh(f"{param.name}_value") if param in shared else printer.names.define(param)
            for param in node.params
        ]
        types = TupleType((*(shared.get(param, param.ty) for param in node.params), node.ret_ty))
        # A local function sees the declarations of the function around it.
        printer.quoted_sizes = set(node.params).difference(shared) if is_local else set(find(types, Var))
        *annotations, result = [None if type(ty) is MissingType else printer.code(ty) for ty in types.fields]
        printer.quoted_sizes = set()
        return [f"{name}: {ty}" if ty else name for name, ty in zip(names, annotations, strict=True)], result

    def blocks(self, blocks: Sequence[BindingBlock]) -> Steps[None]:
        printer = self.printer
        for block in blocks:
            if not isinstance(block, DataflowBlock):
                for binding in block.bindings:
                    yield self.binding(binding)
                continue
            outputs = [each.var for each in block.bindings if not isinstance(each.var, DataflowVar)]
            names = {var: printer.names.define(var) for var in outputs}
            printer.line("with R.dataflow():")
            with printer.indent():
                for binding in block.bindings:
                    yield self.binding(binding, names.get(binding.var))
                printer.line(call("R.output", *names.values()))

    def binding(self, binding: Binding, name: str | None = None) -> Steps[None]:
        printer, var, value = self.printer, binding.var, binding.value
        printer.span = binding.span or printer.span
        is_discarded = name is None and var.name == "_" and self.occurrences[var] <= 1
        if isinstance(value, Function):
            yield self.function(value, name or printer.names.define(var), is_local=True)
            return
        if isinstance(value, If):
            yield self.conditional(value, name or printer.names.define(var))
            return
        code = yield operand(printer, value)
        if isinstance(binding, MatchCast):
            code = call("R.match_cast", code, printer.code(binding.ty))
        elif is_discarded and isinstance(value, Call) and is_unit(var.ty) and is_unit(value.ty):
            printer.line(code)
            return
        annotation = "" if _is_implied(binding) else f": {printer.code(var.ty)}"
        printer.line(f"{name or ('_' if is_discarded else printer.names.define(var))}{annotation} = {code}")

    def conditional(self, node: If, name: str) -> Steps[None]:
        keyword = "if"
        following: If | None = node
        while following is not None:
            node = following
            self.printer.line(f"{keyword} {(yield operand(self.printer, node.cond))}:")
            yield self.branch(as_sequence(node.true_branch), name)
            keyword, following = "elif", self.as_elif(as_sequence(node.false_branch))
        self.printer.line("else:")
        yield self.branch(as_sequence(node.false_branch), name)

    def branch(self, node: SeqExpr, name: str) -> Steps[None]:
        with self.printer.indent():
            last = _result_binding(node)
            if last is None:
                yield self.blocks(node.blocks)
                self.printer.line(f"{name} = {(yield operand(self.printer, node.body))}")
            else:
                yield self.blocks([*node.blocks[:-1], BindingBlock(node.blocks[-1].bindings[:-1])])
                yield self.binding(last, name)

    def as_elif(self, node: SeqExpr) -> If | None:
        """The `if` that is all of a branch, with the bindings that compute its condition put back into that.

        Python allows a hundred levels of indentation, and any number of `elif`s.
        """
        last = _result_binding(node)
        if last is None or len(node.blocks) != 1 or not isinstance(last.value, If):
            return None
        before = list(node.blocks[0].bindings[:-1])
        pending = [last.value.cond]
        while before and pending:  # Reading binds operands from left to right, so this goes the other way.
            part, binding = pending.pop(), before[-1]
            if part is binding.var and self.is_temporary(binding):
                pending += _operands(before.pop().value)
            elif isinstance(part, Tuple):
                pending += part.fields
        if before:
            return None
        values: dict[Var, Expr] = {}
        for binding in node.blocks[0].bindings[:-1]:
            values[binding.var] = substitute(
                binding.value, {var: values[var] for var in find(binding.value, Var) if var in values}
            )
        return last.value.replace(cond=substitute(last.value.cond, values))

    def is_temporary(self, binding: Binding) -> bool:
        var, value = binding.var, binding.value
        is_plain = isinstance(binding, VarBinding) and isinstance(value, Call | TupleGetItem)
        return (
            is_plain
            and is_computation(value)
            and self.occurrences[var] == 2
            and structural_equal(var.ty, value.ty)
        )


def _operands(value: Expr) -> Sequence[Expr]:
    return (
        (value.op, *value.args)
        if isinstance(value, Call)
        else [each for each in children(value) if isinstance(each, Expr)]
    )


def _result_binding(node: SeqExpr) -> Binding | None:
    """The last binding of a branch, if it can be written as the assignment of the branch's result."""
    if not node.blocks or not node.blocks[-1].bindings or isinstance(node.blocks[-1], DataflowBlock):
        return None
    last = node.blocks[-1].bindings[-1]
    return last if last.var is node.body and not isinstance(last.value, Function) else None


def _is_implied(binding: Binding) -> bool:
    """Whether the annotation would only repeat a type that the value spells out."""
    var, value = binding.var, binding.value
    if isinstance(binding, MatchCast) or type(var.ty) is MissingType:
        return True
    if not isinstance(value, Call) or len(value.ty_args) != 1:
        return False
    return structural_equal(var.ty, value.ty_args[0]) and structural_equal(var.ty, value.ty)


@statement(Function)
def _function(printer: Printer, node: Function) -> Steps[None]:
    return _Writer(printer, node).function(node, definition_name(printer, node.name), is_local=False)


# Parts of a function, which are printed by themselves only to be looked at.


@statement(Binding)
def _binding(printer: Printer, node: Binding) -> Steps[None]:
    return _Writer(printer, node).binding(node)


@statement(BindingBlock)
def _block(printer: Printer, node: BindingBlock) -> Steps[None]:
    return _Writer(printer, node).blocks([node])


@statement(If)
def _conditional(printer: Printer, node: If) -> Steps[None]:
    return _Writer(printer, node).conditional(node, printer.names.fresh("result"))


@statement(SeqExpr)
def _sequence(printer: Printer, node: SeqExpr) -> Steps[None]:
    yield _Writer(printer, node).blocks(node.blocks)
    printer.line((yield operand(printer, node.body)))
