"""Cuts down the TensorIR script of a seed at which `differential` found a fault."""

import argparse
import ast
import warnings

from tests.fuzzing import differential
from tests.fuzzing.batches import Fault


def _fault(script, modes):
    try:
        differential.check_script(script, modes)
    except Fault as fault:
        return fault
    except Exception:  # The reference cannot run what the cut has left.
        pass
    return None


def _cuts(lines):
    """The body without one statement, or with a statement or an expression replaced by one of its parts."""
    tree = ast.parse("\n".join(lines))
    for parent in list(ast.walk(tree)):
        for name, old in list(ast.iter_fields(parent)):
            for new in _smaller(old):
                setattr(parent, name, new)
                yield ast.unparse(tree).split("\n")
            setattr(parent, name, old)


def _smaller(field):
    if isinstance(field, ast.expr) and not isinstance(field, ast.Attribute | ast.Subscript):
        parts = [each for each in ast.iter_child_nodes(field) if isinstance(each, ast.expr)]
        yield from (each for each in parts if not isinstance(each, ast.Attribute))
    elif isinstance(field, list):
        for at, item in enumerate(field):
            inner = (
                [[], getattr(item, "body", [])]
                if isinstance(item, ast.stmt)
                else ([x] for x in _smaller(item))
            )
            yield from ([*field[:at], *each, *field[at + 1 :]] for each in inner)


def reduced(script, modes=differential.MODES):
    """The fault of the least script found that fails as `script` does; None if that does not fail."""
    if (fault := _fault(script, modes)) is None:
        return None
    modes = [mode for mode in modes if fault.kind.endswith(f" {mode}")] or modes
    smaller = map(script.alone, range(len(script.bodies)))
    while True:
        for each in smaller:
            if (found := _fault(each, modes)) and found.kind == fault.kind:
                script, fault = each, found
                break
        else:
            return fault
        smaller = [
            script._replace(bodies=[body])
            for body in sorted(_cuts(script.bodies[0]), key=lambda x: len(str(x)))
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    warnings.simplefilter("ignore")
    for seed in parser.parse_args().seeds:
        print(f"=== seed {seed}: {reduced(differential.script_for(seed)) or 'no fault'}", flush=True)
