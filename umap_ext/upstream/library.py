"""All that is used of umap-learn. It takes seconds to import, so only the function that needs it does."""

from umap.aligned_umap import build_neighborhood_similarities, expand_relations
from umap.distances import get_discrete_params, named_distances, named_distances_with_gradients
from umap.layouts import optimize_layout_aligned_euclidean, optimize_layout_generic
from umap.spectral import spectral_layout, tswspectral_layout
from umap.umap_ import RECURSIVE_INIT_KWDS, noisy_scale_coords
from umap.umato import default_n_hubs, umato_embedding
from umap.utils import make_epochs_per_sample

from umap_ext.upstream.redirection import original

simplicial_set_embedding = original("umap.umap_").simplicial_set_embedding  # `install` replaces this one
