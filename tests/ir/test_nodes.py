"""Nodes as a pass or a plugin makes them by hand."""

from http import HTTPStatus

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.script import tir as T

HALVE = """
@T.prim_func
def halve(A: T.Buffer((1,), "float16")):
    A[0] = A[0] * T.float16(0.5)
"""


def test_a_float_is_rounded_to_its_dtype():
    tenth = tx.structural_map(tx.parse(HALVE), {ir.FloatImm: lambda number: number.replace(value=0.1)})
    tx.assert_structural_equal(tenth, tx.parse(HALVE.replace("0.5", "0.1")))


def test_a_dtype_that_follows_from_the_operands_cannot_be_given():
    product = tx.parse(HALVE).body.value
    with pytest.raises(TypeError, match="dtype"):
        product.replace(dtype="float32")


def test_any_empty_tuple_type_means_no_result():
    function = tx.parse(HALVE)
    rebuilt = function.replace(ret_type=ir.TupleType())
    assert rebuilt.script() == function.script()
    tx.assert_structural_equal(rebuilt.ty, function.ty)


def test_an_attribute_may_be_named_as_classic_names_it():
    promised = tx.parse(HALVE).with_attr("tir.noalias", T.bool(True))
    assert promised.noalias and not promised.without_attr("tir.noalias").noalias
    tx.assert_structural_equal(tx.parse(promised.script()), promised)


@pytest.mark.parametrize("value", [np.float64(0.1), HTTPStatus.OK, T.int64(3)])
def test_an_attribute_that_only_stands_for_a_number_reads_back(value):
    function = tx.parse(HALVE).with_attr("number", value)
    again = tx.parse(function.script())
    tx.assert_structural_equal(again, function)
    assert tx.structural_hash(again) == tx.structural_hash(function)
