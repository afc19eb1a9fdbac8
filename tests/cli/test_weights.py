"""`--weights`, and inputs from a `.npz`."""

from pathlib import Path

import numpy as np
import pytest

MODEL = """\
@R.function
def main(x: R.Tensor(("n", "k"), "float32"), y: R.Tensor((), "float32"), w: R.Tensor(("k",), "float32")):
    return x * (w * w) + y
"""
X = np.float32([[1, 1], [2, 3]])


@pytest.fixture(autouse=True)
def files(cli):
    Path("m.py").write_text(MODEL)
    np.savez("w.npz", w=np.float32([2, 3]))


def test_run_takes_inputs_in_order_by_name_and_from_its_own_output(cli):
    np.savez("order.npz", X, np.float32(100))
    np.savez("named.npz", y=np.float32(7), x=X)
    for words in ["order.npz"], ["main", "named.npz", "y=100"], ["out.npz"]:
        done = cli("run", "m.py", *words, "--weights", "w.npz", "--save", "out.npz")
        assert done.exit_code == 0, done.stderr
        with np.load("out.npz") as saved:
            assert (saved.files, saved["result"].tolist()) == (["x", "y", "result"], [[104, 109], [108, 127]])


def test_wrong_names_are_refused(cli):
    np.savez("odd.npz", z=X)
    done = cli("run", "m.py", "odd.npz", "--weights", "w.npz")
    assert done.exit_code == 2 and "odd.npz holds `z`, but the inputs are x, y" in done.stderr
    done = cli("run", "m.py", "--weights", "odd.npz")
    assert done.exit_code == 2 and "the weight `z` in odd.npz is for no parameter" in done.stderr


def test_bench_show_and_export_bind_them(cli):
    assert "GFLOP/s" in cli("bench", "m.py", "--weights", "w.npz", "--seconds", "0").stdout
    assert "def main_prepare(" in cli("show", "m.py", "--weights", "w.npz", "--stage", "scheduled").stdout
    done = cli("export", "m.py", "--weights", "w.npz", "--cpu", "neoverse-n1", "-o", "m.o")
    assert done.exit_code == 0, done.stderr
    content = Path("m.o").read_bytes()
    assert np.float32([4, 9]).tobytes() in content or np.float32([2, 3]).tobytes() in content
