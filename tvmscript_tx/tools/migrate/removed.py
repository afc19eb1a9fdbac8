"""Classic's scoped statements, which later generations replace by flat ones."""

from __future__ import annotations

import ast
from collections import defaultdict

from tvmscript_tx.tools.migrate.scopes import Binding, Scopes, Suite, let_variable
from tvmscript_tx.tools.migrate.script import CLASSIC, TIRX, Refusal, Script
from tvmscript_tx.tools.migrate.source import items_of, number_of

_ALLOCATIONS = ("T.allocate", "T.allocate_const")
_SCOPED = (*_ALLOCATIONS, "T.LetStmt", "T.let", "T.Assert", "T.decl_buffer")
_COVER_THE_REST = ("T.attr", "T.launch_thread")


def replace_removed(script: Script) -> None:
    """Rewrite `T.allocate`, `T.LetStmt` and their kin as the statements that took their place."""
    if script.target == CLASSIC:
        return
    scopes = Scopes(script, script.target)
    _rename_clashes(scopes)
    for binding in scopes.bindings:
        if script.callee(binding.assigned) in _ALLOCATIONS:
            _use_as_pointer(script, binding)
    for node in script.tir_nodes:
        with script.attempt():
            match node:
                case ast.With() if _is_scoped(script, node):
                    _flatten(scopes, node)
                case ast.Assign([ast.Name() as name], ast.Call() as call) | ast.AnnAssign(
                    ast.Name() as name, _, ast.Call() as call
                ) if script.callee(call) in (*_ALLOCATIONS, "T.LetStmt"):
                    script.replace_statement(node, _flat(scopes, call, scopes.binding_of[name]))
                case ast.Expr(ast.Call() as call):
                    _effect(scopes, node, call)


def _is_scoped(script: Script, node: ast.AST) -> bool:
    return isinstance(node, ast.With) and any(
        script.callee(each.context_expr) in _SCOPED for each in node.items
    )


def _rename_clashes(scopes: Scopes) -> None:
    """A name that leaves its `with` must not meet, or hide, another of the suite that it joins."""
    script = scopes.script
    free = {
        node.id for node in script.tir_nodes if isinstance(node, ast.Name) and node not in scopes.binding_of
    }
    taken: dict[Suite, set[str]] = defaultdict(set)
    for binding in scopes.bindings:
        if not _is_scoped(script, binding.scope.owner) and not _is_only_declared(scopes, binding):
            taken[binding.scope].add(binding.name)
    for binding in scopes.bindings:
        scope = binding.scope
        while scope.parent and _is_scoped(script, scope.owner):
            scope = scope.parent
        if scope is not binding.scope:
            hides = binding.hides and not _is_only_declared(scopes, binding.hides)
            if hides or binding.name in taken[scope] or binding.name in free:
                scopes.rename(binding)
            taken[scope].add(binding.name)


def _is_only_declared(scopes: Scopes, binding: Binding) -> bool:
    """Whether it is an `x = T.int32()` that nothing reads, as when only a `T.LetStmt` binds `x`."""
    call = binding.assigned
    is_empty = isinstance(call, ast.Call) and (not call.args or scopes.script.callee(call) == "T.var")
    return is_empty and not binding.reads and isinstance(scopes.script.parents[binding.node], ast.Assign)


def _use_as_pointer(script: Script, binding: Binding) -> None:
    for node in binding.reads:
        script.replace(node, f"{binding.name}.data")


def _flatten(scopes: Scopes, node: ast.With) -> None:
    script, [item, *others] = scopes.script, node.items
    call = item.context_expr
    if others or not isinstance(call, ast.Call):
        raise Refusal(
            node.items[-1].context_expr, "several items in this `with`", "give each a `with` of its own"
        )
    if script.suite_of(node)[-1] is not node:
        for statement in _flattened_body(script, node):
            if script.callee(getattr(statement, "value", None)) in _COVER_THE_REST:
                raise Refusal(statement, "this statement's reach", "write it as a `with`")
    name = item.optional_vars or let_variable(script, call)
    binding = scopes.binding_of.get(name) if name else None
    if binding and binding.hides and not item.optional_vars:
        if not _is_only_declared(scopes, binding.hides):
            raise Refusal(call, "binding a variable that is also used outside", "give this one a new name")
        script.remove_statement(script.statement_of(binding.hides.node))
    script.dissolve(node, _flat(scopes, call, binding))


def _flattened_body(script: Script, node: ast.With) -> list[ast.stmt]:
    body = list(node.body)
    for statement in body:
        if isinstance(statement, ast.With) and _is_scoped(script, statement):
            body += statement.body
    return body


def _flat(scopes: Scopes, call: ast.Call, binding: Binding | None) -> list[str]:
    script = scopes.script
    callee, tir = script.callee(call), script.namespace(call)
    if callee == "T.Assert":
        given = script.arguments(call, "condition message")
        if given.keys() != {"condition", "message"}:
            raise Refusal(call, "this `T.Assert`", "write an `assert` statement")
        return [f"assert {script.standalone(given['condition'])}, {script.standalone(given['message'])}"]
    name = binding.name if binding else script.fresh("unused")
    if callee == "T.decl_buffer":
        return [f"{name} = {script.text(call)}"]
    if callee in _ALLOCATIONS:
        return _allocation(scopes, call, name)
    given = script.arguments(call, "v value" if callee == "T.let" else "value type_annotation")
    ty = f"[{script.text(given['type_annotation'])}]" if "type_annotation" in given else ""
    return [f"{name}: {tir}.let{ty} = {script.standalone(script.require_argument(call, given, 'value'))}"]


def _allocation(scopes: Scopes, call: ast.Call, name: str) -> list[str]:
    script = scopes.script
    is_table = script.callee(call) == "T.allocate_const"
    given = script.arguments(
        call, "data dtype extents annotations" if is_table else "extents dtype scope condition annotations"
    )
    condition = given.get("condition")
    if condition and script.text(condition) not in (
        "None",
        "True",
        "1",
        f"{script.namespace(call)}.bool(True)",
    ):
        raise Refusal(condition, "a conditional allocation", "remove the condition")
    shape, dtype = (script.text(script.require_argument(call, given, key)) for key in ("extents", "dtype"))
    stores = []
    if is_table:
        elements = items_of(scopes.constant(script.require_argument(call, given, "data")))
        if elements is None or any(number_of(each) is None for each in elements):
            raise Refusal(call, "a table that is not a list of numbers", "pass the table as an argument")
        shape = f"[{len(elements)}]"
        typed = f"{script.namespace(call)}.{dtype[1:-1]}({{}})" if dtype[1:-1] == "float64" else "{}"
        stores = [
            f"{name}[{index}] = {typed.format(script.text(each))}" for index, each in enumerate(elements)
        ]
    kept = [
        key
        for key in ("scope", "annotations")
        if key in given and script.text(given[key]) not in ('"global"', '""')
    ]
    arguments = [shape, dtype, *(f"{key}={script.text(given[key])}" for key in kept)]
    return [f"{name} = {script.namespace(call)}.alloc_buffer({', '.join(arguments)})", *stores]


def _effect(scopes: Scopes, node: ast.Expr, call: ast.Call) -> None:
    """A call that is a statement by itself."""
    script = scopes.script
    match script.callee(call), call.args:
        case "T.evaluate", [ast.Call(_, [value]) as inner] if script.callee(inner) == "T.ret":
            script.replace(node, f"return {script.standalone(value)}")
        case "T.ret", [value]:
            script.replace(node, f"return {script.standalone(value)}")
        case "T.Assert", _ if script.target == TIRX:
            script.replace_statement(node, _flat(scopes, call, None))
        case "T.launch_thread", [ast.Name(), _] if script.target == TIRX:
            _launch(scopes, call)


def _launch(scopes: Scopes, call: ast.Call) -> None:
    """`T.launch_thread(x, n)` of an `x = T.env_thread(tag)` becomes `x = T.launch_thread(tag, n)`."""
    script, [thread, _] = scopes.script, call.args
    binding = scopes.binding_of.get(thread)
    if (
        binding
        and isinstance(binding.assigned, ast.Call)
        and script.callee(binding.assigned) == "T.env_thread"
    ):
        tag = script.require_argument(
            call, script.arguments(binding.assigned, "thread_tag dtype"), "thread_tag"
        )
        script.replace(thread, script.text(tag))
        script.edit(script.start(call), script.start(call), f"{binding.name} = ")
        script.remove_statement(script.statement_of(binding.node))
