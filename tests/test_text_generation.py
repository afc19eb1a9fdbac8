"""The example that generates text, on a model of one small layer."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "scripts/examples/text_generation/generate.py"))
SHAPES = {"words": (50, 16), "places": (32, 16), "qkv": (16, 48), "head": (16, 50)}

# As PyTorch's exporter does, it claims that no size is under 2.
MODEL = """
from typing import TypeVar
from tvm.script import ir as I, relax as R

new = TypeVar("new")
past = TypeVar("past")

@I.ir_module
class Module:
    @R.function
    def main(
        tokens: R.Tensor((1, new), "int64"),
        keys: R.Tensor((1, 2, past, 8), "float32"),
        values: R.Tensor((1, 2, past, 8), "float32"),
        words: R.Tensor((50, 16), "float32"),
        places: R.Tensor((32, 16), "float32"),
        qkv: R.Tensor((16, 48), "float32"),
        head: R.Tensor((16, 50), "float32"),
    ):
        R.func_attr({"num_input": 3, "tir_var_lower_bound": {"new": 2, "past": 2}})
        positions = R.arange(past, past + new, 1, dtype="int64")
        seen = R.less_equal(R.arange(0, past + new, 1, dtype="int64"), R.expand_dims(positions, axis=[1]))
        mask = R.where(seen, R.const(0.0, "float32"), R.const(-3e38, "float32"))
        x = R.take(words, tokens, axis=0) + R.take(places, positions, axis=0)
        heads = R.permute_dims(R.reshape(R.matmul(x, qkv), (1, new, 6, 8)), [0, 2, 1, 3])
        parts = R.split(heads, 3, axis=1)
        all_keys = R.concat((keys, parts[1]), axis=2)
        all_values = R.concat((values, parts[2]), axis=2)
        shares = R.nn.softmax(R.matmul(parts[0], R.permute_dims(all_keys, [0, 1, 3, 2])) + mask)
        y = x + R.reshape(R.permute_dims(R.matmul(shares, all_values), [0, 2, 1, 3]), (1, new, 16))
        return R.matmul(R.strided_slice(y, [1], [new - 1], [new]), head), all_keys, all_values
"""


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.5, shape).astype("float32") for name, shape in SHAPES.items()}


@pytest.fixture(scope="module")
def model(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "model.py").write_text(MODEL)
    save_file(weights, folder / "weights.safetensors")
    return EXAMPLE["load_model"](folder)


def generate_without_cache(weights, prompt, count):
    text = list(prompt)
    for _ in range(count):
        x = weights["words"][text].astype("float64") + weights["places"][: len(text)]
        queries, keys, values = (x @ weights["qkv"]).reshape(-1, 3, 2, 8).transpose(1, 2, 0, 3)
        shares = np.exp(np.einsum("hd,htd->ht", queries[:, -1], keys))
        mixed = np.einsum("ht,htd->hd", shares / shares.sum(1, keepdims=True), values)
        text.append(int(((x[-1] + mixed.ravel()) @ weights["head"]).argmax()))
    return text[len(prompt) :]


@pytest.mark.parametrize("length", [1, 2, 19])
def test_a_cache_that_starts_empty_gives_the_tokens_of_the_whole_text(model, weights, length):
    prompt = list(range(3, 3 + length))
    expected = generate_without_cache(weights, prompt, 12)
    assert len(set(expected)) > 4
    assert list(EXAMPLE["generate"](*model, prompt, [], 12)) == expected


def test_an_answer_stops_before_its_end_token(model, weights):
    expected = generate_without_cache(weights, [3], 12)
    end = expected[5]
    assert list(EXAMPLE["generate"](*model, [3], [end], 12)) == expected[: expected.index(end)]
