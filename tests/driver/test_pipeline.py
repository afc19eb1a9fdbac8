"""The one pipeline, as users meet it: through `compile`, a `PassContext`, and `show --after`."""

import numpy as np
import pytest
from click.testing import CliRunner

import tvmscript_tx as tx
from tests.printer.readback import CheckEachPass
from tvmscript_tx import ir
from tvmscript_tx.cli.app import app
from tvmscript_tx.driver.functions import _has_plugin_lowering
from tvmscript_tx.driver.pipeline import default_pipeline
from tvmscript_tx.passes import PassContext, Sequential
from tvmscript_tx.tir import transform

SCRIPT = """\
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func
    def fill(A: T.Buffer((2, 4), "int32"), row: T.int32):
        for i in T.vectorized(4):
            A[row, i] = i

    @T.prim_func
    def twice(x: T.int32) -> T.int32:
        return 2 * x
"""
NAMES = [each.info.name for each in default_pipeline().passes]


class Veto(CheckEachPass):
    def should_run(self, module, info):
        return False


def test_a_context_watches_every_function_but_skips_no_pass():
    module = tx.parse(SCRIPT)
    tx.compile(module)["twice"]  # What is in the cache is watched too.
    with PassContext(opt_level=0, disabled_pass=NAMES, instruments=[watcher := Veto()]):
        library = tx.compile(module)
    assert watcher.names == 2 * NAMES
    assert library["twice"](4) == 8
    with pytest.raises(IndexError):
        library["fill"](np.zeros((2, 4), "int32"), 2)


def test_a_module_still_compiles_after_passes_of_the_users_choice():
    passes = [transform.FlattenBuffer(), transform.VectorizeLoop(), transform.MakePackedAPI()]
    module, array = Sequential(passes)(tx.parse(SCRIPT)), np.zeros((2, 4), "int32")
    assert list(module) == ["fill", "twice", "fill_packed", "twice_packed"]
    tx.compile(module)["fill"](array, 1)
    assert array.tolist() == [[0, 0, 0, 0], [0, 1, 2, 3]]


def test_only_a_plugins_lowering_keeps_code_out_of_the_cache():
    ours = tx.parse('@T.prim_func\ndef f(A: T.Buffer((1,), "uint32")):\n    A[0] = T.tvm_warp_activemask()')
    [call] = ir.find(ours, ir.Call)
    theirs = ir.Op("plugin.mask", ir.Intrinsic("mask", "", lower=call.op.definition.lower))
    assert not _has_plugin_lowering(ir.IRModule.from_expr(ours))
    changed = ir.rewrite(ours, replacing={call: call.replace(op=theirs)})
    assert _has_plugin_lowering(ir.IRModule.from_expr(changed))


@pytest.fixture
def show(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    return lambda *options: CliRunner().invoke(app, ["show", str(path), "Module.fill", *options])


def test_show_prints_the_module_after_a_pass(show):
    flat, vectors = (tx.parse(show("--after", name).stdout) for name in ("FlattenBuffer", "VectorizeLoop"))
    assert {len(store.indices) for store in ir.find(flat, ir.BufferStore)} == {1}
    assert not any(ir.find(flat, ir.Ramp)) and any(ir.find(vectors, ir.Ramp))
    assert show("--after", NAMES[-1]).stdout == show("--stage", "lowered").stdout


def test_show_lists_the_passes_for_an_unknown_name(show):
    result = show("--after", "Simplyfy")
    assert result.exit_code == 2 and "did you mean `Simplify`" in result.stderr
    assert result.stderr.split()[-len(NAMES) :] == NAMES


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--after HoistBoundChecks --unchecked", "with these options"),
        ("--after Simplify --stage llvm", "either --stage or --after"),
        ("--after llvm", "use --stage llvm"),
    ],
)
def test_show_refuses_options_that_clash(show, options, message):
    result = show(*options.split())
    assert result.exit_code == 2 and message in result.stderr
