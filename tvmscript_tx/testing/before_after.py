"""`CompareBeforeAfter`, the base class of classic TVM's tests of a pass."""

from __future__ import annotations

import inspect
from textwrap import dedent
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest


class CompareBeforeAfter:
    """A subclass has `transform`, `before` and `expected`, each of which may be a method or a fixture.

    The last two are IR, or a function or class that is a script but for its decorators. `expected` may be
    the class of the error that `transform` raises.
    """

    check_well_formed = True

    def test_compare(self, request: pytest.FixtureRequest) -> None:
        import pytest

        from tvmscript_tx.ir.equality import assert_structural_equal
        from tvmscript_tx.ir.function import IRModule

        transform = self._member("transform", request)
        before, expected = (self._as_ir(self._member(name, request)) for name in ("before", "expected"))
        module = before if isinstance(before, IRModule) else IRModule().with_functions({"main": before})
        if isinstance(expected, type):
            with pytest.raises(expected):
                transform(module)
        elif isinstance(expected, IRModule):
            assert_structural_equal(transform(module), expected)
        else:
            after = transform(module)["main"]
            assert_structural_equal(*(each.without_attr("global_symbol") for each in (after, expected)))

    def _member(self, name: str, request: pytest.FixtureRequest) -> Any:
        spelling = name if hasattr(self, name) else name.title()
        member = inspect.getattr_static(self, spelling)
        if type(member).__module__.startswith("_pytest") or hasattr(member, "_pytestfixturefunction"):
            return request.getfixturevalue(spelling)
        is_method = inspect.isfunction(member) and "self" in inspect.signature(member).parameters
        return member(self) if is_method else member

    def _as_ir(self, script: Any) -> Any:
        from tvmscript_tx.ir.function import IRModule
        from tvmscript_tx.loading.loader import parse

        if inspect.isfunction(script):
            decorator = f"@T.prim_func(check_well_formed={self.check_well_formed})\n"
            return parse(decorator + dedent(inspect.getsource(script)), generation="classic")
        if isinstance(script, type) and not issubclass(script, Exception):
            members = {name: each for name, each in vars(script).items() if not name.startswith("_")}
            return IRModule().with_functions(
                {name: self._as_ir(each).with_attr("global_symbol", name) for name, each in members.items()}
            )
        return script
