"""Write docs/operators.md from the table of Relax operators. With --check, fail if it is out of date."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from tvmscript_tx.ir.relax_operator import Trait
from tvmscript_tx.relax.op.parameters import attribute_kind
from tvmscript_tx.relax.op.registry import CALLABLES, list_spellings
from tvmscript_tx.relax.op.table import Definition, Signature

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"

INTRODUCTION = """\
<!-- Written by scripts/operator_reference.py. Change the table of operators or that script, then run it. -->

# Relax tensor operators

Every operator here infers its type and prints. A script calls it as `R.NAME`, and a pass as `relax.op.NAME`.

| Runs | Meaning |
| --- | --- |
| native | It is lowered to TensorIR and compiled with the rest of its function. |
| NumPy | Its data decides its shape or its steps, so NumPy computes it. Its function cannot be exported. |
| no | It needs several workers. Compiling it is an error. |

## Rules for all operators

- **Types.** Sizes may be symbolic, and a shape, a rank or a dtype unknown. A mismatch that the types prove
  is an error at its line. One that they cannot decide raises `ValueError` when the call runs.
- **Attributes** are constants. Only an operand, such as the shape of `reshape` or the `size` of `resize2d`,
  can be symbolic: `pool_size` and `output_size` cannot. For a pool over a whole image, use `output_size=1`.
- **Two operands** of arithmetic have one dtype, but a bool beside a number counts as 0 or 1 of its dtype.
  A comparison takes any two dtypes.
- **Axes** may be negative, to count from the last.
- **Indices from data** may be negative too. One outside its axis raises `IndexError`. The exceptions are
  `one_hot`, where either gives only `off_value`, and the other modes of `take`.
- **Narrow floats.** Sums, products of matrices, norms and activations of float16, bfloat16 and float8 are
  computed in float32 and rounded once.
- **Layouts** name a tensor's axes in any order (`"NHWC"`), and may split one into blocks (`"NCHW16c"`).
- **Windows.** `strides`, `dilation` and `pool_size` are one number, or one for each spatial axis. `padding`
  may also be all the amounts before the axes, then all those after.
- **Unknown dtypes** are written `None` or `"void"`.
- **Older spellings** are read too: `pad` with its value before its mode, or as an `R.const`.

## Where results differ from TVM's

| Case | Here |
| --- | --- |
| `center=False` or `scale=False` in a layer, group or instance norm | `beta` or `gamma` is left out. |
| `max`, `min`, `maximum`, `minimum`, `relu` and `sign` of NaN | The result is NaN. |
| `mean`, `variance` and average pools of integers | The true value in the operand's dtype, toward zero. |
| `median` with a NaN | NaN, and the index of the first. |
| `floor_divide` and `floor_mod` of floats | NumPy's `//` and `%`: `1.0 // 0.1` is 9. |
| `clip` with `min` above `max` | `max`, as in NumPy, PyTorch and ONNX. |
| a negative index of `split` | It counts from the end. |
| `arange` with a symbolic end before its start | Empty, but `arange(n)` refuses a negative `n`. |
| `resize2d` and `resize3d` of integers | An interpolated value is rounded to the nearest one of the dtype. |
| `multiply(mask, x)` and other arithmetic on a bool first | The type has x's dtype, as TVM's elements do. |
| `attention` with fewer key heads than query heads | Neighbouring query heads share a key head. |
| `scatter_elements` with `"mean"` | The old element and all its updates weigh the same. |
| `all_class_non_max_suppression` | The result has the shape that its type says; rows past the count are -1. |

That attention agrees with PyTorch's `scaled_dot_product_attention(enable_gqa=True)`. TVM 0.27's CPU code does
not: it wraps around the key heads, and so reads those of other batches.

[The walkthrough](walkthrough.md#adding-an-operator) shows how to add an operator.
"""

SECTIONS = {
    "": "Tensors",
    "nn": "Neural networks",
    "image": "Images",
    "vision": "Detection",
    "grad": "Gradients",
    "ccl": "Collectives",
}


def row(entry: Signature) -> str:
    runs, notes = "native", [entry.doc]
    if isinstance(entry, Definition):
        if entry.traits & (Trait.INTERPRETED | Trait.DISTRIBUTED):
            runs = "NumPy" if Trait.INTERPRETED in entry.traits else "no"
        choices = [each for each in entry.attributes if each.annotation.startswith("Literal")]
        notes += [f"`{each.name}` is {attribute_kind(each.annotation).wanted}." for each in choices]
    return f"| `{entry}` | {runs} | {' '.join(notes)} |\n"


def page() -> str:
    rows: dict[str, list[str]] = {namespace: [] for namespace in SECTIONS}
    for spelling in list_spellings():
        if isinstance(entry := CALLABLES[spelling], Signature):
            rows.setdefault(spelling.rpartition(".")[0], []).append(row(entry))
    header = "| Operator | Runs | Result |\n| --- | --- | --- |\n"
    return INTRODUCTION + "".join(
        f"\n## {SECTIONS.get(name, name)}\n\n{header}{''.join(each)}" for name, each in rows.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/operators.md is out of date: run `python scripts/operator_reference.py`")


if __name__ == "__main__":
    main()
