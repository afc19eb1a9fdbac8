"""TensorIR functions, and modules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import BaseFunc, IRModule, PrimFunc
from tvmscript_tx.ir.stmt import AllocBuffer, AllocConst, Block, BufferStore
from tvmscript_tx.ir.traversal import Steps, find, free_vars, walk
from tvmscript_tx.ir.types import UNIT_TYPE, PrimType
from tvmscript_tx.printer.blocks import has_block, is_implicit_root, write_allocations
from tvmscript_tx.printer.buffers import declaration
from tvmscript_tx.printer.code import call, quoted
from tvmscript_tx.printer.names import RESERVED, identifier
from tvmscript_tx.printer.spellings import CLASSIC, CURRENT, TIRX
from tvmscript_tx.printer.statements import suite
from tvmscript_tx.printer.writer import Printer, statement

_LINE_WIDTH = 100


def definition_name(printer: Printer, hint: str) -> str:
    """The name after `def` or `class`."""
    name = identifier(hint)
    return f"{name}_" if name in RESERVED and printer.module_name is None else name


def write_header(
    printer: Printer,
    decorator: str,
    options: Mapping[str, bool],
    name: str,
    params: Sequence[str],
    result: str | None,
) -> None:
    """A decorator and a `def`, with a line for each parameter if one line would be long."""
    printer.line(
        "@" + (call(decorator, **{key: str(on) for key, on in options.items()}) if options else decorator)
    )
    ending = f") -> {result}:" if result else "):"
    one_line = f"def {name}({', '.join(params)}{ending}"
    if len(printer.indentation + one_line) <= _LINE_WIDTH or not params:
        printer.line(one_line)
        return
    printer.line(f"def {name}(")
    with printer.indented():
        for param in params:
            printer.line(f"{param},")
    printer.line(ending)


def declare_dynamic(printer: Printer, size: Var) -> str:
    """Declare a symbolic size as tirx does, above the definition."""
    dtype = [] if size.dtype == "int32" else [quoted(size.dtype)]
    return printer.define_globally(size, lambda name: call("T.dynamic", quoted(name), *dtype))


def declare_undefined(printer: Printer) -> None:
    """Declare each variable that the function has used without a definition, after those in its type."""
    lines: list[str] = []
    while printer.undefined:
        batch, printer.undefined = printer.undefined, []
        lines[:0] = [
            f"{printer.name(var)} = {_declared(printer, var)}" for var in sorted(batch, key=_is_buffer)
        ]
    for line in lines:
        printer.line(line)


def _is_buffer(var: Var) -> bool:
    return isinstance(var, Buffer)


def _declared(printer: Printer, var: Var) -> str:
    ty = printer.code(var.ty)
    return ty if ty.endswith(")") else call(ty)


@statement(PrimFunc)
def _function(printer: Printer, node: PrimFunc) -> Steps[None]:
    name = definition_name(printer, node.name)
    attrs = dict(node.attrs)
    options = {} if "global_symbol" in attrs else {"private": True}
    if attrs.get("global_symbol") == name:
        del attrs["global_symbol"]
    if printer.spelling is CURRENT and has_block(node.body):
        options["s_tir"] = True
    printer.shortened = set(_buffers_with_short_names(printer, node))
    params, handles = _signature(printer, node)
    result = None if node.ret_type is UNIT_TYPE else printer.code(node.ret_type)
    write_header(printer, printer.spelling.function, options, name, params, result)
    with printer.indented():
        if attrs:
            printer.line(call("T.func_attr", printer.attributes(attrs)))
        top = len(printer.lines)
        for buffer, handle in handles.items():
            printer.line(
                f"{printer.name(buffer)} = {declaration(printer, 'T.match_buffer', buffer.ty, handle)}"
            )
        with printer.hoisting(True):
            body = node.body
            if isinstance(body, Block) and is_implicit_root(body):
                write_allocations(printer, body)
                body = body.body
            yield suite(printer, body)
        with printer.inserting_at(top):
            declare_undefined(printer)


def _signature(printer: Printer, function: PrimFunc) -> tuple[list[str], dict[Buffer, str]]:
    """The parameters, and the handle of each buffer whose type names a size that only the body can."""
    sizes = {param: list(find(param.ty, Var)) for param in function.params}
    if printer.spelling is TIRX:
        for var in dict.fromkeys([*(var for each in sizes.values() for var in each), *free_vars(function)]):
            if isinstance(var.ty, PrimType):
                declare_dynamic(printer, var)
    is_size = {param for param in function.params if printer.names.get(param)}
    names = [printer.names.get(param) or printer.names.define(param) for param in function.params]
    params, handles = [], {}
    for param, name in zip(function.params, names, strict=True):
        if isinstance(param, Buffer) and sizes[param] and printer.spelling is not TIRX:
            handles[param] = printer.names.fresh(f"{name}_handle")
            params.append(f"{handles[param]}: T.handle")
        else:
            params.append(f"{name}: {name if param in is_size else printer.code(param.ty)}")
    return params, handles


def _buffers_with_short_names(printer: Printer, function: PrimFunc) -> list[Buffer]:
    """The allocations that are named for their only use: as a scalar, or in classic as a pointer."""
    classic = printer.spelling is CLASSIC
    candidates: list[Buffer] = []
    other_uses: Counter[Var] = Counter()
    for each in walk(function):
        if isinstance(each, Buffer):
            other_uses[each] += 1
        elif isinstance(each, BufferData):
            other_uses[each.buffer] -= classic
        elif isinstance(each, BufferLoad | BufferStore):
            other_uses[each.buffer] -= not classic and each.predicate is None
        elif isinstance(each, AllocBuffer | AllocConst):
            other_uses[each.buffer] -= 1
            ty = each.buffer.ty
            plain = not (ty.strides or ty.elem_offset or ty.layout or ty.hints)
            if plain and (classic or (not ty.shape and ty.scope == "local" and not each.annotations)):
                candidates.append(each.buffer)
    return [buffer for buffer in candidates if not other_uses[buffer]]


@statement(IRModule)
def _module(printer: Printer, node: IRModule) -> None:
    name = definition_name(printer, node.name)
    printer.module, printer.module_name = node, name
    printer.line("@I.ir_module")
    printer.line(f"class {name}:")
    with printer.indented():
        top = len(printer.lines)
        with printer.using("R" if node.global_infos else "T"):
            if node.attrs:
                printer.line(call("I.module_attrs", printer.attributes(node.attrs)))
            if node.global_infos:
                printer.line(call("I.module_global_infos", printer.attributes(node.global_infos)))
        for key, function in node.functions.items():
            if len(printer.lines) > top:
                printer.line()
            _write_member(printer, key, function)
        if len(printer.lines) == top:
            printer.line("pass")


def _write_member(printer: Printer, name: str, function: BaseFunc) -> None:
    if identifier(name) != name:
        printer.unprintable(f"a function named {name!r}")
    if hasattr(function, "name"):
        printer.write_root(function.replace(name=name))
    else:
        with printer.using("R"):
            printer.line(f"{name} = {printer.code(function)}")
