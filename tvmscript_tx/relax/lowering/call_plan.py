"""Writes the Python around a function's one native call, which must be quick even when every size is new."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.stmt import Assert
from tvmscript_tx.ir.traversal import fold
from tvmscript_tx.relax.lowering.tracing import NotStraight
from tvmscript_tx.relax.types import bare_variable

Nesting = int | tuple["Nesting", ...]
"""Tuples of positions among a function's arguments and new results."""

_MOST_BRACKETS = 90  # Python's parser takes 200, one inside the other.
_FORMS: dict[type[e.Expr], str] = {
    e.Add: "({} + {})",
    e.Sub: "({} - {})",
    e.Mul: "({} * {})",
    e.FloorDiv: "({} // {})",
    e.FloorMod: "({} % {})",
    e.Min: "min({}, {})",
    e.Max: "max({}, {})",
    e.EQ: "({} == {})",
    e.NE: "({} != {})",
    e.LT: "({} < {})",
    e.LE: "({} <= {})",
    e.GT: "({} > {})",
    e.GE: "({} >= {})",
    e.And: "({} and {})",
    e.Or: "({} or {})",
    e.Not: "(not {})",
    e.Select: "({1} if {0} else {2})",
    e.Conditional: "({1} if {0} else {2})",
}


def write_call_plan(
    inputs: Sequence[Buffer],
    results: Sequence[Buffer],
    checks: Sequence[Assert],
    assumed_positive: Sequence[e.Expr],
    returned: Nesting,
) -> str:
    """Python that defines two functions. Raises `NotStraight` unless plain arithmetic gives each size.

    `find_shapes(*inputs)` gives the shapes of the results, and whether a size in `assumed_positive` is not.
    `gather(arrays)` gives what the function returns, from its inputs and results.
    """
    names: dict[e.Var, str] = {}
    lines = [f"def find_shapes({', '.join(f'x{position}' for position in range(len(inputs)))}):"]
    for position, buffer in enumerate(inputs):
        for axis, size in enumerate(buffer.shape):
            if (var := bare_variable(size)) is not None and var not in names:
                names[var] = f"n{len(names)}"
                lines.append(f"    {names[var]} = x{position}.shape[{axis}]")

    def spell_node(node: e.Expr, operands: list[str]) -> str:
        if isinstance(node, e.StringImm):
            return repr(str(node.value))
        if isinstance(node, e.IntImm):
            return str(int(node.value))
        if isinstance(node, e.Var) and node in names:
            return names[node]
        if isinstance(node, e.Cast) and node.dtype is INT64:
            return f"int({operands[0]})"
        if type(node) in _FORMS and (node.dtype is INT64 or node.dtype.is_bool):
            return _FORMS[type(node)].format(*operands)
        raise NotStraight("a size is more than arithmetic on those of its arguments")

    def spell(size: e.Expr) -> str:
        text = fold(size, spell_node)
        if text.count("(") > _MOST_BRACKETS and not isinstance(size, e.StringImm):
            raise NotStraight("a size is too long an expression")
        return text

    # Native code checks these too, but the results are allocated first, and their shapes rely on them.
    firsts: dict[str, Assert] = {}
    for check in checks:
        firsts.setdefault(spell(check.condition), check)
    for condition, check in firsts.items():
        parts = ", ".join(map(spell, check.message))
        lines.append(f"    if not {condition}: raise ValueError(''.join(map(str, [{parts}])))")
    shapes = [_spell_tuple([spell(size) for size in buffer.shape]) for buffer in results]
    distinct = {shape: f"shape{number}" for number, shape in enumerate(dict.fromkeys(shapes))}
    for shape, name in distinct.items():
        lines.append(f"    {name} = {shape}")
    sizes = dict.fromkeys(
        spell(size) for each in results for size in each.shape if type(size) is not e.IntImm
    )
    lines += (f"    if not 0 <= {size} < {2**63}: refuse({size})" for size in sizes)
    is_empty = " or ".join(f"{size} <= 0" for size in dict.fromkeys(map(spell, assumed_positive)))
    lines += [
        f"    return {_spell_tuple([distinct[shape] for shape in shapes])}, {is_empty or False}",
        "def refuse(size):",
        "    if size < 0: raise ValueError(f'a tensor cannot have the size {size}')",
        "    raise OverflowError(f'the size {size} overflows int64')",
        "def gather(arrays):",
        f"    return {_spell_nesting(returned)}",
    ]
    return "\n".join(lines)


def _spell_tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _spell_nesting(nesting: Nesting) -> str:
    return f"arrays[{nesting}]" if isinstance(nesting, int) else _spell_tuple([*map(_spell_nesting, nesting)])
