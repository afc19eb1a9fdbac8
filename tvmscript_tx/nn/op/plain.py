"""The functions that are one operator each. Their defaults and docstrings come from the operator table."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature
from typing import Any

from tvmscript_tx.nn.tensor import call_operator, wrap_nested
from tvmscript_tx.relax.op import table
from tvmscript_tx.relax.op.registry import lookup

_BY_PARAMETERS = {
    "x": "exp floor log negative sigmoid sqrt square tanh nn.relu nn.relu6 nn.silu "
    "ccl_broadcast_from_worker0=ccl.broadcast_from_worker0",
    "a b": "add divide equal greater greater_equal less less_equal multiply not_equal subtract",
    "x1 x2": "maximum minimum",
    "a b out_dtype": "matmul",
    "x axis keepdims": "max min sum",
    "x axis": "squeeze nn.softmax",
    "x axes": "permute_dims permute=permute_dims",
    "x dim": "concat unsqueeze=expand_dims",
    "x shape": "broadcast_to reshape",
    "x chunks dim": "chunk=split",
    "ary indices_or_sections axis": "split",
    "x repeats axis": "repeat",
    "x indices axis": "take",
    "x diagonal": "triu",
    "x pad mode value": "nn.pad",
    "x alpha": "nn.prelu",
    "x beta threshold": "nn.softplus",
    "x weight axes epsilon": "nn.rms_norm",
    "shape dtype": "ones zeros",
    "start end step dtype": "arange",
    "data axis dtype exclusive": "cumsum",
    "x axis descending": "sort",
    "data axis descending dtype": "argsort",
    "data k axis ret_type largest dtype": "topk",
    "x op_type in_group": "ccl_allreduce=ccl.allreduce",
    "x num_workers": "ccl_allgather=ccl.allgather",
}
"""A key is what `nn` calls an operator's first parameters. A word is an operator, or `function=operator`."""

_DEFAULTS: dict[str, dict[str, object]] = {
    "squeeze": {"axis": -1},
    **{name: {"dtype": "float32"} for name in ("arange", "ones", "zeros")},
}
"""Those that are not the operator's."""

SPELLINGS = {
    word.partition("=")[0].rpartition(".")[2]: (word.rpartition("=")[2], parameters.split())
    for parameters, words in _BY_PARAMETERS.items()
    for word in words.split()
}


@cache
def wrap_operator(name: str) -> Callable[..., Any]:
    spelling, names = SPELLINGS[name]
    definition = lookup(spelling)
    assert isinstance(definition, table.Signature)
    defaults = {own: each.default for own, each in zip(names, definition.parameters, strict=False)}
    defaults |= {**_DEFAULTS.get(name, {}), "name": name}
    signature = Signature(
        [
            Parameter(
                own,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if value is table.REQUIRED else value,
            )
            for own, value in defaults.items()
        ]
    )

    def apply(*args: object, **keywords: object) -> Any:
        try:
            given = {**defaults, **signature.bind(*args, **keywords).arguments}
        except TypeError as error:
            raise TypeError(f"`op.{name}{signature}`: {error}") from None
        hint = given.pop("name") or name
        return wrap_nested(call_operator(spelling, *given.values()), str(hint))

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, definition.doc
    vars(apply)["__signature__"] = signature
    return apply
