"""Runs one operator on NumPy arrays, through its type rule, its lowering and the compiler."""

import numpy as np

import tvmscript_tx as tx
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.expr import IntImm, Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.relax import ShapeExpr, TensorType, Tuple
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.types import UNIT_TYPE, TupleType
from tvmscript_tx.relax.op.lowering import definition_of, lower_call, numpy_function
from tvmscript_tx.relax.op.registry import lookup
from tvmscript_tx.tir.te.emitter import Emitter, Tensor


def floats(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def ints(*shape, low=-9, high=10, dtype="int32", seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def tensor(shape=None, dtype="float32", ndim=-1):
    """A variable for a type rule to look at."""
    sizes = None if shape is None else ShapeExpr([build.cast(each, INT64) for each in shape])
    return Var("x", TensorType(sizes, dtype, ndim=ndim))


def call(name, *operands, **attributes):
    return lookup(name)(*operands, **attributes)


def _map_arrays(change, operand):
    if isinstance(operand, np.ndarray):
        return change(operand)
    return [_map_arrays(change, each) for each in operand] if isinstance(operand, list | tuple) else operand


def _fields(ty):
    return ty.fields if isinstance(ty, TupleType) else (ty,)


def run(name, *operands, symbolic=False, **attributes):
    """The operator's results. With `symbolic`, the code is compiled without knowing any size but 1."""
    arrays = {}

    def declare(array):
        arrays[variable := tensor(array.shape, array.dtype.name)] = np.asarray(array, order="C")
        return variable

    made = call(name, *_map_arrays(declare, operands), **attributes)
    _check_printing(made)
    if has_trait(made, Trait.INTERPRETED):
        return numpy_function(made)(
            *(arrays[arg] if isinstance(arg, Var) else arg.value for arg in made.args)
        )
    outputs = [np.empty([size.value for size in ty.shape.values], str(ty.dtype)) for ty in _fields(made.ty)]
    function = _lowered(made, arrays, symbolic)
    tx.compile(function, checked=True, schedule=False)["main"](*arrays.values(), *outputs)
    return tuple(outputs) if isinstance(made.ty, TupleType) else outputs[0]


def _lowered(made, arrays, symbolic):
    def buffer(array):
        sizes = [
            build.variable("n") if symbolic and size != 1 else IntImm(INT64, size) for size in array.shape
        ]
        return build.new_buffer("x", sizes, DType(array.dtype.name))

    def value(arg):
        if isinstance(arg, Tuple):
            return [value(field) for field in arg.fields]
        return Tensor(buffers[arg]) if arg in buffers else arg

    buffers, emit = {variable: buffer(array) for variable, array in arrays.items()}, Emitter()
    results, outputs = lower_call(made, [value(arg) for arg in made.args], emit), []
    for result in results if isinstance(results, tuple) else (results,):
        outputs.append(build.new_buffer("out", [size.expr for size in result.shape], result.dtype))
        emit.deliver(result, outputs[-1])
    return PrimFunc((*buffers.values(), *outputs), UNIT_TYPE, emit.finish(), {"global_symbol": "main"})


def _check_printing(made):
    positional, keywords = definition_of(made).arguments(made)
    tx.assert_structural_equal(definition_of(made)(*positional, **keywords), made)


def _check_vaguer_types(name, operands, attributes, results):
    """Knowing less of the operands, the type rule says less, and nothing false."""
    for vague in lambda x: tensor(None, x.dtype.name, x.ndim), lambda x: tensor(None, None):
        made = call(name, *_map_arrays(vague, operands), **attributes)
        for ty, result in zip(_fields(made.ty), results, strict=True):
            assert ty.ndim in (-1, result.ndim) and ty.dtype in (None, result.dtype.name)
            assert ty.shape is None or tuple(size.value for size in ty.shape.values) == result.shape


def agrees(expected, name, *operands, symbolic=True, tolerance=2e-5, **attributes):
    """Assert that the operator gives `expected`, with its dtype, for constant sizes and for symbolic ones."""
    expected = [np.asarray(each) for each in (expected if isinstance(expected, tuple) else (expected,))]
    for hidden in dict.fromkeys((False, symbolic)):
        found = run(name, *operands, symbolic=hidden, **attributes)
        for have, want in zip(found if isinstance(found, tuple) else (found,), expected, strict=True):
            if want.dtype.kind == "f":
                np.testing.assert_allclose(have, want, rtol=tolerance, atol=tolerance, strict=True)
            else:
                np.testing.assert_array_equal(have, want, strict=True)
    _check_vaguer_types(name, operands, attributes, expected)
