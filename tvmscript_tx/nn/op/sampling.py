"""Drawing tokens from rows of probabilities. `sample_indices` is a column: the row of each draw."""

from __future__ import annotations

from tvmscript_tx.nn.tensor import Tensor, emit_operator


def multinomial_from_uniform(
    prob: Tensor,
    uniform_sample: Tensor,
    sample_indices: Tensor | None = None,
    dtype: str = "int64",
    name: str = "multinomial_from_uniform",
) -> Tensor:
    """For each uniform number, the first index at which the running sum of its row passes it."""
    rows = sample_indices or _number_rows(prob)
    return emit_operator("multinomial_from_uniform", prob, uniform_sample, rows, dtype, name=name)


def sample_top_p_top_k_from_sorted_prob(
    sorted_prob: Tensor,
    sorted_index: Tensor,
    top_p: Tensor,
    top_k: Tensor,
    uniform_sample: Tensor,
    sample_indices: Tensor | None = None,
) -> Tensor:
    """Draw from the likeliest tokens of each row: at most `top_k`, and no more than reach `top_p`."""
    running = emit_operator("cumsum", sorted_prob, 1)
    last = _find_last_kept(running, top_p, top_k)
    running = running / emit_operator("gather_elements", running, last, 1)
    if sample_indices is not None:
        rows = sample_indices.reshape(-1)
        running, last, sorted_index = (
            emit_operator("take", x, rows, 0) for x in (running, last, sorted_index)
        )
    chosen = _count_in_rows(running <= uniform_sample).minimum(last)
    return emit_operator("gather_elements", sorted_index, chosen, 1)


def renormalize_top_p_top_k_prob(prob: Tensor, sorted_prob: Tensor, top_p: Tensor, top_k: Tensor) -> Tensor:
    """`prob` with zero for all that is less likely than those tokens, and rows that sum to one again."""
    last = _find_last_kept(emit_operator("cumsum", sorted_prob, 1), top_p, top_k)
    is_kept = prob >= emit_operator("gather_elements", sorted_prob, last, 1)
    kept = emit_operator("where", is_kept, prob, Tensor.from_scalar(0, prob.dtype))
    return kept / emit_operator("sum", kept, 1, True)


def _find_last_kept(running: Tensor, top_p: Tensor, top_k: Tensor) -> Tensor:
    final = emit_operator("max", emit_operator("arange", running.shape[1], dtype="int64"))
    return _count_in_rows(running < top_p).minimum(top_k.astype("int64") - 1).maximum(0).minimum(final)


def _count_in_rows(condition: Tensor) -> Tensor:
    return emit_operator("sum", condition.astype("int64"), 1, True)


def _number_rows(x: Tensor) -> Tensor:
    return emit_operator("arange", x.shape[0], dtype="int64").reshape(x.shape[0], 1)
