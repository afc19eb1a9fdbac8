"""Things that attributes and operators take, and that are not computed: targets, reducers, index maps."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tvmscript_tx import registry
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import declarations, indexing
from tvmscript_tx.dialects.tir.arguments import as_attribute, as_items, as_range, as_test, as_text
from tvmscript_tx.dialects.tir.meta_class import meta_class
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.values import Value, as_dtype, as_expr, describe, operand, unwrap
from tvmscript_tx.ir import build
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.expr import Expr, Range, Var
from tvmscript_tx.ir.stmt import CommReducer
from tvmscript_tx.ir.tir_extras import IndexMap, IterVar, Target

_ITERATION_KINDS = (
    *("DataPar", "ThreadIndex", "CommReduce", "Ordered", "Opaque"),
    *("Unrolled", "Vectorized", "Parallelized", "Tensorized"),
)

register_name("meta_class")(meta_class)


@register_name("target")
def target(target_config: object, host: object = None) -> Target:
    """A device, from a dict or a string such as "llvm -mcpu=skylake". It is only recorded."""
    config = _target_config(target_config)
    if host is not None:
        if "host" in config:
            raise Mistake("duplicate", "the target has a host in its dict, and is given another")
        config["host"] = _target_config(host)
    return Target(FrozenMap(config))


def _target_config(given: object) -> dict[str, object]:
    if isinstance(given, Target):
        return dict(given.config)
    if isinstance(given, Mapping):
        return {
            key: _target_config(value) if key == "host" else as_attribute(value)
            for key, value in given.items()
        }
    if not isinstance(given, str) or not given.strip():
        raise Mistake("type-mismatch", f"a target is a dict or a string, not {describe(given)}")
    kind, *options = given.split()
    pairs = (option.lstrip("-").partition("=") for option in options)
    return {"tag" if "/" in kind else "kind": kind} | {
        key: value if equals else True for key, equals, value in pairs
    }


@register_name("Range")
def range_node(begin: object, end: object = None) -> Range:
    """The indices from `begin` up to `end`; with one argument, from zero up to it."""
    return Range(*as_range(begin if end is None else (begin, end), "the bound of a range"))


@register_name("iter_var")
@registry.direct_call
def iter_var(v: object, dom: object, iter_type: object, thread_tag: object) -> IterVar:
    """A loop's or a thread's variable with its domain, as the subject of a `T.attr`."""
    var = build.variable(v, as_dtype("int32")) if isinstance(v, str) else unwrap(v)
    if type(var) is not Var:
        raise Mistake("type-mismatch", f"`T.iter_var` takes a variable or a name, not {describe(v)}")
    if iter_type not in _ITERATION_KINDS:
        raise Mistake(
            "wrong-arguments",
            f"{iter_type!r} is not a kind of iteration",
            f"use one of {', '.join(_ITERATION_KINDS)}",
        )
    domain = None if dom is None else range_node(dom)
    return IterVar(var, domain, str(iter_type), as_text(thread_tag, "a thread's tag"))


def _parameter_names(function: object, what: str) -> tuple[Callable[..., object], list[str]]:
    from inspect import signature

    if not callable(function):
        raise Mistake("type-mismatch", f"{what} takes a function, not {describe(function)}")
    parameters = signature(function).parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        raise Mistake("wrong-arguments", f"{what} takes a function with a fixed number of parameters")
    return function, [each.name for each in parameters]


@register_name("comm_reducer")
def comm_reducer(combiner: object, identity: object) -> CommReducer:
    """A way to combine values, such as `T.comm_reducer(lambda x, y: x + y, [0.0])`."""
    function, names = _parameter_names(combiner, "`T.comm_reducer`")
    neutral = tuple(map(as_expr, as_items(identity)))
    count = len(neutral)
    if len(names) != 2 * count:
        raise Mistake(
            "wrong-count", f"a reducer of {count} value(s) takes {2 * count} parameters, not {len(names)}"
        )
    params = [Var(name, each.ty) for name, each in zip(names, neutral * 2, strict=True)]
    results = as_items(function(*map(Value, params)))
    if len(results) != count:
        raise Mistake("wrong-count", f"a reducer of {count} value(s) gives {len(results)}")
    combined = tuple(
        declarations.bound_value(result, each.ty) for result, each in zip(results, neutral, strict=True)
    )
    return CommReducer(tuple(params[:count]), tuple(params[count:]), combined, neutral)


@register_name("index_map")
def index_map(
    mapping: object, *, inverse_index_map: object = None, index_dtype: object = "int64"
) -> IndexMap:
    """A function from indices to indices, such as `lambda i, j: (j, i // 4, i % 4)`."""
    if isinstance(mapping, IndexMap):
        return mapping
    function, names = _parameter_names(mapping, "`T.index_map`")
    initial = tuple(build.variable(name, as_dtype(index_dtype)) for name in names)
    final: list[Expr] = []
    separators = []
    for item in as_items(function(*map(Value, initial))):
        if isinstance(item, str) and item == IndexMap.AXIS_SEPARATOR:
            separators.append(len(final))
        else:
            final.append(
                as_expr(item)
                if as_expr(item).dtype.is_bool
                else indexing.scalar_integer(operand(item), "an index")
            )
    inverse = None if inverse_index_map is None else index_map(inverse_index_map, index_dtype=index_dtype)
    return IndexMap(initial, tuple(final), inverse, tuple(separators))


def index_predicate(test: object) -> IndexMap:
    """A condition on indices, such as `lambda i, j: i < j`, as a map to one bool."""
    if isinstance(test, IndexMap):
        return test
    function, names = _parameter_names(test, "a predicate")
    initial = tuple(build.variable(name, as_dtype("int32")) for name in names)
    return IndexMap(initial, (as_test(function(*map(Value, initial)), "a predicate"),))
