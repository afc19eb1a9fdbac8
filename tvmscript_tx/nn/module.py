"""`Module`: a layer or a whole model, as a tree of attributes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from tvmscript_tx.nn.exporter import export_module
from tvmscript_tx.nn.spec import ModuleSpec
from tvmscript_tx.nn.subroutine import SubroutineMixin
from tvmscript_tx.nn.tensor import Parameter

if TYPE_CHECKING:
    from tvmscript_tx.driver.executable import Pipeline
    from tvmscript_tx.nn.compiled import CompiledModel

M = TypeVar("M")


class Module(SubroutineMixin):
    """A subclass keeps its layers and weights in attributes, and computes in `forward` or other methods."""

    def _list_children(self) -> list[tuple[Any, Any]]:
        return list(vars(self).items())

    def _replace_child(self, key: Any, child: Any) -> None:
        setattr(self, key, child)

    def _find_members(self, kind: type[M], prefix: str = "") -> Iterator[tuple[str, M]]:
        for key, child in self._list_children():
            if isinstance(child, kind):
                yield f"{prefix}{key}", child
            elif isinstance(child, Module):
                yield from child._find_members(kind, f"{prefix}{key}.")

    def named_parameters(self, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        """Each weight with its path, such as "layers.0.bias", in the order of their assignment."""
        return self._find_members(Parameter, prefix)

    def parameters(self) -> Iterator[Parameter]:
        return (weight for _, weight in self.named_parameters())

    def state_dict(
        self, *, prefix: str = "", destination: dict[str, Parameter] | None = None
    ) -> dict[str, Parameter]:
        weights = {} if destination is None else destination
        weights.update(self.named_parameters(prefix))
        return weights

    def load_state_dict(
        self, state_dict: Mapping[str, object], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Give the weights their data, from parameters or arrays. Returns the missing and the extra names.

        If it raises, no weight has changed.
        """
        weights = self.state_dict()
        missing = [name for name in weights if name not in state_dict]
        extra = [name for name in state_dict if name not in weights]
        if strict and (missing or extra):
            raise KeyError(f"weights that are not given: {missing}; names that the model lacks: {extra}")
        staged = {
            name: Parameter(own.shape, own.dtype) for name, own in weights.items() if name in state_dict
        }
        for name, weight in staged.items():
            given = state_dict[name]
            try:
                weight.data = given.data if isinstance(given, Parameter) else given
            except (TypeError, ValueError) as error:
                raise type(error)(f"`{name}`: {error}") from None
            if weight.data is None:
                raise ValueError(f"`{name}` is given no data")
        for name, weight in staged.items():
            weights[name].data = weight.data
        return missing, extra

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not hasattr(self, "forward"):
            raise NotImplementedError(f"`{type(self).__name__}` cannot be called, as it has no `forward`")
        return self.forward(*args, **keywords)

    def to(self, dtype: str | None = None) -> None:
        """Change the dtype of every weight and cache, and of each `dtype` attribute."""
        for _, child in self._list_children():
            if callable(getattr(child, "to", None)):
                child.to(dtype=dtype)
        if dtype is not None and isinstance(getattr(self, "dtype", None), str):
            self.dtype = dtype

    def export_tvm(
        self, spec: ModuleSpec | Mapping[str, Any], debug: bool = False, allow_extern: bool = False
    ) -> tuple[Any, ...]:
        """An `IRModule` of the methods in `spec`, and the named weights in the order that they take them.

        `debug` allows `op.print_` and `op.debug_func`. With `allow_extern` a third result lists the external
        modules, of which there are none here.
        """
        exported = export_module(ModuleSpec.from_raw(spec, self), debug)
        return (*exported, []) if allow_extern else exported

    def jit(
        self,
        spec: ModuleSpec | Mapping[str, Any],
        device: str = "cpu",
        pipeline: Pipeline = "default_build",
        out_format: str = "torch",
        debug: bool = False,
    ) -> CompiledModel:
        """Compile the methods in `spec` with the weights' `data`. `out_format` is "torch" or "numpy"."""
        from tvmscript_tx.nn.compiled import CompiledModel

        return CompiledModel(ModuleSpec.from_raw(spec, self), device, pipeline, out_format, debug)
