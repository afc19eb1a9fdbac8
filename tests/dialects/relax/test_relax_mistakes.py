"""A wrong Relax script is refused at its own line, with what was found on both sides."""

import pytest

MODULE = """
@I.ir_module
class Module:
    I.module_global_infos({{"vdevice": [I.vdevice("llvm"), I.vdevice("cuda")]}})

    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), v: R.Tensor(("m",), "float32"), c: R.Tensor((), "bool")):
        n, m, k = T.int64(), T.int64(), T.int64()
{}
        return x

    @R.function
    def same(a: R.Tensor(("p",), "float32"), b: R.Tensor(("p + 1",), "float32")) -> R.Tensor:
        return a

    @T.prim_func(private=True)
    def copy(a: T.handle, b: T.handle):
        size = T.int64()
        A = T.match_buffer(a, (size,), "float32")
        B = T.match_buffer(b, (size,), "float32")
        for i in range(size):
            B[i] = A[i]
"""


@pytest.mark.parametrize(
    ("body", "code", "shown"),
    [
        ("y: R.Tensor((n, 5)) = R.exp(x)", "type-mismatch", ["(n, 5)", "(n, 4)"]),
        ("y: R.Tensor((m, 4)) = R.exp(x)", "type-mismatch", ["(m, 4)", "(n, 4)"]),
        ("y: R.Tensor(dtype='int8') = x", "type-mismatch", ["int8", "float32"]),
        ("y: 3 = x", "bad-annotation", ["3"]),
        ("y = R.match_cast(x, R.Tensor(ndim=3))", "type-mismatch", ["ndim=3", "(n, 4)"]),
        ("y = R.exp(R.match_cast(x, R.Tensor))", "misplaced", ["match_cast"]),
        ("y = x + 1", "type-mismatch", ["R.const(1"]),
        ("y = x[0]", "type-mismatch", ["R.take"]),
        ("a, b = x", "wrong-count", ["(n, 4)"]),
        ("y = R.tuple(x, v)[2]", "out-of-bounds", ["2"]),
        ("y = x(v)", "type-mismatch", ["not a function"]),
        ("y = Module.same(v)", "wrong-arguments", ["2 arguments", "1 argument"]),
        ("y = Module.same(v, v)", "type-mismatch", ["(m + 1,)", "(m,)"]),
        (
            "y = R.call_tir(Module.copy, v, R.Tensor((m + 2,), 'float32'))",
            "type-mismatch",
            ["(m + 2,)", "(m,)"],
        ),
        ("y = R.call_tir(Module.copy, v, R.Tensor(ndim=1))", "type-mismatch", ["needs a shape"]),
        ("y = R.call_tir_inplace(Module.copy, (v, v), 2, v.ty)", "type-mismatch", ["[2]"]),
        ("y = R.zeros((k,), 'int8')", "unbound-variable", ["`k`"]),
        ("y = R.call_packed('f', x)", "impure-call", ["`f`", "pure=False"]),
        ("R.exp(x)", "unused-value", ["(n, 4)"]),
        ("R.output(x)", "misplaced", ["dataflow"]),
        ("y = R.const(300, 'int8')", "literal-range", ["300", "int8"]),
        ("y = R.const([[1], [2, 3]])", "type-mismatch", ["rows"]),
        ("y = R.memory.view(c, [2])", "type-mismatch", ["(2,)", "()"]),
        ("y = R.builtin.alloc_tensor([2], 'int8', 0, ty_args=c.ty)", "type-mismatch", ["bool", "int8"]),
        ("y = R.to_vdevice(x, 'metal')", "unknown-name", ["metal", "llvm, cuda"]),
        ("y = R.to_vdevice(x, 'llvm') + R.to_vdevice(x, 'cuda')", "type-mismatch", ["llvm", "cuda"]),
        ("for i in range(3):\n    y = x", "unsupported-syntax", ["calls itself"]),
        ("if x:\n    y = x\nelse:\n    y = x", "type-mismatch", ["(n, 4)"]),
        ("y = x if x else x", "type-mismatch", ["(n, 4)"]),
    ],
)
def test_a_wrong_statement_is_refused_where_it_stands(refuse, body, code, shown):
    error, line = refuse(MODULE.format("\n".join(" " * 8 + each for each in body.splitlines())))
    assert (error.code, line) == (code, body.splitlines()[0])
    assert [part for part in shown if part not in f"{error.message} {error.help}"] == []


@pytest.mark.parametrize(
    ("inner", "code"),
    [("R.print(x)", "impure-call"), ("y = x if c else x", "misplaced")],
)
def test_a_dataflow_block_is_pure_and_straight_even_in_an_impure_function(refuse, inner, code):
    error, line = refuse(f"""
        @R.function(pure=False)
        def f(c: R.Tensor((), "bool"), x: R.Tensor):
            with R.dataflow():
                {inner}
                R.output()
            return x
    """)
    assert (error.code, line) == (code, inner)


def test_a_size_that_a_branch_defines_ends_with_it(refuse):
    error, line = refuse("""
        @R.function
        def f(c: R.Tensor((), "bool"), x: R.Tensor(ndim=1)):
            m = T.int64()
            if c:
                y = R.match_cast(x, R.Tensor((m,)))
            else:
                y = x
            z = R.zeros((m,), "int8")
            return z
    """)
    assert (error.code, line) == ("unbound-variable", 'z = R.zeros((m,), "int8")')


def test_a_result_that_contradicts_its_annotation_is_refused_at_the_return(refuse):
    error, line = refuse("""
        @R.function
        def f(x: R.Tensor((3,), "float32")) -> R.Tuple(R.Tensor, R.Tensor):
            return (x,)
    """)
    assert line == "return (x,)"
    assert (
        "R.Tuple(R.Tensor, R.Tensor)" in error.message
        and 'R.Tuple(R.Tensor((3,), dtype="float32"))' in error.message
    )
