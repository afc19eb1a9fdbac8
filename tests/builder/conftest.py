from textwrap import dedent

import pytest

import tvmscript_tx as tx

IMPORTS = "import math\nimport numpy as np\nfrom {} import ir as I, tirx as T, relax as R\n"


@pytest.fixture(params=["loaded", "live"])
def errors_of(request, tmp_path):
    """The lines of a script and its errors, whether it is loaded or Python runs its decorators."""
    import runpy

    def find(text):
        file = tmp_path / f"kernel{len(list(tmp_path.iterdir()))}.py"
        text = IMPORTS.format("tvmscript_tx.script") + dedent(text).lstrip("\n")
        file.write_text(text, "utf-8")
        try:
            tx.load(file) if request.param == "loaded" else runpy.run_path(str(file))
        except tx.ScriptError as error:
            return text.split("\n"), error.diagnostics
        return text.split("\n"), ()

    find.is_live = request.param == "live"
    return find
