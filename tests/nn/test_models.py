"""Models are exported, compiled and compared with NumPy."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import nn, relax, tvm
from tvmscript_tx.nn import op, spec
from tvmscript_tx.tvm.relax.testing import nn as builder_nn

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(0, 0.5, shape).astype("float32")


def floats(*shape):
    return spec.Tensor(shape, "float32")


def fill(model):
    weights = {name: normal(*weight.shape) for name, weight in model.named_parameters()}
    model.load_state_dict(weights)
    return weights


def jit(model, method="forward", debug=False, **arguments):
    return model.jit({method: arguments}, out_format="numpy", debug=debug)[method]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def standardise(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


class Decoder(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(11, 8)
        self.norm = nn.RMSNorm(8, -1, bias=False)
        self.qkv = nn.Linear(8, 24)
        self.keys, self.values = nn.KVCache(2, [2, 4]), nn.KVCache(2, [2, 4])

    def step(self, tokens, total):
        q, k, v = op.split(self.qkv(self.norm(self.embed(tokens))).reshape(-1, 6, 4), 3, axis=1)
        self.keys.append(k)
        self.values.append(v)
        heads = [op.unsqueeze(x, 0) for x in (q, self.keys.view(total), self.values.view(total))]
        return op.scaled_dot_product_attention(*heads).reshape(-1, 8)


@pytest.mark.parametrize("mode", ["plain", "packed"])
def test_a_decoder_attends_to_all_that_its_growing_caches_hold(mode):
    weights, tokens = fill(model := Decoder()), np.array([3, 1, 4, 1, 5, 9], "int32")
    modes = {"$": {"param_mode": mode, "effect_mode": mode}}
    step = jit(model, "step", tokens=spec.Tensor(["n"], "int32"), total=int, **modes)
    x = weights["embed.weight"][tokens]
    x = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * weights["norm.weight"]
    q, k, v = np.split((x @ weights["qkv.weight"].T + weights["qkv.bias"]).reshape(6, 6, 4), 3, axis=1)
    for start, end in (0, 1), (1, 5), (5, 6):
        scores = softmax(np.einsum("qhd,khd->hqk", q[start:end], k[:end]) / 2)
        assert_close(step(tokens[start:end], end), np.einsum("hqk,khd->qhd", scores, v[:end]).reshape(-1, 8))
    with pytest.raises(ValueError, match=r"the cache has the shape \(7, 2, 4\)"):
        step(tokens[:1], 3)


def test_the_layers_compute_what_their_names_say():
    class Layers(nn.Module):
        def __init__(self):
            self.conv = nn.Conv1D(4, 6, 3, padding=1, groups=2)
            self.up = nn.ConvTranspose1D(4, 2, 2, stride=2)
            self.image = nn.Conv2D(5, 3, 1, data_layout="NHWC")
            self.volume = nn.Conv3D(4, 4, 1, groups=4, bias=False)
            self.layer_norm = nn.LayerNorm((4, 5), elementwise_affine=False)
            self.group_norm = nn.GroupNorm(2, 4, affine=False)
            self.attention = nn.Attention(5, heads=1, dim_head=3, scale_qk=False)
            self.steps = nn.Timesteps(5)

        def forward(self, x, steps):
            images = self.image(op.unsqueeze(x, 0)), self.volume(x.reshape(2, 4, 5, 1, 1))
            layers = self.conv, self.up, self.layer_norm, self.group_norm, self.attention
            return [layer(x) for layer in layers], images, self.steps(steps)

    w, x, steps = fill(model := Layers()), normal(2, 4, 5), normal(3)
    run = jit(model, x=floats(2, 4, 5), steps=floats(3))
    (conv, up, layer_norm, group_norm, attention), (image, volume), waves = run(x, steps)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1)]), 3, 2)
    grouped = np.einsum(
        "ngiwk,goik->ngow", windows.reshape(2, 2, 2, 5, 3), w["conv.weight"].reshape(2, 3, 2, 3)
    )
    assert_close(conv, grouped.reshape(2, 6, 5) + w["conv.bias"][:, None])
    assert_close(up, np.einsum("niw,iok->nowk", x, w["up.weight"]).reshape(2, 2, 10) + w["up.bias"][:, None])
    assert_close(image[0], x @ w["image.weight"][:, :, 0, 0].T + w["image.bias"])
    assert_close(volume[..., 0, 0], x * w["volume.weight"].reshape(4, 1))
    assert_close(layer_norm, standardise(x, (1, 2)))
    assert_close(group_norm, standardise(x.reshape(2, 2, 10), 2).reshape(x.shape))
    q, k, v = (x @ w[f"attention.to_{part}.weight"].T for part in "qkv")
    mixed = softmax(q @ k.transpose(0, 2, 1)) @ v
    assert_close(attention, mixed @ w["attention.to_out.0.weight"].T + w["attention.to_out.0.bias"])
    angles = steps[:, None] * [1, 1e-4]
    assert_close(waves, np.hstack([np.sin(angles), np.cos(angles), np.zeros((3, 1))]))


def test_functions_and_operators_take_numbers_and_their_own_keywords():
    cases = [
        (lambda x: 2 - x * np.float32(3), lambda x: 2 - x * 3),
        (lambda x: np.float32(1) / (-x).maximum(0.25), lambda x: 1 / np.maximum(-x, 0.25)),
        (lambda x: op.where(x > 0, x, op.full([4, 4], 7)), lambda x: np.where(x > 0, x, 7)),
        (lambda x: op.triu(x, diagonal=1) + op.arange(4), lambda x: np.triu(x, 1) + np.arange(4)),
        (lambda x: op.concat(op.chunk(x, chunks=2)[::-1], dim=1), lambda x: np.hstack([x[2:], x[:2]])),
        (lambda x: op.squeeze(op.sum(x, axis=1, keepdims=True)), lambda x: x.sum(1)),
        (lambda x: op.pad(x, [0, 1, 0, 0], value=2), lambda x: np.vstack([x, [2] * 4])),
        (lambda x: op.topk(x, k=2)[0], lambda x: -np.sort(-x)[:, :2]),
        (
            lambda x: op.interpolate(x.reshape(1, 1, 4, 4), scale_factor=0.5, mode="bilinear"),
            lambda x: x.reshape(1, 1, 2, 2, 2, 2).mean((3, 5)),
        ),
    ]

    class Cases(nn.Module):
        def forward(self, x):
            return [traced(x) for traced, _ in cases]

    x = normal(4, 4)
    for found, (_, expected) in zip(jit(Cases(), x=floats(4, 4))(x), cases, strict=True):
        assert_close(found, expected(x))


def test_sampling_keeps_to_the_likeliest_tokens():
    class Sampler(nn.Module):
        def forward(self, prob, top_p, top_k, uniform, rows):
            ranked, order = op.topk(prob, k=4)
            drawn = op.sample_top_p_top_k_from_sorted_prob(ranked, order, top_p, top_k, uniform, rows)
            return drawn, op.renormalize_top_p_top_k_prob(prob, ranked, top_p, top_k)

    counts = {"top_k": spec.Tensor(["b", 1], "int32"), "rows": spec.Tensor(["n", 1], "int32")}
    run = jit(Sampler(), prob=floats("b", 4), top_p=floats("b", 1), uniform=floats("n", 1), **counts)
    prob = np.float32([[0.1, 0.4, 0.2, 0.3]] * 3)
    top_p, top_k = np.float32([[0.5], [1], [2]]), np.int32([[4], [1], [9]])
    drawn, kept = run(
        prob, top_p, top_k, np.float32([[0.5], [1], [0.9], [0.95]]), np.int32([[0], [0], [1], [2]])
    )
    assert drawn.ravel().tolist() == [1, 3, 1, 0]
    assert_close(kept, [[0, 4 / 7, 0, 3 / 7], [0, 1, 0, 0], prob[2]])


def test_a_model_calls_kernels_and_registered_functions(capsys):
    kernels = tx.parse("""
@I.ir_module
class Kernels:
    @T.prim_func(private=True)
    def scalar_first(A: T.Buffer((3,), "float32"), n: T.int64, B: T.Buffer((3,), "float32")):
        for i in range(3):
            B[i] = A[i] + T.Cast("float32", n)

    @T.prim_func(private=True)
    def scalar_last(A: T.Buffer((3,), "float32"), B: T.Buffer((3,), "float32"), n: T.int64):
        for i in range(3):
            B[i] = A[i] * T.Cast("float32", n)

    @T.prim_func(private=True)
    def clear_first(A: T.Buffer((3,), "float32")):
        A[0] = T.float32(0)
""")
    relax.register_func("nn_test.scale", lambda x, by, out: np.multiply(x, by, out=out), override=True)

    class Custom(nn.Module):
        def forward(self, pair, unused=None, n=None):
            x = pair[0] + pair[1]
            for name in "scalar_first", "scalar_last":
                x = op.tensor_ir_op(kernels[name], name, [x, n], out=x)
            x = op.tensor_ir_inplace_op(kernels["clear_first"], "clear_first", x, 0, out=x)
            op.print_(x)
            x = op.tensor_expr_op(lambda x: tvm.te.compute((3,), lambda i: x[2 - i]), "reverse", [x])
            return op.extern("nn_test.scale", [x, 0.5], out=x)

    run = jit(Custom(), debug=True, pair=[floats(3), floats(3)], n=int)
    assert run([np.float32([1, 2, 3]), np.ones(3, "float32")], 4).tolist() == [16, 14, 0]
    printed = capsys.readouterr().out
    assert "test_models.py:" in printed and "28." in printed


class Scale(nn.Module):
    define_subroutine = True

    def __init__(self, offset):
        self.weight, self.offset = nn.Parameter([2]), offset

    def forward(self, x):
        return x * self.weight + self.offset


@pytest.mark.parametrize("mode", ["plain", "packed"])
def test_layers_share_a_subroutine_only_if_they_compute_the_same(mode):
    class Stack(nn.Module):
        def __init__(self):
            self.layers = nn.ModuleList([Scale(1), Scale(1), Scale(2)])

        def forward(self, x):
            return self.layers(op.concat([x, x], 0))  # Its size, 2n, does not define n.

    first, second, third = fill(model := Stack()).values()
    arguments, x = {"x": floats("n", 2), "$": {"param_mode": mode}}, normal(3, 2)
    module, _ = model.export_tvm({"forward": arguments})
    assert sorted(module.functions) == ["forward", "scale", "scale1"]
    assert tx.structural_equal(tx.parse(module.script()), module)
    assert_close(jit(model, **arguments)(x), ((np.vstack([x, x]) * first + 1) * second + 1) * third + 2)


def test_builder_layers_list_their_weights_in_order():
    builder = relax.BlockBuilder()
    with builder.function("main"):
        model = builder_nn.Sequential(builder_nn.Linear(3, 4), builder_nn.ReLU(), builder_nn.LogSoftmax())
        model.input = x = builder_nn.Placeholder((2, 3))
        builder.emit_func_output(model(x), [x, *model.parameters()])
    x, weight, bias = normal(2, 3), normal(3, 4), normal(4)
    found = tx.compile(builder.get())["main"](x, weight, bias)
    assert_close(found, np.log(softmax(np.maximum(x @ weight + bias, 0))))
