"""The names, keywords and attribute keys of TensorIR."""

from __future__ import annotations

import ast
import re

from tvmscript_tx.printer.vocabulary import name_in
from tvmscript_tx.tools.migrate.script import CLASSIC, CURRENT, TIRX, Refusal, Script, members_of_t
from tvmscript_tx.tools.migrate.source import arguments_of, keyword_of, string_of
from tvmscript_tx.tools.migrate.values import dtype_code

_KEY = re.compile(r"tirx?(?=\.\w+$)")
_FUNCTION_DECORATORS = ("T.prim_func", "T.function")
_PARTS_OF_A_BLOCK = frozenset({"axis", "init", "reads", "writes", "where", "block_attr", "sblock_attr"})

_STATE_THEIR_TYPE = members_of_t(
    "call_extern call_pure_extern call_intrin call_llvm_intrin call_llvm_pure_intrin reinterpret "
    "min_value max_value infinity get_active_lane_mask vectorlow vectorhigh vectorcombine vector_low "
    "vector_high vector_combine"
)
"""The intrinsics whose result's dtype is their first argument, or in tirx their `ty`."""

_KEEP_THEIR_DTYPE = members_of_t(
    "Buffer Tensor buffer buffer_decl match_buffer alloc_buffer sblock_alloc_buffer decl_buffer "
    "alloc_local alloc_shared allocate allocate_const local_scalar shared_scalar alloc_scalar decl_scalar "
    "cast Cast Var SizeVar var dynamic handle ptr Ptr buffer_var env_thread IntImm FloatImm Call grid "
    "serial parallel vectorized unroll type_annotation tvm_struct_get tvm_access_ptr"
)
"""The functions whose `dtype` keyword says something. An old intrinsic's only repeats its result's type."""


def respell(script: Script) -> None:
    """Use the target's words, and refuse each name that is left without one."""
    for node in script.nodes:
        with script.attempt():
            if isinstance(node, ast.Call):
                _arguments(script, node)
            elif isinstance(node, ast.Attribute | ast.Name):
                _name(script, node)
                _method(script, node)
            elif isinstance(node, ast.Constant):
                _key(script, node)
            elif isinstance(node, ast.FunctionDef) and script.decorator(node) in _FUNCTION_DECORATORS:
                _mark_scheduled(script, node)


def _name(script: Script, node: ast.Attribute | ast.Name) -> None:
    found = re.fullmatch(r"T\.(\w+)", script.name(node) or "")
    if not found or not isinstance(node.ctx, ast.Load) or _is_replaced_variable(script, script.parents[node]):
        return
    name = name_in(script.target, found[1])
    if name is None and found[1] not in _PARTS_OF_A_BLOCK:  # Its block is refused, and once is enough.
        raise Refusal(node, f"`{found[0]}`")
    if name and name != found[1]:
        if isinstance(node, ast.Name):
            raise Refusal(node, f"`{found[0]}`, which it calls `T.{name}`", "use it through `T`")
        script.respell(node, name)


def _method(script: Script, node: ast.Attribute | ast.Name) -> None:
    """A schedule's `get_block` became `get_sblock`. A file that defines its own keeps it."""
    old, new = ("get_sblock", "get_block") if script.target == CLASSIC else ("get_block", "get_sblock")
    if not isinstance(node, ast.Attribute) or node.attr != old or script.source == script.target:
        return
    if not any(isinstance(each, ast.FunctionDef) and each.name == old for each in script.nodes):
        script.edit(script.end(node) - len(old), script.end(node), new)


def _is_replaced_variable(script: Script, call: ast.AST) -> bool:
    """`T.var("int32")` is the old way to write `T.int32()`."""
    if not isinstance(call, ast.Call) or script.callee(call) != "T.var" or script.target == CLASSIC:
        return False
    return len(call.args) == 1 and not call.keywords and bool(string_of(call.args[0]))


def _arguments(script: Script, call: ast.Call) -> None:
    callee = script.callee(call) or ""
    if callee in ("T.target", "I.vdevice") and script.target != CLASSIC:
        for argument in arguments_of(call):
            _target(script, argument.value if isinstance(argument, ast.keyword) else argument)
    if _is_replaced_variable(script, call):
        script.replace(call, f"{script.namespace(call)}.{string_of(call.args[0])}()")
    elif callee in _STATE_THEIR_TYPE:
        _result_type(script, call)
    elif callee.startswith(("T.", "I.")):
        for keyword in call.keywords:
            if _is_obsolete(script, callee, keyword.arg):
                script.remove_keyword(keyword)
            elif script.target == CLASSIC and keyword.arg in ("unroll", "persistent", "exec_scope"):
                raise Refusal(keyword, f"`{keyword.arg}` in `{callee}`")
        is_decorator = callee in (*_FUNCTION_DECORATORS, "I.ir_module")
        if is_decorator and call.keywords and script.text(call).endswith("()"):
            script.replace(call, script.text(call.func))


def _target(script: Script, node: ast.expr) -> None:
    """A target's options were once written as on a command line, and must now be a dict."""
    kind, *options = (string_of(node) or "").split() or [""]
    if not options:
        return
    entries = [f'"kind": "{kind}"']
    for option in options:
        parts = re.fullmatch(r"--?([\w-]+)(?:=([\w.,+-]+))?", option)
        if parts is None:
            raise Refusal(node, "this target as a string", 'write a dict: `{"kind": "llvm", "mcpu": ...}`')
        key, value = parts.groups()
        code = "True" if value is None else value if value.isdecimal() else f'"{value}"'
        if value and key in ("keys", "libs", "mattr"):
            code = "[" + ", ".join(f'"{each}"' for each in value.split(",")) + "]"
        entries.append(f'"{key}": {code}')
    script.replace(node, "{" + ", ".join(entries) + "}")


def _is_obsolete(script: Script, callee: str, keyword: str | None) -> bool:
    if keyword == "s_tir":
        return script.target != CURRENT
    if keyword == "dtype":
        is_member = callee.startswith("T.") and callee.count(".") == 1
        return script.source == CLASSIC != script.target and is_member and callee not in _KEEP_THEIR_DTYPE
    return keyword == "is_size_var" and script.target != CLASSIC


def _result_type(script: Script, call: ast.Call) -> None:
    keyword = keyword_of(call, "ty") or keyword_of(call, "dtype")
    others = [script.text(each) for each in arguments_of(call) if each is not keyword]
    if script.target == TIRX:
        if keyword:
            script.rename_keyword(keyword, "ty")
        elif call.args and not isinstance(call.args[0], ast.Starred):
            script.replace_arguments(call, [*others[1:], f"ty={others[0]}"])
    elif keyword and (keyword.arg == "ty" or script.source != script.target):
        script.replace_arguments(call, [dtype_code(script, keyword.value), *others])


def _key(script: Script, node: ast.Constant) -> None:
    found = _KEY.match(string_of(node) or "")
    parent = script.parents[node]
    prefix = "tir" if script.target == CLASSIC else "tirx"
    if not found or found[0] == prefix:
        return
    method = (
        parent.func.attr if isinstance(parent, ast.Call) and isinstance(parent.func, ast.Attribute) else ""
    )
    is_key = isinstance(parent, ast.Dict) and node in parent.keys
    if isinstance(parent, ast.Dict) and is_key and script.target != CLASSIC:
        _plain_value(script, parent.values[parent.keys.index(node)])
    if (
        is_key
        or method in ("with_attr", "without_attr")
        or script.callee(parent) in ("T.attr", "T.call_intrin")
    ):
        script.replace(node, script.text(node).replace(found[0], prefix, 1))


def _plain_value(script: Script, value: ast.expr) -> None:
    """The compiler's own attributes were once constants of the IR, and must now be Python's."""
    match value:
        case ast.Call(_, [ast.Constant()]) if script.callee(value) in ("T.bool", "T.int32", "T.int64"):
            script.replace(value, script.text(value.args[0]))


def _mark_scheduled(script: Script, function: ast.FunctionDef) -> None:
    """0.27 marks the functions that keep to classic's rules, as all those with blocks must."""
    blocks = ("T.block", "T.sblock", "T.sblock_alloc_buffer")
    if script.target != CURRENT or not (
        script.source == CLASSIC or any(script.name(each) in blocks for each in ast.walk(function))
    ):
        return
    for decorator in function.decorator_list:
        is_ours = (script.callee(decorator) or script.name(decorator)) in _FUNCTION_DECORATORS
        if is_ours and not isinstance(decorator, ast.Call):
            script.edit(script.end(decorator), script.end(decorator), "(s_tir=True)")
        elif is_ours and isinstance(decorator, ast.Call) and not keyword_of(decorator, "s_tir"):
            script.add_argument(decorator, "s_tir=True")
