"""umap-learn's layouts. It takes seconds to import, so only the function that needs one imports this."""

import importlib.metadata

from umap_ext.upstream.redirection import original

# Older releases are allowed beside us, since scanpy's `ingest` needs them.
if (_version := importlib.metadata.version("umap-learn")).startswith(("0.5.", "0.6.0")):
    raise ImportError(
        f"This option runs a layout of umap-learn 0.6.1, but {_version} is installed: upgrade it"
    )

from umap.aligned_umap import build_neighborhood_similarities, expand_relations
from umap.distances import named_distances_with_gradients
from umap.layouts import optimize_layout_aligned_euclidean, optimize_layout_generic
from umap.spectral import spectral_layout, tswspectral_layout
from umap.umap_ import RECURSIVE_INIT_KWDS, noisy_scale_coords
from umap.umato import default_n_hubs, umato_embedding
from umap.utils import make_epochs_per_sample

simplicial_set_embedding = original("umap.umap_", "simplicial_set_embedding")  # `install` replaces this one
