import pytest

from tests.transpiler import dummy
from tests.transpiler.dummy import builder as X
from tvmscript_tx import Span
from tvmscript_tx.builder import MISSING, AlreadyEmitted, IRBuilder, current_span, require_defined
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.script import ir as I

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
