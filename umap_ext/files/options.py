"""What a user can say about a file. Each field is an option of the command, under the same name."""

# ruff: noqa: RUF009  (`option` returns a dataclass field)

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


def option(text: str, default: Any = None, *flags: str, **settings: Any) -> Any:
    """Declare a field, with its help and whatever else `typer.Option` should know of it."""
    return field(default=default, metadata={"flags": flags, "help": text, **settings})


def listed(names: Sequence[str], most: int = 8) -> str:
    """Give a few names in full, and the ends of a long list."""
    shown = [*names[: most - 2], "...", names[-1]] if len(names) > most else names
    return ", ".join(shown)


@dataclass(frozen=True)
class ReadOptions:
    """File format"""

    delimiter: str | None = option("What separates cells: a character, tab, space or none.", metavar="CHAR")
    decimal: str | None = option("The decimal mark: a point or a comma.", metavar="CHAR")
    quote: str | None = option("What encloses a cell; none if quotes are plain text.", metavar="CHAR")
    header: bool | None = option("Whether the first row holds the column names.")
    header_rows: int | None = option("Rows of the header, such as names and then units.", min=1)
    skip_rows: int | None = option("Lines above the table.", min=0)
    skip_footer: int | None = option("Rows below the data, such as notes.", min=0)
    totals: bool | None = option("Whether rows named like totals or means are mapped.")
    encoding: str | None = option("Of a text file that is not Unicode, such as cp1252.")
    array: str | None = option("In an .npz or .h5ad, as obsm/X_pca; or 10x's feature type.", metavar="NAME")
    sheet: str | None = option("The sheet of a workbook.", metavar="NAME")
    transpose: bool = option("Map the columns, as when genes are in rows.", False, "--transpose")

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be a point or a comma, not {self.decimal!r}")
        if self.header is False and self.header_rows:
            raise ValueError("--no-header and --header-rows contradict each other")

    def describes_table(self) -> bool:
        given = self.delimiter, self.decimal, self.quote, self.header, self.header_rows, self.skip_rows
        return any(value is not None for value in (*given, self.skip_footer))


@dataclass(frozen=True)
class ColumnOptions:
    """Columns"""

    label_column: str | None = option("Labels. A blank means unlabelled.", metavar="NAME")
    unlabelled: str | None = option("The label that also means unlabelled: by default -1.", metavar="TEXT")
    similar_labels: Literal["keep", "merge"] | None = option(
        "For labels that differ only in case or punctuation.", metavar="keep|merge"
    )
    color_column: str | None = option("Colours the plot; no effect on the fit.", metavar="NAME")
    text_column: str | None = option("Raw texts, which are embedded first.", metavar="NAME")
    hover_columns: list[str] | None = option("Further columns for the --html page.", metavar="NAMES")
    id_column: list[str] | None = option("Copied to the output, never a feature.", metavar="NAMES")
    feature_columns: list[str] | None = option("Just these: a,b or a pattern, as 'pixel*'.", metavar="NAMES")
    metadata: Path | None = option("A table of labels, ids or texts, a row for each row.", metavar="FILE")

    def __post_init__(self) -> None:
        if self.text_column is not None and self.feature_columns:
            raise ValueError("The map is made of --text-column or of --feature-columns: give one of them")

    def names(self) -> list[str]:
        """Return the columns that the options mention."""
        given = [self.label_column, self.color_column, self.text_column]
        given += [*(self.id_column or ()), *(self.feature_columns or ())]
        return [name for name in given if name is not None]
