"""The settings to compare. A setting is a dict of `UMAP` parameters."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from umap_ext.metrics.checks import check_count

type Setting = dict[str, Any]

BACKEND, FACTORY = "nearest_neighbor_backend", "faiss_index_factory_str"
BASELINE = "pynndescent"


def faiss_setting(factory: str, **kwds: int) -> Setting:
    return {FACTORY: factory, "faiss_kwds": kwds}


def _without_faiss() -> list[Setting]:
    return [
        {BACKEND: "exact"},
        {BACKEND: "auto"},
        {BACKEND: "auto", "target_recall": 0.99},
        {BACKEND: BASELINE},
    ]


def _subquantizer_counts(width: int) -> list[int]:
    """Return up to three divisors of the width, evenly spread on a log scale."""
    divisors = np.flatnonzero(check_count("n_features", width) % np.arange(1, width + 1) == 0) + 1
    misses = np.abs(np.log(divisors) - np.log(width) * np.array([[0.4], [0.6], [0.8]]))
    return np.unique(divisors[misses.argmin(axis=1)]).tolist()


def _nlist(rows: int, factor: int) -> int:
    return min(round(factor * check_count("n_samples", rows) ** 0.5), rows)


def short_grid(n_samples: int, n_features: int) -> list[Setting]:
    """Return the default grid: exact search, the automatic index, PyNNDescent and three from Faiss.

    Parameters
    ----------
    n_samples, n_features : int
        The shape of the data, which sizes the IVF-PQ index.

    Examples
    --------
    >>> from umap_ext import study
    >>> study.short_grid(70_000, 784)[-1]
    {'faiss_index_factory_str': 'IVF265,PQ196x4fs', 'faiss_kwds': {'nprobe': 16}}
    """
    nlist = _nlist(n_samples, 1)
    return [
        *_without_faiss(),
        faiss_setting("HNSW16", efConstruction=20, efSearch=32),
        faiss_setting("HNSW32", efConstruction=40, efSearch=128),
        faiss_setting(f"IVF{nlist},PQ{_subquantizer_counts(n_features)[-1]}x4fs", nprobe=min(16, nlist)),
    ]


def published_grid(n_samples: int, n_features: int) -> list[Setting]:
    """Return the HNSW and IVF-PQ grids of Foti (2024), after the settings that do not use Faiss.

    Parameters
    ----------
    n_samples, n_features : int
        The shape of the data, which sizes the IVF-PQ indexes.

    Examples
    --------
    >>> from umap_ext import study
    >>> len(study.published_grid(70_000, 784))
    200
    """
    graphs = product((4, 16, 24, 32, 64), (10, 20, 40, 80), (1, 4, 8, 16, 32, 64, 128, 256))
    nlists = sorted({_nlist(n_samples, factor) for factor in (1, 2, 4)})
    return [
        *_without_faiss(),
        *(
            faiss_setting(f"HNSW{links}", efConstruction=build, efSearch=search)
            for links, build, search in graphs
        ),
        *(
            faiss_setting(f"IVF{nlist},PQ{codes}x4fs", nprobe=probes)
            for nlist, codes, probes in product(nlists, _subquantizer_counts(n_features), (1, 16, 32, 100))
            if probes <= nlist
        ),
    ]


NAMED_GRIDS = {"short": short_grid, "published": published_grid}


def check_grid(grid: Any) -> list[Setting]:
    settings = list(grid) if np.iterable(grid) else []
    if not settings or not all(isinstance(setting, Mapping) for setting in settings):
        raise ValueError(
            f'grid must be "short", "published" or a list of dicts of UMAP parameters, not {grid!r}'
        )
    return [dict(setting) for setting in settings]


def _index_name(setting: Setting) -> str:
    backend, use_pynndescent = setting.get(BACKEND, "auto"), setting.get("use_pynndescent")
    if setting.get(FACTORY):
        return str(setting[FACTORY])
    if backend == "auto" and (use_pynndescent is not None or setting.get("faiss_kwds")):
        return BASELINE if use_pynndescent else "faiss"
    return str(getattr(backend, "name", backend))


def family_of(setting: Setting) -> str:
    """Name the kind of index, by which plots group settings."""
    name = _index_name(setting)
    if not setting.get(FACTORY):
        return name
    if "IVF" in name:
        return "IVF-PQ" if "PQ" in name.partition("IVF")[2] else "IVF"
    return "HNSW" if "HNSW" in name else "faiss"


def name_of(setting: Setting) -> str:
    """Name a setting in short, as in "HNSW16 efSearch=32"."""
    rest = {key: value for key, value in setting.items() if key not in (BACKEND, FACTORY, "use_pynndescent")}
    if isinstance(rest.get("faiss_kwds"), Mapping):
        rest = {**rest.pop("faiss_kwds"), **rest}
    return " ".join([_index_name(setting), *(f"{key}={rest[key]!r}" for key in sorted(rest))])
