"""Functions that need decisions, or Python, as they run."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.relax import packed
from tvmscript_tx.runtime.relax import evaluator

X = np.float32([3, 1, 3, 2])
COUNTDOWN = """
    @R.function
    def main(n: R.Prim("int64"), x: R.Tensor((4,), "float32")) -> R.Tensor((4,), "float32"):
        if n == 0:
            y = x
        else:
            y = Module.main(n - 1, x) + x
        return y
"""


@pytest.fixture(autouse=True)
def empty_registry():
    yield
    packed.REGISTERED.clear()


def test_recursion_goes_deeper_than_python_does(main):
    assert main(COUNTDOWN)(2000, X).tolist() == (X * 2001).tolist()


def test_endless_recursion_raises(main, monkeypatch):
    monkeypatch.setattr(evaluator, "_DEEPEST_RECURSION", 50)
    with pytest.raises(RecursionError, match="calls of `main` nest more than 50 deep"):
        main(COUNTDOWN)(-1, X)


def test_function_with_a_branch_cannot_be_one_native_function(module):
    with pytest.raises(tx.ScriptError, match="because it has an `if`") as refusal:
        stage_text(module(COUNTDOWN), "lowered")
    assert refusal.value.diagnostics[0].span.line == 5


def test_error_in_a_constant_waits_for_its_branch(main):
    function = main("""
        @R.function
        def main(divide: R.Prim("bool")):
            if divide:
                y = R.const(1) / R.const(0)
            else:
                y = R.const(5)
            return y
    """)
    assert function(False) == 5
    with pytest.raises(ZeroDivisionError):
        function(True)


def test_open_types_are_compiled_for_the_arguments_that_come(main):
    function = main("""
        @R.function
        def main(x: R.Tensor, y: R.Tensor):
            return R.squeeze(x + y)
    """)
    assert function(X[None], X).tolist() == [6, 2, 6, 4]
    assert function(np.int8([[1], [2]]), np.int8([1, 2])).tolist() == [[2, 3], [3, 4]]
    with pytest.raises(TypeError, match=r":5:\d+: `R.add`: .* float32 and int8"):
        function(X, np.int8([1]))


def test_sizes_can_come_from_data(main):
    function = main("""
        @R.function
        def main(x: R.Tensor((4,), "float32"), shape: R.Tensor((2,), "int64")):
            n = T.int64()
            distinct = R.match_cast(R.unique(x), R.Tensor((n,), "float32"))
            return R.concat([distinct, R.ones((n,), "float32")]), R.reshape(x, R.tensor_to_shape(shape))
    """)
    joined, square = function(X, np.int64([2, 2]))
    assert joined.tolist() == [1, 2, 3, 1, 1, 1] and square.tolist() == [[3, 1], [3, 2]]
    with pytest.raises(ValueError, match="numbers of elements must be equal, and are 4 and 6"):
        function(X, np.int64([2, 3]))


def test_functions_pass_to_and_from_python(main):
    composed = main("""
        @R.function
        def main(
            f: R.Callable((R.Tensor((4,), "float32"),), R.Tensor((4,), "float32")),
            x: R.Tensor((4,), "float32"),
        ):
            @R.function
            def shifted(y: R.Tensor((4,), "float32")) -> R.Tensor((4,), "float32"):
                return f(y) + x

            return shifted
    """)(np.flip, X)
    assert composed(X).tolist() == [5, 4, 4, 5]


PACKED = """
    @R.function(pure=False)
    def main(x: R.Tensor((4,), "float32")):
        doubled = R.call_dps_packed("test.double", (x + x,), R.Tensor((4,), "float32"))
        first = R.call_packed("test.first", doubled, 2, "text", ty_args=R.Tensor((2,), "float32"))
        return R.negative(first)
"""


def test_packed_calls_reach_registered_functions(main):
    function = main(PACKED)
    relax.register_func("test.double", lambda x, out: np.multiply(x, 2, out=out))

    @relax.register_func("test.first")
    def first(x, count, text):
        assert text == "text"
        return x[:count]

    assert function(X).tolist() == [-12, -4]
    with pytest.raises(ValueError, match="already registered"):
        relax.register_func("test.first", print)
    relax.register_func("test.first", lambda x, *_: x, override=True)
    with pytest.raises(ValueError, match=r"Invalid first.shape\[0\] in the result of a call at .*:6:"):
        function(X)


def test_unknown_packed_function_is_an_error_at_its_line(main):
    relax.register_func("test.doubled", print)
    with pytest.raises(tx.ScriptError, match=r'no packed function "test\.double"') as refusal:
        main(PACKED)(X)
    [error] = refusal.value.diagnostics
    assert (error.span.line, error.help) == (5, 'did you mean "test.doubled"?')


def test_print_and_assert_format_their_values(main, capsys):
    function = main("""
        @R.function(pure=False)
        def main(x: R.Tensor(("n",), "float32")):
            n = T.int64()
            R.print(R.shape_of(x), format="the shape is {}")
            R.assert_op(n > 2, [n], format="only {} elements")
            return x
    """)
    function(X)
    assert capsys.readouterr().out == "the shape is (4,)\n"
    with pytest.raises(AssertionError, match="only 1 elements"):
        function(X[:1])


def test_planned_memory_is_shared_and_checked(main):
    function = main("""
        @T.prim_func(private=True)
        def copy(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
            for i in range(4):
                B[i] = A[i]

        @R.function(pure=False)
        def main(x: R.Tensor((4,), "float32"), offset: R.Prim("int64")):
            storage = R.memory.alloc_storage(R.shape([32]), 0, "global", "float32")
            y = R.memory.alloc_tensor(storage, offset, R.shape([4]), "float32")
            Module.copy(x, y)
            return R.memory.view(y, R.shape([2]), "int32", 8)
    """)
    assert function(X, 16).tolist() == X[2:].view("int32").tolist()
    with pytest.raises(ValueError, match="does not fit at byte 20 of 32 bytes"):
        function(X, 20)


def test_long_chain_of_undecided_broadcasts_compiles(main):
    header = '\n@R.function\ndef main(x: R.Tensor(("n",), "float32"), z: R.Tensor(("m",), "float32")):\n'
    function = main(header + "    y = x\n" + "    y = z + y - x\n" * 12 + "    return y")
    assert function(X[:1], X).tolist() == (12 * X - 33).tolist()


def test_call_py_func_reaches_the_python_functions_of_its_module(main):
    function = main("""
        @I.pyfunc
        def doubled(x):
            return 2 * x

        @I.pyfunc
        def quadrupled(self, x):
            return self.doubled(self.doubled(x))

        @R.function
        def main(x: R.Tensor((4,), "float32")):
            return R.call_py_func("doubled", (x,), x.ty) + R.call_py_func("quadrupled", (x,), x.ty)
    """)
    assert function(X).tolist() == [18, 6, 18, 12]


def test_the_packed_functions_that_tvm_lowers_operators_to_are_built_in(main):
    function = main("""
        @R.function
        def main(x: R.Tensor((4,), "float32")):
            found = R.call_pure_packed("relax.run.unique", x, 0, 0, 0, 1, ty_args=R.Tuple(R.Tensor, R.Tensor))
            return found, R.call_pure_packed("relax.run.nonzero", x - R.const(3.0), ty_args=R.Tensor)
    """)
    np.testing.assert_equal(function(X), (([3, 1, 2], [2, 1, 1]), [[1, 3]]))


def test_an_assertion_says_its_message_as_it_is_written(main):
    function = main("""
        @R.function(pure=False)
        def main(c: R.Tensor((), "bool")):
            assert c, "not in {0, 1}"
            return c
    """)
    with pytest.raises(AssertionError, match=r"^not in \{0, 1\}$"):
        function(np.array(False))


@pytest.mark.parametrize(
    ("value", "argument", "error", "message"),
    [
        ("R.shape_of(x)", 3, TypeError, "expected a tensor, but found a value of type int"),
        ("x[2]", (1, 2), TypeError, "there is no item 2 in a tuple of 2"),
        ("R.print(x, format='{} {}')", 3, ValueError, "cannot be filled in with 1 value"),
        (
            "R.unique(R.call_packed('vm.builtin.copy', x, ty_args=R.Tensor), axis=1)",
            X,
            ValueError,
            "no axis 1",
        ),
        ("T.erf(k)", 3, tx.ScriptError, "cannot be computed here"),
    ],
)
def test_what_only_a_run_shows_to_be_wrong_is_said_at_its_line(main, value, argument, error, message):
    function = main(f"""
        @R.function(pure=False)
        def main(x: R.Any, k: R.Prim("float32")):
            return {value}
    """)
    with pytest.raises(error, match=rf":5:\d+: .*{message}"):
        function(argument, 1.0)


def test_scalars_are_computed_in_their_own_dtypes(main):
    function = main("""
        @R.function
        def main(i: R.Prim("int8"), k: R.Prim("int64"), x: R.Prim("float32")):
            return T.popcount(i), R.power(3, k), R.power(-1, k * 3), T.nextafter(x, T.float32(9))
    """)
    assert function(-1, 39, 1.0) == (8, 3**39, -1, 1 + 2**-23)


def test_a_tensor_of_unknown_type_tells_its_dtype_and_strides(main):
    function = main("""
        @R.function
        def main(x: R.Tensor):
            return x.dtype.type_code, x.dtype.bits, x.strides[0]
    """)
    assert function(np.ones((2, 3), "uint16")) == (1, 16, 3)
    assert function(np.ones((0, 3), "float64")) == (2, 64, 3)
