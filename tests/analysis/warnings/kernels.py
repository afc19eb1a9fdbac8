"""Builds small kernels and collects their warnings. `# here` marks the line of a mistake."""

import re
from textwrap import dedent, indent

import tvmscript_tx as tx
from tvmscript_tx.builder.base import collect_warnings

_PARAMETERS = {
    "A": 'T.Buffer((8, 16), "float32")',
    "W": 'T.Buffer((16, 4), "float32")',
    "Q": 'T.Buffer((8, 8), "float32")',
    "E": 'T.Buffer((8, 1), "float32")',
    "X": 'T.Buffer((16,), "float32")',
    "K": 'T.Buffer((16,), "int32")',
    "M": 'T.Buffer((m, n), "float32")',
    "V": 'T.Buffer((n,), "float32")',
    "k": "T.int32",
    "U": 'T.Buffer((m,), "float32")',
    "H": 'T.Buffer((4,), "int32")',
    "Y": 'T.Buffer((16,), "float32")',
    "B": 'T.Buffer((8,), "float32")',
    "C": 'T.Buffer((8, 4), "float32")',
    "P": 'T.Buffer((8, 8), "float32")',
    "D": 'T.Buffer((8, 16), "float32")',
    "L": 'T.Buffer((19,), "float32")',
    "S": 'T.Buffer((1,), "float32")',
}
_SIZES = 'm, n = T.Var("m", "int32"), T.Var("n", "int32")'
_HEADERS = {
    "0.27": f"from tvm.script import tirx as T\n{_SIZES}\n@T.prim_func(s_tir=True)\n",
    "classic": f"from tvm.script import tir as T\n{_SIZES}\n@T.prim_func\n",
}


def script_of(body, generation="0.27"):
    """A kernel with those of the parameters that `body` names."""
    body = dedent(body).strip("\n")
    used = [
        name
        for name in _PARAMETERS
        if re.search(rf"(?<![\w.\"]){name}[.[]" if name.isupper() else r"\bk\b", body)
    ]
    used = [name for name in used if name != "k" or not re.search(r"for [\w, ]*\bk\b", body)]
    signature = ", ".join(f"{name}: {_PARAMETERS[name]}" for name in used)
    text = f"{_HEADERS[generation]}def f({signature}):\n{indent(body, '    ')}\n"
    return text.replace("T.sblock", "T.block") if generation == "classic" else text


def warnings_of(text):
    with collect_warnings() as found:
        tx.parse(text)
    return found


def assert_warns(code, body, generation="0.27"):
    """The one warning, which has `code` and is at the marked line."""
    text = script_of(body, generation)
    [marked] = [number for number, line in enumerate(text.split("\n"), 1) if line.endswith("# here")]
    found = warnings_of(text)
    assert [(each.code, each.span.line) for each in found] == [(code, marked)], "\n".join(map(str, found))
    assert found[0].severity == "warning" and found[0].help
    return found[0]


def assert_quiet(body, generation="0.27"):
    assert [str(each) for each in warnings_of(script_of(body, generation))] == []


def block(loops, axes, body, init=None):
    """A block in a nest. Each argument but `loops` may have several lines."""
    started = f"with T.init():\n{indent(init, '    ')}\n" if init else ""
    return f'for {loops}:\n    with T.sblock("b"):\n' + indent(f"{axes}\n{started}{body}", " " * 8) + "\n"
