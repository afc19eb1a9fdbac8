"""Compares compiled random programs with an independent evaluation, and reads back what each prints."""

import ast
import random
import re
from collections import Counter

import numpy as np

import tvmscript_tx as tx
from tests.fuzzing import batches, graphs, programs, reference
from tests.fuzzing.batches import Fault, crash

MODES = {"scheduled": {}, "unscheduled": {"schedule": False}, "checked": {"checked": True}}
PROGRAMS_IN_A_MODULE = 12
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


def check_script(script, modes=MODES, counts=None):
    """Raise `Fault` unless each TensorIR program of `script` computes what the reference does."""
    counts, text = Counter() if counts is None else counts, script.text()
    outcomes = list(_outcomes(script, text))
    ir = built(text)
    for mode in modes:
        function = _attempt(text, lambda: tx.compile(ir, **MODES[mode])["main"])  # noqa: B023
        compared = set()
        for number, call, outcome in outcomes:
            if outcome is not None or mode == "checked":
                which = [number] * (len(script.bodies) > 1)
                if problem := _difference(function, call, which, outcome):
                    kind, detail = problem
                    raise Fault(f"{kind} when {mode}", f"program {number}: {detail}\n{call}\n{text}")
                compared.add(number)
        counts[f"programs {mode}"] += len(compared)
    counts["programs"] += len({number for number, _, outcome in outcomes if outcome or "checked" in modes})


def _outcomes(script, text):
    """Each call that the manual decides, with what it gives; None if it stores outside a buffer."""
    definition = ast.parse(text).body[-1]
    for number, function in enumerate([definition] if len(script.bodies) == 1 else definition.body[:-1]):
        promises_independence = re.search("parallel|vectorized|Idx|reduce|remap", str(script.bodies[number]))
        for call in script.calls:
            if promises_independence and call.arguments.get("A") is call.arguments.get("B"):
                continue
            try:
                yield number, call, reference.run(function, script.generation, *call)
            except reference.StoreOutside:
                yield number, call, None
            except reference.Undecided:
                pass


def _difference(function, call, which, outcome):
    """The kind and the detail of the first way in which a native call is wrong."""
    arguments, storages = dict(call.arguments), {}
    for name, each in arguments.items():
        if isinstance(each, np.ndarray):
            same = [storages[other] for other in storages if call.arguments[other] is each]
            storages[name] = same[0] if same else np.full(each.nbytes + 2 * _MARGIN, _UNTOUCHED, "uint8")
            arguments[name] = storages[name][_MARGIN:-_MARGIN].view(each.dtype).reshape(each.shape)
            arguments[name][...] = each
        else:
            arguments[name] = each.number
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
        if (storages[name][:_MARGIN] != _UNTOUCHED).any() or (storages[name][-_MARGIN:] != _UNTOUCHED).any():
            return "stray store", f"it writes beside {name}"
        for at, (number, value) in enumerate(zip(reference.numbers_of(arguments[name]), values, strict=True)):
            if not _agrees(number, value):
                return "wrong result", f"element {at} of {name} is {number}, not {value.number}"
    return None


def _agrees(number, value):
    """Every NaN is alike, and the two zeros are not."""
    if value.number is None:
        return True
    return (
        repr(float(number)) == repr(value.number) if type(value.number) is float else number == value.number
    )


def check_graph(graph, modes=MODES, counts=None):
    """Raise `Fault` unless the Relax function gives what NumPy did, and leaves its arguments as they were."""
    counts, ir = Counter() if counts is None else counts, built(graph.text)
    for mode in modes:
        arguments = [each.copy() for each in graph.arguments]
        results = _attempt(graph.text, lambda: tx.compile(ir, **MODES[mode])["main"](*arguments))  # noqa: B023
        for got, expected in zip([*results, *arguments], [*graph.results, *graph.arguments], strict=True):
            if got.dtype != expected.dtype or not np.array_equal(got, expected):
                raise Fault(f"wrong graph result when {mode}", f"{got!r}\nnot\n{expected!r}\n{graph.text}")
        counts[f"graphs {mode}"] += 1
    counts["graphs"] += 1


def case(seed, counts):
    """Of each ten seeds, one is a graph and one a large program, which run in every mode.

    Each of the others is a module of small programs, which runs in one.
    """
    choices = random.Random(seed)
    if seed % 10 == 9:
        check_graph(graphs.graph(choices), counts=counts)
    else:
        check_script(*script_for(seed), counts)


def script_for(seed):
    """The TensorIR script that a seed stands for, and its modes."""
    if seed % 10 == 8:
        return programs.large_program(random.Random(seed)), list(MODES)
    return programs.small_programs(random.Random(seed), PROGRAMS_IN_A_MODULE), [list(MODES)[seed % 3]]


if __name__ == "__main__":
    batches.main(case, __doc__)
