import numpy as np
import pytest

from umap_ext import UMAP
from umap_ext.bridge.options import check_upstream_parameters


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"compatibility_layout": True, "optimizer": "adam"}, "contradicts"),
        ({"compatibility_layout": True, "negative_sample_scale": 2.0}, "negative_sample_scale would have no"),
        ({"compatibility_layout": True, "init_rescale": "per_axis"}, "init_rescale would have no"),
        ({"compatibility_layout": True, "recursive_coarsening_ratio": 2}, "unless init is 'recursive'"),
        ({"init": np.zeros((5, 2)), "coarsen_on_layout_weights": False}, "unless init is 'recursive'"),
        ({"densmap": True, "exclude_graph_neighbors": True}, "no effect with densmap"),
        ({"optimizer": "momentum", "negative_sample_scale_adaptation_samples": 0}, "momentum"),
        ({"densmap": True, "output_metric": "haversine"}, "needs the Euclidean"),
        ({"negative_selection_range": 2.5}, "negative_selection_range must be"),
        ({"recursive_init_kwds": {"depth": 2}}, "has no .'depth'"),
        ({"output_metric_kwds": {"p": 2}}, "output_metric_kwds would have no"),
        ({"umato": True, "densmap": True}, "does not work with densmap"),
        ({"umato": True, "n_epochs": [5, 10]}, "a list of n_epochs"),
        ({"umato": True, "init": "recursive"}, "init='recursive'"),
        ({"umato": True, "init_scale_factor": 2}, "no effect with umato"),
        ({"output_metric": "jaccard"}, "has no gradient"),
        ({"output_metric": "haversine", "n_components": 3}, "needs n_components=2"),
        ({"output_metric": "hyperboloid", "output_metric_kwds": {"p": 2}}, "no p in output_metric_kwds"),
        ({"output_metric": "seuclidean", "n_components": 3}, r"shape \(3,\)"),
        ({"output_metric": lambda x, y: x[0] - y[0]}, "a distance and its gradient"),
        ({"output_metric": lambda x, y: open(x).read()}, "numba can compile"),  # noqa: SIM115
    ],
)
def test_contradiction_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        check_upstream_parameters(UMAP(**params))


def test_umato_refuses_targets():
    with pytest.raises(ValueError, match="does not work with y"):
        check_upstream_parameters(UMAP(umato=True), supervised=True)


def test_fit_checks_too(few_digits):
    with pytest.raises(ValueError, match="contradicts"):
        UMAP(compatibility_layout=True, optimizer="momentum").fit(few_digits[0])
