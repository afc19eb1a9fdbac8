"""`python -m tvmscript_tx` is `tvmscript-tx`."""

from tvmscript_tx.cli import main

if __name__ == "__main__":
    main()
