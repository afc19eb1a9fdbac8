"""Convolutional networks with bound weights: the layouts that they get, and that their results stay."""

import re
import textwrap

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.relax.transform import LegalizeOps

NETWORKS = {
    "residual": (
        (2, 3, 37, 41),
        """
        a = R.nn.batch_norm(R.nn.conv2d(x, W(24, 3, 7, 7), strides=2, padding=3), NORM(24))[0]
        b = R.nn.max_pool2d(R.nn.relu(a), pool_size=3, strides=2, padding=1)
        c = R.nn.batch_norm(R.nn.conv2d(b, W(19, 24, 3, 3), strides=2, padding=1), NORM(19))[0]
        d = R.nn.batch_norm(R.nn.conv2d(R.nn.relu(c), W(40, 19, 1, 1)), NORM(40))[0]
        e = R.nn.relu(d + R.nn.conv2d(b, W(40, 24, 1, 1), strides=2))
        y = R.matmul(R.reshape(R.mean(e, axis=[2, 3], keepdims=True), (2, 40)), W(40, 10))
        """,
    ),
    "squeeze and excite": (
        ("n", 16, 13, 11),
        """
        a = R.nn.silu(R.nn.batch_norm(R.nn.conv2d(x, W(36, 16, 1, 1)), NORM(36))[0])
        b = R.nn.silu(R.nn.conv2d(a, W(36, 1, 5, 5), padding=2, groups=36))
        c = R.nn.relu(R.nn.conv2d(R.mean(b, axis=[2, 3], keepdims=True), W(9, 36, 1, 1)))
        y = R.nn.conv2d(b * R.sigmoid(R.nn.conv2d(c, W(36, 9, 1, 1))), W(16, 36, 1, 1)) + x
        """,
    ),
    "dense": (
        (1, 12, 15, 15),
        """
        a = R.nn.conv2d(x, W(20, 12, 3, 3), padding=2, dilation=2)
        b = R.nn.conv2d(R.nn.relu(R.nn.batch_norm(a, NORM(20))[0]), W(12, 20, 3, 3), padding=1)
        c = R.nn.relu(R.nn.batch_norm(R.concat((a, b), axis=1), NORM(32))[0])
        d = R.nn.avg_pool2d(R.nn.conv2d(c, W(32, 16, 3, 3), groups=2), pool_size=2, strides=2)
        y = R.reshape(d, (1, 1152))
        """,
    ),
    "channels moved by hand": (
        (1, 3, 24, 28),
        """
        a = R.nn.conv2d(x, W(24, 3, 2, 2), strides=2) + W(1, 24, 1, 1)
        b = R.permute_dims(R.nn.conv2d(a, W(24, 1, 7, 7), padding=3, groups=24), [0, 2, 3, 1])
        c = R.matmul(R.nn.layer_norm(b, W(24), W(24), axes=[-1]), W(24, 24))
        d = R.permute_dims(c, [0, 3, 1, 2]) + a
        y = R.nn.softmax(R.permute_dims(R.reshape(d, (1, 24, 168)), [0, 2, 1]))
        """,
    ),
    "channels shuffled": (
        (1, 16, 9, 9),
        """
        a = R.nn.relu(R.nn.conv2d(x, W(32, 16, 3, 3), padding=1))
        b = R.reshape(R.permute_dims(R.reshape(a, (1, 2, 16, 9, 9)), [0, 2, 1, 3, 4]), (1, 32, 9, 9))
        c = R.nn.conv2d(b, W(32, 1, 3, 3), padding=1, groups=32)
        d = R.image.resize2d(c, (18, 18), method="nearest_neighbor")
        y = R.nn.conv2d_transpose(R.strided_slice(d, [1], [8], [24]), W(16, 8, 2, 2), strides=2)
        """,
    ),
    "one dimension": (
        (2, 10, "n"),
        """
        a = R.nn.gelu(R.nn.conv1d(x, W(33, 10, 3), padding=1))
        b = R.nn.conv1d(a, W(33, 1, 5), padding=2, groups=33)
        y = R.nn.conv1d(b, W(17, 33, 3), strides=2, padding=1)
        """,
    ),
}


def define(shape, body):
    """The module and its weights. `W(shape)` is a new weight, and `NORM(channels)` those of a batch norm."""
    body = re.sub(r"NORM(\(\d+\))", r"W\1, W\1, W\1, R.abs(W\1), axis=1, training=False", body)
    weights = {}

    def add_weight(match):
        sizes = tuple(map(int, match[1].split(",")))
        values = np.random.default_rng(len(weights)).standard_normal(sizes) / np.prod(sizes[1:]) ** 0.5
        weights[name := f"w{len(weights)}"] = values.astype("float32")
        return name

    body = textwrap.indent(textwrap.dedent(re.sub(r"\bW\((.*?)\)", add_weight, body)), " " * 8)
    shapes = {"x": shape} | {name: each.shape for name, each in weights.items()}
    params = ", ".join(f'{name}: R.Tensor({sizes}, "float32")' for name, sizes in shapes.items())
    text = f"@I.ir_module\nclass Module:\n    @R.function\n    def main({params}):{body}        return y\n"
    return tx.parse(text), weights


def image(shape, n=5):
    return np.random.default_rng(0).standard_normal([n if each == "n" else each for each in shape], "float32")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_gives_what_its_loops_give(name):
    shape, body = NETWORKS[name]
    module, weights = define(shape, body)
    plain = tx.compile(module, schedule=False)["main"]
    main = tx.compile(module, weights=weights)["main"]
    for n in (1, 3, 29) if "n" in shape else [1]:
        expected = plain(image(shape, n), *weights.values())
        np.testing.assert_allclose(
            main(image(shape, n)), expected, rtol=0, atol=1e-5 * np.abs(expected).max()
        )


def test_equal_layers_are_one_kernel_with_the_channels_last():
    layer = "        {} = R.nn.relu(R.nn.conv2d({}, W(16, 1, 3, 3), padding=1, groups=16))\n"
    body = "\n" + "".join(map(layer.format, "abcdy", "xabcd"))
    module, weights = define((1, 16, 20, 30), body)
    assert "(1, 20, 30, 16)" not in stage_text(module, "ChooseLayouts").replace("T.int64", "")
    report = stage_text(module, "scheduled", weights=weights, cpu="x86-64-v3")
    assert report.count("windows slid") == 3  # The first and the last also convert.


@pytest.mark.parametrize(
    ("name", "channels"), [("squeeze and excite", 36), ("dense", 20), ("one dimension", 33)]
)
def test_the_channels_stay_last_through_activations_and_concatenations(name, channels):
    module, weights = define(*NETWORKS[name])
    text = re.sub(r"T.int64\((\d+)\)", r"\1", stage_text(module, "ChooseLayouts", weights=weights))
    shapes = [each.split(", ") for each in re.findall(r"alloc_buffer\(\((.*)\), \"", text)]
    images = [shape for shape in shapes if str(channels) in shape and len(shape) > 2 and "1" not in shape[1:]]
    assert len(images) > 2 and all(shape[-1] == str(channels) for shape in images)


def test_an_image_of_any_size_keeps_its_epilogues_after_a_stride():
    body = """
        a = R.nn.relu(R.nn.conv2d(x, W(24, 8, 1, 1)))
        b = R.nn.relu(R.nn.conv2d(a, W(24, 1, 3, 3), strides=2, padding=1, groups=24))
        c = R.nn.relu(R.nn.conv2d(b, W(20, 24, 1, 1)))
        y = R.nn.conv2d(c, W(20, 1, 1, 13), padding=(0, 6), groups=20)
        """
    module, weights = define((1, 8, "n", "m"), body)
    report = stage_text(module, "scheduled", weights=weights, cpu="x86-64-v3")
    assert report.count("applied to the results") == 3 and report.count("stored directly") == 2
    plain, main = tx.compile(module, schedule=False)["main"], tx.compile(module, weights)["main"]
    for x in image((1, 8, 1, 1)), image((1, 8, 2, 5)), image((1, 8, 31, 38)):
        np.testing.assert_allclose(main(x), plain(x, *weights.values()), rtol=0, atol=1e-5)


@pytest.mark.parametrize("count", [2, 6, 21])
def test_each_piece_of_a_concatenation_of_channels_is_a_plain_copy(count):
    layers = "".join(f"a{at} = R.nn.conv2d(x, W({8 + at % 3 * 8}, 4, 1, 1))\n" for at in range(count))
    joined, channels = ", ".join(f"a{at}" for at in range(count)), sum(8 + at % 3 * 8 for at in range(count))
    last = f"y = R.nn.conv2d(R.nn.relu(R.concat(({joined}), axis=1)), W(8, {channels}, 1, 1))\n"
    module, weights = define((1, 4, 6, 7), f"\n{layers}{last}")
    assert "if_then_else" not in stage_text(module, "scheduled", weights=weights)
    x = image((1, 4, 6, 7))
    expected = tx.compile(module, schedule=False)["main"](x, *weights.values())
    np.testing.assert_allclose(tx.compile(module, weights)["main"](x), expected, rtol=0, atol=1e-5)


def test_an_infinite_pixel_stays_in_its_windows_once_the_weights_are_transformed():
    body = """
        a = R.nn.conv2d(R.nn.conv2d(x, W(48, 1, 1, 1), groups=48), W(40, 48, 3, 3), padding=1)
        y = R.nn.conv2d(a, W(40, 1, 1, 1), groups=40)
        """
    module, weights = define((1, 48, 13, 15), body)
    assert "Winograd" in stage_text(module, "scheduled", weights=weights, cpu="x86-64-v3")
    x = image((1, 48, 13, 15))
    x[0, 7, 5, 14] = np.inf
    expected = tx.compile(module, schedule=False)["main"](x, *weights.values())
    assert np.isinf(expected).sum() == 40 * 3 * 2
    np.testing.assert_allclose(tx.compile(module, weights)["main"](x), expected, rtol=0, atol=1e-4)


def test_linear_layers_and_attention_are_left_alone():
    body = """
        q = R.permute_dims(R.reshape(R.matmul(x, W(32, 32)), (1, 20, 4, 8)), [0, 2, 1, 3])
        s = R.nn.softmax(R.matmul(q, R.permute_dims(q, [0, 1, 3, 2])))
        y = R.sum(R.matmul(s, q), axis=[1, 2])
        """
    module, weights = define((1, 20, 32), body)
    before, after = (stage_text(module, each, weights=weights) for each in ("InlineKernels", "ChooseLayouts"))
    assert before == after


def test_kernels_that_are_legalised_get_the_same_treatment():
    shape, body = NETWORKS["residual"]
    module, weights = define(shape, body)
    legalised = LegalizeOps()(module)
    assert stage_text(legalised, "scheduled", weights=weights).count("stored directly") == 4
    one, many = (tx.compile(legalised, weights, threads=each)["main"](image(shape)) for each in (1, 5))
    np.testing.assert_array_equal(one, many)
    expected = tx.compile(module, schedule=False)["main"](image(shape), *weights.values())
    np.testing.assert_allclose(one, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_a_batch_norm_in_pieces_takes_one_product_and_keeps_its_infinities():
    body = """
        a = R.nn.conv2d(x, W(25, 8, 1, 1)) - W(1, 25, 1, 1)
        b = a / W(1, 25, 1, 1) * W(1, 25, 1, 1) + W(1, 25, 1, 1)
        y = R.nn.max_pool2d(b, pool_size=2)
        """
    module, weights = define((1, 8, 9, 9), body)
    unusual = [0, -0.5, np.inf, -np.inf, np.nan]
    weights["w2"].flat, weights["w3"].flat = np.repeat(unusual, 5), np.tile(unusual, 5)
    x = image((1, 8, 9, 9))
    expected = tx.compile(module, schedule=False)["main"](x, *weights.values())
    np.testing.assert_allclose(tx.compile(module, weights)["main"](x), expected, rtol=1e-4, atol=1e-5)
    divisions = [
        line for line in stage_text(module, "scheduled", weights=weights).splitlines() if " / " in line
    ]
    assert divisions and not any("totals" in line for line in divisions)
