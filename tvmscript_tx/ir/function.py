"""Functions and modules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from tvmscript_tx.diagnostics import Mistake, Span, nearest
from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs, FrozenMap, canonical_key
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.expr import Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.node import Node, attribute, derived, node, note, pattern
from tvmscript_tx.ir.specialization import specialize_function
from tvmscript_tx.ir.stmt import Stmt
from tvmscript_tx.ir.types import FuncType, Type, is_unit

if TYPE_CHECKING:
    from typing_extensions import Self

WEIGHTS = "tx.weights"
"""The attribute that lists the positions of the parameters whose contents are the same on every call."""
GRAPH = "tx.graph"
"""The attribute of a function that is a straight run of Relax, which the passes of `tir/graph` take."""
KERNEL = "tx.kernel"
"""The attribute of a function that only a graph calls. It calls no other, and is not inlined."""
DECLARED = "tx.declared"
"""The attribute of a function whose body is compiled in another module."""


class NotCompiled(Mistake, TypeError):
    """Python has called a function or a module that is still IR."""

    name: str

    @staticmethod
    def of(name: str, symbol: str) -> NotCompiled:
        advice = f'compile it, and call the result: `tvmscript_tx.compile({name})["{symbol}"](...)`'
        error = NotCompiled("misplaced", f"`{name}` is not compiled yet, so Python cannot call it", advice)
        error.name = name
        return error


@node
class BaseFunc(Expr):
    """A function of any dialect. A symbolic size that nothing defines belongs to its function."""

    DEFINES: ClassVar[str | None] = "function"

    # Both are unset until they have been computed.
    _fingerprint: str = derived()
    _references: tuple[Node, ...] = derived()

    @property
    def attrs(self) -> Attrs:
        return NO_ATTRS

    def with_attr(self, key: str | Mapping[str, object], value: object = None) -> Self:
        """A copy with one more attribute, or with all those of a dict."""
        added = {key: value} if isinstance(key, str) else key
        return self.replace(attrs={**self.attrs, **self._canonical(added)})

    with_attrs = with_attr

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        name = str(self.attrs.get("global_symbol") or getattr(self, "name", "main"))
        raise NotCompiled.of(name, name)

    def without_attr(self, key: str) -> Self:
        """A copy without this attribute."""
        dropped = self._canonical({key: None})
        return self.replace(attrs={name: item for name, item in self.attrs.items() if name not in dropped})

    def _canonical(self, attrs: Mapping[str, object]) -> Mapping[str, object]:
        # What `T.int32(1)` gives outside a script is a value that wraps its node.
        return {key: getattr(item, "node", item) for key, item in attrs.items()}


@node
class PrimFunc(BaseFunc):
    """A TensorIR function. It is public if `attrs` has a `global_symbol`."""

    DEFINES = "prim_func"

    params: tuple[Var, ...] = pattern()
    ret_type: Type
    body: Stmt
    attrs: Attrs = attribute(default=NO_ATTRS)
    name: str = note(default="main")
    generation: str = note(default="0.27")  # The spelling that it prints in.

    @property
    def ty(self) -> Type:
        return prim_func_type(self.params, self.ret_type)

    @property
    def noalias(self) -> bool:
        """Whether an array that it writes overlaps no other argument."""
        return bool(self.attrs.get("tirx.noalias"))

    @property
    def weights(self) -> list[Var]:
        """The parameters whose contents are the same on every call."""
        positions: Any = self.attrs.get(WEIGHTS, ())
        return [self.params[int(each)] for each in positions]

    @property
    def buffer_map(self) -> dict[Var, Buffer]:
        """Classic TVM passed a handle for each buffer. Here the parameter is the buffer itself."""
        return {param: param for param in self.params if isinstance(param, Buffer)}

    def with_body(self, new_body: Stmt, span: Span | None = None) -> PrimFunc:
        return self.replace(body=new_body, span=span or self.span)

    def specialize(self, param_map: Mapping[Var, object]) -> PrimFunc:
        """A copy with these parameters fixed: a scalar to a value, and an array to the sizes of a buffer."""
        return specialize_function(self, param_map)

    def _canonical(self, attrs: Mapping[str, object]) -> Mapping[str, object]:
        return canonical_attrs(BaseFunc._canonical(self, attrs))


def canonical_attrs(attrs: Mapping[str, object]) -> dict[str, object]:
    """TensorIR attributes as the IR holds them, whichever generation wrote them."""
    canonical = {canonical_key(key): value for key, value in attrs.items()}
    for key, value in canonical.items():
        # Classic wrote the compiler's own attributes as constants; later generations take only plain values.
        if key.startswith("tirx.") and isinstance(value, IntImm):
            canonical[key] = bool(value.value) if value.dtype.is_bool else value.value
        elif key in ("explicit_read_region", "explicit_write_region") and isinstance(value, tuple):
            canonical[key] = tuple(each.value if isinstance(each, IntImm) else each for each in value)
    return canonical


def prim_func_type(params: Sequence[Var], ret_type: Type) -> FuncType:
    """A function that returns nothing is impure, since it can only be called for what it writes."""
    return FuncType(tuple(param.ty for param in params), ret_type, not is_unit(ret_type))


class MissingGlobal(KeyError, ValueError):
    """It is a `ValueError` too, as in TVM."""


class FunctionName(str):
    """A key of `IRModule.functions`. It also answers for its global variable, which is the key in TVM."""

    global_var: GlobalVar

    @staticmethod
    def of(global_var: GlobalVar) -> FunctionName:
        name = FunctionName(global_var.name)
        name.global_var = global_var
        return name

    @property
    def name_hint(self) -> str:
        return str(self)

    def same_as(self, other: object) -> bool:
        return other is self.global_var or other is self

    def __eq__(self, other: object) -> bool:
        return other is self.global_var or str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


@node
class IRModule(Node):
    """Functions by name. Their order is kept for printing, and is not compared.

    It is the one node that can be edited in place, so whoever keeps one keeps its `clone()`, which is cheap.
    """

    DEFINES = "module"

    functions: FrozenMap[BaseFunc] = NO_ATTRS
    attrs: Attrs = attribute(default=NO_ATTRS)
    global_infos: Attrs = attribute(default=NO_ATTRS)
    name: str = note(default="Module")
    generation: str = note(default="0.27")
    global_vars: FrozenMap[GlobalVar] = note(default=NO_ATTRS)
    """The variables that calls refer to the functions by. Those not given are made."""
    pyfuncs: Attrs = note(default=NO_ATTRS)

    def __post_init__(self) -> None:
        self._set_functions(self.functions)

    def _set_functions(self, given: Mapping[Any, BaseFunc]) -> None:
        """A caller may give variables in place of names."""
        known = dict(self.global_vars) | {key.name: key for key in given if isinstance(key, GlobalVar)}
        functions = {_name(key): function for key, function in given.items()}
        for name, function in functions.items():
            if not isinstance(function, BaseFunc):
                raise TypeError(f"a module holds functions, but `{name}` is a {type(function).__name__}")
        global_vars = {name: known.get(name) or GlobalVar(name, each.ty) for name, each in functions.items()}
        named = {FunctionName.of(global_vars[name]): function for name, function in functions.items()}
        object.__setattr__(self, "functions", FrozenMap(named.items()))
        object.__setattr__(self, "global_vars", FrozenMap(global_vars))
        object.__setattr__(self, "_kinds_below", 0)

    @staticmethod
    def from_expr(expr: BaseFunc, functions: Mapping[str, BaseFunc] | None = None) -> IRModule:
        """A module of `functions` and of `expr`, which is named by its `global_symbol`, or else `main`."""
        if not isinstance(expr, BaseFunc):
            raise TypeError(f"a module is made of a function, not of a {type(expr).__name__}")
        return IRModule().with_functions({**(functions or {}), expr.attrs.get("global_symbol", "main"): expr})

    @property
    def __pyfuncs__(self) -> Attrs:
        """The plain Python functions that were defined in the module's class."""
        return self.pyfuncs

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise NotCompiled.of(self.name, "main" if "main" in self else next(iter(self.functions), "main"))

    def __getitem__(self, key: str | GlobalVar) -> BaseFunc:
        name = _name(key)
        if name not in self.functions:
            guess = nearest(name, self.functions)
            raise MissingGlobal(
                f"the module has no function {name!r}" + (f"; did you mean {guess!r}?" if guess else "")
            )
        return self.functions[name]

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name(key) in self.functions

    def __iter__(self) -> Iterator[str]:
        return iter(self.global_vars)

    def get_global_var(self, name: str) -> GlobalVar:
        """The variable by which calls refer to the function `name`."""
        self[name]  # Raises the helpful error.
        return self.global_vars[name]

    def get_global_vars(self) -> list[GlobalVar]:
        return list(self.global_vars.values())

    def functions_items(self) -> list[tuple[GlobalVar, BaseFunc]]:
        return [(self.global_vars[name], function) for name, function in self.functions.items()]

    def with_functions(self, functions: Mapping[str, BaseFunc]) -> IRModule:
        """A copy with these functions added or replaced."""
        return self.replace(functions={**self.functions, **functions})

    def get_attr(self, key: str) -> object:
        """The attribute, or None."""
        return self.attrs.get(key)

    def with_attr(self, key: str, value: object) -> IRModule:
        """A copy with one more attribute."""
        return self.with_attrs({key: value})

    def with_attrs(self, attrs: Mapping[str, object]) -> IRModule:
        return self.replace(attrs={**self.attrs, **attrs})

    def without_attr(self, key: str) -> IRModule:
        return self.replace(attrs={name: value for name, value in self.attrs.items() if name != key})

    def clone(self) -> IRModule:
        """A copy that no edit of this module reaches."""
        return self.replace()

    def __copy__(self) -> IRModule:
        return self.clone()

    def __deepcopy__(self, memo: object) -> IRModule:
        return self.clone()

    def __setitem__(self, key: str | GlobalVar, function: BaseFunc) -> None:
        self.update({key: function})

    def __delitem__(self, key: str | GlobalVar) -> None:
        self[key]  # Raises the helpful error.
        self._set_functions({name: each for name, each in self.functions.items() if name != _name(key)})

    def update_func(self, var: str | GlobalVar, func: BaseFunc) -> None:
        """Add or replace a function, in place."""
        self.update({var: func})

    def update(self, other: IRModule | Mapping[Any, BaseFunc]) -> None:
        """Add or replace these functions, in place."""
        items = other.functions_items() if isinstance(other, IRModule) else other.items()
        # A name that is here keeps its variable, which the other functions call it by.
        added = {_name(key) if key in self else key: function for key, function in items}
        self._set_functions({**self.functions, **added})

    def update_global_info(self, name: str, global_info: Sequence[Node]) -> None:
        object.__setattr__(self, "global_infos", FrozenMap({**self.global_infos, name: global_info}))


def _name(key: str | GlobalVar) -> str:
    return str(key.name if isinstance(key, GlobalVar) else key)
