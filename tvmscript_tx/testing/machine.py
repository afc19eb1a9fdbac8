"""What tests may ask of this machine: it has LLVM, and no device but its processor."""

from __future__ import annotations

from collections.abc import Callable, Iterable

DEVICE_FEATURES = (
    *("adreno_opencl", "cublas", "cuda", "cuda_compute", "cudagraph", "cudnn", "cutlass", "gpu", "hexagon"),
    *("hipblas", "matrixcore", "metal", "multi_gpu", "nccl", "nvcc_version", "nvptx", "nvshmem", "opencl"),
    *("rocm", "rpc", "tensorcore", "vulkan", "webgpu"),
)


def has_llvm() -> bool:
    return True


def has_llvm_min_version(major: int) -> bool:
    from llvmlite.binding import llvm_version_info

    return bool(llvm_version_info[0] >= major)


def has_cpu_feature(features: str | Iterable[str]) -> bool:
    """Whether the processor has all of these, by LLVM's names."""
    from llvmlite.binding import get_host_cpu_features

    return all(map(get_host_cpu_features().get, [features] if isinstance(features, str) else features))


def __getattr__(name: str) -> Callable[..., bool]:
    if name in [f"has_{feature}" for feature in DEVICE_FEATURES]:
        return lambda *version, **options: False
    raise AttributeError(f"tvmscript-tx cannot answer `{name}` about this machine")
