#!/usr/bin/env python3
"""Run corpus cases on tvmscript-tx, or on the TVM release that recorded them.

    python run.py                      every family
    python run.py ops scheduled -v     two families, each failure explained
    python run.py ops/softmax_f32 -v   one case
    python run.py --engine tvm         the cases that apache-tvm recorded, on apache-tvm

README.md beside this file describes a case. Each runs in a forked process, so a crash or a
hang costs that case alone. The exit status is 0 only if every selected case passes.
"""

from __future__ import annotations

import argparse
import collections
import importlib.util
import json
import multiprocessing
import multiprocessing.connection
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Spec = dict[str, Any]


class Tx:
    """tvmscript-tx, through its public interface."""

    def __init__(self, options: Spec) -> None:
        import tvmscript_tx

        self.tx = tvmscript_tx
        self.options = options

    def handles(self, case: Spec) -> bool:
        return True

    def load(self, path: Path) -> Any:
        return self.tx.load(path)

    def compile(self, ir: Any, case: Spec) -> Callable[[str], Callable[..., Any]]:
        return self.tx.compile(ir, **self.options).__getitem__

    def check_rejection(self, error: Exception, expected: Spec) -> None:
        assert isinstance(error, self.tx.ScriptError), f"not a ScriptError: {error!r}"
        lines = [diagnostic.span.line for diagnostic in error.diagnostics]
        assert set(lines) & set(expected["lines"]), f"at {lines}, not {expected['lines']}"


class Peer:
    """apache-tvm or apache-tvm-tirx, wrapped to take and give NumPy arrays."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tvm = importlib.import_module({"tvm": "tvm", "tirx": "tvm_tirx"}[name])

    def handles(self, case: Spec) -> bool:
        return case["recorded_by"] == self.name

    def load(self, path: Path) -> Any:
        spec = importlib.util.spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def compile(self, ir: Any, case: Spec) -> Callable[[str], Callable[..., Any]]:
        if self.name == "tirx":
            library = self.tvm.tirx.compile(ir, target="llvm")
        elif case.get("relax"):
            library = self.tvm.relax.VirtualMachine(self.tvm.compile(ir, "llvm"), self.tvm.cpu())
        else:
            library = self.tvm.compile(ir, "llvm")
        return lambda name: lambda *args: self._call(library[name], args)

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        wrapped = [self._wrap(arg) for arg in args]
        result = function(*wrapped)
        for arg, tensor in zip(args, wrapped):
            if isinstance(arg, np.ndarray):
                arg[...] = tensor.numpy()
        return self._unwrap(result)

    def _wrap(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._wrap, value))
        return self.tvm.runtime.tensor(value) if isinstance(value, np.ndarray) else value

    def _unwrap(self, value: Any) -> Any:
        if hasattr(value, "numpy"):
            return value.numpy()
        if hasattr(value, "__len__") and not isinstance(value, str):
            return tuple(map(self._unwrap, value))
        return value

    def check_rejection(self, error: Exception, expected: Spec) -> None:
        """TVM reports a position only as text, so any exception counts."""


def decode(spec: Spec, arrays: Any) -> Any:
    if "tuple" in spec:
        return tuple(decode(item, arrays) for item in spec["tuple"])
    if "value" in spec:
        return spec["value"]
    array = arrays[spec["array"]].copy()
    if "view" in spec:  # .npz has no bfloat16 or float8, so these are stored as their bits
        import ml_dtypes

        array = array.view(getattr(ml_dtypes, spec["view"]))
    return array


def compare(actual: Any, expected: Any, call: Spec, what: str) -> None:
    if isinstance(expected, tuple):
        assert len(actual) == len(expected), f"{what}: {len(actual)} values, not {len(expected)}"
        for index, pair in enumerate(zip(actual, expected)):
            compare(*pair, call, f"{what}[{index}]")
        return
    if isinstance(expected, np.ndarray):
        assert actual.dtype == expected.dtype, f"{what}: {actual.dtype}, not {expected.dtype}"
        assert actual.shape == expected.shape, f"{what}: {actual.shape}, not {expected.shape}"
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
    else:
        tolerance = {"rtol": call.get("rtol", 1e-5), "atol": call.get("atol", 1e-6)}
        np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), err_msg=what, **tolerance)


def run_call(function: Callable[..., Any], call: Spec, arrays: Any) -> None:
    args = [decode(spec, arrays) for spec in call["args"]]
    if raises := call.get("raises"):
        try:
            function(*args)
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__]
            assert raises["type"] in kinds, f"raised {error!r}, not a {raises['type']}"
            missing = [part for part in raises["contains"] if part not in str(error)]
            assert not missing, f"message lacks {missing}: {error}"
            return
        raise AssertionError(f"did not raise {raises['type']}")
    result = function(*args)
    for index, (arg, spec) in enumerate(zip(args, call["args"])):
        if isinstance(arg, np.ndarray):  # an argument not listed under "after" stays as it was
            after = call.get("after", {}).get(str(index), spec)
            compare(arg, decode(after, arrays), call, f"argument {index}")
    if "returns" in call:
        compare(result, decode(call["returns"], arrays), call, "result")


def run_case(engine: Tx | Peer, path: Path, case: Spec) -> None:
    script = path.with_suffix(".py")
    if rejected := case.get("rejected"):
        try:
            engine.load(script)
        except Exception as error:
            return engine.check_rejection(error, rejected)
        raise AssertionError("accepted a script that is wrong")
    assert case["calls"], "the case has nothing to check"
    lookup = engine.compile(getattr(engine.load(script), case["object"]), case)
    stored = path.with_suffix(".npz")
    arrays = np.load(stored) if stored.exists() else {}
    for call in case["calls"]:
        run_call(lookup(call["function"]), call, arrays)


def child(engine: Tx | Peer, path: Path, case: Spec, pipe: Any) -> None:
    try:
        run_case(engine, path, case)
        pipe.send(None)
    except Exception:
        pipe.send(traceback.format_exc(limit=-3)[-2000:])


def outcomes(
    engine: Tx | Peer, cases: list[tuple[Path, Spec]], jobs: int, timeout: float
) -> Iterator[tuple[Path, str | None]]:
    """Yield each case's path with its failure, or None, as the cases finish."""
    context = multiprocessing.get_context("fork")
    waiting = collections.deque(cases)
    running: dict[Any, tuple[Path, Any, float]] = {}
    while waiting or running:
        while waiting and len(running) < jobs:
            path, case = waiting.popleft()
            reader, writer = context.Pipe(duplex=False)
            process = context.Process(target=child, args=(engine, path, case, writer))
            process.start()
            writer.close()
            running[reader] = (path, process, time.monotonic() + timeout)
        ready = multiprocessing.connection.wait(list(running), timeout=1)
        for reader, (path, process, deadline) in list(running.items()):
            if reader in ready:
                try:
                    failure = reader.recv()
                except EOFError:
                    process.join()
                    failure = f"the process died with status {process.exitcode}"
            elif time.monotonic() > deadline:
                failure = f"no result in {timeout:g} s"
            else:
                continue
            process.kill()
            process.join()
            reader.close()
            del running[reader]
            yield path, failure


def select(root: Path, names: list[str]) -> list[Path]:
    paths = sorted(root.glob("*/*.json"))
    return [p for p in paths if not names or {p.parent.name, f"{p.parent.name}/{p.stem}"} & set(names)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="FAMILY or FAMILY/CASE")
    parser.add_argument("--engine", choices=["tx", "tvm", "tirx"], default="tx")
    parser.add_argument("--options", type=json.loads, default={}, help="JSON keywords for tx.compile")
    parser.add_argument("--root", type=Path, default=Path(__file__).parent)
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one case")
    parser.add_argument("-j", "--jobs", type=int, default=2)
    parser.add_argument("-v", "--verbose", action="store_true")
    args = parser.parse_args()

    if unknown := [name for name in args.names if not select(args.root, [name])]:
        parser.error(f"no such family or case: {', '.join(unknown)}")

    sys.dont_write_bytecode = True
    engine = Tx(args.options) if args.engine == "tx" else Peer(args.engine)
    cases = [(path, json.loads(path.read_text())) for path in select(args.root, args.names)]
    cases = [(path, case) for path, case in cases if engine.handles(case)]
    total = collections.Counter(path.parent.name for path, _ in cases)
    passed: collections.Counter[str] = collections.Counter()
    for path, failure in outcomes(engine, cases, args.jobs, args.timeout):
        passed[path.parent.name] += failure is None
        if failure is not None:
            detail = failure if args.verbose else failure.strip().splitlines()[-1][:160]
            print(f"FAIL {path.parent.name}/{path.stem}: {detail}", flush=True)
    families = ", ".join(f"{name} {passed[name]}/{count}" for name, count in total.items())
    print(f"{passed.total()}/{total.total()} cases pass: {families}")
    return 0 if cases and passed == total else 1


if __name__ == "__main__":
    sys.exit(main())
