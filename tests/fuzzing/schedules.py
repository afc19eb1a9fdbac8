"""Takes random steps on random programs of blocks. No accepted step may change a result."""

import json
import math
import random
from typing import NamedTuple

import numpy as np

import tvmscript_tx as tx
from tests.fuzzing import batches
from tests.fuzzing.batches import Fault, crash
from tests.fuzzing.block_programs import SYMBOL, SYMBOL_VALUE, block_program
from tests.fuzzing.interpreter import Memory, interpret
from tests.fuzzing.steps import WEIGHTS, Steps
from tvmscript_tx.analysis.verify import verify
from tvmscript_tx.tir.schedule import Schedule, ScheduleError, Trace
from tvmscript_tx.tir.schedule.cursor import Cursor, LoopCursor
from tvmscript_tx.tir.schedule.instruction import KINDS

SEQUENCES = 20
"""For each seed, all on one program. The last is also replayed and compiled."""
_MOST_STEPS, _MOST_TRIES = 6, 12
_OFFERED = {kind.method: WEIGHTS[kind.method] for kind in KINDS.values() if kind.method in WEIGHTS}
_EXACT = 2**18  # Results below this leave room for every partial sum in a float32.


class Step(NamedTuple):
    name: str
    arguments: list
    before: object

    def __str__(self):
        return f"{self.before.script()}\n{self.name}({', '.join(map(str, self.arguments))})"


def check_seed(seed, counts, sequences=SEQUENCES, compiles=True):
    choices = random.Random(seed)
    case = Case(block_program(choices, is_hostile=seed % 2 == 1), choices)
    for _ in range(sequences):
        sch, history = Schedule(case.function), []
        for _ in range(_MOST_TRIES):
            _try_step(sch, choices, history, counts)
            if len(history) == _MOST_STEPS:
                break
        counts.update(sequences=1, unchanged=int(not history))
        _check_history(history, sch.mod["main"], case.find_mistake)
    _check_replay(case, sch)
    if compiles and all(abs(each) < _EXACT for each in case.expected):
        counts["compiled"] += 1
        _check_history(history, sch.mod["main"], case.find_compiled_mistake)


def _check_history(history, last, find_mistake):
    """If the last function is wrong, blame the first step that gave a wrong one."""
    if find_mistake(last):
        for step, result in zip([None, *history], [*(each.before for each in history), last], strict=True):
            if mistake := find_mistake(result):
                raise Fault(f"after `{step and step.name}` {mistake}", f"{step}\n{result.script()}")


class Case:
    """A program, its arguments, and what it makes of them."""

    def __init__(self, program, choices):
        self.program, self.function = program, tx.parse(program.text)
        self.shapes = [
            [SYMBOL_VALUE if n == SYMBOL else n for n in each.shape] for each in program.parameters
        ]
        self.arguments = [choices.choices(range(-4, 6), k=math.prod(shape)) for shape in self.shapes]
        self.expected = self.run(self.function)

    def run(self, function):
        memories = [
            Memory(shape, list(each)) for shape, each in zip(self.shapes, self.arguments, strict=True)
        ]
        interpret(function, memories)
        return [value for each in memories for value in each.values]

    def run_compiled(self, function, schedule):
        pairs = zip(self.shapes, self.arguments, strict=True)
        arrays = [np.array(values, self.program.dtype).reshape(shape) for shape, values in pairs]
        tx.compile(function, schedule=schedule)(*arrays)
        return [value for each in arrays for value in each.ravel().tolist()]

    def is_expected(self, results):
        """What the original takes from memory that it never wrote may be anything."""
        return all(a == b or a != a for a, b in zip(self.expected, results, strict=True))

    def find_mistake(self, function):
        try:
            verify(function)
            return None if self.is_expected(self.run(function)) else "the result changes"
        except Exception as error:
            return f"the function fails: {error!r}"

    def find_compiled_mistake(self, function):
        for schedule in False, True:
            try:
                if not self.is_expected(self.run_compiled(function, schedule)):
                    return f"the result changes when compiled with schedule={schedule}"
            except Exception as error:
                return f"compiling with schedule={schedule} fails: {crash(error, '')}"
        return None


def _try_step(sch, choices, history, counts):
    [name] = choices.choices(list(_OFFERED), _OFFERED.values())
    try:
        step = Step(name, list(getattr(Steps(sch.mod["main"], choices), name)()), sch.mod["main"])
        arguments = [_find_handle(sch, each) if isinstance(each, Cursor) else each for each in step.arguments]
    except IndexError:
        return
    module, length = sch.mod, len(sch.trace.insts)
    try:
        getattr(sch, name)(*arguments)
    except ScheduleError:
        counts["refused"] += 1
        if sch.mod is not module or len(sch.trace.insts) != length:
            raise Fault(f"a refused `{name}` changes the schedule", str(step)) from None
    except Exception as error:
        raise crash(error, str(step)) from None
    else:
        counts[name] += 1
        history.append(step)


def _find_handle(sch, cursor):
    """By the queries that a user has, so that the trace replays."""
    if isinstance(cursor, LoopCursor):
        return sch.get_loops(_find_handle(sch, cursor.child_blocks[0]))[len(cursor.loops)]
    if cursor.parent is None:
        return sch.get_sblock(cursor.stmt.name)
    scope = cursor.scope_root
    position = [each.stmt for each in scope.child_blocks].index(cursor.stmt)
    return sch.get_child_blocks(_find_handle(sch, scope))[position]


def _check_replay(case, sch):
    replay = Schedule(case.function)
    try:
        Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), replay)
        tx.assert_structural_equal(replay.mod, sch.mod)
    except Exception as error:
        raise crash(error, f"{case.program.text}\n{sch.trace}") from None


if __name__ == "__main__":
    batches.main(check_seed, __doc__)
