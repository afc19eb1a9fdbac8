"""How buffers are declared: `T.Buffer` and `T.decl_buffer`, or `T.Tensor` and `T.decl_tensor`."""

from __future__ import annotations

import ast

from tvmscript_tx.tools.migrate.scopes import Scopes
from tvmscript_tx.tools.migrate.script import CLASSIC, TIRX, Refusal, Script
from tvmscript_tx.tools.migrate.source import arguments_of, items_of, keyword_of, number_of, string_of
from tvmscript_tx.tools.migrate.values import Kind, dtype_code

BUFFER_PARAMETERS = "shape dtype data strides elem_offset"
"""Those that every generation takes in the same order."""

_TYPES = ("T.Buffer", "T.buffer", "T.buffer_decl")
_DECLARATIONS = (*_TYPES, "T.decl_buffer", "T.alloc_buffer", "T.sblock_alloc_buffer", "T.match_buffer")
_NEWER_DECLARATIONS = ("T.alloc_local", "T.alloc_shared", "T.Tensor")
_SAY_NOTHING = ("None", "[]", "()", '""', '"default"', "0", "-1")
_LACKING_KEYWORDS = {
    CLASSIC: ("layout", "byte_offset", "allocated_addr", "annotations"),
    "0.27": ("buffer_type", "axis_separators"),
    TIRX: ("buffer_type", "axis_separators", "offset_factor", "elem_offset", "byte_offset"),
}


def tidy_buffers(script: Script) -> None:
    """Drop the oldest spellings, and the keywords that the target lacks."""
    for node in script.nodes:
        with script.attempt():
            if isinstance(node, ast.Subscript) and script.name(node.value) == "T.Buffer":
                _rewrite_subscript(script, node)
            elif isinstance(node, ast.Call) and script.callee(node) in (*_DECLARATIONS, *_NEWER_DECLARATIONS):
                _keywords(script, node)
                is_view = keyword_of(node, "data") and isinstance(script.parents[node], ast.Assign)
                if script.callee(node) in _TYPES and script.target != CLASSIC:
                    script.respell(
                        node.func, "decl_buffer" if is_view and script.definition_of(node) else "Buffer"
                    )


def _rewrite_subscript(script: Script, node: ast.Subscript) -> None:
    items = items_of(node.slice) if isinstance(node.slice, ast.Tuple) else None
    only_sizes = items is not None and (len(items) != 2 or number_of(items[1]) is not None)
    arguments = f"({', '.join(map(script.text, items))})" if items and only_sizes else None
    listed = ", ".join(map(script.text, items or [node.slice]))
    script.edit(script.end(node.value), script.end(node), f"({arguments or listed})")


def _keywords(script: Script, call: ast.Call) -> None:
    for keyword in call.keywords:
        strided = _strides_of(script, keyword.value) if keyword.arg == "layout" else None
        if strided and script.target == CLASSIC:
            script.replace(keyword, f"strides={script.text(strided)}")
        elif keyword.arg in _LACKING_KEYWORDS[script.target]:
            if script.text(keyword.value).replace("'", '"') not in _SAY_NOTHING:
                raise Refusal(keyword, f"a buffer's `{keyword.arg}`")
            script.remove_keyword(keyword)


def _strides_of(script: Script, layout: ast.expr) -> ast.expr | None:
    """The strides in `T.TileLayout(T.S[shape:strides])`, if that has one for each of the buffer's axes."""
    match layout, script.parents[script.parents[layout]]:
        case ast.Call(_, [ast.Subscript(_, ast.Slice(ast.expr() as shape, strides, None))], []), ast.Call(
            _, [declared, *_]
        ) if script.callee(layout) == "T.TileLayout":
            same = [list(map(script.text, items_of(each) or [each])) for each in (shape, declared)]
            return strides if same[0] == same[1] else None
    return None


def respell_buffers(script: Script) -> None:
    """Declare each buffer with the target's own functions."""
    scopes = Scopes(script, script.target)
    for node in script.nodes:
        with script.attempt():
            if isinstance(node, ast.Call):
                (_as_tensor if script.target == TIRX else _as_buffer)(scopes, node)
            elif script.target == TIRX and isinstance(node, ast.Attribute):
                _tensor_member(scopes, node)


def _tensor_member(scopes: Scopes, node: ast.Attribute) -> None:
    script = scopes.script
    if scopes.values[node.value].kind is not Kind.BUFFER:
        return
    if node.attr == "data":
        script.replace(node, f"{script.namespace(node)}.tensor_data_ptr({script.text(node.value)})")
    elif node.attr in ("vload", "vstore", "access_ptr", "elem_offset", "strides"):
        raise Refusal(node, f"a buffer's `{node.attr}`")


def tensor_type(script: Script, call: ast.Call, given: dict[str, ast.expr]) -> str:
    """The `T.Tensor(...)` for a buffer that `call` declares with these arguments."""
    tir, shape = script.namespace(call), script.require_argument(call, given, "shape")
    arguments = [script.text(shape), script.text(given["dtype"]) if "dtype" in given else '"float32"']
    for key, value in given.items():
        if key == "strides" and script.text(value) not in _SAY_NOTHING:
            arguments.append(_strided_layout(script, shape, value))
        elif key in ("scope", "align", "layout"):
            arguments.append(f"{key}={script.text(value)}")
        elif key == "elem_offset":
            raise Refusal(value, "a buffer's `elem_offset`")
    return f"{tir}.Tensor({', '.join(arguments)})"


def _strided_layout(script: Script, shape: ast.expr, strides: ast.expr) -> str:
    if any(string_of(each) for each in ast.walk(strides)):
        raise Refusal(strides, "strides that the caller chooses")
    tir = script.namespace(shape)
    return f"layout={tir}.TileLayout({tir}.S[{script.text(shape)} : {script.text(strides)}])"


def _as_tensor(scopes: Scopes, call: ast.Call) -> None:
    script = scopes.script
    callee = script.callee(call)
    if callee in ("T.alloc_local", "T.alloc_shared") and (strides := keyword_of(call, "strides")):
        shape = script.require_argument(call, script.arguments(call, BUFFER_PARAMETERS), "shape")
        script.replace(strides, _strided_layout(script, shape, strides.value))
    if callee not in ("T.Buffer", "T.decl_buffer", "T.alloc_buffer", "T.sblock_alloc_buffer"):
        return
    given = script.arguments(call, BUFFER_PARAMETERS)
    if callee == "T.Buffer" and given.keys() == {"shape", "dtype"}:
        script.respell(call.func, "Tensor")
        return
    ty, tir = tensor_type(script, call, given), script.namespace(call)
    annotations = f", annotations={script.text(given['annotations'])}" if "annotations" in given else ""
    if "data" in given:
        script.replace(call, f"{tir}.decl_tensor({script.text(given['data'])}, ty_args=[{ty}])")
    else:
        script.replace(
            call, ty if callee == "T.Buffer" else f"{tir}.alloc_tensor(ty_args=[{ty}]{annotations})"
        )


def _as_buffer(scopes: Scopes, call: ast.Call) -> None:
    script = scopes.script
    match script.callee(call), call.args:
        case "T.Tensor", _:
            script.respell(call.func, "Buffer")
            given = script.arguments(call, "shape dtype")
            if "dtype" in given and script.name(given["dtype"]):
                script.replace(given["dtype"], dtype_code(script, given["dtype"]))
        case "T.tensor_data_ptr", [tensor]:
            script.replace(call, f"{script.operand(tensor)}.data")
        case "T.alloc_tensor" | "T.decl_tensor", _:
            _from_tensor(script, call)
        case "T.alloc_local" | "T.alloc_shared" as callee, _ if script.target == CLASSIC:
            script.respell(call.func, "decl_buffer")
            if not keyword_of(call, "scope"):
                script.add_argument(call, f'scope="{callee.removeprefix("T.alloc_")}"')
        case _ if script.target == CLASSIC and isinstance(call.func, ast.Attribute):
            if scopes.values[call.func.value].kind is Kind.BUFFER:
                _method(scopes, call, call.func)


def _from_tensor(script: Script, call: ast.Call) -> None:
    given = script.arguments(call, "data" if script.callee(call) == "T.decl_tensor" else "")
    match items_of(given.pop("ty_args", None)):
        case [ast.Call() as ty] if script.callee(ty) == "T.Tensor" and given.keys() <= {
            "data",
            "annotations",
        }:
            arguments = [*map(script.text, arguments_of(ty))]
            arguments += [f"{key}={script.text(value)}" for key, value in given.items()]
            callee = "decl_buffer" if "data" in given or script.target == CLASSIC else "alloc_buffer"
            script.replace(call, f"{script.namespace(call)}.{callee}({', '.join(arguments)})")
        case _:
            raise Refusal(call, "this tensor", "write its type in place, as `ty_args=[T.Tensor(...)]`")


def _method(scopes: Scopes, call: ast.Call, method: ast.Attribute) -> None:
    """Classic has none of the methods that make views."""
    script = scopes.script
    if method.attr == "view" and call.args and all((number_of(each) or 0) > 0 for each in call.args):
        buffer, shape = script.text(method.value), ", ".join(map(script.text, call.args))
        arguments = f"[{shape}], {buffer}.dtype, data={buffer}.data, scope={buffer}.scope()"
        script.replace(call, f"{script.namespace(call)}.decl_buffer({arguments})")
    elif method.attr in ("view", "permute", "local", "ptr_to", "storage"):
        raise Refusal(call, f"a buffer's `{method.attr}`", "declare the view with `T.decl_buffer`")
