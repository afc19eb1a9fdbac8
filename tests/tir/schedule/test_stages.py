"""Steps on stages: a script before, the steps, and a script after or the reason for a refusal."""

import json

import pytest

import tvmscript_tx as tx
from tests.tir.schedule.stages import alloc, function, loop, results, scheduled, stage, total
from tvmscript_tx.tir.schedule import Schedule, ScheduleError, Trace

DOUBLE, ADD_ONE = "B[vi, vj] = A[vi, vj] * 2", "C[vi, vj] = B[vi, vj] + 1"
BLUR = "C[vi, vj] = B[vi, vj] + T.if_then_else(vi < 7, B[vi + 1, vj], 0)"
PIPELINE = alloc(), stage("b", DOUBLE), stage("c", ADD_ONE)
SUM = total("C[vi, 0]", "A[vi, vj]")
ROW_SUMS = (stage("c", SUM, vj="R(6, j)"),)
VIEW = 'V = T.decl_buffer((48,), "int32", data=A.data)\n'
ROW = "j in range(6)"
ARGMAX = """\
with T.init():
    C[vi, 0] = -1
    B[vi, 0] = -99
at: T.let[T.int32] = T.Select(B[vi, 0] > A[vi, vj] or B[vi, 0] == A[vi, vj] and C[vi, 0] < vj, C[vi, 0], vj)
best: T.let[T.int32] = T.Select(B[vi, 0] > A[vi, vj], B[vi, 0], A[vi, vj])
C[vi, 0] = at
B[vi, 0] = best"""

FORMS = {
    "inlining a producer that reverses its rows": (
        (alloc(), stage("b", "B[7 - vi, vj] = A[vi, vj] * 2"), stage("c", ADD_ONE)),
        "sch.compute_inline('b')",
        (stage("c", "C[vi, vj] = A[7 - vi, vj] * 2 + 1"),),
    ),
    "inlining a consumer of fewer rows": (
        (alloc(), stage("b", DOUBLE), stage("c", ADD_ONE, "i, j in T.grid(5, 6)", "S(5, i)")),
        "sch.reverse_compute_inline('c')",
        (stage("b", "T.where(i < 5)\nC[vi, vj] = A[vi, vj] * 2 + 1"),),
    ),
    "a producer with a halo, cut at the edge": (
        (alloc(), stage("b", DOUBLE), stage("c", BLUR)),
        "sch.compute_at('b', c[0])",
        (
            alloc(),
            loop(
                "i in range(8)",
                stage("b", f"T.where(i + x < 8)\n{DOUBLE}", "x, j in T.grid(2, 6)", "S(8, i + x)"),
                stage("c", BLUR, ROW),
            ),
        ),
    ),
    "a consumer under uneven tiles": (
        PIPELINE,
        "sch.reverse_compute_at('c', sch.split(b[0], [None, 3])[0])",
        (
            alloc(),
            loop(
                "o in range(3)",
                *(
                    stage(name, f"T.where(o * 3 + i < 8)\n{body}", "i, j in T.grid(3, 6)", "S(8, o * 3 + i)")
                    for name, body in (("b", DOUBLE), ("c", ADD_ONE))
                ),
            ),
        ),
    ),
    "a cache of an input": (
        (stage("c", "C[vi, vj] = A[vi, vj]"),),
        "sch.cache_read('c', 'A', 'local')",
        (alloc(scope="local"), stage("copy", "B[vi, vj] = A[vi, vj]"), stage("c", "C[vi, vj] = B[vi, vj]")),
    ),
    "a cache of just the column that is written": (
        ROW_SUMS,
        "sch.cache_write('c', 0, 'global')",
        (
            alloc(shape=(8, 1)),
            stage("c", total("B[vi, 0]", "A[vi, vj]"), vj="R(6, j)"),
            stage("copy", "C[vi, vj] = B[vi, vj]", "i, j in T.grid(8, 1)", vj="S(1, j)"),
        ),
    ),
    "a transposed cache of a result": (
        (stage("c", "C[vi, vj] = A[vi, vj]"),),
        "sch.reindex_cache_write('c', 0, 'global', lambda i, j: (j, i))",
        (
            alloc(shape=(6, 8)),
            stage("c", "B[vj, vi] = A[vi, vj]"),
            stage("copy", "C[vi, vj] = B[vj, vi]"),
        ),
    ),
    "an init of its own": (
        ROW_SUMS,
        "sch.decompose_reduction('c', c[1])",
        (
            loop(
                "i in range(8)",
                stage("start", "C[vi, 0] = 0", None, vj=None),
                stage("c", "C[vi, 0] = C[vi, 0] + A[vi, vj]", ROW, vj="R(6, j)"),
            ),
        ),
    ),
    "partial sums": (
        ROW_SUMS,
        "sch.rfactor(sch.split(c[1], [2, 3])[0], 0)",
        (
            alloc(shape=(2, 8, 6)),
            stage(
                "parts",
                total("B[vi, vj, 0]", "A[vj, vi * 3 + vk]"),
                "i, o, k in T.grid(8, 2, 3)",
                *("S(2, o)", "S(8, i)"),
                vk="R(3, k)",
            ),
            stage("c", total("C[vj, 0]", "B[vi, vj, 0]"), "i, o in T.grid(8, 2)", "R(2, o)", "S(8, i)"),
        ),
    ),
}

# Steps that are legal, but where the plainest way to take them would change the result.
TRAPS = {
    "inlining keeps a narrowing": (
        (alloc(dtype="int8"), stage("b", "B[vi, vj] = T.Cast('int8', A[vi, vj] * 100)"), stage("c", ADD_ONE)),
        "sch.compute_inline('b')",
    ),
    "inlining into an update in place": (
        (alloc(), stage("b", "B[vi, vj] = C[vi, vj] * 2"), stage("c", ADD_ONE)),
        "sch.compute_inline('b')",
    ),
    "inlining a read through a view that nothing writes": (
        (alloc(), VIEW, stage("b", "B[vi, vj] = A[vi, vj] + V[vj]"), stage("c", ADD_ONE)),
        "sch.compute_inline('b')",
    ),
    "a consumer of every other row": (
        (
            alloc(),
            stage("b", DOUBLE),
            stage("c", "C[vi, vj] = B[vi * 2, vj]", "i, j in T.grid(4, 6)", "S(4, i)"),
        ),
        "sch.reverse_compute_inline('c')",
    ),
    "a cache of an accumulator that is read first": (
        (stage("c", "C[vi, 0] = C[vi, 0] + A[vi, vj]", vj="R(6, j)"),),
        "sch.cache_write('c', 0, 'local')",
    ),
    "a cache of a conditional write": (
        (stage("c", "if A[vi, vj] > 0:\n    C[vi, vj] = 1"),),
        "sch.cache_write('c', 0, 'local')",
    ),
    "a cache of a diagonal": (
        (stage("c", "C[vj, vj] = A[0, vj]", ROW, None),),
        "sch.cache_write('c', 0, 'local')",
    ),
    "a cache of more than is declared": (
        (stage("c", "T.reads(A[0, 0])\nT.writes(C[0, 0])\nC[vi, vj] = A[vi, vj]"),),
        "sch.cache_write('c', 0, 'local'); sch.compute_at(sch.cache_read('c', 0, 'local'), c[0])",
    ),
    "a cache of a parameter that is written in part": (
        (stage("b", "A[vi, vj] = 1", "i, j in T.grid(3, 6)", "S(3, i)"), stage("c", "C[vi, vj] = A[vi, vj]")),
        "sch.cache_read('c', 0, 'local')",
    ),
    "a cache that an earlier reader must not use": (
        (stage("c", "C[vi, vj] = A[vi, vj]"), stage("a", "A[vi, vj] = 1"), alloc(), stage("b", DOUBLE)),
        "sch.cache_read('b', 0, 'local')",
    ),
    "a cache of each instance": (
        (stage("c", "C[vi, vj] = C[vi, vj] + C[0, vj]"),),
        "sch.cache_inplace('c', 0, 'local')",
    ),
    "packed caches under uneven tiles": (
        ROW_SUMS,
        "sch.split(c[0], [None, 3]); sch.split(c[1], [None, 4]);"
        "sch.reindex_cache_read('c', 0, 'local', lambda i, j: (j // 4, i, j % 4));"
        "sch.reindex_cache_write('c', 0, 'local', lambda i, j: (7 - i,))",
    ),
    "a copy back under half a row of a fused loop": (
        (stage("c", "C[vi, vj] = A[vi, vj]"),),
        "o, _ = sch.split(sch.fuse(*c), [None, 3]);"
        "sch.reverse_compute_at(sch.cache_write('c', 0, 'local'), o)",
    ),
    "a copy back under an uneven tile": (
        (alloc(), stage("b", DOUBLE), stage("c", ADD_ONE)),
        "o, _ = sch.split(c[0], [None, 3]); sch.compute_at('b', o); sch.cache_write('b', 0, 'local')",
    ),
    "partial sums of which the last has no terms": (ROW_SUMS, "sch.rfactor(sch.split(c[1], [4, 2])[0], -1)"),
    "partial sums under uneven rows": (ROW_SUMS, "sch.split(c[0], [None, 3]); sch.rfactor(c[1], 0)"),
    "partial results of an argmax": (
        (alloc(), stage("c", ARGMAX, vj="R(6, j)")),
        "sch.rfactor(sch.split(c[1], [None, 4])[1], 1)",
    ),
    "an init that reads the old value": (
        (stage("c", total("C[vi, 0]", "A[vi, vj]", "C[vi, 0] * 3"), vj="R(6, j)"),),
        "sch.decompose_reduction('c', c[0])",
    ),
}

OVERWRITTEN = alloc(), stage("b", DOUBLE), stage("a", "A[vi, vj] = 0"), stage("c", ADD_ONE)
IN_PLACE = alloc(), stage("b", "B[vi, vj] = C[vi, vj]"), stage("c", "C[vi, vj] = B[7 - vi, vj]")
REPEATED = (stage("c", SUM, "r, i, j in T.grid(2, 8, 6)", vj="R(6, j)"),)
REFUSALS = {
    "inlining past a write": (OVERWRITTEN, "sch.compute_inline('b')", 'the block "a" may overwrite `A`'),
    "moving past a write": (OVERWRITTEN, "sch.compute_at('b', c[0])", 'the block "a" may overwrite `A`'),
    "inlining into a reversal in place": (IN_PLACE, "sch.compute_inline('b')", "may overwrite `C`"),
    "inlining past a store outside any block": (
        (alloc(), stage("b", DOUBLE), "A[0, 0] = 1\n", stage("c", ADD_ONE)),
        "sch.compute_inline('b')",
        "`A` is written outside any block",
    ),
    "inlining an output": (PIPELINE, "sch.compute_inline('c')", "is an output block"),
    "inlining past a write through a view": (
        (alloc(), VIEW, stage("b", DOUBLE), stage("v", "V[vi * 6 + vj] = 0"), stage("c", ADD_ONE)),
        "sch.compute_inline('b')",
        "`A` has two names",
    ),
    "inlining where the last write wins": (
        (alloc(), stage("b", "B[vi // 2, vj] = A[vi, vj]"), stage("c", ADD_ONE)),
        "sch.compute_inline('b')",
        "the order of the instances",
    ),
    "a consumer that is not covered": (
        (
            alloc(),
            stage("b", DOUBLE, "i, j in T.grid(4, 6)", "S(4, i)"),
            stage("c", "C[vi, vj] = T.if_then_else(vi < 4, B[vi, vj], 0)"),
        ),
        "sch.reverse_compute_inline('c')",
        "does not write all of `B`",
    ),
    "a consumer of rows that the loop never writes": (
        (stage("a", "A[vi, vj] = 1", "i, j in T.grid(4, 6)", "S(4, i)"), stage("c", "C[vi, vj] = A[vi, vj]")),
        "sch.reverse_compute_at('c', a[0])",
        "may not lead to every instance",
    ),
    "a consumer of the next row": (
        (alloc(), stage("b", DOUBLE), stage("c", BLUR)),
        "sch.reverse_compute_at('c', b[0])",
        "needs results of other iterations",
    ),
    "a consumer that skips instances": (
        (alloc(), stage("b", DOUBLE), stage("c", f"T.where(i % 2 == 0)\n{ADD_ONE}")),
        "sch.reverse_compute_at('c', b[0])",
        "may skip or repeat instances",
    ),
    "a write that passes a read": (
        (alloc(), stage("b", DOUBLE), stage("a", "A[vi, vj] = C[vi, vj]"), stage("c", ADD_ONE)),
        "sch.reverse_compute_at('c', b[0])",
        'the block "a" reads `C` before',
    ),
    "a reduction over part of its domain": (
        (
            alloc(),
            stage("b", "T.where(j < 4)\n" + total("B[vi, 0]", "A[vi, vj]"), vj="R(6, j)"),
            stage("c", "C[vi, vj] = B[vi, 0]"),
        ),
        "sch.compute_at('b', c[0])",
        "each term of its reduction once",
    ),
    "new loops for terms that do not commute": (
        (
            alloc(),
            stage("b", DOUBLE),
            stage("c", total("C[0, 0]", "C[0, 0] - B[vi, vj]"), vi="R(8, i)", vj="R(6, j)"),
        ),
        "sch.reorder(b[1], b[0]); sch.reverse_compute_at('c', b[1])",
        "may not commute",
    ),
    "a cache that folds two elements into one": (
        PIPELINE,
        "sch.reindex_cache_read('c', 0, 'local', lambda i, j: (i + j,))",
        "one place in the cache",
    ),
    "an init that runs twice": (REPEATED, "sch.decompose_reduction('c', c[0])", "more than once"),
    "an init before its input": (
        (alloc(), stage("b", DOUBLE), stage("c", total("C[vi, 0]", "A[vi, vj]", "B[vi, 0]"), vj="R(6, j)")),
        "sch.compute_at('b', c[0]); sch.decompose_reduction('c', c[0])",
        'the block "b" writes `B`',
    ),
    "partial sums that would each start from one": (
        (stage("c", total("C[vi, 0]", "A[vi, vj]", 1), vj="R(6, j)"),),
        "sch.rfactor(c[1], 0)",
        "is not a sum from 0",
    ),
    "a position after the consumer": (PIPELINE, "sch.compute_at('b', c[0], index=1)", "from 0 to 0"),
    "a buffer that the block does not read": (PIPELINE, "sch.cache_read('c', 'A', 'local')", "'A'"),
    "an unknown storage scope": (PIPELINE, "sch.cache_read('c', 0, 'locale')", "is not a storage scope"),
}


@pytest.mark.parametrize(("before", "steps", "after"), FORMS.values(), ids=FORMS)
def test_a_step_gives_its_form_and_replays(before, steps, after):
    sch = scheduled(before, steps)
    tx.assert_structural_equal(sch.mod["main"], function(*after))
    assert results(sch.mod["main"]) == results(function(*before))
    replay = Schedule(function(*before))
    Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replay)
    tx.assert_structural_equal(replay.mod, sch.mod)


@pytest.mark.parametrize(("before", "steps"), TRAPS.values(), ids=TRAPS)
def test_a_step_keeps_the_results(before, steps):
    assert results(scheduled(before, steps).mod["main"]) == results(function(*before))


@pytest.mark.parametrize(("before", "steps", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_an_illegal_step_is_refused_at_its_line(before, steps, reason):
    with pytest.raises(ScheduleError, match=reason) as refusal:
        scheduled(before, steps)
    assert refusal.value.span.line > 2


def test_new_blocks_buffers_and_loops_are_named_after_the_old():
    steps = (
        "o, k = sch.split(c[1], [2, 3]); parts = sch.rfactor(o, 0); sch.cache_read(parts, 0, 'local');"
        "sch.decompose_reduction('c', c[0])"
    )
    sch = scheduled(ROW_SUMS, steps)
    root = sch.get_sblock("root")
    loops = {
        sch.get(block).name: [sch.get(each).var.name for each in sch.get_loops(block)]
        for block in sch.get_child_blocks(root)
    }
    assert loops == {
        "A_local": ["ax0", "ax1"],
        "c_rf": ["i", "j_0", "j_1"],
        "c_init": ["i_init"],
        "c_update": ["i", "j_0"],
    }
    assert [each.name for each in sch.get(root).alloc_buffers] == ["C.rf", "A_local"]
