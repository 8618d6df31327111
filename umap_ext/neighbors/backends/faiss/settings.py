"""The settings that an index has: their names, their limits, and where Faiss keeps them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from umap_ext.neighbors.backends.faiss.library import parts

MAX_SETTING = 2**31 - 1
# Name, the class of Faiss that has it, the member that holds it, and the attribute.
LOCATIONS = (
    ("efConstruction", "IndexHNSW", "hnsw", "efConstruction"),
    ("efSearch", "IndexHNSW", "hnsw", "efSearch"),
    ("search_L", "IndexNSG", "nsg", "search_L"),
    ("search_L", "IndexPiPNN", "pipnn", "search_L"),
    ("nprobe", "IndexIVF", None, "nprobe"),
    ("max_codes", "IndexIVF", None, "max_codes"),
    ("niter", "IndexIVF", "cp", "niter"),
    ("k_factor", "IndexIVFPQR", None, "k_factor"),
    ("k_factor_rf", "IndexRefine", None, "k_factor"),
    ("ht", "IndexIVFPQ", None, "polysemous_ht"),
)
BEAM_WIDTHS = ("efSearch", "search_L")  # a graph search finds no more rows than these hold
FACTORS = ("k_factor", "k_factor_rf")
BUILD_SETTINGS = ("efConstruction", "niter")


@dataclass(frozen=True)
class Setting:
    """One setting of one part of an index. It is valid while that index lives."""

    prefix: str
    kind: str
    part: Any
    holder: Any
    attribute: str

    @property
    def name(self) -> str:
        return self.prefix + self.kind

    def set(self, value: float) -> None:
        setattr(self.holder, self.attribute, float(value) if self.kind in FACTORS else int(value))


def settings_of(index: Any) -> Iterator[Setting]:
    """Yield the settings of an index, outermost first."""
    import faiss

    for prefix, part in parts(index):
        for kind, owner, member, attribute in LOCATIONS:
            ignored = kind == "max_codes" and isinstance(part, faiss.IndexIVFFastScan)
            if isinstance(part, getattr(faiss, owner, ())) and not ignored:
                yield Setting(prefix, kind, part, getattr(part, member) if member else part, attribute)


def checked_values(kwds: Mapping[Any, Any]) -> dict[str, float]:
    """Return `faiss_kwds` as plain numbers."""
    for name, value in kwds.items():
        if not isinstance(name, str):
            raise ValueError(f"The keys of faiss_kwds must be names of settings, not {name!r}")
        least = 0 if name.endswith(("max_codes", "ht")) else 1  # 0 turns these off
        whole = not name.endswith(FACTORS)
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and least <= value <= MAX_SETTING) or (whole and value % 1):
            raise ValueError(
                f"faiss_kwds[{name!r}] must be a {'whole ' * whole}number from {least} to {MAX_SETTING:,}, "
                f"not {value!r}"
            )
    return {name: float(value) if value % 1 else int(value) for name, value in kwds.items()}


def check_names(index: Any, factory: str, given: Mapping[str, float]) -> None:
    names = sorted({setting.name for setting in settings_of(index)})
    if unknown := sorted(set(given) - set(names)):
        raise ValueError(
            f"The Faiss index {factory!r} has no {', '.join(unknown)} for faiss_kwds; "
            f"it takes {', '.join(names) or 'no settings'}"
        )
