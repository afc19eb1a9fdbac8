import numpy as np
import pytest

import tvmscript_tx as tx
from tests.dialects.tir.support import GENERATIONS, build, refusal, run
from tvmscript_tx import ir
from tvmscript_tx.builder import IRBuilder
from tvmscript_tx.script import ir as I
from tvmscript_tx.script import tirx as T

X = T.builder


def test_a_function_is_public_under_its_name_unless_it_is_private():
    assert build("pass").attrs == {"global_symbol": "main"}
    assert build('T.func_attr({"global_symbol": "f"})').attrs == {"global_symbol": "f"}
    attrs = build("pass", options="private=True, s_tir=True, persistent=True").attrs
    assert attrs == {"s_tir": True, "tirx.persistent_kernel": True}


def test_a_matched_handle_becomes_its_buffer():
    function = build(
        'n = T.int32()\nB = T.match_buffer(b, (n,))\nT.call_extern("void", "f", b)', "b: T.handle"
    )
    [param] = function.params
    assert param.name == "B" and function.body.value.args[1].buffer is param


def test_a_size_may_be_used_before_the_parameter_that_gives_it():
    for generation, before, size in ("0.27", "", '"n"'), ("tirx", 'n = T.dynamic("n")', "n"):
        array, n = build("pass", f"B: T.Buffer(({size},)), n: T.int32", generation, before=before).params
        assert array.shape[0] is n


def test_parameters_that_share_an_annotation_have_their_own_offsets():
    a, b = build("pass", "a: Row, b: Row", before="Row = T.Buffer((4,), offset_factor=1)").params
    assert a.ty.elem_offset is not b.ty.elem_offset


def test_blocks_get_one_root_that_holds_the_classic_allocations():
    loop = 'B = T.alloc_buffer((8,))\nfor i in range(8):\n    with T.block("B"):\n        B[i] = A[i]'
    root = build(loop, generation="classic").body
    assert (root.name, [each.name for each in root.alloc_buffers], root.reads) == ("root", ["B"], ())
    assert isinstance(build(loop).body.body.stmts[0], ir.AllocBuffer)
    written_root = build('with T.sblock("top"):\n    A[0] = A[1]').body
    assert (written_root.name, written_root.reads) == ("top", ())


def test_a_plain_assignment_reaches_out_of_a_loop_only_where_it_stores():
    body = "x = Y[0]\nfor i in range(3):\n    x = x + 1\nY[0] = x"
    assert run(body, "0.27", Y=np.int32([1])).tolist() == [4]
    with pytest.raises(tx.ScriptError, match="lost-assignment"):
        run(body, "classic", Y=np.int32([1]))


@pytest.mark.parametrize("generation", ["0.27", "tirx"])
def test_mutable_scalars_swap_and_one_element_buffers_are_stored_by_name(generation):
    body = """
        a: T.int32 = 1
        b = T.local_scalar("int32", 2)
        c = T.alloc_local((1,), "int32")
        for i in range(3):
            a, b = b, a
            c = i
        Y[0] = a * 100 + b * 10 + c[0]
    """
    assert run(body, generation, Y=np.int32([0])).tolist() == [212]


@pytest.mark.parametrize("generation", GENERATIONS)
def test_loops_run_as_python_ranges_do(generation):
    body = """
        for i in range(6, -1, -3):
            Y[i] = 1
        for i, j in T.grid((1, 2), 1):
            Y[i + j] = 2
        for i in T.serial(4, 9, step=1):
            if i == 4 or i == 6:
                continue
            if i > 6:
                break
            Y[i] = 3
    """
    assert run(body, generation, Y=np.zeros(8, "int32")).tolist() == [1, 2, 2, 1, 0, 3, 1, 0]


def test_a_frame_without_with_lasts_as_long_as_its_parent():
    concise = 'for i in range(2):\n    T.attr(0, "key", 1)\n    A[i] = 0.0\nA[2] = 0.0'
    explicit = 'for i in range(2):\n    with T.attr(0, "key", 1):\n        A[i] = 0.0\nA[2] = 0.0'
    tx.assert_structural_equal(build(concise), build(explicit))


def test_a_thread_that_is_launched_twice_has_a_variable_for_each_launch():
    launch = "with T.launch_thread(t, 8):\n    A[t] = 0.0\n"
    first, second = build('t = T.env_thread("threadIdx.x")\n' + launch * 2).body.stmts
    assert first.var is not second.var and second.body.indices == (second.var,)


def test_a_bind_scope_makes_a_buffer_a_view_of_a_region():
    body = """
        tile = T.Buffer((2, 2), "int32")
        T.attr([tile, Y], "buffer_bind_scope", T.tvm_tuple(0, 2, 1, 2))
        tile[1, 0] = 7
    """
    assert run(body, "classic", Y=np.zeros((2, 3), "int32")).tolist() == [[0, 0, 0], [0, 7, 0]]


def test_a_hint_keeps_its_message_and_its_keywords():
    stmt = build('with T.hint("pipeline", depth=4):\n    A[0] = 0.0').body
    assert (stmt.key, dict(stmt.subject)) == ("tirx_hint", {"message": "pipeline", "depth": 4})


def test_a_module_built_by_hand_equals_its_script():
    with IRBuilder() as builder, I.ir_module():
        with X.function(decl=True) as caller:
            X.func_name_("main")
            A = X.arg_("A", X.Buffer((8,), "int32"))
        with X.function(decl=True, private=True) as callee:
            X.func_name_("twice")
            x = X.arg_("x", X.int32)
            X.func_ret_type_(X.int32)
        with caller, X.serial(8) as i, X.If(A[i] > 0):
            with X.Then():
                A[i] = callee.reference(A[i])
            with X.Else():
                X.Break()
        with callee:
            X.Return(x * 2)
    scripted = tx.parse("""
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((8,), "int32")):
        for i in range(8):
            if A[i] > 0:
                A[i] = Module.twice(A[i])
            else:
                break

    @T.prim_func(private=True)
    def twice(x: T.int32) -> T.int32:
        return x * 2
""")
    tx.assert_structural_equal(builder.get(), scripted)


def test_an_optional_parameter_that_is_none_stays_only_in_tirx():
    text = """
@T.jit
def f(A: T.Optional(T.Buffer((4,))), B: T.Buffer((4,))):
    B[0] = 1.0
"""
    counts = []
    for module in "tvm", "tvm_tirx":
        from_script = tx.parse(f"from {module}.script import tirx as T" + text)
        counts.append(len(from_script.specialize(A=None).params))
    assert counts == [1, 2]


@pytest.mark.parametrize("generation", ["0.27", "tirx"])
def test_a_loop_condition_may_not_hide_statements_that_would_run_once(generation):
    macros = "@T.inline\ndef direct(K):\n    return K[0]\n"
    macros += "@T.inline\ndef bound(K):\n    x = K[0]\n    return x"
    loop = "while {}(Y) < 3:\n    Y[0] += 1"
    assert run(loop.format("direct"), generation, macros, Y=np.int32([0])).tolist() == [3]
    error, _ = refusal(loop.format("bound"), 'Y: T.Buffer((1,), "int32")', generation, before=macros)
    assert "only once" in error.message


META_CLASS = """
@T.meta_class
class Counter:
    def __init__(self, leak=False):
        self.total = T.local_scalar("int32", 0)
        if leak:
            T.alloc_local((2,))
"""


def test_a_meta_class_holds_mutable_scalars_and_may_not_lose_a_buffer():
    body = "c = Counter()\nfor i in range(4):\n    c.total = c.total + i\nY[0] = c.total"
    assert run(body, before=META_CLASS, Y=np.int32([0])).tolist() == [6]
    assert "none of its fields" in refusal("c = Counter(leak=True)", before=META_CLASS)[0].message


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("with T.sblock(no_realize=True):\n    T.where(True)  # !", "misplaced"),
        ("with T.sblock(no_realize=True):\n    v = T.axis.S(4, 0)  # !", "misplaced"),
        ("with T.sblock():\n    T.reads()\n    T.reads()  # !", "duplicate"),
        ("with T.sblock():\n    T.where(True)\n    T.where(True)  # !", "duplicate"),
        ('with T.sblock():\n    T.sblock_attr({"a": 1})\n    T.sblock_attr({"a": 2})  # !', "duplicate"),
        ("with T.sblock():\n    v = T.axis.remap('S', [K[0]])  # !", "wrong-arguments"),
        ("with T.sblock():\n    B = T.match_buffer(M[0, 0:4], (5,))  # !", "shape-mismatch"),
        ("with T.sblock():\n    B = T.match_buffer(A[0:4], (4,), 'int8')  # !", "type-mismatch"),
        ("with T.sblock():\n    B = T.match_buffer(A[0:4], (4,), scope='shared')  # !", "type-mismatch"),
        ("with T.init():  # !\n    pass", "misplaced"),
        ("with T.If(True):\n    A[0] = 0.0  # !", "misplaced"),
        ("with T.If(True):  # !\n    pass", "misplaced"),
        ("with T.If(True):\n    with T.Else():  # !\n        pass", "misplaced"),
        (
            "with T.If(True):\n    with T.Then():\n        pass\n    with T.Then():  # !\n        pass",
            "duplicate",
        ),
        ("with T.compose_op():\n    A[0] = 0.0  # !", "misplaced"),
        ('T.func_attr({"a": 1})\nT.func_attr({"a": 1})  # !', "duplicate"),
        ("for i in [1, 2]:  # !\n    pass", "unsupported-syntax"),
        ("for i in range(0, 4, 0):  # !\n    pass", "wrong-arguments"),
        ("for i in range(A[0]):  # !\n    pass", "type-mismatch"),
        ("if A[0]:  # !\n    pass", "type-mismatch"),
        ("A[0:4] = 0.0  # !", "vector-lanes"),
        ("B = T.alloc_buffer((-1,))  # !", "shape-mismatch"),
        ("B = T.alloc_buffer((4,), scop='local')  # !", "wrong-arguments"),
        ("B = T.decl_buffer((4, 2), data=A.data, strides=(1,))  # !", "wrong-count"),
        ("B = T.decl_buffer((4,), data=A)  # !", "type-mismatch"),
        ("t = T.allocate_const([1, 2, 3], 'int32', [4])  # !", "wrong-count"),
        ("x: int = 3  # !", "bad-annotation"),
        ("T.tvm_warp_activemask  # !", "misplaced"),
        ("T.static_assert(A.shape[0] == 4, 'too long')  # !", "static-assert"),
        ("return  # !", "unsupported-syntax"),
    ],
)
def test_a_wrong_statement_is_refused_at_its_line(body, code):
    error, line = refusal(body)
    assert (error.code, line[-3:]) == (code, "# !")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("A", "wrong-arguments"),
        ("K, 1", "type-mismatch"),
        ("M, 1", "shape-mismatch"),
        ("1, 1", "type-mismatch"),
    ],
)
def test_a_call_must_fit_the_signature_of_its_callee(arguments, code):
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(f"""
@I.ir_module
class Module:
    @T.prim_func
    def fill(B: T.Buffer((8,)), x: T.float32):
        B[0] = x

    @T.prim_func
    def main(A: T.Buffer((8,)), M: T.Buffer((4, 6)), K: T.Buffer((8,), "int32")):
        Module.fill({arguments})
""")
    assert caught.value.diagnostics[0].code == code


def test_a_realized_buffer_is_in_the_scope_that_it_is_realized_in():
    body = """
        S, mine = T.Buffer((4,), "int32"), T.Buffer((1,), "int32", scope="local")
        t = T.launch_thread("threadIdx.x", 4)
        T.realize(S[0:4], "shared")
        with T.attr([mine, S], "buffer_bind_scope", T.tvm_tuple(t, 1)):
            mine[0] = X[t]
        T.tvm_storage_sync("shared")
        X[t] = S[3 - t]
    """
    assert run(body, "classic", X=np.int32([1, 2, 3, 4])).tolist() == [4, 3, 2, 1]
    function = build(body.replace("X[", "K["), generation="classic")
    tx.assert_structural_equal(tx.parse(function.script()), function)


def test_a_block_can_declare_that_it_reads_a_view_made_inside_it():
    body = """
        data = T.allocate_const([3, 1, 4], "int32", [3])
        for i in range(3):
            with T.block("copy"):
                vi = T.axis.remap("S", [i])
                table = T.Buffer((3,), "int32", data=data)
                T.reads(table[vi])
                X[vi] = table[vi]
    """
    assert run(body, "classic", X=np.zeros(3, "int32")).tolist() == [3, 1, 4]


def test_classic_blocks_may_declare_their_regions_in_a_branch():
    body = """
    for i in range(4):
        with T.block("crop"):
            if i < 2:
                T.block_attr({"key": 1})
                T.writes(A[i])
                A[i] = 7
    """
    assert run(body, "classic", A=np.zeros(4, "int32")).tolist() == [7, 7, 0, 0]
    diagnostic, line = refusal(body)
    assert (diagnostic.code, line) == ("misplaced", "T.writes(A[i])")


def test_a_functions_attributes_cannot_be_given_in_a_loop():
    assert refusal("for i in range(4):\n    T.func_attr({'key': 1})")[0].code == "misplaced"


def test_a_def_with_no_decorator_is_plain_python_in_tirx():
    body = """
    def total(count):
        result = bias
        for j in range(count):
            result = result + A[j]
        return result

    x = A[0]
    for i in range(2):
        x = A[i] * 10
        def total(count=2):
            return x if count == 0 else total(count - 1) + i + bias
        B[i] = total()
    B[2] = total(3)
    """
    given = {"A": np.int32([1, 2, 3]), "B": np.zeros(3, "int32")}
    assert run(body, "tirx", "bias = 100", **given).tolist() == [210, 222, 106]
    assert refusal("def helper():\n    return 1")[0].code == "unsupported-syntax"
