"""Find columns by name, whatever their letter case and the spaces round them."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from umap_ext.files.options import listed


def normalized(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def unnamed(position: int) -> str:
    return f"column{position + 1}"


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def check_unique(names: Iterable[str], advice: str = "") -> None:
    if twice := repeated(names):
        raise ValueError(f"More than one column is named {listed(twice)}. Rename them{advice}")


class ColumnNames:
    """The names of a file's columns."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._alike = names, defaultdict(list)
        for name in names:
            self._alike[normalized(name)].append(name)

    def __contains__(self, wanted: str) -> bool:
        return normalized(wanted) in self._alike

    def find(self, wanted: str, needed_by: str) -> str:
        """Return the file's own spelling of a name that `needed_by` needs."""
        alike = self._alike.get(normalized(wanted), [])
        if not alike:
            present = f"The columns are {listed(self.names, 20)}" if self.names else "It has no named columns"
            raise ValueError(f"There is no column {wanted!r} for {needed_by}. {present}")
        if alike.count(wanted) == 1:
            return wanted
        if len(alike) > 1:
            raise ValueError(f"{wanted!r}, for {needed_by}, could be any of the columns {listed(alike)}")
        return alike[0]

    def find_all(self, lists: Iterable[str] | None, needed_by: str) -> list[str]:
        """Return the columns that these names and patterns stand for, each once."""
        groups = (
            self.matching(name) if self.is_pattern(name) else [self.find(name, needed_by)]
            for name in self.split(lists)
        )
        return list(dict.fromkeys(name for group in groups for name in group))

    def matching(self, pattern: str) -> list[str]:
        if not (found := [name for name in self.names if fnmatchcase(normalized(name), normalized(pattern))]):
            raise ValueError(f"No column matches {pattern!r} among {listed(self.names, 20)}")
        return found

    def is_pattern(self, wanted: str) -> bool:
        return wanted not in self and bool(set(wanted) & set("*?["))

    def split(self, lists: Iterable[str] | None) -> list[str]:
        """Split lists of names at their commas, unless the comma is part of a name."""
        return [part for text in lists or () for part in ([text] if text in self else text.split(","))]
