"""Calls between the functions of a module: an array is passed as a pointer, and its sizes beside it."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.pointers import address_of
from tvmscript_tx.analysis.queries import is_pure, variables_in
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.function import KERNEL
from tvmscript_tx.tir.transform.intrinsics import guard_value

Equation = tuple[ir.Expr, ir.Expr, str]
"""What a parameter declares, what its argument has, and the name of that size."""


def size_variables(function: ir.PrimFunc) -> list[ir.Var]:
    """The variables that only the types of its parameters hold. A lowered call passes them last."""
    used = (var for param in function.params for var in ir.find(param.ty, ir.Var))
    return [var for var in dict.fromkeys(used) if var not in function.params]


def recursive_functions(module: ir.IRModule) -> frozenset[str]:
    """The functions whose calls may nest without end."""
    callees = {
        name: {each.name for each in ir.find(function, ir.GlobalVar)}
        for name, function in module.functions.items()
    }

    def reaches_itself(name: str) -> bool:
        seen: set[str] = set()
        pending = [name]
        while pending:
            new = callees.get(pending.pop(), set()) - seen
            seen |= new
            pending += new
        return name in seen

    return frozenset(filter(reaches_itself, callees))


def lower_calls(function: ir.PrimFunc, module: ir.IRModule) -> ir.PrimFunc:
    """Make each call explicit. Afterwards no buffer is a value by itself."""
    exported = {each.attrs.get("global_symbol"): name for name, each in module.functions.items()}

    def lower_call(call: ir.Call) -> ir.Expr:
        names_function = isinstance(call.op, ir.GlobalVar)
        if call.op in (intrinsics.CALL_EXTERN, intrinsics.CALL_PURE_EXTERN):
            symbol = call.args[0]
            if isinstance(symbol, ir.StringImm) and symbol.value in exported:
                call = call.replace(op=module.global_vars[exported[symbol.value]], args=call.args[1:])
        if not isinstance(call.op, ir.GlobalVar):
            has_array = any(isinstance(each, ir.Buffer) for each in call.args)
            return call.replace(args=map(_pointer, call.args)) if has_array else call
        callee = module.functions.get(call.op.name)
        if not isinstance(callee, ir.PrimFunc):
            message = f"`{call.op.name}` is not a TensorIR function of what is being compiled"
            raise Mistake("cannot-compile", message, "compile the module that defines it", call.span)
        if names_function and _passes_sizes(call, callee):
            callee = callee.replace(params=(*callee.params, *size_variables(callee)))
        return _make_explicit(call, callee)

    return ir.rewrite(function, {ir.Call: lower_call})


def _passes_sizes(call: ir.Call, callee: ir.PrimFunc) -> bool:
    """Whether it is explicit already, as `T.tx.call` is."""
    has_array = any(isinstance(each, ir.Buffer) for each in call.args)
    return not has_array and len(call.args) == len(callee.params) + len(size_variables(callee))


def _pointer(value: ir.Expr) -> ir.Expr:
    return address_of(value) if isinstance(value, ir.Buffer) else value


def _make_explicit(call: ir.Call, callee: ir.PrimFunc) -> ir.Expr:
    if len(call.args) != len(callee.params):
        message = f"`{callee.name}` takes {len(callee.params)} arguments, not {len(call.args)}"
        raise Mistake("wrong-arguments", message, span=call.span)
    values: dict[ir.Var, ir.Expr] = {}
    bindings: list[ir.Bind] = []
    equations: list[Equation] = []
    is_kernel = KERNEL in callee.attrs
    for param, argument in zip(callee.params, call.args, strict=True):
        if isinstance(param, ir.Buffer):
            equations += _equations(param, argument, call)
        # A graph passes thousands of whole tensors, and each later pass would work on an element's address.
        if is_kernel and isinstance(argument, ir.Buffer) and is_compact(argument):
            value: ir.Expr = argument.data
        else:
            value = _pointer(argument)
        wants_pointer = isinstance(param, ir.Buffer) or param.dtype.kind == "handle"
        if wants_pointer != (value.dtype.kind == "handle"):
            message = f"`{param.name}` of `{callee.name}` takes {'an array' if wants_pointer else 'a number'}"
            raise Mistake("type-mismatch", message, span=call.span)
        if not wants_pointer:
            value = build.cast(value, param.dtype)
        if not is_pure(value):  # Sizes and checks may use it again.
            bindings.append(ir.Bind(value, ir.Var(param.name, value.ty)))
            value = bindings[-1].var
        values[param] = value
    sizes = size_variables(callee)
    checks = _solve(equations, sizes, values)
    if unknown := [var.name for var in sizes if var not in values]:
        message = f"the arguments of this call do not give the size `{unknown[0]}` of `{callee.name}`"
        raise Mistake("cannot-compile", message, "pass a buffer, or make the size a parameter", call.span)
    result: ir.Expr = call.replace(args=[values[var] for var in (*callee.params, *sizes)], ty=callee.ret_type)
    for declared, found, name in reversed(checks):
        expected = ir.substitute(declared, values)
        what = (f"Mismatched {name} when calling `{callee.name}`: expected ", expected, ", but got ", found)
        result = guard_value(build.eq(expected, found), result, "ValueError", *what)
    for binding in reversed(bindings):
        result = ir.Let(binding.value, binding.var, result)
    return result


def _equations(param: ir.Buffer, argument: ir.Expr, call: ir.Call) -> list[Equation]:
    """The argument is passed as the address of its first element, so the parameter's offset is zero."""
    offset = param.ty.elem_offset
    equations: list[Equation] = (
        [(offset, build.as_expr(0), f"{param.name}.elem_offset")] if offset is not None else []
    )
    if not isinstance(argument, ir.Buffer):
        return equations
    shape = argument.shape
    layouts = param.ty.layout, argument.ty.layout
    if any(layouts) and not structural_equal(*layouts):
        raise Mistake(
            "type-mismatch", f"`{param.name}` and its argument have different layouts", span=call.span
        )
    if argument.dtype is not param.dtype or len(shape) != len(param.shape):
        message = (
            f"`{param.name}` is a {len(param.shape)}-d array of {param.dtype}, "
            f"but its argument is a {len(shape)}-d array of {argument.dtype}"
        )
        raise Mistake("type-mismatch", message, span=call.span)
    for axis, (declared, found) in enumerate(zip(param.shape, shape, strict=True)):
        if not isinstance(declared, ir.IntImm) or declared.value != build.constant(found):
            equations.append((declared, found, f"{param.name}.shape[{axis}]"))
    if param.ty.strides or argument.ty.strides:
        strides = build.strides_of(argument)
        for axis, (declared, found) in enumerate(
            zip(param.ty.strides or build.strides_of(param), strides, strict=True)
        ):
            if isinstance(declared, ir.Var) or build.constant(shape[axis]) != 1:
                equations.append((declared, found, f"{param.name}.strides[{axis}]"))
    return equations


def _solve(equations: list[Equation], sizes: list[ir.Var], values: dict[ir.Var, ir.Expr]) -> list[Equation]:
    """Add to `values` each size that an equation is linear in. Gives the equations left to check."""
    checks = []
    for declared, found, name in sorted(equations, key=lambda each: not isinstance(each[0], ir.Var)):
        unknown = [var for var in sizes if var not in values and var in variables_in(declared)]
        if len(unknown) == 1 and declared is unknown[0]:
            values[unknown[0]] = build.cast(found, declared.dtype)
            continue
        checks.append((declared, found, name))
        factor = SIZE_FACTS.polynomial(declared).coefficient(unknown[0]) if len(unknown) == 1 else None
        if factor is not None and factor.value:
            (var,) = unknown
            rest = ir.substitute(declared, {**values, var: build.const(0, var.dtype)})
            solution = build.floordiv(build.sub(build.cast(found, INT64), rest), factor.value)
            values[var] = build.cast(build.maximum(solution, 0), var.dtype)
    return checks
