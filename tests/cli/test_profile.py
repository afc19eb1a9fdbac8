"""`bench --profile`."""

import json
from pathlib import Path

import numpy as np
import pytest

SCRIPT = """\
from tvm.script import ir as I, relax as R, tirx as T

@I.ir_module
class Model:
    @R.function
    def main(x: R.Tensor(("n", 256), "float32"), w: R.Tensor((256, 256), "float32")):
        a = R.matmul(x, w)  # first product
        other = R.exp(x)  # exponential
        b = R.nn.relu(a)  # first relu
        c = R.matmul(b, w)  # second product
        d = R.nn.relu(c)  # second relu
        e = R.matmul(d, w)  # third product
        f = R.nn.relu(e)  # third relu
        return f, other

    @R.function
    def lone(x: R.Tensor(("n",), "float32")):
        y = R.add(x, x)  # lone
        return y

    @R.function
    def fused(x: R.Tensor((64,), "float32")):
        y = R.call_tir(Model.double, (x,), R.Tensor((64,), "float32"))  # call_tir
        return y

    @R.function
    def halve(x: R.Tensor(("n",), "float32"), times: R.Tensor((), "int64")) -> R.Tensor(ndim=1):
        if times > R.const(0, "int64"):
            y = Model.halve(R.concat([x * x, x]), times - R.const(1, "int64"))  # recursion
        else:
            y = R.exp(x)  # last
        return y

    @T.prim_func(private=True)
    def double(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")):
        for i in range(64):
            B[i] = A[i] * 2.0

    @T.prim_func
    def caller(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")) -> T.int32:
        Model.double(A, B)  # direct call
        for i in range(2):
            Model.double(B, A)
        if A[0] == A[0]:
            return 1
        return 0

    @T.prim_func
    def count(n: T.int32) -> T.int32:
        if n <= 0:
            return 0
        return Model.count(n - 1) + 1
"""


def line(comment):
    return next(at for at, text in enumerate(SCRIPT.split("\n"), 1) if text.endswith(f"# {comment}"))


@pytest.fixture
def profile(cli):
    Path("m.py").write_text(SCRIPT)

    def run(*words):
        result = cli("bench", "m.py", *words, "--profile", "--seconds", "0.05", "--format", "json")
        assert result.exit_code == 0, result.output
        profiles = [case["profile"] for case in json.loads(result.stdout)["cases"]]
        for each in profiles:
            assert 0 < each["outside_seconds"] <= each["mean_seconds"]
            assert all(0 < kernel["seconds"] < each["mean_seconds"] for kernel in each["kernels"])
        return profiles

    return run


def summarize(profile):
    rows = [
        ([site["lines"] for site in each["sites"]], each["calls"], each["flops"])
        for each in profile["kernels"]
    ]
    return sorted(rows, key=lambda row: row[0])


def test_each_kernel_has_its_own_lines_and_the_operations_of_each_size(profile):
    np.savez("w.npz", w=np.eye(256, dtype="float32"))
    layers = [[line(f"{each} product"), line(f"{each} relu")] for each in ("first", "second", "third")]
    for n, found in zip((1, 40), profile("main", "n=1,40", "--weights", "w.npz"), strict=True):
        products = layers, 3, 3 * n * 256 * (2 * 256 + 1)
        assert summarize(found) == [products, ([[line("exponential")]], 1, n * 256)]


def test_the_table_names_the_lines_and_a_stored_run_still_compares(cli, profile):
    words = "bench", "m.py", "main", "n=2", "--seconds", "0"
    table = cli(*words, "--profile", "--save", "run.json").stdout
    assert f"{line('first product')},{line('first relu')} and 2 more places" in table
    assert "(outside kernels)" in table
    plain = cli(*words, "--compare", "run.json", "--format", "json")
    assert plain.exit_code == 0 and "profile" not in json.loads(plain.stdout)["cases"][0]


def test_a_function_that_is_one_kernel(profile):
    np.savez("in.npz", x=np.ones(7, "float32"))
    assert summarize(*profile("lone", "in.npz")) == [([[line("lone")]], 1, 7)]
    assert summarize(*profile("lone", "n=5", "--no-schedule"))[0][1:] == (1, 5)
    assert summarize(*profile("fused")) == [([[line("call_tir")]], 1, 64)]


def test_without_a_schedule_a_call_tir_keeps_its_row(profile):
    assert ([[line("call_tir")]], 1, 64) in summarize(*profile("fused", "--no-schedule"))


def test_tensorir_has_a_row_for_each_call_outside_its_loops(profile):
    (found,) = profile("caller")
    kernels = {each["name"]: each for each in found["kernels"]}
    assert {name: each["flops"] for name, each in kernels.items()} == {"double": 64, "caller": 128}
    assert kernels["double"]["sites"][0]["lines"] == [line("direct call")]


def test_a_recursive_tensorir_function_is_one_row(profile):
    (found,) = profile("count", "n=50")
    assert [(each["name"], each["calls"]) for each in found["kernels"]] == [("count", 1)]


def test_runs_between_branches_are_counted_and_sizes_that_vary_give_no_rate(profile):
    np.savez("in.npz", x=np.zeros(4, "float32"), times=np.int64(3))
    rows = summarize(*profile("halve", "in.npz"))
    assert ([[line("last")]], 1, 32) in rows
    assert ([[line("recursion")]], 3, None) in rows
