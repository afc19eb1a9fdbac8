import pytest

from tvmscript_tx.api.errors import InputError
from tvmscript_tx.api.project.notebooks import code_cells, without_magics


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%matplotlib inline\nx = 1", "pass\nx = 1"),
        ("if x:\n    !ls 'a\ny = 2", "if x:\n    pass\ny = 2"),
        ("!pip install \\\n  tvm\ny = 2", "pass\n\ny = 2"),
        ("files = !ls\nT.grid?", "files = None\npass"),
        ("%%time\nx = 1", "\nx = 1"),
        ("%%bash\nls -l\n", "\n\n"),
    ],
)
def test_magics_go_and_lines_stay_in_place(cell, python):
    assert without_magics(cell) == python


@pytest.mark.parametrize(
    "cell", ["x = (a\n  % b)", 's = """\n%d\n!"""', "x = a \\\n % b", "x != 1", "pip = 1"]
)
def test_python_that_looks_like_a_magic_stays(cell):
    assert without_magics(cell) == cell


@pytest.mark.parametrize("data", [b"", b"[]", b'{"cells": [1]}', b'{"cells": [{"cell_type": "code"}]}'])
def test_a_damaged_notebook_is_named(data):
    with pytest.raises(InputError, match=r"n\.ipynb"):
        code_cells(data, "n.ipynb")
