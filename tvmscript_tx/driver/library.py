"""A compiled module, as its user holds it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tvmscript_tx.driver.functions import load_function
from tvmscript_tx.driver.program import Options, Program
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.progress import shows_progress
from tvmscript_tx.runtime.jit import NativeFunction
from tvmscript_tx.threads import on_fit_thread


class Library:
    """The public functions of a module, by name. Each is compiled when it is first looked up."""

    def __init__(self, program: Program, options: Options, threads: int) -> None:
        self._program, self._options, self._threads = program, options, threads
        self._functions: dict[str, NativeFunction] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._program.public)

    def __iter__(self) -> Iterator[str]:
        return iter(self._program.public)

    def __contains__(self, name: str) -> bool:
        return name in self._program.public

    def __getitem__(self, name: str) -> NativeFunction:
        """The function as a Python callable, which stays valid after the library is gone."""
        name = self._program.resolve(name)
        if name not in self._functions:
            self._functions.setdefault(name, self._load(name))
        return self._functions[name]

    def __call__(self, *args: object) -> Any:
        """Call the only public function, or else `main`."""
        return self[self.names[0] if len(self.names) == 1 else "main"](*args)

    def __repr__(self) -> str:
        return f"<Library of {', '.join(self) or 'no public function'}>"

    @shows_progress
    @on_fit_thread
    def _load(self, name: str) -> NativeFunction:
        module, key = self._program.needed_by([name]), self._program.public[name]
        function = module[key]
        if not isinstance(function, Function):
            module, key, weights = self._program.bind(name, module)
            return load_function(module, key, name, self._options, self._threads, weights)
        from tvmscript_tx.driver.direct import DirectLoader

        bound = DirectLoader(self._program, module, name, self._options, self._threads).load()
        if "params" not in function.attrs:
            return bound
        plain = Program(self._program.module.with_functions({key: function.without_attr("params")}))
        return _WithOptionalWeights(
            bound, Library(plain, self._options, self._threads), name, len(function.params)
        )


class _WithOptionalWeights:
    """A function with the attribute `params`. In TVM that binds nothing, so a call may pass them all."""

    def __init__(self, bound: NativeFunction, unbound: Library, name: str, arity: int) -> None:
        self._bound, self._unbound, self.__name__, self._arity = bound, unbound, name, arity

    def __call__(self, *args: object, may_share: bool = False) -> object:
        function = self._unbound[self.__name__] if len(args) == self._arity else self._bound
        return function(*args, may_share=may_share)

    def __repr__(self) -> str:
        return repr(self._bound)
