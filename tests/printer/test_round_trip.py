import json
import math
import struct
from functools import reduce
from pathlib import Path
from textwrap import dedent, indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tvmscript_tx as tx
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.dtype import FLOAT32, INT32, INT64, DType
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.operators import Intrinsic, define_operator
from tvmscript_tx.ir.stmt import Evaluate, IfThenElse, sequence
from tvmscript_tx.ir.types import UNIT_TYPE
from tvmscript_tx.script import tirx as T

CORPUS = Path(__file__).parents[1] / "corpus"
FAMILIES = ("ops", "scheduled", "lowered", "gpu", "classic", "authored", "numerics", "binder")
CASES = sorted(case for family in FAMILIES for case in (CORPUS / family).glob("*.json"))
GENERATIONS = ("classic", "0.27", "tirx")


def reads_back(ir, generation=None):
    text = ir.script(generation)
    again = tx.parse(text)
    tx.assert_structural_equal(ir, again)
    assert again.script() == text
    return text


def function(body, decorator="@T.prim_func"):
    header = 'def f(A: T.Buffer((8,), "float32"), n: T.int32, p: T.handle):'
    return tx.parse(f"{decorator}\n{header}\n{indent(dedent(body), '    ')}")


def evaluating(params, values):
    return PrimFunc(params, UNIT_TYPE, sequence(*map(Evaluate, values)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_corpus_reads_back_and_prints_the_same_again(case):
    reads_back(getattr(tx.load(case.with_suffix(".py")), json.loads(case.read_text())["object"]))


@pytest.mark.parametrize("generation", GENERATIONS)
@pytest.mark.parametrize(
    "body",
    [
        "x: T.float32 = 0\nfor i in range(n):\n    x += A[i]\nA[0] = x",
        "x: T.int32 = 0\nx += n\nA[0] = T.Select(T.GT(n + 1, x), A[1], A[2])",
        'B = T.alloc_buffer((n, 2), "int8", scope="shared")\nB[0, 1] = 3',
        'B = T.decl_buffer((2, 2), data=A.data, strides=(4, 1))\nB[1, 1] = T.float32("-inf")',
        'q: T.let[T.handle("float32")] = A.data\nT.call_extern("int32", "f", q, "\\"\\n")',
        'x = T.int32()\nA[0] = T.reinterpret("float32", T.Let(x * x, where={x: n + 1}))',
        "A[T.Ramp(0, 1, 4)] = T.Shuffle([A[T.Ramp(4, 1, 4)]], [3, 2, 1, 0])",
        'with T.launch_thread("threadIdx.x", T.int64(8)) as t:\n    A[t] = 1',
        'assert T.int32(0) < n, "it\'s \\"empty\\""\nwhile A[0] < 1:\n    A[0] = A[0] * 2',
        'T.func_attr({"tirx.noalias": True, "a": [1, T.int32(1), -0.0, None], "b": {"c": T.StringImm("d")}})',
    ],
)
def test_what_all_generations_have_reads_back_from_each(body, generation):
    reads_back(function(body), generation)


@pytest.mark.parametrize(
    "body",
    [
        'T.func_attr({"target": T.target("cuda", host="llvm")})',
        'T.func_attr({"map": T.index_map(lambda i: (i // 4, i % 4))})',
        "for i in T.serial(7, 0, step=-2, annotations={'pragma_unroll': 2}):\n    break",
        'assert n > 0, ("ValueError", ["n is ", n])\nT.Return()',
        'with T.attr(A.data, "a", 1):\n    A[0] = 0\nT.attr("x", "b", "y")\nA[1] = 0',
        "T.device_entry()\nx, y = T.cta_id([2, 3])\nT.tile.cta.fill(A[0:4], 1.0)",
        "B = T.alloc_local((8, 4), layout=T.TileLayout(T.S[(8, 4) : (1 @ T.Axis.laneid, 1)] + 2))",
        'table = T.allocate_const([0.1, -2.0], "float32", [2])\nB = T.decl_buffer((2,), data=table)',
        "T.evaluate(T.uint64(0xFFFFFFFFFFFFFFFF))",
        "B = T.match_buffer(p, (4,), offset_factor=8, align=16)",
    ],
)
def test_what_only_some_have_reads_back_from_its_own(body):
    reads_back(function(body))


def test_an_ill_formed_function_says_so():
    assert "check_well_formed=False" in reads_back(
        function("A[8] = 0", "@T.prim_func(check_well_formed=False)")
    )


def test_names_are_made_unique_and_legal():
    hints = ["x", "x", "x_1", "T", "range", "lambda", "", "_", "a.b", "3d", "ﬁ", "fi", "__private"]
    params = [build.variable(hint, INT32) for hint in hints]
    assert "x: T.int32,\n    x_1: T.int32,\n    x_1_1: T.int32," in reads_back(evaluating(params, params))


@settings(max_examples=8)
@given(st.lists(st.binary(min_size=8, max_size=8), min_size=20, max_size=20))
def test_floats_are_exact_to_the_bit(patterns):
    formats = {"float16": "e", "float32": "f", "float64": "d"}
    values = [
        (name, struct.unpack_from(code, bits)[0]) for bits in patterns for name, code in formats.items()
    ]
    values += [("float32", each) for each in (-0.0, math.inf, math.nan, 3.4028234663852886e38, 2.0**-149)]
    reads_back(evaluating([], [e.FloatImm(DType(name), value) for name, value in values]))


X, Y = build.variable("x", INT64), build.variable("y", INT64)
ARITHMETIC = [kind for kind in e.Binary.__subclasses__() if kind not in (e.And, e.Or, e.Comparison)]
INTEGERS = st.recursive(
    st.sampled_from([X, Y, *(e.IntImm(INT64, value) for value in (0, 1, -1, 5, 2**40))]),
    lambda inner: st.builds(lambda kind, a, b: kind(a, b), st.sampled_from(ARITHMETIC), inner, inner),
    max_leaves=6,
)
CONDITIONS = st.recursive(
    st.builds(
        lambda kind, a, b: kind(a, b), st.sampled_from(e.Comparison.__subclasses__()), INTEGERS, INTEGERS
    ),
    lambda inner: st.one_of(
        st.builds(e.Not, inner), *(st.builds(kind, inner, inner) for kind in (e.And, e.Or, e.EQ))
    ),
    max_leaves=4,
)


@settings(max_examples=25)
@given(st.lists(CONDITIONS, min_size=4, max_size=4))
def test_no_expression_is_regrouped_or_folded(conditions):
    reads_back(evaluating([X, Y], conditions))


def test_deep_ir_reads_back():
    x = build.variable("x", FLOAT32)
    long_sum = reduce(e.Add, [x] * 1500)
    nested = reduce(lambda inner, _: e.Max(x, inner), range(400), x)
    tests = (e.LT(x, e.FloatImm(FLOAT32, float(limit))) for limit in range(320))
    chain = reduce(lambda rest, test: IfThenElse(test, Evaluate(x), rest), tests, Evaluate(nested))
    assert reads_back(PrimFunc([x], UNIT_TYPE, sequence(Evaluate(long_sum), chain))).count("elif") == 319


@pytest.mark.parametrize("name", ["twice", "graph", "outer"])
def test_a_function_that_calls_its_siblings_reads_back_without_them(name):
    module = tx.parse("""
@I.ir_module
class Module:
    @T.prim_func
    def double(x: T.float32) -> T.float32:
        return x * 2

    @T.prim_func
    def store(A: T.Buffer((1,), "float32"), x: T.float32):
        A[0] = x

    @T.prim_func
    def twice(A: T.Buffer((1,), "float32"), B: T.Buffer((1,), "float32")):
        Module.store(B, Module.double(A[0]))

    @R.function
    def graph(x: R.Tensor(("n",), "float32")) -> R.Tensor((1,), "float32"):
        return R.call_tir(Module.twice, (x,), out_ty=R.Tensor((1,), "float32"))

    @R.function
    def outer(x: R.Tensor(("n",), "float32")):
        return Module.graph(x)
""")
    assert "I.GlobalVar" in reads_back(module[name])
    assert "I.GlobalVar" not in reads_back(module)


def first(a, b):
    return T.builder.wrap(e.Call(OPERATORS["first"], tuple(map(T.builder.unwrap, (a, b))), ty=X.ty))


OPERATORS = {
    key: define_operator(name, Intrinsic(key, "An operator of a plugin.", infer))
    for key, name, infer in [
        ("first", f"{__name__}.first", lambda args: args[0].ty),
        ("unbound", f"{__name__}.unbound", lambda args: args[0].ty),
        ("typed", f"{__name__}.typed", None),
        ("homeless", "homeless", lambda args: args[0].ty),
    ]
}


@pytest.mark.parametrize("key", OPERATORS)
@pytest.mark.parametrize("variable", ["x", __name__.partition(".")[0]])
def test_a_plugins_intrinsic_reads_back_whatever_it_is_named(key, variable):
    x = build.variable(variable, INT64)
    text = reads_back(evaluating([x], [e.Call(OPERATORS[key], (x, x), ty=x.ty)]))
    assert ("call_intrin" not in text) == (key == "first" and variable == "x")
