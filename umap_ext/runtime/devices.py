"""Where arrays are worked on: by numba on the CPU, or by torch on a device."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar, cast

from umap_ext.runtime.extras import require

if TYPE_CHECKING:
    import torch

TORCH_ON_CPU = "torch:cpu"  # the GPU's code on the CPU, where it can be tested
Function = TypeVar("Function", bound=Callable[..., Any])
_active: ContextVar["torch.device | None"] = ContextVar("device", default=None)


def torch_device(name: str) -> "torch.device":
    """Return the device of this name, or say why it cannot be used."""
    torch = require("torch", "torch")
    kind, _, number = ("cpu" if name == TORCH_ON_CPU else name).partition(":")
    if kind not in ("cpu", "cuda") or (":" in name and name != TORCH_ON_CPU and not number.isdecimal()):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<number>', not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        cause = f"torch finds {count} CUDA GPUs" if torch.version.cuda else "this build of torch has no CUDA"
        raise ValueError(f"device={name!r} is absent: {cause}. Use device='cpu'.")
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


def present_or_cpu(device: str) -> str:
    """A fitted model must work where the GPU that it was fitted on is absent."""
    if device != "cpu":
        try:
            torch_device(device)
        except (ValueError, ImportError):
            return "cpu"
    return device


def active_device() -> "torch.device | None":
    """Return the device of the work under way, or None if it is numba's."""
    return _active.get()


@contextlib.contextmanager
def use_device(name: str) -> Iterator[None]:
    token = _active.set(None if name == "cpu" else torch_device(name))
    try:
        yield
    finally:
        _active.reset(token)


def with_twin(module: str) -> Callable[[Function], Function]:
    """Hand a call to the function of the same name in `umap_ext.gpu.<module>`, if a device is in use."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def either(*arguments: Any, **options: Any) -> Any:
            if active_device() is None:
                return function(*arguments, **options)
            twins = importlib.import_module(f"umap_ext.gpu.{module}")
            return getattr(twins, function.__name__)(*arguments, **options)

        return cast(Function, either)

    return decorate
