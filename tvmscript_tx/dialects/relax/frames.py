"""The scopes of a Relax function: the function itself, dataflow blocks, and the branches of an `if`."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tvmscript_tx.builder.base import Frame, IRBuilder
from tvmscript_tx.builder.frames import FunctionFrame, current_function
from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.dialects.relax.values import unwrap_values, wrap_node
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.relax import (
    ANY_TYPE,
    Binding,
    BindingBlock,
    DataflowVar,
    Function,
    If,
    MatchCast,
    SeqExpr,
    ShapeExpr,
    ShapeType,
    VarBinding,
    signature,
)
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.ir.types import Type, is_unit
from tvmscript_tx.relax.convert import to_size
from tvmscript_tx.relax.inference import check_condition, result_type
from tvmscript_tx.relax.normaliser import Normaliser
from tvmscript_tx.relax.relations import join
from tvmscript_tx.relax.types import definable_sizes, erase_variables, find_variables

if TYPE_CHECKING:
    from tvmscript_tx.builder.dialect import Dialect


class Assignment(NamedTuple):
    name: str
    value: Expr
    is_copy: bool
    """Whether `value` is a variable that only renames a leaf, so that a branch can do without it."""


class Body:
    """The statements of a function or of a branch, while they are read."""

    def __init__(self, normaliser: Normaliser) -> None:
        self.normaliser = normaliser
        self.blocks: list[BindingBlock] = []
        self.last: Assignment | None = None
        normaliser.begin_scope()
        normaliser.begin_block()

    def next_block(self, is_dataflow: bool) -> None:
        self.blocks.append(self.normaliser.end_block())
        self.normaliser.begin_block(is_dataflow)

    def end(self, result: Expr, span: Span | None) -> SeqExpr:
        leaf = self.normaliser.normalize_argument(result)
        blocks = [*self.blocks, self.normaliser.end_block()]
        return self.normaliser.end_sequence(blocks, leaf, SeqExpr((), leaf, span=span))


class RelaxFunctionFrame(FunctionFrame):
    def __init__(self, dialect: Dialect, *, is_pure: bool, is_private: bool, decl: bool, local: bool) -> None:
        super().__init__(dialect, decl=decl, local=local)
        self.is_pure, self.is_private = is_pure, is_private or local
        self.normaliser: Normaliser = current_body().normaliser if local else Normaliser()
        self.outputs: set[Var] = relax_function().outputs if local else set()
        """The dataflow variables that outlive their blocks, also those of its local functions."""
        self.params: list[Var] = []
        self.scalar_checks: list[tuple[Expr, Expr]] = []
        """Scalars among the parameters, each with the value that its annotation gives it."""
        self.ret_ty: Type | None = None
        self.attrs: dict[str, object] = {}
        self.returned: tuple[Expr, Span | None] | None = None
        self._body: Body | None = None
        self._own_var: Var | None = None

    @property
    def body(self) -> Body:
        """It begins at its first use, by when the parameters are known."""
        if self._body is None:
            self.normaliser.begin_scope(self.params)
            self._body = Body(self.normaliser)
            match_scalars(self.normaliser, self.scalar_checks, self.span)
        return self._body

    def signature(self) -> Type:
        return signature(self.params, self.ret_ty or ANY_TYPE, self.is_pure)

    def may_define(self, size: Var) -> bool:
        """Whether a scalar parameter can be `size` itself, which nothing has given a value yet."""
        is_own = any(size is unwrap_values(each) for each in self.symbols.values())
        return size not in self.params and (is_own or (self.local and not self.normaliser.is_in_scope(size)))

    def infers_result(self) -> bool:
        return self.ret_ty is None or is_unit(self.ret_ty)

    def declare_local(self) -> object:
        self._own_var = self.normaliser.new_var(self.signature(), self.name or "", self.span)
        return wrap_node(self._own_var)

    def finish(self) -> Function:
        name = self.name or "main"
        if self.returned is None:
            raise Mistake(
                "missing-return", f"`{name}` does not return a value", "end it with `return`", self.span
            )
        body = self.body.end(*self.returned)
        checks = IRBuilder.current().checks
        if checks and self.ret_ty is not None:
            self._check_result_sizes(self.ret_ty, body)
        stated = self.ret_ty and erase_variables(
            self.ret_ty, lambda var: not self.normaliser.is_in_scope(var)
        )
        self.normaliser.end_scope()
        if self._own_var is not None and any(var is self._own_var for var in find(body, Var)):
            ret_ty = self.ret_ty or ANY_TYPE  # Its calls of itself have relied on that.
        else:
            ret_ty, self._own_var = result_type(self.params, body.ty, stated), None
        attrs = self.attrs if self.is_private else {"global_symbol": name, **self.attrs}
        function = Function(
            tuple(self.params),
            body,
            ret_ty,
            self.is_pure,
            FrozenMap(attrs),
            name=name,
            is_checked=checks,
            span=self.span,
        )
        return function if self.local else _with_outputs(function, self.outputs)

    def _check_result_sizes(self, annotation: Type, body: SeqExpr) -> None:
        """Refuse a size that only the result names, which is most often a misspelt one."""
        unbound = [var for var in find_variables(annotation) if not self.normaliser.is_in_scope(var)]
        for var in unbound:
            if not any(var in definable_sizes(cast.ty) for cast in find(body, MatchCast)):
                raise Mistake(
                    "unbound-variable",
                    f"nothing gives a value to `{var.name}`, a size of the result of `{self.name}`",
                    "use a size of a parameter or of an `R.match_cast`, or state only the rank with `ndim=`",
                    self.span,
                )

    def define_local(self, function: object) -> object:
        assert isinstance(function, Function)
        var = self._own_var or self.normaliser.new_var(function.ty, function.name, self.span)
        self.normaliser.emit_normalized(VarBinding(var, function, span=self.span))
        current_body().last = Assignment(function.name, var, is_copy=False)
        return wrap_node(var)


def _with_outputs(function: Function, outputs: set[Var]) -> Function:
    """`function` with an ordinary variable in the place of each of these dataflow variables.

    A script names its outputs after it has used them, and may hold them anywhere. So they are replaced only
    when it has no more to say.
    """
    replaced: dict[Var, Var] = {}
    for binding in find(function, Binding) if outputs else ():
        var = binding.var
        in_type = {each: replaced[each] for each in find_variables(var.ty) if each in replaced}
        if in_type or var in outputs:
            kind = Var if var in outputs else type(var)
            replaced[var] = kind(var.name, substitute(var.ty, in_type), span=var.span)
    return substitute(function, replaced)


def match_scalars(normaliser: Normaliser, pairs: list[tuple[Expr, Expr]], span: Span | None) -> None:
    """Give integers the values that `R.Prim(value=...)` states: as the sizes of a shape that is matched."""
    if pairs:
        scalars, values = (tuple(map(to_size, each)) for each in zip(*pairs, strict=True))
        normaliser.cast(normaliser.normalize_argument(ShapeExpr(scalars)), ShapeType(values), "_", span)


class DataflowFrame(Frame):
    runs_once = True
    has_output = False

    def enter(self) -> object:
        self.body = current_body()
        if self.body.normaliser.current_block_is_dataflow():
            raise Mistake("misplaced", "a dataflow block cannot hold another", "remove the inner `with`")
        self.body.next_block(is_dataflow=True)
        return self

    def check_open(self) -> None:
        if self.has_output:
            raise Mistake(
                "misplaced",
                "nothing can follow `R.output` in its dataflow block",
                "end the block with one `R.output` that names every output",
            )

    def output(self, value: Expr) -> None:
        """Let the variables that `value` and its type use outlive the block."""
        outputs, pending = relax_function().outputs, list(find(value, DataflowVar))
        while pending:
            if (var := pending.pop()) not in outputs:
                outputs.add(var)
                pending += [each for each in find_variables(var.ty) if isinstance(each, DataflowVar)]

    def exit(self) -> None:
        self.body.next_block(is_dataflow=False)


class IfFrame(Frame):
    """Binds the name that both branches end by binding."""

    def __init__(self, condition: Expr) -> None:
        super().__init__()
        self.body = current_body()
        self.condition = self.body.normaliser.normalize_argument(condition)
        check_condition(self.condition)
        self.branches: list[tuple[str, SeqExpr]] = []

    def exit(self) -> None:
        if len(self.branches) != 2:
            raise Mistake("branch-mismatch", "an `if` of Relax has a value, and so needs an `else`", _ENDING)
        (name, first), (other_name, second) = self.branches
        if name != other_name:
            raise Mistake(
                "branch-mismatch", f"one branch ends with `{name}`, and the other `{other_name}`", _ENDING
            )
        value = If(self.condition, first, second, join(first.ty, second.ty), span=self.span)
        var = self.body.normaliser.bind(value, name)
        self.body.last = Assignment(name, var, is_copy=False)
        self.result = wrap_node(var)


class BranchFrame(Frame):
    def __init__(self) -> None:
        super().__init__()
        conditional = IRBuilder.current().frames[-1]
        if not isinstance(conditional, IfFrame):
            raise Mistake("misplaced", "a branch must be directly inside its `if`")
        self.conditional = conditional

    def enter(self) -> object:
        self.body = Body(self.conditional.body.normaliser)
        return self

    def exit(self) -> None:
        last = self.body.last
        if last is None:
            raise Mistake("branch-mismatch", "this branch binds no name", _ENDING)
        result = last.value
        if last.is_copy and isinstance(result, Var):
            result = self.body.normaliser.retract(result)
        self.conditional.branches.append((last.name, self.body.end(result, self.span)))


_ENDING = "end both branches by assigning the same name"


def relax_function() -> RelaxFunctionFrame:
    function = current_function()
    if not isinstance(function, RelaxFunctionFrame):
        raise Mistake("misplaced", "this can only be used inside a Relax function")
    return function


def current_body(*, is_return: bool = False) -> Body:
    """Where the next statement goes."""
    function = relax_function()
    if function.returned is not None:
        raise Mistake("misplaced", "nothing can follow `return`", "remove this statement, or move it up")
    for frame in reversed(IRBuilder.current().frames):
        if frame is function:
            break
        if isinstance(frame, DataflowFrame) and not is_return:
            frame.check_open()
        if isinstance(frame, BranchFrame):
            return frame.body
    return function.body
