"""Where each generation of TVM keeps a module or a member of one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tvmscript_tx.tools.migrate.script import CLASSIC, CURRENT, TIRX

PACKAGES = {CLASSIC: "tvm", CURRENT: "tvm", TIRX: "tvm_tirx"}
OUR_MODULES = {CLASSIC: "tir", CURRENT: "tirx", TIRX: "tvm_tirx"}

_TIR_MODULE = re.compile(r"(\w+)\.script(?:\.parser|\.ir_builder)?\.(tirx?|s_tir|tvm_tirx)\b")
_RENAMED = {
    "meta_schedule": "s_tir.meta_schedule",
    "dlight": "s_tir.dlight",
    "nd.array": "runtime.tensor",
    "nd.empty": "runtime.empty",
    "nd.NDArray": "runtime.Tensor",
    "register_func": "register_global_func",
    "relax.StructInfo": "relax.Type",
    "relax.ObjectStructInfo": "relax.AnyType",
    "relax.TensorStructInfo": "relax.TensorType",
    "relax.ShapeStructInfo": "relax.ShapeType",
    "relax.TupleStructInfo": "relax.TupleType",
    "relax.FuncStructInfo": "relax.FuncType",
    "tir.schedule.BlockRV": "s_tir.schedule.SBlockRV",
    "tir.Block": "s_tir.SBlock",
    "tir.BlockRealize": "s_tir.SBlockRealize",
    "tir.BlockScope": "s_tir.SBlockScope",
    "tir.Layout": "s_tir.SLayout",
    "tir.layout": "s_tir.slayout",
    "tir.BijectiveLayout": "s_tir.SBijectiveLayout",
    "tir.bijective_layout": "s_tir.sbijective_layout",
}
"""Classic's paths below `tvm`, with the later ones, where more than the package's name changed."""


def generation_of(path: str) -> str | None:
    """The generation that importing `path` selects, if any."""
    found = _TIR_MODULE.match(path)
    if found is None or found[1] not in ("tvm", "tvm_tirx", "tvmscript_tx"):
        return None
    return TIRX if "tvm_tirx" in found.groups() else CLASSIC if found[2] == "tir" else CURRENT


def translate_path(path: str, target: str) -> str | None:
    """Where the target keeps what `path` names; None if it is TVM's and the target lacks it."""
    root, *rest = path.split(".")
    if root == "tvmscript_tx" and generation_of(path):
        return ".".join([root, "script", OUR_MODULES[target], *rest[2:]])
    if root not in PACKAGES.values():
        return path
    found = (parts for parts in _candidates(rest, target) if _exists(parts, target))
    return next((".".join([PACKAGES[target], *parts]) for parts in found), None)


def _candidates(parts: list[str], target: str) -> Iterator[list[str]]:
    for classic, later in _RENAMED.items():
        old, new = (each.split(".") for each in ((later, classic) if target == CLASSIC else (classic, later)))
        if parts[: len(old)] == old:
            yield [*new, *parts[len(old) :]]
            return
    if target == CLASSIC and parts[:2] in (["tirx", "Layout"], ["tirx", "layout"]):
        return  # Classic's `tir.Layout` is another thing.
    if target == TIRX and parts[:2] == ["script", "parser"] and len(parts) > 2:
        parts = ["script", *parts[2:]]
    depth = 0 if parts[:1] != ["script"] else 2 if parts[1:2] in (["parser"], ["ir_builder"]) else 1
    yield parts
    if parts[depth : depth + 1] in (["tir"], ["tirx"], ["s_tir"]):
        yield from ([*parts[:depth], package, *parts[depth + 1 :]] for package in ("tir", "tirx", "s_tir"))


def _exists(parts: list[str], generation: str) -> bool:
    """As far as the table goes. It has no attributes of classes, and no members of the script namespaces."""
    modules = (_read_table().get((".".join(["tvm", *parts[:end]]), generation)) for end in range(len(parts)))
    return all(names is None or part in names for part, names in zip(parts, modules, strict=True))


@cache
def _read_table() -> dict[tuple[str, str], set[str]]:
    """The names of each module in each generation."""
    table: dict[tuple[str, str], set[str]] = {}
    text = Path(__file__).with_name("tvm_names.txt").read_text("utf-8")
    for entry in re.findall(r"(?m)^tvm.*(?:\n .*)*", text):
        module, generations, *names = entry.split()
        for generation in generations.split(","):
            table.setdefault((module, generation), set()).update(names)
    return table
