"""Compares a body as it is scheduled with the same body run as written."""

import textwrap

import numpy as np
import pytest

import tvmscript_tx as tx


def parse(body, arguments):
    """A function of these arguments. The first array's sizes are `n` and `m`, and equal sizes are shared."""
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    symbols = dict(zip(next(iter(arrays.values())).shape, "nm", strict=False))
    params = [f"{name}_: T.handle" if name in arrays else f"{name}: T.int32" for name in arguments]
    lines = ['T.func_attr({"tirx.noalias": True})', *(f"{name} = T.int32()" for name in symbols.values())]
    for name, array in arrays.items():
        shape = "".join(f"{symbols.get(size, size)}, " for size in array.shape)
        lines.append(f'{name} = T.match_buffer({name}_, ({shape}), "{array.dtype}")')
    text = textwrap.indent("\n".join(lines) + textwrap.dedent(body), "    ")
    return tx.parse(f"@T.prim_func(s_tir=True)\ndef main({', '.join(params)}):\n{text}")


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(0).integers(0, 4, shape).astype(dtype)


def run(function, arguments, **options):
    copies = [np.copy(each) if isinstance(each, np.ndarray) else each for each in arguments.values()]
    tx.compile(function, **options)["main"](*copies)
    return [np.asarray(each, "float64") for each in copies]


def assert_same_values(body, checked=True, **arguments):
    function = parse(body, arguments)
    expected = run(function, arguments, schedule=False, checked=checked)
    for actual, wanted in zip(run(function, arguments, checked=checked), expected, strict=True):
        np.testing.assert_equal(actual, wanted)
        np.testing.assert_equal(np.signbit(actual[actual == 0]), np.signbit(wanted[wanted == 0]))


def assert_same_error(kind, body, **arguments):
    function = parse(body, arguments)
    with pytest.raises(kind) as expected:
        run(function, arguments, schedule=False, checked=True)
    with pytest.raises(kind) as actual:
        run(function, arguments, checked=True)
    assert str(actual.value) == str(expected.value)
