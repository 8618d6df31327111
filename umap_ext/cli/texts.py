"""Turn raw texts into vectors with a sentence-transformers model."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.extras import require

PROBE = "A sentence by which to know this model again."


class TextModel:
    """A model from a folder, or else from the Hugging Face hub by its name."""

    def __init__(self, name: str, device: str = "cpu", progress: bool = False) -> None:
        folder = Path(name).expanduser()
        if not folder.is_dir() and (name.startswith((".", "~")) or folder.is_absolute()):
            raise ValueError(f"There is no folder {name} with a text model. Name it with --text-model")
        self.name = str(folder.resolve()) if folder.is_dir() else name
        library = require("sentence_transformers", "text")
        if not progress:
            require("transformers.utils.logging", "text").disable_progress_bar()
        try:
            self._model: Any = library.SentenceTransformer(self.name, device=device, trust_remote_code=False)
        except Exception as error:  # the hub's client and each loader have errors of their own
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(
                f"--text-model {name} is no folder or name that can be loaded: {cause}"
            ) from error

    def embed(self, texts: list[str], progress: bool = False, n_jobs: int = -1) -> Floats:
        """Return a vector for each text. Equal texts are embedded once, and so coincide."""
        from umap_ext.neural.training import torch_threads

        places: dict[str, int] = {}
        rows = [places.setdefault(text, len(places)) for text in texts]
        self._warn_of_long(texts)
        with torch_threads(n_jobs):
            return np.asarray(self._model.encode(list(places), show_progress_bar=progress), np.float32)[rows]

    def _warn_of_long(self, texts: list[str]) -> None:
        limit = self._model.max_seq_length or math.inf
        if cut := sum(
            len(text) > limit and len(self._model.tokenizer.encode(text)) > limit for text in texts
        ):
            warnings.warn(
                f"{cut:,} of {len(texts):,} texts are longer than the {limit:,} tokens that the text model "
                "reads, so their beginnings place them. Split them, or choose another --text-model",
                stacklevel=2,
            )

    def fingerprint(self) -> Floats:
        return self.embed([PROBE], n_jobs=1)[0]

    def matches(self, fingerprint: Floats) -> bool:
        own, norm = self.fingerprint(), np.linalg.norm
        return own.shape == fingerprint.shape and norm(own - fingerprint) <= 0.02 * norm(own)
