import json

import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.tir.schedule import Schedule, ScheduleError, Trace

TEXT = """
@T.prim_func(s_tir=True)
def double(A: T.Buffer((8, 6), "float32"), B: T.Buffer((8, 6), "float32")):
    for i, j in T.grid(8, 6):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * 2.0
"""


def annotated_schedule():
    sch = Schedule(tx.parse(TEXT), seed=1)
    _, j = sch.get_loops("B")
    sch.annotate(j, "depth", sch.sample_categorical([2, 4, 8], [0.2, 0.3, 0.5]))
    sch.annotate("B", "remark", 'a "b0"\nimport os')
    return sch


def test_handles_outlive_the_steps_that_rebuild_their_statements():
    sch = Schedule(tx.parse(TEXT))
    block = sch.get_sblock("B")
    i, j = sch.get_loops(block)
    other = sch.copy()
    sch.annotate(block, "key", 1)
    assert [sch.get(loop).var.name for loop in (i, j)] == ["i", "j"]
    assert dict(sch.get(block).annotations) == {"key": 1}
    assert not other.get(block).annotations


def test_a_trace_replays_as_itself_as_json_and_as_python():
    sch = annotated_schedule()
    replays = [Schedule(tx.parse(TEXT), seed=seed) for seed in (2, 3, 4)]
    sch.trace.apply_to_schedule(replays[0])
    Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replays[1])
    exec("\n".join(sch.trace.as_python()), {"sch": replays[2]})
    for replay in replays:
        tx.assert_structural_equal(replay.mod, sch.mod)
        assert str(replay.trace) == str(sch.trace)


def test_a_refused_step_names_its_line_and_changes_nothing():
    sch = annotated_schedule()
    module, steps = sch.mod, len(sch.trace.insts)
    with pytest.raises(ScheduleError, match=r':5:\d+: the block "B" has no annotation "other"'):
        sch.unannotate("B", "other")
    assert sch.mod is module and len(sch.trace.insts) == steps


def test_a_statement_that_stands_twice_gets_two_handles():
    function = tx.parse(TEXT)
    nest = function.body.body
    sch = Schedule(function.replace(body=function.body.replace(body=ir.sequence(nest, nest))))
    first, second = sch.get_child_blocks("root")
    sch.annotate(sch.get_loops(first)[0], "key", 1)
    assert [len(sch.get(sch.get_loops(block)[0]).annotations) for block in (first, second)] == [1, 0]
