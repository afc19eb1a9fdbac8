from functools import partial

import pytest

from tvmscript_tx.runtime import llvm


@pytest.fixture(autouse=True)
def unoptimized(monkeypatch):
    """These tests compile hundreds of tiny kernels, and optimising them would take most of their time."""
    monkeypatch.setattr(llvm, "optimized", partial(llvm.optimized, level=0))
