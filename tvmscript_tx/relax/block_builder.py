"""Builds Relax functions and modules a binding at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.equality import structural_equal, structural_hash
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import BaseFunc, IRModule, PrimFunc
from tvmscript_tx.ir.relax import Binding, BindingBlock, Function, SeqExpr, VarBinding
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.ir.types import Type
from tvmscript_tx.relax.convert import describe_value, to_expr
from tvmscript_tx.relax.inference import result_type
from tvmscript_tx.relax.normaliser import Normaliser
from tvmscript_tx.relax.op.registry import apply_operator

_CURRENT: ContextVar[BlockBuilder | None] = ContextVar("block_builder", default=None)


class _Misuse(Mistake, RuntimeError):
    """The builder's methods were called in a wrong order. Programs for TVM catch a `RuntimeError`."""


class _OpenFunction:
    def __init__(
        self, name: str, params: tuple[Var, ...] | None, attrs: Mapping[str, object], pure: bool
    ) -> None:
        self.name, self.params, self.attrs, self.pure = name, params, attrs, pure
        self.blocks: list[BindingBlock] = []
        self.is_finished = False


class BlockBuilder:
    """Emits bindings in normal form, with their types inferred, and keeps the module that they go into."""

    def __init__(self, mod: IRModule | None = None) -> None:
        self._normaliser = Normaliser(self.get_unique_name, self._current_global)
        self._module = IRModule() if mod is None else mod
        self._functions = dict(self._module.functions)
        self._global_vars = dict(self._module.global_vars)
        self._by_hash: dict[int, list[str]] | None = None
        self._renamed: dict[GlobalVar, GlobalVar] = {}
        self._open_functions: list[_OpenFunction] = []
        self._name_counts: dict[str, int] = {}

    @staticmethod
    def current() -> BlockBuilder | None:
        """The builder of the innermost open `function`."""
        return _CURRENT.get()

    # Bindings

    def emit(self, expr: object, name_hint: str = "") -> Var:
        """Bind a value to a new variable, which in a dataflow block only that block can use."""
        return self._normaliser.bind(self._value(expr), name_hint)

    def emit_output(self, output: object, name_hint: str = "") -> Var:
        """Bind a value to a new variable that outlives the open dataflow block."""
        if not self.current_block_is_dataflow():
            raise _Misuse("misplaced", "`emit_output` is for a dataflow block", "use `emit` outside one")
        value = self._value(output)
        var = Var(name_hint or self.get_unique_name("gv"), value.ty)
        self.emit_normalized(VarBinding(var, value, span=value.span))
        return var

    def call_te(self, func: Callable[..., object], *args: object, **kwargs: object) -> Call:
        """A `call_tir` of the kernel that `func` describes, given a `te` tensor for each tensor argument.

        The kernel joins the module, named after `func` or by the keyword `primfunc_name_hint`.
        """
        from tvmscript_tx.relax.te_calls import trace_kernel

        name, kernel, arguments, out_ty = trace_kernel(func, args, kwargs)
        call = apply_operator("call_tir", self.add_func(kernel, name), arguments, out_ty)
        assert isinstance(call, Call)
        return call

    def emit_te(
        self, func: Callable[..., object], *args: object, name_hint: str = "", **kwargs: object
    ) -> Var:
        """Bind the result of `call_te`."""
        return self.emit(self.call_te(func, *args, **kwargs), name_hint)

    def match_cast(self, value: object, ty: Type, name_hint: str = "") -> Var:
        """Bind a value to a new variable of type `ty`. That defines the sizes which are new in `ty`."""
        return self._normaliser.cast(self._normaliser.normalize_argument(to_expr(value)), ty, name_hint)

    def _value(self, given: object) -> Expr:
        expr = to_expr(given)
        return (
            self._normaliser.normalize_argument(expr) if isinstance(expr, SeqExpr) else self.normalize(expr)
        )

    def emit_normalized(self, binding: Binding) -> None:
        """Add a binding whose value is in normal form."""
        self._normaliser.emit_normalized(binding)

    def normalize(self, expr: Expr) -> Expr:
        """`expr` with its type and with its nested calls bound; the same object if it is so already."""
        return self._normaliser.normalize(expr)

    def lookup_binding(self, var: Var) -> Expr | None:
        """The value that `var` was bound to; None for a parameter or a `match_cast`."""
        return self._normaliser.lookup_binding(var)

    def current_block_is_dataflow(self) -> bool:
        """Whether bindings go to a dataflow block."""
        return self._normaliser.current_block_is_dataflow()

    def begin_scope(self, params: Iterable[Var] | None = None) -> None:
        """Open the scope of a branch, or of a function with these parameters."""
        self._normaliser.begin_scope(params)

    def end_scope(self) -> None:
        """Close the innermost scope."""
        self._normaliser.end_scope()

    def get_unique_name(self, name_prefix: str) -> str:
        """`name_prefix`, with a number after it from the second time on."""
        count = self._name_counts[name_prefix] = self._name_counts.get(name_prefix, -1) + 1
        return f"{name_prefix}{count or ''}"

    # Passes that rebuild a block call these by TVM's names.

    def _begin_binding_block(self) -> None:
        self._normaliser.begin_block()

    def _begin_dataflow_block(self) -> None:
        self._normaliser.begin_block(is_dataflow=True)

    def _end_block(self) -> BindingBlock:
        return self._normaliser.end_block()

    # Functions

    @contextmanager
    def function(
        self,
        name: str,
        params: Var | Iterable[Var] | None = None,
        attrs: Mapping[str, object] | None = None,
        pure: bool = True,
        private: bool = False,
    ) -> Iterator[None]:
        """Build a function of the module; `emit_func_output` ends it."""
        function = _OpenFunction(name, _parameters(params), {**(attrs or {})}, pure)
        if not private:
            function.attrs = {**function.attrs, "global_symbol": name}
        self._open_functions.append(function)
        token = _CURRENT.set(self)
        try:
            with self._normaliser.unwind_on_exit():
                self.begin_scope(function.params)
                self.begin_scope()
                self._normaliser.begin_block()
                yield
            if not function.is_finished:
                raise _Misuse("missing-return", f"`{name}` has no result", "end it with `emit_func_output`")
        finally:
            _CURRENT.reset(token)
            self._open_functions.pop()

    @contextmanager
    def dataflow(self) -> Iterator[None]:
        """Build a dataflow block of the open function."""
        function = self._require_open_function("dataflow")
        if self.current_block_is_dataflow():
            raise _Misuse("misplaced", "a dataflow block cannot hold another")
        function.blocks.append(self._normaliser.end_block())
        self._normaliser.begin_block(is_dataflow=True)
        yield
        function.blocks.append(self._normaliser.end_block())
        self._normaliser.begin_block()

    def emit_func_output(self, output: object, params: Var | Iterable[Var] | None = None) -> GlobalVar:
        """End the open function with this result, and add it to the module."""
        function = self._require_open_function("emit_func_output")
        if self.current_block_is_dataflow():
            raise _Misuse("misplaced", "a function cannot end in a dataflow block", "use `emit_output` there")
        given = [each for each in (function.params, _parameters(params)) if each is not None]
        if len(given) != 1:
            raise _Misuse(
                "wrong-arguments", "give the parameters either to `function` or to `emit_func_output`"
            )
        result = self._normaliser.normalize_argument(to_expr(output))
        body = self._normaliser.end_sequence([*function.blocks, self._normaliser.end_block()], result)
        function.is_finished = True
        ret_ty = result_type(given[0], body.ty, None)
        built = Function(given[0], body, ret_ty, function.pure, FrozenMap(function.attrs), name=function.name)
        return self.add_func(built, function.name)

    def _require_open_function(self, what: str) -> _OpenFunction:
        if not self._open_functions or self._open_functions[-1].is_finished:
            raise _Misuse(
                "misplaced", f"`{what}` needs an open function", "put it in `with builder.function(...)`"
            )
        return self._open_functions[-1]

    # The module

    def add_func(self, func: BaseFunc, func_name: str) -> GlobalVar:
        """Add a function as `func_name`, numbered if that is taken. An equal one is not added again."""
        func = self._finish(func)
        holder = self._functions.get(func_name)
        if func.attrs.get("global_symbol") == func_name and holder and "global_symbol" not in holder.attrs:
            self._move_aside(func_name)
            func = self._link(func)
        if self._by_hash is None:
            self._by_hash = {}
            for name, each in self._functions.items():
                self._by_hash.setdefault(structural_hash(each), []).append(name)
        similar = self._by_hash.setdefault(structural_hash(func), [])
        for name in similar:
            if structural_equal(self._functions[name], func):
                return self._global_vars[name]
        name = self._find_free_name(func_name)
        similar.append(name)
        if name != func_name and func.attrs.get("global_symbol") == func_name:
            func = func.with_attr("global_symbol", name)
        self._functions[name] = func.replace(name=name) if isinstance(func, Function | PrimFunc) else func
        self._global_vars[name] = GlobalVar(name, func.ty)
        return self._global_vars[name]

    def _find_free_name(self, wanted: str) -> str:
        name = wanted
        while name in self._functions:
            name = self.get_unique_name(wanted)
        return name

    def _move_aside(self, name: str) -> None:
        """Rename a private function, since callers will look a public one up by this name."""
        other, old = self._find_free_name(name), self._global_vars.pop(name)
        function = self._functions.pop(name)
        self._functions[other] = (
            function.replace(name=other) if isinstance(function, Function | PrimFunc) else function
        )
        self._global_vars[other] = self._renamed[old] = GlobalVar(other, old.ty)
        self._functions = {key: self._link(each) for key, each in self._functions.items()}
        self._by_hash = None

    def update_func(self, gv: GlobalVar, updated_func: BaseFunc) -> None:
        """Make `gv` stand for another function."""
        name = gv.name_hint  # A key of `IRModule.functions` will do too.
        self._functions[name] = function = self._finish(updated_func)
        if self._by_hash is not None:
            self._by_hash.setdefault(structural_hash(function), []).append(name)
        known = self._global_vars.get(name) or getattr(gv, "global_var", gv)
        is_same = structural_equal(known.ty, function.ty, map_free_vars=True)
        self._global_vars[name] = known if is_same else GlobalVar(name, function.ty)

    def _finish(self, function: BaseFunc) -> BaseFunc:
        normal = self.normalize(function) if isinstance(function, Function) else function
        if not isinstance(normal, BaseFunc):
            raise Mistake("type-mismatch", f"a module holds functions, not {describe_value(normal)}")
        return normal

    def _current_global(self, var: GlobalVar) -> GlobalVar:
        return self._global_vars.get(self._renamed.get(var, var).name, var)

    def get(self) -> IRModule:
        """The module as it is now: the one given at the start, if nothing was added or changed."""
        if self._functions == dict(self._module.functions):
            return self._module
        functions = {name: self._link(function) for name, function in self._functions.items()}
        return self._module.replace(functions=functions, global_vars=self._global_vars)

    finalize = get

    def _link(self, function: BaseFunc) -> BaseFunc:
        """`function`, referring to the others by the module's own variables."""
        stale = (var for var in find(function, GlobalVar) if self._current_global(var) is not var)
        return substitute(function, {var: self._current_global(var) for var in stale})


def normaliser_of(builder: BlockBuilder) -> Normaliser:
    """For the mutator, which needs more of a builder than passes are promised."""
    return builder._normaliser


def _parameters(params: Var | Iterable[Var] | None) -> tuple[Var, ...] | None:
    if params is None:
        return None
    listed = (params,) if isinstance(params, Var) else tuple(params)
    for param in listed:
        if not isinstance(param, Var):
            raise Mistake("type-mismatch", f"a parameter is a `Var`, not {describe_value(param)}")
    return listed
