from inspect import signature

import pytest

import tvmscript_tx as tx
from tests.transpiler import dummy
from tests.transpiler.dummy import builder as X
from tvmscript_tx import Span, ir
from tvmscript_tx.builder import MISSING, AlreadyEmitted, Dialect, IRBuilder, current_span, require_defined
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.script import ir as I
from tvmscript_tx.script import relax as R
from tvmscript_tx.script import tvm_tirx as T

HERE = Span("hand.py", 3, 1, 3, 9)


def test_declared_functions_can_call_each_other_and_have_their_own_sizes():
    with IRBuilder() as builder, I.ir_module() as module:
        frames = [X.function(decl=True), X.function(decl=True)]
        for frame, name in zip(frames, ("first", "second"), strict=True):
            with frame:
                X.func_name_(name)
                assert X.resolve_type_var_("n") is X.resolve_type_var_("n", dtype="int8")
        for frame, callee in zip(frames, ("second", "first"), strict=True):
            with frame:
                X.emit_(module.functions[callee]())
    assert [function.lines for function in builder.get().functions.values()] == [
        ("emit second()",),
        ("emit first()",),
    ]
    assert frames[0].symbols["n"] is not frames[1].symbols["n"]


def test_a_module_built_by_hand_can_be_checked():
    with IRBuilder() as builder:
        with I.ir_module(), X.function():
            X.func_name_("main")
            X.emit_(dummy.Value("ill"))
        with pytest.raises(Mistake, match="it is ill"):
            I.check_well_formed_(builder.get())


def test_a_frame_that_is_never_left_ends_with_its_parent():
    with dummy.by_hand() as builder:
        with dummy.block("outer"):
            dummy.block("concise").__enter__()
            dummy.record(1)
        dummy.record(2)
    assert builder.get().lines == ("block outer", " block concise", "  record 1", "record 2")


def test_a_position_is_given_to_the_very_same_value():
    emitted = AlreadyEmitted(dummy.value())
    assert I.at_(tuple(HERE), emitted) is emitted
    assert emitted.value.span == HERE
    assert I.meta_var(emitted) is emitted


def test_a_group_gives_its_position_to_what_it_builds_and_gets_wrong():
    with dummy.by_hand():
        assert I.with_at_group_(HERE, current_span) == HERE
        with pytest.raises(Mistake) as caught:
            I.with_at_group_(HERE, lambda: require_defined(MISSING, "x"))
        assert (caught.value.span, current_span()) == (HERE, None)


def test_hooks_need_a_function_and_a_builder_has_one_result():
    with pytest.raises(Mistake, match="inside a script function"):
        X.resolve_type_var_("n")
    with IRBuilder() as builder:
        with pytest.raises(Mistake, match="nothing has been built"):
            builder.get()
        with X.function():
            pass
        with pytest.raises(Mistake, match="already has a result"), X.function():
            pass


SCRIPT = """
from tvm_tirx.script import ir as I, tirx as T

@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        total: T.int32 = 0
        for i in range(4):
            x = T.bind(A[i])
            if x != 2:
                y = x * x
                total = total + y
        A[0] = total
"""


def line(number):
    return Span("hand.py", number, 1, number, 9)


def test_hooks_take_positions_and_build_what_the_script_does():
    X = T.builder
    with IRBuilder() as builder, I.ir_module(), X.function(span=line(1)):
        X.func_name_("main")
        A = X.arg_("A", X.Buffer((4,), "int32"), span=line(2))
        total = X.decl_mutable_var_(0, ty=X.int32, name="total", span=line(3), name_span=line(30))
        with X.for_(X.range_(4), names="i", span=line(4)) as i:
            bound = I.with_at_group_(line(5), lambda: X.bind(A[i]))
            assert X.scope_var_query_or_decl_(bound) is bound
            x = X.scope_var_query_or_decl_(bound, name="x", span=None, name_span=None)
            with X.if_(X.ne(x, 2, span=line(60)), span=line(6)), X.then_(span=line(6)):
                y = X.bind_(x * x, name_span=line(7))
                X.set_mutable_var_(total, total + y, span=tuple(line(8)))
        A[0] = total
    module = builder.get()
    I.check_well_formed_(module)
    tx.assert_structural_equal(module, tx.parse(SCRIPT))
    assert x.name == "x"
    nodes = []
    tx.structural_walk(module["main"], nodes.append)
    lines = {(type(each).__name__, each.span.line) for each in nodes if getattr(each, "span", None)}
    assert lines >= {
        ("PrimFunc", 1),
        ("Buffer", 2),
        ("For", 4),
        ("Bind", 5),
        ("NE", 60),
        ("Bind", 7),
        ("BufferStore", 8),
        ("AllocBuffer", 3),
        ("Buffer", 30),
        ("Var", 7),
    }


def test_a_mistake_in_a_hook_is_at_the_position_that_it_was_given():
    with dummy.by_hand(), pytest.raises(Mistake, match="`continue` has no meaning") as caught:
        X.continue_(span=HERE)
    assert caught.value.span == HERE


def test_a_hook_with_a_span_parameter_of_its_own_is_given_the_span():
    class Own(Dialect):
        def emit_(self, value, *, span=None):
            return span

    assert Own().emit_(1, span=HERE) == HERE


@pytest.mark.parametrize(("hook", "symbol"), [("eq", "=="), ("lt", "<"), ("gt", ">")])
def test_a_comparison_hook_is_the_operator(hook, symbol):
    assert repr(getattr(X, hook)(dummy.Value("a"), 1)) == f"(a {symbol} 1)"


def test_a_module_can_be_checked_after_its_builder_has_ended():
    X = T.builder
    with IRBuilder() as builder, I.ir_module(), X.function():
        X.func_name_("main")
        X.arg_("A", X.Buffer((4,), "int32"))[0] = X.resolve_type_var_("n")
    with pytest.raises(Mistake, match="nothing gives `n` a value"):
        I.check_well_formed_(builder.get())


def test_a_global_info_string_may_name_a_device_by_its_kind():
    devices = [I.vdevice("llvm"), I.vdevice("cuda"), I.vdevice("cuda", 1)]
    with IRBuilder(), I.ir_module():
        I.module_global_infos({"vdevice": devices})
        assert [I.resolve_global_info_(each) for each in ("llvm", "cuda:1", "vdevice[1]")] == [
            devices[0],
            devices[2],
            devices[1],
        ]
        with pytest.raises(Mistake, match="no virtual device"):
            I.resolve_global_info_("metal:0")


@pytest.mark.parametrize("builder", [T.builder, R.builder, X])
def test_the_signatures_of_hooks_show_the_positions(builder):
    assert list(signature(builder.bind_).parameters) == ["value", "name", "ty", "span", "name_span"]
    assert list(signature(builder.ne).parameters) == ["lhs", "rhs", "span"]
    assert list(signature(builder.and_).parameters) == ["operands", "span"]


@pytest.mark.parametrize("builder", [T.builder, R.builder])
def test_and_and_or_take_any_number_of_operands(builder):
    a, b, c = (T.bool() for _ in range(3))
    expected = ir.Or(ir.Or(a.node, b.node), c.node)
    assert tx.structural_equal(builder.or_(a, b, c).node, expected)
    assert builder.and_(a) is a
    assert (builder.and_(), builder.or_()) == (True, False)
