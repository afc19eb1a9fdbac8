"""`T` with the rules of the classic generation, as `tvm.script.tir` has them."""

from tvmscript_tx.dialects.tir import generations as _generations
from tvmscript_tx.dialects.tir.namespace import Namespace as _Namespace

_namespace = _Namespace(_generations.CLASSIC, globals())

builder = _namespace.builder
prim_func = function = _namespace.function
jit, macro, inline = _namespace.jit, _namespace.macro, _namespace.inline

__getattr__ = _namespace.find
__dir__ = _namespace.public_names
