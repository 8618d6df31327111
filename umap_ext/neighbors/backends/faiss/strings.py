"""What a factory string says, read before Faiss sees it."""

import re

MAX_LENGTH = 256
MAX_BITS = 16  # of a codebook whose training rows are made up when there are too few
MIN_TRAINING_ROWS = 256
WIDEST_ROTATION = 1024  # above this, training PCA or OPQ can run for minutes without seeing Ctrl-C

_LISTS = re.compile(r"IVF(\d+)([kM]?)")
_LINKS = r"(?:[2-9]|[1-9]\d|[12]\d\d)?"
_COUNT = r"[1-9]\d{0,3}"
_SCALAR = r"SQ(?:4|6|8|fp16|bf16)"
_PRODUCT = rf"PQ{_COUNT}(?:x[4-8])?(?:np)?"
_GRAPH = rf"HNSW{_LINKS}(?:[,_](?:Flat|{_SCALAR}))?"
_INVERTED = rf"IVF[1-9]\d*(?:_HNSW{_LINKS})?"
_KNOWN_SAFE = re.compile(
    rf"(?:(?:Pad{_COUNT}|PCAR?{_COUNT}|OPQ{_COUNT}(?:_{_COUNT})?),){{0,2}}"
    rf"(?:{_GRAPH}|(?:{_INVERTED},)?(?:Flat|{_SCALAR}|{_PRODUCT}|PQ{_COUNT}x4fs)|{_INVERTED},PQ{_COUNT}x4fsr)"
    rf"(?:,RFlat|,Refine\((?:Flat|{_SCALAR})\))?"
)
_UNCOMPRESSED = re.compile(r"(?:IVF\d+(?:_HNSW\d*)?,)?Flat|(?:HNSW|NSG)\d*(?:[,_]Flat)?")


def check_factory(factory: str) -> None:
    if not isinstance(factory, str) or not re.fullmatch(rf"[ -~]{{1,{MAX_LENGTH}}}", factory):
        raise ValueError(
            f"faiss_index_factory_str must be a string such as 'HNSW32', of at most {MAX_LENGTH} "
            f"printable ASCII characters, not {factory!r:.300}"
        )
    if re.search(r"(HNSW0*[01]|NSG0+|IVF0+)(?!\d)", factory):
        raise ValueError(
            f"The Faiss index {factory!r} is impossible: HNSW needs 2 links, NSG a link and IVF a list"
        )


def fitted(factory: str, count: int, unit_length: bool) -> str:
    """Return the string that does the work of `factory` on `count` rows of a space."""

    def fillable(match: re.Match[str]) -> str:
        lists = int(match[1]) * {"": 1, "k": 2**10, "M": 2**20}[match[2]]
        return f"IVF{min(lists, max(count, MIN_TRAINING_ROWS))}"

    # Our ids are row numbers, which need no map. A space holds no bytes that could be stored directly.
    factory = re.sub(r"IDMap2?,|,IDMap2?$", "", factory.replace(" ", ""))
    factory = re.sub(r"SQ8_direct(_signed)?", "SQ8", factory)
    if unit_length:  # the rows were centred afterwards, so scaling them again would bend the angles
        factory = re.sub(r"^L2[nN]orm,", "", factory)
    return _LISTS.sub(fillable, factory)


def is_known_safe(string: str, width: int) -> bool:
    """Say whether a fitted string is of the grammar that is safe to build in this process."""
    widest = _widest(string, width)
    rotates_wide_rows = widest > WIDEST_ROTATION and re.search("PCA|OPQ", string)
    return bool(_KNOWN_SAFE.fullmatch(string)) and not rotates_wide_rows and widest <= 2 * width + 1024


def _widest(string: str, width: int) -> int:
    return max([width, *map(int, re.findall(r"(?:Pad|PCAR?|OPQ(?:\d+_)?)(\d+)", string))])


def is_uncompressed(string: str) -> bool:
    """Say whether the index compares the rows themselves, and so ranks what it visits correctly."""
    return bool(_UNCOMPRESSED.fullmatch(string))


def is_plain_graph(string: str) -> bool:
    """Say whether the index is a graph that never calls BLAS, whose digits vary with batch and threads."""
    return bool(re.fullmatch(_GRAPH, string))


def list_count(string: str) -> int:
    return max((int(count) for count, _ in _LISTS.findall(string)), default=0)


def min_training_rows(string: str, width: int) -> int:
    """Return how many rows the largest codebook or projection needs."""
    bits = [int(found) for found in re.findall(r"x(\d+)", string)]
    axes = [int(found) for found in re.findall(r"(?:PCAW?R?|ITQ)(\d+)", string)]
    if "OPQ" in string:  # it writes out of bounds with fewer rows than columns
        axes.append(_widest(string, width))
    return max(
        MIN_TRAINING_ROWS,
        list_count(string),
        *(2**count for count in bits if count <= MAX_BITS),
        *(count + 1 for count in axes if count <= 2**MAX_BITS),
    )
