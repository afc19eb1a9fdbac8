"""`run` against expected results, the line that makes a NaN, and `bench` against a stored run."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tvmscript_tx.tools.run.comparison import compare_results

KERNELS = """\
import numpy as np
from tvm.script import ir as I, relax as R, tirx as T

@T.prim_func
def sums(a: T.handle, b: T.handle):
    m, n = T.int64(), T.int64()
    A = T.match_buffer(a, (m, n), "float32")
    B = T.match_buffer(b, (m,), "float32")
    for i, k in T.grid(m, n):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                B[vi] = 0.0
            B[vi] += A[vi, vk]

@T.prim_func
def double(A: T.Buffer((4,), "float32")):
    for i in range(4):
        A[i] *= 2.0

@R.function
def both(x: R.Tensor((2, 3), "float32")):
    return (R.exp(x), R.argmax(x, axis=1))

def by_name(n, A): return A[:, :n].sum(1)
def in_order(x): return x.sum(1)
def filling(x, y): y[:] = x.sum(1)
def as_dict(x): return {"B": x.sum(1)}
def twice(x): x *= 2
def pair(v): return np.exp(v), v.argmax(1)
def wrong(x): return x.sum(1) + (np.arange(len(x)) == 3)
def broken(x): return x.no_such_thing
def needy(p, q, r): pass
"""


@pytest.fixture
def run(cli):
    Path("k.py").write_text(KERNELS)
    return lambda *words: cli("run", "k.py", *words)


@pytest.mark.parametrize(
    ("function", "reference"),
    [("sums", f"k:{name}") for name in ("by_name", "in_order", "filling", "as_dict")]
    + [("double", "k.py:twice"), ("both", "k:pair")],
)
def test_a_reference_may_take_and_give_its_arrays_in_several_ways(run, function, reference):
    result = run(function, "--reference", reference)
    assert result.exit_code == 0 and "agrees" in result.stdout and "not compared" not in result.stdout


def test_a_difference_is_shown_where_it_is_largest(run):
    result = run("sums", "m=8", "n=2", "A=1", "--reference", "k:wrong")
    assert result.exit_code == 1 and "`B` differs in 1 of 8 elements" in result.stdout
    assert result.stdout.splitlines()[-1].split() == ["B[3]", "2", "3", "-1"]
    assert run("sums", "--reference", "k:wrong", "--atol", "1.1").exit_code == 0
    assert run("double", "--reference", "numpy:negative").exit_code == 1


def test_a_saved_run_is_expected_again_with_its_inputs(run):
    run("sums", "m=3", "n=5", "--seed", "7", "--save", "case.npz")
    assert run("sums", "--expect", "case.npz").exit_code == 0
    assert run("sums", "m=3", "n=5", "--seed", "8", "--expect", "case.npz").exit_code == 1
    np.savez("short.npz", np.zeros(2))
    result = run("sums", "--expect", "short.npz")
    assert result.exit_code == 1 and "its shape is (16,), and (2,) was expected" in result.stdout


def test_an_output_never_starts_as_what_is_expected_of_it(cli, script):
    script()
    cli("run", "scale.py", "--save", "case.npz")
    script(old="i in range(4)", new="i in range(3)")
    assert cli("run", "scale.py", "case.npz", "--expect", "case.npz").exit_code == 1


WRONG_CALLS = {
    "--expect typo.npz": "has `b`, which is no result",
    "--expect inputs.npz": "has none of the function's results",
    "--expect k.py": "not an archive",
    "--expect text.npz": "not real numbers",
    "--expect inputs.npz --save inputs.npz": "would replace what is expected",
    "--reference k": "MODULE:FUNCTION",
    "--reference k:missing": "missing",
    "--reference no_such_module:f": "No module named",
    "--reference k:broken": "failed at k.py:32: AttributeError",
    "--reference k:needy": "takes neither",
    "--rtol 1": "add --expect or --reference",
    "--reference k:wrong --rtol nan": "not a finite number",
}


@pytest.mark.parametrize(("options", "message"), WRONG_CALLS.items(), ids=WRONG_CALLS)
def test_a_comparison_that_cannot_be_made_is_a_wrong_call(run, options, message):
    np.savez("typo.npz", b=np.zeros(16))
    np.savez("inputs.npz", A=np.ones((2, 2), "float32"))
    np.savez("text.npz", B=np.array(["x"]))
    result = run("sums", *options.split())
    assert result.exit_code == 2 and message in result.stderr, result.output


@pytest.mark.parametrize(
    ("actual", "expected", "agrees"),
    [
        (np.float32([1, 0]), [1.00001, 1e-6], True),
        (np.float32([1e-9, 2e-9]), [2e-9, 1e-9], False),
        (np.float32([1, 2, 3, 1e30]), [1, 2, 4, 1e30], False),
        (np.float16([1, 2]), [1.002, 2], True),
        (np.float64([1, 2]), [1.000001, 2], False),
        (np.float64([0.1, 2]), np.float32([0.1, 2]), True),
        (np.float32([np.nan, np.inf]), [np.nan, np.inf], True),
        (np.float32([np.nan, 1]), [0, 1], False),
        (np.float32([1, 1]), [np.inf, 1], False),
        (np.int64([2**60, 1]), [2**60 + 1, 1], False),
        (np.int32([100000, 1]), np.float32([100001, 1]), False),
        (np.float32([]), [], True),
    ],
)
def test_the_default_tolerance_follows_the_dtype_and_the_scale(actual, expected, agrees):
    [comparison] = compare_results({"x": actual}, {"x": expected}, None, None)
    assert comparison.agrees == agrees


NAN = """\
from tvm.script import ir as I, relax as R, tirx as T

@I.ir_module
class Module:
    @T.prim_func
    def roots(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        for i in T.parallel(8):
            low = A[i] - 2.0
            B[i] = T.sqrt(low)  # roots calls
        for i in range(8):
            B[i] = B[i] + 1.0

    @T.prim_func
    def lanes(A: T.Buffer((8,), "float16")):
        A[7] = 0.0
        A[4:8] = A[0:4] * A[4:8] / A[4:8]  # lanes

    @R.function
    def calls(x: R.Tensor((8,), "float32")):
        y = R.call_tir(Module.roots, (x,), R.Tensor((8,), "float32"))
        return R.exp(y)

    @R.function
    def fused(x: R.Tensor(("n", 4), "float32")):
        with R.dataflow():
            a = R.negative(x)
            b = R.log(a)  # fused
            c = R.nn.softmax(b)
            R.output(c)
        return c

    @R.function
    def branch(x: R.Tensor((4,), "float32")):
        if R.sum(x) > R.const(0.0, "float32"):
            y = R.sqrt(R.const(-1.0, "float32")) * x  # branch
        else:
            y = R.log(-x)
        return y
"""


@pytest.mark.parametrize("function", ["roots", "lanes", "calls", "fused", "branch"])
def test_the_line_that_first_makes_a_nan_is_named(cli, function):
    Path("k.py").write_text(NAN)
    [line] = [number for number, text in enumerate(NAN.split("\n"), 1) if function in text.partition("#")[2]]
    result = cli("run", "k.py", f"Module.{function}")
    assert result.exit_code == 0 and "nan" in result.stdout
    assert re.findall(r"k\.py:(\d+):\d+: warning\[made-nan\]", result.stderr) == [str(line)], result.stderr


def test_a_nan_that_was_given_is_not_blamed_on_a_line(cli, script):
    result = cli("run", str(script()), "A=nan")
    assert "nan" in result.stdout and result.stderr == ""


def test_a_nan_in_the_weights_is_not_blamed_on_a_line(cli):
    Path("k.py").write_text(
        "from tvm.script import relax as R\n@R.function\n"
        'def main(x: R.Tensor((4,), "float32"), w: R.Tensor((4,), "float32")):\n    return R.add(x, w)\n'
    )
    np.savez("w.npz", w=np.full(4, np.nan, "float32"))
    result = cli("run", "k.py", "--weights", "w.npz")
    assert result.stderr == "note: a result has NaN, and so has the weight `w` in w.npz\n"


@pytest.fixture
def bench(cli):
    Path("k.py").write_text(KERNELS)
    return lambda *words: cli("bench", "k.py", "sums", "--seconds", "0", *words)


def test_bench_times_every_combination_of_sizes(bench):
    result = bench("m=2,4", "n=8", "n=16", "--format", "json", "--save", "run.json")
    record = json.loads(result.stdout)
    assert record == json.loads(Path("run.json").read_text()) and record["version"] == 1
    counts = [(case["sizes"], case["flops"]) for case in record["cases"]]
    assert counts == [({"m": m, "n": n}, m * n) for m in (2, 4) for n in (8, 16)]


def test_bench_compares_each_case_with_the_stored_one(bench):
    bench("m=2,4", "n=8", "--save", "run.json")
    record = json.loads(Path("run.json").read_text())
    record["cases"][0]["median_seconds"], record["cases"][1]["median_seconds"] = 100, 1e-12
    Path("run.json").write_text(json.dumps(record))
    result = bench("m=2,4,6", "n=8", "--compare", "run.json", "--threads", "1")
    assert result.exit_code == 0 and "threads was null, and is 1" in result.stderr
    assert [line.split()[-1][0] for line in result.stdout.splitlines()] == ["c", "-", "+", "-"]
    limited = ("n=8", "--compare", "run.json", "--max-slowdown", "10")
    assert [bench(f"m={m}", *limited).exit_code for m in (2, 4, 6)] == [0, 1, 2]


@pytest.mark.parametrize("option", ["--save", "--compare"])
@pytest.mark.parametrize(
    ("text", "message"),
    [("[1]", "is not a run"), ('{"format": "tvmscript-tx bench", "version": 9}', "upgrade")],
)
def test_bench_neither_reads_nor_replaces_another_file(bench, option, text, message):
    Path("run.json").write_text(text)
    result = bench(option, "run.json")
    assert result.exit_code == 2 and message in result.stderr and Path("run.json").read_text() == text
