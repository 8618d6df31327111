"""The estimators that are compared. Nothing is imported early, since imports are timed too."""

from typing import Any

OURS, DEFAULT, NEW = "umap_ext", "default", "new"
PEERS = (DEFAULT, NEW)  # umap-learn with compatibility_layout=True and False


def estimator(contender: str, **options: Any) -> Any:
    if contender == OURS:
        from umap_ext import UMAP

        return UMAP(random_state=0, **options)
    import umap

    # A seed would hold the default pipeline to one thread.
    seed = None if contender == DEFAULT else 0
    return umap.UMAP(compatibility_layout=contender == DEFAULT, random_state=seed, **options)


def title(contender: str) -> str:
    return f"umap-learn, {contender}" if contender in PEERS else contender
