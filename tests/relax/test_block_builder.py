import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax


def vector(name="x", size=3):
    return relax.Var(name, relax.TensorType([size], "float32"))


def unary(operator):
    x = vector()
    return relax.Function([x], operator(x))


def test_it_builds_what_a_script_does():
    x, n, builder = (
        relax.Var("x", relax.TensorType(ndim=1)),
        relax.Var("n", relax.PrimType("int64")),
        relax.BlockBuilder(),
    )
    with builder.function("main", [x], attrs={"num_input": 1}):
        assert relax.BlockBuilder.current() is builder
        with builder.dataflow():
            known = builder.match_cast(x, relax.TensorType([n], "float32"))
            first, second = builder.emit(relax.op.split(known, 2))
            y = builder.emit_output(relax.op.reshape(known, (1, n)))
        builder.emit_func_output((y, relax.ShapeExpr([n * 2])))
    expected = tx.parse("""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(ndim=1)):
        R.func_attr({"num_input": 1})
        n = T.int64()
        with R.dataflow():
            known = R.match_cast(x, R.Tensor((n,), "float32"))
            halves = R.split(known, 2)
            y = R.reshape(known, (1, n))
            R.output(y)
        return y, R.shape([n * 2])
""")
    tx.assert_structural_equal(builder.get(), expected)
    assert (first.index, second.index) == (0, 1)


def test_an_equal_function_is_added_once_and_another_gets_a_new_name():
    builder = relax.BlockBuilder()
    added = [builder.add_func(unary(each), "f") for each in (relax.op.exp, relax.op.exp, relax.op.sum)]
    assert [each.name_hint for each in added] == ["f", "f", "f1"]
    assert repr(builder.normalize(added[2](vector())).ty) == 'R.Tensor((), dtype="float32")'


def test_nodes_made_by_hand_get_their_types():
    x, y = vector(), relax.Var("y")
    value = relax.Call(relax.Op.get("relax.add"), [x, relax.Call(relax.Op.get("relax.exp"), [x])])
    function = relax.Function([x], relax.SeqExpr([relax.BindingBlock([relax.VarBinding(y, value)])], y))
    assert not relax.analysis.well_formed(function)
    normal = relax.BlockBuilder().normalize(function)
    assert relax.analysis.well_formed(normal)
    assert repr(normal.ret_ty) == repr(x.ty)


def test_misuse_is_refused_and_leaves_the_builder_usable():
    x, builder = vector(), relax.BlockBuilder()
    with pytest.raises(ValueError, match="no block"):
        builder.emit(x)
    with pytest.raises(ValueError, match="no result"), builder.function("f", [x]):
        builder.emit(x)
    with pytest.raises(ValueError, match="broadcast"), builder.function("f", [x]), builder.dataflow():
        builder.emit(x + vector("y", 4))
    with builder.function("f", [x]):
        builder.emit_func_output(x)
    assert list(builder.get()) == ["f"]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_a_constant_keeps_the_elements_of_an_array(dtype):
    array = np.arange(6).reshape(2, 3).T.astype(dtype)
    constant = relax.const(array, dtype)
    np.testing.assert_array_equal(constant.data.numpy(), array, strict=True)
    assert tx.structural_equal(constant, relax.const(array.tolist(), dtype))


def test_a_constant_keeps_the_values_of_an_array_in_the_other_byte_order():
    swapped = np.array([1, 2], np.dtype("int16").newbyteorder())
    assert relax.const(swapped).data.numpy().tolist() == [1, 2]


def test_a_constant_size_compares_as_a_number():
    size = vector().ty.shape[0]
    assert [size == 3, size != 3, size > 3, size <= 3, size in (1, 2)] == [True, False, False, True, False]
    assert not tx.structural_equal([3], [size])


def test_a_position_may_be_given_last_as_in_tvm():
    x, span = vector(), tx.parse("@R.function\ndef f(x: R.Tensor):\n    return x").span
    call = relax.Call(relax.Op.get("relax.exp"), [x], None, None, span)
    function = relax.Function([x], relax.SeqExpr([], call, span), None, True, None, span)
    assert call.span == function.span == function.body.span == relax.Var("y", x.ty, span).span == span
    assert relax.BlockBuilder().normalize(function).ret_ty.shape[0] == 3


def test_a_constant_says_its_shape_and_dtype():
    data = relax.const([[1, 2]], "int8").data
    assert (data.shape, data.dtype) == ((1, 2), "int8")


def test_only_a_tuple_can_be_unpacked():
    first, second = relax.op.split(vector(size=4), 2)
    assert (first.index, second.index) == (0, 1)
    with pytest.raises(TypeError, match="only a tuple"):
        list(relax.Var("anything", relax.AnyType()))
