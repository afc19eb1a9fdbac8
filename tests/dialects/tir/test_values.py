import math

import numpy as np
import pytest

from tests.dialects.tir.support import ARRAYS, GENERATIONS, SCALARS, build, refusal, run, value
from tvmscript_tx import ir
from tvmscript_tx.analysis.verify import verify
from tvmscript_tx.analysis.warnings import find_warnings


@pytest.mark.parametrize("generation", GENERATIONS)
def test_operands_are_promoted_alike_in_every_generation(generation):
    expected = {
        "u8 + 1": "int32",
        "u32 + 1": "uint32",
        "u32 + 4000000000": "int64",
        "i8 * u8": "uint8",
        "i64 + f16": "float16",
        "f16 + 0.5": "float32",
        "f16 + 1": "float16",
        "bf16 - f16": "float16",
        "b + i8": "int8",
        "u8 << 1": "uint8",
        "u32 & 0xEDB88320": "uint32",
        "-i8": "int8",
        "T.max(i32, T.Broadcast(f32, 4))": "float32x4",
        "T.ramp(0, 1, 4) < i32": "boolx4",
        "T.if_then_else(b, 0, f64)": "float64",
        "T.exp(i32)": "float32",
        "T.floor(i64)": "int64",
    }
    body = "\n".join(f"T.evaluate({text})" for text in expected)
    found = [stmt.value.dtype for stmt in build(body, SCALARS, generation).body.stmts]
    assert dict(zip(expected, found, strict=True)) == expected


def test_a_bare_float_keeps_its_digits_beside_a_float64_except_in_tirx():
    assert value("f64 * 0.1", "0.27").b.value == 0.1
    assert value("f64 * 0.1", "tirx").b.value == float(np.float32(0.1))
    assert value("f64 * T.float64(0.1)", "tirx").b.value == 0.1


@pytest.mark.parametrize("text", ["i32 < i64", "u8 < 300", "i32 < 2.5", "u32 + -1", "0 < i32 < i64"])
def test_only_tirx_promotes_what_does_not_fit(text):
    assert value(text, "tirx").dtype in ("bool", "uint32")
    assert refusal(f"T.evaluate({text})", SCALARS)[0].code in ("type-mismatch", "literal-range")


def test_a_python_function_may_compare_different_dtypes():
    function = build("T.evaluate(less(i32, i64))", SCALARS, before="less = lambda a, b: a < b")
    assert function.body.value.a.dtype == "int64"


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("T.int32(-7) // 2", -4),
        ("T.truncmod(T.int32(-7), 2)", -1),
        ("T.uint8(200) + T.uint8(100)", 44),
        ("T.int8(1) << 7", -128),
        ("T.float16(2048) + T.float16(1)", 2048),
        ("T.cast(T.float32(-2.7), 'int32')", -2),
        ("T.cast(-1, 'uint16')", 65535),
        ("T.float32(1e38) * 10", math.inf),
        ("T.min_value('float16')", -65504),
        ("T.ceildiv(M.shape[1], 4)", 2),
    ],
)
def test_constants_fold_to_what_they_would_compute(text, number):
    assert value(text).value == number


@pytest.mark.parametrize(
    "text",
    ["f32 * 0", "f32 + 0", "f32 - f32", "f32 == f32", "u32 + 10 > u32", "T.Add(1, 2)", "T.FloorDiv(i32, 0)"],
)
def test_nothing_inexact_is_folded_and_constructors_never_fold(text):
    assert isinstance(value(text), ir.Binary)


def test_round_takes_ties_away_from_zero_only_in_classic():
    body = "for i in range(3):\n    X[i] = T.round(X[i])"
    ties = np.float32([0.5, 2.5, -2.5])
    assert run(body, "classic", X=ties).tolist() == [1, 3, -3]
    assert run(body, "0.27", X=ties).tolist() == [0, 2, -2]


def test_a_slice_is_a_vector_but_naming_it_loads_it_only_in_classic():
    assert value("A[2:6] * 2.0").dtype == "float32x4"
    named = "v = A[2:6]\nA[0:4] = v"
    assert build(named, generation="classic").body.stmts[0].var.dtype == "float32x4"
    assert "T.ramp" in refusal(named)[0].help


def test_numpy_scalars_and_tvm_helpers_make_expressions():
    before = "import numpy as np\nfrom tvm import tir, DataType"
    body = "X[0] = np.float32(2) * tir.const(1.5, 'float32') + tir.floordiv(DataType('int16').bits, 4)"
    assert run(body, before=before, X=np.float32([0])).tolist() == [7]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("-u8", "type-mismatch"),
        ("f32 // 2", "type-mismatch"),
        ("i32 % 0", "division-by-zero"),
        ("i32 << 32", "literal-range"),
        ("f32 + 1e39", "literal-range"),
        ("i64 + 10**5000", "literal-range"),
        ("T.int8(200)", "literal-range"),
        ("T.int32('nan')", "literal-range"),
        ("i32 and b", "type-mismatch"),
        ("f32 ** 2", "not-constant"),
        ("max(f32, 0)", "not-constant"),
        ("float(i32)", "not-constant"),
        ("[1, 2][i32]", "not-constant"),
        ("A + 1", "type-mismatch"),
        ("i32[0]", "wrong-indices"),
        ("M[T.ramp(0, 1, 2), 0]", "vector-lanes"),
        ("T.Broadcast(f32, 100000)", "vector-lanes"),
        ("T.Broadcast(f32, i32)", "vector-lanes"),
        ("T.Cast('float32x4', f32)", "vector-lanes"),
        ("T.Shuffle([T.ramp(0, 1, 4)], [4])", "out-of-bounds"),
        ("T.reinterpret('int16', f32)", "type-mismatch"),
        ("T.infinity('int32')", "type-mismatch"),
    ],
)
def test_a_wrong_expression_is_refused_at_its_line(text, code):
    error, line = refusal(f"T.evaluate({text})", f"{SCALARS}, {ARRAYS}")
    assert (error.code, line) == (code, f"T.evaluate({text})")


def test_a_python_branch_on_loaded_data_is_refused():
    before = "def sign(x):\n    return 0 if x == 0 else 1"
    assert refusal("K[0] = sign(K[1])", before=before)[0].code == "not-constant"


def test_regions_the_verifier_and_the_warnings_do_not_expand_an_expression_that_shares_its_halves():
    before = "def squared(x, times):\n    for _ in range(times):\n        x = x * x\n    return x"
    function = build(
        "with T.sblock():\n    A[0] = squared(A[1], 80)\nA[2] = 0.0",
        before=before,
        options="check_well_formed=False",  # Otherwise its size is refused.
    )
    verify(function)
    assert find_warnings(function) == []
    assert len(function.body.body.stmts[0].reads) == 1


def test_a_python_helper_can_use_the_forms_that_only_tvm_tir_has():
    before = """
        from tvm import tir

        def squared(value):
            x = tir.Var("x", "float32")
            return tir.Let(x, value, tir.multiply(x, x))
    """
    body = 'X[0] = squared(tir.max(X[0], X[1], X[2])) + tir.Call("float32", "tir.sqrt", [T.fabs(x=X[1])])'
    assert run(body, "classic", before, X=np.float32([1, -4, 3]))[0] == 11


def test_a_numpy_type_is_a_dtype():
    params = "A: T.Buffer((1,), np.float16), B: T.Buffer((1,), np.bool_), C: T.Buffer((1,), np.dtype('i1'))"
    function = build("A[0] = 0", params, before="import numpy as np")
    assert [param.dtype for param in function.params] == ["float16", "bool", "int8"]


def test_tvms_helpers_for_dtypes_and_constants_work_around_a_script():
    before = """
    import tvm
    from tvm.runtime import DataType, DataTypeCode, const, convert
    kind = DataType("bfloat16x4")
    facts = convert([kind.itemsize, kind.type_code, DataTypeCode.INT, const(3, "int8")])
    """
    body = "A[0], A[1], A[2], A[3] = facts\nA[4] = tvm.runtime.convert(9)"
    assert run(body, before=before, A=np.zeros(5, "int32")).tolist() == [8, 4, 0, 3, 9]
