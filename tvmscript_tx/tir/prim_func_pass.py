"""Users' own passes over TensorIR functions."""

from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.passes import function_pass_for

prim_func_pass = function_pass_for(PrimFunc)
"""Makes a pass of `transform(function, module, context)`."""
