"""Undoes TVM's lowering for its virtual machine, so that such a function is optimised as its source is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NoReturn

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    DataTypeImm,
    ExternFunc,
    Function,
    SeqExpr,
    ShapeExpr,
    ShapeType,
    TensorType,
    Tuple,
    TupleGetItem,
    VarBinding,
    as_sequence,
)
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.stmt import BufferStore, Seq
from tvmscript_tx.ir.traversal import find, rewrite, substitute
from tvmscript_tx.ir.types import PrimType, TupleType, Type
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.analysis.effects import find_written_arguments
from tvmscript_tx.relax.convert import to_dtype
from tvmscript_tx.relax.inference import tuple_item
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.packed import REGISTERED
from tvmscript_tx.relax.relations import Fit, fit, size_fit
from tvmscript_tx.relax.shape_heap import EQUALS, EQUALS_SLOT, LITERAL, SKIP, SLOT, STORE
from tvmscript_tx.relax.transform import function_pass
from tvmscript_tx.relax.types import shape_values


def RaiseVMCode() -> Pass:
    """Gives a function from TVM's `default` pipeline its `call_tir`s and its symbolic sizes back.

    It stays as it is unless it is straight, its types prove its checks, and each tensor is written once.
    """

    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        if not function.attrs.get("relax.force_pure"):
            return function
        try:
            return _Raiser(module).raise_function(function)
        except (_CannotRaise, Mistake):  # A run reports any mistake, in the script's own terms.
            return function

    return function_pass(transform, name="RaiseVMCode")


class _CannotRaise(Exception):
    pass


def _give_up(*_: object) -> NoReturn:
    raise _CannotRaise


def _integer(value: Expr) -> int:
    return value.value if isinstance(value, IntImm) else _give_up()


def _sizes(value: Expr) -> tuple[Expr, ...]:
    return sizes if (sizes := shape_values(value.ty)) is not None else _give_up()


class _Raiser:
    """Follows the heap of sizes and the storages symbolically. The methods `_on_NAME` take the builtins."""

    def __init__(self, module: IRModule) -> None:
        self._module = module
        self._find_written = cache(partial(find_written_arguments, module))
        self._bindings: list[Binding] = []
        self._values: dict[Var, Expr] = {}
        """What stands for each variable that may be used. Scalars and parameters stand for themselves."""
        self._tuples: dict[Var, Tuple] = {}
        self._heap: Var | None = None
        self._slots: dict[int, Expr] = {}
        self._occupants: dict[Var, list[Var]] = {}
        """For each storage, the variables whose elements it holds at present."""
        self._storage_of: dict[Var, Var] = {}
        self._unwritten: dict[Var, TensorType] = {}
        self._bound: set[Var] = set()

    def raise_function(self, function: Function) -> Function:
        body = as_sequence(function.body)
        for binding in (binding for block in body.blocks for binding in block.bindings):
            if not isinstance(binding, VarBinding):
                _give_up()
            self._binding = binding
            self._raise_binding(binding.var, binding.value)
            self._bound.add(binding.var)
        if self._heap is None:
            _give_up()
        result = self._resolve(body.body)
        blocks = (BindingBlock(tuple(self._bindings)),) if self._bindings else ()
        return function.replace(body=SeqExpr(blocks, result, result.ty, span=body.span))

    def _resolve(self, value: Expr) -> Expr:
        if isinstance(value, Var):
            if value in self._tuples:
                return self._resolve(self._tuples[value])
            return (
                value
                if value not in self._bound
                else self._values[value]
                if value in self._values
                else _give_up()
            )
        if isinstance(value, Tuple):
            return Tuple(tuple(map(self._resolve, value.fields)))
        return substitute(value, {var: self._resolve(var) for var in find(value, Var) if var in self._bound})

    def _emit(self, name: str, value: Expr) -> Var:
        span = self._binding.span
        var = Var(name, value.ty, span=span)
        self._bindings.append(VarBinding(var, value.replace(span=span), span=span))
        return var

    def _alias(self, var: Var, value: Expr, source: Expr) -> None:
        """`var` stands for `value` for as long as the storage of `source` holds that."""
        self._values[var] = value
        if isinstance(source, Var) and (storage := self._storage_of.get(source)) is not None:
            self._storage_of[var] = storage
            self._occupants[storage].append(var)

    def _raise_binding(self, var: Var, value: Expr) -> None:
        if isinstance(value, TupleGetItem):
            whole = value.tuple_value
            if not (isinstance(whole, Var) and whole in self._tuples):
                self._values[var] = self._emit(var.name, tuple_item(self._resolve(whole), value.index))
                return
            value = self._tuples[whole].fields[value.index]
        value = self._tuples.get(value, value) if isinstance(value, Var) else value
        if isinstance(value, Tuple):
            self._require(var.ty, value)
            self._tuples[var] = value
        elif not is_computation(value):
            self._alias(var, self._resolve(value), value)
        elif not isinstance(value, Call):
            _give_up()
        elif isinstance(value.op, GlobalVar):
            self._call_kernel(value.op, value.args)
        else:
            self._find_rule(value.op)(var, *value.args)
        if var in self._values and fit(var.ty, self._values[var].ty) is not Fit.ALWAYS:
            _give_up()  # The annotation is a check.

    def _find_rule(self, callee: Expr) -> Callable[..., None]:
        if isinstance(callee, Op):
            return getattr(self, "_on_op_" + callee.name.removeprefix("relax.").replace(".", "_"), _give_up)
        if not isinstance(callee, ExternFunc) or callee.global_symbol in REGISTERED:
            _give_up()
        package, _, name = callee.global_symbol.rpartition(".")
        return getattr(self, f"_on_{name}", _give_up) if package == "vm.builtin" else _give_up

    # Sizes

    def _on_op_null_value(self, var: Var) -> None:
        self._heap = var if self._heap is None else _give_up()

    def _on_op_call_builtin_with_ctx(self, var: Var, callee: Expr, args: Expr) -> None:
        if getattr(callee, "global_symbol", None) != "vm.builtin.alloc_shape_heap":
            _give_up()
        self._on_op_null_value(var)

    def _read_slot(self, slot: Expr) -> Expr:
        return self._slots[index] if (index := _integer(slot)) in self._slots else _give_up()

    def _make_size(self, heap: Expr, code: Expr, operand: Expr) -> Expr:
        if heap is not self._heap or _integer(code) not in (LITERAL, SLOT):
            _give_up()
        return self._resolve(operand) if _integer(code) == LITERAL else self._read_slot(operand)

    def _on_make_prim_value(self, var: Var, *args: Expr) -> None:
        self._values[var] = self._make_size(*args) if len(args) == 3 else _give_up()

    def _on_make_shape(self, var: Var, *args: Expr) -> None:
        if len(args) < 2 or len(args) != 2 + 2 * _integer(args[1]):
            _give_up()
        self._values[var] = ShapeExpr(tuple(map(partial(self._make_size, args[0]), args[2::2], args[3::2])))

    def _match_sizes(self, sizes: Sequence[Expr], heap: Expr, pairs: Sequence[Expr]) -> None:
        if heap is not self._heap or len(pairs) // 2 != len(sizes):
            _give_up()
        for size, code, operand in zip(sizes, map(_integer, pairs[::2]), pairs[1::2], strict=False):
            if code == STORE:
                self._slots[_integer(operand)] = size if size.dtype == "int64" else _give_up()
            elif code != SKIP:
                expected = self._read_slot(operand) if code == EQUALS_SLOT else self._resolve(operand)
                if code not in (EQUALS, EQUALS_SLOT) or size_fit(size, expected) is not Fit.ALWAYS:
                    _give_up()

    def _on_match_shape(self, var: Var, *args: Expr) -> None:
        if len(args) < 3 or len(sizes := _sizes(self._resolve(args[0]))) != _integer(args[2]):
            _give_up()
        self._match_sizes(sizes, args[1], args[3:])

    def _on_match_prim_value(self, var: Var, *args: Expr) -> None:
        if len(args) < 2 or not isinstance((value := self._resolve(args[0])).ty, PrimType):
            _give_up()
        self._match_sizes([value], args[1], args[2:])

    def _fill_slots(self, kernel: PrimFunc) -> None:
        """Run a `shape_func`, which only assigns arithmetic on slots to slots."""

        def find_slot(access: BufferLoad | BufferStore) -> Expr:
            is_plain = access.buffer is kernel.params[0] and len(access.indices) == 1
            return access.indices[0] if is_plain and access.predicate is None else _give_up()

        for store in kernel.body.stmts if isinstance(kernel.body, Seq) else [kernel.body]:
            if not isinstance(store, BufferStore) or store.value.dtype != "int64":
                _give_up()
            size = rewrite(
                store.value, {BufferLoad: lambda load: self._read_slot(find_slot(load)), Call: _give_up}
            )
            self._slots[_integer(find_slot(store))] = size

    # Checks

    def _require(self, wanted: Type, value: Expr) -> None:
        if fit(wanted, self._resolve(value).ty) is not Fit.ALWAYS:
            _give_up()

    def _on_check_tensor_info(self, var: Var, *args: Any) -> None:
        dtype = to_dtype(args[2]) if len(args) == 4 and isinstance(args[2], DataTypeImm) else None
        if len(args) != 3 + (len(args) > 2 and isinstance(args[2], DataTypeImm)):
            _give_up()
        self._require(TensorType(None, dtype, ndim=_integer(args[1])), args[0])

    def _on_check_shape_info(self, var: Var, *args: Expr) -> None:
        self._require(ShapeType(None, _integer(args[1])) if len(args) == 3 else _give_up(), args[0])

    def _on_check_tuple_info(self, var: Var, *args: Expr) -> None:
        ty = self._resolve(args[0]).ty if len(args) == 3 else None
        if not isinstance(ty, TupleType) or len(ty.fields) != _integer(args[1]):
            _give_up()

    def _on_check_prim_value_info(self, var: Var, *args: Expr) -> None:
        dtype = args[1].value if len(args) == 3 and isinstance(args[1], DataTypeImm) else _give_up()
        self._require(PrimType(dtype), args[0])

    # Tensors

    def _on_op_vm_alloc_storage(self, var: Var, *args: Expr) -> None:
        self._occupants[var] = []

    def _on_op_vm_alloc_tensor(
        self, var: Var, storage: Any, offset: Expr, shape: Expr, dtype: Expr, *_: Expr
    ) -> None:
        if storage not in self._occupants or _integer(offset) or not isinstance(dtype, DataTypeImm):
            _give_up()
        for earlier in self._occupants[storage]:
            self._values.pop(earlier, None)
            self._unwritten.pop(earlier, None)
        self._occupants[storage], self._storage_of[var] = [var], storage
        self._unwritten[var] = TensorType(ShapeExpr(_sizes(self._resolve(shape))), dtype.value)
        if Fit.ALWAYS not in (fit(var.ty, self._unwritten[var]), fit(var.ty, self._binding.value.ty)):
            _give_up()

    def _on_op_vm_kill_object(self, var: Var, *args: Expr) -> None:
        pass

    _on_tuple_reset_item = _on_op_vm_kill_object

    def _on_reshape(self, var: Var, *args: Expr) -> None:
        if len(args) != 2:
            _give_up()
        reshaped = apply_operator(
            "reshape", self._resolve(args[0]), ShapeExpr(_sizes(self._resolve(args[1])))
        )
        self._alias(var, self._emit(var.name, reshaped), args[0])

    def _on_shape_of(self, var: Var, *args: Expr) -> None:
        self._values[var] = ShapeExpr(_sizes(self._resolve(args[0]))) if len(args) == 1 else _give_up()

    def _call_kernel(self, callee: GlobalVar, args: Sequence[Any]) -> None:
        if not isinstance(kernel := self._module.functions.get(callee.name), PrimFunc):
            _give_up()
        if len(args) == len(kernel.params) == 1 and args[0] is self._heap:
            self._fill_slots(kernel)
            return
        positions = [position for position, arg in enumerate(args) if arg in self._unwritten]
        if not positions or not set(self._find_written(callee.name)) <= set(positions):
            _give_up()
        start, end = positions[0], positions[0] + len(positions)
        outputs, sizes = args[start:end], [*map(self._resolve, args[end:])]
        if len(set(outputs) & self._unwritten.keys()) != len(outputs):
            _give_up()
        inputs, types = [*map(self._resolve, args[:start])], [self._unwritten.pop(each) for each in outputs]
        result = self._emit(outputs[0].name, apply_operator("call_tir", callee, inputs, types, sizes or None))
        for index, output in enumerate(outputs):
            self._values[output] = (
                self._emit(output.name, tuple_item(result, index)) if outputs[1:] else result
            )
