"""The type of what `evaluate` takes and gives. Import it only for the type checker: it loads NumPy."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
