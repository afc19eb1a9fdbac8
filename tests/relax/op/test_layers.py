import math

import numpy as np
import pytest

from tests.relax.op.harness import agrees, floats, ints, run

X = floats(2, 6, 5)
GELU = X * (1 + np.vectorize(math.erf, otypes=["float32"])(X / math.sqrt(2))) / 2


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("name", "attributes", "expected"),
    [
        ("relu", {}, X.clip(0)),
        ("gelu", {}, GELU),
        ("gelu_tanh", {}, X * (1 + np.tanh(0.7978845608 * (X + 0.044715 * X**3))) / 2),
        ("silu", {}, X / (1 + np.exp(-X))),
        ("selu", {}, 1.050701 * np.where(X > 0, X, 1.673263 * np.expm1(X))),
        ("leakyrelu", {"alpha": 0.2}, np.maximum(X, 0.2 * X)),
        ("softplus", {"beta": 2, "threshold": 1}, np.where(X > 0.5, X, np.log1p(np.exp(2 * X)) / 2)),
        ("dropout", {}, (X, np.ones_like(X))),
    ],
)
def test_activation(name, attributes, expected):
    agrees(expected, f"nn.{name}", X, symbolic=False, **attributes)


def test_prelu():
    agrees(np.where(X > 0, X, X * floats(6)[:, None]), "nn.prelu", X, floats(6))


def test_softmax_does_not_overflow():
    agrees(softmax(X + 200, 1), "nn.softmax", X + 200, axis=1)
    agrees(np.float32([0, -300]), "nn.log_softmax", np.float32([300, 0]))


def test_norms():
    gamma, beta = floats(6, 5), floats(6, 5, seed=1)
    agrees(standardized(X, (1, 2)) * gamma + beta, "nn.layer_norm", X, gamma, beta, [-2, -1])
    agrees(standardized(X, 2), "nn.layer_norm", X, gamma[0], beta[0], 2, center=False, scale=False)
    agrees(
        X / np.sqrt((X * X).mean(2, keepdims=True) + 0.01) * gamma[0],
        "nn.rms_norm",
        X,
        gamma[0],
        epsilon=0.01,
    )
    gamma, beta = gamma[:, :1], beta[:, :1]
    agrees(standardized(X, 2) * gamma + beta, "nn.instance_norm", X, gamma[:, 0], beta[:, 0], 1, [2])
    grouped = standardized(X.reshape(2, 3, -1), 2).reshape(X.shape)
    agrees(grouped * gamma + beta, "nn.group_norm", X, gamma[:, 0], beta[:, 0], 3, 1, [2])


def test_float16_norm_does_not_overflow_in_its_squares():
    x, ones = np.float16([300, -300]), np.ones(2, "float16")
    agrees(np.float16([1, -1]), "nn.rms_norm", x, ones)


def test_batch_norm():
    gamma, beta, mean, variance = operands = abs(floats(4, 5))
    inferred = (X - mean) / np.sqrt(variance + 1e-5) * gamma + beta
    agrees((inferred, mean, variance), "nn.batch_norm", X, *operands, axis=-1, training=False)
    moved = 0.75 * mean + 0.25 * X.mean((0, 1)), 0.75 * variance + 0.25 * X.var((0, 1))
    agrees(
        (standardized(X, (0, 1)) * gamma + beta, *moved), "nn.batch_norm", X, *operands, axis=2, momentum=0.25
    )


def attention(q, k, v, bias=0, visible=True, scale=0.5):
    k, v = (x.repeat(q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.where(visible, np.einsum("bihd,bjhd->bhij", q, k) * scale + bias, -np.inf)
    return np.einsum("bhij,bjhd->bihd", softmax(scores), v)


def test_attention_with_bias_shared_heads_and_masks():
    q, k, v, bias = floats(2, 3, 4, 4), floats(2, 5, 2, 4), floats(2, 5, 2, 3), floats(1, 4, 1, 5)
    agrees(attention(q, k, v, bias), "nn.attention", q, k, v, bias)
    top_left = attention(q, k, v, visible=np.tri(3, 5) > 0, scale=0.1)
    agrees(top_left, "nn.attention", q, k, v, scale=0.1, causal_mask="TopLeft", symbolic=False)
    band = attention(q, k, v, visible=np.tri(3, 5, 2) > np.tri(3, 5))
    agrees(band, "nn.attention", q, k, v, causal_mask="BottomRight", window_size=2, symbolic=False)


def test_neighbouring_query_heads_share_a_key_head_of_their_own_batch():
    values = np.float32([10, 11, 20, 21]).reshape(2, 1, 2, 1)
    expected = np.float32([10, 10, 11, 11, 20, 20, 21, 21]).reshape(2, 1, 4, 1)
    agrees(expected, "nn.attention", floats(2, 1, 4, 1), values, values, symbolic=False)


def test_packed_sequences_attend_only_within_themselves():
    x = floats(1, 5, 2, 4)
    parts = [attention(part, part, part, visible=np.tri(part.shape[1]) > 0) for part in (x[:, :2], x[:, 2:])]
    operands = x, x, x, np.int32([0, 2, 5]), np.array(3, "int32")
    agrees(np.concatenate(parts, 1), "nn.attention_var_len", *operands, causal_mask="TopLeft")


def test_losses():
    agrees(-(X[0] * X[1]).sum() / 6, "nn.cross_entropy_with_logits", X[0], X[1])
    targets, weights = ints(2, 5, low=0, high=6), abs(floats(6))
    factors = weights[targets] * (targets != targets[0, 0])
    losses = -np.take_along_axis(X, targets[:, None], 1)[:, 0] * factors
    for reduction, expected in ("none", losses), ("mean", losses.sum() / factors.sum()):
        agrees(expected, "nn.nll_loss", X, targets, weights, reduction, targets[0, 0])
    slopes = np.moveaxis(np.eye(6, dtype="float32")[targets], -1, 1) * -0.2
    agrees(slopes, "grad.nll_loss_backward", np.array(2, "float32"), X, targets)


def test_target_that_is_no_class_raises():
    with pytest.raises(IndexError, match="the target 5 is not one of 5 classes"):
        run("nn.nll_loss", floats(1, 5), np.int64([5]))


def test_a_nan_among_the_values_stays_in_its_own_sequence():
    queries, values = floats(1, 5, 2, 3), floats(1, 5, 2, 3, seed=1)
    others = np.int32([0, 2, 5]), np.array(3, "int32")
    expected = run("nn.attention_var_len", queries, queries, values, *others)
    values[0, 0, 0, 0] = expected[0, :2, 0, 0] = np.nan
    values[0, 4, 1, 2] = expected[0, 2:, 1, 2] = np.inf
    agrees(expected, "nn.attention_var_len", queries, queries, values, *others)
