"""What must hold after every pass: the IR is valid, prints, and reads back as the same IR."""

import inspect
from contextlib import contextmanager
from functools import wraps

import pytest

import tvmscript_tx as tx
from tvmscript_tx.analysis.verify import verify_module
from tvmscript_tx.driver import pipeline as compiler
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.tir.autoschedule import functions as autoschedule
from tvmscript_tx.tir.transform import pipeline


def assert_reads_back(ir):
    """Verify, print, parse and compare a module or a function. Gives what was read."""
    verify_module(ir if isinstance(ir, IRModule) else IRModule.from_expr(ir))
    again = tx.parse(ir.script())
    tx.assert_structural_equal(ir, again)
    return again


@contextmanager
def check_each_step(check=assert_reads_back):
    """Call `check` on what enters the pipeline, and on each change. Gives the steps' names, as they run."""
    steps, latest = [], [None]

    def check_after(name, ir):
        steps.append(name)
        if ir is not latest[0]:
            latest[0] = ir
            try:
                check(ir)
            except Exception as error:
                pytest.fail(f"after {name}: {error}")

    def instrument(step):
        @wraps(step)
        def run(*args, **keywords):
            if isinstance(args[0], PrimFunc):
                check_after(f"what precedes {step.__name__}", args[0])
            result = step(*args, **keywords)
            ir = result[0] if isinstance(result, tuple) else result
            if isinstance(ir, PrimFunc | IRModule):
                check_after(step.__name__, ir)
            return result

        return run

    with pytest.MonkeyPatch.context() as patch:
        for home in pipeline, compiler:
            for name, step in inspect.getmembers(home, inspect.isfunction):
                if str(step.__annotations__.get("return")).endswith("PrimFunc"):
                    patch.setattr(home, name, instrument(step))
        patch.setattr(autoschedule, "schedule_function", instrument(autoschedule.schedule_function))
        patch.setattr(compiler.Unit, "lowered", instrument(compiler.Unit.lowered))
        yield steps
