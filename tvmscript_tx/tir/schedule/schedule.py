"""`Schedule`: a module, the handles into it, and the trace of the steps taken so far."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from random import Random
from typing import Any

from tvmscript_tx.analysis.arithmetic import NO_FACTS
from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.expr import Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.stmt import Block, For
from tvmscript_tx.ir.tir_extras import IndexMap
from tvmscript_tx.ir.traversal import find, free_vars, substitute
from tvmscript_tx.tir.schedule import primitives
from tvmscript_tx.tir.schedule.concurrency import check_concurrent_loops
from tvmscript_tx.tir.schedule.cursor import (
    BlockCursor,
    Cursor,
    Edit,
    LoopCursor,
    identity_of,
    locate,
    separate_identities,
)
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.handles import BlockRV, Handle, LoopRV, RandomVariable
from tvmscript_tx.tir.schedule.instruction import DECISION, GENERATOR, KINDS, Arguments, InstructionKind
from tvmscript_tx.tir.schedule.primitives.queries import GET_BLOCK, GET_CLASSIC_BLOCK, find_block
from tvmscript_tx.tir.schedule.primitives.sampling import Location, Sample
from tvmscript_tx.tir.schedule.trace import Trace

primitives.load()
_METHODS = {kind.method: kind for kind in KINDS.values()}


class ScheduleDebugMask(IntEnum):
    """The checks that a `debug_mask` asks for. A schedule here has no cached state that could go stale."""

    VERIFY_SREF_TREE = 1
    VERIFY_CACHED_FLAGS = 2


class Schedule:
    """Transforms the TensorIR functions of a module. Each primitive is a method, by its name.

    Every step is checked, whatever `debug_mask`, `error_render_level` and `enable_check` say.
    """

    def __init__(
        self,
        mod: PrimFunc | IRModule,
        *,
        seed: int | None = None,
        debug_mask: str | int = "none",
        error_render_level: str = "detail",
        enable_check: bool = True,
    ) -> None:
        if not isinstance(mod, PrimFunc | IRModule):
            raise TypeError(
                f"a schedule is of a TensorIR function or a module, not of a {type(mod).__name__}"
            )
        mod = IRModule().with_functions({"main": mod}) if isinstance(mod, PrimFunc) else mod
        kernels = {name: each for name, each in mod.functions.items() if isinstance(each, PrimFunc)}
        self.mod = mod.with_functions({name: separate_identities(each) for name, each in kernels.items()})
        self.trace = Trace([], {})
        self._working_on = next(iter(kernels)) if len(kernels) == 1 else "main" if "main" in kernels else None
        self._places: dict[Handle, tuple[str, object]] = {}  # A function's name, and an identity in it.
        self._samples: dict[Var, IntImm] = {}
        self._generator = Random(None if seed == -1 else seed)

    @property
    def func_working_on(self) -> GlobalVar | None:
        return None if self._working_on is None else self.mod.get_global_var(self._working_on)

    def work_on(self, func_name: str) -> None:
        """Choose the function in which blocks are looked up by name."""
        self._function(func_name)
        self._working_on = func_name

    def copy(self) -> Schedule:
        """A schedule that goes on independently from here. The handles so far are valid in both."""
        other = copy.copy(self)
        other.mod, other.trace = self.mod.replace(), Trace(self.trace.insts, self.trace.decisions)
        other._places, other._samples = dict(self._places), dict(self._samples)
        other._generator = Random(self.fork_seed())
        return other

    def seed(self, seed: int) -> None:
        self._generator.seed(None if seed == -1 else seed)

    def fork_seed(self) -> int:
        return self._generator.randrange(1, 2**31)

    def show(self, *args: Any, **options: Any) -> None:
        self.mod.show(*args, **options)
        self.trace.show()

    def get(self, handle: Handle | Expr) -> For | Block | int:
        """The loop, the block or the number that `handle` stands for now."""
        if isinstance(handle, Handle):
            return self._cursor(handle).stmt
        if (number := build.constant(NO_FACTS.simplify(substitute(handle, self._samples)))) is None:
            raise IndexError(f"this schedule has not sampled {handle!r}")
        return number

    def get_sref(self, handle: Handle | For | Block) -> LoopCursor | BlockCursor | None:
        """The place of a loop or a block in the module as it is now: its `stmt` and its `parent`."""
        if isinstance(handle, Handle):
            return self._cursor(handle)
        functions = (each for each in self.mod.functions.values() if isinstance(each, PrimFunc))
        return next(filter(None, (locate(each, identity_of(handle)) for each in functions)), None)

    def remove_rv(self, handle: RandomVariable) -> None:
        self.get(handle)
        if isinstance(handle, Handle):
            del self._places[handle]
        else:
            del self._samples[handle]

    def get_sblock(self, name: str, func_name: str | None = None) -> BlockRV:
        """The one block of this name."""
        return self._look_up_block(GET_BLOCK, name, func_name)

    def get_block(self, name: str, func_name: str | None = None) -> BlockRV:
        return self._look_up_block(GET_CLASSIC_BLOCK, name, func_name)

    def _look_up_block(self, kind: str, name: str, func_name: str | None) -> BlockRV:
        if (func_name := func_name or self._working_on) is None:
            raise ValueError(
                "the schedule does not know which function to be working on; "
                "pass `func_name`, or call `work_on` first"
            )
        handle = self._new_handle(func_name, find_block(self._function(func_name), name).stmt)
        assert isinstance(handle, BlockRV)
        self.trace.append(KINDS[kind].instantiate({"name": name, "func_name": func_name}, [handle]))
        return handle

    def can_decompose_padding(self, block: BlockRV | str, loop: LoopRV) -> bool:
        """Whether `decompose_padding` would be accepted."""
        trial = copy.copy(self)
        trial.trace, trial._places = Trace([], {}), dict(self._places)
        try:
            trial.decompose_padding(block, loop)
        except ScheduleError:
            return False
        return True

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _METHODS:
            guess = nearest(name, dir(self))
            advice = f"; the nearest that it has is `{guess}`" if guess else ""
            raise AttributeError(f"a schedule has no `{name}`{advice}", name=name, obj=self)
        kind = _METHODS[name]

        def step(*args: object, **keywords: object) -> object:
            length = len(self.trace.insts)
            try:
                return self._take_step(kind, kind.signature.bind(*args, **keywords))
            except BaseException:
                del self.trace.insts[length:]  # The look-ups of blocks that were given by name.
                raise

        step.__name__, step.__doc__ = name, kind.primitive.__doc__
        return step

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_METHODS})

    def _take_step(self, kind: InstructionKind, call: inspect.BoundArguments) -> object:
        call.apply_defaults()
        parameters = kind.signature.parameters
        recorded = {name: self._to_handles(value, parameters[name]) for name, value in call.arguments.items()}
        functions = {self._place(handle)[0] for handle in _handles_in(tuple(recorded.values()))}
        if len(functions) > 1:
            raise ScheduleError(f"`{kind.method}` is given parts of {' and of '.join(sorted(functions))}")
        function, decision = next(iter(functions), ""), None
        call.arguments = {name: self._resolve(value, function) for name, value in recorded.items()}
        if kind.normalize is not None:
            forms = kind.normalize(call.arguments)
            normal_forms = {name: each for name, each in forms.items() if each is not call.arguments[name]}
            recorded.update(normal_forms)
            call.arguments.update(
                {name: self._resolve(each, function) for name, each in normal_forms.items()}
            )
        hidden: Arguments = {GENERATOR: self._generator} if DECISION in parameters else {}
        result: object
        if isinstance(location := call.arguments.get("loop"), Location):
            result = location.apply(kind, call.arguments.get("block"))
        else:
            result = kind.primitive(*call.args, **call.kwargs, **hidden)

        if isinstance(result, Edit):
            edited = separate_identities(result.function)
            check_concurrent_loops(self._function(function), edited)
            self.mod = self.mod.with_functions({function: edited})
            result = result.outputs
        elif isinstance(result, Sample):
            result, decision = result
        values = result if isinstance(result, list | tuple) else [] if result is None else [result]
        outputs = [None if value is None else self._new_handle(function, value) for value in values]
        self.trace.append(kind.instantiate(recorded, outputs), decision)
        return outputs if kind.gives_list else next(iter(outputs), None)

    def _to_handles(self, value: object, parameter: inspect.Parameter) -> object:
        """An argument as the trace records it: with nodes for scripts' values, and handles for names."""
        if isinstance(value, list | tuple | range):
            return [self._to_handles(item, parameter) for item in value]
        takes = {
            handle: word
            for cursor, handle, word in ((LoopCursor, LoopRV, "a loop"), (BlockCursor, BlockRV, "a block"))
            if cursor.__name__ in parameter.annotation
        }
        if not takes or value is parameter.default:
            return getattr(value, "node", value)
        if isinstance(value, str) and BlockRV in takes:
            return self.get_sblock(value)
        if type(value) not in takes:
            raise TypeError(f"`{parameter.name}` takes {' or '.join(takes.values())}, not {value!r}")
        return value

    def _resolve(self, value: object, function: str) -> object:
        """An argument as a primitive takes it: with cursors for handles, and numbers for samples."""
        if isinstance(value, Handle):
            location = self._place(value)[1]
            return location if isinstance(location, Location) else self._cursor(value)
        if isinstance(value, Expr | IndexMap) and (variables := free_vars(value)):
            sampled = substitute(value, self._samples)
            if isinstance(sampled, Expr) and sampled is not value:
                sampled = NO_FACTS.simplify(sampled)
            return substitute(sampled, self._find_sizes(variables, function)) if function else sampled
        if isinstance(value, Mapping):
            return {key: self._resolve(item, function) for key, item in value.items()}
        return [self._resolve(item, function) for item in value] if isinstance(value, list) else value

    def _find_sizes(self, variables: list[Var], function: str) -> dict[Var, Var]:
        """A trace that is replayed on another copy of a function means its sizes of the same names."""
        kernel = self._function(function)
        sizes = {var.name: var for param in kernel.params for var in (param, *find(param.ty, Var))}
        own = set(find(kernel, Var))
        return {var: sizes[var.name] for var in variables if var not in own and var.name in sizes}

    def _function(self, name: str) -> PrimFunc:
        if not isinstance(function := self.mod[name], PrimFunc):
            raise ScheduleError(f"`{name}` is not a TensorIR function; `LegalizeOps` makes those", function)
        return function

    def _place(self, handle: Handle) -> tuple[str, object]:
        if handle not in self._places:
            raise IndexError("this handle belongs to another schedule, or was removed")
        return self._places[handle]

    def _cursor(self, handle: Handle) -> LoopCursor | BlockCursor:
        name, identity = self._place(handle)
        if (cursor := locate(self._function(name), identity)) is None:
            what = f"the loop `{identity.name}`" if isinstance(identity, Var) else "this block"
            raise ScheduleError(
                f"{what} no longer exists; use the handles that the step which replaced it gave"
            )
        return cursor

    def _new_handle(self, function: str, value: object) -> RandomVariable:
        if isinstance(value, int):
            var = build.variable(f"v{len(self._samples)}", INT32)
            self._samples[var] = IntImm(INT32, value)
            return var
        stmt = value.stmt if isinstance(value, Cursor) else value
        handle = BlockRV() if isinstance(stmt, Block) else LoopRV()
        self._places[handle] = function, identity_of(stmt) if isinstance(stmt, For | Block) else stmt
        return handle


def _handles_in(value: object) -> Iterator[Handle]:
    if isinstance(value, Handle):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _handles_in(item)
