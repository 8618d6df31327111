"""Which of umap-learn's layouts the parameters ask for, and which options that layout cannot use."""

from typing import Any, NamedTuple

import numpy as np

from umap_ext.bridge.output_metric import output_metric
from umap_ext.parameters import Parameters, changed, is_flat, is_sphere

ADAPTATION = "negative_sample_scale_adaptation_samples"
SAMPLING = ("negative_selection_range", "negative_sample_scale", "exclude_graph_neighbors", ADAPTATION)
RESCALING = ("init_rescale", "init_scale_factor")
RECURSION = (
    "recursive_coarsening_ratio",
    "coarse_layout_weights",
    "coarsen_on_layout_weights",
    "recursive_init_kwds",
)
TUNING = ("optimizer", *SAMPLING, *RESCALING, *RECURSION)


class UpstreamMethod(NamedTuple):
    compatible: bool  # umap-learn 0.5's start and scaling
    optimizer: str

    @classmethod
    def of(cls, parameters: Parameters) -> UpstreamMethod:
        asked, optimizer = parameters.compatibility_layout, parameters.optimizer
        compatible = optimizer == "compatibility" if asked is None else bool(asked)
        if compatible and optimizer not in (None, "compatibility"):
            raise ValueError(
                f"optimizer={optimizer!r} contradicts compatibility_layout=True, which has its own optimiser"
            )
        return cls(compatible, optimizer or ("compatibility" if compatible else "adam"))

    def start(self, init: str) -> str:
        return init if init != "auto" else "spectral" if self.compatible else "recursive"


def uses_upstream_layout(parameters: Parameters) -> bool:
    """Changing an option that only umap-learn's layouts have hands the layout to it."""
    tuned = changed(parameters, ("umato", *TUNING))
    return bool(tuned or parameters.compatibility_layout) or not (
        is_flat(parameters) or is_sphere(parameters)
    )


def tuning(parameters: Parameters, names: tuple[str, ...]) -> dict[str, Any]:
    """Return options in the plain types that umap-learn insists on."""
    casts: dict[str, Any] = {
        "exclude_graph_neighbors": bool,
        "coarsen_on_layout_weights": bool,
        "recursive_init_kwds": lambda kwds: dict(kwds or {}),
    }
    return {name: casts.get(name, lambda value: value)(getattr(parameters, name)) for name in names}


def check_upstream_parameters(parameters: Parameters, supervised: bool = False) -> None:
    """Raise the errors that need no data. umap-learn is imported only for an option that it alone knows."""
    method = UpstreamMethod.of(parameters)
    if parameters.densmap and not is_flat(parameters):
        raise ValueError("densmap=True needs the Euclidean output_metric")
    if parameters.umato:
        _check_umato(parameters, supervised)
    _reject_unused(parameters, method)
    window = parameters.negative_selection_range
    if isinstance(window, bool) or (isinstance(window, float | np.floating) and window > 1):
        raise ValueError(
            f"negative_selection_range must be 'auto', a whole count, or a share up to 1.0, not {window!r}"
        )
    if parameters.recursive_init_kwds:
        from umap_ext.upstream.library import RECURSIVE_INIT_KWDS

        if unknown := set(parameters.recursive_init_kwds) - RECURSIVE_INIT_KWDS:
            raise ValueError(
                f"recursive_init_kwds has no {sorted(unknown)}; it takes {sorted(RECURSIVE_INIT_KWDS)}"
            )
    if not (is_flat(parameters) or is_sphere(parameters)):
        output_metric(parameters)


def _check_umato(parameters: Parameters, supervised: bool) -> None:
    init, epochs = parameters.init, parameters.n_epochs
    conflicts = {
        "densmap": parameters.densmap,
        "output_dens": parameters.output_dens,
        "an output_metric other than Euclidean": not is_flat(parameters),
        "y, as it gives every edge the same weight": supervised,
        "a list of n_epochs": np.ndim(epochs) > 0,
        "n_epochs=0": np.ndim(epochs) == 0 and epochs == 0,
        "init='recursive' or 'tswspectral'": isinstance(init, str) and init in ("recursive", "tswspectral"),
    }
    for what, present in conflicts.items():
        if present:
            raise ValueError(f"umato=True does not work with {what}")


def _reject_unused(parameters: Parameters, method: UpstreamMethod) -> None:
    init = parameters.init
    recursive = isinstance(init, str) and method.start(init) == "recursive"
    unused = [
        (SAMPLING, method.optimizer == "compatibility", "with the compatibility optimiser"),
        (SAMPLING, parameters.densmap, "with densmap=True"),
        (SAMPLING[1:], not is_flat(parameters), "with an output_metric other than Euclidean"),
        ((ADAPTATION,), method.optimizer == "momentum", "with optimizer='momentum'"),
        (RESCALING + RECURSION, parameters.umato, "with umato=True"),
        (RESCALING, method.compatible, "in the compatibility layout"),
        (RECURSION, not recursive, "unless init is 'recursive'"),
        (("output_metric_kwds",), is_flat(parameters), "with the Euclidean output_metric"),
    ]
    for names, applies, where in unused:
        if applies and (unheeded := changed(parameters, names)):
            raise ValueError(f"{', '.join(unheeded)} would have no effect {where}")
