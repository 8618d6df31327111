"""What a fitted model chose, what it took, and how good its map is."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np

import umap_ext
from umap_ext.metrics.checks import check_labels, check_map, labelled_rows
from umap_ext.metrics.pairwise import Pairwise, pairwise_of_space
from umap_ext.metrics.projection import Scores, applicable_scores, score_map
from umap_ext.parameters import Parameters, is_flat
from umap_ext.pipeline.fitted import FittedMap
from umap_ext.runtime.threads import use_threads

NEIGHBORS = 7
# Rows are sampled to keep within this many multiplications: about a second on two cores.
AFFORDABLE = 1.5e11
PAIR_OVERHEAD = 300  # ranking a pair takes as long as this many multiplications
SMALLEST_SAMPLE = 200
LOWER_IS_BETTER = ("scale_normalized_stress", "local_procrustes")


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `UMAP.report`. It prints as text, and shows as a table in a notebook.

    Attributes
    ----------
    n_rows : int
    index, metric : str or None
        The backend that found the neighbours, and the metric. None for a combined model.
    recall, low_recall : float or None
        The mean over sampled rows, and their 5th percentile.
    times : dict
        Seconds for each stage of the fit.
    scores : Scores or None
        Those of `projection_scores` that the model allows; on large data, from a sample.
    notes : list of str
        How the scores were measured, and why any are missing.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import UMAP
    >>> X, y = load_iris(return_X_y=True)
    >>> report = UMAP(random_state=0).fit(X).report(y)
    >>> report.index, report.recall, report.scores["trustworthiness"] > 0.95
    ('exact', 1.0, True)
    """

    n_rows: int
    index: str | None
    metric: str | None
    recall: float | None
    low_recall: float | None
    times: dict[str, float]
    scores: Scores | None
    notes: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return umap_ext._new, ("Report",), vars(self)

    def _sections(self) -> dict[str, dict[str, str]]:
        search = {"rows": f"{self.n_rows:,}"}
        if self.index is not None:
            search |= {"metric": str(self.metric), "index": self.index, "recall": f"{self.recall:.3f}"}
        if self.low_recall is not None and not np.isnan(self.low_recall):
            search["recall, 5th percentile"] = f"{self.low_recall:.3f}"
        sections = {"Model": search, "Seconds": {stage: f"{time:.3f}" for stage, time in self.times.items()}}
        if self.scores:
            sections["Map"] = {name: score_text(name, self.scores) for name in self.scores}
        return sections

    def __repr__(self) -> str:
        lines = []
        for title, entries in self._sections().items():
            lines += [title, *(f"  {name:<25}{value}" for name, value in entries.items())]
        return "\n".join(lines + self.notes)

    def _repr_html_(self) -> str:
        def line(tag: str, *cells: str) -> str:
            return "".join(f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)

        lines = []
        for title, entries in self._sections().items():
            lines += [line("th", title, ""), *(line("td", *entry) for entry in entries.items())]
        table = "".join(f"<tr>{cells}</tr>" for cells in lines)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The classes keep Jupyter from typesetting a name that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{table}</table>{notes}</div>'


def score_text(name: str, scores: Scores) -> str:
    error = f" +/- {scores.errors[name]:.4f}" if scores.errors[name] else ""
    return f"{scores[name]:.4f}{error}{' (lower is better)' if name in LOWER_IS_BETTER else ''}"


def report_map(fitted: FittedMap, labels: Any, parameters: Parameters) -> Report:
    """Score a map on the rows that its index holds."""
    notes: list[str] = []
    with use_threads(parameters.n_jobs):
        scores = _score(fitted, labels, is_flat(parameters), notes)
    count, times = len(fitted.original), dict(fitted.times)
    if fitted.vertices is None:
        return Report(count, None, None, None, None, times, scores, notes)
    index = fitted.index
    metric = getattr(index.space.metric.name, "__name__", str(index.space.metric.name))
    return Report(count, index.backend.name, metric, index.recall, index.low_recall, times, scores, notes)


def _score(fitted: FittedMap, labels: Any, flat: bool, notes: list[str]) -> Scores | None:
    """Return the scores that the model allows, and add to `notes` what a reader must know of them."""
    if fitted.layout is None:
        notes.append('There is no map to score, as transform_mode is "graph".')
        return None
    Y = check_map(fitted.positions, "embedding_")
    count = len(Y)
    labelled = np.arange(count) if labels is None else labelled_rows(check_labels(labels, count))
    if (k := min(NEIGHBORS, (count - 1) // 2, len(labelled) - 1)) < 1:
        notes.append(
            "There are too few rows to score." if count < 3 else "There are too few labels to score."
        )
        return None
    data, size = _pairwise(fitted, notes), None
    if data is not None:
        size = max(int(AFFORDABLE / (count * (data.cost + PAIR_OVERHEAD))), SMALLEST_SAMPLE)
    scores = score_map(data, Y, labels, k, applicable_scores(data is not None, labels is not None), size, 0)
    if scores:
        sample = f"a sample of {len(scores.rows):,} rows, with standard errors"
        notes.append(f"Scores use {k} neighbours and {sample if len(scores.rows) < count else 'every row'}.")
    if scores and not flat:
        notes.append("Distance on the map is taken as Euclidean, which output_metric is not.")
    if labels is None:
        notes.append("Pass labels for neighborhood_hit and distance_consistency.")
    elif seen := np.count_nonzero(fitted.supervised_rows[labelled]):
        notes.append(
            f"The labels or values given to fit shaped this map, for {seen:,} of the {len(labelled):,} "
            "labelled rows. So neighborhood_hit and distance_consistency are no evidence of classes in the "
            "data: score only rows whose labels the fit has not seen."
        )
    return scores


def _pairwise(fitted: FittedMap, notes: list[str]) -> Pairwise | None:
    if fitted.vertices is None:
        kind = "A combined model has no rows of its own"
    elif fitted.index.space.metric.is_precomputed:
        kind = "The model does not keep all precomputed distances"
    else:
        return pairwise_of_space(fitted.index.space)
    notes.append(f"{kind}: use metrics.projection_scores to compare its map with the data.")
    return None
