"""Calls of kernels, of packed functions and of closures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.expr import Call, Expr, IntImm, Var
from tvmscript_tx.ir.operators import Effect
from tvmscript_tx.ir.relax import ANY_TYPE, ExternFunc, ShapeType, TensorType
from tvmscript_tx.ir.relax_operator import Arguments, Trait, reused_arguments
from tvmscript_tx.ir.types import UNIT_TYPE, FuncType, TupleType, Type
from tvmscript_tx.relax.convert import describe_value, to_expr, to_shape
from tvmscript_tx.relax.inference import as_whole, attach_type, strip_distribution
from tvmscript_tx.relax.interpreter import CallSite, Invocation, Partial, ShapeValue
from tvmscript_tx.relax.op.language.table import (
    Parts,
    argument_tuple,
    composite,
    operator,
    require,
    spell_callee,
    to_callee,
    to_types,
    wrong,
)
from tvmscript_tx.relax.packed import python_members
from tvmscript_tx.relax.relations import Fit, fit
from tvmscript_tx.relax.types import leaves, one_or_tuple, shape_values

# Calls whose results the caller allocates, and passes after the inputs.


def _destination_parts(callee: object, args: object, out_ty: object, tir_vars: object = None) -> Parts:
    sizes = [] if tir_vars is None else [to_shape(tir_vars)]
    return Parts([to_callee(callee), argument_tuple(args), *sizes], [one_or_tuple(to_types(out_ty))])


def _destination_type(call: Call) -> Type:
    require(call, 0, FuncType, "a function")
    require(call, 1, TupleType, "a tuple of arguments")
    if call.args[2:]:
        require(call, 2, ShapeType, "a shape as `tir_vars`")
    for result in leaves(strip_distribution(_stated_result(call))):
        if not isinstance(result, TensorType) or result.shape is None:
            raise wrong(call, f"allocates its results, so each needs a shape, and {result!r} has none")
    return _stated_result(call)


def _destination_arguments(call: Call) -> Arguments:
    ty = _stated_result(call)
    out_ty = list(ty.fields) if isinstance(ty, TupleType) and len(ty.fields) != 1 else ty
    sizes = {"tir_vars": call.args[2]} if call.args[2:] else {}
    attrs = {key: value for key, value in call.attrs.items() if value != {}}
    return Arguments([spell_callee(call.args[0]), call.args[1]], {"out_ty": out_ty, **attrs, **sizes})


def _results(call: Call) -> tuple[Type, ...]:
    ty = _stated_result(call)
    return ty.fields if isinstance(ty, TupleType) else (ty,)


def _kernel_arguments(call: Call) -> list[Expr]:
    results = _results(call)
    reused = reused_arguments(call, len(results))
    outputs = [ty for ty, index in zip(results, reused, strict=True) if index < 0]
    inputs = map(as_whole, argument_tuple(call.args[1]))
    # The sizes of `tir_vars` convert to whatever integers the kernel takes.
    sizes = [size for shape in call.args[2:] for size in shape_values(shape.ty) or ()]
    return [
        *inputs,
        *(Var("output", strip_distribution(ty)) for ty in outputs),
        *(Var("size", ANY_TYPE) for _ in sizes),
    ]


def _run_with_destinations(site: CallSite, callee: object, given: object, *shapes: object) -> Invocation:
    """A kernel that writes an input gets a copy, unless the call is in place and that is no constant."""
    run, types = site.interpreter, list(leaves(site.call.ty_args[0]))
    reused, written = reused_arguments(site.call, len(types)), run.find_written_arguments(callee)
    inputs = [
        run.pass_argument(value, copy=run.is_constant(value) if index in reused else index in written)
        for index, value in enumerate(run.expect_tuple(given))
    ]
    results = [
        inputs[index] if index >= 0 else _allocate_result(site, ty)
        for ty, index in zip(types, reused, strict=True)
    ]
    outputs = [result for result, index in zip(results, reused, strict=True) if index < 0]
    sizes = [size for shape in shapes for size in run.expect_shape(shape)]
    return Invocation(callee, [*inputs, *outputs, *sizes], _nest(site.call.ty_args[0], iter(results)))


def _allocate_result(site: CallSite, ty: Type) -> object:
    if not isinstance(ty, TensorType) or ty.shape is None or ty.dtype is None:
        problem = f"a result of type {ty!r} cannot be allocated"
        raise Mistake("cannot-compile", problem, "give it a shape and a dtype")
    run = site.interpreter
    shape = run.expect_shape(run.evaluate(ty.shape, site.env))
    return run.allocate(shape, ty.dtype, getattr(site.call.args[0], "name", "result"))


def _nest(ty: Type, values: Iterator[object]) -> object:
    return tuple([_nest(field, values) for field in ty.fields]) if isinstance(ty, TupleType) else next(values)


@operator(
    "call_tir",
    _destination_type,
    _destination_arguments,
    kernel_arguments=_kernel_arguments,
    traits=Trait.DESTINATION_PASSING,
    run=_run_with_destinations,
)
def call_tir(gvar: object, args: object, out_ty: object, tir_vars: object = None) -> Parts:
    """Calls a TensorIR function with `args`, new tensors of `out_ty`, and then the sizes in `tir_vars`."""
    return _destination_parts(gvar, args, out_ty, tir_vars)


@operator(
    "call_tir_with_grad",
    _destination_type,
    _destination_arguments,
    kernel_arguments=_kernel_arguments,
    traits=Trait.DESTINATION_PASSING,
    run=_run_with_destinations,
)
def call_tir_with_grad(
    gvar: object,
    args: object,
    out_ty: object,
    te_grad_name: str,
    te_grad_kwargs: Mapping[str, object] | None = None,
    tir_vars: object = None,
) -> Parts:
    """`call_tir`, with the name of a gradient for a differentiating pass to use."""
    attrs = {"te_grad_name": te_grad_name, "te_grad_kwargs": FrozenMap(te_grad_kwargs)}
    return _destination_parts(gvar, args, out_ty, tir_vars)._replace(attrs=attrs)


def _indices(given: object) -> tuple[int, ...]:
    listed = given if isinstance(given, tuple | list) else [given]
    numbers = [each.value if isinstance(each, IntImm) else each for each in listed]
    indices = tuple(int(each) for each in numbers if isinstance(each, int))
    if len(indices) != len(numbers):
        raise Mistake("type-mismatch", f"`inplace_indices` holds integers, but is {describe_value(given)}")
    return indices


def _check_in_place(call: Call, inputs: Sequence[Expr]) -> None:
    indices, results = call.attrs["inplace_indices"], _results(call)
    reused = [index for index in indices if index != -1]
    if len(indices) != len(results):
        raise wrong(
            call, f"has {len(results)} results, but {len(indices)} `inplace_indices`", "give one each"
        )
    if not reused or len(set(reused)) < len(reused) or not all(0 <= index < len(inputs) for index in reused):
        raise wrong(
            call,
            f"has {len(inputs)} arguments, and cannot reuse {list(indices)} of them",
            "name at least one argument, and none twice; -1 stands for a new tensor",
        )
    for index, result in zip(indices, results, strict=True):
        if index >= 0 and fit(result, inputs[index].ty) <= Fit.SOMETIMES:
            raise wrong(
                call, f"gives {result!r} in the place of argument {index}, which is {inputs[index].ty!r}"
            )


def _kernel_in_place_type(call: Call) -> Type:
    ty = _destination_type(call)
    _check_in_place(call, argument_tuple(call.args[1]).fields)
    return ty


@operator(
    "call_tir_inplace",
    _kernel_in_place_type,
    _destination_arguments,
    kernel_arguments=_kernel_arguments,
    traits=Trait.DESTINATION_PASSING | Trait.OVERWRITES,
    run=_run_with_destinations,
)
def call_tir_inplace(
    gvar: object, args: object, inplace_indices: object, out_ty: object, tir_vars: object = None
) -> Parts:
    """`call_tir`, where result `i` overwrites argument `inplace_indices[i]`, or is new if that is -1."""
    attrs = {"inplace_indices": _indices(inplace_indices)}
    return _destination_parts(gvar, args, out_ty, tir_vars)._replace(attrs=attrs)


@composite("dist.call_tir")
def distributed_call_tir(func: object, args: object, out_ty: object, tir_vars: object = None) -> Call:
    """`call_tir` on distributed tensors, of a kernel that sees each of them whole."""
    return call_tir(func, args, out_ty, tir_vars)


@operator(
    "dist.call_tir_local_view",
    _destination_type,
    _destination_arguments,
    traits=Trait.DESTINATION_PASSING | Trait.DISTRIBUTED,
)
def call_tir_local_view(gvar: object, args: object, out_ty: object, tir_vars: object = None) -> Parts:
    """`call_tir` on distributed tensors, of a kernel that sees one device's part of each."""
    return _destination_parts(gvar, args, out_ty, tir_vars)


@operator(
    "call_dps_packed",
    _destination_type,
    _destination_arguments,
    traits=Trait.DESTINATION_PASSING | Trait.INTERPRETED,
    run=_run_with_destinations,
)
def call_dps_packed(func: object, args: object, out_ty: object) -> Parts:
    """Calls a packed function with `args` and new tensors of `out_ty`, which it fills."""
    return _destination_parts(func, args, out_ty)


# Calls that return their results.


def _stated_result(call: Call) -> Type:
    return one_or_tuple(call.ty_args) if call.ty_args else ANY_TYPE


def _stated_arguments(call: Call) -> Arguments:
    return Arguments([spell_callee(call.args[0]), *call.args[1:]], {**call.attrs, "ty_args": call.ty_args})


def _run_packed(site: CallSite, callee: object, *args: object) -> Invocation:
    return Invocation(callee, args)


def _run_closure(site: CallSite, callee: object, args: object) -> Invocation:
    return Invocation(callee, site.interpreter.expect_tuple(args))


def _run_with_context(site: CallSite, callee: object, args: object) -> Invocation:
    return Invocation(callee, [None, *site.interpreter.expect_tuple(args)])


def _run_python(site: CallSite, name: object, args: object) -> Invocation:
    own = python_members(site.interpreter.module.pyfuncs).get(str(name))
    return _run_closure(site, own or site.interpreter.find_foreign(ExternFunc(str(name))), args)


def _run_with_sizes(site: CallSite, callee: object, args: object) -> Invocation:
    given = [*site.interpreter.expect_tuple(args)]
    if given and isinstance(sizes := given[-1], ShapeValue):
        given[-1:] = sizes
    return Invocation(callee, given)


@composite("call_packed")
def call_packed(func: object, *args: object, ty_args: object = None, **attrs: object) -> Call:
    """Calls a packed function, which may have side effects. `ty_args` is the type of its result."""
    return attach_type(Call(to_callee(func), tuple(map(to_expr, args)), FrozenMap(attrs), to_types(ty_args)))


@operator("call_pure_packed", _stated_result, _stated_arguments, run=_run_packed)
def call_pure_packed(func: object, *args: object, ty_args: object, **attrs: object) -> Parts:
    """Calls a packed function that the script promises has no side effects."""
    return Parts([to_callee(func), *map(to_expr, args)], to_types(ty_args), attrs)


def _packed_in_place_type(call: Call) -> Type:
    _check_in_place(call, call.args[1:])
    return _stated_result(call)


@operator(
    "call_inplace_packed",
    _packed_in_place_type,
    _stated_arguments,
    traits=Trait.OVERWRITES | Trait.INTERPRETED,
    run=_run_packed,
)
def call_inplace_packed(func: object, *args: object, inplace_indices: object, ty_args: object) -> Parts:
    """Calls a packed function whose only effect is to overwrite the arguments at `inplace_indices`."""
    attrs = {"inplace_indices": _indices(inplace_indices)}
    return Parts([to_callee(func), *map(to_expr, args)], to_types(ty_args), attrs)


@operator(
    "call_py_func",
    _stated_result,
    lambda call: Arguments(call.args, {"out_ty": _stated_result(call)}),
    traits=Trait.INTERPRETED,
    run=_run_python,
)
def call_py_func(func_name: object, args: object, out_ty: object) -> Parts:
    """Calls a Python function of the module by its name."""
    return Parts([to_expr(func_name), argument_tuple(args)], [one_or_tuple(to_types(out_ty))])


@operator(
    "call_builtin_with_ctx",
    lambda call: one_or_tuple(call.ty_args),
    _stated_arguments,
    effect=Effect.OPAQUE,
    traits=Trait.INTERPRETED,
    run=_run_with_context,
)
def call_builtin_with_ctx(func: object, args: object, *, ty_args: object = None) -> Parts:
    """Calls a packed function with the virtual machine as its first argument."""
    return Parts([to_callee(func), argument_tuple(args)], to_types(ty_args))


@operator(
    "vm.call_tir_dyn",
    lambda call: UNIT_TYPE,
    effect=Effect.OPAQUE,
    traits=Trait.OVERWRITES | Trait.INTERPRETED,
    run=_run_with_sizes,
)
def call_tir_dyn(func: object, args: object) -> Parts:
    """Calls a TensorIR function with `args`, the last of which is a shape of further arguments."""
    return Parts([to_expr(func), argument_tuple(args)])


@operator(
    "make_closure",
    lambda call: ANY_TYPE,
    run=lambda site, function, last: Partial(function, site.interpreter.expect_tuple(last)),
)
def make_closure(func: object, args: object) -> Parts:
    """A function of the module together with its last arguments."""
    return Parts([to_expr(func), argument_tuple(args)])


@operator("invoke_closure", _stated_result, _stated_arguments, effect=Effect.OPAQUE, run=_run_closure)
def invoke_closure(closure: object, args: object, ty_args: object) -> Parts:
    """Calls a closure with its first arguments."""
    return Parts([to_expr(closure), argument_tuple(args)], to_types(ty_args))


@operator("invoke_pure_closure", _stated_result, _stated_arguments, run=_run_closure)
def invoke_pure_closure(closure: object, args: object, ty_args: object) -> Parts:
    """Calls a closure that the script promises has no side effects."""
    return Parts([to_expr(closure), argument_tuple(args)], to_types(ty_args))
