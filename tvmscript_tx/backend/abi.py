"""The conventions that generated functions, the entries and the support library share.

Every function is `i32 f(ptr %context, ...)` and returns 0, or -1 once an error is recorded in the
context. A caller that sees -1 frees what it allocated and returns -1 in turn. A result goes through a
last `ptr` parameter. One context serves a whole call, on every thread.

A *packed* function is `i32 f(ptr %context, ptr %args, i32 %count, ptr %result)`, with TVM-FFI's layout
of arguments. The argument binder makes one for each public function; the Python entry and the exported
entry both call it.

A function here that takes a module adds what it needs to it, and returns one instruction without its `%x =`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx.backend.module import ModuleText

SUCCESS, FAILURE = 0, -1
HEAP_ALIGNMENT = 64
MESSAGE_BYTES = 16384
_LONGEST_REPEATED_TEXT = 48  # A longer part is stored once, however many messages have it.


class Context:
    """Byte offsets in the context. Only `THREADS`, `ERROR_KIND` and `ON_LONG_CALL` start with a value."""

    THREADS = 0  # i64: the most threads that a parallel loop may use, or 0 for the default. pool.ll reads it.
    ERROR_KIND = 8  # ptr: the name of an exception class, or null.
    ON_LONG_CALL = 16  # ptr: `void (ptr context)`, or null.
    THREAD_STATE = 24  # ptr: belongs to the entry.
    MESSAGE = 32
    BYTES = MESSAGE + MESSAGE_BYTES


class Field(NamedTuple):
    """Where a field of element `index` is: at `index * stride + offset` bytes."""

    stride: int
    offset: int


FIELDS = {
    # An argument or a result (TVMFFIAny). `flags` is TVM-FFI's zero padding, used by the Python entry.
    "type_index": Field(16, 0),
    "flags": Field(16, 4),
    "value": Field(16, 8),
    # A tensor (DLTensor). `dtype` is a uint32: code, then bits, then lanes, from the low end.
    "data": Field(48, 0),
    "device_type": Field(48, 8),
    "ndim": Field(48, 16),
    "dtype": Field(48, 20),
    "shape": Field(48, 24),
    "strides": Field(48, 32),
    "byte_offset": Field(48, 40),
    # An int64 of a shape or of strides.
    "element": Field(8, 0),
}

PARALLEL_FOR = "tvmscript_tx_parallel_for"
ALLOCATE = "tvmscript_tx_allocate"
RELEASE = "tvmscript_tx_release"
STACK_LIMIT = "tvmscript_tx_stack_limit"


class Number(NamedTuple):
    """A run-time part of a message: an `i64` operand."""

    operand: str
    signed: bool = True


class Text(NamedTuple):
    """A run-time part of a message: a `ptr` operand, to a C string."""

    operand: str


MessagePart = str | Number | Text


def symbol_of(name: str) -> str:
    """The symbol of a function of the module, without its `@`. It can clash with no library's."""
    return f"tx.function.{name}"


def field_address(pointer: str, index: str, field: str) -> str:
    """The address of `field` in element `index`, an `i32`, of the array of structures at `pointer`."""
    stride, offset = FIELDS[field]
    return f"getelementptr [{stride} x i8], ptr {pointer}, i32 {index}, i32 {offset}"


def raise_error(module: ModuleText, context: str, kind: str, parts: Sequence[MessagePart]) -> str:
    """Record an exception of the class named `kind`, unless one is recorded. The caller then fails."""
    template, arguments = "", []
    for part in parts:
        if isinstance(part, Number):
            template += "%lld" if part.signed else "%llu"
            arguments.append(("i64", part.operand))
        elif isinstance(part, Text) or len(part) > _LONGEST_REPEATED_TEXT:
            template += "%s"
            arguments.append(("ptr", part.operand if isinstance(part, Text) else module.string(part)))
        else:
            template += part.replace("%", "%%")
    arguments[:0] = ("ptr", context), ("ptr", module.string(kind)), ("ptr", module.string(template))
    recorder = _recorder(module, [type_ for type_, _ in arguments[3:]])
    return f"call void {recorder}({', '.join(map(' '.join, arguments))})"


def _recorder(module: ModuleText, types: list[str]) -> str:
    symbol = "@tx.raise." + "".join(type_[0] for type_ in types)
    values = "".join(f", {type_} %value{index}" for index, type_ in enumerate(types))
    module.declare("i32", "@snprintf", "ptr, i64, ptr, ...")
    text = f"""
define internal void {symbol}(ptr %context, ptr %kind, ptr %template{values}) cold noinline nounwind {{
  %slot = getelementptr i8, ptr %context, i64 {Context.ERROR_KIND}
  %claim = cmpxchg ptr %slot, ptr null, ptr %kind monotonic monotonic
  %first = extractvalue {{ptr, i1}} %claim, 1
  br i1 %first, label %record, label %done
record:
  %message = getelementptr i8, ptr %context, i64 {Context.MESSAGE}
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 {MESSAGE_BYTES}, ptr %template{values})
  br label %done
done:
  ret void
}}"""
    return module.define(symbol, lambda: text)


def allocate(module: ModuleText, size: str) -> str:
    """A `ptr` to `size` (an `i64`) bytes of heap, or null if there are none or `size` is negative."""
    module.declare(f"noalias align {HEAP_ALIGNMENT} ptr", f"@{ALLOCATE}", "i64", "nounwind")
    return f"call ptr @{ALLOCATE}(i64 {size})"


def release(module: ModuleText, pointer: str) -> str:
    """Give back what `allocate` returned. Null is ignored."""
    module.declare("void", f"@{RELEASE}", "ptr", "nounwind")
    return f"call void @{RELEASE}(ptr {pointer})"


def parallel_for(module: ModuleText, context: str, task: str, closure: str, count: str) -> str:
    """Run `i32 task(ptr context, ptr closure, i64 begin, i64 end)` over [0, count). Gives a status.

    The ranges are never empty, and their bounds differ from run to run. After a task fails, ranges that
    have not begun are skipped. While the pool is busy, as in a nested loop, the caller runs it all.
    """
    module.declare("i32", f"@{PARALLEL_FOR}", "ptr, ptr, ptr, i64", "nounwind")
    return f"call i32 @{PARALLEL_FOR}(ptr {context}, ptr {task}, ptr {closure}, i64 {count})"


def stack_limit(module: ModuleText) -> str:
    """The lowest address, an `i64`, that the running thread's stack may reach."""
    module.declare("i64", f"@{STACK_LIMIT}", "", "nounwind willreturn memory(none)")
    return f"call i64 @{STACK_LIMIT}()"


def long_call(module: ModuleText, context: str) -> str:
    """Tell the entry that much work follows, so that it can let other Python threads run."""
    text = f"""
define internal void @tx.long_call(ptr %context) nounwind {{
  %slot = getelementptr i8, ptr %context, i64 {Context.ON_LONG_CALL}
  %hook = load ptr, ptr %slot
  %absent = icmp eq ptr %hook, null
  br i1 %absent, label %done, label %tell
tell:
  call void %hook(ptr %context)
  br label %done
done:
  ret void
}}"""
    return f"call void {module.define('@tx.long_call', lambda: text)}(ptr {context})"
