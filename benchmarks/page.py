"""What the interactive map costs to write and to use, in headless Chromium without a GPU.

    python -m benchmarks.page 20000 200000 2000000

The rows lie in 20 overlapping clusters, each row with a label and a text of 60 characters. Zoom and
filter are timed to the end of the last drawing, so they include the page's pause of 0.2 s.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import best_of_two, timed
from umap_ext import plot

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def after(page: Any, event: str, action: Callable[[], Any]) -> None:
    """Act, and wait for one of plotly's events and then for the screen."""
    page.evaluate("name => { window.next = new Promise(done => map.once(name, () => done())) }", event)
    action()
    page.evaluate("async () => { await next; await new Promise(requestAnimationFrame) }")


def _write(count: int, path: Path) -> float:
    random = np.random.default_rng(0)
    labels = random.integers(20, size=count)
    centres = np.linspace(0, 10, 20) ** 0.5 * np.exp(2.4j * np.arange(20))  # a spiral from the middle
    Y = 3 * np.column_stack([centres.real, centres.imag])[labels] + random.normal(size=(count, 2))
    texts = [f"text {row} ".ljust(60, "x") for row in range(count)]
    return best_of_two(lambda: plot.interactive(Y, labels, texts).save(path))[1]


def _open(page: Any, path: Path) -> None:
    page.goto(path.as_uri())
    page.wait_for_selector("#count:has-text('rows')")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="+", type=int)
    counts = parser.parse_args(argv).rows
    print_header("rows", "file", "write", "open", "hover", "zoom", "filter")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        for count in counts:
            path, page = Path(folder, "map.html"), browser.new_page(viewport={"width": 1280, "height": 800})
            page.set_default_timeout(300_000)
            seconds = [_write(count, path), timed(partial(_open, page, path))[1]]
            steps: list[tuple[str, Callable[[], Any]]] = [
                ("plotly_hover", partial(page.mouse.move, 500, 400)),
                ("plotly_react", partial(page.mouse.wheel, 0, -100)),
                ("plotly_react", page.locator("#legend button").first.click),
            ]
            seconds += [timed(partial(after, page, *step))[1] for step in steps]
            print_row(f"{count:,}", f"{path.stat().st_size / 1e6:.0f} MB", *map(duration, seconds))
            page.close()


if __name__ == "__main__":
    main()
