"""Two make-believe CUDA GPUs, which compute on the CPU but refuse what CUDA would.

On torch's CPU device nothing tells a host tensor from a device tensor. Here a tensor's storage is marked
with its device. As with any torch mode, only the thread that enters it is watched.
"""

import contextlib
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

HOST = torch.device("cpu")
MEMORY = 40 * 2**24
ONLY_ON_HOST = {"numpy", "__array__", "__reduce_ex__"}
MAY_MIX = {"copy_", "data", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__"}  # the index may be on the host
PRODUCTS = {"matmul", "mm", "bmm", "addmm", "mv", "dot", "einsum", "linear"}
ATOMIC_SUMS = {"index_add", "scatter_add", "scatter_reduce", "index_reduce", "bincount", "cumsum"}
WIDE_UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}
WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class CudaWouldFail(AssertionError):
    pass


def refuse(condition, cause):
    if condition:
        raise CudaWouldFail(cause)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "lives_on", HOST)


class Generator(torch.Generator):
    def __new__(cls, device=HOST):
        return super().__new__(cls)

    def __init__(self, device=HOST):
        self.lives_on = torch.device(device)


class Devices(TorchFunctionMode):
    capturing = False

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = func.__self__.__name__ if func.__name__ in ("__get__", "__set__") else func.__name__
        options = {key: value for key, value in (kwargs or {}).items() if key != "pin_memory"}
        if name in ("device", "is_cuda", "is_cpu"):
            if tensors_in(args) and (own := device_of(args[0])) != HOST:
                return {"device": own, "is_cuda": True, "is_cpu": False}[name]
            return func(*args, **options)
        if name in ("to", "cpu"):
            target, dtype = (
                (HOST, None) if name == "cpu" else torch._C._nn._parse_to(*args[1:], **options)[:2]
            )
            target = device_of(args[0]) if target is None else self.numbered(target)
            crosses = target != device_of(args[0])
            refuse(crosses and self.capturing, "a copy between devices in a graph")
            return self.marked(args[0].to(dtype or args[0].dtype, copy=crosses), target)
        given = tensors_in([args, list(options.values())])
        target = self.device_for(name, given)
        if options.get("device") is not None and torch.device(options["device"]).type != "meta":
            target, options["device"] = self.numbered(options["device"]), HOST
            refuse(self.capturing and name in ("tensor", "as_tensor"), "a copy between devices in a graph")
        if options.get("generator") is not None:
            refuse(getattr(options["generator"], "lives_on", HOST) != target, f"{name}: a foreign generator")
        if target != HOST:
            check_kernel(name, given)
        result = func(*args, **options)
        if name == "as_tensor" and target != HOST and not given:
            result = result.clone()
        return result if name in MAY_MIX else self.marked(result, target)

    def device_for(self, name, given):
        # A host tensor without dimensions counts as a number.
        devices = {device_of(tensor) for tensor in given if tensor.ndim or device_of(tensor) != HOST}
        if len(devices) > 1:
            refuse(self.capturing, f"{name}: a copy between devices in a graph")
            refuse(name not in MAY_MIX | INDEXING, f"{name}: tensors on {devices}")
            refuse(name in INDEXING and device_of(given[0]) == HOST, "a host tensor with a device's index")
            listed = name == "__setitem__" and len(given) > 2
            refuse(listed and device_of(given[-1]) == HOST, "host values for a device tensor")
            return device_of(given[0])
        return next(iter(devices), HOST)

    @staticmethod
    def numbered(device):
        device = torch.device(device)
        return torch.device("cuda", device.index or 0) if device.type == "cuda" else device

    @staticmethod
    def marked(result, device):
        if device.type == "cuda":
            for tensor in tensors_in(result):
                tensor.untyped_storage().lives_on = device
        return result


def check_kernel(name, given):
    dtypes = {tensor.dtype for tensor in given}
    has_floats = any(dtype.is_floating_point for dtype in dtypes)
    refuse(name in ONLY_ON_HOST, f"{name} of a device tensor")
    refuse(dtypes & WIDE_UNSIGNED, f"{name}: CUDA has few kernels for {dtypes & WIDE_UNSIGNED}")
    refuse(name == "median" and given[0].ndim > 1, "median: deterministic mode refuses it along an axis")
    refuse(name.strip("_") in PRODUCTS and not has_floats, f"{name}: CUDA multiplies no integer matrices")
    if name.strip("_") in ATOMIC_SUMS and has_floats:
        one_in_a_row = name == "scatter_add" and given[1].shape[1:] == (1,)
        refuse(not one_in_a_row, f"{name}: CUDA adds floats in no set order")
    if name.strip("_") == "scatter" and given[1].ndim == 1 and len(given) > 2:
        written = given[0].scatter(0, given[1], given[2])[given[1]]
        refuse(not torch.equal(written, given[2]), "scatter: CUDA writes a repeated index in no set order")


class Graph(TorchDispatchMode):
    """As in CUDA, capturing changes no tensor, and a replay repeats the kernels but not the Python."""

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # or the compiler is imported

    def capture_begin(self, pool=None, capture_error_mode="global"):
        self.calls, Devices.capturing = [], True
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        Devices.capturing = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        plain_index = func is torch.ops.aten.index.Tensor and all(
            index.dtype != torch.bool for index in tensors_in(args[1])
        )
        refuse(WAITING & set(func.tags) and not plain_index, f"{func} waits for the device, in a graph")
        result = args[0] if func._schema.is_mutable else func(*args, **(kwargs or {}))
        if not func.is_view:
            self.calls.append((func, args, kwargs or {}, [] if func._schema.is_mutable else result))
        return result

    def replay(self):
        with torch._C.DisableTorchFunction():
            for func, args, kwargs, result in self.calls:
                for kept, new in zip(tensors_in(result), tensors_in(func(*args, **kwargs)), strict=False):
                    kept.copy_(new)

    def pool(self):
        return 0, 0


@contextlib.contextmanager
def stand_in_gpus():
    answers = {
        "is_available": True,
        "device_count": 2,
        "current_device": 0,
        "get_device_properties": SimpleNamespace(total_memory=MEMORY),
        "get_device_capability": (7, 0),
        "mem_get_info": (MEMORY, MEMORY),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "get_rng_state": None,
        "set_rng_state": None,
        "current_stream": "stream",
        "Stream": "side stream",
        "stream": contextlib.nullcontext(),
    }
    calls = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()}
    with (
        mock.patch.multiple(torch.cuda, CUDAGraph=Graph, default_generators=[Generator()] * 2, **calls),
        mock.patch("torch.backends.cudnn.is_acceptable", return_value=False),
        mock.patch("torch.Generator", Generator),
        mock.patch.dict("umap_ext.gpu.replay._latest", clear=True),
        Devices(),
    ):
        yield
