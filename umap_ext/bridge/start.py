"""Where umap-learn's optimisers begin: its own start where that is sound, and ours elsewhere."""

import dataclasses
import warnings

import numpy as np
from scipy.sparse.csgraph import connected_components

from umap_ext.bridge.options import UpstreamMethod
from umap_ext.layout.embedding import lay_out
from umap_ext.layout.initialization import Locator, normalize_init
from umap_ext.layout.settings import LayoutSettings
from umap_ext.parameters import Parameters
from umap_ext.runtime.arrays import Array, Csr, Floats
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.progress import Stopwatch

LANCZOS_STEPS = 4_000  # about as many products with the graph are spent before the eigensolver is given up
FEW_VERTICES = 16  # beyond one for each component


def choose_start(
    edges: Csr, locate: Locator | None, settings: LayoutSettings, parameters: Parameters
) -> tuple[str | Array, Floats | None]:
    """Return umap-learn's `init`, and the coordinates that it orients a recursive start by."""
    method, init = UpstreamMethod.of(parameters), settings.init
    if not isinstance(init, str):
        spread_out = normalize_init(init)  # a start of equal or collinear points would never unfold
        flat = np.linalg.matrix_rank(spread_out) < settings.n_components
        noise = np.random.default_rng(settings.seed).standard_normal(init.shape, np.float32)
        return spread_out + np.float32(1e-3) * noise if flat else init, None
    name, few = method.start(init), edges.shape[0] < FEW_VERTICES + settings.n_components
    if name == "random":
        return name, None
    if name == "recursive" and not few:
        if locate is not None and any("anchor" in key for key in parameters.recursive_init_kwds or {}):
            return name, coordinates(locate, edges.shape[0])
        # Our principal components have their far outliers drawn in, which keeps the map bounded.
        return name, _own_start(edges, locate, settings, "spectral" if locate is None else "pca")
    if name == "pca":
        return _own_start(edges, locate, settings, name), None
    start = None if few else _spectral_start(edges, settings, name, method.compatible)
    return _own_start(edges, locate, settings, "spectral") if start is None else start, None


def coordinates(locate: Locator, count: int) -> Floats:
    """Return dense coordinates of the vertices under any metric: their rows, or distances to landmarks."""
    return locate(Groups.of(np.arange(count)))


def _own_start(edges: Csr, locate: Locator | None, settings: LayoutSettings, init: str) -> Floats:
    bare = dataclasses.replace(settings.init_only(), init=init)
    start = lay_out(edges, locate, bare, Stopwatch()).positions
    # The vertices of a small separate part may coincide, and would then feel no force from each other.
    noise = np.random.default_rng(settings.seed).standard_normal(start.shape, np.float32)
    return start + np.float32(1e-3 * settings.curve.unit) * noise


def _spectral_start(edges: Csr, settings: LayoutSettings, name: str, compatible: bool) -> Floats | None:
    """Return umap-learn's eigenvectors, unless they would be arbitrary or take unbounded time."""
    from umap_ext.upstream.library import noisy_scale_coords, spectral_layout, tswspectral_layout

    degrees = np.asarray(edges.sum(axis=1))
    # With equal degrees ARPACK's first vector is a solution, and it goes on from an unseeded one.
    if connected_components(edges)[0] > 1 or np.allclose(degrees, degrees[0]):
        return None
    solve = spectral_layout if name == "spectral" else tswspectral_layout
    rng = np.random.RandomState(settings.seed)
    restarts = max(int(LANCZOS_STEPS / len(degrees) ** 0.5), 10)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Spectral initialisation failed")
        try:
            vectors = solve(
                None, edges, settings.n_components, rng, maxiter=restarts, compatibility_layout=compatible
            )
        except UserWarning:
            return None
    return noisy_scale_coords(vectors, rng)
