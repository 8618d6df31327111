"""What the text of one cell looks like. The patterns suit both `re` and Arrow."""

import re

SPACERS = " '\u2019\u00a0\u2009\u202f"  # these group thousands wherever they are used
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?", ".", "\\n"})
TRUTHS = {"true": "1", "false": "0"}

_DIGITS = rf"(?:(?:\d+|\d{{1,3}}(?:[.,{SPACERS}]\d{{2,3}})*[.,{SPACERS}]\d{{3}})(?:[.,]\d*)?|[.,]\d+)"
_SIGNS = "-+\u2212$\u20ac\u00a3\u00a5 \u00a0"
# Wider than what can be read, so that a column of "$5" or "(12)" is refused instead of being left out.
_NUMBER_LIKE = re.compile(rf"[{_SIGNS}(]*(?:{_DIGITS}(?:e[-+]?\d+)?|inf)[{_SIGNS})%]*|true|false", re.I)
_VECTOR = re.compile(r"\[\s*[-+]?[\d.]+(?:e[-+]?\d+)?[,\s]\s*[-+]?[\d.].*\]", re.I | re.S)


def is_missing(cell: str | None) -> bool:
    return cell is None or cell.strip().lower() in MISSING


def is_number_like(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell.strip()) is not None


def is_vector_like(cell: str) -> bool:
    return _VECTOR.fullmatch(cell.strip()) is not None


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")
