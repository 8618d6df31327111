"""The `score` command."""

import contextlib
import json
import math
import sys
from pathlib import Path

from umap_ext.cli.loading import InputFile, choose_metric
from umap_ext.cli.options import Input, ScaleOptions, ScoreOptions
from umap_ext.cli.terminal import say, working
from umap_ext.files.positions import read_positions
from umap_ext.metrics.projection import check_neighborhood_size, projection_scores
from umap_ext.metrics.report import score_text


def score(source: Input, map_path: Path, options: ScoreOptions, scaling: ScaleOptions) -> None:
    metric, k = choose_metric(source, options.metric), options.k
    with contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
        file = InputFile(source, metric, scaling=scaling)
        Y, labels = read_positions(map_path, file.data), file.targets()
        check_neighborhood_size(k, len(Y))
        X = file.features()
    with working("Scoring"):
        scores = projection_scores(
            X, Y, labels, k, metric=metric, sample_size=options.sample_size, n_jobs=source.run.n_jobs
        )
    if options.json:
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in scores.items()}))
        return
    rows = "every row" if len(scores.rows) == len(Y) else f"a sample of {len(scores.rows):,} rows"
    say(f"Scores with {k} neighbours, the {metric} metric and {rows}:")
    print("\n".join(f"  {name:<25}{score_text(name, scores)}" for name in scores))
