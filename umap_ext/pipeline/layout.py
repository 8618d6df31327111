"""Choose the optimiser that the parameters ask for, and run it."""

import dataclasses

from umap_ext.bridge.layout import lay_out_upstream
from umap_ext.bridge.options import UpstreamMethod, uses_upstream_layout
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.radii import log_radii, log_radii_on_map
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.embedding import lay_out, update_layout
from umap_ext.layout.initialization import Locator
from umap_ext.layout.settings import Density, Layout, LayoutSettings
from umap_ext.layout.sphere import lay_out_on_sphere
from umap_ext.layout.supervised import lay_out_classes
from umap_ext.parameters import Parameters, is_flat
from umap_ext.runtime.arrays import Array, Csr
from umap_ext.runtime.progress import Stopwatch


def lay_out_graph(
    edges: Csr,
    locate: Locator | None,
    parameters: Parameters,
    settings: LayoutSettings,
    watch: Stopwatch,
    vertices: Vertices | None = None,
    label_model: LabelModel | None = None,
    known: int = 0,
) -> Layout:
    """densMAP and UMATO need `vertices`. In an update, the first `known` are on the map already."""
    radii, upstream = None, uses_upstream_layout(parameters)
    if vertices is not None and (parameters.densmap or parameters.output_dens):
        radii = log_radii(vertices.neighbors, edges, 2)
    if radii is not None and parameters.densmap:
        density = Density(radii, parameters.dens_lambda, parameters.dens_frac, parameters.dens_var_shift)
        settings = dataclasses.replace(settings, density=density)

    def lay_out_flat(settings: LayoutSettings) -> Layout:
        if label_model is None or locate is None:
            return lay_out(edges, locate, settings, watch)
        return lay_out_classes(edges, locate, *label_model.classes, label_model.weight_ratio, settings, watch)

    # Our optimiser can go on from umap-learn's flat maps too, unless their forces were other than UMAP's.
    if known and is_flat(parameters) and not (parameters.umato or (parameters.densmap and upstream)):
        layout = update_layout(edges, known, settings, watch)
    elif upstream:
        with watch.stage("layout"):
            layout = lay_out_upstream(edges, locate, vertices, settings, parameters, known)
    elif is_flat(parameters):
        layout = lay_out_flat(settings)
    else:
        layout = lay_out_on_sphere(edges, lay_out_flat, known, settings, watch)
    if radii is None or not parameters.output_dens:
        return layout
    # umap-learn 0.5 averages plain distances on the map, and squared ones in the data.
    power = 1 if UpstreamMethod.of(parameters).compatible else 2
    on_map = log_radii_on_map(layout.positions, parameters.n_neighbors, power, settings.seed)
    return dataclasses.replace(layout, radii=(radii, on_map))


def by_row(layout: Layout, vertex_of_row: Array) -> Layout:
    radii = layout.radii and (layout.radii[0][vertex_of_row], layout.radii[1][vertex_of_row])
    snapshots = [positions[vertex_of_row] for positions in layout.snapshots]
    return Layout(layout.positions[vertex_of_row], snapshots, radii, layout.extras)
