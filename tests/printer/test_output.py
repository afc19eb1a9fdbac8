import pytest

import tvmscript_tx as tx
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.stmt import Evaluate
from tvmscript_tx.ir.types import UNIT_TYPE

BLOCKS = """\
from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def row_sums(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
    T.func_attr({"tirx.noalias": True})
    for i, k in T.grid(4, 8):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            T.reads(A[vi, vk])
            T.writes(B[vi])
            with T.init():
                B[vi] = 0.0
            B[vi] = B[vi] + A[vi, vk] * 0.1
"""
SCALARS = """\
from tvm_tirx.script import tirx as T

n = T.dynamic("n")


@T.function
def total(A: T.Tensor((n,), "int32")) -> T.int32:
    result: T.int32 = 0
    for i in range(n):
        result = result + ((A[i] >> 1) & 3)
    return result
"""


@pytest.mark.parametrize("text", [BLOCKS, SCALARS])
def test_a_tidy_script_prints_as_it_was_written(text):
    assert tx.parse(text).script() == text


def test_classic_is_printed_in_its_own_words():
    text = tx.parse(BLOCKS).script("classic")
    assert "import tir as T" in text and 'T.block("sum")' in text and '"tir.noalias"' in text
    assert "s_tir" not in text
    tx.assert_structural_equal(tx.parse(text), tx.parse(BLOCKS))


def test_a_generation_that_lacks_a_construct_names_its_line():
    with pytest.raises(tx.ScriptError) as raised:
        tx.parse(BLOCKS).script("tirx")
    [error] = raised.value.diagnostics
    assert (error.code, error.span.line) == ("not-in-generation", 8)


def test_rounding_never_changes_its_ties_silently():
    classic = tx.parse(BLOCKS.replace("tirx as", "tir as").replace("* 0.1", "* T.round(A[vi, 0])"))
    with pytest.raises(tx.ScriptError, match="ties away from zero"):
        classic.script("0.27")


def test_an_unknown_generation_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"classic, 0\.27, tirx"):
        tx.parse(BLOCKS).script("0.21")


def test_repr_shows_any_fragment():
    function = tx.parse(SCALARS)
    loop = function.body.stmts[2]
    assert repr(loop.body.value.b) == "(A[i] >> 1) & 3"
    assert repr(loop).startswith("for i in range(n):\n")
    assert repr(function.params[0].ty) == 'T.Buffer((n,), "int32")'


def test_repr_survives_what_no_script_can_say():
    function = PrimFunc([], UNIT_TYPE, Evaluate(e.StringImm("x")), {"thing": object()})
    assert "<object object" in repr(function)
    with pytest.raises(tx.ScriptError, match="an attribute of type object"):
        function.script()
    assert repr(e.Not(None)).startswith("<malformed Not")


def test_a_notebook_gets_colour_and_no_markup_of_the_script():
    html = tx.parse(BLOCKS.replace('"sum"', '"<b>"'))._repr_html_()
    assert '">for</span>' in html and "&lt;b&gt;" in html and "<b>" not in html


def test_an_attribute_of_an_undefined_variable_is_ill_formed_as_tvm_sees_it():
    pragma = '    i = T.int32()\n    T.attr(i, "pragma_unroll_explicit", 1)\n    for i in'
    text = SCALARS.replace("    for i in", pragma).replace("tvm_tirx", "tvm")
    assert "check_well_formed=False" in tx.parse(text).script()


def test_the_compilers_own_attributes_are_python_values_as_tvm_now_needs():
    assert tx.parse(BLOCKS.replace("True})", "T.bool(True)})")).script() == BLOCKS


def test_show_leaves_out_a_models_weights(capsys):
    main = tx.parse(f"@R.function\ndef main():\n    return (R.const({[7] * 65}), R.const([8, 9]))")
    main.show()
    shown = capsys.readouterr().out
    assert 'R.const(..., "int32", shape=(65,))' in shown and "[8, 9]" in shown and "7" not in shown
    main.show(show_meta=True)
    assert capsys.readouterr().out == main.script(show_meta=True) + "\n"
