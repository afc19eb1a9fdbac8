import subprocess
import sys
from typing import TypeVar

import pytest

import tvmscript_tx as tx
from tests.transpiler import dummy
from tests.transpiler.scripts import IMPORT, function, listing, refuse, run
from tvmscript_tx import registry
from tvmscript_tx.ir import MissingType
from tvmscript_tx.script import ir as I


def never_called():
    def constructor(shape=None, device=None):
        raise AssertionError("the registry called a constructor")

    return constructor


def test_registering_needs_nothing_but_the_standard_library():
    script = f"""
import importlib.util, sys
sys.modules["tvmscript_tx"] = None
spec = importlib.util.spec_from_file_location("alone", {registry.__file__!r})
sys.modules["alone"] = alone = importlib.util.module_from_spec(spec)
spec.loader.exec_module(alone)
def place(device): pass
assert alone.args_policy({{"device": "global_info"}})(place) is alone.direct_call(place) is place
print(dict(alone.get_args_policy(place).fields), alone.is_direct_call(place))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "{'device': 'global_info'} True\n"


@pytest.mark.parametrize(
    ("register", "read"),
    [
        (registry.direct_call, registry.is_direct_call),
        (registry.register_binding_decl, registry.is_binding_decl),
        (registry.register_scope_var_query_or_decl, registry.is_scope_var_query_or_decl),
        (registry.register_type_var_decl, registry.get_type_var_decl),
        (registry.register_export, registry.is_export),
        (lambda f: registry.register_result_members(f, dummy.View), registry.get_result_members),
        (registry.register_mutable_var_decl, lambda f: registry.is_mutable_var_decl(f, syntax="call")),
        (lambda f: registry.register_function(f, dummy.builder), registry.function_info),
        (registry.args_policy({"device": "global_info"}), registry.get_args_policy),
    ],
)
def test_a_fact_keeps_the_callable_and_reaches_its_bound_methods(register, read):
    class Owner:
        method = never_called()

    assert not any(map(read, (Owner.method, None, [], object())))
    assert register(Owner.method) is Owner.method
    assert read(Owner.method) and read(Owner().method)


def test_mutable_syntaxes_add_up_and_others_are_refused():
    constructor = registry.register_mutable_var_decl(never_called(), syntax="annotation")
    registry.register_mutable_var_decl(constructor, syntax="parameter")
    found = [registry.is_mutable_var_decl(constructor, syntax=s) for s in ("call", "annotation", "parameter")]
    assert found == [False, True, True]
    with pytest.raises(ValueError, match="call, annotation or parameter"):
        registry.register_mutable_var_decl(constructor, syntax="target")


def test_a_policy_is_a_frozen_copy_that_the_adapter_shares():
    fields = {"shape": "expr_str", "device": "global_info"}
    decorate, constructor = registry.args_policy(fields, dtype="int8"), never_called()
    fields["shape"] = "global_info"
    policy = registry.get_args_policy(decorate(constructor))
    assert policy is registry.get_args_policy(constructor)
    assert dict(policy.fields) == {"shape": "expr_str", "device": "global_info"}
    assert policy.expression == registry.ExprStrPolicy(("shape",), "int8", True)
    with pytest.raises(TypeError):
        policy.fields["shape"] = "global_info"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"shape": "text"}, "Unknown argument policies"), ({"size": "expr_str"}, "fields")],
)
def test_an_unknown_policy_or_parameter_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        registry.args_policy(fields)(never_called())


def test_function_records_are_copies_of_their_mappings_and_can_be_shared():
    source, target, options = never_called(), never_called(), {"a": "b"}
    with pytest.raises(AttributeError, match="__tvm_function_info__"):
        registry.copy_function_info(source, target)
    registry.register_function(source, dummy.builder, option_map=options)
    options.clear()
    registry.copy_function_info(source, target)
    assert registry.function_info(target) is registry.function_info(source)
    assert registry.function_info(target) == (dummy.builder, {"a": "b"}, {}, False)


def test_a_property_has_the_result_members_of_its_getter():
    getter = registry.register_result_members(never_called(), dummy.View)
    assert registry.get_result_members(property(getter)) is dummy.View


def test_constexpr_is_one_marker_that_cannot_be_called():
    assert I.constexpr is registry.constexpr
    with pytest.raises(TypeError, match="syntax marker"):
        registry.constexpr(True)


def test_an_import_path_stands_for_one_thing():
    with pytest.raises(ValueError, match="already stands for"):
        registry.register_namespace(dummy.__name__, "os")


def test_symbolic_sizes_outside_a_function_give_a_missing_type():
    assert isinstance(dummy.tensor(("n",)), MissingType)
    assert isinstance(dummy.Shape(TypeVar("n")), MissingType)
    assert repr(dummy.tensor((2,))) == "tensor((2,), float32, None)"
    text = function("pass", parameters="A: kind", before='kind = D.tensor(("n",))')
    assert refuse(text)[0][0] == "bad-annotation"


def test_an_annotation_class_takes_unions_and_subscripts():
    assert type(None) in (dummy.Shape | None).__args__
    assert repr(dummy.Shape[2, 3]) == "shape[2, 3]"


def test_strings_become_sizes_by_position_and_by_keyword_with_the_dtype_of_the_policy():
    assert run('D.record(D.tensor(("n", ["n + 1"]), "n"), D.tensor(shape="bare"), D.Shape("k * 2", 3))') == [
        "record tensor((n:None, [(n:None + 1)]), n, None), "
        "tensor(bare, float32, None), shape[(k:int16 * 2), 3]"
    ]


def test_a_captured_string_is_refused_unless_the_dialect_takes_it_and_a_type_variable_is_resolved():
    before = 'from typing import TypeVar\nshape, variables = ("n + 1",), [TypeVar("m")]'
    assert refuse(function("D.tensor(shape)", before=before))[0][0] == "wrong-arguments"
    assert run("D.tensor(shape)", "strict", before=before) == ["emit tensor(((n:None + 1),), float32, None)"]
    assert run("D.tensor(variables)", before=before) == ["emit tensor([m:int64], float32, None)"]


MODULE = (
    IMPORT
    + """
@I.ir_module
class Module:
    I.module_global_infos({"mesh": ["first", "second"]})
    @D.script
    def main():
        D.tensor(device=SELECTOR)
"""
)


def test_a_global_info_string_selects_from_the_module():
    assert tx.parse(MODULE.replace("SELECTOR", '"mesh[1]"'))["main"].lines == (
        "emit tensor(None, float32, second)",
    )
    assert refuse(MODULE.replace("SELECTOR", '"mesh[2]"'))[0][0] == "out-of-bounds"
    assert refuse(MODULE.replace("SELECTOR", '"mush[0]"'))[0][0] == "unknown-name"


def test_a_policy_follows_aliases_and_methods_and_a_local_name_hides_it():
    body = """
        inner = D.tensor
        D.record(outer(("n",)), inner(("n",)), D.view("V").reshaped("n"))
        outer = lambda shape: shape
        D.record(outer(("n",)))
    """
    assert run(body, before="outer = D.tensor") == [
        "record tensor((n:None,), float32, None), tensor((n:None,), float32, None), V.reshapedn:None",
        "record ('n',)",
    ]


OWN = """
    from tvmscript_tx import registry

    @registry.args_policy({"shape": "expr_str"}, dtype="int8")
    def own(shape):
        return D.value(shape)

    class Owner:
        @registry.args_policy({"shape": "expr_str"})
        def method(self, shape):
            return D.value(shape)

    @registry.direct_call
    def kept():
        return D.value()

    def counter():
        return D.value()

    def size():
        return D.value()

    owner = Owner()
    registry.register_mutable_var_decl(counter)
    registry.register_type_var_decl(size, dtype="int8")
"""


def test_registrations_in_the_scripts_own_file_work():
    body = """
        own("n + 1")
        owner.method("m")
        k = kept()
        kept()
        c = counter()
        c = size
        s = size()
        D.record(k, s)
    """
    lines = run(body.replace("c = size\n", "c = 1\n"), before=OWN)
    assert lines == [
        "emit value[(n:int8 + 1)]",
        "emit value[m:None]",
        "var c = value[]",
        "c := 1",
        "record value[], s:int8",
    ]


@pytest.mark.parametrize(
    "registration",
    ["@args_policy(FIELDS)\ndef own(shape): pass", 'own = args_policy({"shape": "expr_str"})(len)'],
)
def test_a_policy_that_only_running_would_tell_is_refused(registration):
    text = function(
        "pass", before=f"from tvmscript_tx.registry import args_policy\nFIELDS = {{}}\n{registration}"
    )
    assert refuse(text, tx.transpile) == [("not-constant", registration.split("\n")[0])]


def test_a_callee_whose_policy_was_not_seen_is_refused():
    text = function('hidden(device="mesh[0]")', before="hidden = [D.tensor][0]")
    assert refuse(text)[0][0] == "not-constant"


def test_a_registration_outlasts_a_failed_build_whose_cause_is_the_original_exception():
    failure = RuntimeError("no")

    @registry.direct_call
    def fussy(value):
        if value:
            raise failure
        return dummy.value()

    with pytest.raises(tx.ScriptError) as caught:
        listing(function("fussy(True)"), fussy=fussy)
    assert caught.value.__cause__ is failure
    assert listing(function("fussy(False)"), fussy=fussy) == []
