"""TVM's pipelines by name, and `FoldConstant`, the one pass that needs the whole compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tvmscript_tx.driver.compile import compile
from tvmscript_tx.passes import Pass, Sequential
from tvmscript_tx.relax.transform.annotate_tir_op_pattern import AnnotateTIROpPattern
from tvmscript_tx.relax.transform.canonicalize_bindings import CanonicalizeBindings
from tvmscript_tx.relax.transform.decompose_ops import DecomposeOpsForInference
from tvmscript_tx.relax.transform.fold_constant import fold_constants
from tvmscript_tx.relax.transform.fuse_ops import FuseOps
from tvmscript_tx.relax.transform.fuse_tir import FuseTIR
from tvmscript_tx.relax.transform.legalize_ops import LegalizeOps

Factory = TypeVar("Factory", bound=Callable[..., Pass])


def FoldConstant() -> Pass:
    """Replaces calls on constants by their results, which it compiles and runs."""
    return fold_constants(lambda module, key: compile(module)[key]())


def zero_pipeline(*, enable_warning: bool = False) -> Pass:
    """Makes kernels of the operators, folds constants, and fuses the kernels."""
    legalize = LegalizeOps(enable_warning=enable_warning)
    return Sequential([legalize, AnnotateTIROpPattern(), FoldConstant(), FuseOps(), FuseTIR()], name="zero")


def default_build_pipeline() -> Pass:
    """Makes kernels of the operators. What else TVM's does, such as planning memory, compiling does here."""
    return Sequential([LegalizeOps()], name="default_build")


def get_default_pipeline(target: object) -> Pass:
    """The pipeline for a CPU, which is the only kind of target."""
    return zero_pipeline()


def static_shape_tuning_pipeline(total_trials: int, **options: object) -> Pass:
    """Without trials, as `zero_pipeline` after the operators of inference are decomposed."""
    if total_trials:
        raise ValueError(
            "tvmscript-tx has no MetaSchedule; unscheduled code is already scheduled here, "
            "so give `total_trials=0`, or compile the module as it is"
        )
    passes = [DecomposeOpsForInference(), CanonicalizeBindings(), zero_pipeline()]
    return Sequential(passes, name="static_shape_tuning")


PIPELINE_MAP: dict[str, Callable[..., Pass]] = {
    "zero": zero_pipeline,
    "default": default_build_pipeline,
    "default_build": default_build_pipeline,
    "static_shape_tuning": static_shape_tuning_pipeline,
}


def get_pipeline(name: str = "zero", **options: object) -> Pass:
    """The pipeline of this name, made with `options`."""
    if name not in PIPELINE_MAP:
        raise ValueError(f"there is no pipeline {name!r}; there are {', '.join(map(repr, PIPELINE_MAP))}")
    return PIPELINE_MAP[name](**options)


def register_pipeline(name: str) -> Callable[[Factory], Factory]:
    """Decorates a function that makes a pass, so that `get_pipeline(name, ...)` calls it."""
    if name in PIPELINE_MAP:
        raise ValueError(f"there is already a pipeline {name!r}; choose another name")

    def register(factory: Factory) -> Factory:
        PIPELINE_MAP[name] = factory
        return factory

    return register
