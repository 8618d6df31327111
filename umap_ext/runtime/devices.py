"""Where arrays are worked on: by numba on the CPU, or by torch on a device."""

import contextlib
import functools
import importlib
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from umap_ext.runtime.extras import require

if TYPE_CHECKING:
    import torch

TORCH_ON_CPU = "torch:cpu"  # the GPU's code on the CPU, where it can be tested
type Device = str | torch.device
_active: ContextVar[torch.device | None] = ContextVar("device", default=None)


def device_name(device: Device) -> str:
    """Return the plain text that stands for a name or a `torch.device`."""
    if not re.fullmatch(rf"(cpu|cuda)(:[0-9]+)?|{TORCH_ON_CPU}", name := str(device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<number>', not {device!r}")
    return "cpu" if name.startswith("cpu") else name


def torch_device(device: Device) -> torch.device:
    """Return the device as torch knows it, or say why it cannot be used."""
    name, torch = device_name(device), require("torch", "torch")
    kind, _, number = name.partition(":")
    if kind != "cuda":
        return torch.device("cpu")
    # torch also counts GPUs whose driver is too old for it.
    if int(number or 0) >= (count := torch.cuda.device_count() if torch.cuda.is_available() else 0):
        cause = f"torch finds {count} CUDA GPUs" if torch.version.cuda else "this build of torch has no CUDA"
        raise ValueError(f"device={name!r} is absent: {cause}. Use device='cpu'.")
    current = torch.cuda.current_device()  # raises RuntimeError in a process forked from one that used CUDA
    return torch.device("cuda", int(number or current))


def present_or_cpu[Named: Device](device: Named) -> Named | str:
    """A fitted model must work where the GPU that it was fitted on is absent."""
    try:
        with use_device(device):
            return device
    except ValueError, ImportError, RuntimeError:
        return "cpu"


def active_device() -> torch.device | None:
    """Return the device of the work under way, or None if it is numba's."""
    return _active.get()


@contextlib.contextmanager
def use_device(device: Device) -> Iterator[None]:
    token = _active.set(None if device_name(device) == "cpu" else torch_device(device))
    try:
        yield
    finally:
        _active.reset(token)


def gpu_dispatch[**P, Result](module: str) -> Callable[[Callable[P, Result]], Callable[P, Result]]:
    """Hand a call to the function of the same name in `umap_ext.gpu.<module>`, if a device is in use."""

    def decorate(function: Callable[P, Result]) -> Callable[P, Result]:
        @functools.wraps(function)
        def dispatch(*arguments: P.args, **options: P.kwargs) -> Result:
            if active_device() is None:
                return function(*arguments, **options)
            kernels = importlib.import_module(f"umap_ext.gpu.{module}")
            return getattr(kernels, function.__name__)(*arguments, **options)

        return dispatch

    return decorate
