"""Where variables are defined and used. Each list is in the order that the program runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import index

from tvmscript_tx.ir.expr import Expr, GlobalVar, Var
from tvmscript_tx.ir.relax import Binding, BindingBlock, Function, MatchCast
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.relax.expr_functor.expr_visitor import PyExprVisitor
from tvmscript_tx.relax.types import definable_sizes, find_variables


class _Occurrences(PyExprVisitor):
    def __init__(self, expr: Expr) -> None:
        self.all: dict[Var, None] = {}
        self.used: dict[Var, None] = {}
        self.bound: dict[Var, None] = {}
        self.visit_expr(expr)

    def visit_var_(self, op: Var) -> None:
        self.all[op] = self.used[op] = None

    visit_dataflow_var_ = visit_var_

    def visit_var_def_(self, var: Var) -> None:
        self.all[var] = self.bound[var] = None


def all_vars(expr: Expr) -> list[Var]:
    """The variables that `expr` binds or uses."""
    return list(_Occurrences(expr).all)


def bound_vars(expr: Expr) -> list[Var]:
    """The parameters and the variables of the bindings in `expr`."""
    return list(_Occurrences(expr).bound)


def used_vars(expr: Expr) -> list[Var]:
    """The variables that `expr` reads."""
    return list(_Occurrences(expr).used)


def free_vars(expr: Expr) -> list[Var]:
    """The variables that `expr` reads and does not define."""
    found = _Occurrences(expr)
    defined = {*found.bound, *(defined_symbolic_vars(expr) if found.bound else ())}
    return [var for var in found.used if var not in defined]


def all_global_vars(expr: Expr) -> list[GlobalVar]:
    """The functions of the module that `expr` names."""
    return list(dict.fromkeys(find(expr, GlobalVar)))


def defined_symbolic_vars(func: Expr) -> list[Var]:
    """The symbolic sizes and scalars that get their values from a parameter or a `match_cast`."""
    defined: list[Var] = []
    for each in find(func, Function):
        for param in each.params:
            defined += [param] if isinstance(param.ty, PrimType) else definable_sizes(param.ty)
    for cast in find(func, MatchCast):
        defined += definable_sizes(cast.ty)
    return list(dict.fromkeys(defined))


def free_symbolic_vars(func: Function) -> list[Var]:
    """The symbolic sizes that `func` uses, and that nothing gives a value."""
    found = _Occurrences(func)
    defined = {*found.bound, *defined_symbolic_vars(func)}
    in_types = (var for each in (*found.bound, func) for var in find_variables(each.ty))
    used = dict.fromkeys([*in_types, *found.used])
    return [var for var in used if isinstance(var.ty, PrimType) and var not in defined]


class _PostOrder(PyExprVisitor):
    def __init__(self, visit: Callable[[Expr], object]) -> None:
        self._visit = visit

    def visit_expr(self, expr: Expr) -> None:
        super().visit_expr(expr)
        self._visit(expr)


def post_order_visit(expr: Expr, fvisit: Callable[[Expr], object]) -> None:
    """Call `fvisit` on each expression in `expr`, after its parts."""
    _PostOrder(fvisit).visit_expr(expr)


def get_var2val(func: Function) -> dict[Var, Expr]:
    """The value that each binding gives its variable."""
    return {binding.var: binding.value for binding in find(func, Binding)}


def name_to_binding(func: Function) -> dict[str, list[Binding]]:
    """The bindings, by the names of their variables."""
    found: dict[str, list[Binding]] = {}
    for binding in find(func, Binding):
        found.setdefault(binding.var.name, []).append(binding)
    return found


def udchain(dfb: BindingBlock) -> dict[Var, list[Var]]:
    """For each variable that a block binds or reads, the variables whose values read it."""
    users: dict[Var, list[Var]] = {}
    for binding in dfb.bindings:
        for var in free_vars(binding.value):
            users.setdefault(var, []).append(binding.var)
        users.setdefault(binding.var, [])
    return users


def computable_at_compile_time(func: Function) -> list[Var]:
    """The weights, which are the parameters after the first `num_input`, and what depends on them alone."""
    computable: list[Var] = []
    known: set[Var] = set()

    def add(variables: Iterable[Var]) -> None:
        for var in variables:
            computable.append(var)
            known.update((var, *definable_sizes(var.ty)))

    add(func.params[index(func.attrs.get("num_input", len(func.params))) :])
    for binding in find(func, Binding):
        if known.issuperset(free_vars(binding.value)):
            add([binding.var])
    return computable
