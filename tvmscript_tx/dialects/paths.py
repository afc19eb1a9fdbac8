"""The import paths that the built-in dialects answer to. Each is imported only if a script uses it."""

from tvmscript_tx.registry import Namespace, namespaces, register_namespace
from tvmscript_tx.transpiler.paths import TVM_PACKAGES

_OURS = "tvmscript_tx.script"
_HELPERS = "tvmscript_tx.dialects.tir.helpers"

# The first that is registered for a letter is the one that a script with no import gets.
_DIALECTS = (
    ("I", None, "ir", ("tvm.script.ir", "tvm_tirx.script.ir")),
    ("T", "0.27", "tirx", ("tvm.script.tirx", "tvm.script.s_tir")),
    ("T", "classic", "tir", ("tvm.script.tir",)),
    ("T", "tirx", "tvm_tirx", ("tvm_tirx.script.tirx",)),
    ("R", None, "relax", ("tvm.script.relax",)),
)

_IN_EVERY_PACKAGE = {
    "script.ir_module": f"{_OURS}.ir:ir_module",
    "script.from_source": "tvmscript_tx:parse",
    "script.parser.ir_module": f"{_OURS}.ir:ir_module",
    "script.parser.from_source": "tvmscript_tx:parse",
    "script.parser.protocol_registry": "tvmscript_tx.registry",
    "tirx": _HELPERS,
    "tirx.layout": "tvmscript_tx.dialects.tir.layout_syntax",
    **{name: f"{_HELPERS}:{name}" for name in ("DataType", "DataTypeCode")},
    **{f"runtime.{name}": f"{_HELPERS}:{name}" for name in ("DataType", "DataTypeCode", "convert")},
}


def _register() -> tuple[Namespace, ...]:
    earlier = len(namespaces())
    for letter, generation, module, paths in _DIALECTS:
        target = f"{_OURS}.{module}"
        for path in paths:
            package, _, name = path.partition(".script.")
            for spelling in (path, f"{package}.script.parser.{name}", f"{package}.{name}.script", target):
                register_namespace(spelling, target, letter=letter, generation=generation)
            if package == "tvm":
                register_namespace(f"tvmscript_tx.{path}", target, letter=letter, generation=generation)
    register_namespace("tvmscript_tx.tvm.script.ir_module", _IN_EVERY_PACKAGE["script.ir_module"])
    for package in TVM_PACKAGES:
        for path, target in _IN_EVERY_PACKAGE.items():
            register_namespace(f"{package}.{path}", target)
    register_namespace("tvm.tir", _HELPERS)
    for name in ("dataflow", "output"):  # As in the Relax of 2022.
        register_namespace(f"tvm.relax.{name}", f"{_OURS}.relax:{name}")
    register_namespace("tvmscript_tx.registry")
    return tuple(namespaces().values())[earlier:]


REGISTERED = _register()
