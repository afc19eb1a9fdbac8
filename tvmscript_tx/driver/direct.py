"""Loads a Relax function that is one native call. With a filled cache, that imports none of the compiler."""

from __future__ import annotations

import marshal
from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx.driver.functions import Loadable, may_cache
from tvmscript_tx.driver.program import Options, Program
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.fingerprint import fingerprint
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.runtime.jit import NativeFunction, missing_symbols
from tvmscript_tx.runtime.objects import ObjectCode, key_for_this_machine
from tvmscript_tx.runtime.relax.direct import CallPlan, DirectFunction
from tvmscript_tx.storage import Store
from tvmscript_tx.threads import on_fit_thread

_RECORDS = Store("functions", limit=512 << 20)


class DirectLoader(NamedTuple):
    """For the public function `name` of `program`. `module` has just what that needs."""

    program: Program
    module: IRModule
    name: str
    options: Options
    threads: int

    def load(self) -> NativeFunction:
        """The function as it is called from Python: directly if it can be, and otherwise by the evaluator."""
        if (cached := self._find(careful=False)) is not None:
            return self._wrap(*cached)
        from tvmscript_tx.driver.relax import RelaxEntry

        entry = RelaxEntry.optimize(*self.program.bind(self.name, self.module), self.options)
        if (compiled := entry.compile_direct(self.name, self.threads, assume_nonempty=True)) is None:
            return entry.load_closure(self.name, self.threads)
        return self._wrap(*self._keep(*compiled, careful=False))

    @on_fit_thread
    def _load_careful(self) -> NativeFunction:
        if (cached := self._find(careful=True)) is not None:
            return cached[1]
        from tvmscript_tx.driver.relax import RelaxEntry

        entry = RelaxEntry.optimize(*self.program.bind(self.name, self.module), self.options)
        if (compiled := entry.compile_direct(self.name, self.threads, assume_nonempty=False)) is None:
            raise InputError(f"`{self.name}` cannot be compiled for a reduction over no elements")
        return self._keep(*compiled, careful=True)[1]

    @on_fit_thread
    def _check_arguments(self, args: Sequence[object]) -> None:
        from tvmscript_tx.driver.relax import check_arguments

        module, key, _ = self.program.bind(self.name, self.module)
        check_arguments(module, key, self.name, args)

    def _wrap(self, plan: CallPlan, native: NativeFunction) -> DirectFunction:
        return DirectFunction(self.name, plan, native, self._load_careful, self._check_arguments)

    def _key(self, careful: bool) -> str:
        program = self.program
        request = self.name, program.public, self.options, careful
        return key_for_this_machine(fingerprint(self.module), repr(request), program.weights_identity)

    def _find(self, careful: bool) -> tuple[CallPlan, NativeFunction] | None:
        if not may_cache(self.module) or (stored := _RECORDS.get(self._key(careful))) is None:
            return None
        plan, code_data, block_key = marshal.loads(stored)
        code = ObjectCode.from_data(code_data)
        if missing_symbols(code.externals) or (found := Loadable.find(code, block_key)) is None:
            return None
        return CallPlan(*plan), found.link(self.name, self.threads)

    def _keep(self, plan: CallPlan, loadable: Loadable, careful: bool) -> tuple[CallPlan, NativeFunction]:
        if may_cache(self.module):
            _RECORDS.put(
                self._key(careful), marshal.dumps((tuple(plan), loadable.code.as_data(), loadable.block_key))
            )
        return plan, loadable.link(self.name, self.threads)
