"""Scaled dot-product attention, on tensors whose axes are batch, position, head and feature."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.nn.activations import softmax
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.table import define, operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    Index,
    Term,
    all_of,
    apply,
    is_equal,
    select,
    size,
    working_dtype,
)

Visible = Callable[[Term, Term], Term]
"""Whether the query at one position sees the key at another."""


class Attending(Entry):
    scale: float | None = None
    causal_mask: Literal["TopLeft", "BottomRight"] | None = None
    window_size: int | None = None

    def settle(self) -> None:
        if self.window_size is not None:
            self.at_least(1, window_size=self.window_size)

    def infer_attention(
        self, query: TensorInfo, key: TensorInfo, value: TensorInfo, bias: TensorInfo | None = None
    ) -> Result:
        self.floats(query, "query")
        batch, queries, heads, features = self.require_rank(query, 4, "query")
        k, v = self.require_rank(key, 4, "key"), self.require_rank(value, 4, "value")
        for other, shape in (key, k), (value, v):
            self.same(batch, shape[0], "the batch sizes", query, other)
            if not is_equal(heads, shape[2]):
                shared = (shape[2] > 0) & (heads % shape[2].max(1)).eq(0)
                problem = (
                    "the query's ",
                    heads,
                    " heads are not a multiple of the ",
                    shape[2],
                    " that they share",
                )
                self.require(shared, *problem)
        self.same(features, k[3], "the features of a query and of a key", query, key)
        self.same(k[1], v[1], "the numbers of keys and of values", key, value)
        if bias is not None:
            self.require_broadcast_to(bias, Shaped((batch, heads, queries, k[1])), "bias")
        return TensorInfo((batch, queries, heads, v[3]), self.common_dtype(query, key, value))

    def sees(self, query: Term, key: Term, queries: Term, keys: Term) -> Term:
        """Whether the mask lets one of `queries` positions see one of `keys`."""
        offset = (keys - queries).max(queries - keys) if self.causal_mask == "BottomRight" else 0
        distance = query + offset - key
        conditions = [distance >= 0] if self.causal_mask else []
        if self.window_size is not None:
            conditions += [distance < self.window_size, distance > -self.window_size]
        return all_of(conditions)

    def attend(
        self,
        emit: Emitter,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bias: Tensor | None,
        visible: Visible,
        together: Visible | None = None,
    ) -> Tensor:
        """`together` keeps sequences apart, as a weight of zero cannot: times NaN, it is NaN."""
        batch, queries, heads, features = query.shape
        shape, dtype = (batch, heads, queries, key.shape[1]), working_dtype(query.dtype)
        scale = 1 / apply(intrinsics.SQRT, features.astype(dtype)) if self.scale is None else self.scale

        def select_head(x: Tensor, head: Term) -> Term:
            """The head of `x` that a head of the query uses: neighbours share one."""
            return head if is_equal(heads, x.shape[2]) else head // (heads // x.shape[2])

        def agreement(at: Index, over: Index) -> Term:
            b, h, i, j = at
            return query[b, i, h, over[0]].widen() * key[b, j, select_head(key, h), over[0]].widen()

        def score(at: Index) -> Term:
            scaled = products[at] * scale
            biased = scaled if bias is None else scaled + bias.broadcast_at(at, shape).astype(dtype)
            return select(visible(at[2], at[3]), biased, -math.inf)

        def contribution(at: Index, over: Index) -> Term:
            b, i, h, feature = at
            part = weights[b, h, i, over[0]] * value[b, over[0], select_head(value, h), feature].widen()
            return part if together is None else select(together(i, over[0]), part, 0)

        products = emit.reduce("query_key", shape, [features], agreement)
        weights = softmax(emit, emit.compute("scores", shape, score), 3, dtype)
        return emit.convert(emit.reduce(self.name, self.out_shape, [key.shape[1]], contribution), query.dtype)


class Attention(Attending):
    def infer(
        self, query: TensorInfo, key: TensorInfo, value: TensorInfo, bias: TensorInfo | None = None
    ) -> Result:
        return self.infer_attention(query, key, value, bias)

    def lower(
        self, emit: Emitter, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        return self.attend(
            emit, query, key, value, bias, lambda i, j: self.sees(i, j, query.shape[1], key.shape[1])
        )


define(
    "nn.attention",
    Attention,
    "`softmax(query . key * scale + bias) . value`; the axes are batch, position, head and feature.",
)
define("nn.attention_bias", Attention, "Another name for `attention`.")


@operator("nn.attention_var_len")
class PackedAttention(Attending):
    """`attention` within sequences that lie end to end; `seqstart_q` lists their starts and the end."""

    def complete(self, operands: dict[str, object]) -> None:
        for name in "seqstart", "max_seqlen":
            if operands[f"{name}_k"] is None:
                operands[f"{name}_k"] = operands[f"{name}_q"]

    def infer(
        self,
        queries: TensorInfo,
        keys: TensorInfo,
        values: TensorInfo,
        seqstart_q: TensorInfo,
        max_seqlen_q: TensorInfo,
        seqstart_k: TensorInfo | None = None,
        max_seqlen_k: TensorInfo | None = None,
    ) -> Result:
        (count,) = self.require_rank(seqstart_q, 1, "seqstart_q")
        self.require(count > 1, "`seqstart_q` must hold a start and an end")
        for name, starts in ("seqstart_q", seqstart_q), ("seqstart_k", seqstart_k or seqstart_q):
            self.integers(starts, name)
            self.require_shape(starts, [count], name)
        return self.infer_attention(queries, keys, values)

    def lower(
        self,
        emit: Emitter,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        seqstart_q: Tensor,
        max_seqlen_q: Tensor,
        *of_keys: Tensor,
    ) -> Tensor:
        seqstart_k = of_keys[0] if of_keys else seqstart_q
        sequence = emit.reduce(
            "sequence",
            queries.shape[1:2],
            [seqstart_q.shape[0] - 2],
            lambda at, over: size(size(seqstart_q[over[0] + 1]) <= at[0]),
        )

        def locate(starts: Tensor, i: Term) -> tuple[Term, Term]:
            """The start and the length of the sequence of query `i`."""
            first = size(starts[sequence[i]])
            return first, size(starts[sequence[i] + 1]) - first

        def together(i: Term, j: Term) -> Term:
            first_key, key_count = locate(seqstart_k, i)
            return (j - first_key).within(key_count)

        def visible(i: Term, j: Term) -> Term:
            (first_query, query_count), (first_key, key_count) = locate(seqstart_q, i), locate(seqstart_k, i)
            return together(i, j) & self.sees(i - first_query, j - first_key, query_count, key_count)

        return self.attend(emit, queries, keys, values, None, visible, together)
