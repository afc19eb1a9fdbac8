"""`python -m tvmscript_tx` is `tvmscript-tx`."""

import os
import sys

from tvmscript_tx.cli import main

if __name__ == "__main__":
    # `-m` puts the working folder first, where a project's `libcst.py` would be run in place of the library.
    if sys.path[0] in ("", os.getcwd()):
        del sys.path[0]
    main()
