"""What the text of one cell looks like. The patterns suit both `re` and Arrow."""

import re

GROUP_SEPARATORS = " '\u2019\u00a0\u2009\u202f"  # these group thousands wherever they are used
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?", ".", "\\n"})
BOOLEANS = {"true": "1", "false": "0"}

_MARK = f"[.,{GROUP_SEPARATORS}]"
_DIGITS = rf"(?:(?:\d+|\d{{1,3}}(?:{_MARK}\d{{2,3}})*{_MARK}\d{{3}})(?:[.,]\d*)?|[.,]\d+)"
_SIGNS = "-+\u2212$\u20ac\u00a3\u00a5 \u00a0"
# Wider than what can be read, so that a column of "$5" or "(12)" is refused instead of being left out.
_NUMBER_LIKE = re.compile(
    rf"""(["']?)(?:[{_SIGNS}(]*(?:{_DIGITS}(?:e[-+]?\d+)?|inf)[{_SIGNS})%]*|true|false)\1""", re.I
)
# What Python prints round numbers, as in [np.float32(0.5), np.float32(1.0)] or tensor([[0.5, 1.0]]).
VECTOR_SYNTAX = r"np\.\w+\(|^(?:array|tensor)\(|,\s*(?:dtype|device|grad_fn)=[^\]]*$|[\[\](){}]"
_LIST = re.compile(r"\[\s*[-+]?[\d.]+(?:e[-+]?\d+)?[,\s]\s*[-+]?[\d.].*\]", re.I | re.S)
# Other forms need three fractions, since "(40.7, -73.9)" and "1,2,3" are seldom vectors.
_FRACTION = r"[-+]?\d+(?:\.\d*(?:e[-+]?\d+)?|e-\d+)"
_FRACTIONS = re.compile(rf"(?:{_FRACTION}[,\s]+){{2}}{_FRACTION}(?:[,\s][-+\d.,e\s]*)?", re.I)
_TYPES = (
    "string|str|(free[- ])?text|categor(y|ical)|discrete|continuous|nominal|numeric|integer|int|float"
    "|(yy)?yy.mm.dd"
)
_UNITS = (
    r"[kMGdcm\u00b5\u03bcunp]?(m|g|s|l|L|V|A|W|Wh|J|N|Pa|Hz|mol|M|B|bar|cal)|h|min|sec|K|\u00b0[CF]?|deg|%|ppm|bpm|dB"
    r"|mmHg|lbs?|ft|in|mph|USD|EUR|GBP|[$\u20ac\u00a3]|a\.u\.|count|(year|yr|month|week|day|hour|second)s?"
)
_UNIT = re.compile(rf"(?i:{_TYPES})|({_UNITS})(\^?[23\u00b2\u00b3])?(/({_UNITS})(\^?[23\u00b2\u00b3])?)?")


def is_missing(cell: str | None) -> bool:
    return cell is None or cell.strip().lower() in MISSING


def is_number_like(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell.strip()) is not None


def is_vector_like(cell: str) -> bool:
    return bool(
        _LIST.fullmatch(cell := cell.strip()) or _FRACTIONS.fullmatch(re.sub(VECTOR_SYNTAX, "", cell).strip())
    )


def is_unit(cell: str) -> bool:
    """Say whether a cell names a common unit or a type of column, perhaps in brackets."""
    return _UNIT.fullmatch(cell.strip(" ()[]").removeprefix("in ")) is not None


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")
