import pytest

from tvmscript_tx.runtime import llvm


@pytest.fixture(autouse=True)
def unoptimized(monkeypatch):
    """These tests compile hundreds of tiny kernels, and optimising them would take most of their time."""
    translate = llvm.translate
    monkeypatch.setattr(llvm, "translate", lambda job: translate(job._replace(level=0)))
