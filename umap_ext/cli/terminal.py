"""What the user sees: results on standard output, and progress on standard error if that is a terminal."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator


def one_line(text: object) -> str:
    """Join lines, and keep control characters in a file's text from controlling the terminal."""
    joined = " ".join(line.strip() for line in str(text).splitlines())
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in joined)


def say(*lines: str) -> None:
    for line in lines:
        print(one_line(line), flush=True)


class _ProgressStream(io.TextIOBase):
    """Takes the place of standard error, to show a library's progress bar beside the clock."""

    encoding = "ascii"

    def __init__(self, show: Callable[[str], object], keep: Callable[[str], object]) -> None:
        self.show, self.keep, self.line = show, keep, ""

    def write(self, text: str) -> int:
        *ended, self.line = (self.line + text).split("\n")
        for line in ended:
            if line.strip() and "\r" not in line:
                self.keep(one_line(line))
        if "\r" in self.line:
            self.line = self.line[self.line.rindex("\r") :]
        self.show(one_line(self.line) if self.line.startswith("\r") else "")
        return len(text)


@contextlib.contextmanager
def working(title: str) -> Iterator[bool]:
    """Show a running clock on a terminal. Yield whether there is one, and so whether to draw bars."""
    if not sys.stderr.isatty():
        yield False
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(file=sys.stderr, markup=False, highlight=False, emoji=False)
    name, bar = (TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[bar]"))
    columns = SpinnerColumn("line"), name, TimeElapsedColumn(), bar
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as shown:
        task = shown.add_task(one_line(title), total=None, bar="")
        with contextlib.redirect_stderr(
            _ProgressStream(lambda text: shown.update(task, bar=text), console.print)
        ):
            yield True
