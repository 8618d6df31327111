"""Which of Faiss's metrics orders rows as ours does, and the form in which it needs them."""

from dataclasses import dataclass

import numpy as np

from umap_ext.distances.dense import LARGEST
from umap_ext.distances.table import METRICS, metric_info
from umap_ext.neighbors.backends.faiss.strings import is_uncompressed
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats

ALMOST_ZERO = np.float32(1e-20)  # stands for 0 where Faiss would divide 0 by 0


@dataclass(frozen=True)
class FaissMetric:
    name: str
    power: float = 0.0
    scale: Array | None = None  # of each column

    @classmethod
    def serving(cls, space: Space, factory: str, string: str) -> FaissMetric:
        """Return the metric for a space, or say why the index `factory`, fitted as `string`, has none."""
        ours = space.geometry or space.metric.name
        if (name := metric_info(ours).faiss) is None:
            served = ", ".join(name for name, info in METRICS.items() if info.faiss)
            raise ValueError(
                f"Faiss has no metric {getattr(ours, '__name__', ours)!r}. It serves those that reduce to "
                f"Euclidean distance, such as cosine, and {served}."
            )
        if name not in ("L2", "INNER_PRODUCT") and (not is_uncompressed(string) or "_HNSW" in string):
            raise ValueError(
                f"The Faiss index {factory!r} cannot serve the {space.metric.name} metric, which needs "
                "plain rows in a plain index: use Flat, HNSW32, NSG32 or IVF<n>,Flat"
            )
        if space.geometry or name in ("Jaccard", "JensenShannon"):
            return cls(name)
        rows, kwds = space.dense_rows, space.metric.kwds
        power = float(kwds.get("p", 2))
        scale = np.asarray(kwds.get("w", np.ones(rows.shape[1]))) ** (1 / power)
        # Rows near unit size keep powers and products within float32.
        sizes = np.abs(rows[:: -(-len(rows) // 256)] * scale)
        usual = np.median(sizes[sizes > 0]) if (sizes > 0).any() else 1.0
        return cls(name, power, scale * 2.0 ** -np.round(np.log2(usual)))

    def prepare(self, rows: Array) -> Floats:
        if self.scale is not None:
            rows = np.clip(rows * self.scale, -np.float32(LARGEST), np.float32(LARGEST))
        if self.name == "Jaccard":  # Faiss's is weighted
            rows = np.where(rows != 0, np.float32(1), ALMOST_ZERO)
        elif self.name in ("Canberra", "BrayCurtis"):
            rows = np.where(np.abs(rows) < ALMOST_ZERO, ALMOST_ZERO, rows)
        elif self.name == "JensenShannon":
            if (rows < 0).any():
                raise ValueError("The jensen_shannon metric needs values that are not negative")
            rows = rows + np.float64(np.finfo(np.float32).eps)
            rows = np.maximum(rows / rows.sum(axis=1, keepdims=True), ALMOST_ZERO)
        return np.ascontiguousarray(rows, np.float32)
