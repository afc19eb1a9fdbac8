"""The import paths that the built-in dialects answer to. Each is imported only if a script uses it."""

from tvmscript_tx.registry import namespaces, register_namespace

_EARLIER = len(namespaces())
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

for _letter, _generation, _module, _paths in _DIALECTS:
    for _path in _paths:
        _package, _, _name = _path.partition(".script.")
        for _each in (
            _path,
            f"{_package}.script.parser.{_name}",
            f"{_package}.{_name}.script",
            f"{_OURS}.{_module}",
        ):
            register_namespace(_each, f"{_OURS}.{_module}", letter=_letter, generation=_generation)

for _package in ("tvm", "tvm_tirx"):
    for _script in (f"{_package}.script", f"{_package}.script.parser"):
        register_namespace(f"{_script}.ir_module", f"{_OURS}.ir:ir_module")
        register_namespace(f"{_script}.from_source", "tvmscript_tx:parse")
    register_namespace(f"{_package}.tirx", _HELPERS)
    register_namespace(f"{_package}.tirx.layout", "tvmscript_tx.dialects.tir.layout_syntax")
    register_namespace(f"{_package}.DataType", f"{_HELPERS}:DataType")
    register_namespace(f"{_package}.runtime.DataType", f"{_HELPERS}:DataType")
register_namespace("tvm.tir", _HELPERS)
register_namespace("tvm.relax.const", f"{_OURS}.relax:const")

register_namespace("tvmscript_tx.registry")
for _package in ("tvm", "tvm_tirx"):
    register_namespace(f"{_package}.script.parser.protocol_registry", "tvmscript_tx.registry")

REGISTERED = tuple(namespaces().values())[_EARLIER:]
