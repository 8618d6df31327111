"""The entry point, which turns a user's mistake into one line and an exit status."""

import atexit
import gc
import importlib.util
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from umap_ext.cli.terminal import one_line
from umap_ext.runtime.extras import require


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _avoid_full_gc()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if absent := [name for name in ("typer", "pyarrow") if importlib.util.find_spec(name) is None]:
        advice = 'Run `pip install ".[cli]"` in a clone of umap_ext.'
        _report("error", f"The command needs {', '.join(absent)}. {advice}")
        return 1
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        require("typer", "cli")
        from umap_ext.cli.commands import app

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            return app(arguments, prog_name="umap-ext", standalone_mode=False) or 0
    except KeyboardInterrupt:
        return 130  # as shells report Ctrl-C
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        _report("error", str(error) or "There is not enough memory")
        return 1
    except Exception as error:
        usage: Any = error  # its class is click's or typer's own, by the version of typer
        if not hasattr(usage, "format_message"):
            raise
        _report("error", f"{usage.format_message()} (see --help)")
        return usage.exit_code


def _avoid_full_gc() -> None:
    """A full collection walks all that scipy, scikit-learn and numba have imported. Exit runs several."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)


def _report(kind: str, message: object) -> None:
    print(f"umap-ext: {kind}: {one_line(message)}", file=sys.stderr)
