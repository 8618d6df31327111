import dataclasses

import numpy as np
import pytest

from umap_ext import UMAP
from umap_ext.data.constraints import ParameterError, check_fields
from umap_ext.parameters import Parameters

NAMES = [field.name for field in dataclasses.fields(Parameters) if field.name != "device"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [object(), np.nan, -np.inf, 1j])
def test_every_parameter_names_itself_when_its_value_is_nonsense(name, value):
    with pytest.raises(ParameterError, match=f"^{name} must be .*, not "):
        UMAP(**{name: value}).fit(np.eye(20))


@pytest.mark.parametrize(
    ("name", "good", "bad", "text"),
    [
        ("n_neighbors", [2, np.int8(9), 10_000], [1, 2.0, "2", None], "a whole number from 2 to 10,000,"),
        ("n_components", [1, 2.0], [0, 2.5], "a whole number from 1 to 1,024,"),
        ("spread", [1e-9, np.float32(3)], [0, np.inf, np.ones(2)], "a finite number above 0,"),
        ("target_recall", [1, 0.5, None], [0, 1.1], "above 0 up to 1 or None,"),
        ("disconnection_distance", [0, np.inf], [-1], "a finite number from 0, inf or None,"),
        ("unique", [True, 0, np.True_], [2, "yes", None], "a bool,"),
        ("transform_mode", ["graph"], ["Graph", ["graph"]], "'embedding' or 'graph',"),
        (
            "random_state",
            [0, 2**32 - 1, np.random.default_rng(0), None],
            [-1, 2**32, 1.0],
            "a Generator or None,",
        ),
    ],
)
def test_ranges_and_their_wording(name, good, bad, text):
    for value in good:
        check_fields(Parameters(**{name: value}))
    for value in bad:
        with pytest.raises(ParameterError, match=text):
            check_fields(Parameters(**{name: value}))
