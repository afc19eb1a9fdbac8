"""`topi.image`."""

from __future__ import annotations

from typing import Any

from tvmscript_tx.relax.topi.library import run_operator
from tvmscript_tx.tir.te.tensor import Tensor

__all__ = ["resize2d"]


def resize2d(
    data: Tensor,
    roi: object,
    size: object,
    layout: str = "NCHW",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    bicubic_alpha: float = -0.75,
    bicubic_exclude: int = 0,
    extrapolation_value: float = 0.0,
    out_dtype: object = None,
) -> Any:
    mode = coordinate_transformation_mode
    rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
    options = (bicubic_alpha, bicubic_exclude, extrapolation_value, out_dtype)
    return run_operator(
        "image.resize2d",
        data,
        size,
        roi,
        layout,
        method,
        mode,
        rounding,
        *options,
        stages={"resize2d": "resize"},
    )
