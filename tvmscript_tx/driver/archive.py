"""The file that holds a Relax executable: a zip of its script and of its constants.

A Relax function may call Python and branch on data, so it is kept as a script and compiled on loading.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path

from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import Constant, ExternFunc, TensorType
from tvmscript_tx.ir.traversal import find, rewrite
from tvmscript_tx.relax.convert import to_shape
from tvmscript_tx.storage import write_atomically

FORMAT = 1
_MANIFEST, _SCRIPT = "tvmscript-tx.json", "module.py"
_CALL = Op.get("relax.call_pure_packed")  # Stands for a constant in the script, and names its file.
_LONGEST_INLINE = 16  # Bytes. Scalars stay in the script, where operators may need to know them.


def write_archive(module: IRModule, path: Path) -> None:
    large = dict.fromkeys(each for each in find(module, Constant) if len(each.content) > _LONGEST_INLINE)
    constants = {f"tx.constant.{index}": each for index, each in enumerate(large)}
    calls: dict[Node, Node] = {
        each: Call(_CALL, (ExternFunc(name),), ty_args=(each.ty,), ty=each.ty)
        for name, each in constants.items()
    }
    types = {name: [each.data.dtype, each.data.shape] for name, each in constants.items()}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps({"format": FORMAT, "constants": types}))
        archive.writestr(zipfile.ZipInfo(_SCRIPT), rewrite(module, replacing=calls).script(show_meta=True))
        for name, each in constants.items():
            archive.writestr(zipfile.ZipInfo(name), each.content)
    write_atomically(path, file.getvalue())


def read_archive(path: Path, parse: Callable[[str], object]) -> IRModule:
    """The module that `write_archive` was given. `parse` is the front end's."""
    script, constants = _read_parts(path)

    def restore_constant(call: Call) -> Expr:
        callee = call.args[0] if call.op is _CALL else None
        return constants.get(callee.global_symbol, call) if isinstance(callee, ExternFunc) else call

    if not isinstance(module := parse(script), IRModule):
        raise InputError(f"{path} is damaged: its script defines no module")
    return rewrite(module, {Call: restore_constant})


def _read_parts(path: Path) -> tuple[str, dict[str, Constant]]:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if (version := manifest["format"]) <= FORMAT:
                return archive.read(_SCRIPT).decode(), {
                    name: Constant(archive.read(name), TensorType(to_shape(shape), DType(dtype)))
                    for name, (dtype, shape) in manifest["constants"].items()
                }
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is no executable of tvmscript-tx: {error}") from None
    raise InputError(
        f"{path} has format {version}, and this release reads up to {FORMAT}; upgrade tvmscript-tx"
    )
