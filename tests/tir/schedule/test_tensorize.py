import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.schedule.stages import indent, scheduled, stage, total
from tvmscript_tx.tir.schedule import ScheduleError, TensorIntrin

HEAD = """\
@T.prim_func(s_tir=True)
def part(x: T.handle, y: T.handle):
    step = T.int32()
    X = T.match_buffer(x, (4, 3), "int32", offset_factor=1, strides=[{stride}, 1])
    Y = T.match_buffer(y, (4, 1), "int32", offset_factor=1)
"""
DESCRIPTION = stage("add", "Y[vi, 0] = Y[vi, 0] + X[vi, vj]", "i, j in T.grid(4, 3)", "S(4, i)", "R(3, j)")
UNROLLED = "for i in T.vectorized(4):\n    Y[i, 0] = Y[i, 0] + (X[i, 0] + X[i, 1] + X[i, 2])\n"
EXTERNAL = """\
for i in range(4):
    Y[i, 0] = Y[i, 0] + T.call_extern("int32", "sum_of_three", X.access_ptr("r"), i * step)
"""
SUM_OF_THREE = """
define i32 @sum_of_three(ptr %data, i32 %offset) {
  %row = getelementptr i32, ptr %data, i32 %offset
  %values = load <3 x i32>, ptr %row, align 4
  %sum = call i32 @llvm.vector.reduce.add.v3i32(<3 x i32> %values)
  ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v3i32(<3 x i32>)
"""
STEPS = """
o, t = sch.split(c[0], [2, 4])
p, q = sch.split(c[1], [2, 3])
sch.reorder(p, t)
sch.tensorize(t, "rows")
"""


def register(implementation=UNROLLED, stride="step"):
    parts = (HEAD.format(stride=stride) + indent(each) for each in (DESCRIPTION, implementation))
    TensorIntrin.register("rows", *map(tx.parse, parts), override=True)


def row_sums(term="A[vi, vj]"):
    return [stage("c", total("C[vi, 2]", term), vj="R(6, j)")]


@pytest.mark.parametrize("implementation", [UNROLLED, EXTERNAL], ids=["vectors", "imported code"])
def test_the_implementation_runs_in_the_place_of_the_tile(implementation):
    register(implementation)
    sch = scheduled(row_sums(), STEPS)
    sch.annotate(sch.get_loops("c_o")[0], "pragma_import_llvm", SUM_OF_THREE)
    assert [sch.get(each).name for each in sch.get_child_blocks("c_o")] == ["c_init"]
    a, c = np.arange(48, dtype="int32").reshape(8, 6) ** 2, np.ones((8, 6), "int32")
    expected = c.copy()
    expected[:, 2] = a.sum(axis=1)
    tx.compile(sch.mod["main"])(a, c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        ("A[vi, 5 - vj]", "where the description has `X"),
        ("A[vi, vj] * 2", r"\* 2` where the description has"),
        ("vj", "where the description has `X"),
    ],
)
def test_a_tile_that_computes_something_else_is_refused(term, reason):
    register()
    with pytest.raises(ScheduleError, match=reason):
        scheduled(row_sums(term), STEPS)


def test_a_tile_of_another_size_is_refused():
    register()
    with pytest.raises(ScheduleError, match="a loop with the bound 2 where the description has `3`"):
        scheduled(row_sums(), STEPS.replace("[2, 3]", "[3, 2]"))


def test_an_implementation_that_needs_other_strides_is_refused():
    register(stride=3)
    with pytest.raises(ScheduleError, match="needs a stride of 3"):
        scheduled(row_sums(), STEPS)


def test_names_are_registered_once_and_looked_up():
    register()
    found = TensorIntrin.get("rows")
    with pytest.raises(ValueError, match="already registered"):
        TensorIntrin.register("rows", found.desc, found.impl)
    with pytest.raises(ValueError, match='did you mean "rows"'):
        TensorIntrin.get("row")
    assert TensorIntrin.get("row", allow_missing=True) is None
