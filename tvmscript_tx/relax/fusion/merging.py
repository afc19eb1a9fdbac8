"""Makes one kernel of a Relax function that only calls kernels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.analysis.queries import is_plain_block
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.relax import Constant, Function, MatchCast, TensorType, Tuple, TupleGetItem, as_sequence
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute, with_fresh_definitions
from tvmscript_tx.ir.types import UNIT_TYPE
from tvmscript_tx.relax.fusion.kernel_calls import KernelCall, analyse_call
from tvmscript_tx.relax.types import bare_variable, shape_values


class MergedKernel(NamedTuple):
    """A kernel and how to call it, in terms of the Relax function's parameters and sizes."""

    kernel: ir.PrimFunc
    inputs: dict[ir.Var, ir.Expr]
    """The argument for each buffer or scalar that it takes."""
    outputs: dict[ir.Expr, ir.Type]
    """Its results, with their types as tensors. Those that are also inputs are overwritten."""
    result: ir.Expr
    """The function's result, made of inputs and outputs."""


def merge_kernels(function: Function, module: ir.IRModule) -> MergedKernel:
    """The kernels' loops run in order, with a buffer for each intermediate tensor."""
    return _Merger(module).merge(function)


class _Merger:
    """Evaluates the function, with buffers for tensors."""

    def __init__(self, module: ir.IRModule) -> None:
        self._module = module
        self._values: dict[ir.Expr, ir.Expr] = {}
        self._inputs: dict[ir.Var, ir.Expr] = {}
        self._allocated: list[ir.Buffer] = []
        self._overwritten: list[ir.Expr] = []
        self._types: dict[ir.Expr, ir.Type] = {}
        self._scopes: dict[ir.Expr, str] = {}
        self._body: list[ir.Stmt] = []
        self._block_names = {"root"}

    def merge(self, function: Function) -> MergedKernel:
        for param in function.params:
            self._values[param] = self._declare_input(param, param.name)
        sequence = as_sequence(function.body)
        for binding in (each for block in sequence.blocks for each in block.bindings):
            if isinstance(binding, MatchCast):
                advice = "leave it out of the group"
                raise Mistake("cannot-compile", "a kernel cannot hold a `match_cast`", advice, binding.span)
            self._values[binding.var] = self._evaluate(binding.value)
        result = self._evaluate(sequence.body)
        written = [each for each in self._overwritten if each in self._inputs]
        computed = [each for each in find(result, ir.Buffer) if each not in self._inputs or each in written]
        outputs = {each: self._types[each] for each in (*computed, *written)}
        allocated = tuple(each for each in self._allocated if each not in outputs)
        root = ir.Block("root", None, (), allocated, (), (), (), None, ir.sequence(*self._body))
        inputs = self._find_inputs(root, outputs, result)
        params = tuple(dict.fromkeys([*inputs, *computed]))
        attrs = FrozenMap({"tirx.noalias": True, "s_tir": True})
        kernel = ir.PrimFunc(params, UNIT_TYPE, root, attrs, function.name, function.generation)
        return MergedKernel(
            self._renew_variables(kernel.replace(span=function.span)), inputs, outputs, result
        )

    def _declare_input(self, value: ir.Expr, name: str) -> ir.Expr:
        ty = value.ty
        if isinstance(ty, ir.TupleType):
            items = (TupleGetItem(value, index) for index in range(len(ty.fields)))
            return Tuple(tuple(self._declare_input(item, f"{name}_{item.index}") for item in items))
        var: ir.Var
        if isinstance(ty, TensorType) and (shape := shape_values(ty)) is not None and ty.dtype is not None:
            var = ir.Buffer(name, ir.BufferType(shape, ty.dtype))
            self._types[var] = ty.replace(shape=shape)
        else:
            var = value if isinstance(value, ir.Var) else ir.Var(name, ty)
        self._inputs[var] = value
        return var

    def _find_inputs(
        self, root: ir.Block, outputs: Collection[ir.Expr], result: ir.Expr
    ) -> dict[ir.Var, ir.Expr]:
        """The arguments that are used, and then the sizes that no buffer's shape gives."""
        used = dict.fromkeys([*free_vars(root), *(var for each in outputs for var in find(each.ty, ir.Var))])
        needed = {*used, *outputs, *find(result, ir.Var)}
        inputs = {var: arg for var, arg in self._inputs.items() if var in needed}
        shapes = [size for each in inputs if isinstance(each, ir.Buffer) for size in each.shape]
        sizes = [*(var for size in shapes for var in find(size, ir.Var)), *used]
        defined = {*inputs, *map(bare_variable, shapes)}
        return inputs | {var: var for var in sizes if var not in defined and isinstance(var.ty, ir.PrimType)}

    def _evaluate(self, value: ir.Expr) -> ir.Expr:
        if value in self._values:
            return self._values[value]
        if isinstance(value, Tuple):
            return Tuple(tuple(map(self._evaluate, value.fields)))
        if isinstance(value, TupleGetItem) and isinstance(whole := self._evaluate(value.tuple_value), Tuple):
            return whole[value.index]
        if isinstance(value, Constant):
            self._values[value] = self._declare_input(value, "constant")
            return self._values[value]
        if not is_computation(value):
            return substitute(value, self._values)
        return _nest(value.ty, iter(self._inline_call(analyse_call(value, self._module))))

    def _inline_call(self, call: KernelCall) -> list[ir.Expr]:
        """Appends the kernel's body; returns the buffers of its results."""
        params = call.kernel.params
        values = {var: self._evaluate(value) for var, value in call.scalars.items()}
        for param, arg in zip(params, call.inputs, strict=False):
            if isinstance(param, ir.Buffer):
                values[param] = self._evaluate(arg)
                self._scopes[values[param]] = param.ty.scope
        destinations = iter(params[len(call.inputs) :])
        results = [params[index] if index >= 0 else next(destinations) for index in call.reused]
        self._overwritten += [values[param] for param in results if param in values]
        new = {
            param: self._declare_result(param, ty)
            for param, ty in zip(results, call.results, strict=True)
            if param not in values
        }
        values |= new
        for declared, given in call.equations:
            self._check_size(call.kernel.name, self._evaluate(declared), self._evaluate(given))
        body = with_fresh_definitions(call.kernel.body, values)
        if isinstance(body, ir.Block) and is_plain_block(body):
            self._allocated += body.alloc_buffers
            body = body.body
        self._allocated += new.values()
        self._body.append(rewrite(body, {ir.Block: self._adopt_block, ir.Binary: _fold_constants}))
        return [values[param] for param in results]

    def _declare_result(self, param: ir.Var, ty: ir.Type) -> ir.Buffer:
        assert isinstance(param, ir.Buffer)
        shape = tuple(map(self._evaluate, shape_values(ty) or ()))
        name = _number_name(f"{param.name}_intermediate", {each.name for each in self._allocated})
        buffer = ir.Buffer(name, ir.BufferType(shape, param.dtype, scope=param.ty.scope))
        self._types[buffer] = ty.replace(shape=shape)
        return buffer

    def _check_size(self, name: str, declared: ir.Expr, given: ir.Expr) -> None:
        """What the kernel's entry would have checked stays checked."""
        is_own = structural_equal(declared, build.cast(given, declared.dtype))
        if not is_own and not SIZE_FACTS.equal(*build.match_dtypes(declared, given)):
            parts = f"`{name}` takes a size of ", declared, ", not ", given
            texts = (str(part.value) if isinstance(part, ir.IntImm) else part for part in parts)
            message = tuple(ir.StringImm(part) if isinstance(part, str) else part for part in texts)
            self._body.append(ir.Assert(build.eq(declared, given), "ValueError", message))

    def _adopt_block(self, block: ir.Block) -> ir.Block:
        """A schedule finds a block by its name, and follows it by its identity."""
        self._block_names.add(name := _number_name(block.name, self._block_names))
        return block.replace(name=name, identity=None, reads=_drop_repeats(block.reads))

    def _renew_variables(self, kernel: ir.PrimFunc) -> ir.PrimFunc:
        """Gives it sizes of its own, and gives its inputs the scopes that their readers declared."""
        sizes = {var: ir.Var(var.name, var.ty) for var in free_vars(kernel)}
        scoped = {
            param.ty: substitute(param.ty, sizes).replace(scope=self._scopes[param])
            for param in kernel.params
            if param in self._inputs and self._scopes.get(param, "global") != "global"
        }
        return rewrite(kernel, replacing={**sizes, **scoped})


def _drop_repeats(regions: Sequence[ir.BufferRegion]) -> list[ir.BufferRegion]:
    """Two of a kernel's parameters may have become one buffer."""
    return [
        region
        for index, region in enumerate(regions)
        if not any(structural_equal(region, earlier) for earlier in regions[:index])
    ]


def _fold_constants(node: ir.Binary) -> ir.Expr:
    if isinstance(node.a, ir.IntImm) and isinstance(node.b, ir.IntImm) and node.b.value:
        return build.binary(type(node), node.a, node.b)
    return node


def _nest(ty: ir.Type, values: Iterator[ir.Expr]) -> ir.Expr:
    if isinstance(ty, ir.TupleType):
        return Tuple(tuple([_nest(field, values) for field in ty.fields]))
    return next(values)


def _number_name(name: str, taken: set[str]) -> str:
    """`name`, with the number at its end raised until it is free."""
    stem = re.sub(r"\d{1,18}$", "", name)
    number = int(name[len(stem) :] or 0)
    while name in taken:
        number += 1
        name = f"{stem}{number}"
    return name
