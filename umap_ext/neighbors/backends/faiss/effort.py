"""How hard a search works: the user's settings as given, and ours at levels that tuning raises."""

import math
from dataclasses import dataclass, replace
from typing import Any

from umap_ext.neighbors.backends.faiss.settings import (
    BEAM_WIDTHS,
    BUILD_SETTINGS,
    FACTORS,
    Setting,
    settings_of,
)

# Candidates asked of Faiss for each neighbour. It is ours alone: they are re-ranked exactly.
OVERFETCH = "overfetch"
MAX_FACTOR = 64
MAX_BEAM = 4096


@dataclass(frozen=True)
class Effort:
    given: dict[str, float]
    levels: dict[str, float]
    k: int  # for which the levels were tuned

    @classmethod
    def first(cls, index: Any, given: dict[str, float], k: int, lossy: bool) -> Effort:
        """Start low: a step up costs only a search of the recall sample."""
        settings = list(settings_of(index))
        kinds = {setting.kind for setting in settings}
        levels: dict[str, float] = {}
        if lossy or not kinds & set(BEAM_WIDTHS):
            levels[OVERFETCH] = 1.5 if lossy and "k_factor_rf" not in kinds else 1
        for setting in settings:
            if setting.kind in BEAM_WIDTHS:
                levels[setting.name] = max(k, 16)
            elif setting.kind in FACTORS:
                levels[setting.name] = 2
            elif setting.kind == "nprobe":
                lists = setting.part.nlist
                levels[setting.name] = max(lists**0.5 / 6, 2 * k * lists / max(setting.part.ntotal, 1), 2)
        return cls(given, {name: float(level) for name, level in levels.items() if name not in given}, k)

    def raised(self, names: list[str], step: float) -> Effort:
        return replace(self, levels=self.levels | {name: self.levels[name] * step for name in names})

    def raisable(self, index: Any) -> list[str]:
        """Name the levels that are not yet at their limit."""
        limits = {OVERFETCH: min(MAX_FACTOR, index.ntotal / self.k)}
        for setting in settings_of(index):
            limit = MAX_FACTOR if setting.kind in FACTORS else max(MAX_BEAM, 4 * self.k)
            limits[setting.name] = _most(setting) if setting.kind == "nprobe" else min(limit, _most(setting))
        return [name for name, level in self.levels.items() if level < limits[name]]

    def apply(self, index: Any, k: int, widening: int = 1) -> tuple[int, int]:
        """Set the index up to find `k` neighbours.

        Return how many candidates to ask for, and the most that Faiss then holds for one query.
        A `widening` above 1 is for rows that came back short, and scales the user's settings too.
        """
        factor = min(self.levels.get(OVERFETCH, 1), MAX_FACTOR)
        fetch = min(k if factor == 1 else math.ceil((k + 4) * factor), index.ntotal)  # a small k needs more
        growth = max(k / self.k, 1) ** 0.5
        wanted = held = fetch  # `wanted` follows the request inwards
        for setting in settings_of(index):
            value = self.given.get(setting.name, self.levels.get(setting.name))
            if value is None or setting.kind in BUILD_SETTINGS:
                continue
            if setting.kind in FACTORS:
                value = max(min(value, setting.part.ntotal / wanted), 1)
                wanted = int(wanted * value)
            else:
                if setting.name not in self.given:
                    value = max(value * growth, wanted if setting.kind in BEAM_WIDTHS else 1)
                value = min(math.ceil(value * widening), _most(setting))
                wanted = value if setting.kind == "nprobe" else wanted
            setting.set(value)
            held = max(held, wanted)
        return fetch, held


def _most(setting: Setting) -> int:
    """Return the value past which a setting finds nothing more, and only allocates."""
    if setting.kind == "ht":
        return 8 * setting.part.code_size + 1
    return setting.part.nlist if setting.kind == "nprobe" else max(setting.part.ntotal, 1)
