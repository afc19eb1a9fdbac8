"""What must hold after every pass: the IR is valid, prints, and reads back as the same IR."""

import pytest

import tvmscript_tx as tx
from tvmscript_tx.analysis.verify import verify_module
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.passes import PassInstrument


def assert_reads_back(ir):
    """Verify, print, parse and compare a module or a function. Gives what was read."""
    verify_module(ir if isinstance(ir, IRModule) else IRModule.from_expr(ir))
    again = tx.parse(ir.script())
    tx.assert_structural_equal(ir, again)
    return again


class CheckEachPass(PassInstrument):
    """Calls `check` on what enters a pipeline, and after each change. `names` lists the passes that ran."""

    def __init__(self, check=assert_reads_back):
        self.check, self.names, self.latest = check, [], None

    def run_before_pass(self, module, info):
        self._check(module, f"before {info.name}")

    def run_after_pass(self, module, info):
        self.names.append(info.name)
        self._check(module, f"after {info.name}")

    def _check(self, module, when):
        if self.latest is None or _identities(module) != _identities(self.latest):
            self.latest = module
            try:
                self.check(module)
            except Exception as error:
                pytest.fail(f"{when}: {error}")


def _identities(module):
    return {name: id(function) for name, function in module.functions.items()}
