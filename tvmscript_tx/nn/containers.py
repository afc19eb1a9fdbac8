"""Lists and dicts whose members are part of a model. Those of Python's own are not."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Generic, TypeVar

from tvmscript_tx.nn.module import Module
from tvmscript_tx.nn.tensor import Parameter

M = TypeVar("M")


class _Container(Module):
    _members: Any

    def _check_member(self, member: object) -> None:
        if isinstance(self, ParameterList | ParameterDict) and not isinstance(member, Parameter):
            raise TypeError(f"a `{type(self).__name__}` holds `nn.Parameter`s, not {type(member).__name__}")

    def __getitem__(self, key: Any) -> Any:
        return self._members[key]

    def __setitem__(self, key: Any, member: Any) -> None:
        self._check_member(member)
        self._members[key] = member

    def _replace_child(self, key: Any, child: Any) -> None:
        self[key] = child

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, item: object) -> bool:
        return item in self._members


class _List(_Container, Generic[M]):
    _members: list[M]

    def __init__(self, members: Iterable[M] | None) -> None:
        self._members = []
        self.extend(members or ())

    def _list_children(self) -> list[tuple[Any, Any]]:
        return list(enumerate(self._members))

    def __iter__(self) -> Iterator[M]:
        return iter(self._members)

    def append(self, member: M) -> None:
        self._check_member(member)
        self._members.append(member)

    def extend(self, members: Iterable[M]) -> None:
        for member in members:
            self.append(member)


class _Dict(_Container, Generic[M]):
    _members: dict[str, M]

    def __init__(self, members: Mapping[str, M] | Iterable[tuple[str, M]] | None) -> None:
        self._members = {}
        self.update(members or ())

    def _list_children(self) -> list[tuple[Any, Any]]:
        return list(self.items())

    def __setitem__(self, key: str, member: M) -> None:
        if not isinstance(key, str):
            raise TypeError(f"the keys of a `{type(self).__name__}` are strings, not {key!r}")
        super().__setitem__(key, member)

    def keys(self) -> KeysView[str]:
        return self._members.keys()

    def values(self) -> ValuesView[M]:
        return self._members.values()

    def items(self) -> ItemsView[str, M]:
        return self._members.items()

    def get(self, key: str, default: M | None = None) -> M | None:
        return self._members.get(key, default)

    def update(self, members: Mapping[str, M] | Iterable[tuple[str, M]]) -> None:
        for key, member in dict(members).items():
            self[key] = member

    def pop(self, key: str) -> M:
        return self._members.pop(key)

    def clear(self) -> None:
        self._members.clear()


class ModuleList(_List[Module]):
    """Calling it calls each module on the result of the one before."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__(modules)

    @property
    def modules(self) -> list[Module]:
        return self._members

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class ParameterList(_List[Parameter]):
    def __init__(self, params: Iterable[Parameter] | None = None) -> None:
        super().__init__(params)


class ModuleDict(_Dict[Module]):
    """As in TVM, iterating gives the modules and not their keys."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__(modules)

    @property
    def modules(self) -> dict[str, Module]:
        return self._members

    def __iter__(self) -> Iterator[Module]:
        return iter(self.values())


class ParameterDict(_Dict[Parameter]):
    def __init__(self, params: Mapping[str, Parameter] | None = None) -> None:
        super().__init__(params)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())
