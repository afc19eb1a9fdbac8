"""State that a model keeps between calls. Each exported function takes it, and returns it with its result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextvars import ContextVar

from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.relax import ANY_TYPE, TensorType
from tvmscript_tx.nn.tensor import (
    IntExpr,
    Tensor,
    call_operator,
    emit_operator,
    get_default_dtype,
    require_builder,
)
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.convert import to_dtype, to_shape


class Effect:
    """The exporter calls `create` and `set_state` before it traces a method, and `finalize` after."""

    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Var]:
        """Emit the first state, in `_initialize_effect`."""
        raise NotImplementedError

    def create(self, name_hint: str) -> list[Var]:
        """New variables, for the state that a function is given."""
        raise NotImplementedError

    def set_state(self, state_vars: Sequence[Var]) -> None:
        raise NotImplementedError

    def finalize(self) -> list[Var]:
        """The state that the function returns."""
        raise NotImplementedError

    def to(self, dtype: str | None = None) -> None:
        """Change the dtype of the state, if it has one."""


class _ObjectEffect(Effect):
    """The state is one object."""

    state: Var

    def create(self, name_hint: str) -> list[Var]:
        return [Var(name_hint, ANY_TYPE)]

    def set_state(self, state_vars: Sequence[Var]) -> None:
        [self.state] = state_vars

    def finalize(self) -> list[Var]:
        return [self.state]


class IOEffect(_ObjectEffect):
    """A token that each debugging call takes and gives, which keeps those calls and their order."""

    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Var]:
        return [builder.emit(call_operator("null_value"), f"{name_hint}.io")]

    def create(self, name_hint: str) -> list[Var]:
        return super().create(f"{name_hint}.io")


DEBUG_EFFECT: ContextVar[IOEffect | None] = ContextVar("debug_effect", default=None)
"""That of the export under way, if it has `debug=True`."""


class KVCache(_ObjectEffect):
    """Rows of shape `unit_shape`, which grow in number. There is room for `init_seq_len` at first."""

    def __init__(self, init_seq_len: int, unit_shape: Iterable[int], dtype: str | None = None) -> None:
        self.init_seq_len, self.unit_shape = init_seq_len, [int(size) for size in unit_shape]
        self.dtype = dtype or get_default_dtype()

    def emit_init(self, name_hint: str, builder: BlockBuilder) -> list[Var]:
        shape = to_shape([self.init_seq_len, *self.unit_shape])
        arguments = (
            "vm.builtin.attention_kv_cache_create",
            call_operator("zeros", shape, self.dtype),
            shape,
            0,
        )
        return [builder.emit(call_operator("call_pure_packed", *arguments, ty_args=ANY_TYPE), name_hint)]

    def to(self, dtype: str | None = None) -> None:
        self.dtype = dtype or self.dtype

    def view(self, seq_len: IntExpr) -> Tensor:
        """All the rows so far, of which there must be `seq_len`."""
        shape = to_shape([seq_len, *self.unit_shape])
        arguments = "vm.builtin.attention_kv_cache_view", self.state, shape
        ty = TensorType(shape, to_dtype(self.dtype))
        return emit_operator("call_pure_packed", *arguments, ty_args=ty, name="rows")

    def append(self, new_element: Tensor) -> None:
        """Add the rows along the first axis of `new_element`."""
        if new_element.dtype != self.dtype:
            raise TypeError(f"a cache of {self.dtype} cannot take {new_element!r}; convert it with `astype`")
        arguments = "vm.builtin.attention_kv_cache_append", self.state, new_element
        call = call_operator("call_inplace_packed", *arguments, inplace_indices=[0], ty_args=ANY_TYPE)
        self.state = require_builder().emit(call)
