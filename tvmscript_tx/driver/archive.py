"""The file that holds a Relax executable: a zip of its script and of its constants.

A Relax function may call Python and branch on data, so it is kept as a script and compiled on loading.
"""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path

from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax import Constant, TensorType
from tvmscript_tx.ir.traversal import find, rewrite
from tvmscript_tx.relax.convert import to_shape
from tvmscript_tx.storage import write_atomically

FORMAT = 1
SIGNATURE = b"PK\x03\x04"
_MANIFEST, _SCRIPT = "tvmscript-tx.json", "module.py"
_LONGEST_INLINE = 16  # Bytes. Scalars stay in the script, where operators may need to know them.


def write_archive(module: IRModule, path: Path) -> None:
    large = dict.fromkeys(each for each in find(module, Constant) if len(each.content) > _LONGEST_INLINE)
    constants = {f"tx_constant_{index}": each for index, each in enumerate(large)}
    names: dict[Node, Node] = {each: Var(name, each.ty) for name, each in constants.items()}
    types = {name: [each.data.dtype, each.data.shape] for name, each in constants.items()}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps({"format": FORMAT, "constants": types}))
        archive.writestr(zipfile.ZipInfo(_SCRIPT), rewrite(module, replacing=names).script())
        for name, each in constants.items():
            archive.writestr(zipfile.ZipInfo(name), each.content)
    write_atomically(path, file.getvalue())


def read_archive(path: Path) -> tuple[str, dict[str, Constant]]:
    """The script, and the constants that it refers to by name."""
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
