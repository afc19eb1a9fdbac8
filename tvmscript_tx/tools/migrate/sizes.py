"""Symbolic sizes: declared in a function's body, written as strings, or declared outside it."""

from __future__ import annotations

import ast
import re
from functools import cached_property

from tvmscript_tx.tools.migrate.buffers import BUFFER_PARAMETERS, tensor_type
from tvmscript_tx.tools.migrate.scopes import Binding, Scopes, pair_names
from tvmscript_tx.tools.migrate.script import CURRENT, TIRX, Refusal, Script, assigned_in
from tvmscript_tx.tools.migrate.source import items_of, string_of
from tvmscript_tx.tools.migrate.values import Kind, dtype_code

_INT64 = '"int64"'


def move_sizes(script: Script) -> None:
    """Declare each size where the target can use it in a signature."""
    scopes = Scopes(script, script.target)
    outside = _Outside(script)
    for node in script.nodes:
        with script.attempt():
            if isinstance(node, ast.Call):
                _redeclare(script, node)
            elif isinstance(node, ast.FunctionDef) and script.decorator(node) and script.target != CURRENT:
                _type_parameters(outside, node)
    for function in script.tir_functions:
        with script.attempt():
            if script.target != CURRENT:
                _signature(scopes, outside, function)


def _declaration(script: Script, at: ast.expr | ast.stmt, name: str, dtype: str) -> str:
    """A size that is declared outside a function. `name` and `dtype` are code."""
    tir = script.namespace(at)
    if script.target != TIRX:
        return f"{tir}.Var({name}, {dtype})"
    return f"{tir}.dynamic({name})" if dtype == '"int32"' else f"{tir}.dynamic({name}, {dtype})"


def _redeclare(script: Script, call: ast.Call) -> None:
    if script.callee(call) in ("T.dynamic", "I.dynamic") and script.target != TIRX:
        given = script.arguments(call, "name dtype")
        dtype = dtype_code(script, given["dtype"]) if "dtype" in given else '"int32"'
        script.replace(
            call, _declaration(script, call, script.text(script.require_argument(call, given, "name")), dtype)
        )
    elif script.target != CURRENT and script.path(call.func) == "typing.TypeVar" and len(call.args) == 1:
        name = string_of(call.args[0])
        uses = (node for node in script.nodes if isinstance(node, ast.Name) and node.id == name)
        if any(script.definition_of(node) for node in uses):
            script.replace(call, _declaration(script, call, script.text(call.args[0]), _INT64))


class _Outside:
    """Declares sizes above the definitions that use them."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self._declared: dict[tuple[ast.AST, str], str] = {}

    def declare(self, function: ast.FunctionDef, name: str, dtype: str) -> None:
        script = self.script
        parent = script.parents[function]
        definition = parent if isinstance(parent, ast.ClassDef) and script.decorator(parent) else function
        key = (script.parents[definition], name)
        if self._declared.get(key) == dtype:
            return
        if (definition, name) in self._declared or self.has(name):
            advice = f"rename `{name}` in `{function.name}`"
            raise Refusal(
                function, f"the size `{name}`, since it must move to where that name is taken", advice
            )
        self._declared[key] = self._declared[definition, name] = dtype
        code = _declaration(script, definition, f'"{name}"', dtype)
        script.insert_before(definition, f"{name} = {code}")

    def has(self, name: str) -> bool:
        """Whether the file's plain Python already has this name."""
        return name in self._names

    @cached_property
    def _names(self) -> set[str]:
        script = self.script
        functions = (node for node in script.nodes if isinstance(node, ast.FunctionDef))
        plain = [script.tree, *(each for each in functions if not script.decorator(each))]
        return {*script.imported, *(name for scope in plain for name, _ in assigned_in(scope))}


def _type_parameters(outside: _Outside, function: ast.FunctionDef) -> None:
    script = outside.script
    opening = script.find("(", script.start(function))
    for start, end in script.type_parameters:
        if script.start(function) < start < opening:
            for name in re.findall(r"\w+", script.original[start:end]):
                outside.declare(function, name, _INT64)
            script.edit(start, end, "")


def _parameters(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args]


def _signature(scopes: Scopes, outside: _Outside, function: ast.FunctionDef) -> None:
    """Put each parameter's whole type in its annotation, with no strings for sizes."""
    script = scopes.script
    matches = _matched_handles(scopes, function) if script.target == TIRX else {}
    shapes = [
        shape
        for each in _parameters(function)
        if isinstance(each.annotation, ast.Call)
        and script.callee(each.annotation) in ("T.Buffer", "T.Tensor")
        if (shape := script.arguments(each.annotation, BUFFER_PARAMETERS).get("shape"))
    ]
    needed = [name for shape in shapes for name in _unquote(script, shape)]
    for parameter, (buffer, call) in matches.items():
        given = script.arguments(call, f"param {BUFFER_PARAMETERS}")
        del given["param"]
        if "strides" in given:
            raise Refusal(given["strides"], "a parameter's strides")
        needed += _unquote(script, script.require_argument(call, given, "shape"))
        reads = (node for value in given.values() for node in ast.walk(value) if node in scopes.binding_of)
        needed += [scopes.binding_of[node].name for node in reads]
        script.replace(parameter, f"{buffer.name}: {tensor_type(script, call, given)}")
        script.remove_statement(script.statement_of(call))
    _hoist(scopes, outside, function, list(dict.fromkeys(needed)))


def _unquote(script: Script, shape: ast.expr) -> list[str]:
    """Turn the strings in a shape into code, and give the names in them."""
    names = []
    for size in items_of(shape) or ():
        if text := string_of(size):
            script.replace(size, text)
            found = re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w.(])", text)
            names += [name for name in found if name not in script.imported]
    return names


def _matched_handles(scopes: Scopes, function: ast.FunctionDef) -> dict[ast.arg, tuple[Binding, ast.Call]]:
    script, matches = scopes.script, {}
    for statement in function.body:
        match statement:
            case ast.Assign([ast.Name() as name], ast.Call(_, [ast.Name() as handle, *_]) as call):
                parameter = scopes.binding_of.get(handle)
                if (
                    script.callee(call) == "T.match_buffer"
                    and parameter
                    and isinstance(parameter.node, ast.arg)
                ):
                    if len(parameter.reads) > 1:
                        raise Refusal(handle, "a handle that is used besides being matched")
                    matches[parameter.node] = (scopes.binding_of[name], call)
    return matches


def _hoist(scopes: Scopes, outside: _Outside, function: ast.FunctionDef, names: list[str]) -> None:
    script = scopes.script
    local = {each.name: each for each in scopes.bindings if each.scope.owner is function}
    moved = set()
    for name in names:
        binding = local.get(name)
        if binding is None:
            if not outside.has(name):
                outside.declare(function, name, _INT64)
            continue
        dtype = binding.value.dtype
        if isinstance(binding.node, ast.arg) and binding.node.annotation and dtype:
            script.replace(binding.node.annotation, name)
        elif binding.value.kind is Kind.DECLARED and dtype:
            moved.add(binding)
        else:
            raise Refusal(
                binding.node, "a parameter whose type uses this value", "write the value in the shape"
            )
        outside.declare(function, name, dtype)
    for statement in dict.fromkeys(
        script.statement_of(each.node) for each in local.values() if each in moved
    ):
        assert isinstance(statement, ast.Assign)
        pairs = pair_names(statement.targets[0], statement.value)
        kept = [
            f"{name.id} = {script.text(part)}"
            for name, part in pairs
            if part and scopes.binding_of[name] not in moved
        ]
        script.replace_statement(statement, kept)
