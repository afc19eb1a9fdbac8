"""Compiling a script as written, for the tests of the back end."""

import textwrap

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.driver.pipeline import default_pipeline


def parse(text):
    return tx.parse(textwrap.dedent(text).lstrip("\n"))


def compiled(text, **options):
    return tx.compile(parse(text), **{"schedule": False, **options})["main"]


def lowered(text, checked=False):
    return default_pipeline(checked=checked, schedule=False, entries={})(ir.IRModule({"main": parse(text)}))[
        "main"
    ]


def refused(text):
    """The diagnostic that compiling gives, and the line that it points at."""
    built = parse(text)
    with pytest.raises(tx.ScriptError) as caught:
        tx.compile(built, schedule=False)["main"]
    [error] = caught.value.diagnostics
    return error, textwrap.dedent(text).lstrip("\n").splitlines()[error.span.line - 1].strip()


def loop_kinds(function):
    return [loop.kind.value for loop in ir.find(function, ir.For)]


def allocations(function):
    """The number of elements of each allocation, by name."""
    buffers = (each.buffer for each in ir.find(function, ir.AllocBuffer))
    return {buffer.name: int(np.prod([int(size) for size in buffer.shape])) for buffer in buffers}


def numbers(*shape, dtype="float32", seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)
