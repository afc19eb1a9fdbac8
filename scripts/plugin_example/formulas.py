"""An example plugin: an intrinsic, and a dialect that applies a formula to each element of arrays."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.builder import MISSING, Dialect, FunctionFrame, IRBuilder, current_span, function_decorator
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.script import tirx as T

__all__ = ["formula", "lerp"]

INDEX = ir.DType("int64")


def _lerp_type(args: Sequence[ir.Expr]) -> ir.Type:
    if len({arg.dtype for arg in args}) > 1 or args[0].dtype.kind != "float":
        raise Mistake("type-mismatch", "`lerp` takes floats of one dtype", "convert them with `T.Cast`")
    return args[0].ty


def _lower_lerp(call: ir.Call) -> ir.Expr:
    start, end, share = call.args
    return ir.Add(start, ir.Mul(share, ir.Sub(end, start)))


LERP = ir.define_operator(
    "formulas.lerp",
    ir.Intrinsic("lerp", "Linear interpolation.", _lerp_type, lower=_lower_lerp, elementwise=True),
)


def lerp(start: object, end: object, share: object) -> object:
    """The point that is `share` of the way from `start` to `end`. Any TensorIR function can call it."""
    args = tuple(map(T.builder.unwrap, (start, end, share)))
    return T.builder.wrap(ir.Call(LERP, args, ty=_lerp_type(args), span=current_span()))


class Formula(FunctionFrame):
    """Collects a formula over scalars, and finishes as a TensorIR loop over arrays of them."""

    def __init__(self, dialect: Dialect, decl: bool, kind: ir.ForKind) -> None:
        super().__init__(dialect, decl=decl)
        self.kind = kind
        self.length = ir.Var("n", ir.PrimType(INDEX))
        self.index = ir.Var("i", ir.PrimType(INDEX))
        self.arrays: list[ir.Buffer] = []
        self.steps: list[ir.Stmt] = []
        self.has_result = False

    def add_array(self, name: str, dtype: ir.DType) -> ir.Buffer:
        self.arrays.append(ir.Buffer(name, ir.BufferType((self.length,), dtype)))
        return self.arrays[-1]

    def signature(self) -> ir.Type:
        return ir.MissingType()  # The dtype of the result is known only from the body.

    def finish(self) -> ir.PrimFunc:
        if not self.has_result:
            raise Mistake("missing-return", "this formula has no result", "end it with `return`")
        loop = ir.For(ir.IntImm(INDEX, 0), self.length, None, self.index, ir.sequence(*self.steps), self.kind)
        attrs = ir.FrozenMap({"global_symbol": self.name})
        return ir.PrimFunc(tuple(self.arrays), ir.TupleType(), loop, attrs, self.name, span=self.span)


class Formulas(Dialect):
    """The hooks. Syntax that has none here, such as a loop, is refused at its line."""

    def function(self, *, decl: bool = False, parallel: bool = False) -> Formula:
        return Formula(self, decl, ir.ForKind.PARALLEL if parallel else ir.ForKind.SERIAL)

    def arg_(self, name: str, annotation: object) -> object:
        if annotation is not float:
            raise Mistake(
                "bad-annotation", "the parameters of a formula are numbers", f"write `{name}: float`"
            )
        frame = _current()
        return T.builder.wrap(ir.BufferLoad(frame.add_array(name, ir.DType("float32")), (frame.index,)))

    def bind_(self, value: object = MISSING, *, name: str, ty: object = None) -> object:
        node = T.builder.unwrap(value)
        if not isinstance(node, ir.Expr):
            return value
        variable = ir.Var(name, node.ty)
        _current().steps.append(ir.Bind(node, variable, span=current_span()))
        return T.builder.wrap(variable)

    def return_(self, value: object = MISSING) -> None:
        frame, node = _current(), T.builder.unwrap(value)
        if frame.has_result or not isinstance(node, ir.Expr):
            raise Mistake("type-mismatch", "a formula returns one number, once")
        frame.steps.append(ir.BufferStore(frame.add_array("out", node.dtype), (frame.index,), node))
        frame.has_result = True

    def if_then_else_(self, condition: object, then: object, otherwise: object) -> object:
        return T.if_then_else(condition, then, otherwise)


def _current() -> Formula:
    frame = IRBuilder.current().find(Formula)
    assert frame is not None, "hooks are called only inside their function"
    return frame


formula = function_decorator("formula", Formulas(), option_map={"parallel": "parallel"})
