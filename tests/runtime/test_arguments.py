"""The Python values that a compiled function takes."""

import ctypes
import enum
import sys

import ml_dtypes
import numpy as np
import pytest
import tvm_ffi

import tvmscript_tx as tx


def adder(dtype, scalar="float32"):
    return tx.compile(
        tx.parse(f"""
@T.prim_func
def main(a: T.handle, x: T.{scalar}):
    n = T.int64()
    A = T.match_buffer(a, (n,), "{dtype}")
    for i in range(n):
        A[i] = A[i] + T.Cast("{dtype}", x)
""")
    )["main"]


@pytest.fixture(scope="module")
def add():
    return adder("float32")


class Producer:
    """Offers an array through DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize("wrap", [Producer, OldProducer, tvm_ffi.from_dlpack, lambda a: a.view(Subclass)])
def test_a_wrapped_array_is_written_in_place_and_let_go(add, wrap):
    array = np.zeros(3, "float32")
    references = sys.getrefcount(array)
    add(wrap(array), 2)
    with pytest.raises(TypeError):
        add(wrap(array), "2")
    assert array.tolist() == [2, 2, 2]
    assert sys.getrefcount(array) == references


def test_a_producer_is_held_to_the_same_rules(add):
    array = np.zeros(4, "float32")
    with pytest.raises(ValueError, match="compact"):
        add(Producer(array[::2]), 1)
    array.flags.writeable = False
    with pytest.raises(ValueError, match="A is read-only"):
        add(Producer(array), 1)


def test_a_tensor_on_another_device_or_without_data_is_refused(add):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    class Altered(Producer):
        def __dlpack__(self):
            capsule = np.zeros(3, "float32").__dlpack__()
            offset, value = self.array
            ctypes.c_int64.from_address(pointer(capsule, b"dltensor") + offset).value = value
            return capsule

    with pytest.raises(ValueError, match=r"Mismatched A\.device_type"):
        add(Altered((8, 2)), 1)
    with pytest.raises(ValueError, match="A data pointer is NULL"):
        add(Altered((0, 0)), 1)


def test_the_error_of_a_producer_reaches_the_caller(add):
    with pytest.raises(BufferError):
        add(Producer(np.zeros(3, object)), 1)


@pytest.mark.parametrize(
    "scalar",
    [
        np.float16(1),
        np.float64(1),
        np.int8(1),
        np.uint64(1),
        np.True_,
        ml_dtypes.bfloat16(1),
        enum.IntEnum("E", "a").a,
    ],
)
def test_scalars_of_other_types_are_numbers(add, scalar):
    array = np.zeros(1, "float32")
    add(array, scalar)
    assert array[0] == 1


@pytest.mark.parametrize(
    "value", [None, "1", 1j, np.complex64(1), np.str_("1"), np.timedelta64(1), np.ones(()), (1,)]
)
def test_other_values_are_not_numbers(add, value):
    with pytest.raises(TypeError, match="argument #1"):
        add(np.zeros(1, "float32"), value)


@pytest.mark.parametrize("dtype", ["int32", "float64", "complex64", "U1", "V4", "O", "m8[s]", ml_dtypes.int4])
def test_no_other_dtype_passes_for_float32(add, dtype):
    for _ in range(2):  # The entry reads a dtype by itself once it has met it.
        with pytest.raises(TypeError, match=r"Mismatched A\.dtype"):
            add(np.zeros(2, dtype), 1)


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.longlong, np.int64, np.uint8]
)
def test_arrays_of_each_kind_of_dtype(dtype):
    array = np.ones(2, dtype)
    add = adder(array.dtype.name)
    add(array, 1)
    add(array, 2)
    assert array.astype("int32").tolist() == [4, 4]


def test_a_pointer_parameter_takes_only_an_explicit_pointer():
    script = """
@T.prim_func
def main(p: T.handle("int32")) -> T.int32:
    P = T.decl_buffer((1,), "int32", data=p)
    return P[0]
"""
    main, array = tx.compile(tx.parse(script))["main"], np.array([7], "int32")
    assert main(ctypes.c_void_p(array.ctypes.data)) == 7
    with pytest.raises(TypeError, match="expected pointer"):
        main(array)
