"""What every kind of runtime module can do: look a function up, call its entry, and time a call."""

from __future__ import annotations

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from tvmscript_tx.runtime.devices import Device, require_cpu
from tvmscript_tx.runtime.errors import UnknownFunction
from tvmscript_tx.runtime.functions import PackedFunc, get_global_func


class BenchmarkResult:
    """The seconds that a call took, on average within each repeat."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean, self.median = statistics.fmean(results), statistics.median(results)
        self.min, self.max, self.std = min(results), max(results), statistics.pstdev(results)

    def __repr__(self) -> str:
        figures = (f"{name}={getattr(self, name):.4g}" for name in ("min", "mean", "median", "max", "std"))
        return f"BenchmarkResult({', '.join(figures)})"

    def __str__(self) -> str:
        names = ("mean", "median", "max", "min", "std")
        return ", ".join(f"{name} {getattr(self, name) * 1e3:.4f} ms" for name in names)


class MissingFunction(UnknownFunction, AttributeError):
    """TVM raises `AttributeError` for it, and `tx.compile`'s library `KeyError`."""


class Module(ABC):
    """Functions by name."""

    entry_name = "main"
    imports = imported_modules = ()

    @abstractmethod
    def _find_function(self, name: str) -> PackedFunc:
        """Raises `UnknownFunction`."""

    def get_function(self, name: str, query_imports: bool = False) -> PackedFunc:
        try:
            return self._find_function(name)
        except UnknownFunction as error:
            raise MissingFunction(str(error)) from None

    def implements_function(self, name: str, query_imports: bool = False) -> bool:
        try:
            self._find_function(name)
        except UnknownFunction:
            return False
        return True

    def __getitem__(self, name: str) -> PackedFunc:
        return self.get_function(name)

    def __getattr__(self, name: str) -> PackedFunc:
        """`module.name(...)` calls a function too."""
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get_function(name)

    @property
    def entry_func(self) -> PackedFunc:
        return self.get_function(self.entry_name)

    def __call__(self, *args: object) -> Any:
        return self.entry_func(*args)

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        *,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        f_preproc: str = "",
    ) -> Callable[..., BenchmarkResult]:
        """A function that times `func_name` on its arguments, after one call that is not timed.

        Each of `repeat` results is the mean of `number` calls, or of enough to fill `min_repeat_ms`.
        """
        require_cpu(dev)
        if min(number, repeat, repeats_to_cooldown) < 1:
            raise ValueError("`number`, `repeat` and `repeats_to_cooldown` must be at least 1")
        function = self.get_function(func_name)
        prepare = get_global_func(f_preproc) if f_preproc else None

        def evaluate(*args: object) -> BenchmarkResult:
            function(*args)
            call, calls, results = function.bind(*args), number, []
            for index in range(repeat):
                if prepare is not None:
                    prepare(*args)
                while (seconds := _time_calls(call, calls)) * 1e3 < min_repeat_ms:
                    calls = max(2 * calls, int(calls * min_repeat_ms / max(seconds * 1e3, 1e-3)))
                results.append(seconds / calls)
                if cooldown_interval_ms and index % repeats_to_cooldown == 0:
                    time.sleep(cooldown_interval_ms / 1e3)
            return BenchmarkResult(results)

        return evaluate


def _time_calls(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return time.perf_counter() - start
