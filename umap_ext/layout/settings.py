"""What a layout is asked for, and what it returns."""

from dataclasses import dataclass, field, replace
from typing import Any

from umap_ext.layout.curve import Curve
from umap_ext.runtime.arrays import Array, Floats


@dataclass(frozen=True)
class Density:
    """What densMAP asks for."""

    radii: Array  # each vertex's log radius in the data; NaN if it has no edge
    strength: float
    share: float  # of the epochs, at their end
    variance_shift: float


@dataclass(frozen=True)
class LayoutSettings:
    n_components: int
    curve: Curve
    seed: int
    init: str | Array = "auto"
    epochs: int | None = None
    snapshots: tuple[int, ...] | None = None  # epochs after which to keep a copy, in rising order
    learning_rate: float = 1.0
    repulsion_strength: float = 1.0
    negative_sample_rate: float = 5.0
    density: Density | None = None
    radius: float = 0.0  # of a sphere round the origin that holds the positions, if there is one
    verbose: bool = False
    tqdm_kwds: dict[str, Any] = field(default_factory=dict)

    @property
    def automatic_init(self) -> bool:
        return isinstance(self.init, str) and self.init in ("auto", "recursive")

    def init_only(self) -> LayoutSettings:
        """Ask for the initialisation alone, on which another layout will build."""
        return replace(self, epochs=0, snapshots=None, verbose=False)


@dataclass(frozen=True)
class Layout:
    positions: Floats
    snapshots: list[Floats] = field(default_factory=list)
    radii: tuple[Array, Array] | None = None  # densMAP's log radii of each vertex, in the data and on the map
    extras: dict[str, Array] = field(default_factory=dict)  # further fitted attributes, by name
