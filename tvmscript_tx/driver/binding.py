"""Matches weights with the parameters that they are for."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from tvmscript_tx.analysis.call_graph import find_public_functions, find_reachable
from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import WEIGHTS, BaseFunc, IRModule, PrimFunc
from tvmscript_tx.ir.packed import BOUND
from tvmscript_tx.ir.relax import AnyType, Function, ShapeExpr, TensorType
from tvmscript_tx.ir.traversal import substitute
from tvmscript_tx.relax.analysis.effects import find_written_arguments
from tvmscript_tx.relax.relations import Fit, fit, match_sizes
from tvmscript_tx.relax.substitution import Substitution, copy_with_new_vars
from tvmscript_tx.relax.transform.bind_params import BindParams
from tvmscript_tx.relax.types import with_sizes
from tvmscript_tx.runtime.weights.weight import Weight, weight_of_array, weight_of_constant
from tvmscript_tx.tir.transform.weight_work import is_static


def assign_weights(
    module: IRModule, keys: Sequence[str], weights: Mapping[str, Weight], origin: str | None
) -> dict[str, dict[Var, Weight]]:
    """The weights of each of the functions `keys` that has any. `origin` is their file's name, if any.

    A kernel of a Relax function takes none. A file must hold all of a function's weights, or none of them.
    """
    graphs = [key for key in keys if isinstance(module[key], Function)]
    kernels = find_reachable(module, graphs).keys() - graphs
    functions = {key: module[key] for key in keys if key not in kernels}
    params = {key: each.params for key, each in functions.items() if isinstance(each, Function | PrimFunc)}
    names = {param.name for each in params.values() for param in each}
    by_name: dict[str, Weight] = {}
    for name, weight in weights.items():
        # A printed script spells `fc1.weight` as `fc1_weight`.
        spelled = name if name in names else re.sub(r"\W", "_", name)
        if spelled not in names:
            guess = nearest(spelled, names - weights.keys())
            raise InputError(
                f"the weight `{name}`{f' in {origin}' if origin else ''} is for no parameter of "
                + (", ".join(f"`{key}`" for key in params) or "any function")
                + (f"; did you mean `{guess}`?" if guess else "")
            )
        if by_name.setdefault(spelled, weight) is not weight:
            raise InputError(f"two weights are for the parameter `{spelled}`; one of them is `{name}`")
    assigned = {
        key: {param: by_name[param.name] for param in each if param.name in by_name}
        for key, each in params.items()
    }
    for key, own in assigned.items():
        own.update({**_read_attribute(module, key), **own})
        count = build.constant(module[key].attrs.get("num_input"))
        missing = [] if count is None else [each.name for each in params[key][count:] if each not in own]
        if origin and missing and (own or not by_name):
            listed = ", ".join(f"`{each}`" for each in missing[:8]) + ", ..." * (len(missing) > 8)
            raise InputError(f"{origin} lacks {len(missing)} of the weights of `{key}`: {listed}")
    return {key: own for key, own in assigned.items() if own}


def _read_attribute(module: IRModule, key: str) -> dict[Var, Weight]:
    """The weights that an importer has left in `params`: those of the last parameters, in order."""
    function = module[key]
    if not isinstance(function, Function) or "params" not in function.attrs:
        return {}
    values = function.attrs["params"]
    count = build.constant(function.attrs.get("num_input"))
    params = function.params[max(len(function.params) - len(values), 0) if count is None else count :]
    if len(params) != len(values):
        raise InputError(
            f"the attribute `params` of `{key}` has {len(values)} tensors for {len(params)} weights"
            + (f", and so none for `{params[len(values)].name}`" if len(params) > len(values) else "")
        )
    return dict(zip(params, map(weight_of_constant, values), strict=True))


def bind_weights(
    module: IRModule, key: str, weights: Mapping[Var, Weight]
) -> tuple[IRModule, str, dict[int, Weight]]:
    """Fix the sizes that the weights give, and mark their parameters. Other callers keep the original.

    Gives the module, the bound function's key there, and a weight for each position in its `tx.bound`.
    """
    original = module[key]
    assert isinstance(original, Function | PrimFunc)
    bind = _fix_tensor_types if isinstance(original, Function) else _fix_buffer_types
    function, by_name = bind(original, weights), {var.name: weight for var, weight in weights.items()}  # type: ignore[arg-type]
    function = function.without_attr("params")
    if _is_called(module, key):
        while key in module:
            key += "_bound"
        function = function.without_attr("global_symbol")
        function = copy_with_new_vars(function) if isinstance(function, Function) else function
    module = module.with_functions({key: function})
    bound = {at: by_name[param.name] for at, param in enumerate(function.params) if param.name in by_name}
    marks = {BOUND: list(bound)}
    if isinstance(
        function, PrimFunc
    ):  # For Relax, `MarkWeights` does this once other passes have made it plainer.
        written = find_written_arguments(module, key)
        marks[WEIGHTS] = [at for at in bound if at not in written]
    return module.with_functions({key: function.with_attr(marks)}), key, bound


def embed_weights(module: IRModule, arrays: Mapping[str, object]) -> IRModule:
    """`module` with constants in the place of the parameters that `arrays` name."""
    weights = {name: weight_of_array(name, value) for name, value in arrays.items()}
    keys = [key for key in find_public_functions(module).values() if isinstance(module[key], Function)]
    for key, own in assign_weights(module, keys, weights, None).items():
        values = {param: weight.read() for param, weight in own.items()}
        module = BindParams(key, values)(module.with_functions({key: module[key].without_attr("params")}))
    return module


def _is_called(module: IRModule, key: str) -> bool:
    probe = f"{key} caller"
    callers = {probe: module[key].without_attr("global_symbol")}
    others = [each for each in module.functions if each != key]
    return key in find_reachable(module.with_functions(callers), [probe, *others])


def _make_mismatch(function: BaseFunc, param: Var, wanted: object, weight: Weight) -> InputError:
    return InputError(
        f"the weight `{param.name}` is {weight.dtype} of shape {weight.shape}, "
        f"but `{getattr(function, 'name', '')}` takes {wanted!r}"
    )


def _fix_tensor_types(function: Function, weights: Mapping[Var, Weight]) -> Function:
    types = {
        param: TensorType(ShapeExpr(tuple(map(build.as_expr, weight.shape))), weight.dtype)
        for param, weight in weights.items()
    }
    sizes = match_sizes((param.ty, ty) for param, ty in types.items())
    exact: dict[Var, Expr] = {}
    for param, ty in types.items():
        wanted = with_sizes(param.ty, sizes) if sizes else param.ty
        if isinstance(wanted, TensorType):
            ty = ty.replace(vdevice=wanted.vdevice)
        if not isinstance(wanted, TensorType | AnyType) or fit(wanted, ty) is not Fit.ALWAYS:
            raise _make_mismatch(function, param, wanted, weights[param])
        if fit(ty, wanted) is not Fit.ALWAYS:
            exact[param] = param.replace(ty=ty)
    function = substitute(function, exact)
    return Substitution(sizes).specialize(function) if sizes else function


def _fix_buffer_types(function: PrimFunc, weights: Mapping[Var, Weight]) -> PrimFunc:
    for param, weight in weights.items():
        # Each weight may have fixed sizes of the next, which is then another variable of the same name.
        current = next((each for each in function.params if each.name == param.name), param)
        mismatch = _make_mismatch(function, param, current.ty, weight)
        if not isinstance(current, Buffer):
            raise mismatch
        lanes = (current.dtype.lanes,) if current.dtype.is_vector else ()
        shape = weight.shape[: len(weight.shape) - len(lanes)]
        if weight.dtype != current.dtype.element or (*shape, *lanes) != weight.shape:
            raise mismatch
        compact = build.new_buffer(param.name, shape, current.dtype)
        if not is_static(current) or tuple(map(build.constant, current.shape)) != shape:
            try:
                function = function.specialize({current: compact})
            except Mistake:
                raise mismatch from None
    return function
