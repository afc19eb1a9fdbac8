"""The parts of TVM that are left out on purpose. They can be imported, and say why when they are used."""

from __future__ import annotations

from types import ModuleType
from typing import NoReturn

from tvmscript_tx.diagnostics import Mistake

_SCHEDULED = "unscheduled code is already scheduled here, so compile the module as it is"
_GPU = "compile for `llvm`, where GPU-style kernels run too"
_IMPORT = "import the model with TVM, and load the script that it prints"


def _passes(names: str) -> str:
    return " ".join(f"relax.transform.{name}" for name in names.split())


REASONS = {
    "MetaSchedule": (
        _SCHEDULED,
        "meta_schedule tir.meta_schedule "
        + _passes("MetaScheduleApplyDatabase MetaScheduleTuneIRMod MetaScheduleTuneTIR"),
    ),
    "separate passes that lower for TVM's virtual machine": (
        "leave the pass out, since compiling does its work",
        _passes(
            "CallTIRRewrite ComputePrimValue KillAfterLastUse LowerAllocTensor LowerRuntimeBuiltin "
            "RewriteDataflowReshape StaticPlanBlockMemory VMBuiltinLower VMShapeLower"
        ),
    ),
    "dlight": (_SCHEDULED, "dlight tir.dlight"),
    "AutoTVM": (_SCHEDULED, "autotvm auto_scheduler"),
    "RPC": ("run the program on the other machine, or `export` a library for it", "rpc"),
    "Relay": ("write the model in Relax", "relay"),
    "model importers": (
        _IMPORT,
        "relax.frontend.onnx relax.frontend.torch relax.frontend.tflite relax.frontend.stablehlo",
    ),
    "code for GPUs and other devices": (
        _GPU,
        "backend relax.backend tir.backend tir.tensor_intrin testing.tir",
    ),
    "linking of C++ or object files into models": (
        "register a Python function with `tvm.register_global_func`, and call it with `op.extern`",
        "relax.frontend.nn.ExternModule relax.frontend.nn.ObjectModule relax.frontend.nn.SourceModule "
        "relax.frontend.nn.add_extern",
    ),
    "paged cache or kernels of `nn.llm`": (
        "use `nn.KVCache` and `op.scaled_dot_product_attention`",
        "relax.frontend.nn.llm._attention_sequence_prefill "
        "relax.frontend.nn.llm.position_embedding relax.frontend.nn.llm.tree_attn "
        "relax.frontend.nn.llm.TIRPagedKVCache relax.frontend.nn.llm.FlashInferPagedKVCache",
    ),
    "training or distributed execution": ("use TVM for this part", "relax.training runtime.disco"),
    "wrappers of other tools and libraries": (
        "register a Python function that calls it, with `tvm.register_global_func`",
        "libinfo ffi.libinfo "
        + " ".join(
            f"support.{name}"
            for name in "cblas cc cublas cudnn dnnl mkl ndk nvcc popen_pool rocm tar xcode".split()  # noqa: SIM905
        ),
    ),
}
"""For each part: what to do instead, and its modules."""


def reason_for(path: str) -> tuple[str, str] | None:
    """The part of TVM that the module `path` belongs to and what to do instead, if it is left out."""
    below = path.removeprefix("tvm.")
    return next(((part, advice) for part, (advice, paths) in REASONS.items() if below in paths.split()), None)


class Absent(ModuleType):
    """Such a module, or a name that was imported from one."""

    def __init__(self, path: str, reason: tuple[str, str]) -> None:
        super().__init__(f"tvmscript_tx.{path}")
        self.__path__ = []
        self._path, self._reason = path, reason

    def member_(self, name: str) -> Absent:
        return Absent(f"{self._path}.{name}", self._reason)

    def failure_(self, name: str = "") -> Mistake:
        part, advice = self._reason
        path = f"{self._path}.{name}".rstrip(".")
        return Mistake("needs-tvm", f"tvmscript-tx has no {part}, which `{path}` belongs to", advice)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(str(self.failure_(name)))

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise self.failure_()

    def __repr__(self) -> str:
        return f"<{self.failure_()}>"
