"""Loads a Relax function that is one native call. With a filled cache, that imports none of the compiler."""

from __future__ import annotations

import marshal
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tvmscript_tx.collector import collector_paused
from tvmscript_tx.driver.functions import Loadable, Request, is_watched, make_loadable, may_cache
from tvmscript_tx.driver.program import Options, Program
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.fingerprint import fingerprint
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.progress import shows_progress
from tvmscript_tx.runtime.jit import NativeFunction, missing_symbols
from tvmscript_tx.runtime.objects import ObjectCode, key_for_this_machine
from tvmscript_tx.runtime.relax.direct import CallPlan, DirectFunction
from tvmscript_tx.storage import Store, digest
from tvmscript_tx.threads import on_fit_thread

if TYPE_CHECKING:
    from tvmscript_tx.driver.relax import RelaxEntry

_RECORDS = Store("functions", limit=512 << 20)


class DirectLoader:
    """For the public function `name` of `program`. `module` has just what that needs."""

    def __init__(self, program: Program, module: IRModule, name: str, options: Options, threads: int) -> None:
        self._program, self._module, self._name = program, module, name
        self._options, self._threads = options, threads
        self._fingerprint = fingerprint(module)

    def load(self) -> NativeFunction:
        """The function as it is called from Python: directly if it can be, and otherwise by the evaluator."""
        if (found := self._find(careful=False)) is None:
            with collector_paused():
                found = self._compile(entry := self._optimize(), careful=False)
            if found is None:
                return entry.load_closure(self._name, self._threads)
        plan, loadable = found
        native = loadable.link(self._name, self._threads)
        return DirectFunction(self._name, plan, native, self._load_careful, self._check_arguments)

    @shows_progress
    @on_fit_thread
    def _load_careful(self) -> NativeFunction:
        if (found := self._find(careful=True) or self._compile(self._optimize(), careful=True)) is None:
            raise InputError(f"`{self._name}` cannot be compiled for a reduction over no elements")
        return found[1].link(self._name, self._threads)

    @on_fit_thread
    def _check_arguments(self, args: Sequence[object]) -> None:
        from tvmscript_tx.driver.relax import check_arguments

        module, key, _ = self._program.bind(self._name, self._module)
        check_arguments(module, key, self._name, args)

    def _make_key(self, careful: bool) -> str:
        program = self._program
        request = self._name, program.public, self._options, careful
        return key_for_this_machine(self._fingerprint, repr(request), program.weights_identity)

    def _find(self, careful: bool) -> tuple[CallPlan, Loadable] | None:
        if is_watched() or (stored := _RECORDS.get(self._make_key(careful))) is None:
            return None
        plan, code_data, block_key = marshal.loads(stored)
        code = ObjectCode.from_data(code_data)
        if missing_symbols(code.externals) or (loadable := Loadable.find(code, block_key)) is None:
            return None
        return CallPlan(*plan), loadable

    def _optimize(self) -> RelaxEntry:
        from tvmscript_tx.driver.relax import RelaxEntry

        return RelaxEntry.optimize(*self._program.bind(self._name, self._module), self._options)

    def _compile(self, entry: RelaxEntry, careful: bool) -> tuple[CallPlan, Loadable] | None:
        if (traced := entry.trace_direct(assume_nonempty=not careful)) is None:
            return None
        plan, module, weights = traced
        # These determine what was traced, which is many times as long to fingerprint.
        types = [(at, each.shape, each.dtype) for at, each in weights.items()]
        identity = digest(self._fingerprint, repr((types, careful))) if may_cache(self._module) else None
        loadable = make_loadable(
            Request(module, entry.key, self._name, self._options, identity), self._threads, weights
        )
        if identity is not None:
            record: Any = tuple(plan), loadable.code.as_data(), loadable.block_key
            _RECORDS.put(self._make_key(careful), marshal.dumps(record))
        return plan, loadable
