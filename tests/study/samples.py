"""The results of a made-up study, whose answers can be read off."""

from umap_ext.study.columns import as_table, recall_shares
from umap_ext.study.grids import family_of, name_of


def fit(index, seconds, recall, repeat=0):
    setting = {"nearest_neighbor_backend" if index.islower() else "faiss_index_factory_str": index}
    return {
        "setting": name_of(setting),
        "family": family_of(setting),
        "n_neighbors": 25,
        "repeat": repeat,
        **{"neighbors": seconds - 0.5, "graph": 0.125, "init": 0.125, "layout": 0.25, "total": seconds},
        "recall": recall,
        "recall_histogram": recall_shares([recall]),
        "procrustes": 1.1 - recall,
        "procrustes_baseline": 0.1 * (1 + repeat),
        "parameters": {"n_neighbors": 25, **setting},
    }


RESULTS = as_table(
    [
        fit("exact", 10, 1),
        fit("pynndescent", 4, 0.98),
        fit("HNSW8", 1.5, 0.88),
        fit("HNSW8", 2, 0.93, repeat=1),
        fit("HNSW8", 30, 0.95, repeat=2),
        fit("HNSW4", 1, 0.7),
        fit("IVF4,Flat", 3, 0.8),
        {
            "setting": "junk",
            "family": "faiss",
            "n_neighbors": 25,
            "repeat": 0,
            "error": "junk",
            "parameters": {},
        },
    ],
    [],
)
