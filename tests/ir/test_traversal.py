"""What a node remembers of its tree never hides anything from a search or a rewrite."""

from tvmscript_tx import ir
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_key
from tvmscript_tx.ir.types import UNIT_TYPE


def fill(buffer, value):
    i = build.variable("i")
    return build.loop(i, 4, ir.BufferStore(buffer=buffer, value=value, indices=[i]))


def new_buffer(size=4):
    return build.new_buffer("a", [size], ir.DType("float32"))


def test_a_search_finds_subclasses_and_unions():
    x = build.variable("x")
    value = ir.Mul(ir.Add(x, x), x)
    assert list(map(type, ir.find(value, ir.Binary))) == [ir.Mul, ir.Add]
    assert ir.contains(value, ir.Sub | ir.Add) and not ir.contains(value, ir.Sub | ir.Call)


def test_a_module_is_searched_anew_after_an_edit():
    buffer, module = new_buffer(), ir.IRModule()
    assert not ir.contains(module, ir.For)
    module["main"] = ir.PrimFunc((buffer,), UNIT_TYPE, fill(buffer, ir.FloatImm("float32", 1)))
    assert len(list(ir.find(module, ir.For))) == 1
    del module["main"]
    assert list(ir.walk(module)) == [module]


def test_a_new_type_reaches_the_uses_that_no_rule_is_for():
    size = ir.Add(build.variable("n"), build.variable("m"))
    buffer = new_buffer(size)
    body = ir.sequence(ir.AllocBuffer(buffer), fill(buffer, ir.FloatImm("float32", 1)))
    (new,) = set(ir.find(ir.rewrite(body, {ir.Add: lambda add: add.a}), ir.Buffer))
    assert new.shape[0] is size.a


def test_a_structural_key_ignores_only_which_the_variables_are():
    def key(size=4, value=0.0):
        return structural_key(fill(new_buffer(size), ir.FloatImm("float32", value)))[0]

    assert key() == key()
    assert len({key(), key(size=5), key(value=-0.0), key(value=1.0)}) == 4
    x, y = build.variable("x"), build.variable("y")
    assert structural_key(ir.Sub(x, y))[0] != structural_key(ir.Sub(x, x))[0]
    assert structural_key(ir.Sub(y, x))[1] == [y, x]
