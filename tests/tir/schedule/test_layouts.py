"""Steps on layouts, padding and tiles: a script before, the steps, and a script after or a refusal."""

import json

import pytest

import tvmscript_tx as tx
from tests.tir.schedule.stages import alloc, function, loop, results, scheduled, stage, total
from tvmscript_tx.tir.schedule import Schedule, ScheduleError, Trace

DOUBLE, ADD_ONE = "B[vi, vj] = A[vi, vj] * 2", "C[vi, vj] = B[vi, vj] + 1"
PIPELINE = alloc(), stage("b", DOUBLE), stage("c", ADD_ONE)
COPY = (stage("c", "C[vi, vj] = A[vi, vj]"),)
SHIFTED = "C[vi, vj] = T.if_then_else(vi >= 2 and vi < 7, A[vi - 2, vj], 9)"
RECURRENCE = (stage("c", "C[vi, vj] = A[vi, vj] + T.if_then_else(vi > 0 and vj < 5, C[vi - 1, vj + 1], 0)"),)
TILES = "o, t = sch.split(c[0], [None, 4]);"


def reduction(body):
    return (stage("c", body, vj="R(6, j)"),)


ROW_SUMS = reduction(total("C[vi, 0]", "A[vi, vj]"))
HORNER = reduction("with T.init():\n    C[vi, 0] = 0\nC[vi, 0] = C[vi, 0] * 2 + A[vi, vj]")

FORMS = {
    "a packed temporary": (
        PIPELINE,
        "sch.transform_layout('b', 'B', lambda i, j: (i // 4, j, i % 4))",
        (
            alloc(shape=(2, 6, 4)),
            stage("b", "B[vi // 4, vj, vi % 4] = A[vi, vj] * 2"),
            stage("c", "C[vi, vj] = B[vi // 4, vj, vi % 4] + 1"),
        ),
    ),
    "padding that its producer writes": (
        PIPELINE,
        "sch.transform_layout('b', ('write', 0), lambda *i, j: (*i, j // 4, j % 4), pad_value=7)",
        (
            alloc(shape=(8, 2, 4)),
            stage(
                "b",
                "B[vi, vj, vk] = T.if_then_else(vj == 1 and vk >= 2, 7, A[vi, vj * 4 + vk] * 2)",
                "i, j, k in T.grid(8, 2, 4)",
                vj="S(2, j)",
                vk="S(4, k)",
            ),
            stage("c", "C[vi, vj] = B[vi, vj // 4, vj % 4] + 1"),
        ),
    ),
    "fused axes": (
        COPY,
        "sch.transform_block_layout('c', lambda i, j: j * 8 + i)",
        (stage("c", "C[vi % 8, vi // 8] = A[vi % 8, vi // 8]", "i in range(48)", "S(48, i)", None),),
    ),
    "a reindexed input": (
        (stage("c", "C[vi, vj] = A[7 - vi, 0]"),),
        "sch.reindex('c', 'A')",
        (
            alloc(shape=(8,)),
            stage("b", "B[vi] = A[7 - vi, 0]", "i in range(8)", vj=None),
            stage("c", "C[vi, vj] = B[vi]"),
        ),
    ),
    "a padded sum": (
        ROW_SUMS,
        "sch.pad_einsum('c', [1, 4])",
        (
            alloc(shape=(8, 8)),
            stage(
                "b", "B[vi, vj] = T.if_then_else(vj < 6, A[vi, vj], 0)", "i, j in T.grid(8, 8)", vj="S(8, j)"
            ),
            stage("c", total("C[vi, 0]", "B[vi, vj]"), "i, j in T.grid(8, 8)", vj="R(8, j)"),
        ),
    ),
    "a border of its own": (
        (stage("c", SHIFTED),),
        "assert sch.can_decompose_padding('c', c[0]); sch.decompose_padding('c', c[0])",
        (
            stage("fill", "C[vi, vj] = 9"),
            stage("c", "C[vi + 2, vj] = A[vi, vj]", "i, j in T.grid(5, 6)", "S(5, i)"),
        ),
    ),
    "a block of a tile": (
        COPY,
        TILES + "sch.blockize(t)",
        (
            stage(
                "tile",
                stage("c", "C[vo * 4 + vi, vj] = A[vo * 4 + vi, vj]", "i, j in T.grid(4, 6)", "S(4, i)"),
                "o in range(2)",
                None,
                None,
                vo="S(2, o)",
                unit="S(1, 0)",
            ),
        ),
    ),
    "another scope": (
        PIPELINE,
        "sch.set_scope('b', 0, 'local')",
        (alloc(scope="local"), *PIPELINE[1:]),
    ),
    "another dtype": (
        PIPELINE,
        "sch.unsafe_set_dtype('b', 0, 'int64')",
        (
            alloc(dtype="int64"),
            stage("b", "B[vi, vj] = T.Cast('int64', A[vi, vj] * 2)"),
            stage("c", "C[vi, vj] = T.Cast('int32', B[vi, vj]) + 1"),
        ),
    ),
    "an alignment that replaces an earlier one": (
        PIPELINE,
        "sch.storage_align('b', 0, 0, 8, 0); sch.storage_align('b', 0, -2, 8, 9)",
        (alloc(), stage("b", "T.sblock_attr({'buffer_dim_align': [[0, 0, 8, 1]]})\n" + DOUBLE), PIPELINE[2]),
    ),
    "a declared region": (
        COPY,
        "sch.annotate_buffer_access('c', 0, 'read', lambda i, j: ((i - 1, i + 1), j))",
        (
            stage(
                "c",
                "T.reads(A[vi - 1 : vi - 1 + 2, vj : vj + 1])\nT.writes(C[vi, vj])\n"
                "T.sblock_attr({'explicit_read_region': [T.int32(0)]})\nC[vi, vj] = A[vi, vj]",
            ),
        ),
    ),
}

TRAPS = {
    "a swizzle": (PIPELINE, "sch.transform_layout('b', 'B', lambda i, j: (i, (i + j) % 6))"),
    "padding beside a recurrence": (
        (
            alloc(),
            stage("b", "B[vi, vj] = T.if_then_else(vi > 0, B[vi - 1, vj], 0) + A[vi, vj]"),
            PIPELINE[2],
        ),
        "sch.transform_layout('b', 'B', lambda i, j: (j // 4, 7 - i, j % 4), lambda a, b, c: a + c)",
    ),
    "fusing a recurrence in its order": (
        RECURRENCE,
        "sch.transform_block_layout('c', lambda i, j: i * 6 + j)",
    ),
    "splitting ordered terms": (HORNER, "sch.transform_block_layout('c', lambda i, j: (j // 2, i, j % 2))"),
    "summing backwards": (ROW_SUMS, "sch.transform_block_layout('c', lambda i, j: (5 - j, i))"),
    "reindexing an update": (
        (stage("c", "C[vi, vj] = C[vi, vj] + A[vi, vj]"),),
        "sch.reindex('c', ('write', 0))",
    ),
    "reindexing a partial write": (
        (stage("c", "if A[vi, vj] > 0:\n    C[vi, vj] = 1"),),
        "sch.reindex('c', 'C')",
    ),
    "padding a result that is one column": (ROW_SUMS, "sch.pad_einsum('c', [3, 4])"),
    "padding part of a buffer": (
        (stage("c", total("C[vi, 0]", "A[vi, vj]"), "i, j in T.grid(7, 5)", "S(7, i)", "R(5, j)"),),
        "sch.pad_einsum('c', [4, 2])",
    ),
    "a tile of a sum": (
        ROW_SUMS,
        TILES + "p, q = sch.split(c[1], [2, 3]); sch.reorder(p, t); sch.blockize(t)",
    ),
    "a tile whose guarded load is never made": (
        (stage("c", SHIFTED, "i, j in T.grid(1, 6)", "S(1, i)"),),
        "sch.blockize(c[0])",
    ),
    "a block of two blocks": (PIPELINE, "sch.blockize([sch.get_sblock('b'), sch.get_sblock('c')])"),
    "the border of uneven tiles": (
        (stage("c", SHIFTED),),
        "o, t = sch.split(c[0], [None, 3]); sch.decompose_padding('c', t)",
    ),
}

REFUSALS = {
    "two elements in one place": (
        PIPELINE,
        "sch.transform_layout('b', 'B', lambda i, j: i * 4 + j, assume_injective_transform=True)",
        "puts two elements of `B` in one place",
    ),
    "a false inverse": (
        PIPELINE,
        "from tvmscript_tx.ir.index_map import IndexMap as M\n"
        "sch.transform_layout('b', 'B', M.from_func(lambda i, j: (i // 2, j), 2, lambda i, j: (i * 2, j)))",
        "puts two elements",
    ),
    "gaps without a value": (
        PIPELINE,
        "sch.transform_layout('b', 'B', lambda i, j: (i * 2, j))",
        "pad_value",
    ),
    "a negative index": (PIPELINE, "sch.transform_layout('b', 'B', lambda i, j: (i - 1, j))", "negative"),
    "a layout under a view": (
        (
            alloc(),
            PIPELINE[1],
            stage("c", "V = T.match_buffer(B[vi, 0:6], (6,), 'int32')\nC[vi, vj] = V[vj]"),
        ),
        "sch.transform_layout('b', 'B', lambda i, j: (j, i))",
        "`B` is viewed",
    ),
    "transposing a recurrence": (RECURRENCE, "sch.transform_block_layout('c', lambda i, j: (j, i))", "order"),
    "reversing ordered terms": (
        HORNER,
        "sch.transform_block_layout('c', lambda i, j: (i, 5 - j))",
        "commute",
    ),
    "axes of two kinds": (ROW_SUMS, "sch.transform_block_layout('c', lambda i, j: i * 6 + j)", "mixes"),
    "reindexing a guarded load": ((stage("c", SHIFTED),), "sch.reindex('c', 'A')", "outside `A`"),
    "reindexing what the nest writes": (
        (alloc(), loop("i, j in T.grid(8, 6)", stage("b", DOUBLE, None), stage("c", ADD_ONE, None))),
        "sch.reindex('c', 'B')",
        "`B` is written within",
    ),
    "padding a maximum": (
        reduction("with T.init():\n    C[vi, 0] = -99\nC[vi, 0] = T.max(C[vi, 0], A[vi, vj])"),
        "sch.pad_einsum('c', [1, 4])",
        "zeros along `vj`",
    ),
    "padding terms that are not zero": (
        reduction(total("C[vi, 0]", "(A[vi, vj] + 1)")),
        "sch.pad_einsum('c', [1, 4])",
        "zeros along `vj`",
    ),
    "padding a divisor": (
        (stage("c", "C[vi, vj] = 9 // A[vi, vj]"),),
        "sch.pad_einsum('c', [3, 1])",
        "division",
    ),
    "padding a guarded load": (
        (stage("c", "C[vj, 0] = T.if_then_else(vi < 8, A[vi, vj], 0)", "i, j in T.grid(9, 6)", "R(9, i)"),),
        "sch.pad_einsum('c', [1, 4])",
        "outside `A`",
    ),
    "uneven tiles": (COPY, "o, t = sch.split(c[0], [None, 3]); sch.blockize(t)", "differs between tiles"),
    "an init that runs twice in a tile": (
        (stage("c", total("C[vi, 0]", "A[vi, vj]"), "i, r, j in T.grid(8, 2, 6)", vj="R(6, j)"),),
        "sch.blockize(c[0])",
        "cannot run once",
    ),
    "a fill that an earlier reader would see": (
        (
            loop(
                "i in range(8)",
                stage("b", "A[vi, vj] = C[7, vj]", "j in range(6)"),
                stage("c", "C[vi, vj] = T.if_then_else(vj < 4, 1, 0)", "j in range(6)"),
            ),
        ),
        "sch.decompose_padding('c', c[0])",
        "filled too early",
    ),
    "the scope of a parameter": (COPY, "sch.set_scope('c', 0, 'shared')", "not allocated by a block"),
}


@pytest.mark.parametrize(("before", "steps", "after"), FORMS.values(), ids=FORMS)
def test_a_step_gives_its_form_and_replays(before, steps, after):
    sch = scheduled(before, steps)
    tx.assert_structural_equal(sch.mod["main"], function(*after))
    assert results(sch.mod["main"]) == results(function(*before))
    stored, printed = Schedule(function(*before)), Schedule(function(*before))
    Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), stored)
    exec("\n".join(sch.trace.as_python()), {"sch": printed})
    tx.assert_structural_equal([stored.mod, printed.mod], [sch.mod, sch.mod])


@pytest.mark.parametrize(("before", "steps"), TRAPS.values(), ids=TRAPS)
def test_a_step_keeps_the_results(before, steps):
    after = scheduled(before, steps).mod["main"]
    assert not tx.structural_equal(after, function(*before))
    assert results(after) == results(function(*before))


@pytest.mark.parametrize(("before", "steps", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_an_illegal_step_is_refused_at_its_line(before, steps, reason):
    with pytest.raises(ScheduleError, match=reason) as refusal:
        scheduled(before, steps)
    assert refusal.value.span.line > 2
