#!/usr/bin/env python3
"""Check that ten times the layers take at most three times as long to compile.

    python layers.py [transformer convnet] [--limit 3]

Each figure is the best of several fresh processes with an empty cache, with weights bound from a file.
The limit is on `compile`, which includes preparing the weights. Loading the script is shown beside it.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

TOKENS, WIDTH, HEADS, CHANNELS = 64, 256, 4, 64

WORK = """
import sys, time, numpy as np, tvmscript_tx as tx
start = time.perf_counter()
function = tx.load(sys.argv[1]).main
loaded = time.perf_counter()
main = tx.compile(function, weights=sys.argv[2])["main"]
print(loaded - start, time.perf_counter() - loaded)
assert np.isfinite(main(np.ones([int(each) for each in sys.argv[3:]], "float32"))).all()
"""


class Model:
    """The text of a Relax function that takes `x` and weights."""

    def __init__(self, *shape: int) -> None:
        self.shapes = {"x": shape}
        self._lines: list[str] = []

    def add_weight(self, *shape: int) -> str:
        self.shapes[name := f"w{len(self.shapes)}"] = shape
        return name

    def bind(self, value: str) -> str:
        self._lines.append(f"    v{len(self._lines)} = {value}\n")
        return f"v{len(self._lines) - 1}"

    def write(self, folder: Path) -> None:
        """Its result is the last binding."""
        params = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in self.shapes.items())
        head = f"from tvm.script import relax as R\n\n@R.function\ndef main({params}):\n"
        (folder / "model.py").write_text(f"{head}{''.join(self._lines)}    return v{len(self._lines) - 1}\n")
        random = np.random.default_rng(0)
        weights = {name: random.random(shape, np.float32) / 1000 for name, shape in self.shapes.items()}
        np.savez(folder / "weights.npz", **{name: each for name, each in weights.items() if name != "x"})


def make_transformer(layers: int) -> Model:
    model, x = Model(1, TOKENS, WIDTH), "x"
    bind, weight = model.bind, model.add_weight

    def project(value: str, inputs: int = WIDTH, outputs: int = WIDTH) -> str:
        matrix = bind(f"R.permute_dims({weight(outputs, inputs)})")
        return bind(f"R.add({bind(f'R.matmul({value}, {matrix})')}, {weight(outputs)})")

    def normalize(value: str) -> str:
        return bind(f"R.nn.layer_norm({value}, {weight(WIDTH)}, {weight(WIDTH)}, axes=[-1])")

    def split_heads(value: str, axes: list[int]) -> str:
        heads = bind(f"R.reshape({project(value)}, (1, {TOKENS}, {HEADS}, {WIDTH // HEADS}))")
        return bind(f"R.permute_dims({heads}, axes={axes})")

    for _ in range(layers):
        normal = normalize(x)
        q, k, v = (split_heads(normal, axes) for axes in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        scores = bind(f"R.nn.softmax({bind(f'R.matmul({q}, {k})')})")
        heads = bind(f"R.permute_dims({bind(f'R.matmul({scores}, {v})')}, axes=[0, 2, 1, 3])")
        x = bind(f"R.add({x}, {project(bind(f'R.reshape({heads}, (1, {TOKENS}, {WIDTH}))'))})")
        hidden = bind(f"R.nn.gelu({project(normalize(x), outputs=4 * WIDTH)})")
        x = bind(f"R.add({x}, {project(hidden, inputs=4 * WIDTH)})")
    return model


def make_convnet(layers: int) -> Model:
    model, x = Model(1, CHANNELS, 28, 28), "x"
    bind, weight = model.bind, model.add_weight

    def convolve(value: str) -> str:
        sums = bind(f"R.nn.conv2d({value}, {weight(CHANNELS, CHANNELS, 3, 3)}, padding=1)")
        statistics = ", ".join(weight(CHANNELS) for _ in range(4))
        return bind(bind(f"R.nn.batch_norm({sums}, {statistics}, axis=1, training=False)") + "[0]")

    for _ in range(layers):
        branch = convolve(bind(f"R.nn.relu({convolve(x)})"))
        x = bind(f"R.nn.relu({bind(f'R.add({x}, {branch})')})")
    return model


MODELS: dict[str, tuple[Callable[[int], Model], int]] = {
    "transformer": (make_transformer, 3),
    "convnet": (make_convnet, 6),
}


def measure(model: Model, rounds: int) -> tuple[float, float]:
    """The seconds of loading, and of compiling."""
    runs = []
    with tempfile.TemporaryDirectory() as name:
        model.write(folder := Path(name))
        files = [str(folder / each) for each in ("model.py", "weights.npz")]
        for number in range(rounds):
            env = os.environ | {"TVMSCRIPT_TX_CACHE": str(folder / f"cache{number}")}
            command = [sys.executable, "-c", WORK, *files, *map(str, model.shapes["x"])]
            done = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE)
            runs.append([float(each) for each in done.stdout.split()])
    return min(each[0] for each in runs), min(each[1] for each in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=3, help="fail above this ratio of times")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in MODELS]:
        parser.error(f"no model {', '.join(unknown)}; there are {', '.join(MODELS)}")
    ratios = []
    for name in args.names or MODELS:
        make, few = MODELS[name]
        short, long = (measure(make(layers), args.rounds) for layers in (few, 10 * few))
        ratios.append(long[1] / short[1])
        print(
            f"{name:<13}{few} and {10 * few} layers: compile {short[1]:.2f} s and {long[1]:.2f} s, "
            f"{ratios[-1]:.2f}x; load {short[0]:.2f} s and {long[0]:.2f} s; "
            f"both {sum(long) / sum(short):.2f}x",
            flush=True,
        )
    return int(max(ratios) > args.limit)


if __name__ == "__main__":
    sys.exit(main())
