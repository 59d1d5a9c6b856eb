"""Checks, as it is imported, that PyTorch is there and has the private parts that Snug uses."""

import ctypes
import importlib
import operator

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "snug_torch needs PyTorch; install it with: pip install torch", name="torch"
    ) from None

# The getter and the setter, in torch._C, of each setting that picks among kernels.
KERNEL_SETTINGS = {
    **{
        f"_get_{kernel}_sdp_enabled": f"_set_sdp_use_{kernel}"
        for kernel in ("flash", "mem_efficient", "math", "cudnn", "overrideable")
    },
    "_get_sdp_priority_order": "_set_sdp_priority_order",
    "_get_mkldnn_enabled": "_set_mkldnn_enabled",
    "_get_cudnn_enabled": "_set_cudnn_enabled",
    "_get_cudnn_benchmark": "_set_cudnn_benchmark",
    "_get_cudnn_deterministic": "_set_cudnn_deterministic",
}

PRIVATE_NAMES = {
    "torch._C": (*KERNEL_SETTINGS, *KERNEL_SETTINGS.values()),
    "torch._C._autograd": (
        *("_prepare_profiler", "_enable_profiler", "_disable_profiler", "_profiler_enabled"),
        *("_get_sequence_nr", "SavedTensor.data"),
        *("_KinetoEvent.nbytes", "_KinetoEvent.start_ns", "_KinetoEvent.device_type"),
    ),
    "torch._C._functions": ("MulBackward0._raw_saved_self", "MulBackward0._sequence_nr"),
    "torch._C._profiler": ("RecordScope.USER_SCOPE",),
    "torch": (
        *("Tensor._version", "Tensor._backward_hooks"),
        *("ops.aten.mm.default._schema", "ops.aten._scaled_dot_product_flash_attention_for_cpu"),
    ),
    "torch.nn": ("Module._compiled_call_impl", "modules.batchnorm._BatchNorm"),
    "torch.nn.utils.parametrize": ("_cache", "_cache_enabled"),
    "torch.utils._python_dispatch": ("TorchDispatchMode._should_skip_dynamo",),
}
_OF_DISTRIBUTED = {
    "torch.distributed": (
        "Reducer._reset_state",
        *("Reducer._get_zeros_like_grad_buckets", "Reducer._run_comm_hook"),
    ),
    "torch.nn.parallel": (
        "DistributedDataParallel._sync_buffers",
        "DistributedDataParallel._get_ddp_logging_data",
    ),
}
_OF_A_MODULE = ("_parameters", "_buffers", "_modules", "_backward_hooks", "_backward_pre_hooks")


def _has(module: str, name: str) -> bool:
    try:
        if module.startswith("torch._C."):  # not all of its parts can be imported
            module, name = "torch._C", f"{module.removeprefix('torch._C.')}.{name}"
        operator.attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError):
        return False
    return True


def check() -> None:
    wanted = PRIVATE_NAMES | (_OF_DISTRIBUTED if torch.distributed.is_available() else {})
    missing = [f"{m}.{name}" for m, names in wanted.items() for name in names if not _has(m, name)]
    missing += (f"Module.{name}" for name in _OF_A_MODULE if name not in vars(torch.nn.Module()))
    if not hasattr(ctypes.CDLL(torch._C.__file__), "torch_parallel_for"):
        missing.append("the C function torch_parallel_for")
    if missing:
        raise ImportError(
            f"snug_torch does not work with PyTorch {torch.__version__}, which lacks "
            f"{', '.join(missing)}. Install PyTorch 2.13, or a later release of Snug."
        )


check()
