"""Scripts with constants as each release of TVM prints them, made without our own writer."""

import json
import struct
from base64 import b64encode

import numpy as np

NAMES = {"0.20": "relax.expr.Constant", "0.21": "relax.expr.Constant", "0.27": "ir.GenericConst"}


def encode(array, old_bool=False):
    code, bits = {"i": 0, "u": 1, "f": 2, "b": 6}[array.dtype.kind], array.itemsize * 8
    code, bits = (1, 1) if old_bool and code == 6 else (code, bits)
    header = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, code, bits, 1)
    sizes = struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes)
    return b64encode(header + sizes + array.tobytes()).decode()


def graph(arrays, release):
    count, name = len(arrays), NAMES[release]
    if release == "0.27":
        nodes = [{"type": "ffi.Tensor", "data": encode(each)} for each in arrays]
        nodes += [{"type": name, "data": {"value": index}} for index in range(count)]
        nodes += [{"type": "ffi.Array", "data": [*range(count, 2 * count)]}]
        nodes += [{"type": "ffi.String", "data": name}]
        nodes += [{"type": "ffi.Map", "data": [2 * count + 1, 2 * count]}]
        return json.dumps({"root_index": 2 * count + 2, "nodes": nodes}, indent=2).replace("/", "\\/")
    prefix, first = ("ffi.", 3 + count) if release == "0.21" else ("", 0)
    tensors = [encode(each, old_bool=True) for each in arrays]
    nodes = [{"type_key": ""}, {"type_key": prefix + "Map", "keys": [name], "data": [2]}]
    nodes += [{"type_key": prefix + "Array", "data": [*range(3, 3 + count)]}]
    nodes += [{"type_key": name, "attrs": {"data": str(first + index)}} for index in range(count)]
    nodes += [{"type_key": "ffi.NDArray", "repr_str": each} for each in tensors if prefix]
    return json.dumps({"root": 1, "nodes": nodes, "b64ndarrays": [] if prefix else tensors}, indent=2)


def script(arrays, release="0.27"):
    """Its function returns `arrays`."""
    escaped = graph(arrays, release).replace("\\", "\\\\").replace('"', '\\"')
    entries = "".join(f'metadata["{NAMES[release]}"][{index}], ' for index in range(len(arrays)))
    return f'''metadata = tvm.ir.load_json("""{escaped}""")
# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main():
        return ({entries})
'''


def assert_returns(module, arrays):
    for constant, array in zip(module["main"].body.body.fields, arrays, strict=True):
        np.testing.assert_array_equal(constant.data.numpy(), array, strict=True)


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count, np.float32)
