"""What to write for a name that a dialect lacks: a habit's equivalent, its right home or its spelling."""

from __future__ import annotations

import ast
import builtins
import re
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from types import MappingProxyType, ModuleType, SimpleNamespace
from typing import NamedTuple

from tvmscript_tx import registry
from tvmscript_tx.diagnostics import Fix, Mistake
from tvmscript_tx.transpiler.excerpts import Excerpt, shorten
from tvmscript_tx.transpiler.paths import UNKNOWN, attribute_of, by_letter, load_namespace

_NONE: Mapping[str, str] = MappingProxyType({})
_CONSTANTS = ("true", "false", "inf", "infinity", "nan", "pi", "m_pi", "flt_max")
_LIBRARIES = {"np": "import numpy as np", **{name: f"import {name}" for name in ("math", "numpy", "torch")}}


class Advice(NamedTuple):
    help: str | None = None
    fix: Fix | None = None


class Habits(NamedTuple):
    """What a dialect offers for the names of Python, NumPy, PyTorch, Numba and C.

    A replacement is a dotted name, which takes the same arguments, or a template such as `T.max({0}, 0)`. A
    method's owner is its first operand. A namespace is written as its letter. A key such as `max/2` is for
    that many operands.
    """

    exact: Mapping[str, str] = _NONE
    """Replacements that can only be what was meant."""

    similar: Mapping[str, str] = _NONE
    """Those that the author has to check."""

    prose: Mapping[str, str] = _NONE
    """What to do where no one expression serves."""

    otherwise: str | None = None
    """What to do about any other function of Python's."""

    lacking: frozenset[str] = frozenset()
    """The names that the namespace has in TVM, and not here."""

    annotations: Mapping[str, str] = _NONE
    """The types to write for Python's."""

    letter: str = ""
    """That of the dialect's own namespace."""


def habits_of(builder: object, operands: Sequence[object] = ()) -> Habits:
    """Those of a dialect, which a plugin need not describe."""
    describe = getattr(type(builder), "describe_habits", None)
    return Habits() if describe is None else describe(builder, operands)


def find_aliases(names: Iterable[tuple[str, object]]) -> dict[str, str]:
    """By each dialect's letter, the name that a file has given its namespace."""
    letters = {entry.target: entry.letter for entry in registry.namespaces().values() if entry.letter}
    aliases: dict[str, str] = {}
    for name, value in names:
        letter = letters.get(value.__name__) if type(value) is ModuleType else None
        if letter and aliases.get(letter) != letter:
            aliases[letter] = name
    return aliases


def advise_on_habit(
    habits: Habits,
    name: str,
    excerpt: Excerpt,
    node: ast.expr,
    operands: Sequence[ast.expr],
    aliases: Mapping[str, str],
) -> Advice | None:
    """What to write for `node`, which applies the function, method or constant `name` to `operands`."""
    replacements = ChainMap(dict(habits.exact), dict(habits.similar))
    name = f"{name}/{len(operands)}" if f"{name}/{len(operands)}" in replacements else name
    template = replacements.get(name)
    if template is None:
        return Advice(habits.prose[name]) if name in habits.prose else None
    letters = re.findall(r"\b([A-Z])\.", template)
    template = re.sub(r"\b([A-Z])\.", lambda found: f"{aliases.get(found[1], found[1])}.", template)
    keywords = node.keywords if isinstance(node, ast.Call) else []
    count = len(set(re.findall(r"\{\d\}", template)))
    is_name = re.fullmatch(r"[\w.]+", template) is not None
    if is_name and isinstance(node, ast.Call) and list(operands) != node.args:  # A method's call.
        given = [*(f"{{{index}}}" for index in range(len(operands))), *map(ast.unparse, keywords)]
        template = f"{template}({', '.join(given)})"
    elif not is_name and (keywords or count != len(operands)):
        return Advice(f"the nearest is `{template.format(*'xyzuvwt')}`")
    if len(operands) > 9 or any(isinstance(each, ast.Starred) for each in operands):
        return Advice(f"use `{template.partition('(')[0]}`")
    is_safe = name in habits.exact and all(letter in aliases for letter in letters)
    code, fix = excerpt.rewrite(node, template, operands, is_safe=is_safe)
    return Advice(f"write `{shorten(code)}`", fix)


def advise_on_name(
    habits: Habits, name: str, excerpt: Excerpt, code: str, aliases: Mapping[str, str]
) -> Advice | None:
    """The same for `code`, a name that may be called where it stands."""
    if (node := excerpt.find(code)) is None:
        return None
    call = excerpt.call_of(node)
    return advise_on_habit(habits, name, excerpt, call or node, call.args if call else (), aliases)


class Context(NamedTuple):
    """What a statement can see."""

    builder: object
    aliases: Mapping[str, str]
    names: Collection[str]
    module: tuple[str, Collection[str]] | None
    """The name of the module that it is in, and those of its functions."""


def advise_on_undefined(name: str, excerpt: Excerpt, context: Context, *, in_signature: bool) -> Advice:
    """What to do about a name that nothing binds."""
    node = excerpt.find(name)
    parent = node and excerpt.parent_of(node)
    is_owner = isinstance(parent, ast.Attribute)
    if context.module is not None and name in context.module[1]:
        right = f"{context.module[0]}.{name}"
        return Advice(f"a function of the module is `{right}`", Fix.replace(name, right, is_safe=True))
    if context.module is not None and name in ("cls", "self") and is_owner:
        module = context.module[0]
        return Advice(f"write `{module}`, or begin with `cls = {module}`", Fix.replace(name, module))
    habits = habits_of(context.builder)
    if name in _LIBRARIES and isinstance(parent, ast.Attribute):
        habit = advise_on_name(habits, parent.attr, excerpt, f"{name}.{parent.attr}", context.aliases)
        if habit is not None and habit.fix is not None:  # Its operands may be Python's own numbers.
            help = f"{habit.help}; for Python's own numbers, add `{_LIBRARIES[name]}`"
            return Advice(help, habit.fix._replace(is_safe=False))
        return Advice(f"add `{_LIBRARIES[name]}`")
    is_called = node is not None and excerpt.call_of(node) is not None
    close = find_misspelt(name, [each for each in context.names if is_called or not hasattr(builtins, each)])
    if not is_called and re.fullmatch(r"(u?int|b?float)(8|16|32|64)", name):
        return Advice(f'a dtype is a string: `"{name}"`', Fix.replace(name, f'"{name}"'))
    if excerpt.is_decorator(name) and name in ("prim_func", "ir_module"):
        letter = "T" if name == "prim_func" else "I"
        right = f"{context.aliases.get(letter, letter)}.{name}"
        return Advice(f"did you mean `{right}`?", Fix.replace(name, right))
    habit = advise_on_name(habits, name, excerpt, name, context.aliases)
    if habit is not None and (is_called or name.lower() in _CONSTANTS):
        # Of Python's own numbers, a function of `math` may be meant.
        reads = parent is not None and any(isinstance(each, ast.Subscript) for each in ast.walk(parent))
        is_safe = habit.fix is not None and habit.fix.is_safe and reads and not close
        return habit._replace(fix=habit.fix and habit.fix._replace(is_safe=is_safe))
    if close is not None:
        return Advice(f"did you mean `{close}`?", Fix.replace(name, close))
    if in_signature and isinstance(parent, (ast.Tuple, ast.List, ast.BinOp)):
        help = (
            f'for a size that each call gives, write the string `"{name}"`; otherwise define `{name}` above'
        )
        return Advice(help, Fix.replace(name, f'"{name}"') if not isinstance(parent, ast.BinOp) else None)
    call = parent and excerpt.parent_of(parent)
    if (
        isinstance(parent, (ast.Tuple, ast.List))
        and isinstance(call, ast.Call)
        and "buffer" in ast.unparse(call.func)
    ):
        return Advice(f"if it is a size that each call gives, declare it first: `{name} = T.int64()`")
    namespace = habits.letter
    if is_called and namespace in context.aliases and attribute_of(context.builder, name) is not UNKNOWN:
        right = f"{context.aliases[namespace]}.{name}"
        return Advice(f"did you mean `{right}`?", Fix.replace(name, right))
    return Advice()


def explain_member(
    parts: Sequence[str], root: object, excerpt: Excerpt | None, aliases: Mapping[str, str]
) -> Mistake:
    """The mistake of a name such as `T.axis.remp`, whose first part is `root` and whose last is unknown."""
    code, (alias, *path, name) = ".".join(parts), parts
    habits = habits_of(getattr(root, "builder", None))
    if not path and name in habits.lacking:
        message = f"`{code}` is a part of TVM that tvmscript-tx lacks"
        return Mistake("unknown-name", message, "write it another way, or run this script with TVM itself")
    members = _members(root)
    if is_decoration := excerpt is not None and excerpt.is_decorator(code):
        members = {each: value for each, value in members.items() if is_decorator(value)}
    siblings = [each[-1] for each in members if each[:-1] == tuple(path)]
    homes = [each for each in members if each[-1] == name]
    habit = None if excerpt is None else advise_on_name(habits, name, excerpt, code, aliases)

    def offer(parts: Sequence[str], is_safe: bool) -> Advice:
        right = ".".join(parts)
        return Advice(f"did you mean `{right}`?", Fix.replace(code, right, is_safe=is_safe))

    nearby = sorted(homes, key=len)
    is_moved = habit is None or (
        habit.fix and habit.fix.edits[0].new in {".".join([alias, *each]) for each in homes}
    )
    if nearby and (path or is_moved):
        advice = offer([alias, *nearby[0]], len(homes) == 1)
    elif habit:
        advice = habit
    elif close := find_misspelt(name, siblings):
        # A decorator is one of a few, and a name that differs only in its underscores is the same name.
        is_sure = _letters(close) == _letters(name) or (
            is_decorator(members[(*path, close)]) and is_slip(name, close)
        )
        advice = offer([alias, *path, close], is_sure and close.islower() == name.islower())
    elif other := next(_in_other_dialects(name, root), None):
        advice = offer([aliases.get(other[0], other[0]), *other[1:]], False)
    elif close := find_misspelt(name, [each[-1] for each in members]):
        advice = offer([alias, *next(each for each in members if each[-1] == close)], False)
    elif is_decoration:
        advice = Advice(f"its decorators are {', '.join(f'`{alias}.{each}`' for each in siblings)}")
    else:
        advice = Advice()
    return Mistake("unknown-name", f"there is no `{code}`", advice.help, fix=advice.fix)


def guess_decorator(root: object, name: str, *, is_class: bool) -> object:
    """What the unknown `@root.name` most likely stands for, so that its body can be checked too."""
    if name in habits_of(getattr(root, "builder", None)).lacking:
        return UNKNOWN
    found: dict[str, object] = {}
    for namespace in (root, *(each for _, each in _other_dialects(root))):
        for (member, *rest), value in _members(namespace).items():
            if not rest and is_decorator(value) and registry.is_module_decorator(value) == is_class:
                found.setdefault(member, value)
    usual = "function" if "function" in found else next(iter(found), "")
    return found.get(name if name in found else find_misspelt(name, found) or usual, UNKNOWN)


def is_decorator(value: object) -> bool:
    info = registry.function_info(value) or registry.macro_info(value)
    return (info is not None and not getattr(info, "python", False)) or registry.is_module_decorator(value)


def find_misspelt(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` misspells or shortens. One that only shares a few letters is no help."""
    matcher = SequenceMatcher(b=name.lower())

    def likeness(other: str) -> float:
        if _letters(other) == _letters(name):
            return 2
        matcher.set_seq1(other.lower())
        if matcher.real_quick_ratio() < 0.6 or matcher.quick_ratio() < 0.6:
            return 0
        ratio = matcher.ratio()
        shares_stem = len(name) > 3 and name[:4] == other[:4]
        return ratio + 0.2 * (len(name) > 2 and is_slip(name, other)) + 0.1 * shares_stem

    scores = {other: likeness(other) for other in sorted(known) if other != name and other[:1] != "_"}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best is not None and scores[best] > 0.7 else None


def is_slip(name: str, other: str) -> bool:
    """Whether one letter is missing, extra or wrong, or two neighbours are swapped."""
    same = next((at for at, pair in enumerate(zip(name, other, strict=False)) if pair[0] != pair[1]), None)
    if same is None:
        return abs(len(name) - len(other)) == 1
    name, other = name[same:], other[same:]
    is_swapped = name[1::-1] + name[2:] == other
    return is_swapped or name[1:] in (other, other[1:]) or name == other[1:]


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


@lru_cache(maxsize=16)
def _members_of_module(root: ModuleType) -> Mapping[tuple[str, ...], object]:
    return dict(_list_members(root))


def _members(root: object) -> Mapping[tuple[str, ...], object]:
    """Each public name of a namespace and of those directly in it, by its path."""
    return _members_of_module(root) if isinstance(root, ModuleType) else dict(_list_members(root))


def _list_members(root: object) -> Iterator[tuple[tuple[str, ...], object]]:
    for name in (each for each in dir(root) if each[0] != "_"):
        value = attribute_of(root, name)
        yield (name,), value
        if isinstance(value, (ModuleType, SimpleNamespace)):
            yield from (((name, each), attribute_of(value, each)) for each in dir(value) if each[0] != "_")


def _other_dialects(root: object) -> Iterator[tuple[str, object]]:
    entries = registry.namespaces().values()
    own = {entry.letter for entry in entries if entry.target == getattr(root, "__name__", None)}
    for letter in dict.fromkeys(entry.letter for entry in entries):
        if letter and letter not in own and (entry := by_letter(letter, None)):
            yield letter, load_namespace(entry)


def _in_other_dialects(name: str, root: object) -> Iterator[tuple[str, ...]]:
    for letter, namespace in _other_dialects(root):
        if attribute_of(namespace, name) is not UNKNOWN:
            yield letter, name
