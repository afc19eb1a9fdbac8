"""What the live decorators give, as a type checker must see it: a script calls functions and names a
module's members, which Python itself cannot."""

from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.builder.decorators import Decorator as Decorator
from tvmscript_tx.ir import relax

class PrimFunc(ir.PrimFunc):
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...

class Function(relax.Function):
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...

class IRModule(ir.IRModule):
    def __getattr__(self, name: str) -> Any: ...

class ModuleDecorator(Decorator[IRModule]):
    def __enter__(self) -> Any: ...
    def __exit__(self, *failure: object) -> None: ...
