"""Which buffers of a function share memory."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

from tvmscript_tx.analysis.accesses import collect_accesses
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferType
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, Or, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import DeclBuffer, MatchBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import free_vars, substitute, walk
from tvmscript_tx.ir.types import PointerType, type_of_dtype

_ADDRESS = DType("uint64")


class Memory:
    """Maps each buffer to its storage: the parameter or the allocation that it is a view of."""

    def __init__(self, body: Stmt) -> None:
        self.owners: dict[Buffer, Buffer] = {}
        self._flat_views: dict[Buffer, Buffer] = {}
        self._flat: set[Buffer] = set()
        self._undeclared: set[Buffer] = set()
        self.is_traceable = True
        """False if memory is reached through a pointer whose buffer is not known."""
        for each in walk(body):
            if isinstance(each, DeclBuffer) and isinstance(each.data, BufferData):
                self.owners[each.buffer] = self.storage(each.data.buffer)
            elif isinstance(each, MatchBuffer):
                self.owners[each.buffer] = self.storage(each.source.buffer)
            elif isinstance(each, DeclBuffer) or (isinstance(each, Var) and isinstance(each.ty, PointerType)):
                self.is_traceable = False

    def storage(self, buffer: Buffer) -> Buffer:
        return self.owners.get(buffer, buffer)

    def accessed_storage(self, root: Node) -> set[Buffer]:
        """The storage that `root` may touch."""
        return {self.storage(each) for each in walk(root) if isinstance(each, Buffer)}

    def written_storage(self, root: Stmt) -> set[Buffer]:
        """The storage that `root` may change: a call may change whatever it is handed."""
        return {self.storage(each.buffer) for each in collect_accesses(root, once=True) if each.may_write}

    def is_plain(self, buffer: Buffer) -> bool:
        """Whether it lays elements of its storage's dtype out in rows, from the start of that storage."""
        storage = self.storage(buffer)
        return is_compact(buffer) and is_compact(storage) and buffer.dtype == storage.dtype

    def fits(self, buffer: Buffer, facts: Facts) -> bool:
        """Whether all of it is proved to lie within its storage."""
        storage = self.storage(buffer)
        if buffer is storage or buffer in self._flat:
            return True
        room = facts.polynomial(build.product(storage.shape)) - facts.polynomial(build.product(buffer.shape))
        return self.is_plain(buffer) and facts.known.is_non_negative(room)

    def flat_view(self, buffer: Buffer) -> Buffer:
        """The storage of a plain buffer as one row. `declare_views` declares it."""
        storage = self.storage(buffer)
        if storage not in self._flat_views:
            ty = BufferType((build.product(storage.shape),), storage.dtype, scope=storage.ty.scope)
            view = self.new_view(storage, Buffer(f"{storage.name}_flat", ty, span=storage.span))
            self._flat_views[storage] = view
            self._flat.add(view)
        return self._flat_views[storage]

    def new_view(self, storage: Buffer, like: Buffer) -> Buffer:
        """A view of `storage` with the type of `like`. `declare_views` declares it."""
        view = like.replace()
        self.owners[view] = storage
        self._undeclared.add(view)
        return view

    def is_flat(self, buffer: Buffer) -> bool:
        return buffer in self._flat

    def declare_views(self, nest: Stmt) -> Stmt:
        """`nest` with flat views of its own, so that no storage seems to live longer than it does."""
        views = {
            var: var.replace()
            for var in free_vars(nest)
            if isinstance(var, Buffer) and var in self._undeclared
        }
        self.owners.update({own: self.storage(shared) for shared, own in views.items()})
        declarations = (DeclBuffer(BufferData(self.storage(own)), own) for own in views.values())
        return sequence(*declarations, substitute(nest, views))


def start_of(array: Buffer) -> Expr:
    """The address of its first byte, as a number."""
    return build.call(intrinsics.REINTERPRET, BufferData(array), ty=type_of_dtype(_ADDRESS))


def are_disjoint(arrays: Iterable[Buffer], written: set[Buffer]) -> Expr:
    """Whether no written array among these compact ones overlaps another, at run time."""

    def precedes(a: Buffer, b: Buffer) -> Expr:
        size = build.cast(build.product([*a.shape, a.dtype.bytes]), _ADDRESS)
        return build.le(build.add(start_of(a), size), start_of(b))

    pairs = ((a, b) for a, b in combinations(arrays, 2) if a in written or b in written)
    return build.all_of(Or(precedes(a, b), precedes(b, a)) for a, b in pairs)
