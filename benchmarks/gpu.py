"""Every figure for a GPU: warm fits, copies included, beside other UMAPs; then the published networks.

python -m benchmarks.gpu data
python -m benchmarks.gpu data mnist 1000000 --peers torchdr --picture maps.png

A case is a data set, a number of synthetic rows, "transformer" (the published preset on TREC) or "pat" (the
five variants on MNIST). The quality floor is set by umap-learn's two pipelines, which run on up to 100,000
rows, or else by our map on the CPU. TorchDR is compared under Euclidean distance only, and needs the GPU
build of Faiss, or KeOps, for many rows.
"""

import argparse
import importlib.util
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import parametric, projections
from benchmarks.arguments import make_parser, run
from benchmarks.contenders import OURS, PEERS, estimator, title
from benchmarks.datasets import Dataset, available, load
from benchmarks.fit import WARM_UP_ROWS, draw_maps
from benchmarks.floor import SCORES, below_floor, floor_scores
from benchmarks.projection_protocol import published_split
from benchmarks.scaling import clustered_rows
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext.metrics.projection import SCORE_INPUTS
from umap_ext.neural.neural_projection.parameters import PAT_VARIANTS
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.devices import torch_device

TRANSFORMER, PAT = "transformer", "pat"
CASES = ("mnist", "1000000", "10000000", TRANSFORMER, PAT)
NETWORK_SETS = {TRANSFORMER: "trec_distilroberta", PAT: "mnist"}
CPU, TORCHDR = "cpu", "torchdr"
PATIENCE = 8.0  # seconds of fitting after which a case is not repeated
MOST_FOR_UMAP_LEARN = 100_000  # rows

Map = tuple[str, Array, Array | None]


def build(contender: str, data: Dataset, device: str) -> Any:
    if contender in PEERS:
        return estimator(contender, metric=data.metric)
    if contender != TORCHDR:
        return estimator(OURS, metric=data.metric, device="cpu" if contender == CPU else device)
    import torchdr

    # With neither library it holds all distances at once.
    others = "keops" if torchdr.utils.pykeops else None
    backend = "faiss" if hasattr(torchdr.utils.faiss, "StandardGpuResources") else others
    return torchdr.UMAP(n_neighbors=15, device=str(torch_device(device)), backend=backend, random_state=0)


def best_fit(contender: str, data: Dataset, device: str) -> tuple[Any, Array, float]:
    build(contender, data, device).fit_transform(data.X[:WARM_UP_ROWS])
    times: list[float] = []
    while len(times) < 5 and sum(times) < PATIENCE:
        model = build(contender, data, device)
        positions, seconds = timed(partial(model.fit_transform, data.X))
        times.append(seconds)
    return model, positions, min(times)


def reason_to_skip(contender: str, data: Dataset) -> str | None:
    if contender == TORCHDR and importlib.util.find_spec(TORCHDR) is None:
        return "not installed"
    if contender == TORCHDR and data.metric != "euclidean":
        return "not Euclidean"
    return "too many rows" if contender in PEERS and data.X.shape[0] > MOST_FOR_UMAP_LEARN else None


def compare_fits(case: str, data: Dataset, peers: Sequence[str], device: str) -> list[Map]:
    gpu, maps, seconds, scores = torch_device(device), [], {}, {}
    print_header(case, "time", "of ours", "stages, ms", "GPU GB", "recall", *SCORES)
    for contender in (OURS, *peers):
        if reason := reason_to_skip(contender, data):
            print_row(title(contender), reason)
            continue
        if on_gpu := contender in (OURS, TORCHDR) and gpu.type == "cuda":
            torch.cuda.init()  # or there are no statistics to reset
            torch.cuda.empty_cache()  # Faiss cannot use what torch keeps
            torch.cuda.reset_peak_memory_stats(gpu)
        try:
            model, positions, seconds[contender] = best_fit(contender, data, device)
        except (
            RuntimeError,
            MemoryError,
        ) as error:  # mostly for want of memory; the other figures still count
            print_row(title(contender), f"failed: {error!r:.200}")
            continue
        scores[contender] = floor_scores(data, positions)
        print_row(
            title(contender) + (f", backend={model.backend}" if contender == TORCHDR else ""),
            duration(seconds[contender]),
            f"{seconds[contender] / seconds[OURS]:.1f}x" if OURS in seconds else "",
            " ".join(f"{1000 * time:.0f}" for time in list(getattr(model, "times", {}).values())[:-1]),
            f"{torch.cuda.max_memory_allocated(gpu) / 1e9:.1f}" if on_gpu else "",
            getattr(model, "recall_", ""),
            *(scores[contender].get(name, "") for name in SCORES),
        )
        maps.append((f"{case}: {title(contender)}", positions, data.y))
        del model
    setting = [name for name in PEERS if name in scores] or [name for name in scores if name == CPU]
    if setting and OURS in scores:
        low = below_floor(scores[OURS], [scores[name] for name in setting])
        print(f"\nBelow the floor of {' and '.join(map(title, setting))}: {', '.join(low) or 'nothing'}")
    return maps


def score_pats(folder: Path, device: str) -> None:
    train, test = published_split(folder, NETWORK_SETS[PAT], folder)
    options = argparse.Namespace(device=device, epochs=None, seed=0)
    print_header(NETWORK_SETS[PAT], *SCORE_INPUTS, "miss", "fit", "project")
    for architecture in PAT_VARIANTS:
        print_row(architecture, *projections.measure(architecture, train, test, options))


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, (TORCHDR, CPU, *PEERS))
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--picture", type=Path, help="draw the maps into this file")
    args, maps = parser.parse_args(argv), []
    gpu = torch_device(args.device)
    print(f"{torch.cuda.get_device_name(gpu) if gpu.type == 'cuda' else 'No GPU'}, torch {torch.__version__}")
    for case in args.cases:
        if not (case.isdecimal() or available(args.folder, NETWORK_SETS.get(case, case))):
            continue
        if case == TRANSFORMER:
            chosen = ["--sets", NETWORK_SETS[case], "--encoders", case, "--preset", "published"]
            parametric.main([str(args.folder), *chosen, "--device", args.device])
        elif case == PAT:
            score_pats(args.folder, args.device)
        else:
            data = clustered_rows(int(case)) if case.isdecimal() else load(args.folder, case)
            maps += compare_fits(case, data, args.peers, args.device)
            if args.picture and maps:
                draw_maps(maps, min(len(maps), 1 + len(args.peers)), args.picture)


if __name__ == "__main__":
    run(main)
