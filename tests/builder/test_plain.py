"""A dialect that knows only the protocol and the registry: no class of ours, and no frame of ours."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import tvmscript_tx as tx
from tvmscript_tx import registry


class Term:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text

    def __add__(self, other):
        return Term(f"({self} + {other})")


def make_language(**settings):
    """A language whose functions are lists of lines."""
    lines, depth = [], [0]

    def say(text, result=None):
        lines.append("  " * (depth[0] - 1) + text)
        return result

    class Function:
        def __init__(self, decl=False, **options):
            self.function = lines

        def __enter__(self):
            depth[0] += 1
            return self

        def __exit__(self, kind, error, traceback):
            depth[0] -= 1

    @contextmanager
    def block(header, value=None):
        say(header)
        depth[0] += 1
        try:
            yield value
        finally:
            depth[0] -= 1

    def script(function):
        return function

    @registry.args_policy({"shape": "expr_str"})
    def array(shape):
        return shape

    X = SimpleNamespace(
        function=Function,
        func_name_=lambda name: say(f"def {name}"),
        arg_=lambda name, annotation: say(f"arg {name}: {annotation}", Term(name)),
        resolve_type_var_=lambda name, *, dtype=None: Term(f"size {name}"),
        bind_=lambda value, *, name: say(f"let {name} = {value}", Term(name)),
        decl_mutable_var_=lambda value, *, name: say(f"var {name} = {value}", Term(name)),
        set_mutable_var_=lambda target, value: say(f"{target} := {value}"),
        emit_=lambda value: say(f"emit {value}"),
        return_=lambda value: say(f"return {value}"),
        range_=lambda *bounds: bounds,
        for_=lambda bounds, names: block(f"for {names} in {bounds}", Term(names)),
        if_=lambda condition: block(f"if {condition}"),
        then_=lambda: block("then"),
        else_=lambda: block("else"),
        and_=lambda *operands: Term(f"all{operands}"),
        lt=lambda lhs, rhs: Term(f"{lhs} < {rhs}"),
        array=array,
        cell=registry.register_mutable_var_decl(lambda value: value),
        depth=depth,
        **settings,
    )
    X.script = registry.register_function(script, X)
    return X


def build(X, body):
    return tx.parse('@L.script\ndef main(a: L.array(("n",))):\n' + body, {"L": X, "table": {"cell": X.cell}})


def test_it_runs_generated_code():
    body = """
    count = L.cell(0)
    for i in range(4):
        if i < 3 and a and count:
            count = count + i
        else:
            i + 1
    return count
"""
    assert build(make_language(), body) == [
        "def main",
        "arg a: (size n,)",
        "var count = 0",
        "for i in (4,)",
        "  if all(i < 3, a, count)",
        "    then",
        "      count := (count + i)",
        "    else",
        "      emit (i + 1)",
        "return count",
    ]


@pytest.mark.parametrize("callee", ["L.cell", "table['cell']"])
@pytest.mark.parametrize(
    ("supported", "expected"), [(True, ["var x = 0", "x := 1"]), (False, ["let x = 0", "let x = 1"])]
)
def test_mutable_declarations_apply_only_where_they_are_supported(callee, supported, expected):
    X = make_language(supports_mutable_declarations=supported)
    assert build(X, f"    x = {callee}(0)\n    x = 1\n")[2:] == expected


def test_a_missing_hook_is_refused_at_its_line_and_open_frames_are_left():
    X = make_language()
    with pytest.raises(tx.ScriptError, match=r":5:\d+: .*`assert` has no meaning"):
        build(X, "    for i in range(2):\n        if a:\n            assert i\n")
    assert X.depth == [0]


def test_the_scripts_own_python_state_still_may_not_change_in_a_loop():
    text = "@L.script\ndef main():\n    for i in range(2):\n        seen.append(i)\n"
    with pytest.raises(tx.ScriptError, match="Python state of `seen`"):
        tx.parse(text, {"L": make_language(), "seen": []})
