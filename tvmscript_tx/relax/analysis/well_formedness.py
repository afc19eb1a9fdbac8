"""The rules of a Relax function that no single expression can check: scopes, purity and normal form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax import (
    Binding,
    DataflowBlock,
    DataflowVar,
    Function,
    If,
    MatchCast,
    SeqExpr,
    Tuple,
    TupleGetItem,
    as_sequence,
)
from tvmscript_tx.ir.relax_operator import LanguageOperator, is_computation, relax_operator
from tvmscript_tx.ir.stmt import AllocBuffer, Block, BufferStore
from tvmscript_tx.ir.traversal import Steps, find, free_vars, trampoline
from tvmscript_tx.ir.types import PrimType, Type
from tvmscript_tx.relax.inference import call_type, callee_name, check_annotation, check_condition, is_pure
from tvmscript_tx.relax.relations import Fit
from tvmscript_tx.relax.types import definable_sizes, find_variables, is_missing


def check_well_formed(function: Function, module: IRModule | None = None) -> None:
    """Raise `Mistake`, with its position, at the first rule that `function` breaks."""
    with _report_at(function):
        trampoline(_Checker(module).function(function))


def require_well_formed(ir: IRModule | Function, check_ty: bool = True) -> None:
    """`check_well_formed` for a function, or for each Relax function of a module.

    Without `check_ty`, a variable may lack a type or contradict that of its value.
    """
    module = ir if isinstance(ir, IRModule) else None
    for function in ir.functions.values() if isinstance(ir, IRModule) else [ir]:
        if isinstance(function, Function):
            with _report_at(function):
                trampoline(_Checker(module, check_ty).function(function))


def well_formed(ir: IRModule | Function, check_ty: bool = True) -> bool:
    """Whether a function, or each Relax function of a module, is in normal form and keeps every rule."""
    try:
        require_well_formed(ir, check_ty)
    except Mistake:
        return False
    return True


def assert_well_formed(
    ir: IRModule | Function, check_ty: bool = True, *, check_struct_info: bool | None = None
) -> bool:
    """TVM's `well_formed`: true, or an error that says why not. With classic's keyword, true or false."""
    if check_struct_info is not None:
        return well_formed(ir, check_struct_info)
    require_well_formed(ir, check_ty)
    return True


@contextmanager
def _report_at(node: Node) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        mistake.span = mistake.span or node.span
        raise


class _Checker:
    def __init__(self, module: IRModule | None, check_ty: bool = True) -> None:
        self.module, self.check_ty = module, check_ty
        self.visible: dict[Var, None] = {}  # In the order of definition, so that a scope is a suffix.
        self.ever_bound: set[Var] = set()
        self.expired: set[Var] = set()  # The variables of dataflow blocks that have ended.
        self.pure_function: Function | None = None

    def function(self, function: Function) -> Steps[None]:
        is_forced = bool(function.attrs.get("relax.force_pure"))
        if is_forced and not function.is_pure:
            raise Mistake("impure-call", "`relax.force_pure` contradicts `pure=False`", "remove one of them")
        mark, outer = len(self.visible), self.pure_function
        self.pure_function = function if function.is_pure and not is_forced else None
        for param in function.params:
            self.define(param)
            self.visible.update(dict.fromkeys(definable_sizes(param.ty)))
        for param in function.params:
            with _report_at(param):
                self.use_type(param.ty)
        yield self.sequence(as_sequence(function.body))
        if not is_missing(function.ret_ty):
            self.use_type(function.ret_ty)
        self.pure_function = outer
        self.leave(mark)

    def sequence(self, sequence: SeqExpr) -> Steps[None]:
        mark = len(self.visible)
        for block in sequence.blocks:
            for binding in block.bindings:
                with _report_at(binding):
                    yield from self.binding(binding, isinstance(block, DataflowBlock))
            self.expired.update(each.var for each in block.bindings if isinstance(each.var, DataflowVar))
        with _report_at(sequence):
            self.use_leaves([sequence.body])
        self.leave(mark)

    def leave(self, mark: int) -> None:
        while len(self.visible) > mark:
            self.visible.popitem()

    def binding(self, binding: Binding, in_dataflow: bool) -> Steps[None]:
        var, value = binding.var, binding.value
        if isinstance(var, DataflowVar) and not in_dataflow:
            raise Mistake(
                "misplaced", f"the dataflow variable `{var.name}` is bound outside a dataflow block"
            )
        if isinstance(value, Function):
            if in_dataflow:
                self.check_captures(var, value)
            self.define(var)
            yield self.function(value)
            return
        if isinstance(binding, MatchCast) or not is_computation(value) or isinstance(value, SeqExpr):
            self.use_leaves([value])
        elif isinstance(value, If):
            if in_dataflow:
                raise Mistake(
                    "misplaced",
                    "a dataflow block cannot hold an `if`",
                    "end the block before it; `if R.constexpr(...)` is decided by Python",
                )
            self.use_leaves([value.cond])
            check_condition(value.cond)
            yield self.sequence(as_sequence(value.true_branch))
            yield self.sequence(as_sequence(value.false_branch))
        elif isinstance(value, TupleGetItem):
            self.use_leaves([value.tuple_value])
        elif isinstance(value, Call):
            self.call(value, in_dataflow)
        if isinstance(binding, MatchCast):
            self.visible.update(dict.fromkeys(definable_sizes(binding.ty)))
        elif self.check_ty and not is_missing(var.ty) and not is_missing(value.ty):
            check_annotation(var.ty, value.ty, f"`{var.name}`", Fit.SOMETIMES)
        self.use_type(var.ty)
        self.define(var)

    def check_captures(self, own: Var, function: Function) -> None:
        """A closure may outlive its dataflow block, and so cannot hold that block's own variables."""
        for var in find(function, DataflowVar):
            if var in self.visible:
                raise Mistake(
                    "out-of-scope",
                    f"`{own.name}` captures `{var.name}`, which only its dataflow block can use",
                    "pass it as an argument, or to `R.output`",
                )

    def call(self, call: Call, in_dataflow: bool) -> None:
        self.use_leaves([call.op, *call.args])
        for ty in call.ty_args:
            self.use_type(ty)
        if (in_dataflow or self.pure_function) and not self.is_pure(call):
            raise self.impurity(call, in_dataflow)
        operator = relax_operator(call.op)
        if isinstance(operator, LanguageOperator) and operator.kernel_arguments:
            kernel = call.args[0]
            if isinstance(kernel, GlobalVar) and self.module is not None:
                kernel = kernel.replace(ty=self.module[kernel].ty)
            call_type(kernel, operator.kernel_arguments(call))

    def is_pure(self, call: Call) -> bool:
        """A kernel's signature does not tell whether it writes its arguments, so its body is asked."""
        callee = self.module[call.op] if self.module is not None and isinstance(call.op, GlobalVar) else None
        return _writes_nothing(callee) if isinstance(callee, PrimFunc) else is_pure(call)

    def impurity(self, call: Call, in_dataflow: bool) -> Mistake:
        culprit = f"{callee_name(call.op)} may have side effects"
        if in_dataflow or self.pure_function is None:
            return Mistake(
                "impure-call", f"{culprit}, but a dataflow block is pure", "move the call out of it"
            )
        return Mistake(
            "impure-call",
            f"{culprit}, but `{self.pure_function.name}` is pure",
            "declare the function with `@R.function(pure=False)`",
        )

    def define(self, var: Var) -> None:
        if var in self.ever_bound and not (type(var.ty) is PrimType and var not in self.visible):
            raise Mistake(
                "duplicate", f"the variable `{var.name}` is bound twice", "make a new one for each value"
            )
        self.ever_bound.add(var)
        self.visible[var] = None

    def use_leaves(self, operands: Iterable[Expr]) -> None:
        for operand in operands:
            if isinstance(operand, Tuple):
                self.use_leaves(operand.fields)
            elif isinstance(operand, GlobalVar):
                if self.module is not None and operand not in self.module:
                    raise Mistake("unknown-name", f"the module has no function `{operand.name}`")
            elif isinstance(operand, PrimFunc):
                raise Mistake("misplaced", "a TensorIR function is used as a value", "add it to the module")
            elif is_computation(operand):
                raise _not_normal("a computation is an operand")
            else:
                for var in [operand] if isinstance(operand, Var) else free_vars(operand):
                    self.use(var)
                    if var in self.expired:
                        raise Mistake(
                            "out-of-scope",
                            f"`{var.name}` is used after the dataflow block that binds it",
                            "pass it to that block's `R.output`",
                        )

    def use_type(self, ty: Type) -> None:
        if self.check_ty and is_missing(ty):
            raise _not_normal("a variable has no type")
        for var in find_variables(ty):
            self.use(var)

    def use(self, var: Var) -> None:
        if var in self.visible:
            return
        if type(var.ty) is PrimType and var not in self.ever_bound:
            raise Mistake(
                "unbound-variable",
                f"nothing gives the symbolic size `{var.name}` a value here",
                "make it a whole dimension of a parameter, or of an earlier `R.match_cast`",
            )
        raise Mistake("out-of-scope", f"`{var.name}` is used outside the scope that binds it")


def _writes_nothing(kernel: PrimFunc) -> bool:
    own = {each.buffer for each in find(kernel, AllocBuffer)}
    own.update(buffer for block in find(kernel, Block) for buffer in block.alloc_buffers)
    stores_outside = any(store.buffer not in own for store in find(kernel, BufferStore))
    return not stores_outside and all(map(is_pure, find(kernel, Call)))


def _not_normal(problem: str) -> Mistake:
    return Mistake(
        "misplaced", f"the function is not in normal form: {problem}", "`BlockBuilder.normalize` it"
    )
