"""Scripts as TVM's `default` pipeline leaves them: explicit memory, and sizes in a heap."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.relax.transform.raise_vm_code import RaiseVMCode

SCRIPT = """
n = TypeVar("n")

@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def shape_func(H: T.Buffer((T.int64(3),), "int64")):
        T.func_attr({"tirx.is_host_func": True})
        H[T.int64(2)] = T.int64(4) * (H[T.int64(0)] * T.int64(2))
        H[T.int64(1)] = H[T.int64(0)] * T.int64(2)

    @T.prim_func(s_tir=True)
    def add_rows(x: T.Buffer(("n * T.int64(2)",), "float32"), n: T.int64, y: T.Buffer((n * 2,), "float32")):
        for i in range(n * T.int64(2)):
            with T.sblock("add"):
                vi = T.axis.spatial(n * T.int64(2), i)
                y[vi] = x[vi] + T.Cast("float32", n)

    @R.function
    def main(x: R.Tensor((n, 2), dtype="float32")) -> R.Tensor(("n * 2",), dtype="float32"):
        R.func_attr({"relax.force_pure": True})
        cls = Module
        heap = R.call_builtin_with_ctx("vm.builtin.alloc_shape_heap", (3,), ty_args=(R.Tensor(dtype="int64", ndim=1),))
        R.call_packed("vm.builtin.check_tensor_info", x, 2, R.dtype("float32"), R.str("x: "), ty_args=(R.Tuple,))
        R.call_packed("vm.builtin.match_shape", x, heap, 2, 1, 0, 0, 2, R.str("x: "), ty_args=(R.Tuple,))
        cls.shape_func(heap)
        size = R.call_packed("vm.builtin.make_shape", heap, 1, 1, 2, ty_args=(R.Shape(ndim=1),))
        shape = R.call_packed("vm.builtin.make_shape", heap, 1, 1, 1, ty_args=(R.Shape(ndim=1),))
        rows: T.int64 = R.call_packed("vm.builtin.make_prim_value", heap, 1, 0, ty_args=(T.int64,))
        flat = R.call_packed("vm.builtin.reshape", x, shape, ty_args=(R.Tensor((n * 2,), dtype="float32"),))
        storage: R.Any = R.vm.alloc_storage(size, 0, R.dtype("uint8"), R.str("global"))
        a = R.vm.alloc_tensor(storage, 0, shape, R.dtype("float32"), 0)
        cls.add_rows(flat, rows, a)
        storage1: R.Any = R.vm.alloc_storage(size, 0, R.dtype("uint8"), R.str("global"))
        b = R.vm.alloc_tensor(storage1, 0, shape, R.dtype("float32"), 0)
        R.vm.kill_object(storage1)
        cls.add_rows(a, rows, b)
        R.vm.kill_object(a)
        c = R.vm.alloc_tensor(storage, 0, shape, R.dtype("float32"), 0)
        R.vm.kill_object(storage)
        cls.add_rows(b, rows, c)
        R.call_packed("vm.builtin.match_shape", c, heap, 1, 3, 1, R.str("result: "), ty_args=(R.Tuple,))
        return c
"""  # noqa: E501
SCRIPT = "from typing import TypeVar\n" + SCRIPT


def is_raised(module):
    return "R.vm." not in RaiseVMCode()(module).script()


@pytest.mark.parametrize("is_marked", [True, False])
def test_sizes_come_from_the_heap_on_each_call(is_marked):
    unmarked = SCRIPT.replace('R.func_attr({"relax.force_pure": True})', "").replace(
        "@R.function", "@R.function(pure=False)"
    )
    module = tx.parse(SCRIPT if is_marked else unmarked)
    assert is_raised(module) == is_marked
    main = tx.compile(module)["main"]
    for rows in (3, 1, 0, 5):
        x = np.arange(rows * 2, dtype="float32").reshape(rows, 2)
        np.testing.assert_array_equal(main(x), x.ravel() + 3 * rows, strict=True)


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("return c", "return a", 3),  # Its storage now holds `c`.
        ("cls.add_rows(b, rows, c)", "", 1),  # `c` is what `a` left.
        ("cls.add_rows(b, rows, c)", "cls.add_rows(b, rows, c); cls.add_rows(flat, rows, c)", 1),
    ],
)
def test_code_that_relies_on_its_memory_runs_as_written(old, new, added):
    module = tx.parse(SCRIPT.replace(old, new))
    assert not is_raised(module)
    x = np.ones((2, 2), "float32")
    np.testing.assert_array_equal(tx.compile(module)["main"](x), x.ravel() + added * 2)


def test_a_check_that_the_types_do_not_prove_is_kept():
    main = tx.compile(tx.parse(SCRIPT.replace("c, heap, 1, 3, 1,", "c, heap, 1, 0, 4,")))["main"]
    main(np.ones((2, 2), "float32"))
    with pytest.raises(ValueError, match=r"result: shape\[0\] is 6, where 4"):
        main(np.ones((3, 2), "float32"))


def call_builtin(name, arguments):
    return tx.compile(
        tx.parse(
            f"""
        @R.function(pure=False)
        def f(x):
            heap = R.call_builtin_with_ctx("vm.builtin.alloc_shape_heap", (1,), ty_args=(R.Any,))
            R.call_packed("vm.builtin.{name}", x, {arguments}, R.str("at x: "), ty_args=(R.Tuple,))
            return x
        """.replace("f(x)", "f(x: R.Any)").replace(", ,", ",")
        )
    )["f"]


@pytest.mark.parametrize(
    ("name", "arguments", "right", "wrong", "message"),
    [
        ("check_tensor_info", '1, R.dtype("int8")', np.int8([1]), np.int16([1]), "tensor of int8"),
        ("check_tensor_info", "1", np.int8([1]), np.int8([[1]]), "1 dimensions, but got 2"),
        ("check_shape_info", "2", (1, 2), (1,), "2 dimensions"),
        ("check_tuple_info", "1", (1,), (1, 2), "a tuple of 1"),
        ("check_prim_value_info", 'R.dtype("int64")', 1, 1.5, "expected int64"),
        ("check_func_info", "", print, 1, "a function"),
        ("match_prim_value", "heap, 0, 7", 7, 8, "is 8, where 7"),
        ("match_shape", "heap, 3, 1, 0, 2, 0, 3, 0", (4, 5, 4), (4, 4, 5), r"shape\[2\] is 5, where 4"),
    ],
)
def test_a_check_passes_or_names_its_place(name, arguments, right, wrong, message):
    f = call_builtin(name, arguments)
    f(right)
    with pytest.raises((TypeError, ValueError), match=f"at x: .*{message}"):
        f(wrong)
