"""The entry point, which turns a user's mistake into one line and an exit status."""

import atexit
import gc
import importlib.util
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

NEEDED = ("typer", "pyarrow")
FAILED, INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _spare_full_collections()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if absent := [name for name in NEEDED if importlib.util.find_spec(name) is None]:
        _report(
            "error",
            f'The command needs {", ".join(absent)}. Run `pip install ".[cli]"` in a clone of umap_ext.',
        )
        return FAILED
    from umap_ext.cli.commands import app

    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            return app(arguments, prog_name="umap-ext", standalone_mode=False) or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        _report("error", str(error) or "There is not enough memory")
        return FAILED
    except Exception as error:
        usage: Any = error  # its class is click's or typer's own, by the version of typer
        if not hasattr(usage, "format_message"):
            raise
        _report("error", f"{usage.format_message()} (see --help)")
        return usage.exit_code


def _spare_full_collections() -> None:
    """Each one walks all that scipy, scikit-learn and numba have imported, and Python ends with several."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)


def _report(kind: str, message: object) -> None:
    from umap_ext.cli.terminal import one_line

    print(f"umap-ext: {kind}: {one_line(message)}", file=sys.stderr)
