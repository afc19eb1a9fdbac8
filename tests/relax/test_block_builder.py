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
