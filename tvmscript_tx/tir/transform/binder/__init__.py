"""The argument binder: wraps a function in one that takes packed arguments and checks them all.

The checks run in this order, and the first to fail raises: the number of arguments; the kind of each, which
binds the scalars; each tensor's rank, dtype and device; the sizes solved from linear dimensions; each
tensor's repeated sizes, strides and memory; every other dimension; and last, overlap.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build as b
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT32, VOID
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.function import GRAPH, IRModule, PrimFunc
from tvmscript_tx.ir.packed import APART, FRESH, LINKED_DATA, LONG_CALL, PREPARE, block_symbol
from tvmscript_tx.ir.stmt import Evaluate, For, While, sequence
from tvmscript_tx.ir.traversal import contains, find, free_vars
from tvmscript_tx.ir.types import HANDLE_TYPE, UNIT_TYPE, type_of_dtype
from tvmscript_tx.tir.transform.binder.checks import Checks
from tvmscript_tx.tir.transform.binder.effects import is_long, written_parameters
from tvmscript_tx.tir.transform.binder.messages import signature
from tvmscript_tx.tir.transform.binder.routines import Routines
from tvmscript_tx.tir.transform.binder.scalars import bind_scalar, store_result
from tvmscript_tx.tir.transform.binder.sizes import Sizes
from tvmscript_tx.tir.transform.binder.tensors import Tensor, check_overlap
from tvmscript_tx.tir.transform.calls import size_variables

PACKED = "tx.packed"
"""The attribute of a packed function, which is visible outside its module: the name of its entry."""
UNOPTIMIZED = "tx.unoptimized"

# An entry's attributes: the name that callers use, the positions that it writes, and when a call is long.
_ENTRY, _WRITES, _IS_LONG = _ENTRY_ATTRS = "tx.entry", "tx.writes", "tx.is_long"

_FEW_TENSORS = 3
"""Past this, tensors share routines: optimising their own checks pays only after a million calls."""
_FEW_CALLS = 64
"""A graph that only calls more kernels than this spends no time of its own that optimising could save."""


def annotate_entries(module: IRModule, entries: Mapping[str, str] | None = None) -> IRModule:
    """Mark `entries` and no other function. By default, they are those that have a `global_symbol`."""
    names = {key: name for name, key in (entries or {}).items()}
    annotated = {}
    for key, function in module.functions.items():
        if not isinstance(function, PrimFunc):
            continue
        if name := function.attrs.get("global_symbol") if entries is None else names.get(key):
            written = written_parameters(module, key)
            writes = tuple(position for position, param in enumerate(function.params) if param in written)
            scalars = (param for param in function.params if not isinstance(param, Buffer))
            long = is_long(module, key, {*scalars, *size_variables(function)})
            annotated[key] = function.with_attr(
                {_ENTRY: getattr(name, "value", name), _WRITES: writes, _IS_LONG: long}
            )
        elif _ENTRY in function.attrs:
            annotated[key] = _remove_annotations(function)
    return module.with_functions(annotated)


def find_entries(module: IRModule) -> dict[str, PrimFunc]:
    """The functions that are marked as entries."""
    functions = module.functions.items()
    return {key: each for key, each in functions if isinstance(each, PrimFunc) and _ENTRY in each.attrs}


def renumber_entry(function: PrimFunc, kept: Sequence[int]) -> PrimFunc:
    """`function` with its notes as they must be once it has only the parameters at these positions."""
    lists = {key: function.attrs[key] for key in (_WRITES, FRESH) if key in function.attrs}
    return function.with_attr(
        {key: [new for new, old in enumerate(kept) if old in each] for key, each in lists.items()}
    )


def annotate_prepare(prepare: PrimFunc, entry: PrimFunc) -> PrimFunc:
    """Makes `prepare(source, prepared)` an entry too, if the function that it prepares for is one."""
    if _ENTRY not in entry.attrs:
        return prepare
    return prepare.with_attr({_ENTRY: f"{entry.attrs[_ENTRY]}.prepare", _WRITES: (1,), _IS_LONG: b.TRUE})


def make_packed_api(module: IRModule) -> IRModule:
    """Add a packed function for each entry that is marked or, if none is, for each public function."""
    if not find_entries(module):
        module = annotate_entries(module)
    functions: dict[str, PrimFunc] = {}
    for key, function in module.functions.items():
        if isinstance(function, PrimFunc) and _ENTRY in function.attrs:
            functions |= {key: _finish_entry(function), **_bind_arguments(module, key, function)}
    return module.with_functions(functions)


def packed_functions(module: IRModule) -> dict[str, str]:
    """The name in `module` of each entry's packed function."""
    return {str(each.attrs[PACKED]): key for key, each in module.functions.items() if PACKED in each.attrs}


def _remove_annotations(function: PrimFunc) -> PrimFunc:
    return function.replace(
        attrs={key: item for key, item in function.attrs.items() if key not in _ENTRY_ATTRS}
    )


def _finish_entry(function: PrimFunc) -> PrimFunc:
    entry = _remove_annotations(function)
    if GRAPH not in entry.attrs or contains(entry, For | While):
        return entry
    return entry.with_attr(UNOPTIMIZED, True) if len([*find(entry, GlobalVar)]) > _FEW_CALLS else entry


def _bind_arguments(module: IRModule, name: str, function: PrimFunc) -> dict[str, PrimFunc]:
    """The packed function that calls the entry `name`, and its routines."""
    public_name, writes, long = (function.attrs[key] for key in _ENTRY_ATTRS)
    assert isinstance(public_name, str) and isinstance(writes, tuple) and isinstance(long, Expr)
    linked: list[Expr] = []
    if PREPARE in function.attrs:
        function = function.replace(params=function.params[:-1])
        linked.append(b.call(LINKED_DATA, StringImm(block_symbol(public_name)), ty=HANDLE_TYPE))
    packed_name = f"{name}_packed"
    while packed_name in module:
        packed_name += "_"
    args, count, result = Var("args", HANDLE_TYPE), b.variable("count", INT32), Var("result", HANDLE_TYPE)
    checks = Checks(args, signature(function, public_name))
    checks.require_count(count, len(function.params))

    has_many = sum(isinstance(param, Buffer) for param in function.params) > _FEW_TENSORS
    routines = Routines(checks, packed_name, module.functions, shared=has_many)
    sizes, tensors, trusted = Sizes(checks), list[Tensor](), list[Tensor]()
    fresh = function.attrs.get(FRESH, ())
    for position, param in enumerate(function.params):
        if isinstance(param, Buffer):
            _refuse_layout(param)
            tensor = Tensor(checks, routines, position, param, is_trusted=position in fresh)
            (trusted if position in fresh else tensors).append(tensor)
        else:
            bind_scalar(checks, position, param)
            sizes.take_parameter(param)
    for tensor in tensors:
        tensor.check_header()
    sizes.bind_bare([size for tensor in tensors for size in tensor.extents])
    sizes.bind_bare([size for tensor in tensors for size in tensor.placement])
    sizes.solve([size for tensor in tensors for size in (*tensor.extents, *tensor.placement)])
    _refuse_unbound(function, sizes)

    written = {function.params[position] for position in writes}
    for tensor in tensors:
        sizes.check_repeated(tensor.extents)
        tensor.check_memory(written=tensor.buffer in written)
    for tensor in tensors:
        sizes.check_rest([*tensor.extents, *tensor.placement])
    if function.noalias and APART not in function.attrs:
        check_overlap(checks, tensors, written)

    checks.add(b.when(long, Evaluate(b.call(LONG_CALL, ty=type_of_dtype(VOID)))))
    store_result(
        checks, result, _call(module.global_vars[name], function, [*tensors, *trusted], linked), function.span
    )
    # Optimising the checks pays only where they can be much of a call's time.
    is_always_long = bool(b.constant(long))
    attrs = FrozenMap({PACKED: public_name, UNOPTIMIZED: is_always_long or has_many})
    body = sequence(*checks.statements)
    packed = PrimFunc((args, count, result), UNIT_TYPE, body, attrs, span=function.span)
    return {packed_name: packed, **routines.functions(FrozenMap({UNOPTIMIZED: is_always_long}))}


def _call(callee: GlobalVar, function: PrimFunc, tensors: list[Tensor], linked: list[Expr]) -> Expr:
    """A call in its lowered form: a pointer for each buffer, and then the sizes."""
    pointers: dict[Var, Expr] = {tensor.buffer: tensor.data for tensor in tensors}
    arguments = (
        *(pointers.get(param, param) for param in function.params),
        *linked,
        *size_variables(function),
    )
    return Call(callee, arguments, ty=function.ret_type, span=function.span)


def _refuse_layout(param: Buffer) -> None:
    if param.ty.layout is not None:
        message = f"`{param.name}` has a layout that no array's strides can describe"
        advice = "take a flat array, and view it with `T.decl_buffer(..., layout=...)`"
        raise Mistake("cannot-compile", message, advice, param.span)


def _refuse_unbound(function: PrimFunc, sizes: Sizes) -> None:
    for param in function.params:
        for var in free_vars(param.ty):
            if var not in sizes.known:
                raise Mistake(
                    "unbound-variable",
                    f"no argument determines `{var.name}`, which the type of `{param.name}` uses",
                    f"make it a parameter, or a whole dimension such as `{var.name}` or `4 * {var.name} + 3`",
                    param.span or var.span or function.span,
                )
