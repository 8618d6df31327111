"""Which of umap-learn's layouts the parameters ask for, and which options that layout cannot use."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from umap_ext.parameters import changed_options, has_own_geometry, is_flat

Params = Mapping[str, Any]

ADAPTATION = "negative_sample_scale_adaptation_samples"
SAMPLING = ("negative_selection_range", "negative_sample_scale", "exclude_graph_neighbors", ADAPTATION)
RESCALING = ("init_rescale", "init_scale_factor")
RECURSION = (
    "recursive_coarsening_ratio",
    "coarse_layout_weights",
    "coarsen_on_layout_weights",
    "recursive_init_kwds",
)


class Pipeline(NamedTuple):
    compatible: bool  # umap-learn 0.5's start and scaling
    optimizer: str

    @classmethod
    def of(cls, params: Params) -> Pipeline:
        asked, optimizer = params["compatibility_layout"], params["optimizer"]
        compatible = optimizer == "compatibility" if asked is None else bool(asked)
        if compatible and optimizer not in (None, "compatibility"):
            raise ValueError(
                f"optimizer={optimizer!r} contradicts compatibility_layout=True, which has its own optimiser"
            )
        return cls(compatible, optimizer or ("compatibility" if compatible else "adam"))

    def start(self, init: str) -> str:
        return init if init != "auto" else "spectral" if self.compatible else "recursive"


def tuning(params: Params, names: tuple[str, ...]) -> dict[str, Any]:
    """Return options in the plain types that umap-learn insists on."""
    casts: dict[str, Any] = {
        "exclude_graph_neighbors": bool,
        "coarsen_on_layout_weights": bool,
        "recursive_init_kwds": lambda kwds: dict(kwds or {}),
    }
    return {name: casts[name](params[name]) if name in casts else params[name] for name in names}


def check_upstream_parameters(params: Params, supervised: bool = False) -> None:
    """Raise the errors that need no data. umap-learn is imported only for an option that it alone knows."""
    pipeline = Pipeline.of(params)
    if params["densmap"] and not is_flat(params):
        raise ValueError("densmap=True needs the Euclidean output_metric")
    if params["umato"]:
        _check_umato(params, supervised)
    _reject_unused(params, pipeline)
    window = params["negative_selection_range"]
    if isinstance(window, bool) or (isinstance(window, float | np.floating) and window > 1):
        raise ValueError(
            f"negative_selection_range must be 'auto', a whole count, or a share up to 1.0, not {window!r}"
        )
    if params["recursive_init_kwds"]:
        from umap_ext.upstream.library import RECURSIVE_INIT_KWDS

        if unknown := set(params["recursive_init_kwds"]) - RECURSIVE_INIT_KWDS:
            raise ValueError(
                f"recursive_init_kwds has no {sorted(unknown)}; it takes {sorted(RECURSIVE_INIT_KWDS)}"
            )
    if not has_own_geometry(params):
        from umap_ext.bridge.output_metric import output_metric

        output_metric(params)


def _check_umato(params: Params, supervised: bool) -> None:
    init, epochs = params["init"], params["n_epochs"]
    conflicts = {
        "densmap": params["densmap"],
        "output_dens": params["output_dens"],
        "an output_metric other than Euclidean": not is_flat(params),
        "y, as it gives every edge the same weight": supervised,
        "a list of n_epochs": np.ndim(epochs) > 0,
        "n_epochs=0": np.ndim(epochs) == 0 and epochs == 0,
        "init='recursive' or 'tswspectral'": isinstance(init, str) and init in ("recursive", "tswspectral"),
    }
    for what, present in conflicts.items():
        if present:
            raise ValueError(f"umato=True does not work with {what}")


def _reject_unused(params: Params, pipeline: Pipeline) -> None:
    init = params["init"]
    recursive = isinstance(init, str) and pipeline.start(init) == "recursive"
    unused = [
        (SAMPLING, pipeline.optimizer == "compatibility", "with the compatibility optimiser"),
        (SAMPLING, params["densmap"], "with densmap=True"),
        (SAMPLING[1:], not is_flat(params), "with an output_metric other than Euclidean"),
        ((ADAPTATION,), pipeline.optimizer == "momentum", "with optimizer='momentum'"),
        (RESCALING + RECURSION, params["umato"], "with umato=True"),
        (RESCALING, pipeline.compatible, "in the compatibility layout"),
        (RECURSION, not recursive, "unless init is 'recursive'"),
        (("output_metric_kwds",), is_flat(params), "with the Euclidean output_metric"),
    ]
    for names, applies, where in unused:
        if applies and (changed := changed_options(params, names)):
            raise ValueError(f"{', '.join(changed)} would have no effect {where}")
