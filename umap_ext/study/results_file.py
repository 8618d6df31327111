"""The results file: JSON lines, of which the first says what the others were measured on."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.rows import as_canonical_csr
from umap_ext.pipeline.fingerprints import digest_of_rows
from umap_ext.runtime.arrays import Rows
from umap_ext.study.columns import Record

FORMAT = "umap_ext study 1"


def digest(rows: Rows) -> str:
    """Identify an array or a sparse matrix by all its values."""
    canonical = as_canonical_csr(rows, rows.dtype) if sparse.issparse(rows) else rows
    return f"{rows.shape} {rows.dtype} {digest_of_rows(canonical)}"


def as_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, np.generic | np.ndarray):
            return item.tolist()
        raise ValueError(
            f"A results file cannot record {item!r}, so a later run could not tell whether it had changed. "
            "Use plain values, or leave path out."
        )

    return json.dumps(value, sort_keys=True, default=plain)


class ResultsFile:
    """Holds the fits that a file already has, and appends new ones as they come."""

    def __init__(self, path: str | os.PathLike[str], conditions: dict[str, Any]) -> None:
        self.path, header = Path(path), f"{as_json({'format': FORMAT, **conditions})}\n".encode()
        content = self.path.read_bytes() if self.path.exists() else b""
        if header.startswith(content):  # new, or cut off within its first line
            self.path.write_bytes(content := header)
        first, *lines, unfinished = content.split(b"\n") if b"\n" in content else (b"", content)
        self._check_header(first, json.loads(header))
        self.finished = dict(self._read(line, number) for number, line in enumerate(lines, 2) if line.strip())
        if unfinished:
            os.truncate(self.path, len(content) - len(unfinished))

    def _check_header(self, line: bytes, expected: dict[str, Any]) -> None:
        try:
            found = json.loads(line)
        except ValueError:
            found = None
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            raise ValueError(f"{self.path} is not the results file of a study. Choose another path.")
        changed = [key for key in sorted({*found, *expected}) if found.get(key, ()) != expected.get(key, ())]
        if changed:
            raise ValueError(
                f"{self.path} holds a study that differs in: {', '.join(changed)}. "
                "Choose another path, or delete it."
            )

    def _read(self, line: bytes, number: int) -> tuple[str, Record]:
        try:
            entry = json.loads(line)
            return as_json(entry["trial"]), dict(entry["result"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"Line {number} of {self.path} is damaged. Delete it to measure that fit again."
            ) from error

    def find(self, trial: object) -> Record | None:
        """Return a trial's result, unless it failed: the cause may be gone by now."""
        result = self.finished.get(as_json(trial))
        return None if result is None or "error" in result else result

    def add(self, trial: object, result: Record) -> None:
        with self.path.open("ab") as file:
            file.write(f"{as_json({'trial': trial, 'result': result})}\n".encode())
            file.flush()
            os.fsync(file.fileno())
