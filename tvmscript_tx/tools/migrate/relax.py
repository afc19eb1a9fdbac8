"""Relax, whose classic spelling speaks of "struct info" where 0.27 speaks of types."""

from __future__ import annotations

import ast
import re
from collections import defaultdict

from tvmscript_tx.tools.migrate.scopes import pair_names
from tvmscript_tx.tools.migrate.script import CLASSIC, TIRX, Refusal, Script
from tvmscript_tx.tools.migrate.source import items_of, keyword_of, string_of

_KEYWORDS = {
    "out_sinfo": "out_ty",
    "sinfo_args": "ty_args",
    "struct_info": "ty",
    "annotate_struct_info": "annotate_ty",
}
_OLD_KEYWORDS = {new: old for old, new in _KEYWORDS.items()}
# The position of `tir_vars` among the arguments.
_CALLS_OF_KERNELS = {
    "R.call_tir": 3,
    "R.dist.call_tir": 3,
    "R.dist.call_tir_local_view": 3,
    "R.call_tir_inplace": 4,
    "R.call_tir_with_grad": 5,
}


def respell_relax(script: Script) -> None:
    """Use the target's keywords and names, and refuse Relax where there is none."""
    for node in script.nodes:
        with script.attempt():
            if isinstance(node, ast.FunctionDef) and script.decorator(node) == "R.function":
                _function(script, node)
            elif isinstance(node, ast.Call) and (script.callee(node) or "").startswith("R."):
                (_to_classic if script.target == CLASSIC else _to_current)(script, node)
            elif (
                isinstance(node, ast.Attribute) and script.name(node) == "R.Any" and script.target == CLASSIC
            ):
                script.replace(node, f"{script.text(node.value)}.Object")
            elif isinstance(node, ast.Attribute) and node.attr == "struct_info" and script.target != CLASSIC:
                _type_of_value(script, node)


def _type_of_value(script: Script, node: ast.Attribute) -> None:
    uses_relax = any("relax" in path.split(".") for path in script.imported.values())
    is_assigned = any(
        isinstance(each, ast.Attribute) and each.attr == node.attr and isinstance(each.ctx, ast.Store)
        for each in script.nodes
    )
    is_of_node = script.source == CLASSIC and uses_relax and not is_assigned and script.path(node) is None
    if script.definition_of(node) or is_of_node:
        script.edit(script.end(node) - len(node.attr), script.end(node), "ty")


def _function(script: Script, function: ast.FunctionDef) -> None:
    if script.target == TIRX:
        raise Refusal(function.decorator_list[0], "Relax", "keep the Relax functions in a file of their own")
    if script.target != CLASSIC:
        return
    for parameter in function.args.args:
        found = re.fullmatch(r"T\.(\w+)", script.name(parameter.annotation) or "")
        if found and parameter.annotation and isinstance(decorator := _decorator(function), ast.Attribute):
            script.replace(parameter.annotation, f'{script.text(decorator.value)}.Prim("{found[1]}")')
        if found or script.callee(parameter.annotation) == "R.Prim":
            _require_plain_value(script, function, parameter)


def _decorator(function: ast.FunctionDef) -> ast.expr:
    first = function.decorator_list[0]
    return first.func if isinstance(first, ast.Call) else first


def _require_plain_value(script: Script, function: ast.FunctionDef, parameter: ast.arg) -> None:
    """In classic a scalar parameter is no size: it can be passed on, but not computed with."""
    if script.source == CLASSIC:
        return
    for node in ast.walk(function):
        in_size = isinstance(script.parents[node], ast.BinOp | ast.Compare | ast.List)
        in_shape = script.callee(script.parents.get(script.parents[node])) in (
            "R.Tensor",
            "R.shape",
            "R.Shape",
        )
        if isinstance(node, ast.Name) and node.id == parameter.arg and (in_size or in_shape):
            raise Refusal(node, "a scalar parameter as a size", 'declare it as `R.Prim(value="n")` by hand')


def _to_classic(script: Script, call: ast.Call) -> None:
    for keyword in call.keywords:
        if keyword.arg in _OLD_KEYWORDS:
            script.rename_keyword(keyword, _OLD_KEYWORDS[keyword.arg])


def _to_current(script: Script, call: ast.Call) -> None:
    for keyword in call.keywords:
        if keyword.arg in _KEYWORDS:
            script.rename_keyword(keyword, _KEYWORDS[keyword.arg])
        elif keyword.arg in ("dtype", "out_dtype") and string_of(keyword.value) in ("void", ""):
            script.replace(keyword.value, "None")  # It stood for "not given", and is now a dtype.
        elif keyword.arg in ("axis_separators", "input_axis_separators"):
            if script.text(keyword.value) not in ("None", "[]"):
                raise Refusal(keyword, f"`{keyword.arg}`")
            script.remove_keyword(keyword)
    if script.callee(call) == "R.Tensor" and len(call.args) > 1 and string_of(call.args[1]) in ("void", ""):
        script.replace(call.args[1], "None")


def pass_sizes_as_arguments(script: Script) -> None:
    """`tir_vars` came after a kernel's outputs. Now they are arguments, which come before those."""
    if script.target == CLASSIC:
        return
    layouts: dict[ast.FunctionDef, set[tuple[int, int]]] = defaultdict(set)
    for node in script.nodes:
        if isinstance(node, ast.Call) and script.callee(node) in _CALLS_OF_KERNELS:
            with script.attempt():
                _move_arguments(script, node, layouts)
    for kernel, calls in layouts.items():
        with script.attempt():
            _move_parameters(script, kernel, calls)


def _move_arguments(
    script: Script, call: ast.Call, layouts: dict[ast.FunctionDef, set[tuple[int, int]]]
) -> None:
    keyword = keyword_of(call, "tir_vars")
    position = _CALLS_OF_KERNELS[script.callee(call) or ""]
    if len(call.args) > position:
        raise Refusal(call.args[position], "these sizes", "pass them as `tir_vars=`, and migrate again")
    if keyword is None:
        return
    value = keyword.value
    sizes = items_of(
        value.args[0] if isinstance(value, ast.Call) and script.callee(value) == "R.shape" else value
    )
    if sizes or script.text(value) != "None":
        kernel = _kernel(script, call)
        inputs = call.args[1] if len(call.args) > 1 else None
        tensors = (
            items_of(inputs) if isinstance(inputs, ast.Tuple | ast.List) else [inputs] if inputs else None
        )
        if sizes is None or kernel is None or inputs is None or tensors is None:
            advice = "write out the kernel as `cls.name`, its inputs as a tuple and its sizes as a list"
            raise Refusal(keyword, "these `tir_vars`", advice)
        scalars = kernel.args.args[len(kernel.args.args) - len(sizes) :]
        typed = (_as_scalar(script, size, parameter) for size, parameter in zip(sizes, scalars, strict=False))
        items = [*map(script.text, tensors), *typed]
        script.replace(inputs, f"({', '.join(items)}{',' * (len(items) == 1)})")
        layouts[kernel].add((len(tensors), len(sizes)))
    script.remove_keyword(keyword)


def _as_scalar(script: Script, size: ast.expr, parameter: ast.arg) -> str:
    if script.name(parameter.annotation) != "T.int64":
        raise Refusal(parameter, "`tir_vars` for this parameter", "annotate it with `T.int64`")
    return script.text(size)


def _kernel(script: Script, call: ast.Call) -> ast.FunctionDef | None:
    module = next((each for each in script.ancestors(call) if isinstance(each, ast.ClassDef)), None)
    name = call.args[0].attr if call.args and isinstance(call.args[0], ast.Attribute) else None
    functions = (each for each in getattr(module, "body", ()) if isinstance(each, ast.FunctionDef))
    return next((each for each in functions if each.name == name), None)


def _move_parameters(script: Script, kernel: ast.FunctionDef, layouts: set[tuple[int, int]]) -> None:
    (inputs, sizes), *others = sorted(layouts)
    parameters = kernel.args.args
    moved = [
        *parameters[:inputs],
        *parameters[len(parameters) - sizes :],
        *parameters[inputs : len(parameters) - sizes],
    ]
    if moved == parameters and not others:
        return
    for node in ast.walk(script.parents[kernel]):
        if isinstance(node, ast.Attribute) and node.attr == kernel.name:
            call = script.parents[node]
            if others or not isinstance(call, ast.Call) or not keyword_of(call, "tir_vars"):
                raise Refusal(
                    node, f"this use of `{kernel.name}`, whose parameters must change order", "call a copy"
                )
    for parameter, text in zip(parameters, [script.text(each) for each in moved], strict=False):
        script.replace(parameter, text)
    message = f"the scalar parameters of `{kernel.name}` now come before its outputs"
    script.report(parameters[inputs], message, "change any caller outside this module", "warning")


def name_scalar_parameters(script: Script) -> None:
    """`count: R.Prim(value="n")` named its value. Now the parameter is that value."""
    if script.target == CLASSIC:
        return
    for node in script.nodes:
        keyword = (
            keyword_of(node, "value")
            if isinstance(node, ast.Call) and script.callee(node) == "R.Prim"
            else None
        )
        if keyword and isinstance(node, ast.Call):
            with script.attempt():
                _known_scalar(script, node, keyword.value)


def _known_scalar(script: Script, call: ast.Call, value: ast.expr) -> None:
    parent, function = script.parents[call], script.definition_of(call)
    given = script.arguments(call, "dtype")
    match value:
        case ast.Constant(bool()):
            dtype = '"bool"'
        case ast.Call() if found := re.fullmatch(r"T\.((?:u?int|float)\d+|bool)", script.callee(value) or ""):
            dtype = f'"{found[1]}"'
        case _:
            dtype = '"int64"'
    name = string_of(value) or (value.id if isinstance(value, ast.Name) else "")
    if isinstance(parent, ast.arg) and function and _is_first_mention(script, function, parent, name):
        _rename_parameter(script, function, parent, name)
    elif not isinstance(parent, ast.AnnAssign | ast.FunctionDef):  # Those only restate what is inferred.
        raise Refusal(call, "a check of a scalar's value", "name the size by an earlier scalar parameter")
    script.replace_arguments(call, [script.text(given["dtype"]) if "dtype" in given else dtype])


def _is_first_mention(script: Script, function: ast.FunctionDef, parameter: ast.arg, name: str) -> bool:
    earlier = function.args.args[: function.args.args.index(parameter)]
    return name.isidentifier() and not any(re.search(rf"\b{name}\b", script.text(each)) for each in earlier)


def _rename_parameter(script: Script, function: ast.FunctionDef, parameter: ast.arg, name: str) -> None:
    script.edit(script.start(parameter), script.start(parameter) + len(parameter.arg), name)
    for node in ast.walk(function):
        if isinstance(node, ast.Name) and node.id == parameter.arg:
            script.replace(node, name)
        elif isinstance(node, ast.Assign):
            pairs = pair_names(node.targets[0], node.value)
            if any(
                target.id == name and (script.callee(part) or "").startswith("T.") for target, part in pairs
            ):
                kept = [
                    f"{target.id} = {script.text(part)}"
                    for target, part in pairs
                    if part and target.id != name
                ]
                script.replace_statement(node, kept)
