"""The array kernels of a fit, in torch. `runtime.devices.with_twin` sends the stages here."""
