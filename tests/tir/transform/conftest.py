import pytest

from tests.printer.readback import CheckEachPass
from tvmscript_tx.analysis.verify import verify_module
from tvmscript_tx.passes import PassContext


@pytest.fixture(autouse=True)
def verify_each_pass():
    with PassContext(instruments=[CheckEachPass(verify_module)]):
        yield
