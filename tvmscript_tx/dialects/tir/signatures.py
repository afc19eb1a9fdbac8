"""Intrinsics as table entries: one line gives an intrinsic its call, its checks and its result's type.

    tvm_warp_shuffle(mask:int, value:number, lane:int, width:int = 32, *rest:any) -> value

A parameter's kind is a key of `KINDS`. The result is one of:

    float32     that dtype                  $dtype      the dtype that this argument names
    value       this argument's type        $dtype*     a pointer to that
    int32@x     with the lanes of `x`       ?           stated by the script, first or as `ty=`
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.annotations import as_type
from tvmscript_tx.dialects.tir.arguments import as_argument
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.values import Value, as_dtype, describe
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Call, Expr, StringImm
from tvmscript_tx.ir.operators import Effect, Intrinsic, Op, define_operator
from tvmscript_tx.ir.types import PointerType, PrimType, Type, type_of_dtype


def _of_kind(*kinds: str) -> Callable[[Expr], bool]:
    return lambda arg: not isinstance(arg, Buffer | StringImm) and arg.dtype.kind in kinds


KINDS: dict[str, tuple[str, Callable[[Expr], bool]]] = {
    "int": ("an integer", _of_kind("int", "uint", "bool")),
    "bool": ("a bool", _of_kind("bool")),
    "float": ("a float", _of_kind("float")),
    "number": ("a number", _of_kind("int", "uint", "bool", "float")),
    "str": ("a string", lambda arg: isinstance(arg, StringImm)),
    "pointer": ("a pointer or a buffer", lambda arg: isinstance(arg, Buffer) or _of_kind("handle")(arg)),
    "address": (
        "a pointer or an integer",
        lambda arg: isinstance(arg, Buffer) or _of_kind("handle", "int", "uint")(arg),
    ),
    "element": ("an element of a buffer", lambda arg: isinstance(arg, BufferLoad)),
    "fragment": (
        "a pointer, a buffer or an element",
        lambda arg: isinstance(arg, Buffer | BufferLoad) or _of_kind("handle")(arg),
    ),
    "any": ("a value", lambda arg: True),
}


class Parameter(NamedTuple):
    name: str
    kind: str
    default: object = None
    """None if it is required, and `...` if it may be left out."""


class Signature:
    def __init__(self, text: str) -> None:
        parts = re.fullmatch(r"([\w.]+)\((.*)\) -> (\S+)", text)
        assert parts is not None, text
        self.name, self.result = parts[1], parts[3]
        self.params = [_parameter(each) for each in parts[2].split(", ") if each]
        self.rest = self.params.pop() if self.params and self.params[-1].name[0] == "*" else None

    def arguments(self, args: Sequence[object], keywords: Mapping[str, object]) -> tuple[Expr, ...]:
        """The arguments by position, with their defaults."""
        values, unused = list(args), dict(keywords)
        for param in self.params[len(args) :]:
            value = unused.pop(param.name, param.default)
            if value is None or value is ...:
                break
            values.append(value)
        if unused:
            self._check_count(len(values))
            raise Mistake("wrong-arguments", f"`T.{self.name}` cannot take `{next(iter(unused))}=` here")
        return tuple(map(as_argument, values))

    def _check_count(self, count: int) -> None:
        if count < len(self.params) and self.params[count].default is None:
            raise Mistake(
                "wrong-arguments", f"`T.{self.name}` needs the argument `{self.params[count].name}`"
            )
        if count > len(self.params) and self.rest is None:
            raise Mistake(
                "wrong-arguments", f"`T.{self.name}` takes {len(self.params)} argument(s), not {count}"
            )

    def check(self, args: Sequence[Expr]) -> None:
        self._check_count(len(args))
        for index, arg in enumerate(args):
            param = self.params[index] if index < len(self.params) else self.rest
            assert param is not None
            wanted, accepts = KINDS[param.kind]
            if not accepts(arg):
                found = "a string" if isinstance(arg, StringImm) else describe(arg)
                raise Mistake(
                    "type-mismatch", f"`{param.name}` of `T.{self.name}` must be {wanted}, not {found}"
                )

    def infer(self, args: Sequence[Expr]) -> Type:
        self.check(args)
        given = {param.name: arg for param, arg in zip(self.params, args, strict=False)}
        result, _, shaped_like = self.result.partition("@")
        if result in given:
            argument = given[result]
            return type_of_dtype(argument.dtype) if isinstance(argument, Buffer) else argument.ty
        if result[0] == "$":
            named_dtype = dtype_named_by(given[result.strip("$*")])
            return PointerType(PrimType(named_dtype)) if result[-1] == "*" else type_of_dtype(named_dtype)
        return type_of_dtype(
            DType(result).shaped_like(given[shaped_like].dtype) if shaped_like else DType(result)
        )


def _parameter(text: str) -> Parameter:
    declaration, _, default = text.partition(" = ")
    name, _, kind = declaration.partition(":")
    assert kind in KINDS, text
    words: dict[str, object] = {"": None, "...": ..., "True": True, "False": False}
    if default in words:
        return Parameter(name, kind, words[default])
    return Parameter(name, kind, float(default) if "." in default else int(default))


def dtype_named_by(arg: Expr) -> DType:
    """The dtype that a string spells, or that any other argument has."""
    return as_dtype(arg.value) if isinstance(arg, StringImm) else arg.dtype


def stated_type(
    name: str, args: Sequence[object], keywords: dict[str, object]
) -> tuple[Type, Sequence[object]]:
    """The result type, which is taken out of `keywords` or is the first argument; and the other arguments."""
    stated = next((keywords.pop(key) for key in ("ty", "dtype") if key in keywords), None)
    if stated is None:
        if not args:
            raise Mistake(
                "wrong-arguments", f"`T.{name}` needs the type of its result", 'pass `ty="float32"`'
            )
        stated, *args = args
    return type_of_dtype(as_dtype(stated)) if isinstance(stated, str) else as_type(stated), args


def caller(signature: Signature, op: Op) -> Callable[..., Value]:
    """The function by which scripts call `op`."""
    takes_dtype = any(param.name == "dtype" for param in signature.params)

    def call(*args: object, **keywords: object) -> Value:
        if signature.result == "?":
            ty, rest = stated_type(signature.name, args, keywords)
            signature.check(arguments := signature.arguments(rest, keywords))
        else:
            # Older scripts state the result's dtype on every call, and the newest may.
            keywords = {
                key: value
                for key, value in keywords.items()
                if key != "ty" and (key != "dtype" or takes_dtype)
            }
            ty = signature.infer(arguments := signature.arguments(args, keywords))
        return Value(Call(op, arguments, ty=ty, span=current_span()))

    return set_title(call, signature.name, op.definition.doc)


def define(
    text: str, doc: str, *, pure: bool = False, lower: Callable[[Call], Expr] | None = None
) -> Callable[..., Value]:
    """Define an operator, and give its caller. Without `lower` it builds and prints, but runs on no CPU."""
    signature = Signature(text)
    infer = None if signature.result == "?" else signature.infer
    entry = Intrinsic(
        signature.name,
        doc,
        infer,
        Effect.PURE if pure else Effect.OPAQUE,
        lower,
        elementwise="@" in text,
        builtin=True,
    )
    return caller(signature, define_operator(f"tirx.{signature.name}", entry))


def intrinsic(
    text: str, doc: str, *aliases: str, pure: bool = False, lower: Callable[[Call], Expr] | None = None
) -> Callable[..., Value]:
    """`define` an operator as a name of `T`."""
    return register_name(text.partition("(")[0], *aliases)(define(text, doc, pure=pure, lower=lower))


def offer(text: str, op: Op) -> Callable[..., Value]:
    """Make an operator that the compiler itself defines a name of `T`."""
    signature = Signature(text)
    return register_name(signature.name)(caller(signature, op))


def device_table(prefix: str, entries: Mapping[str, str]) -> None:
    """Define, under `prefix`, intrinsics that only a device can run: signatures with their docs."""
    for text, doc in entries.items():
        intrinsic(prefix + text, doc)
