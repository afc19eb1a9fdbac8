"""The entries that callers outside meet: one for Python, and one with TVM-FFI's signature.

Neither checks an argument. Each makes a context, calls a packed function, and raises what that recorded.
"""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx.backend.abi import FAILURE, FIELDS, SUCCESS, Context
from tvmscript_tx.backend.features import baseline_attributes, define_processor_check
from tvmscript_tx.backend.module import ModuleText, global_name
from tvmscript_tx.ir.packed import CPU_DEVICES, ERROR_HOOK, Flag, TypeIndex
from tvmscript_tx.target.record import Target


class PythonLayout(NamedTuple):
    """Where the Python entry finds things in objects, in bytes."""

    header: int  # The size of `PyObject`, which ends with the object's type.
    bytes_data: int
    callee: int  # In the entry's `self`: the packed function, its number of parameters, the threads.
    type_numbers: int  # How many dtypes the table of known arrays holds.


_VALUE = "{i32, i32, i64}"  # type index, flags, bits
_NEW_CONTEXT = f"""
  %context = alloca [{Context.BYTES} x i8], align 16
  %threads.slot = getelementptr i8, ptr %context, i64 {Context.THREADS}
  %kind.slot = getelementptr i8, ptr %context, i64 {Context.ERROR_KIND}
  %hook.slot = getelementptr i8, ptr %context, i64 {Context.ON_LONG_CALL}
  %message = getelementptr i8, ptr %context, i64 {Context.MESSAGE}
  store ptr null, ptr %kind.slot"""


def define_exported_entry(module: ModuleText, name: str, packed: str, threads: int) -> str:
    """Define `__tvm_ffi_NAME`, which calls the packed function whose symbol is `packed`. Gives that name."""
    entry = f"__tvm_ffi_{name}"
    # Weak, so that the library also loads where TVM-FFI is absent.
    report = module.declare("extern_weak void", "@TVMFFIErrorSetRaisedFromCStr", "ptr, ptr")
    hook = module.define(f"@{ERROR_HOOK}", lambda: f"@{ERROR_HOOK} = weak global ptr null")
    too_old = (
        f"`{name}` was exported for {module.target.cpu}, and this processor lacks some of its instructions; "
        "export it again with `--cpu`"
    )
    too_large = f"the result of `{name}` is 2**63 or more, which TVM-FFI's signed integers cannot hold"
    module.add(f"""
define i32 {global_name(entry)}(ptr %self, ptr %args, i32 %count, ptr %result)
    {baseline_attributes(module)} {{
entry:{_NEW_CONTEXT}
  store i64 {threads}, ptr %threads.slot
  store ptr null, ptr %hook.slot
  %own.result = alloca {_VALUE}
  store {_VALUE} zeroinitializer, ptr %own.result
  %suffices = call i1 {define_processor_check(module)}()
  br i1 %suffices, label %call, label %failure
call:
  %status = call i32 {packed}(ptr %context, ptr %args, i32 %count, ptr %own.result) noinline
  %recorded = load ptr, ptr %kind.slot
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %failure, label %returned
returned:
  %flagged = load {_VALUE}, ptr %own.result
  %flags = extractvalue {_VALUE} %flagged, 1
  %bits = extractvalue {_VALUE} %flagged, 2
  %unsigned = icmp eq i32 %flags, {Flag.UNSIGNED}
  %negative = icmp slt i64 %bits, 0
  %overflows = and i1 %unsigned, %negative
  br i1 %overflows, label %failure, label %success
success:
  %wanted = icmp ne ptr %result, null
  br i1 %wanted, label %deliver, label %done
deliver:
  %plain = insertvalue {_VALUE} %flagged, i32 0, 1
  store {_VALUE} %plain, ptr %result
  br label %done
done:
  ret i32 {SUCCESS}
failure:
  %kind = phi ptr [{module.string("RuntimeError")}, %entry], [%recorded, %call],
    [{module.string("OverflowError")}, %returned]
  %text = phi ptr [{module.string(too_old)}, %entry], [%message, %call],
    [{module.string(too_large)}, %returned]
  %hook = load ptr, ptr {hook}
  %hooked = icmp ne ptr %hook, null
  %listener = select i1 %hooked, ptr %hook, ptr {report}
  %heard = icmp ne ptr %listener, null
  br i1 %heard, label %report, label %give.up
report:
  call void %listener(ptr %kind, ptr %text)
  br label %give.up
give.up:
  ret i32 {FAILURE}
}}""")
    return entry


# Names that start with `python.` are the addresses of objects, which the JIT supplies.
_PYTHON_DECLARATIONS = f"""
%value = type {_VALUE}
%tensor = type {{ptr, i32, i32, i32, i32, ptr, ptr, i64}}
%ndarray = type {{ptr, i32, ptr, ptr, ptr, ptr, i32}} ; data, ndim, shape, strides, base, dtype, flags
%argument = type {{%tensor, ptr}} ; and the object that keeps a converted argument alive

@python.int = external global i8
@python.float = external global i8
@python.convert = external global i8
@python.exception = external global i8
@python.arrays = external global i8
@python.none = external global i8
@python.true = external global i8
@python.false = external global i8

declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyLong_FromUnsignedLongLong(i64)
declare ptr @PyFloat_FromDouble(double)
declare ptr @PyBool_FromLong(i64)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @PyErr_SetObject(ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

define internal void @entry.release_gil(ptr %context) {{
  %hook.slot = getelementptr i8, ptr %context, i64 {Context.ON_LONG_CALL}
  store ptr null, ptr %hook.slot
  %state = call ptr @PyEval_SaveThread()
  %state.slot = getelementptr i8, ptr %context, i64 {Context.THREAD_STATE}
  store ptr %state, ptr %state.slot
  ret void
}}

define internal ptr @entry.unpack(ptr %result) alwaysinline {{
entry:
  %packed = load %value, ptr %result
  %index = extractvalue %value %packed, 0
  %flags = extractvalue %value %packed, 1
  %bits = extractvalue %value %packed, 2
  switch i32 %index, label %integer [
    i32 {TypeIndex.NONE}, label %none
    i32 {TypeIndex.BOOL}, label %bool
    i32 {TypeIndex.FLOAT}, label %float
  ]
none:
  call void @Py_IncRef(ptr @python.none)
  ret ptr @python.none
bool:
  %truth = call ptr @PyBool_FromLong(i64 %bits)
  ret ptr %truth
float:
  %double = bitcast i64 %bits to double
  %real = call ptr @PyFloat_FromDouble(double %double)
  ret ptr %real
integer:
  %unsigned = icmp eq i32 %flags, {Flag.UNSIGNED}
  %make = select i1 %unsigned, ptr @PyLong_FromUnsignedLongLong, ptr @PyLong_FromLongLong
  %whole = call ptr %make(i64 %bits)
  ret ptr %whole
}}"""

_COMPACT_AND_ALIGNED = 0x101
_WRITEABLE = 0x400


def _pack_array(layout: PythonLayout) -> str:
    """`python.arrays` holds NumPy's array type, and then the `DLDataType` of each known type number."""
    return f"""
; Packs a plain, compact NumPy array of a known dtype straight from its fields. Refuses any other.
define internal i1 @entry.pack_array(ptr %object, ptr %value, ptr %tensor) alwaysinline {{
entry:
  %array.slot = getelementptr i8, ptr %object, i64 {layout.header}
  %array = load %ndarray, ptr %array.slot
  %data = extractvalue %ndarray %array, 0
  %ndim = extractvalue %ndarray %array, 1
  %shape = extractvalue %ndarray %array, 2
  %descriptor = extractvalue %ndarray %array, 5
  %properties = extractvalue %ndarray %array, 6
  %order.slot = getelementptr i8, ptr %descriptor, i64 {layout.header + 10}
  %order = load i8, ptr %order.slot
  %number.slot = getelementptr i8, ptr %descriptor, i64 {layout.header + 12}
  %number = load i32, ptr %number.slot
  %needed = and i32 %properties, {_COMPACT_AND_ALIGNED}
  %compact = icmp eq i32 %needed, {_COMPACT_AND_ALIGNED}
  %native = icmp ne i8 %order, {ord(">")}
  %listed = icmp ult i32 %number, {layout.type_numbers}
  %simple = and i1 %compact, %native
  %plain = and i1 %simple, %listed
  br i1 %plain, label %look.up, label %refuse
look.up:
  %dtype.slot = getelementptr {{ptr, [0 x i32]}}, ptr @python.arrays, i64 0, i32 1, i32 %number
  %dtype = load i32, ptr %dtype.slot
  %known = icmp ne i32 %dtype, 0
  br i1 %known, label %pack, label %refuse
pack:
  %tensor.0 = insertvalue %tensor zeroinitializer, ptr %data, 0
  %tensor.1 = insertvalue %tensor %tensor.0, i32 {CPU_DEVICES[0]}, 1
  %tensor.2 = insertvalue %tensor %tensor.1, i32 %ndim, 3
  %tensor.3 = insertvalue %tensor %tensor.2, i32 %dtype, 4
  %tensor.4 = insertvalue %tensor %tensor.3, ptr %shape, 5
  store %tensor %tensor.4, ptr %tensor
  %writeable = and i32 %properties, {_WRITEABLE}
  %frozen = icmp eq i32 %writeable, 0
  %flags = select i1 %frozen, i32 {Flag.READ_ONLY}, i32 0
  %address = ptrtoint ptr %tensor to i64
  call void @entry.store(ptr %value, i32 {TypeIndex.TENSOR_POINTER}, i32 %flags, i64 %address)
  ret i1 true
refuse:
  ret i1 false
}}

define internal void @entry.store(ptr %value, i32 %index, i32 %flags, i64 %bits) alwaysinline {{
  store i32 %index, ptr %value
  %flags.slot = getelementptr i8, ptr %value, i64 {FIELDS["flags"].offset}
  store i32 %flags, ptr %flags.slot
  %bits.slot = getelementptr i8, ptr %value, i64 {FIELDS["value"].offset}
  store i64 %bits, ptr %bits.slot
  ret void
}}"""


def _pack(module: ModuleText, layout: PythonLayout) -> str:
    return f"""
; Packs a common argument without running Python code. Refuses any other.
define internal i1 @entry.pack_common(ptr %object, ptr %value, ptr %tensor) alwaysinline {{
entry:
  %overflow = alloca i32
  %type.slot = getelementptr i8, ptr %object, i64 {layout.header - 8}
  %type = load ptr, ptr %type.slot
  %array.type = load ptr, ptr @python.arrays
  %is.array = icmp eq ptr %type, %array.type
  br i1 %is.array, label %array, label %not.array
array:
  %packed = call i1 @entry.pack_array(ptr %object, ptr %value, ptr %tensor)
  ret i1 %packed
not.array:
  %is.int = icmp eq ptr %type, @python.int
  br i1 %is.int, label %int, label %not.int
int:
  %whole = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  call void @entry.store(ptr %value, i32 {TypeIndex.INT}, i32 0, i64 %whole)
  %excess = load i32, ptr %overflow
  %fits = icmp eq i32 %excess, 0
  ret i1 %fits
not.int:
  %is.float = icmp eq ptr %type, @python.float
  br i1 %is.float, label %float, label %other
float:
  %real = call double @PyFloat_AsDouble(ptr %object)
  %bits = bitcast double %real to i64
  call void @entry.store(ptr %value, i32 {TypeIndex.FLOAT}, i32 0, i64 %bits)
  ret i1 true
other:
  %is.true = icmp eq ptr %object, @python.true
  %is.false = icmp eq ptr %object, @python.false
  %truth = zext i1 %is.true to i64
  call void @entry.store(ptr %value, i32 {TypeIndex.BOOL}, i32 0, i64 %truth)
  %is.bool = or i1 %is.true, %is.false
  ret i1 %is.bool
}}

; Has Python pack an argument. Gives the `bytes` that own it, or null with an exception set.
define internal ptr @entry.pack_other(ptr %object, ptr %value) cold noinline {{
entry:
  %owner = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr @python.convert, ptr {module.string("(O)")}, ptr %object)
  %failed = icmp eq ptr %owner, null
  br i1 %failed, label %done, label %copy
copy:
  %data = getelementptr i8, ptr %owner, i64 {layout.bytes_data}
  %packed = load %value, ptr %data
  store %value %packed, ptr %value
  br label %done
done:
  ret ptr %owner
}}

define internal void @entry.raise(ptr %kind, ptr %message) cold noinline {{
entry:
  %error = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr @python.exception, ptr {module.string("yy")}, ptr %kind, ptr %message)
  %failed = icmp eq ptr %error, null
  br i1 %failed, label %done, label %raise
raise:
  %type.slot = getelementptr i8, ptr %error, i64 {layout.header - 8}
  %type = load ptr, ptr %type.slot
  call void @PyErr_SetObject(ptr %type, ptr %error)
  call void @Py_DecRef(ptr %error)
  br label %done
done:
  ret void
}}"""


def _call(symbol: str, layout: PythonLayout) -> str:
    return f"""
define ptr {symbol}(ptr %self, ptr %objects, i64 %given) {{
entry:{_NEW_CONTEXT}
  %result = alloca %value
  %callee.slot = getelementptr i8, ptr %self, i64 {layout.bytes_data + layout.callee}
  %callee = load {{ptr, i64, i64}}, ptr %callee.slot
  %function = extractvalue {{ptr, i64, i64}} %callee, 0
  %arity = extractvalue {{ptr, i64, i64}} %callee, 1
  %threads = extractvalue {{ptr, i64, i64}} %callee, 2
  store i64 %threads, ptr %threads.slot
  store ptr @entry.release_gil, ptr %hook.slot
  store %value zeroinitializer, ptr %result
  ; The function refuses a wrong number of arguments before it reads any.
  %right = icmp eq i64 %given, %arity
  %count = select i1 %right, i64 %arity, i64 0
  %values = alloca %value, i64 %arity
  %arguments = alloca %argument, i64 %arity
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %pack], [%following, %keep]
  %owned = phi i64 [0, %entry], [%owned, %pack], [%more.owned, %keep]
  %remaining = icmp ult i64 %index, %count
  br i1 %remaining, label %pack, label %call
pack:
  %following = add i64 %index, 1
  %object.slot = getelementptr ptr, ptr %objects, i64 %index
  %object = load ptr, ptr %object.slot
  %value = getelementptr %value, ptr %values, i64 %index
  %tensor = getelementptr %argument, ptr %arguments, i64 %index, i32 0
  %common = call i1 @entry.pack_common(ptr %object, ptr %value, ptr %tensor)
  br i1 %common, label %next, label %convert
convert:
  %owner = call ptr @entry.pack_other(ptr %object, ptr %value)
  %unconverted = icmp eq ptr %owner, null
  br i1 %unconverted, label %clean, label %keep
keep:
  %owner.slot = getelementptr %argument, ptr %arguments, i64 %owned, i32 1
  store ptr %owner, ptr %owner.slot
  %more.owned = add i64 %owned, 1
  br label %next
call:
  %given.32 = trunc i64 %given to i32
  %status = call i32 %function(ptr %context, ptr %values, i32 %given.32, ptr %result)
  %hook = load ptr, ptr %hook.slot
  %released = icmp eq ptr %hook, null
  br i1 %released, label %reacquire, label %judge
reacquire:
  %state.slot = getelementptr i8, ptr %context, i64 {Context.THREAD_STATE}
  %state = load ptr, ptr %state.slot
  call void @PyEval_RestoreThread(ptr %state)
  br label %judge
judge:
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %failure, label %success
success:
  %unpacked = call ptr @entry.unpack(ptr %result)
  br label %clean
failure:
  %kind = load ptr, ptr %kind.slot
  call void @entry.raise(ptr %kind, ptr %message)
  br label %clean
clean:
  %outcome = phi ptr [null, %convert], [%unpacked, %success], [null, %failure], [%outcome, %drop]
  %left = phi i64 [%owned, %convert], [%owned, %success], [%owned, %failure], [%fewer, %drop]
  %tidy = icmp eq i64 %left, 0
  br i1 %tidy, label %done, label %drop
drop:
  %fewer = sub i64 %left, 1
  %dropped.slot = getelementptr %argument, ptr %arguments, i64 %fewer, i32 1
  %dropped = load ptr, ptr %dropped.slot
  call void @Py_DecRef(ptr %dropped)
  br label %clean
done:
  ret ptr %outcome
}}"""


def python_entry(target: Target, name: str, layout: PythonLayout) -> ModuleText:
    """A module with the `METH_FASTCALL` function `name`, which serves every compiled function."""
    module = ModuleText(target)
    for text in _PYTHON_DECLARATIONS, _pack_array(layout), _pack(module, layout):
        module.add(text)
    module.add(_call(global_name(name), layout))
    return module
