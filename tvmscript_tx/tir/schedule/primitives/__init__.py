"""The primitives. Each module here declares its own with `@instruction`, and `Schedule` offers them all."""

from importlib import import_module
from pkgutil import iter_modules


def load() -> None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
