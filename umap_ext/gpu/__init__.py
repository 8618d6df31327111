"""The array kernels of a fit, in torch. `runtime.devices.gpu_dispatch` sends calls here."""
