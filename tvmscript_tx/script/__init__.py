"""The namespaces that scripts use. Under plain Python their decorators build IR from the source they read.

| import | is |
| --- | --- |
| `ir as I` | modules |
| `tirx as T` | TensorIR, by the rules of TVM 0.27 |
| `tir as T` | TensorIR, by the classic rules |
| `tvm_tirx as T` | TensorIR, by the rules of the `tvm_tirx` package |
| `relax as R` | Relax |
"""

__all__ = ["ir", "relax", "tir", "tirx", "tvm_tirx"]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
