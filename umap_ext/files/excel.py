"""Read a sheet of a workbook, as the same table would be read from CSV."""

from collections.abc import Collection
from itertools import chain
from pathlib import Path

import pyarrow as pa

from umap_ext.files.contents import Contents, row_number
from umap_ext.files.delimited import as_contents
from umap_ext.files.header import Record, find_header
from umap_ext.files.names import normalized
from umap_ext.files.options import ReadOptions, listed
from umap_ext.runtime.extras import require


def read_excel(path: Path, options: ReadOptions, expected: Collection[str]) -> Contents:
    with require("python_calamine", "cli").CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        wanted = [name for name in names if normalized(options.sheet or name) == normalized(name)]
        merged = path.suffix.lower() != ".ods"  # calamine cannot list its merged cells
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merged) for name in wanted]
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) > 1:  # a sheet without a number is a cover or notes
        sheets = [each for each in sheets if float in map(type, chain(*each.to_python(nrows=400)))]
    if len(sheets) != 1:
        raise ValueError(f"Choose the sheet of the table with --sheet, from {listed(names, 20)}")
    (sheet,) = sheets
    cells = [
        [_text(cell, options.decimal or ".") for cell in row] for row in sheet.to_python(preserve_errors=True)
    ]
    top, left = sheet.start
    for (first, column), (last, _) in sheet.merged_cell_ranges if merged else ():
        if first >= top and 0 <= column - left < len(cells[0]):
            for row in cells[first - top + 1 : last - top + 1]:  # a label that spans rows belongs to each
                row[column - left] = cells[first - top][column - left]
    rows = [Record(line, row) for line, row in enumerate(cells, top + 1) if any(map(str.strip, row))]
    if not (rows := [row for row in rows if row.line > (options.skip_rows or 0)]):
        raise ValueError("It has no rows")
    header = find_header(rows[:400], options, expected)
    rows = [row for row in rows[: len(rows) - (options.skip_footer or 0)] if row.line >= header.data_line]
    if not rows:
        raise ValueError("It has no rows above --skip-footer")
    columns = [pa.array(column, pa.string()) for column in zip(*(row.cells for row in rows), strict=True)]
    lines, table = [row.line for row in rows], pa.table(columns, list(map(str, range(header.width))))
    contents = as_contents(table, header, lambda row: f"{row_number(row)} (line {lines[row]:,})", ",")
    contents.notes.append(f"Read the sheet {sheet.name}")
    return contents


def _text(cell: object, mark: str) -> str:
    """A workbook has no integers, and an error such as #DIV/0! is an object."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(getattr(cell, "value", cell))
