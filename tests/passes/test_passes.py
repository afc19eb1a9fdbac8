import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.passes import PassContext, Sequential, function_pass_for, module_pass, pass_instrument

TEXT = """
@I.ir_module
class Module:
    @T.prim_func
    def scale(A: T.Buffer((1,), "float32")):
        A[0] = A[0] * 2.0

    @R.function
    def main(x: R.Tensor((1,), "float32")):
        return x
"""
prim_func_pass = function_pass_for(ir.PrimFunc)


@prim_func_pass(opt_level=1)
class Multiply:
    def __init__(self, factor):
        self.factor = factor

    def transform_function(self, function, module, context):
        return tx.structural_map(function, {ir.FloatImm: lambda x: x.replace(value=x.value * self.factor)})


@module_pass(opt_level=3, name="Mark")
def mark(module, context):
    return module.with_attr("marked", context.config.get("mark", 1))


@pass_instrument
class Log:
    def __init__(self, skipped=None):
        self.events, self.skipped = [], skipped

    def should_run(self, module, info):
        return info.name != self.skipped

    def run_after_pass(self, module, info):
        self.events.append(info.name)

    def exit_pass_ctx(self):
        self.events.append("exit")


def test_a_function_pass_changes_the_functions_of_its_dialect_in_a_copy():
    module = tx.parse(TEXT)
    tx.assert_structural_equal(Multiply(3)(module), tx.parse(TEXT.replace("2.0", "6.0")))
    tx.assert_structural_equal(module, tx.parse(TEXT))
    assert Multiply(3).factor == 3


@pytest.mark.parametrize(
    "settings, skipped, expected",
    [
        ({}, None, ["Multiply"]),
        ({"opt_level": 0}, None, []),
        ({"opt_level": 3}, None, ["Multiply", "Mark"]),
        ({"opt_level": 3}, "Multiply", ["Mark"]),
        ({"opt_level": 3, "disabled_pass": ["Mark"]}, None, ["Multiply"]),
        ({"opt_level": 0, "required_pass": ["Mark"]}, "Mark", ["Mark"]),
    ],
)
def test_the_context_chooses_the_passes_of_a_sequence(settings, skipped, expected):
    log = Log(skipped)
    with PassContext(**settings, instruments=[log]):
        Sequential([Multiply(3), mark], name="both")(tx.parse(TEXT))
    assert log.events == [*expected, "both", "exit"]


def test_contexts_nest_and_end_when_a_pass_fails():
    log = Log()
    with PassContext(config={"mark": 7}):
        with pytest.raises(TypeError, match="must return a module"), PassContext(instruments=[log]):
            module_pass(lambda module, context: None)(tx.parse(TEXT))
        assert mark(tx.parse(TEXT)).attrs["marked"] == 7
    assert log.events == ["exit"]
    assert PassContext.current().config == {}


def test_a_pass_says_what_it_takes():
    with pytest.raises(TypeError, match="from_expr"):
        mark(tx.parse(TEXT)["scale"])
    with pytest.raises(TypeError, match="call it"):
        Sequential([Multiply])
