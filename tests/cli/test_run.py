import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

KERNELS = """\
from tvm.script import ir as I, tirx as T

@I.ir_module
class Module:
    @T.prim_func
    def pairs(a: T.handle, b: T.handle, file: T.float32):
        n = T.int32()
        A = T.match_buffer(a, (2 * n + 1,), "float32")
        B = T.match_buffer(b, (n,), "float32")
        for i in range(n):
            B[i] = A[2 * i] * file

    @T.prim_func(private=True)
    def corner(A: T.Buffer((2, 3), "int32", strides=(1, 4)), k: T.int32) -> T.int32:
        return A[1, k]

def make(n, dtype):
    @T.prim_func
    def count(A: T.Buffer((n,), dtype)):
        for i in range(n):
            A[i] = i
    return count
"""
NESTED_CALLS = """\
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def clear(A: T.Buffer((4,), "float32")):
        A[3] = 0.0

    @T.prim_func
    def kernel(A: T.Buffer(("n",), "float32")):
        Module.clear(A)

    @R.function(private=True)
    def fixed(A: R.Tensor((4,), "float32")):
        return R.unique(A)

    @R.function
    def model(A: R.Tensor(ndim=1, dtype="float32")):
        return Module.fixed(A)
"""


@pytest.fixture
def run(cli):
    Path("k.py").write_text(KERNELS)

    def saved(*words):
        result = cli("run", "k.py", *words, "--save", "out.npz")
        assert result.exit_code == 0, result.stderr
        with np.load("out.npz") as arrays:
            return dict(arrays)

    return saved


def test_inputs_are_seeded_and_results_are_summarised(cli, script):
    script()
    first = cli("run", "scale.py", "--save", "out.npz").stdout
    arrays = np.load("out.npz")
    assert arrays["A"].all()
    np.testing.assert_array_equal(arrays["B"], 2 * arrays["A"])
    assert first == cli("run", "scale.py").stdout != cli("run", "scale.py", "--seed", "1").stdout
    assert cli("run", "scale.py", "A=1.5").stdout.splitlines()[2].split() == [
        "B",
        "out",
        "float32",
        "(4,)",
        *"3" * 7,
    ]


def test_a_size_is_given_solved_from_an_array_or_defaulted(cli, run):
    assert run("Module.pairs", "n=3")["A"].shape == (7,)
    np.save("a.npy", np.arange(5, dtype=">f4"))
    assert run("A=a.npy", "file=10")["B"].tolist() == [0, 20]
    assert "`n` is taken to be 16" in cli("run", "k.py").stderr


def test_a_private_function_runs_on_its_declared_strides(run):
    arrays = run("corner", "k=2")
    assert arrays["result"] == arrays["A"][1, 2]


def test_a_factory_is_called_by_name(run):
    assert run('make(3, dtype="int8")')["A"].tolist() == [0, 1, 2]


def test_an_index_outside_its_buffer_is_caught_by_default(cli, run):
    for command in ("run", "bench"):
        result = cli(command, "k.py", "corner", "k=3")
        assert (result.exit_code, "IndexError" in result.stderr, "k.py:15" in result.stderr) == (
            1,
            True,
            True,
        )


def test_an_index_error_names_the_integers_that_were_made_up(cli):
    Path("k.py").write_text("""\
@T.prim_func
def lookup(table: T.Buffer((1,), "float32"), kinds: T.Buffer((4,), "int64"), out: T.Buffer((4,), "int32")):
    for i in range(4):
        out[i] = T.int32(table[kinds[i]])
""")
    for command in ("run", "bench"):
        assert "the integers in `kinds` were random" in cli(command, "k.py").stderr
    given = cli("run", "k.py", "kinds=1")
    assert (given.exit_code, "IndexError" in given.stderr, "random" in given.stderr) == (1, True, False)
    assert cli("run", "k.py", "kinds=0").exit_code == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Module.pears"], "did you mean `Module.pairs`"),
        (["make"], "call it, as in 'make(...)'"),
        (["make(1)"], "missing 1 required positional argument"),
        (["fiel=1"], "did you mean `file`"),
        (["n=1.5"], "must be a whole number"),
        (["n=-2"], "would have the shape"),
        (["file=x"], "a value is a number"),
        (["A=none.npy"], "none.npy: No such file"),
        (["A=wide.npy"], "Mismatched A.dtype"),
        (["A=three.npy", "n=4"], "with n=4, `A` needs an axis of 9, not 3"),
        (["--save", "k.py"], "ends in .npz"),
        (["corner", "A=0.5"], "holds int32"),
        (["--cpu", "abacus"], "abacus"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(cli, run, words, message):
    np.save("wide.npy", np.zeros(3))
    np.save("three.npy", np.zeros(3, "float32"))
    result = cli("run", "k.py", *words)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("name", ["kernel", "model"])
@pytest.mark.parametrize(("shape", "status"), [((4,), 0), ((3,), 1), ((2, 2), 2)])
def test_a_wrong_call_inside_the_script_is_not_blamed_on_the_command_line(cli, name, shape, status):
    Path("m.py").write_text(NESTED_CALLS)
    np.save("a.npy", np.zeros(shape, "float32"))
    result = cli("run", "m.py", name, "A=a.npy")
    assert result.exit_code == status, result.stderr


def test_a_script_does_not_see_the_commands_words(cli, script, monkeypatch):
    script(new="import argparse\nargparse.ArgumentParser().parse_args()\n")
    monkeypatch.setattr(sys, "argv", ["tvmscript-tx", "run", "scale.py"])
    assert cli("run", "scale.py").exit_code == 0


def test_bench_relates_time_operations_and_bytes(cli, run):
    heading, row = cli("bench", "k.py", "n=1000", "--seconds", "0").stdout.splitlines()
    assert heading.split() == ["function", "median", "least", "calls", "GFLOP/s", "GB/s"]
    _, time, unit, *_, gflops, gigabytes = row.split()
    nanoseconds = float(time) * {"ns": 1, "us": 1e3, "ms": 1e6}[unit]
    assert float(gflops) * nanoseconds == pytest.approx(1000, rel=0.01)
    assert float(gigabytes) * nanoseconds == pytest.approx(4 * 3001, rel=0.01)


def test_a_relax_function_takes_tuples_and_shapes_and_is_counted(cli):
    Path("g.py").write_text(
        "@R.function\n"
        'def g(x: R.Tuple(R.Tensor(("n", 8), "float32"), R.Tensor((8, 4), "float32")), s: R.Shape(["m"])):\n'
        "    return (R.matmul(x[0], x[1]), s)\n"
    )
    assert cli("run", "g.py", "n=3", "s=5", "--save", "out.npz").exit_code == 0
    arrays = np.load("out.npz")
    np.testing.assert_allclose(arrays["result.0"], arrays["x.0"] @ arrays["x.1"], rtol=1e-5)
    assert arrays["result.1"].tolist() == [5]
    *_, gflops, gigabytes = cli("bench", "g.py", "n=3", "--seconds", "0").stdout.split()
    assert float(gflops) / float(gigabytes) == pytest.approx(2 * 3 * 8 * 4 / (4 * (24 + 32 + 12)), rel=0.01)


def test_ctrl_c_ends_a_call_that_never_returns(cli):
    Path("spin.py").write_text(
        '@T.prim_func\ndef spin(A: T.Buffer((1,), "int32")):\n    T.call_extern("int32", "putchar", 10)\n'
        '    T.call_extern("int32", "fflush", T.int64(0))\n'
        '    while A[0] > 0:\n        T.call_extern("int32", "sleep", 1)\n'
    )
    command = [sys.executable, "-m", "tvmscript_tx", "run", "spin.py"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            assert process.stdout.readline() == b"\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()


def test_the_builder_stage_says_that_it_takes_no_name(cli, script):
    result = cli("show", str(script()), "other", "--stage", "builder")
    assert "def scale(" in result.stdout and "`other` was not looked for" in result.stderr
