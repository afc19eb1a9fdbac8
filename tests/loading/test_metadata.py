"""Constants in the JSON above a printed script."""

import re

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.loading.printed_models import NAMES, assert_returns, encode, graph, noise, script
from tvmscript_tx import tvm

ARRAYS = [
    noise(35).reshape(5, 7),
    np.float16([1.5, np.inf]),
    np.int8([[-128], [127]]),
    np.int64([2**40 + 1]),
    np.array(200, np.uint8),
    np.array([True, False, True]),
    np.zeros((0, 3), np.float64),
    noise(100_001),  # Several chunks.
]


def diagnose(text):
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(text)
    return caught.value.diagnostics[0]


def line_with(text, word):
    return text.count("\n", 0, text.index(word)) + 1


@pytest.mark.parametrize("release", NAMES)
def test_each_layout_gives_its_constants(release, tmp_path):
    text = script(ARRAYS, release)
    assert_returns(tx.parse(text), ARRAYS)
    for ending in ("\n", "\r\n"):
        (tmp_path / "model.py").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", ending).encode())
        assert_returns(tx.load(tmp_path / "model.py").Module, ARRAYS)


@pytest.mark.parametrize("release", NAMES)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda digits: digits[:40], "header is cut short"),
        (lambda digits: digits[:-8], "it has 3[0-9] bytes, where float32 of shape .10,. takes 40"),
        (lambda digits: digits[:70] + "AAAA" + digits[70:], "it has 43 bytes"),
        (lambda digits: digits[:70] + "!" + digits[71:], "not base64|it has"),
        (lambda digits: "A" + digits[1:], "does not begin as a tensor"),
        (lambda digits: digits[:37] + "P" + digits[38:], "no dtype has"),
        (lambda digits: digits[:45] + "B" + digits[46:], "it claims 40 bytes"),
    ],
)
def test_a_damaged_tensor_is_reported_at_its_line(release, damage, cause):
    digits = encode(array := np.zeros(10, np.float32))
    text = "\n\n" + script([np.int8([1]), array], release)
    found = diagnose(text.replace(digits, damage(digits)))
    assert (found.code, found.span.line) == ("damaged-data", line_with(text, digits))
    assert re.search(cause, found.message) and "show_meta" in found.help


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('\\"ffi.Array\\",', '\\"ffi.Array\\"', "not valid JSON"),
        ('\\"value\\": 0', '\\"value\\": 99', "node 1 "),
        ('\\"value\\": 0', '\\"value\\": 1', "node 1 "),
        ('\\"value\\": 0', '\\"value\\": 3', "node 1 "),
        ('\\"value\\": 0', '\\"other\\": 0', "node 1 "),
        ('"][0]', '"][1]', "no entry 1"),
        ('["ir.GenericConst"]', '["Constant"]', "has no 'Constant'"),
    ],
)
def test_a_damaged_graph_is_reported_near_the_damage(old, new, cause):
    text = script([np.int8([1])])
    found = diagnose(text.replace(old, new))
    assert found.code == "damaged-data" and cause in found.message
    assert abs(found.span.line - line_with(text, old)) <= 2


def test_an_entry_of_an_unknown_type_matters_only_where_it_is_used():
    text = script([np.int8([1])]).replace('type\\": \\"ir.GenericConst', 'type\\": \\"my.Thing')
    assert "my.Thing" in diagnose(text).message
    tx.parse(text.replace('metadata["ir.GenericConst"][0], ', ""))


def test_a_script_without_its_constants_says_how_to_print_them():
    text = script([noise(20_000)])
    assert "show_meta=True" in diagnose(text.partition('""")')[2]).help
    plain = tx.parse(text).script()
    assert len(plain) < 500 and 'R.const(..., "float32", shape=(20000,))' in plain
    assert "show_meta=True" in diagnose(plain).help


@pytest.mark.parametrize("generation", [None, "classic", "tirx"])
def test_show_meta_keeps_every_bit(generation):
    arrays = [*ARRAYS, np.array(0xFFC00001, np.uint32).view(np.float32), np.array(-np.inf)]
    module = tx.parse(script(arrays))
    text = module.script(generation, show_meta=True)
    tx.assert_structural_equal(again := tx.parse(text), module)
    assert again.script(generation, show_meta=True) == text
    assert not re.search("^(from|import) ", text, re.MULTILINE)  # TVM's `from_source` would refuse it.


def test_plain_script_keeps_constants_up_to_a_total():
    module = tx.parse(script([noise(65), noise(3000)]))
    tx.assert_structural_equal(tx.parse(module.script()), module)
    assert tx.parse(script([noise(3000)] * 6 + [noise(64)])).script().count("...") == 6


def test_params_are_printed_as_bare_tensors_and_a_variable_cannot_hide_them():
    function = tx.parse(
        """
        @R.function
        def f(metadata: R.Tensor((2,), "float32")):
            R.func_attr({"params": [weight]})
            return metadata + weight
        """,
        {"weight": tvm.relax.const([1.0, 2.0])},
    )
    text = function.script(show_meta=True)
    assert '"params": [metadata["ffi.Tensor"][0]]' in text
    tx.assert_structural_equal(tx.parse(text), function)


def test_json_holds_plain_values_and_says_what_it_cannot():
    values = [1, 2.5, None, True, "a\nb", tvm.tir.IntImm("int8", 3), tvm.tir.FloatImm("float32", 0.5)]
    values += [tvm.ir.StringImm("c"), tvm.relax.const([[1, 2]]), {"key": []}]
    tx.assert_structural_equal(tvm.ir.load_json(tvm.ir.save_json(values)), values)
    tensor = tvm.ir.load_json(tvm.ir.save_json(tvm.runtime.tensor(ARRAYS[0])))
    np.testing.assert_array_equal(tensor.numpy(), ARRAYS[0], strict=True)
    assert len(tvm.ir.load_json(graph(ARRAYS, "0.20"))["relax.expr.Constant"]) == len(ARRAYS)
    with pytest.raises(ValueError, match=r"cannot write TVM's JSON for a IRModule"):
        tvm.ir.save_json(tvm.IRModule())
    with pytest.raises(ValueError, match=r"cannot read TVM's JSON .* `ir\.IRModule`"):
        tvm.ir.load_json('{"root_index": 0, "nodes": [{"type": "ir.IRModule", "data": {}}]}')


def test_hashes_follow_the_elements():
    a, same, other = (tvm.relax.const(noise(100, seed)) for seed in (1, 1, 2))
    assert tx.structural_hash(a) == tx.structural_hash(same) != tx.structural_hash(other)
    with pytest.raises(AssertionError, match="left: 400 bytes"):
        tx.assert_structural_equal(a, other)
