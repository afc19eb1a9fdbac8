"""An author's marks and partial schedules: what is scheduled in spite of them, and what stays."""

import contextlib
import os
import random

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule import programs
from tests.tir.autoschedule.comparing import assert_same_error, assert_same_values, numbers, parse, run
from tests.tir.autoschedule.test_scheduling import script
from tvmscript_tx import ir
from tvmscript_tx.target.record import target_for
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.scheduler import schedule_function
from tvmscript_tx.tir.schedule import Schedule, ScheduleError

SEEDS = range(int(os.environ.get("SCHEDULE_SEEDS", "3")))
AVX2 = target_for("haswell")
BIG = ", ".join(f'{name}: T.Buffer((256, 256), "float32")' for name in "ABC")

PRODUCT = """
for i in {i}:
    for j in {j}:
        for k in {k}:
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
"""


def product(**loops):
    return tx.parse(script(PRODUCT.format(**dict.fromkeys("ijk", "range(100)") | loops)))


def scheduled(function, target=AVX2):
    return schedule_function(function, target).function


def strategies(function, target=AVX2):
    return {each.block: each.strategy for each in schedule_function(function, target).report}


def kinds(function):
    return [loop.kind for loop in ir.find(function.body, ir.For)]


@pytest.mark.parametrize(
    "loops",
    [
        {"i": "T.parallel(100)"},
        {"j": "T.parallel(100)"},
        {"j": "T.vectorized(100)"},
        {"k": "T.unroll(100)"},
        {"i": "T.parallel(100)", "j": "T.vectorized(100)", "k": "T.unroll(100)"},
        {"i": 'T.serial(100, annotations={"pragma_auto_unroll_max_step": 16})'},
        {
            "i": 'T.thread_binding(100, thread="blockIdx.x")',
            "j": 'T.thread_binding(100, thread="threadIdx.x")',
        },
    ],
    ids=str,
)
def test_a_marked_product_gets_the_plain_one_s_code(loops):
    tx.assert_structural_equal(scheduled(product(**loops)), scheduled(product()))


def split_unevenly(schedule, i, j, k):
    (i0, i1), (j0, j1, j2) = schedule.split(i, [None, 32]), schedule.split(j, [None, 3, 8])
    k0, k1 = schedule.split(k, [7, None])
    schedule.reorder(i0, j0, k0, i1, j1, k1, j2)


def fuse_and_split(schedule, i, j, k):
    schedule.parallel(schedule.split(schedule.fuse(i, j), [None, 48])[0])


def split_twice(schedule, i, j, k):
    schedule.split(schedule.split(i, [None, 8])[1], [None, 3])


def fuse_tiles(schedule, i, j, k):
    (i0, i1), (j0, j1) = schedule.split(i, [None, 16]), schedule.split(j, [None, 16])
    schedule.reorder(i0, j0, k, i1, j1)
    schedule.parallel(schedule.fuse(i0, j0))


@pytest.mark.parametrize("steps", [split_unevenly, fuse_and_split, split_twice, fuse_tiles])
def test_split_and_fused_loops_are_still_a_contraction(steps):
    schedule = Schedule(product())
    steps(schedule, *schedule.get_loops(schedule.get_sblock("C")))
    assert strategies(schedule.mod["main"]) == {"C": Strategy.CONTRACTION}
    a, b, c = np.random.default_rng(0).integers(-3, 4, (3, 100, 100)).astype("float32")
    tx.compile(schedule.mod)["main"](a, b, c)
    np.testing.assert_array_equal(c, a @ b)


def take_random_steps(function, rng):
    schedule = Schedule(function)
    for name in [block.name for block in ir.find(function.body, ir.Block) if block.axes]:
        for _ in range(rng.randint(1, 5)):
            loops = list(schedule.get_loops(schedule.get_sblock(name)))
            at, step = rng.randrange(len(loops)), rng.choice(["split", "split", "fuse", "reorder", "mark"])
            with contextlib.suppress(ScheduleError):
                if step == "split":
                    schedule.split(loops[at], rng.sample([None, rng.choice([2, 3, 8, 16])], 2))
                elif step == "fuse":
                    schedule.fuse(*loops[at : at + 2])
                elif step == "reorder":
                    schedule.reorder(*rng.sample(loops, len(loops)))
                else:
                    rng.choice([schedule.parallel, schedule.vectorize, schedule.unroll])(loops[at])
    return schedule.mod["main"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["contraction", "convolution", "reduction", "pipeline"])
def test_random_partial_schedules_change_no_result(kind, seed):
    rng = random.Random(seed)
    while not (program := getattr(programs, kind)(rng)).blocks:
        pass
    plain, arguments = tx.parse(program.text()), dict(enumerate(program.arguments()))
    function = take_random_steps(plain, rng)
    for actual, expected in zip(run(function, arguments), run(plain, arguments, schedule=False), strict=True):
        np.testing.assert_array_equal(actual, expected, err_msg=function.script())


def tiled(rows=4, columns=16, outer="T.parallel", inner="T.vectorized"):
    body = f"""
    for i0 in {outer}({256 // rows}):
        for j0, k in T.grid({256 // columns}, 256):
            for i1 in T.unroll({rows}):
                for j1 in {inner}({columns}):
                    with T.sblock("C"):
                        vi = T.axis.spatial(256, i0 * {rows} + i1)
                        vj = T.axis.spatial(256, j0 * {columns} + j1)
                        vk = T.axis.reduce(256, k)
                        C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
    for i, j in T.grid(256, 256):
        A[i, j] = C[j, i]
    """
    return tx.parse(script(body, BIG))


@pytest.mark.parametrize("cpu", ["haswell", "skylake-avx512", "neoverse-n1"])
def test_a_fully_tiled_nest_stays_while_its_neighbour_is_scheduled(cpu):
    function, target = tiled(), target_for(cpu)
    assert strategies(function, target) == {"C": Strategy.UNSCHEDULED, "A": Strategy.ELEMENTWISE}
    assert next(ir.find(function.body, ir.For)) in ir.walk(scheduled(function, target))


@pytest.mark.parametrize(
    "lack",
    [
        {"outer": "range"},
        {"inner": "range"},
        {"rows": 1, "columns": 64},
        {"rows": 2, "columns": 8},
        {"rows": 32},
    ],
    ids=["threads", "vectors", "reuse", "accumulators", "registers"],
)
def test_a_tile_that_lacks_something_is_scheduled(lack):
    assert strategies(tiled(**lack))["C"] is Strategy.CONTRACTION


def test_a_parallel_loop_is_believed_and_its_body_scheduled():
    body = """
    for b in T.parallel(4):
        for i, j, k in T.grid(m, m, m):
            C[b, i, j] = C[b, i, j] + A[i, k] * A[j, k]
        D[order[b]] = C[b, 0, 0]
    """
    arguments = {
        "A": numbers(70, 70),
        "C": numbers(4, 70, 70),
        "D": numbers(4),
        "order": np.int32([2, 0, 3, 1]),
    }
    report = schedule_function(parse(body, arguments), AVX2).report
    assert [each.strategy for each in report[:2]] == [Strategy.PARALLEL, Strategy.CONTRACTION]
    assert_same_values(body, **arguments)


@pytest.mark.parametrize("allocate", ["T.sblock_alloc_buffer", "T.alloc_buffer"])
@pytest.mark.parametrize("afterwards", ["", "C[0, 0, 0] = scratch[1, 1]"])
def test_iterations_that_share_scratch_do_not_race(allocate, afterwards):
    body = f"""
    scratch = {allocate}((90, 90), "float32")
    for b in T.parallel(n):
        for i, j in T.grid(90, 90):
            scratch[i, j] = A[b, i, j] + 1
        for i, j, k in T.grid(90, 90, 90):
            C[order[b], i, j] = C[order[b], i, j] + scratch[i, k] * scratch[j, k]
        for i, j in T.grid(90, 90):
            A[b, i, j] = scratch[j, i]
    {afterwards}
    """
    order = np.arange(24, dtype="int32")[::-1].copy()
    assert_same_values(body, order=order, A=numbers(24, 90, 90), C=numbers(24, 90, 90))


@pytest.mark.filterwarnings("ignore:.*parallel-race")
@pytest.mark.parametrize("mark", ["T.parallel", "T.vectorized", "T.unroll"])
def test_a_marked_plain_sum_keeps_its_order(mark):
    body = f"""
    for i in range(n):
        for k in {mark}(300):
            C[i] = C[i] + A[i, k]
    """
    spread = np.random.default_rng(0).standard_normal((200, 300)).astype("float32")
    assert_same_values(body, C=numbers(200), A=spread)


def test_a_reordered_update_that_is_no_sum_keeps_its_order():
    body = """
    for i, low, high in T.grid(n, 8, 8):
        with T.sblock("C"):
            vi = T.axis.spatial(n, i)
            vk = T.axis.reduce(64, high * 8 + low)
            C[vi] = C[vi] * 3 + A[vi, vk]
    """
    assert_same_values(body, C=numbers(200, dtype="int32"), A=numbers(200, 64, dtype="int32"))


@pytest.mark.parametrize(
    ("position", "guard"),
    [
        ("i * 8 + j", "i * 8 + j < 150"),
        ("i * 8 + j", "j < 5"),
        ("i * 8 + j", "i * 8 + j >= 3"),
        ("i * 8 + j", "i + j < 9"),
        ("i * 7 + j", "i * 7 + j < 150"),
        ("i * 9 + j", "i * 9 + j < 150"),
    ],
)
def test_tiles_with_gaps_overlaps_and_odd_guards_run_each_instance_once(position, guard):
    body = f"""
    for i, r, j in T.grid(20, n, 8):
        with T.sblock("C"):
            vr = T.axis.spatial(n, r)
            v = T.axis.spatial(200, {position})
            T.where({guard})
            C[vr, 0, v] = C[vr, 0, v] + 1
    """
    assert_same_values(body, C=numbers(50, 1, 200))


def test_a_split_without_its_guard_is_still_checked():
    body = """
    for r, i, j in T.grid(n, 13, 8):
        with T.sblock("C"):
            vr = T.axis.spatial(n, r)
            v = T.axis.spatial(104, i * 8 + j)
            C[vr, v] = 1
    """
    assert_same_error(IndexError, body, C=numbers(1, 100))


@pytest.mark.parametrize(
    ("inner", "stays"),
    [("range(8)", False), ("range(T.Cast('int32', A[i, 0]))", True)],
    ids=["known", "data"],
)
def test_a_parallel_loop_that_is_sure_to_be_short_needs_no_threads(inner, stays):
    function = tx.parse(script(f"for i in T.parallel(8):\n    for j in {inner}:\n        C[i, j] = A[i, j]"))
    assert (ir.ForKind.PARALLEL in kinds(scheduled(function))) is stays


def test_a_small_grid_of_blocks_needs_no_threads():
    function = tx.parse(script('for i in T.thread_binding(8, thread="blockIdx.x"):\n    C[i, 0] = A[0, i]'))
    assert kinds(scheduled(function)) == [ir.ForKind.SERIAL]


def test_a_local_buffer_outside_its_threads_is_still_each_thread_s_own():
    body = """
    for i in T.thread_binding(n, thread="blockIdx.x"):
        total = T.alloc_buffer((1,), "float32", scope="local")
        total[0] = 0
        for j in T.thread_binding(8, thread="threadIdx.x"):
            total[0] = total[0] + A[i, j]
        for j in T.thread_binding(8, thread="threadIdx.x"):
            C[i, 0, j] = total[0]
    """
    assert_same_values(body, C=numbers(50, 1, 8), A=numbers(50, 8))


def test_threads_that_share_memory_stay_as_written():
    body = """
    row = T.sblock_alloc_buffer((100,), "float32", scope="shared")
    for i in T.thread_binding(100, thread="blockIdx.x"):
        for j in T.thread_binding(100, thread="threadIdx.x"):
            row[j] = A[i, j]
            C[i, j] = row[99 - j]
    """
    function = tx.parse(script(body))
    assert scheduled(function) is function
