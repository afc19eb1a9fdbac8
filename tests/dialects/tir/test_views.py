import numpy as np
import pytest

import tvmscript_tx as tx
from tests.dialects.tir.support import build, refusal, run

DATA = np.arange(48, dtype="int32").reshape(4, 12)


def seen_through(view, shape, dtype="int32"):
    body = f"V = {view}\nfor (*at,) in T.grid(*V.shape):\n    Y[tuple(at)] = V[tuple(at)]"
    return run(body, X=DATA, Y=np.zeros(shape, dtype))


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("X.view(2, 3)", DATA.reshape(-1)[:6].reshape(2, 3)),
        ("X.view(2, -1, 3)", DATA.reshape(2, -1, 3)),
        ("X.permute(1, 0)", DATA.T),
        ("X.permute(1, 0).view(3, 4, 4)", DATA.T.reshape(3, 4, 4)),
        ("X.permute(1, 0).view(-1)", DATA.T.reshape(-1)),
        ("X.sub[1:3, 2:11:3]", DATA[1:3, 2:11:3]),
        ("X.sub[:, 5].sub[1:]", DATA[1:, 5]),
        ("X.tile(1, (2, 3, 2))[:, 1, :]", DATA.reshape(4, 2, 3, 2)[:, :, 1].reshape(4, 4)),
        ("X.rearrange('a (b c) -> c a b', c=4)", DATA.reshape(4, 3, 4).transpose(2, 0, 1)),
        ("X.sub[1:].view('uint16')", DATA[1:].view("uint16")),
        (
            "T.decl_buffer((4, 3), 'int32', X.data, layout=T.TileLayout(T.S[(4, 3) : (1, 8)] + 2))",
            DATA.reshape(6, 8)[:3, 2:6].T,
        ),
    ],
)
def test_a_view_sees_what_numpy_sees(view, expected):
    np.testing.assert_array_equal(seen_through(view, expected.shape, expected.dtype), expected)


def test_a_swizzle_exchanges_bits_of_the_address():
    view = "X.view(-1).sub[:16].view(16, layout=T.ComposeLayout(0, 2, 2, T.TileLayout(T.S[16])))"
    assert seen_through(view, 16).tolist() == [i ^ (i >> 2) for i in range(16)]


def test_a_view_may_be_picked_at_run_time():
    body = "for i in range(4):\n    row = X.sub[i]\n    Y[i] = row[i]"
    assert run(body, X=DATA, Y=np.zeros(4, "int32")).tolist() == DATA.diagonal().tolist()


def test_a_row_major_layout_leaves_no_trace():
    assert build("pass", "B: T.Buffer((4, 6), layout=T.TileLayout(T.S[2, 12]))").params[0].ty.layout is None


def test_a_thread_sees_its_own_part_of_a_buffer_that_is_spread_over_threads():
    body = "B = T.alloc_local((32, 4), layout=T.TileLayout(T.S[(32, 4) : (1 @ laneid, 1)]))\nown = B.local()"
    spread, own = build(body, before="from tvm.tirx.layout import laneid").body.stmts
    assert [digit.axis for digit in spread.buffer.ty.layout.shard] == ["laneid", "m"]
    assert [extent.value for extent in own.buffer.shape] == [4]


def test_a_chunk_is_a_region_for_a_tile_primitive():
    call = build("T.tile.warp.copy(M.chunk((2, None))[0], M.chunk((2, None))[1], dispatch='fast')").body
    rows = [(region.region[0].start.value, region.region[0].stop.value) for region in call.args]
    assert (call.op, call.scope, call.dispatch, rows) == ("copy", "warp", "fast", [(0, 2), (2, 4)])


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("M.view(5, 5)", "shape-mismatch"),
        ("M.view(-1, 5)", "shape-mismatch"),
        ("M.view('float32x4')", "shape-mismatch"),
        ("M.permute(0, 0)", "wrong-indices"),
        ("M.sub[4]", "out-of-bounds"),
        ("M.sub[:, 2:7]", "out-of-bounds"),
        ("M.tile(1, (2, 3))[0]", "wrong-indices"),
        ("M.rearrange('a b -> a c')", "wrong-arguments"),
        ("M.view(24, layout=T.TileLayout(T.S[8]))", "shape-mismatch"),
        ("T.tile.copy(M, A)", "shape-mismatch"),
        ("T.tile.fill(1.0, 1.0)", "type-mismatch"),
    ],
)
def test_a_view_that_does_not_fit_is_refused(text, code):
    assert refusal(text)[0].code == code


def test_a_flattened_buffer_is_the_same_memory():
    body = "flat = X.sub[1].get_flattened_buffer()\nflat[3] = 7"
    assert run(body, X=np.zeros((2, 2, 2), "int32")).ravel().tolist() == [0] * 7 + [7]


def test_a_view_takes_over_the_name_of_a_mutable_scalar():
    body = "row = 1\nrow = X.sub[row]\nrow[0] = 7"
    assert run(body, X=np.zeros((2, 2), "int32")).tolist() == [[0, 0], [7, 0]]


def test_a_parameters_layout_is_the_strides_that_its_argument_must_have():
    layout = "T.TileLayout(T.S[(n, 2) : (1, pitch)])"
    params = f"A: T.Tensor((n, 2), 'int32', layout={layout}), B: T.Tensor((n, 2), 'int32')"
    sizes = "n, pitch = T.dynamic('n'), T.dynamic('pitch')"
    function = build("for i, j in T.grid(n, 2):\n    B[i, j] = A[i, j]", params, "tirx", before=sizes)
    tx.assert_structural_equal(function, tx.parse(function.script()))
    copy, a, b = (
        tx.compile(function)["main"],
        np.arange(10, dtype="int32").reshape(2, 5).T[:3],
        np.empty((3, 2), "int32"),
    )
    copy(a, b)
    assert b.tolist() == a.tolist()
    with pytest.raises(ValueError, match=r"A.strides\[0\]"):
        copy(b.copy(), b)


def test_a_parameter_cannot_have_a_layout_that_no_array_has():
    function = build("A[0, 0] = 0", "A: T.Buffer((2, 4), layout=T.TileLayout(T.S[(2, 2, 2) : (2, 8, 1)]))")
    with pytest.raises(tx.ScriptError, match="no array's strides"):
        tx.compile(function)
