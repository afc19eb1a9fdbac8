"""The names of `R` that are neither types nor operators: decorators, statements and literals."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.builder.decorators import Decorator, function_decorator, macro_decorator
from tvmscript_tx.builder.frames import ModuleFrame
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.relax.frames import Assignment, DataflowFrame, relax_function
from tvmscript_tx.dialects.relax.hooks import BUILDER
from tvmscript_tx.dialects.relax.types import to_valued_type
from tvmscript_tx.dialects.relax.values import PendingCast, unwrap_values, wrap_node
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.relax.convert import to_expr
from tvmscript_tx.relax.op.registry import apply_operator

function: Decorator[Function] = function_decorator(
    "function",
    BUILDER,
    option_map={"pure": "is_pure", "private": "is_private"},
    doc="A Relax function. `pure=False` allows side effects; `private=True` keeps it within its module.",
)
macro = macro_decorator(
    "macro", BUILDER, doc="A function whose statements are built where it is called, and which gives a value."
)


def dataflow() -> DataflowFrame:
    """A block of pure bindings. Only the names that are passed to `R.output` outlive it."""
    return DataflowFrame()


@registry.register_export
def output(*values: object) -> None:
    """Lets these variables be used after the dataflow block."""
    frame = IRBuilder.current().frames[-1]
    if not isinstance(frame, DataflowFrame):
        raise Mistake(
            "misplaced", "`R.output` is outside a dataflow block", "put it at the end of one, or remove it"
        )
    frame.check_open()
    frame.has_output, own = True, frame.body.normaliser.open_variables()
    for value in values:
        node = to_expr(unwrap_values(value))
        if is_computation(node):
            raise Mistake("misplaced", "`R.output` takes variables", "assign this value to a name first")
        if isinstance(node, Var) and node not in own and not isinstance(node.ty, PrimType):
            raise Mistake(
                "misplaced",
                f"`{node.name}` is not bound in this dataflow block",
                "leave it out of `R.output`",
            )
        frame.output(node)
        if isinstance(node, Var):  # A branch that ends with this block gives its last output.
            frame.body.last = Assignment(node.name, node, is_copy=False)


def func_attr(attrs: Mapping[str, object]) -> None:
    """Adds attributes to the function."""
    frame, given = relax_function(), unwrap_values(attrs)
    if not isinstance(given, dict) or not all(isinstance(key, str) for key in given):
        raise Mistake("type-mismatch", f"`R.func_attr` takes a dict whose keys are strings, not {attrs!r}")
    for written, value in given.items():
        key = "tirx." + written[4:] if written.startswith("tir.") else written
        if key in frame.attrs:
            raise Mistake("duplicate", f"the function already has the attribute {written!r}", "remove one")
        if key == "global_symbol" and frame.is_private:
            raise Mistake(
                "misplaced", "a private function has no `global_symbol`", "remove it, or `private=True`"
            )
        frame.attrs[key] = value


def match_cast(value: object, ty: object = None, *, struct_info: object = None) -> PendingCast:
    """Checks at run time that a value has a type, and so defines the symbolic sizes that are new in it."""
    if ty is None and struct_info is None:
        raise Mistake(
            "wrong-arguments", "`R.match_cast` needs a type", "write `R.match_cast(x, R.Tensor(...))`"
        )
    return PendingCast(to_expr(unwrap_values(value)), to_valued_type(struct_info if ty is None else ty))


def emit_te(func: Callable[..., object], *args: object, **keywords: object) -> object:
    """Calls the kernel that a function of `te` tensors describes, and adds that kernel to the module."""
    from tvmscript_tx.relax.te_calls import trace_kernel

    module = IRBuilder.current().find(ModuleFrame)
    if module is None:
        raise Mistake("misplaced", "`R.emit_te` needs a module for its kernel", "use it in an `I.ir_module`")
    options = {key: unwrap_values(value) for key, value in keywords.items()}
    stem, kernel, arguments, out_ty = trace_kernel(func, list(map(unwrap_values, args)), options)
    name, count = stem, 0
    while name in module.functions and not structural_equal(module.functions[name].function, kernel):
        count += 1
        name = f"{stem}{count}"
    declared = module.functions.get(name) or module.define(name, kernel.replace(name=name))
    return wrap_node(apply_operator("call_tir", declared.var, arguments, out_ty))
