"""Takes away whatever a skipped statement could have changed, so that no definition is built from it."""

from __future__ import annotations

import dis
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from types import CodeType, ModuleType

from tvmscript_tx.ir.node import Node
from tvmscript_tx.loading.effects import Effects, instructions_of
from tvmscript_tx.loading.imports import Project
from tvmscript_tx.loading.modules import ScriptModule, builtins_of
from tvmscript_tx.loading.placeholders import Placeholder, is_missing

_SUFFIX = re.compile(r"\.[A-Za-z]\w*$")


def unbind_affected(
    project: Project, effects: Effects, failure: Placeholder, kept: Iterable[str] = ()
) -> None:
    """Unbind, in all of the project's modules, each name that may be rebound or hold a changed object.

    The files that the statement names and the libraries that it may change are marked as unsettled.
    """
    stale = [(builtins_of(each), name) for each in project.scripts for name in effects.stale_names(each)]
    unbind_rebound(effects, failure, kept)
    for scope, name in stale:
        scope.unbind(name, failure)
        scope.refuse_listing(failure)
    texts = effects.texts - {vars(each).get("__file__") for each in project.scripts}
    files = [os.path.basename(each) for each in texts if _SUFFIX.search(each) or os.path.isfile(each)]
    project.unsettled.update(dict.fromkeys([*effects.changed_libraries, *files], failure))


def unbind_rebound(effects: Effects, failure: Placeholder, kept: Iterable[str]) -> None:
    for scope, name in (each for each in effects.rebound if each[1] not in kept):
        scope.unbind(name, failure)
        scope.refuse_listing(failure)


def settled_names(
    code: CodeType, names: Mapping[str, object], earlier: Mapping[str, object], stopped: bool
) -> set[str]:
    """The names to which a skipped statement has given their final values: imports and finished definitions.

    `stopped` says that it ended at the first thing that it missed, so all that it did before is right.
    """
    steps = instructions_of(code)
    stores = Counter(each.argval for each in steps if each.opname in ("STORE_NAME", "DELETE_NAME"))
    has_loop = any(each.opcode in dis.hasjrel + dis.hasjabs and each.argval <= each.offset for each in steps)
    settled = set()
    for name in (stores.keys() & names.keys()) - earlier.keys():
        value = names[name]
        if isinstance(value, ModuleType):
            is_settled = stores[name] == 1 or value.__name__.startswith("tvmscript_tx.")
        elif isinstance(value, Placeholder):
            is_settled = not is_missing(value)
        else:
            is_settled = isinstance(value, Node) and stores[name] == 1 and stopped and not has_loop
        if is_settled:
            settled.add(name)
    return settled


def unsettled_input(project: Project, module: ScriptModule, code: CodeType) -> Placeholder | None:
    """What stands for a file or library that `code` may read and something skipped may have changed."""
    if not project.unsettled:
        return None
    effects = Effects(project, code, vars(module), {})
    inputs = [*effects.libraries, *map(os.path.basename, effects.texts if effects.may_open_files else ())]
    return next((project.unsettled[each] for each in inputs if each in project.unsettled), None)
