"""TVM's names load on use. A type checker follows a module's `__getattr__` only if that is a `def`."""

from typing import Any

__version__: str

def __getattr__(name: str) -> Any: ...
