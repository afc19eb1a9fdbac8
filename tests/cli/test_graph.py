"""`show --stage graph`."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tvmscript_tx.tools.graph.kernels import Box, Diagram, Row
from tvmscript_tx.tools.graph.svg import draw_diagram

SVG = "{http://www.w3.org/2000/svg}"
SCRIPT = """\
from tvm.script import ir as I, relax as R, tirx as T

@I.ir_module
class Model:
    @R.function(private=True)
    def layer(v: R.Tensor(("m", 8), "float32"), w: R.Tensor((8, 8), "float32")):
        product = R.matmul(v, w)
        active = R.nn.relu(product)
        return active

    @R.function
    def main(x: R.Tensor(("n", 8), "float32"), w: R.Tensor((8, 8), "float32")):
        n = T.int64()
        a = Model.layer(x, w)
        b = Model.layer(a, w)
        flat = R.reshape(b, (n * 8,))
        ordered = R.sort(flat)
        return ordered

    @R.function
    def fused(x: R.Tensor((4,), "float32")):
        y = R.call_tir(Model.double, (x,), R.Tensor((4,), "float32"))
        z = R.add(y, R.const(1.5))
        return z, x

    @R.function
    def pair(t: R.Tuple(R.Tensor((2,), "int32"), R.Tensor((2,), "int32"))):
        y = R.subtract(t[1], t[0])
        return y

    @R.function
    def branch(x: R.Tensor((), "bool")):
        if x:
            y = R.logical_not(x)
        else:
            y = x
        return y

    @T.prim_func
    def double(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        for i in range(4):
            B[i] = A[i] * 2.0
"""


def read(picture):
    """Each box as its class and texts, and the number of arrows."""
    root = ElementTree.fromstring(picture)
    boxes = [
        (group.get("class"), *(text.text for text in group.iter(f"{SVG}text")))
        for group in root.iter(f"{SVG}g")
        if group.get("class")
    ]
    return boxes, sum("marker-end" in path.attrib for path in root.iter(f"{SVG}path"))


@pytest.fixture
def draw(cli):
    Path("m.py").write_text(SCRIPT)
    return lambda *words: cli("show", "m.py", "--stage", "graph", *words)


def test_each_kernel_holds_its_operators_with_their_lines_and_shapes(draw):
    np.savez("w.npz", w=np.eye(8, dtype="float32"))
    assert draw("main", "--weights", "w.npz", "-o", "m.svg").exit_code == 0
    (x, first, second, *sorting, result), arrows = read(Path("m.svg").read_bytes())
    assert x == ("tensor", "x", "input", "float32[n, 8]")
    assert first == (
        *("product", "fused_matmul_relu"),
        *("7", "product = matmul(x, w)", "float32[n, 8]"),
        *("8", "active = nn.relu(product)", "float32[n, 8]"),
    )
    assert {"product = matmul(active, w)", "flat = reshape(active)", "float32[n * 8]"} <= set(second)
    assert sorting and all("ordered = sort(flat)" in box for box in sorting)
    assert result == ("tensor", "ordered", "result", "float32[n * 8]")
    assert arrows >= 4


def test_a_call_tir_is_named_after_its_kernel_and_a_pipe_gets_the_picture(draw):
    boxes, arrows = read(draw("fused").stdout_bytes)
    assert any({"y = double(x)", "z = add(y, 1.5)"} <= set(box) for box in boxes)
    assert [box[1] for box in boxes if box[0] == "tensor"] == ["x", "z", "x"]
    assert arrows == 4


def test_the_fields_of_a_tuple_are_told_apart(draw):
    assert "y = subtract(t[1], t[0])" in draw("pair").stdout


def test_names_stay_text():
    name = "</text><script>&lt;\"\\N' ]]> 名"
    boxes = [Box("kernel", name, [Row(name, "\0\x1b\n\ud800\uffff\u202e")])]
    picture = draw_diagram(Diagram(boxes, []), name)
    assert read(picture) == ([("kernel", name, name, r"\x00\x1b\n\ud800\uffff\u202e")], 0)
    tags = {each.tag.removeprefix(SVG) for each in ElementTree.fromstring(picture).iter()}
    assert tags == {"svg", "title", "rect", "marker", "path", "g", "text"}


def test_an_arrow_that_is_left_out_of_a_crowded_picture_becomes_a_note():
    boxes = [Box("tensor", "mask", []), *(Box("kernel", f"layer{at}", []) for at in range(1, 100))]
    arrows = list(dict.fromkeys((source, at) for at in range(1, 100) for source in (0, at - 1)))
    drawn, count = read(draw_diagram(Diagram(boxes, arrows), ""))
    notes = sum("reads from mask" in box for box in drawn)
    assert notes > 0 and count > 100 and notes + count == len(arrows)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["branch"], 1, "not one graph, because it has an `if`"),
        (["double"], 2, "--stage scheduled"),
        (["main", "-o", "m.png"], 2, "-o m.svg"),
        (["main", "-o", "mine.svg"], 2, "so it stays"),
        (["main", "--stage", "ir", "-o", "m.svg"], 2, "-o is for --stage graph"),
    ],
)
def test_what_cannot_be_drawn_is_explained(draw, words, status, message):
    Path("mine.svg").write_text("<svg/>")
    result = draw(*words)
    assert (result.exit_code, message in result.output) == (status, True)
    assert Path("mine.svg").read_text() == "<svg/>"


def test_only_its_own_picture_is_overwritten(draw):
    assert [draw("fused", "-o", "m.svg").exit_code for _ in range(2)] == [0, 0]


def test_without_graphviz_it_says_what_to_install(draw, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert "pip install 'pygraphviz>=2'" in draw("main").output
