"""Schedules: an author's own transformations of loops and blocks, with TVM's names and results.

A primitive is a pure function of cursors that checks its own legality. `Schedule` adds handles and a trace.
"""

from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.handles import BlockRV, LoopRV
from tvmscript_tx.tir.schedule.instruction import Instruction, InstructionKind
from tvmscript_tx.tir.schedule.intrinsic import TensorIntrin
from tvmscript_tx.tir.schedule.schedule import Schedule, ScheduleDebugMask
from tvmscript_tx.tir.schedule.trace import Trace

__all__ = [
    "BlockRV",
    "Instruction",
    "InstructionKind",
    "LoopRV",
    "Schedule",
    "ScheduleDebugMask",
    "ScheduleError",
    "TensorIntrin",
    "Trace",
]
