"""TensorIR functions, and modules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from keyword import iskeyword

from tvmscript_tx.analysis.queries import inner_statements
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import BaseFunc, IRModule, PrimFunc
from tvmscript_tx.ir.stmt import AllocBuffer, AllocConst, AttrStmt, Block, BufferStore
from tvmscript_tx.ir.traversal import Steps, find, free_vars, walk
from tvmscript_tx.ir.types import PrimType, is_unit
from tvmscript_tx.printer.blocks import has_block, is_implicit_root, write_allocations
from tvmscript_tx.printer.buffers import declaration, takes_any_offset
from tvmscript_tx.printer.code import call, quote
from tvmscript_tx.printer.names import RESERVED, identifier
from tvmscript_tx.printer.spellings import CLASSIC, CURRENT, TIRX
from tvmscript_tx.printer.statements import write_suite
from tvmscript_tx.printer.writer import Printer, statement

_LINE_WIDTH = 100


def definition_name(printer: Printer, hint: str) -> str:
    """The name after `def` or `class`."""
    if printer.module_name is not None and hint.isidentifier() and not iskeyword(hint):
        return hint  # In a module it is the function's key.
    name = identifier(hint)
    return f"{name}_" if name in RESERVED else name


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
    with printer.indent():
        for param in params:
            printer.line(f"{param},")
    printer.line(ending)


def declare_dynamic(printer: Printer, size: Var) -> str:
    """Declare a symbolic size as tirx does, above the definition."""
    dtype = [] if size.dtype == "int32" else [quote(size.dtype)]
    return printer.define_globally(size, lambda name: call("T.dynamic", quote(name), *dtype))


def declare_undefined(printer: Printer) -> None:
    """Declare each variable that the function has used without a definition, after those in its type."""
    lines: list[str] = []
    while printer.undefined:
        batch, printer.undefined = printer.undefined, []
        lines[:0] = [
            f"{printer.names.throughout[var]} = {_declaration_of(printer, var)}"
            for var in sorted(batch, key=_is_buffer)
        ]
    for line in lines:
        printer.line(line)


def _is_buffer(var: Var) -> bool:
    return isinstance(var, Buffer)


def _declaration_of(printer: Printer, var: Var) -> str:
    ty = printer.code(var.ty)
    return ty if ty.endswith(")") else call(ty)


@statement(PrimFunc)
def _function(printer: Printer, node: PrimFunc) -> Steps[None]:
    name = definition_name(printer, node.name)
    attrs = dict(node.attrs)
    if attrs.get("global_symbol") == name:
        del attrs["global_symbol"]
    _count_uses(printer, node)
    options = _options(printer, node, attrs)
    params, handles = _signature(printer, node)
    result = None if is_unit(node.ret_type) else printer.code(node.ret_type)
    write_header(printer, printer.spelling.function, options, name, params, result)
    with printer.indent():
        top = len(printer.lines)
        if attrs:
            printer.line(call("T.func_attr", printer.attributes(attrs)))
        if not printer.undefined:  # Otherwise an attribute names a size, whose declaration must precede it.
            top = len(printer.lines)
        for buffer, handle in handles.items():
            match = declaration(printer, "T.match_buffer", buffer.ty, handle, matched=True)
            printer.line(f"{printer.name(buffer)} = {match}")
        with printer.allow_hoisting(True):
            body = node.body
            if isinstance(body, Block) and is_implicit_root(body):
                write_allocations(printer, body)
                body = body.body
            elif has_block(body) and (not isinstance(body, Block) or body.axes):
                printer.line(call("T.tx.no_root_block"))
            yield write_suite(printer, body)
        with printer.insert_at(top):
            declare_undefined(printer)


def _options(printer: Printer, function: PrimFunc, attrs: dict[str, object]) -> dict[str, bool]:
    """The decorator's keywords. The attributes that they stand for are taken out of `attrs`."""
    options = {} if "global_symbol" in function.attrs else {"private": True}
    # Blocks imply the mark `s_tir`, which only 0.27 wants to see written.
    if attrs.get("s_tir") is True and (printer.spelling is CURRENT or has_block(function.body)):
        del attrs["s_tir"]
    if printer.spelling is CURRENT and (function.attrs.get("s_tir") is True or has_block(function.body)):
        options["s_tir"] = True
    if printer.exact and not _is_well_formed(printer, function):
        options["check_well_formed"] = printer.is_well_formed = False
    return options


def _is_well_formed(printer: Printer, function: PrimFunc) -> bool:
    from tvmscript_tx.analysis.verify import verify

    try:
        verify(function, isolated_blocks=printer.spelling is not CLASSIC)
    except Mistake:
        return False
    # TVM also verifies what an attribute is about, which our traversal leaves out.
    subjects = (each.subject for each in inner_statements(function) if isinstance(each, AttrStmt))
    return all(printer.uses[each] for each in subjects if isinstance(each, Var))


def _signature(printer: Printer, function: PrimFunc) -> tuple[list[str], dict[Buffer, str]]:
    """The parameters, and the handle of each buffer whose type names a size that only the body can."""
    sizes = {param: list(find(param.ty, Var)) for param in function.params}
    for param in function.params:
        if isinstance(param, Buffer) and takes_any_offset(printer, param.ty):
            sizes[param] = [size for size in sizes[param] if size is not param.ty.elem_offset]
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


def _count_uses(printer: Printer, function: PrimFunc) -> None:
    """Find the allocations that can be named for their only use: as a scalar, or as a pointer."""
    uses, as_element, as_pointer = Counter[Var](), Counter[Var](), Counter[Var]()
    allocations: list[AllocBuffer | AllocConst] = []
    for each in walk(function):
        if isinstance(each, Var):
            uses[each] += 1
        elif isinstance(each, BufferData):
            as_pointer[each.buffer] += 1
        elif isinstance(each, BufferLoad | BufferStore):
            as_element[each.buffer] += each.predicate is None
        elif isinstance(each, AllocBuffer | AllocConst):
            allocations.append(each)
    printer.uses, printer.scalars, printer.pointers = uses, set(), set()
    for each in allocations:
        buffer, ty = each.buffer, each.buffer.ty
        if ty.strides or ty.elem_offset is not None or ty.layout or ty.hints:
            continue
        if printer.spelling is CLASSIC or isinstance(each, AllocConst):
            if uses[buffer] == 1 + as_pointer[buffer]:
                printer.pointers.add(buffer)
        elif (
            uses[buffer] == 1 + as_element[buffer]
            and not (ty.shape or each.annotations)
            and ty.scope == "local"
        ):
            printer.scalars.add(buffer)


@statement(IRModule)
def _module(printer: Printer, node: IRModule) -> None:
    name = definition_name(printer, node.name)
    printer.module, printer.module_name = node, name
    printer.line(f"class {name}:")
    with printer.indent():
        top = len(printer.lines)
        with printer.use_dialect("R" if node.global_infos else "T"):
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
    with printer.insert_at(top - 1):
        printer.line("@I.ir_module" if printer.is_well_formed else "@I.ir_module(check_well_formed=False)")


def _write_member(printer: Printer, name: str, function: BaseFunc) -> None:
    if definition_name(printer, name) != name:
        printer.refuse(f"a function named {name!r}")
    if hasattr(function, "name"):
        printer.write_root(function.replace(name=name))
    else:
        with printer.use_dialect("R"):
            printer.line(f"{name} = {printer.code(function)}")
