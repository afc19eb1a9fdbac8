import pytest

from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.notebooks import code_cells, to_python


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("if x:\n    !ls 'a\ny = 2", """if x:\n    get_ipython().system("ls 'a")\ny = 2"""),
        ("!ls \\\n-l\ny = 2", "get_ipython().system('ls  -l')\n\ny = 2"),
        ("\n\n  x = 1\n  %time y = 2\n", "\n\nx = 1\ny = 2\n"),
        ("%%time\nx = 1", "\nx = 1"),
        ("%%bash\nls\n", "get_ipython().run_cell_magic('bash', '', 'ls\\n')\n\n"),
    ],
)
def test_magics_become_python_and_lines_stay_in_place(cell, python):
    assert to_python(cell) == python


@pytest.mark.parametrize(
    "cell", ["x = (a\n  % b)", 's = """\n%d\n!"""', "x = a \\\n % b", "x != 1", "pip = 1"]
)
def test_python_that_looks_like_a_magic_stays(cell):
    assert to_python(cell) == cell


@pytest.mark.parametrize("data", [b"", b"[]", b'{"cells": [1]}', b'{"cells": [{"cell_type": "code"}]}'])
def test_a_damaged_notebook_is_named(data):
    with pytest.raises(InputError, match=r"n\.ipynb"):
        code_cells(data, "n.ipynb")
