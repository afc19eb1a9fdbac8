"""The tree of a model, and what its export looks like."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import nn
from tvmscript_tx.nn import op, spec
from tvmscript_tx.tvm.relax.frontend.nn import llm

VECTOR = {"forward": {"x": spec.Tensor([2], "float32")}}


class Tree(nn.Module):
    def __init__(self):
        self.blocks = nn.ModuleDict({"a": nn.ModuleList([nn.Linear(2, 2, out_dtype="float32"), nn.ReLU()])})
        self.gains = nn.ParameterList([nn.Parameter([2])])
        self.named = nn.ParameterDict({"b": nn.Parameter([2])})
        self.cache = nn.KVCache(1, [2])


def test_an_export_takes_arguments_then_states_then_weights():
    module, weights = nn.Linear(2, "m").export_tvm({"forward": {"x": spec.Tensor(["n", 2], "float32")}}, True)
    expected = tx.parse("""
@R.function
def forward(
    x: R.Tensor(("n", 2), "float32"), io: R.Any,
    w: R.Tensor(("m", 2), "float32"), b: R.Tensor(("m",), "float32")
):
    R.func_attr({"num_input": 2})
    with R.dataflow():
        y = R.add(R.matmul(x, R.permute_dims(w)), b)
        result = (y, (io,))
        R.output(result)
    return result
""")
    assert tx.structural_equal(module["forward"], expected)
    assert [name for name, _ in weights] == ["weight", "bias"]


def test_to_changes_every_dtype_but_that_of_a_widened_bias():
    (tree := Tree()).to("float16")
    assert [(name, weight.dtype) for name, weight in tree.named_parameters()] == [
        ("blocks.a.0.weight", "float16"),
        ("blocks.a.0.bias", "float32"),
        ("gains.0", "float16"),
        ("named.b", "float16"),
    ]
    assert tree.cache.dtype == "float16"


def test_a_mutator_sees_each_path_and_replaces_members():
    paths = []

    class Swap(nn.Mutator):
        def visit_module(self, name, node):
            return nn.GELU() if isinstance(node, nn.ReLU) else self.visit(name, node)

        def visit_param(self, name, node):
            paths.append(name)
            return node

    tree = Swap().visit("", Tree())
    assert paths == list(tree.state_dict()) and isinstance(tree.blocks["a"][1], nn.GELU)


def test_a_load_that_fails_changes_no_weight():
    layer, weight = nn.Linear(2, 2), np.ones((2, 2), "float32")
    with pytest.raises(ValueError, match=r"`bias`: float32 data of shape \[3\]"):
        layer.load_state_dict({"weight": weight, "bias": np.ones(3, "float32")})
    with pytest.raises(KeyError, match="bias"):
        layer.load_state_dict({"weight": weight})
    assert layer.weight.data is None
    assert layer.load_state_dict({"weight": weight, "other": weight}, strict=False) == (["bias"], ["other"])
    with pytest.raises(ValueError, match="have no data: bias"):
        layer.jit(VECTOR, out_format="numpy")


def test_every_function_is_built_from_an_operator_that_has_its_parameters():
    for name, (spelling, parameters) in op.plain.SPELLINGS.items():
        assert list(getattr(op, name).__signature__.parameters) == [*parameters, "name"], spelling


def export(forward):
    return type("Model", (nn.Module,), {"forward": forward})().export_tvm(VECTOR)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: export(lambda self, x: nn.Linear(2, 2)(x)), "nn.ModuleList"),
        (lambda: export(lambda self, x, y: x), "does not describe its argument `y`"),
        (lambda: export(lambda self, x: None), "expected a Relax value"),
        (lambda: export(lambda self, x: op.print_(x)), "debug=True"),
        (lambda: export(lambda self, x: op.softmax(x, dim=0)), r"op.softmax\(x, axis=-1"),
        (lambda: export(lambda self, x: x.astype("int32") * 0.5), "0.5"),
        (lambda: export(lambda self, x: llm.PagedKVCache(_expr=x._expr, _name="").attend()), "nn.KVCache"),
        (lambda: nn.ReLU()(nn.Parameter([2])), "export_tvm"),
        (lambda: nn.ReLU()(np.ones(2)), "ndarray"),
        (lambda: nn.Parameter([-1, 2]), "negative size"),
        (lambda: nn.ParameterList([1.0]), "not float"),
    ],
)
def test_a_mistake_names_its_cause(act, message):
    with pytest.raises((ValueError, TypeError, RuntimeError, AttributeError), match=message):
        act()
