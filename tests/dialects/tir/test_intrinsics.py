import numpy as np
import pytest

import tvmscript_tx as tx
from tests.dialects.tir.support import build, refusal, run, value
from tvmscript_tx.script import tirx as T


def test_a_result_type_may_be_stated_in_any_generation_s_way():
    calls = [
        value(f"T.call_extern({text})")
        for text in ("'int8', 'f', 1", "'f', 1, dtype='int8'", "'f', 1, ty=T.int8")
    ]
    assert calls[0].dtype == "int8" and all(tx.structural_equal(calls[0], each) for each in calls)


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("T.tvm_warp_shuffle(u32, f16, 0, 32, 32)", "float16"),
        ("T.tvm_struct_get(A.data, 0, 1, dtype='int64')", "int64"),
        ("T.cuda.warp_sum(f64, width=8)", "float64"),
        ("T.cuda.mov_sreg(64, 'clock64')", "int64"),
        ("T.q_multiply_shift(T.ramp(0, 1, 4), 1, 31, 0)", "int32x4"),
        ("T.Broadcast(f32, 4 * T.vscale())", "float32xvscalex4"),
        ("T.call_intrin('float32', 'tir.exp', f32)", "float32"),
    ],
)
def test_an_intrinsic_has_the_type_that_its_rule_gives(text, dtype):
    assert value(text).dtype == dtype


def test_derived_maths_agrees_with_numpy():
    x = np.float32([-np.inf, -1e30, -1.5, 0, 88, 1e30, np.inf, np.nan])
    body = """
        for i in range(8):
            Y[0, i] = T.isinf(X[i])
            Y[1, i] = T.isfinite(X[i])
            Y[2, i] = T.ldexp(X[i], -3)
            Y[3, i] = T.logaddexp(X[i], X[i])
            Y[4, i] = T.abs(i - 4)
    """
    with np.errstate(invalid="ignore"):
        expected = [np.isinf(x), np.isfinite(x), np.ldexp(x, -3), np.logaddexp(x, x), abs(np.arange(8) - 4)]
    np.testing.assert_allclose(run(body, X=x, Y=np.zeros((5, 8), "float32")), expected, rtol=1e-6)


def test_vector_and_pointer_intrinsics_run():
    body = """
        v: T.let = X[T.ramp(0, 1, 4)]
        Y[0:4] = T.vectorcombine("int32x4", T.vectorhigh("int32x2", v), T.vectorlow("int32x2", v))
        Y[4] = T.dp4a(T.Cast("int8x4", v), T.Cast("int8x4", v), 100)
        Y[5] = T.q_multiply_shift(1001, 1 << 30, 31, -1)
        tail = T.decl_buffer((2,), "int32", data=X.access_ptr("r", offset=2))
        Y[6] = tail[1]
        Y[7:11] = T.masked_load("int32x4", X, T.ramp(0, 1, 4), T.get_active_lane_mask("boolx4", 0, 2))
    """
    result = run(body, X=np.int32([1, 2, 3, 4]), Y=np.zeros(11, "int32"))
    assert result.tolist() == [3, 4, 1, 2, 130, 250, 4, 1, 2, 0, 0]


def test_the_newest_spelling_of_an_all_reduce_runs():
    body = """
        with T.launch_thread("threadIdx.x", 6) as t:
            total = T.alloc_local((1,), "int32")
            add = T.Lambda([T.int32, T.int32], lambda a, b: a + b)
            T.gpu_thread_allreduce(add, 0, X[T.tensor_indices(X, t)], t != 1, total[0], t)
            T.gpu_storage_sync("shared")
            Y[t] = total[0]
    """
    assert run(body, "tirx", X=np.int32([[1, 2, 3], [4, 5, 6]]), Y=np.zeros(6, "int32")).tolist() == [19] * 6


def test_both_spellings_of_a_ptx_instruction_are_one():
    dotted = build("T.ptx.ld.global_.L2__128B.f32(A[0], M.data)")
    tx.assert_structural_equal(dotted, build("T.ptx['ld.global.L2::128B.f32'](A[0], M.data)"))


@pytest.mark.parametrize("text", ["T.cuda.grid_sync()", "T.tile.zero(A)", "lane = T.lane_id([32])"])
def test_device_code_builds_and_is_refused_at_its_line_when_compiled(text):
    function = build(f"A[0] = 0.0\n{text}")
    with pytest.raises(tx.ScriptError) as caught:
        tx.compile(function)["main"]
    assert caught.value.diagnostics[0].span.line == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("T.tvm_warp_shuffle(0, A[0])", "needs the argument `lane`"),
        ("T.cuda.cta_sync(1)", "takes 0 argument(s)"),
        ("T.cuda.warp_sum(A[0], wide=8)", "cannot take `wide=`"),
        ("T.tvm_storage_sync(1)", "must be a string"),
        ("T.nki.load(1.0, A[0])", "must be an element of a buffer"),
        ("T.ptx.lod.f32(A[0], M.data)", "no instruction `lod`"),
        ("T.ptx.ld.globl.f32(A[0], M.data)", "no modifier `globl`"),
        ("T.ptx.add.f32(A[0], A[1])", "cannot take 2 operand(s)"),
        ("T.ptx.neg.f32(1.0, A[1])", "writes its first operand"),
        ("T.call_intrin('int8', 'tirx.exp', A[0])", "gives float32"),
        ("T.cuda.cta_snyc()", "there is no"),
    ],
)
def test_a_wrong_call_of_an_intrinsic_says_what_is_wrong(text, message):
    assert message in refusal(text)[0].message


def test_every_function_of_the_namespace_is_documented():
    assert [name for name in dir(T) if callable(member := getattr(T, name)) and not member.__doc__] == []


def test_llvms_portable_intrinsics_run_in_each_generations_spelling():
    body = """
    A[0] = T.call_llvm_pure_intrin("float32", "llvm.fmuladd", A[0], A[1], A[2])
    A[1] = T.call_llvm_intrin("llvm.round", A[1], ty="float32")
    A[2] = T.call_llvm_intrin(T.llvm_lookup_intrinsic_id("llvm.ctpop.i8"), T.uint32(1), U[0], dtype="uint8")
    A[3] = T.call_llvm_pure_intrin("uint8", "llvm.ctlz", U[0], False)
    """
    assert run(body, U=np.uint8([7]), A=np.float32([2, 2.5, 1, 0])).tolist() == [6, 3, 3, 5]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("'llvm.x86.sse.rcp.ss', A[0]", "cannot-compile"),
        ("T.uint32(62), A[0]", "cannot-compile"),
        ("'llvm.pow', A[0]", "wrong-arguments"),
        ("'llvm.ctpop', K[0]", "type-mismatch"),
    ],
)
def test_other_calls_of_llvms_intrinsics_are_refused_when_compiled(arguments, code):
    function = build(f"A[0] = T.call_llvm_pure_intrin('float32', {arguments})")
    with pytest.raises(tx.ScriptError, match=rf":5:\d+: error\[{code}\]"):
        tx.compile(function)
