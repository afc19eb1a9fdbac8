from tests.runtime.relax.conftest import main, module  # noqa: F401
