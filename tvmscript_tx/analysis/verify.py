"""Whether a TensorIR function is well formed: what no single statement shows as it is built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tvmscript_tx.diagnostics import Edit, Fix, Mistake, Span
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferRegion
from tvmscript_tx.ir.dtype import BOOL, DType
from tvmscript_tx.ir.expr import Expr, IntImm, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.intrinsics import ADDRESS_OF
from tvmscript_tx.ir.node import Node, Role, nodes_in
from tvmscript_tx.ir.tir_extras import IndexMap, ScopeIds
from tvmscript_tx.ir.traversal import children, free_vars, walk
from tvmscript_tx.ir.types import PrimType

_FLAT_DEFINITIONS = (s.Bind, s.AllocBuffer, s.AllocConst, s.DeclBuffer, ScopeIds, s.BlockAxis, s.MatchBuffer)
"""Nodes whose variables outlive them, until the end of their parent."""
_SCOPING_EXPRESSIONS = (e.Let, s.CommReducer, IndexMap)
_SCOPING_STATEMENTS = (s.Stmt, s.BlockAxis, s.MatchBuffer)
_CONSTANTS = (IntImm, e.FloatImm)
_BLOCK_FIELDS = sorted(s.Block.TRAVERSED, key=lambda field: field[0] in ("reads", "writes"))
"""Regions come last: where they were inferred, the statement that they came from is the one to show."""
_OPT_OUT = "if that is meant, pass `check_well_formed=False` to the decorator"


def verify(function: PrimFunc, *, isolated_blocks: bool = True) -> None:
    """Raise a `Mistake` at the first variable that is out of scope or defined twice, or index out of bounds.

    Only constant indices are judged, and none in code that a constant condition or a mask may rule out.
    With `isolated_blocks`, a block that has axes sees the loops around it, but for threads, only through
    them.
    """
    for mistake in find_mistakes(function, isolated_blocks=isolated_blocks):
        raise mistake


def find_mistakes(function: PrimFunc, *, isolated_blocks: bool = True) -> list[Mistake]:
    """All that `verify` would raise, each cause once."""
    verifier = _Verifier(isolated_blocks)
    verifier.run(function)
    return list(verifier.mistakes.values())


class _Verifier:
    def __init__(self, isolated_blocks: bool) -> None:
        self.isolated_blocks = isolated_blocks
        self.scope: dict[Var, int | None] = {}
        """In order of definition. A loop's variable has the number of blocks around that loop."""
        self.blocks = 0
        self.reachable = True
        self.span: Span | None = None
        self.steps: list[Callable[[], None]] = []
        self.mistakes: dict[object, Mistake] = {}
        """By their cause."""
        self.axes: dict[tuple[Expr | None, int], Var] = {}
        """The latest axis that was bound to a value, by that value and its own depth of blocks."""
        self.in_regions = False

    def run(self, function: PrimFunc) -> None:
        self._enter(function)
        while self.steps:
            self.steps.pop()()

    def _enter(self, parent: Node) -> None:
        """Plan the visit of a node that holds statements or definitions."""
        self.span = span = parent.span or self.span
        self.in_regions = False
        steps: list[Callable[[], None]] = []
        if isinstance(parent, s.BufferStore):
            self._check_indices(parent.buffer, parent.indices, parent.predicate)
        for name, role in _BLOCK_FIELDS if type(parent) is s.Block else parent.TRAVERSED:
            nodes = nodes_in(getattr(parent, name))
            if role is not Role.USE:
                steps += [partial(self._define, var, parent, role) for var in nodes if isinstance(var, Var)]
            elif nodes and isinstance(nodes[0], s.Stmt) and not isinstance(parent, s.Seq):
                steps += [partial(self._body, each, _is_reached(parent, name)) for each in nodes]
            elif nodes:
                steps.append(partial(self._visit, nodes, span))
            if name == "axes" and nodes:
                steps.append(self._enter_block)
        if not isinstance(parent, _FLAT_DEFINITIONS):
            steps.append(self._defer_leave())
        self.steps += reversed(steps)

    def _defer_leave(self) -> Callable[[], None]:
        """A step that restores the present state."""
        size, blocks, reachable, span = len(self.scope), self.blocks, self.reachable, self.span

        def leave() -> None:
            while len(self.scope) > size:
                self.scope.popitem()
            self.blocks, self.reachable, self.span = blocks, reachable, span

        return leave

    def _enter_block(self) -> None:
        self.blocks += 1

    def _body(self, body: Node, reached: bool) -> None:
        self.steps.append(self._defer_leave())
        self.reachable &= reached
        self._enter(body)

    def _visit(self, roots: Sequence[Node], span: Span | None) -> None:
        self.span, self.in_regions = span, isinstance(roots[0], BufferRegion)
        if isinstance(roots[0], _SCOPING_STATEMENTS):
            self.steps += [partial(self._enter, root) for root in reversed(roots)]
            return
        stack, seen = list(reversed(roots)), set[Node]()
        while stack:
            part = stack.pop()
            if type(part) in _CONSTANTS or part in seen:
                continue
            seen.add(part)
            if isinstance(part, Var):
                self._use(part)
            elif isinstance(part, e.Binary):
                stack += part.b, part.a
            elif self.reachable and isinstance(part, e.Conditional) and part.condition.dtype.is_vector:
                stack.append(part.condition)
                self.reachable = False
                self._visit((part.true_value, part.false_value), span)
                self.reachable = True
            elif isinstance(part, _SCOPING_EXPRESSIONS):
                self.steps.append(partial(self._enter, part))
            else:
                stack += self._operands(part)[::-1]

    def _operands(self, part: Node) -> list[Node]:
        if isinstance(part, BufferLoad):
            self._check_indices(part.buffer, part.indices, part.predicate)
        elif isinstance(part, e.Conditional) and (decided := build.constant(part.condition)) is not None:
            return [part.true_value if decided else part.false_value]
        elif isinstance(part, e.Call):
            if part.op is ADDRESS_OF:  # An address past the end is not read.
                return [each for arg in part.args for each in children(arg) or [arg]]
            return list(part.args)
        return children(part)

    def _define(self, var: Var, parent: Node, role: Role) -> None:
        if type(var.ty) is not PrimType:
            for size in free_vars(var.ty):
                if role is Role.PATTERN:
                    self.scope.setdefault(size, None)
                self._use(size)
        if var in self.scope and (role is not Role.PATTERN or isinstance(var, Buffer)):
            mistake = Mistake("ill-formed", f"`{var.name}` is defined a second time", _OPT_OUT, self.span)
            self._report(var, mistake)
        if isinstance(parent, s.BlockAxis):
            self.axes[parent.value, self.blocks + 1] = var
        is_loop = isinstance(parent, s.For) and parent.kind is not s.ForKind.THREAD_BINDING
        self.scope[var] = self.blocks if is_loop and self.isolated_blocks else None

    def _use(self, var: Var) -> None:
        depth = self.scope.get(var, -1)
        if depth is None or depth == self.blocks:
            return
        code, cause, fix = "ill-formed", (var, self.span if depth >= 0 else None), None
        if depth >= 0:
            message = f"the loop variable `{var.name}` is used inside a block that has axes"
            advice = "bind it to an axis with `T.axis.spatial` or `T.axis.remap`, and use that"
            if (axis := self.axes.get((var, self.blocks))) is not None and axis in self.scope:
                advice = f"write `{axis.name}`, the axis that is bound to it"
                fix = Fix(f"Change to `{axis.name}`", (Edit(var.name, axis.name, every=True),), is_safe=True)
        elif isinstance(var, Buffer):
            message = f"the buffer `{var.name}` has no memory here"
            advice = f"make it with `T.alloc_buffer` or `T.decl_buffer`, or, {_OPT_OUT}"
        else:
            message = f"nothing gives `{var.name}` a value here"
            advice = f"make it a parameter or a size of one, or, {_OPT_OUT}"
            code = "unbound-variable"
        self._report(cause, Mistake(code, message, advice, self.span, fix))

    def _report(self, cause: object, mistake: Mistake) -> None:
        """Inferred regions only repeat what the statements of their block have got wrong."""
        if not (self.in_regions and self.mistakes):
            self.mistakes.setdefault(cause, mistake)

    def _check_indices(self, buffer: Buffer, indices: tuple[Expr, ...], mask: Expr | None) -> None:
        if not self.reachable or mask is not None:
            return
        for axis, (index, extent) in enumerate(zip(indices, buffer.shape, strict=True)):
            # A vector that starts in one row and runs on into the next is an idiom.
            for position in _constant_ends(index)[: 2 if len(indices) == 1 else 1]:
                if position < 0 or (type(extent) is IntImm and position >= extent.value):
                    mistake = _out_of_bounds(buffer, axis, position, self.span)
                    self._report((mistake.message, self.span), mistake)
                    break


def _out_of_bounds(buffer: Buffer, axis: int, position: int, span: Span | None) -> Mistake:
    extent = build.constant(buffer.shape[axis])
    size = "" if extent is None else f", whose extent is {extent}"
    message = f"the index {position} is outside axis {axis} of `{buffer.name}`{size}"
    if position >= 0:
        return Mistake("out-of-bounds", message, "indices start at 0", span)
    advice = "indices do not count from the end"
    if extent is not None and extent + position < 0:
        return Mistake("out-of-bounds", message, advice, span)
    right = f"{buffer.name}.shape[{axis}] - {-position}" if extent is None else str(extent + position)
    return Mistake(
        "out-of-bounds", message, f"{advice}: write `{right}`", span, Fix.replace(str(position), right)
    )


def _constant_ends(index: Expr) -> tuple[int, ...]:
    """The first and the last position that a constant index reaches."""
    if type(index) is IntImm:
        return (index.value,)
    if type(index) is e.Ramp and type(index.base) is IntImm and type(index.stride) is IntImm:
        return index.base.value, index.base.value + index.stride.value * (index.lanes - 1)
    return ()


def _is_reached(parent: Node, field: str) -> bool:
    if isinstance(parent, s.IfThenElse):
        if parent.condition.dtype.is_vector:  # Any lane may be off.
            return False
        return build.constant(parent.condition) != int(field == "else_case")
    if isinstance(parent, s.For) and parent.step is None:
        start, stop = build.constant(parent.start), build.constant(parent.stop)
        return start is None or stop is None or start < stop
    return True


def verify_module(module: IRModule) -> None:
    """What a pass must leave true of each TensorIR function: `verify`, and that dtypes agree.

    The builder converts or refuses mixed dtypes, so only IR that was made from nodes can have them.
    """
    for function in module.functions.values():
        if isinstance(function, PrimFunc):
            verify(function, isolated_blocks=function.generation != "classic")
            _verify_dtypes(function)


def _verify_dtypes(function: PrimFunc) -> None:
    span = function.span
    for part in walk(function):
        span = part.span or span
        dtypes = list(dict.fromkeys(_dtypes_to_agree(part)))
        if len(dtypes) > 1:
            message = f"a {type(part).__name__} in `{function.name}` mixes {' and '.join(dtypes)}"
            raise Mistake("type-mismatch", message, "convert one with a `Cast`", span)


def _dtypes_to_agree(part: Node) -> Sequence[DType]:
    match part:
        case e.Binary():
            return part.a.dtype, part.b.dtype
        case e.Choice():
            return part.true_value.dtype, part.false_value.dtype
        case e.Ramp():
            return part.base.dtype, part.stride.dtype
        case s.Bind() | e.Let() if type(part.var.ty) is PrimType:
            return part.var.dtype, part.value.dtype
        case s.For():
            return [each.dtype for each in (part.var, part.start, part.stop, part.step) if each is not None]
        case s.BufferStore():
            return part.buffer.dtype.element, part.value.dtype.element
        case s.IfThenElse() | s.Assert():  # On a vector, these mask its lanes.
            return BOOL, part.condition.dtype.element
        case s.While():
            return BOOL, part.condition.dtype
    return ()
