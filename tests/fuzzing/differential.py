"""Compares compiled random programs with an independent evaluation, and reads back what each prints."""

import ast
import random
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

import tvmscript_tx as tx
from tests.fuzzing import batches, graphs, kernels, programs, reference, sizes
from tests.fuzzing.batches import Fault, crash
from tvmscript_tx import tvm
from tvmscript_tx.tir.autoschedule import scheduler

MODES = {"scheduled": {}, "unscheduled": {"schedule": False}, "unchecked": {"checked": False}}
KINDS = (
    *(*["small"] * 5, "sizes", "large", "product", "kernel", "graph"),
    *(*["small"] * 4, "marked", "symmetric", "extremes", "bytes", "kernel", "graph"),
)
"""What a seed stands for, by turns."""
_WRITERS = {
    "small": programs.small_programs,
    "large": programs.large_program,
    "kernel": kernels.kernel,
    "product": kernels.narrow_product,
    "marked": kernels.marked_kernel,
    "symmetric": kernels.symmetric_product,
    "extremes": kernels.extremes,
    "bytes": kernels.byte_product,
}
_MARGIN, _UNTOUCHED = 256, 0xA5


def built(text):
    """The IR of a script that is right, once it is known to print as a script that means the same."""
    ir = _attempt(text, tx.parse, text)
    assert_round_trip(ir, text)
    return ir


def assert_round_trip(ir, text):
    printed = _attempt(text, ir.script)
    again = _attempt(f"{printed}\nprinted from\n{text}", tx.parse, printed, stage="printed text ")
    if not tx.structural_equal(ir, again):
        raise Fault("printed text differs", f"{printed}\nprinted from\n{text}")


def _attempt(text, step, *args, stage="", **options):
    try:
        return step(*args, **options)
    except tx.ScriptError as error:
        raise Fault(f"{stage}refused: {error.diagnostics[0].code}", f"{error}\n{text}") from None
    except Exception as error:
        raise crash(error, text) from error


@contextmanager
def _watching_the_scheduler():
    """Gives the names of the functions that it changes meanwhile."""
    changed, schedule = set(), scheduler.schedule_function

    def watched(function, machine):
        result = schedule(function, machine)
        if result.function is not function:
            changed.add(function.name)
        return result

    with mock.patch.object(scheduler, "schedule_function", watched):
        yield changed


def check_script(script, modes=MODES):
    """Raise `Fault` unless each program of `script` computes what the reference does. Gives counts."""
    text = script.text()
    outcomes, ir = list(_outcomes(script, text)), built(text)
    with _watching_the_scheduler() as changed:
        for mode in modes:
            function = _attempt(text, _main, ir, mode)
            for number, call, outcome in outcomes:
                which = [number] * (len(script.bodies) > 1)
                if (outcome or mode != "unchecked") and (
                    problem := _difference(function, call, which, outcome)
                ):
                    kind, detail = problem
                    raise Fault(f"{kind} when {mode}", f"program {number}: {detail}\n{call}\n{text}")
    return _counted(script, outcomes, changed)


def _main(ir, mode):
    return tx.compile(ir, **MODES[mode])["main"]


def _outcomes(script, text):
    """Each call that the manual decides, with what it gives; None if it stores outside a buffer."""
    last = ast.parse(text).body[-1]
    functions = {each.name: each for each in (last.body if isinstance(last, ast.ClassDef) else [last])}
    for number in range(len(script.bodies)):
        for call in script.calls:
            try:
                yield number, call, reference.run(script, functions, script.name(number), call)
            except reference.StoreOutside:
                yield number, call, None
            except reference.Undecided:
                pass


def _counted(script, outcomes, changed):
    """A program counts only if a call of it was compared in every mode."""
    compared = {script.name(number) for number, _, outcome in outcomes if outcome}
    counts = Counter(
        {"programs": len(compared), "programs changed by the scheduler": len(compared & changed)}
    )
    counts["programs not compared"] = len(script.bodies) - len(compared)
    for _, _, outcome in outcomes:
        counts["calls" if outcome else "calls that raise IndexError"] += 1
    return counts


def _fenced(array):
    """A copy of `array` with the same strides, and the bytes that it lies in. The others are guards."""
    reaches = [max(length - 1, 0) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    storage = np.full(sum(map(abs, reaches)) + array.itemsize + 2 * _MARGIN, _UNTOUCHED, "uint8")
    first = _MARGIN - sum(each for each in reaches if each < 0)
    copy = np.ndarray(array.shape, array.dtype, storage, first, array.strides)
    copy[...] = array
    return copy, storage


def _has_stray_store(array, storage):
    """Whether a guard has changed. It overwrites the elements to tell."""
    array.view(f"uint{8 * array.itemsize}")[...] = int.from_bytes([_UNTOUCHED] * array.itemsize, "little")
    return (storage != _UNTOUCHED).any()


def _difference(function, call, which, outcome):
    """The kind and the detail of the first way in which a native call is wrong."""
    fenced = {id(each): _fenced(each) for each in call.values() if isinstance(each, np.ndarray)}
    arguments = {
        name: fenced[id(each)][0] if id(each) in fenced else each.number for name, each in call.items()
    }
    try:
        result = function(*arguments.values(), *which)
    except Exception as error:
        is_due = outcome is None and isinstance(error, IndexError)
        return None if is_due else (f"{type(error).__name__} raised", str(error))
    if outcome is None:
        return "no IndexError", "it stores outside a buffer"
    expected, arrays = outcome
    if expected is not None and not _agrees(result, expected):
        return "wrong result", f"it returns {result}, not {expected.number}"
    for name, values in arrays.items():
        for at, (number, value) in enumerate(zip(reference.numbers_of(arguments[name]), values, strict=True)):
            if not _agrees(number, value):
                return "wrong result", f"element {at} of {name} is {number}, not {value.number}"
    stray = [name for name in arrays if _has_stray_store(*fenced[id(call[name])])]
    return ("stray store", f"it writes beside {stray[0]}") if stray else None


def _agrees(number, value):
    """Every NaN is alike, and the two zeros are not."""
    if value.number is None:
        return True
    return (
        repr(float(number)) == repr(value.number) if type(value.number) is float else number == value.number
    )


def check_graph(graph, modes=MODES):
    """Raise `Fault` unless the Relax function gives what NumPy did, and leaves its arguments as they were."""
    ir = built(graph.text)
    forms = [(mode, ir, mode, []) for mode in modes]
    if "scheduled" in modes:
        fused = _attempt(graph.text, _fuse, ir)
        forms += [("bound", ir, "scheduled", graph.weights), ("fused", fused, "scheduled", graph.weights[1:])]
    with _watching_the_scheduler() as changed:
        for label, module, mode, bound in forms:
            given = [each.copy() for each in graph.arguments]
            weights = {f"x{at}": given[at] for at in bound} or None
            function = _attempt(graph.text, tx.compile, module, weights, **MODES[mode])["main"]
            results = _attempt(graph.text, function, *(x for at, x in enumerate(given) if at not in bound))
            for got, expected in zip([*results, *given], [*graph.results, *graph.arguments], strict=True):
                if got.dtype != expected.dtype or not np.array_equal(got, expected):
                    detail = f"{got!r}\nnot\n{expected!r}\nwith {bound} bound\n{graph.text}"
                    raise Fault(f"wrong graph result when {label}", detail)
    return Counter({"graphs": 1, "graphs changed by the scheduler": int(bool(changed))})


def _fuse(module):
    for name in "ConvertToDataflow", "LegalizeOps", "AnnotateTIROpPattern", "FuseOps", "FuseTIR":
        module = getattr(tvm.relax.transform, name)()(module)
    return module


def check_sizes(script, modes=MODES):
    """Raise `Fault` unless values wrap, and just the sizes that overflow raise."""
    ir, counts = built(script.text), Counter(programs=script.programs)
    for mode in modes:
        function = _attempt(script.text, _main, ir, mode)
        for arguments, outcome in script.calls:
            out = np.zeros(3, "int64")
            try:
                function(*arguments, out)
                got, is_right = out.tolist(), out.tolist() == outcome.numbers and not outcome.must_raise
            except Exception as error:
                got, is_right = (
                    error,
                    isinstance(error, OverflowError) and (outcome.must_raise or outcome.may_raise),
                )
            if not is_right:
                shown = [getattr(each, "shape", each) for each in arguments]
                raise Fault(f"wrong size when {mode}", f"{got!r}, not {outcome}, for {shown}\n{script.text}")
    counts.update(
        "calls that raise OverflowError" if each.must_raise else "calls" for _, each in script.calls
    )
    return counts


def kind_of(seed):
    return KINDS[seed % len(KINDS)]


def script_for(seed):
    """The TensorIR script that a seed stands for."""
    return _WRITERS[kind_of(seed)](random.Random(seed))


def case(seed, counts, modes=MODES):
    if kind_of(seed) == "graph":
        counts.update(check_graph(graphs.graph(random.Random(seed)), modes))
    elif kind_of(seed) == "sizes":
        counts.update(check_sizes(sizes.sizes(random.Random(seed)), modes))
    else:
        counts.update(check_script(script_for(seed), modes))


if __name__ == "__main__":
    batches.main(case, __doc__, KINDS)
