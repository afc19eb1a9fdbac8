"""Steps on loops: a script before, the steps, and a script after or the reason for a refusal."""

import json
import math
import textwrap

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import NO_FACTS
from tvmscript_tx.ir import build
from tvmscript_tx.tir.schedule import Schedule, ScheduleError, Trace


def function(body):
    head = (
        "@T.prim_func(s_tir=True)\n"
        'def main(A: T.Buffer((8, 6), "int32"), B: T.Buffer((8, 6), "int32"), n: T.int32, m: T.int32):\n'
    )
    return tx.parse(head + textwrap.indent(textwrap.dedent(body).strip(), "    "))


def block(body="B[vi, vj] = A[vi, vj]", loops="i, j in T.grid(8, 6)", vi="i", vj="j", kinds="SS", name="b"):
    lines = [f"vi = T.axis.{kinds[0]}(8, {vi})", f"vj = T.axis.{kinds[1]}(6, {vj})", *body.splitlines()]
    return f'for {loops}:\n    with T.sblock("{name}"):\n' + "".join(f"        {line}\n" for line in lines)


def reduction(update, **options):
    return block(f"with T.init():\n    B[0, 0] = 1\nB[0, 0] = {update}", kinds="RR", **options)


def scheduled(text, steps):
    sch = Schedule(function(text), seed=1)
    loops = {sch.get(each).var.name: each for each in sch.get_loops("b")}
    exec(steps, {"sch": sch, **loops})
    return sch


COPY = "B[vi, vj] = A[vi, vj]"
ROW_SUMS = "with T.init():\n    B[vi, 0] = 0\nB[vi, 0] = B[vi, 0] + A[vi, vj]"
SKEWED = "B[vi, vj] = B[T.max(vi - 1, 0), T.min(vj + 1, 5)] + 1"
RESULTS = {
    "an even split": (
        block(),
        "sch.split(i, [2, 1, None])",
        block(loops="a, b, c, j in T.grid(2, 1, 4, 6)", vi="a * 4 + b * 4 + c"),
    ),
    "a split without its unit loops": (
        block(),
        "sch.split(i, [2, 1, None], preserve_unit_iters=False)",
        block(loops="a, b, c, j in T.grid(2, 1, 4, 6)", vi="a * 4 + c"),
    ),
    "an uneven split of a tile, whose tiles stay apart": (
        block(),
        "a, b = sch.split(i, [2, 4]); c, d = sch.split(b, [None, 3]); sch.reorder(d, a)",
        block(f"T.where(c * 3 + d < 4)\n{COPY}", "d, c, a, j in T.grid(3, 2, 2, 6)", "a * 4 + (c * 3 + d)"),
    ),
    "a fused loop that is split": (
        block(),
        "sch.split(sch.fuse(i, j), [None, 4])",
        block(loops="a, b in T.grid(12, 4)", vi="(a * 4 + b) // 6", vj="(a * 4 + b) % 6"),
    ),
    "a split that is fused again": (block(), "sch.fuse(*sch.split(i, [2, 4]))", block()),
    "extents that may both be negative": (
        block(loops="i, j in T.grid(n, m)", vi="0", vj="0"),
        "sch.fuse(i, j)",
        block(loops="f in range(T.max(m, 0) * T.max(n, 0))", vi="0", vj="0"),
    ),
    "the terms of a sum": (
        reduction("B[0, 0] + A[vi, vj]"),
        "sch.reorder(j, i)",
        reduction("B[0, 0] + A[vi, vj]", loops="j, i in T.grid(6, 8)"),
    ),
    "a scan across independent rows": (
        block("B[vi, vj] = B[vi, T.max(vj - 1, 0)] * 2"),
        "sch.reorder(j, i)",
        block("B[vi, vj] = B[vi, T.max(vj - 1, 0)] * 2", "j, i in T.grid(6, 8)"),
    ),
    "a plain statement past the end": (
        'for i in range(8):\n    A[i, 0] = 1\n    with T.sblock("b"):\n        B[i, 0] = 2',
        "sch.split(i, [None, 3])",
        """
        for a, b in T.grid(3, 3):
            if a * 3 + b < 8:
                A[a * 3 + b, 0] = 1
                with T.sblock("b"):
                    B[a * 3 + b, 0] = 2
        """,
    ),
    "two nests": (
        block() + block("A[vi, vj] = B[vi, 5 - vj]", name="c"),
        "sch.merge(i, sch.get_loops('c')[0])",
        "for i in range(8):\n"
        + textwrap.indent(
            block(loops="j in range(6)") + block("A[vi, vj] = B[vi, 5 - vj]", "j in range(6)", name="c"),
            "    ",
        ),
    ),
}


@pytest.mark.parametrize("case", RESULTS)
def test_steps_give_this_script_and_replay(case):
    before, steps, after = RESULTS[case]
    sch, replay = scheduled(before, steps), Schedule(function(before))
    tx.assert_structural_equal(sch.mod["main"], function(after))
    Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replay)
    tx.assert_structural_equal(replay.mod, sch.mod)


VIEWED = 'V = T.decl_buffer((48,), "int32", data=B.data)\n' + block("B[vi, vj] = V[vj * 8 + vi]")
REFUSALS = {
    "a recurrence along spatial axes": (block(SKEWED), "sch.reorder(j, i)", r":7:\d+: .* element of `B`"),
    "regions that hide it": (block(f"T.reads()\nT.writes(B[vi, vj])\n{SKEWED}"), "sch.parallel(i)", "`B`"),
    "a view that hides it": (VIEWED, "sch.vectorize(j)", "cannot run at once"),
    "terms that do not commute": (reduction("B[0, 0] * 2 + A[vi, vj]"), "sch.reorder(j, i)", "`B`"),
    "an init that would come late": (
        block(ROW_SUMS, kinds="SR"),
        "a, b = sch.split(sch.fuse(i, j), [None, 4]); sch.reorder(b, a)",
        "reverse a dependence",
    ),
    "an init that a loop repeats": (
        block(ROW_SUMS, "r, i, j in T.grid(2, 8, 6)", kinds="SR"),
        "sch.reorder(j, r)",
        "reverse a dependence",
    ),
    "a reduction across blocks": (block(ROW_SUMS, kinds="SR"), "sch.bind(j, 'blockIdx.x')", "`B`"),
    "one thread for two loops": (
        block(),
        "sch.bind(i, 'threadIdx.x'); sch.bind(j, 'threadIdx.x')",
        "the one",
    ),
    "a tile whose condition uses a loop of another scope": (
        block(),
        "a, b = sch.split(i, [None, 3]); sch.blockize(sch.loop_partition(b, [1])[1])",
        "differs between tiles|not a tile",
    ),
    "an unknown thread": (block(), "sch.bind(i, 'thread.x')", "no thread axis"),
    "too small factors": (block(), "sch.split(i, [2, 3])", "less than the extent"),
    "a missing predicate": (block(), "sch.split(i, [3, 3], disable_predication=True)", "needs its predicate"),
    "factors that overflow": (block(), "sch.split(i, [2**20, 2**20])", "overflows"),
    "an extent that the loop writes": (
        block(loops="i, j in T.grid(8, B[0, 0])"),
        "sch.split(j, [None, 2])",
        "change",
    ),
    "a triangle": (block(loops="i in range(8):\n  for j in range(i // 2)"), "sch.reorder(j, i)", "depend on"),
    "a merge that reads ahead": (
        block() + block("A[vi, vj] = B[7 - vi, vj]", name="c"),
        "sch.merge(i, sch.get_loops('c')[0])",
        "between iterations",
    ),
    "a merge past a reader": (
        block() + "A[0, 0] = B[1, 1]\n" + block("B[vi, vj] = 0", name="c"),
        "sch.merge(i, sch.get_loops('c')[0])",
        "would reverse",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_step_that_could_change_the_result_is_refused(case):
    text, steps, reason = REFUSALS[case]
    with pytest.raises(ScheduleError, match=reason):
        scheduled(text, steps)


STENCIL = (
    'P = T.sblock_alloc_buffer((8, 6), "int32")\n'
    + block("with T.init():\n    P[vi, 0] = 0\nP[vi, 0] = P[vi, 0] + A[vi, vj]", kinds="SR", name="p")
    + block("B[vi, vj] = P[vi, 0] + P[vi + 1, 0]", "i, j in T.grid(7, 6)")
)


def test_tiles_that_overlap_in_a_temporary_run_in_parallel():
    sch = scheduled(STENCIL, "sch.compute_at('p', i); sch.parallel(i)")
    a, b = np.arange(48, dtype="int32").reshape(8, 6), np.zeros((8, 6), "int32")
    tx.compile(sch.mod["main"])(a, b, 0, 0)
    assert b[:7, 0].tolist() == (a.sum(1)[:-1] + a.sum(1)[1:]).tolist()


def test_a_later_step_cannot_make_bound_threads_race():
    sch = scheduled(STENCIL, "sch.bind(i, 'blockIdx.x')")
    with pytest.raises(ScheduleError, match=r"cannot run at once, as blockIdx\.x: an element of `P`"):
        sch.compute_at("p", sch.get_loops("b")[0])


def test_a_digit_of_a_wide_loop_is_narrowed_as_a_whole():
    sch = scheduled(block(loops="i, j in T.grid(T.Cast('int64', n), 6)", vi="0"), "sch.fuse(i, j)")
    sch.compute_at(copy := sch.cache_read("b", 0, "local"), sch.get_loops("b")[0])
    assert repr(sch.get(copy).axes[1].value).startswith('T.Cast("int32", i_j_fused % ')


def test_a_fused_extent_that_overflows_raises():
    sch = scheduled(block(loops="i, j in T.grid(n, m)", vi="0", vj="0"), "sch.fuse(i, j)")
    a = np.zeros((8, 6), "int32")
    with pytest.raises(OverflowError, match="a bound of the loop"):
        tx.compile(sch.mod)["main"](a, a.copy(), 2**16, 2**16)


@pytest.mark.parametrize(
    ("step", "count"), [("sch.fuse(i, j)", 6 * (2**31 - 1)), ("sch.split(i, [None, 4])", 2**29)]
)
def test_extents_that_data_decides_do_not_wrap(step, count):
    text = "rows: T.let = A[0, 0]\n" + block(loops="i, j in T.grid(rows, 6)")
    sch = scheduled(text, step)
    extent = sch.get(sch.get_loops("b")[0]).extent
    (rows,) = ir.free_vars(extent)
    largest = ir.substitute(extent, {rows: build.as_expr(2**31 - 1)})
    assert build.constant(NO_FACTS.simplify(largest)) == count
    a, b = np.full((8, 6), 3, "int32"), np.zeros((8, 6), "int32")
    tx.compile(sch.mod)["main"](a, b, 0, 0)
    assert b[:3].all() and not b[3:].any()


def test_a_partition_of_a_reduce_loop_runs_init_once():
    sch = scheduled(block(ROW_SUMS, kinds="SR"), "sch.loop_partition(j, [2, None, 1])")
    parts = [sch.get(sch.get_loops(f"b_j{n}")[0]) for n in range(3)]
    assert [(each.start.value, each.stop.value) for each in parts] == [(0, 2), (2, 5), (5, 6)]
    assert [each.body.axes[1].domain.start.value for each in parts] == [0, 0, 0]


def test_sampled_tiles_are_perfect_and_within_their_limits():
    sch = Schedule(function(block(loops="i, j in T.grid(720, n)", vi="0", vj="0")), seed=1)
    i, j = sch.get_loops("b")
    tiles = {tuple(map(sch.get, sch.sample_perfect_tile(i, 3, 4))) for _ in range(40)}
    assert len(tiles) > 20 and all(math.prod(each) == 720 and each[-1] <= 4 for each in tiles)
    _, *inner = map(sch.get, sch.sample_partitioned_tile(i, 3, partition_pos=1, innerpart_factor=48))
    assert math.prod(inner) % 48 == 0
    assert [*map(sch.get, sch.sample_perfect_tile(i, 3, decision=[1, 2, 4]))] == [90, 2, 4]
    assert sch.sample_perfect_tile(j, 2)[0] is None


def test_a_trace_keeps_arithmetic_on_its_samples():
    sch, replay = Schedule(function(block())), Schedule(function(block()))
    sch.split(sch.get_loops("b")[0], [None, build.mul(sch.sample_categorical([1, 2], [1, 1], 0), 2)])
    assert "factors=[None, v3 * 2]" in str(sch.trace)
    other = sch.trace.with_decision(sch.trace.insts[2], 1)
    Trace.apply_json_to_schedule(json.loads(json.dumps(other.as_json())), replay)
    assert [replay.get(each).stop.value for each in replay.get_loops("b")] == [2, 4, 6]


def test_producers_are_found_by_what_blocks_really_read():
    sch = Schedule(function(block() + block("T.reads()\nA[vi, vj] = B[vi, vj]", name="c")))
    assert [sch.get(each).name for each in sch.get_producers("c")] == ["b"]
    assert [sch.get(each).name for each in sch.get_consumers("b")] == ["c"]


def test_a_term_that_shares_its_node_with_the_old_total_does_not_commute():
    original = function(reduction("B[0, 0] + B[0, 0] // 2 + A[vi, vj]"))
    total, inner = (each for each in ir.find(original, ir.BufferLoad) if each.buffer.name == "B")
    sch = Schedule(ir.rewrite(original, replacing={inner: total}))
    with pytest.raises(ScheduleError, match="reverse a dependence"):
        sch.reorder(*sch.get_loops("b")[::-1])
