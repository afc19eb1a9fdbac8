"""Builds a function from its signature and its body."""

from textwrap import dedent, indent

import numpy as np
import pytest

import tvmscript_tx as tx

IMPORTS = {
    "classic": "from tvm.script import tir as T",
    "0.27": "from tvm.script import tirx as T",
    "tirx": "from tvm_tirx.script import tirx as T",
}
GENERATIONS = tuple(IMPORTS)
ARRAYS = 'A: T.Buffer((8,), "float32"), M: T.Buffer((4, 6), "float32"), K: T.Buffer((8,), "int32")'
SCALARS = ", ".join(
    f"{name}: T.{name}" for name in ("b", "i8", "u8", "i32", "u32", "i64", "f16", "bf16", "f32", "f64")
).replace("T.b,", "T.bool,")


def script(body, params=ARRAYS, generation="0.27", options="", before=""):
    head = f"{IMPORTS[generation]}\n{dedent(before)}\n@T.prim_func({options})\ndef main({params}):\n"
    return head + indent(dedent(body).strip("\n"), "    ") + "\n"


def build(*args, **kwargs):
    return tx.parse(script(*args, **kwargs))


def value(expression, generation="0.27"):
    """The IR of an expression over one scalar of each type."""
    return build(f"T.evaluate({expression})", f"{SCALARS}, {ARRAYS}", generation).body.value


def refusal(*args, **kwargs):
    """The one diagnostic of a wrong script, and the text of its line."""
    text = script(*args, **kwargs)
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(text)
    [diagnostic] = caught.value.diagnostics
    return diagnostic, text.splitlines()[diagnostic.span.line - 1].strip()


def run(body, generation="0.27", before="", **arrays):
    """Call a function whose parameters are `arrays`, and give the last of them."""
    arrays = {name: np.array(array) for name, array in arrays.items()}
    params = ", ".join(f'{name}: T.Buffer({a.shape}, "{a.dtype}")' for name, a in arrays.items())
    tx.compile(build(body, params, generation, before=before))["main"](*arrays.values())
    return list(arrays.values())[-1]
