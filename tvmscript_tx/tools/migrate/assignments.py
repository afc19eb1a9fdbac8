"""Assignments: `x = e` is a constant in classic and tirx, and a mutable scalar in 0.27."""

from __future__ import annotations

import ast

from tvmscript_tx.tools.migrate.scopes import Binding, Scopes, is_let, names_in, pair_names
from tvmscript_tx.tools.migrate.script import CLASSIC, CURRENT, META_VARS, TIRX, Refusal, Script, script_name
from tvmscript_tx.tools.migrate.source import number_of
from tvmscript_tx.tools.migrate.values import Kind, dtype_named

_SCALARS = (Kind.SCALAR, Kind.NUMBER)
_ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)


def keep_assignments(script: Script) -> None:
    """Make each name mean in the target what it meant in the source."""
    scopes = Scopes(script, script.source)
    moving = script.source != script.target
    for binding in scopes.bindings:
        with script.attempt():
            if moving:
                _refuse_inexpressible(scopes, binding)
                if _needs_own_name(scopes, binding):
                    scopes.rename(binding)
    if script.target == CLASSIC:
        for binding in filter(_stays_mutable, scopes.bindings):
            for use in (*binding.reads, *binding.stores):
                script.replace(use, f"{binding.name}[()]")
    for node in script.tir_nodes:
        with script.attempt():
            if isinstance(node, ast.AnnAssign) and node.target in scopes.binding_of:
                _rewrite_annotated(scopes, node, scopes.binding_of[node.target])
            elif isinstance(node, ast.Assign):
                _plain(scopes, node)
            elif isinstance(node, ast.AugAssign) and moving:
                _rewrite_augmented(scopes, node)


def _stays_mutable(binding: Binding) -> bool:
    """A scalar that is never stored to again is a constant, unless its declaration converts its value."""
    declared = binding.value.kind is Kind.DECLARED or binding.is_annotated
    return binding.is_mutable and (declared or bool(binding.stores))


def _refuse_inexpressible(scopes: Scopes, binding: Binding) -> None:
    script, hidden, owner = scopes.script, binding.hides, binding.scope.owner
    in_inline = (
        hidden and isinstance(hidden.node, ast.arg) and script.decorator(hidden.scope.owner) == "T.inline"
    )
    if in_inline and isinstance(script.statement_of(binding.node), _ASSIGNMENTS):
        raise Refusal(binding.node, "an assignment to an inline's parameter", "pass a buffer of one element")
    if not isinstance(owner, ast.If) or not scopes.names_outlive(owner):
        return
    if script.target == CLASSIC:
        later = [node for node in (*binding.reads, *binding.stores) if script.start(node) > script.end(owner)]
        if later:
            raise Refusal(later[0], "a name that outlives its `if`", "move this use into the branches")


def _needs_own_name(scopes: Scopes, binding: Binding) -> bool:
    """Whether the target would refuse the name, or would confuse it with the one that it hides."""
    script, owner = scopes.script, binding.scope.owner
    if binding.name != binding.written:
        return False
    namespace = script_name(script.imported.get(binding.name, ""))
    if script.target == TIRX and (namespace or binding.name in ("range", "int")):
        return True
    statement = script.statement_of(binding.node)
    if not binding.hides or not isinstance(statement, _ASSIGNMENTS):
        return False
    in_tuple = script.parents[binding.node] is not statement
    may_leak = isinstance(owner, ast.If) and scopes.values[owner.test].kind is not Kind.SCALAR
    # Unless it is certain to become a `T.let`, 0.27 may take the assignment for a store.
    may_store = script.target == CURRENT and binding.value.kind not in _SCALARS
    same_suite = binding.hides.scope is binding.scope
    return script.target == TIRX or _stays_mutable(binding) or same_suite or in_tuple or may_leak or may_store


def _rewrite_annotated(scopes: Scopes, node: ast.AnnAssign, binding: Binding) -> None:
    script, annotation = scopes.script, node.annotation
    if script.target != CLASSIC:
        if script.source == CLASSIC and node.value and not is_let(script, annotation):
            if number_of(node.value) is not None and binding.value.dtype not in (
                None,
                scopes.values[node.value].dtype,
            ):
                script.replace(node.value, f"{script.text(annotation)}({script.text(node.value)})")
            script.replace(annotation, f"{script.namespace(node)}.let[{script.text(annotation)}]")
    elif isinstance(annotation, ast.Subscript) and is_let(script, annotation):
        script.replace(annotation, script.text(annotation.slice))
    elif is_let(script, annotation):
        script.edit(script.end(node.target), script.end(annotation), "")
    elif isinstance(annotation, ast.Subscript) and dtype_named(script.name(annotation.value)):
        shape = script.text(annotation.slice)
        shape = f"({shape})" if isinstance(annotation.slice, ast.Tuple) else f"({shape},)"
        script.replace(node, _local_buffer(script, binding, shape))
    elif binding.is_mutable:
        initial = [f"{binding.name}[()] = {script.standalone(node.value)}"] if node.value else []
        script.replace_statement(node, [_local_buffer(script, binding, "()"), *initial])


def _local_buffer(script: Script, binding: Binding, shape: str, scope: str = "local") -> str:
    tir = script.namespace(binding.node)
    return f'{binding.name} = {tir}.decl_buffer({shape}, {_dtype(binding)}, scope="{scope}")'


def _dtype(binding: Binding) -> str:
    if binding.value.dtype is None:
        example = f"`{binding.name}: T.float32 = ...`"
        raise Refusal(binding.node, "a mutable scalar whose dtype is not written", f"declare it: {example}")
    return binding.value.dtype


def _plain(scopes: Scopes, node: ast.Assign) -> None:
    script = scopes.script
    if len(node.targets) > 1:
        if script.target != TIRX:
            raise Refusal(node, "`a = b = value`", "write one assignment for each name")
        return
    [target] = node.targets
    pairs = [(scopes.binding_of[name], name, part) for name, part in pair_names(target, node.value)]
    if any(binding.node is not name for binding, name, _ in pairs):
        if not isinstance(target, ast.Name) and script.source != script.target:
            raise Refusal(node, "a tuple assignment to mutable scalars", "assign them one by one")
        return
    lines = []
    for index, (binding, _, part) in enumerate(pairs):
        value = script.standalone(part) if part else f"{script.operand(node.value)}[{index}]"
        lines.append((_definition(scopes, binding, value), f"{binding.name} = {value}"))
    if not any(changed for changed, _ in lines):
        return
    if not all(isinstance(each, ast.Name | ast.Tuple | ast.List) for each in getattr(target, "elts", ())):
        raise Refusal(node, "this tuple assignment", "assign the names one by one")
    script.replace_statement(node, [line for changed, kept in lines for line in changed or [kept]])


def _definition(scopes: Scopes, binding: Binding, value: str) -> list[str]:
    """The statements that take the place of `name = value`; none if it can stay."""
    script, name = scopes.script, binding.name
    if _stays_mutable(binding) and script.target == CLASSIC:
        if binding.value.kind is Kind.DECLARED:
            return [_declared_scalar(script, binding)]
        return [_local_buffer(script, binding, "()"), f"{name}[()] = {value}"]
    if script.source == script.target:
        return []
    tir = script.namespace
    match binding.assigned:
        case ast.Lambda() if script.source == TIRX:
            return [f"{name} = {tir(binding.node)}.meta_var({value})"]
        case ast.Call(_, [named]) if script.callee(binding.assigned) in META_VARS:
            return _meta_variable(scopes, binding, named)
    if binding.value.kind is Kind.DECLARED:
        return []
    if _stays_mutable(binding):
        if dtype := binding.value.dtype_name:
            return [f"{name}: {tir(binding.node)}.{dtype} = {value}"]
        return [f"{name} = {tir(binding.node)}.local_scalar({_dtype(binding)})", f"{name} = {value}"]
    if script.target == CURRENT and binding.value.kind in _SCALARS:
        return [f"{name}: {tir(binding.node)}.let = {value}"]
    return []


def _declared_scalar(script: Script, binding: Binding) -> str:
    call = binding.assigned
    assert isinstance(call, ast.Call)
    scope = {"T.local_scalar": "local", "T.shared_scalar": "shared"}.get(script.callee(call) or "")
    if scope is None or script.arguments(call, "dtype").keys() - {"dtype"}:
        raise Refusal(call, "this scalar", "declare a buffer of one element")
    return _local_buffer(script, binding, "()", scope)


def _meta_variable(scopes: Scopes, binding: Binding, named: ast.expr) -> list[str]:
    """tirx itself evaluates a `T.meta_var` of a number or an expression once, whatever its docs say."""
    script = scopes.script
    if scopes.values[named].kind not in _SCALARS:
        return []
    if script.source == TIRX and any(isinstance(each, ast.Subscript) for each in ast.walk(named)):
        advice = "drop `T.meta_var` to load it once, as tirx does; put it in a list to load it at each use"
        raise Refusal(named, "this `T.meta_var` for certain", advice)
    if script.target != TIRX:
        return []
    # A list holds its items unevaluated in every generation.
    for node in binding.reads:
        script.replace(node, f"{binding.name}[0]")
    return [f"{binding.name} = [{script.text(named)}]"]


def _rewrite_augmented(scopes: Scopes, node: ast.AugAssign) -> None:
    """`x += e` on a constant defines a new `x`."""
    script = scopes.script
    for name in names_in(node.target):
        binding = scopes.binding_of[name]
        if binding.node is name and binding.hides:
            equals = script.find("=", script.end(name))
            operator = script.original[script.end(name) : equals].strip()
            annotation = f": {script.namespace(node)}.let" if script.target == CURRENT else ""
            value = f"{binding.hides.name} {operator} {script.operand(node.value)}"
            script.replace(node, f"{binding.name}{annotation} = {value}")
