"""Plain Python with the live decorators builds what `load` builds."""

import ast
import json
import re
import runpy
from pathlib import Path

import pytest

import tvmscript_tx as tx

CORPUS = Path(__file__).parents[1] / "corpus"
# The two left out repeat the syntax of `relax_lang` at great length.
CASES = [
    path
    for path in sorted(CORPUS.glob("*/*.json"))
    if path.parent.name not in ("relax_ops", "models") and '"rejected"' not in path.read_text("utf-8")
]

IMPORTS = (
    (r"from tvm_tirx\.script import tirx\b", "from tvmscript_tx.script import tvm_tirx"),
    (r"from tvm(_tirx)?\.script\b", "from tvmscript_tx.script"),
    (r"^(from tvm\.tirx\.layout import Axis|import tvm(\.script)?)$", "import tvmscript_tx.script.ir"),
    (r"@tvm\.script\.ir_module", "@tvmscript_tx.script.ir.ir_module"),
)


@pytest.mark.parametrize("case", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_live_mode_and_file_mode_build_equal_ir(case, tmp_path):
    source, name = case.with_suffix(".py"), json.loads(case.read_text("utf-8"))["object"]
    text = source.read_text("utf-8")
    try:
        ast.parse(text)
    except SyntaxError:
        pytest.skip("this Python cannot parse the script")
    for pattern, replacement in IMPORTS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    (copy := tmp_path / source.name).write_text(text, "utf-8")
    tx.assert_structural_equal(runpy.run_path(str(copy))[name], getattr(tx.load(source), name))
