"""The helpers that tests written for TVM use. Only those that make fixtures or marks need pytest."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from tvmscript_tx.runtime.devices import Device, cpu
from tvmscript_tx.runtime.devices import is_enabled as device_enabled
from tvmscript_tx.testing.machine import DEVICE_FEATURES

if TYPE_CHECKING:
    import pytest

_TABLE_NUMBERS = count()
_DEVICE_MARKS = [f"requires_{feature}" for feature in DEVICE_FEATURES]

__all__ = [
    "assert_allclose",
    "assert_prim_expr_equal",
    "device_enabled",
    "enabled_targets",
    "fixture",
    "main",
    "parameter",
    "parameters",
    "parametrize_targets",
    "requires_cuda_compute_version",
    "requires_llvm",
    "run_with_gpu_lock",
]
__all__ += _DEVICE_MARKS


def assert_allclose(
    actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7, verbose: bool = True
) -> None:
    """NumPy's check, but the shapes must be equal too."""
    __tracebackhide__ = True
    import numpy as np

    actual, desired = np.asanyarray(actual), np.asanyarray(desired)
    if actual.shape != desired.shape:
        raise AssertionError(f"the shape is {actual.shape}, where {desired.shape} is expected")
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol, verbose=verbose)


def assert_prim_expr_equal(lhs: Any, rhs: Any) -> None:
    """Raise `ValueError` unless the two indices are proved equal."""
    from tvmscript_tx.analysis.analyzer import Analyzer

    if not Analyzer().can_prove_equal(lhs, rhs):
        raise ValueError(f"{lhs} and {rhs} are not equal")


def main() -> NoReturn:
    """Run pytest on the calling file, with the command line's arguments."""
    import pytest

    sys.exit(pytest.main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))


def parameter(
    *values: object, ids: Sequence[str] | None = None, by_dict: Mapping[str, object] | None = None
) -> object:
    """A fixture that takes each of `values` in turn."""
    import pytest

    scope = _choose_scope(sys._getframe(1))
    if by_dict is not None:
        if values or ids:
            raise ValueError("give either `by_dict`, or values and their `ids`")
        values, ids = tuple(by_dict.values()), list(by_dict)
    return pytest.fixture(params=values, ids=ids, scope=scope)(lambda *_, request: request.param)


def parameters(*value_sets: Sequence[object], ids: Sequence[str] | None = None) -> list[object]:
    """A fixture for each column of `value_sets`. They go through the rows together."""
    import pytest

    row_fixture = f"_row_{next(_TABLE_NUMBERS)}"
    scope = _choose_scope(sys._getframe(1))
    sys._getframe(1).f_globals[row_fixture] = parameter(*value_sets, ids=ids)

    def column(index: int) -> object:
        def pick(*_: object, **given: Sequence[object]) -> object:
            return given[row_fixture][index]

        # pytest reads what a fixture depends on from its signature.
        from inspect import Parameter, Signature

        instance = Parameter("_", Parameter.VAR_POSITIONAL)  # In a test class, the fixture is a method.
        vars(pick)["__signature__"] = Signature([instance, Parameter(row_fixture, Parameter.KEYWORD_ONLY)])
        return pytest.fixture(scope=scope)(pick)

    return [column(index) for index in range(len(value_sets[0]))]


def _choose_scope(caller: FrameType) -> Literal["function", "session"]:
    """Any fixture may use a module's parameter. A class's is a method, which pytest keeps for one test."""
    return "function" if "__qualname__" in caller.f_locals else "session"


def fixture(func: Callable[..., object] | None = None, *, cache_return_value: bool = False) -> object:
    """pytest's `fixture`. Each test gets a value of its own, which is all that a cached one promises."""
    import pytest

    return pytest.fixture(func) if func else pytest.fixture


def enabled_targets() -> list[tuple[str, Device]]:
    return [("llvm", cpu())]


def parametrize_targets(*targets: Any) -> Any:
    """Give a test each of `targets` as `target`, and its device as `dev`. Those of a GPU are skipped."""
    import inspect

    import pytest

    def decorate(test: Callable[..., object]) -> object:
        names = [name for name in ("target", "dev") if name in inspect.signature(test).parameters]
        rows = [
            pytest.param(
                *(target if name == "target" else cpu() for name in names),
                marks=_Requirement(None if device_enabled(target) else str(target)).marks(),
                id=str(target),
            )
            for target in targets
        ]
        return pytest.mark.parametrize(names, rows)(test)

    if len(targets) == 1 and callable(targets[0]):
        return parametrize_targets("llvm")(targets[0])
    return decorate


class _Requirement:
    """A decorator that skips a test if something is lacking. It can also be called with no test first."""

    def __init__(self, lacking: str | None) -> None:
        self._lacking = lacking

    def marks(self, support_required: str = "compile-and-run") -> list[pytest.MarkDecorator]:
        import pytest

        reason = f"needs {self._lacking}; tvmscript-tx runs on the CPU"
        return [pytest.mark.skip(reason=reason)] if self._lacking else []

    def __call__(self, test: object = None, **options: object) -> object:
        if not callable(test):
            return self
        return self.marks()[0](test) if self._lacking else test


requires_llvm = _Requirement(None)
globals().update({name: _Requirement(name.removeprefix("requires_")) for name in _DEVICE_MARKS})


def requires_cuda_compute_version(major_version: int, minor_version: int = 0) -> _Requirement:
    return _Requirement("cuda")


def run_with_gpu_lock(test: Callable[..., object], *args: object, **keywords: object) -> NoReturn:
    import pytest

    pytest.skip("needs a GPU; tvmscript-tx runs on the CPU")
