"""Other spellings of calls, from older releases of TVM or its Python interface, and their printed forms."""

import pytest

import tvmscript_tx as tx

SCRIPT = """
from tvm import relax
from tvm.script import relax as R, tir as T
from tvmscript_tx.relax import op

@R.function
def main(x: R.Tensor((2, 3), "float32"), sizes: R.Tensor((2,), "int64")):
    with R.dataflow():
        y = {}
        R.output(y)
    return y
"""
PAD = "R.nn.pad(x, [0, 0, 1, 2], pad_value=1.5)"


@pytest.mark.parametrize(
    ("written", "usual"),
    [
        ("R.nn.pad(x, (0, 0, 1, 2), 1.5)", PAD),
        ('R.nn.pad(x, (0, 0, 1, 2), R.const(1.5), "constant")', PAD),
        ('R.nn.pad(x, ((0, 0), (1, 2)), "constant", 1.5)', PAD),
        ('R.nn.pad(x, R.const(1.5, "float32"), pad_width=[0, 0, 1, 2], pad_mode="constant")', PAD),
        ('R.nn.pad(x, [0, 0, 1, 2], 0, "edge")', 'R.nn.pad(x, [0, 0, 1, 2], "replicate")'),
        ("R.size(expr=x)", "R.size(x)"),
        ("R.hint_on_device(x, R.device(dev_type=1, dev_id=2))", "R.hint_on_device(x, R.cpu(2))"),
        ("relax.op.nn.relu(relax.op.add(x, x))", "R.nn.relu(x + x)"),
        ("op.concat([x, x]) == op.concat([x, x])", "R.equal(R.concat([x, x]), R.concat([x, x]))"),
    ],
)
def test_another_spelling_builds_the_same_function(build, written, usual):
    tx.assert_structural_equal(build(SCRIPT.format(written)), build(SCRIPT.format(usual)))


@pytest.mark.parametrize(
    "expression",
    [
        "R.reshape(x, R.shape_of(x))",
        "R.exp(R.reshape(x, R.tensor_to_shape(sizes)))",
        'R.zeros(R.shape_of(x), "float32") + R.broadcast_to(x, R.tensor_to_shape(sizes))',
        "R.nn.dropout(R.full(R.tensor_to_shape(sizes), R.const(1.0)))[0]",
        "R.collapse_sum_to(x, R.shape_of(x))",
        "R.image.resize2d(R.expand_dims(x, [0, 1]), R.tensor_to_shape(sizes))",
        "R.memory.view(x, R.tensor_to_shape(sizes))",
        'R.builtin.alloc_tensor(R.shape_of(x), "float32", 0)',
    ],
)
def test_a_shape_that_a_call_computes_is_bound_once_and_reads_back(build, expression):
    text = build(SCRIPT.format(expression)).script()
    assert text.count("R.shape_of") <= 1 and text.count("R.tensor_to_shape") <= 1


def test_a_size_of_the_result_needs_a_parameter_or_a_cast_to_define_it(build, refuse):
    script = """
        @R.function
        def main(x: R.Tensor(("n",), "float32")) -> R.Tensor(("k",), "float32"):
            k = T.int64()
            y = {}
            return y
    """
    assert build(script.format('R.match_cast(R.unique(x), R.Tensor((k,), "float32"))')).ret_ty.ndim == 1
    error, _ = refuse(script.format("R.add(x, x)"))
    assert error.code == "unbound-variable" and "`k`" in error.message


def test_a_bare_tuple_as_a_result_stands_for_any_tuple():
    script = """
@I.ir_module
class M:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        return M.pair(x)[1]

    @R.function
    def pair(x: R.Tensor((2,), "float32")){}:
        return x, R.exp(x)
"""
    tx.assert_structural_equal(tx.parse(script.format(" -> R.Tuple")), tx.parse(script.format("")))
