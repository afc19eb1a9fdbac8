"""The checks that need no tensor's declared sizes, and functions in which many tensors share them.

A model has hundreds of tensors but few ranks and dtypes, so sharing leaves much less for LLVM to compile.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Concatenate, NamedTuple, ParamSpec

from tvmscript_tx.analysis.pointers import as_integer
from tvmscript_tx.ir import build as b
from tvmscript_tx.ir.attrs import Attrs
from tvmscript_tx.ir.dtype import HANDLE, INT32, INT64, DType
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.intrinsics import ADD_BYTE_OFFSET, ISNULLPTR
from tvmscript_tx.ir.packed import CPU_DEVICES, TENSOR_OBJECT_HEADER, Flag, TypeIndex, dtype_code
from tvmscript_tx.ir.stmt import Evaluate, sequence
from tvmscript_tx.ir.types import HANDLE_TYPE, UNIT_TYPE
from tvmscript_tx.tir.transform.binder.checks import Checks, Position, Words, field, is_one_of

Options = ParamSpec("Options")


class Argument(NamedTuple):
    """The tensor that a check is about."""

    position: Position
    name: str | Expr


# A routine takes the packed arguments, and then these. The name is a C string.
_PARAMETERS = b.variable("position", INT32), Var("name", HANDLE_TYPE)


class Routines:
    """Adds checks to a packed function: in place, or if `shared` as calls of routines.

    The names of those begin with `prefix`, and avoid the ones `taken`.
    """

    def __init__(self, caller: Checks, prefix: str, taken: Container[str], *, shared: bool) -> None:
        self._caller, self._prefix, self._taken, self._shared = caller, prefix, taken, shared
        self._written: dict[Hashable, tuple[GlobalVar, Checks]] = {}

    def run(
        self,
        position: int,
        name: str,
        check: Callable[Concatenate[Checks, Argument, Options], None],
        *options: Options.args,
        **keywords: Options.kwargs,
    ) -> None:
        """Apply `check` to a tensor. There is one routine for each set of its options."""
        if not self._shared:
            check(self._caller, Argument(position, name), *options, **keywords)
            return
        key = (check, *options, *keywords.items())
        if key not in self._written:
            symbol = f"{self._prefix}_{check.__name__}_{len(self._written)}"
            while symbol in self._taken:
                symbol += "_"
            body = Checks(self._caller.args, self._caller.signature)
            check(body, Argument(*_PARAMETERS), *options, **keywords)
            self._written[key] = GlobalVar(symbol), body
        arguments = self._caller.args, b.as_expr(position), StringImm(name)
        self._caller.add(Evaluate(Call(self._written[key][0], arguments, ty=UNIT_TYPE)))

    def functions(self, attrs: Attrs) -> dict[str, PrimFunc]:
        return {
            callee.name: PrimFunc((body.args, *_PARAMETERS), UNIT_TYPE, sequence(*body.statements), attrs)
            for callee, body in self._written.values()
        }


class Header:
    """The `DLTensor` of the argument at `position`, which is known to be a tensor.

    Fields are read again wherever they are needed. Holding them from one phase to the next, for a hundred
    tensors, would take LLVM's register allocator many seconds.
    """

    def __init__(self, checks: Checks, position: Position, name: str = "tensor") -> None:
        is_object = b.eq(checks.argument(position, "type_index", INT32), TypeIndex.TENSOR_OBJECT)
        skipped = b.select(is_object, b.const(TENSOR_OBJECT_HEADER, INT64), 0)
        self._pointer = checks.let(
            name, b.call(ADD_BYTE_OFFSET, checks.argument(position, "value", HANDLE), skipped)
        )

    def field(self, name: str, dtype: DType) -> Expr:
        return field(self._pointer, name, dtype)

    def item(self, name: str, axis: int) -> Expr:
        """An element of `shape` or of `strides`."""
        return field(self.field(name, HANDLE), "element", INT64, axis)

    def is_null(self, name: str) -> Expr:
        return b.call(ISNULLPTR, self.field(name, HANDLE))

    @property
    def first_element(self) -> Expr:
        return b.call(ADD_BYTE_OFFSET, self.field("data", HANDLE), self.field("byte_offset", INT64))


def check_kind(checks: Checks, tensor: Argument) -> None:
    """Check that the argument is a tensor."""
    kind = checks.let("type_index", checks.argument(tensor.position, "type_index", INT32))
    is_tensor = is_one_of(kind, TypeIndex.TENSOR_POINTER, TypeIndex.TENSOR_OBJECT)
    is_null = b.call(ISNULLPTR, checks.argument(tensor.position, "value", HANDLE))
    checks.require_type(b.all_of([is_tensor, b.negation(is_null)]), tensor.position, "Tensor")


def check_header(checks: Checks, tensor: Argument, rank: int, element: DType) -> None:
    """Check the rank, the dtype and the device."""
    header = Header(checks, tensor.position)
    _require_match(checks, tensor, b.eq(header.field("ndim", INT32), rank), "ndim", str(rank))
    same = b.eq(header.field("dtype", DType("uint32")), dtype_code(element))
    _require_match(checks, tensor, same, "dtype", element, "TypeError")
    native = checks.lacks_flag(tensor.position, Flag.SWAPPED)
    _require_match(checks, tensor, native, "dtype", f"{element} in native byte order", "TypeError")
    device = checks.let("device_type", header.field("device_type", INT32))
    _require_match(checks, tensor, is_one_of(device, *CPU_DEVICES), "device_type", "cpu")


def check_memory(checks: Checks, tensor: Argument, rank: int, element_bytes: int, *, strided: bool) -> None:
    """Check that the elements are where compiled code will look for them."""
    header = Header(checks, tensor.position)
    shape = [checks.let(f"extent{axis}", header.item("shape", axis)) for axis in range(rank)]
    whole = checks.lacks_flag(tensor.position, Flag.FRACTIONAL_STRIDES)
    with checks.only_if(b.negation(is_empty(shape))):
        if strided:
            _require_match(checks, tensor, whole, "strides", f"to be multiples of {element_bytes} bytes")
        elif shape:
            with checks.only_if(b.negation(header.is_null("strides"))):
                compact = b.all_of([whole, *_compact_axes(checks, header, shape)])
                _require_match(checks, tensor, compact, "strides", "to be compact array")
        present = b.negation(header.is_null("data"))
        checks.require(
            present, (tensor.name, " data pointer is NULL"), tensor.position, "non-NULL data pointer"
        )
        if element_bytes > 1:
            aligned = b.eq(b.floormod(as_integer(header.first_element), element_bytes), 0)
            tail = (f"data alignment={element_bytes} bytes for ", tensor.name)
            checks.require(aligned, "Misaligned Tensor data", tensor.position, tail)


def _compact_axes(checks: Checks, header: Header, shape: Sequence[Expr]) -> Iterator[Expr]:
    """Judged by the argument's own shape, so that a wrong size is not blamed on the strides."""
    for axis, (extent, stride) in enumerate(zip(shape, compact_strides(shape), strict=True)):
        given = checks.let(f"stride{axis}", header.item("strides", axis))
        yield b.any_of([b.eq(extent, 1), b.eq(given, stride)])


def _require_match(
    checks: Checks, tensor: Argument, condition: Expr, part: str, tail: Words, kind: str = "ValueError"
) -> None:
    checks.require(condition, ("Mismatched ", tensor.name, f".{part}"), tensor.position, tail, kind)


def is_empty(shape: Sequence[Expr]) -> Expr:
    return b.any_of(b.eq(extent, 0) for extent in shape)


def compact_strides(shape: Sequence[Expr]) -> list[Expr]:
    return [b.product(shape[axis + 1 :]) for axis in range(len(shape))]
