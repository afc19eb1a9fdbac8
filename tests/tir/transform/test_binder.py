"""The checks that a call's arguments meet."""

import numpy as np
import pytest

import tvmscript_tx as tx


def compiled(script):
    return tx.compile(tx.parse(script))["main"]


def floats(*shape):
    return np.arange(int(np.prod(shape)), dtype="float32").reshape(shape)


def refusal(function, *args, kind=ValueError):
    """The head and the tail of the message."""
    with pytest.raises(kind) as raised:
        function(*args)
    assert raised.type is kind
    head, _, rest = str(raised.value).partition(" when calling:")
    return head, rest.partition("\n  expected ")[2]


def sized(*shapes, dtype="int32"):
    """A function of int8 buffers with these shapes, which returns `n`."""
    params = ", ".join(f"{name.lower()}: T.handle" for name in "ABC"[: len(shapes)])
    matches = "".join(
        f'    {name} = T.match_buffer({name.lower()}, ({shape},), "int8")\n'
        for name, shape in zip("ABC", shapes, strict=False)
    )
    return compiled(
        f"@T.prim_func\ndef main({params}) -> T.{dtype}:\n    n = T.{dtype}()\n{matches}    return n\n"
    )


def int8s(*shape):
    return np.zeros(shape, "int8")


@pytest.fixture(scope="module")
def scale():
    return compiled("""
@T.prim_func
def scale(a: T.handle, b: T.handle, k: T.int32):
    T.func_attr({"tirx.noalias": True})
    n = T.int32()
    A = T.match_buffer(a, (n, 3), "float32")
    B = T.match_buffer(b, (n, 3), "float32")
    for i, j in T.grid(n, 3):
        B[i, j] = A[i, j] * k
""")


def test_a_message_shows_the_signature_and_what_was_expected(scale):
    with pytest.raises(ValueError) as raised:
        scale(floats(2, 3), floats(4, 3), 1)
    assert str(raised.value) == (
        "Mismatched B.shape[0] on argument #1 when calling:\n"
        "  `scale(A: Tensor([n, 3], float32), B: Tensor([n, 3], float32), k: int32)`,\n"
        "  expected to match A.shape[0]"
    )


def test_count_kind_rank_and_dtype_are_checked_in_that_order(scale):
    wrong = np.zeros(2, "int8")
    assert refusal(scale, wrong, kind=TypeError) == ("Expected 3 arguments", "")
    assert refusal(scale, *range(100_000), kind=TypeError) == ("Expected 3 arguments", "")
    assert refusal(scale, wrong, [1.0], 1, kind=TypeError) == ("Mismatched type on argument #1", "Tensor")
    assert refusal(scale, wrong, wrong, 1.0, kind=TypeError) == ("Mismatched type on argument #2", "int")
    assert refusal(scale, wrong, wrong, 1) == ("Mismatched A.ndim on argument #0", "2")
    assert refusal(scale, int8s(2, 3), wrong, 1, kind=TypeError) == (
        "Mismatched A.dtype on argument #0",
        "float32",
    )


def test_a_wrong_constant_size_is_not_blamed_on_the_strides(scale):
    assert refusal(scale, floats(2, 4), floats(2, 3), 1) == ("Invalid A.shape[1] on argument #0", "3")


@pytest.mark.parametrize(
    "view", [floats(3, 2).T, floats(2, 6)[:, ::2], floats(4, 3)[::2], floats(2, 3)[::-1]]
)
def test_a_compact_buffer_refuses_a_strided_array(scale, view):
    assert refusal(scale, view, floats(2, 3), 1) == (
        "Mismatched A.strides on argument #0",
        "to be compact array",
    )


def test_the_stride_of_an_axis_of_one_or_of_an_empty_array_does_not_matter(scale):
    out = floats(1, 3)
    scale(floats(4, 6)[1:2, :3], out, 2)
    assert out.tolist() == [[12, 14, 16]]
    assert scale(floats(4, 6)[:0, ::2], floats(0, 3), 2) is None


def test_only_the_alignment_of_an_element_is_needed(scale):
    memory, out = np.zeros(64, "uint8"), floats(1, 3)
    shifted = memory[4:16].view("float32").reshape(1, 3)
    shifted[:] = 1, 2, 3
    scale(shifted, out, 2)
    assert out.tolist() == [[2, 4, 6]]
    torn = memory[1:13].view("float32").reshape(1, 3)
    assert refusal(scale, torn, out, 2) == (
        "Misaligned Tensor data on argument #0",
        "data alignment=4 bytes for A",
    )


def test_a_foreign_byte_order_is_refused(scale):
    scale(floats(2, 3), floats(2, 3), 1)
    swapped = floats(2, 3).astype(np.dtype("float32").newbyteorder())
    head, tail = refusal(scale, swapped, floats(2, 3), 1, kind=TypeError)
    assert (head, tail) == ("Mismatched A.dtype on argument #0", "float32 in native byte order")


def frozen(array):
    array.flags.writeable = False
    return array


def test_a_read_only_array_may_be_read_but_not_written(scale):
    out = floats(2, 3)
    scale(frozen(floats(2, 3)), out, 2)
    assert out[1, 2] == 10
    assert refusal(scale, out, frozen(floats(2, 3)), 2)[0] == "B is read-only on argument #1"


@pytest.mark.parametrize(
    "write",
    [
        'V = T.decl_buffer((2, 2), "float32", data=B.data)\n        V[0, 0] = A[0]',
        "Module.copy(A, B)",
        'T.call_extern("handle", "memset", T.address_of(B[1]), 0, T.int64(4))',
        'with T.sblock():\n            V = T.match_buffer(B[0:2], (2,), "float32")\n            V[0] = A[0]',
    ],
)
def test_a_write_through_a_view_or_a_callee_is_a_write(write):
    main = compiled(f"""
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def copy(X: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32")):
        Y[0] = X[0]

    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        {write}
""")
    main(frozen(floats(4)), floats(4))
    assert refusal(main, floats(4), frozen(floats(4)))[0] == "B is read-only on argument #1"


def test_noalias_refuses_an_overlap_of_one_element_and_accepts_neighbours(scale):
    memory = floats(12)
    low, high = memory[:6].reshape(2, 3), memory[6:].reshape(2, 3)
    scale(low, high, 2)
    scale(high, low, 2)
    assert memory[5] == 20
    for other in low, memory[5:11].reshape(2, 3):
        assert refusal(scale, low, other, 1)[0] == "B overlaps A on argument #1"
        assert refusal(scale, other, low, 1)[0] == "B overlaps A on argument #1"


def test_arrays_may_overlap_where_neither_is_written_or_nothing_is_promised():
    script = """
@T.prim_func
def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32"), C: T.Buffer((4,), "float32")):
    T.func_attr({"tirx.noalias": PROMISE})
    for i in range(4):
        C[i] = A[i] + B[i]
"""
    a, out = floats(4), floats(4)
    compiled(script.replace("PROMISE", "True"))(a, a, out)
    compiled(script.replace("PROMISE", "False"))(out, out, out)
    assert out.tolist() == [0, 4, 8, 12]


@pytest.fixture(scope="module")
def strided_copy():
    return compiled("""
@T.prim_func
def main(a: T.handle, b: T.handle):
    T.func_attr({"tirx.noalias": True})
    m, n, s, t, u = T.int64(), T.int64(), T.int64(), T.int64(), T.int64()
    A = T.match_buffer(a, (m, n), "float32", strides=(s, t))
    B = T.match_buffer(b, (m, n), "float32", strides=(u, 1))
    for i, j in T.grid(m, n):
        B[i, j] = A[i, j]
""")


@pytest.mark.parametrize(
    "view",
    [
        floats(2, 3),
        floats(3, 2).T,
        floats(4, 9)[::2, 1::3],
        floats(2, 3)[::-1, ::-1],
        np.broadcast_to(floats(3), (2, 3)),
    ],
)
def test_declared_strides_take_any_view(strided_copy, view):
    out = np.zeros((2, 5), "float32")
    strided_copy(view, out[:, 1:4])
    np.testing.assert_array_equal(out, np.pad(view, ((0, 0), (1, 1))))


def test_a_constant_stride_is_checked(strided_copy):
    assert refusal(strided_copy, floats(2, 3), floats(3, 2).T) == ("Invalid B.strides[1] on argument #1", "1")


def test_a_stride_must_be_whole_elements(strided_copy):
    field = np.zeros((2, 3), [("x", "float32"), ("tag", "int16")])["x"]
    assert refusal(strided_copy, field, floats(2, 3))[1] == "to be multiples of 4 bytes"


def test_columns_of_one_matrix_overlap_only_if_they_share_one(strided_copy):
    matrix = floats(3, 6)
    strided_copy(matrix[:, :3], matrix[:, 3:])
    strided_copy(matrix[:, 3:], matrix[:, :3])
    assert matrix[2].tolist() == [12, 13, 14] * 2
    assert refusal(strided_copy, matrix[:, :3], matrix[:, 2:5])[0] == "B overlaps A on argument #1"
    assert refusal(strided_copy, matrix[::-1, :3], matrix[:, :3])[0] == "B overlaps A on argument #1"


@pytest.mark.parametrize(
    ("shape", "size"),
    [("4 * n + 3", 23), ("3 + n * 4", 23), ("2 * n - 1", 9), ("(n + 1) * 2", 12), ("9 - n", 4)],
)
def test_a_size_is_solved_from_a_linear_dimension(shape, size):
    assert sized(shape)(int8s(size)) == 5


def test_a_solved_size_must_be_whole_and_not_negative():
    main = sized("4 * n + 8", "n + 1")
    assert refusal(main, int8s(9), int8s(1))[1] == "(A.shape[0] - 8) to be divisible by 4"
    assert refusal(main, int8s(4), int8s(0))[1] == "n = ((A.shape[0] - 8) // 4) to be non-negative"
    assert refusal(main, int8s(8), int8s(2)) == (
        "Invalid B.shape[0] on argument #1",
        "((A.shape[0] - 8) // 4) + 1",
    )


def test_a_size_cannot_pass_by_overflowing():
    assert refusal(sized("n, 0"), int8s(2**32 + 1, 0))[1].startswith("to fit in int32")
    assert sized("n, 0", dtype="int64")(int8s(2**32 + 1, 0)) == 2**32 + 1
    assert refusal(sized("n", "n * n"), int8s(2**16), int8s(0))[1] == "A.shape[0] * A.shape[0]"
    square = sized("n, 0", "n * n", dtype="int64")
    assert refusal(square, int8s(2**32, 0), int8s(0))[1] == "A.shape[0] * A.shape[0]"


def test_a_size_that_nothing_binds_is_an_error_at_its_line():
    with pytest.raises(tx.ScriptError) as raised:
        sized("n * n")
    [error] = raised.value.diagnostics
    assert (error.code, error.span.line) == ("unbound-variable", 4)


def identity(dtype):
    return compiled(f"@T.prim_func\ndef main(x: T.{dtype}) -> T.{dtype}:\n    return x\n")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_an_integer_must_fit_its_parameter(dtype):
    main, limits = identity(dtype), np.iinfo(dtype)
    assert [main(limits.min), main(limits.max), main(True)] == [limits.min, limits.max, 1]
    for beyond in limits.min - 1, limits.max + 1, 10**400:
        assert refusal(main, beyond)[1] == f"to fit in {dtype}, from {limits.min} to {limits.max}"


def test_a_float_takes_any_number_and_a_bool_any_integer():
    real, truth = identity("float64"), identity("bool")
    assert [real(x) for x in (0.1, -3, True, 2**63, -(2**70))] == [0.1, -3, 1, 2.0**63, -(2.0**70)]
    assert identity("float16")(0.1) == float(np.float16(0.1))
    assert [truth(256), truth(False)] == [True, False] and truth(1) is True
    assert refusal(truth, 1.0, kind=TypeError)[1] == "boolean"


def test_the_lanes_of_a_vector_buffer_are_the_last_axis_of_its_array():
    main = compiled('@T.prim_func\ndef main(A: T.Buffer((2,), "float32x4")):\n    A[0] = A[0] + A[1]\n')
    a = floats(2, 4)
    main(a)
    assert a[0].tolist() == [4, 6, 8, 10]
    assert refusal(main, floats(2, 3)) == ("Invalid A.shape[1] on argument #0", "4")


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_shared_stride_is_taken_from_an_array_in_which_it_matters(rows):
    run = compiled("""
@T.prim_func
def main(a: T.handle, b: T.handle) -> T.int32:
    n, pitch = T.int32(), T.int32()
    A = T.match_buffer(a, (n, 4), "float32", strides=(pitch, 1))
    B = T.match_buffer(b, (2, 4), "float32", strides=(pitch, 1))
    return pitch
""")
    wide = np.zeros((2, 8), "float32")
    assert run(wide[:rows, :4], wide[:, 4:]) == 8
    with pytest.raises(ValueError, match=r"Mismatched B.strides\[0\]"):
        run(wide[:, :4], np.zeros((2, 4), "float32"))


def test_tensors_that_share_their_checks_are_still_named_in_a_message():
    params = ", ".join(f'{name}: T.Buffer((2, 2), "float32")' for name in "ABCDE")
    function = compiled(f"@T.prim_func\ndef main({params}):\n    E[0, 0] = A[0, 0]\n")
    good = [floats(2, 2) for _ in range(3)]
    assert refusal(function, *good, floats(4), floats(2, 2)) == ("Mismatched D.ndim on argument #3", "2")
    head, _ = refusal(function, *good, floats(2, 2), floats(2, 2).T)
    assert head == "Mismatched E.strides on argument #4"
