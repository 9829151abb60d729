"""Excel workbooks (xlsx)."""

import io
import re
import zipfile
from functools import partial

import fastexcel
import polars as pl

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.formats.frames import create_reader
from bothworlds.tables.formats.header import MAX_HEADER_ROW, find_header
from bothworlds.tables.formats.source import UNCALCULATED_FORMULA, TableSource, translate_errors

_FORMULA_CELL = re.compile(
    rb"<c\b(?P<attributes>[^>/]*)>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*"
    rb"(?:<v\s*/>|<v>(?P<value>[^<]*)</v>)?\s*</c>"
)


def open_workbook(data: bytes, name: str, worksheet: str | None) -> TableSource:
    """Open the named worksheet, or else the first visible one with more than one column."""
    with translate_errors(name, fastexcel.FastExcelError):
        book = fastexcel.read_excel(_mark_invalid_cells(data))
        names = book.sheet_names
        if worksheet not in (None, *names):
            raise ValueError(f"{name} has no worksheet {worksheet!r}; it has {format_names(names)}")
        selected = worksheet or _select_worksheet(book)
        load = partial(book.load_sheet, selected, header_row=None, skip_rows=0)
        texts, values = load(dtypes="string").to_polars(), load(dtypes="float").to_polars()
    # As text, fastexcel rounds numbers to nine decimals, so those are replaced by their values.
    columns = {
        str(column): value.cast(pl.String).zip_with(
            (text.cast(pl.Float64, strict=False) != value).fill_null(False), text
        )
        for column, (text, value) in enumerate(zip(texts, values, strict=True))
    }
    cells = pl.DataFrame(columns)
    if len(names) > 1:
        name += f", worksheet {selected!r}"
    header = find_header(cells.head(MAX_HEADER_ROW).rows(), name)
    notes = header.notes
    if worksheet is None and len(names) > 1:
        notes += (f"Read worksheet {selected!r}; choose with {format_option('worksheet')}.",)
    return TableSource(
        name, header.names, create_reader(cells[header.row :]), header.row, notes=notes
    )


def _select_worksheet(book: fastexcel.ExcelReader) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sheets = (book.load_sheet(name, n_rows=MAX_HEADER_ROW) for name in book.sheet_names)
    visible_names = []
    for sheet in sheets:
        if sheet.visible == "visible":
            if sheet.width > 1:
                return sheet.name
            visible_names.append(sheet.name)
    return (visible_names or book.sheet_names)[0]


def _mark_invalid_cells(data: bytes) -> bytes:
    """Turn error values and uncalculated formulas into text, which would be read as blank or 0."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    needs_calculation = re.search(rb'fullCalcOnLoad="(1|true)"', parts.get("xl/workbook.xml", b""))
    marked = {
        name: _mark_worksheet(xml, bool(needs_calculation))
        for name, xml in parts.items()
        if name.startswith("xl/worksheets/") and (b"</f>" in xml or b' t="e"' in xml)
    }
    if not marked:
        return data
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        for name, xml in (parts | marked).items():
            archive.writestr(name, xml)
    return output.getvalue()


def _mark_worksheet(xml: bytes, needs_calculation: bool) -> bytes:
    def get_column(cell: re.Match[bytes]) -> bytes:
        return b"".join(re.findall(rb'\br="([A-Z]+)', cell["attributes"]))

    # Libraries that write formulas store no result, or 0 for every formula.
    calculated_columns = {
        get_column(cell) for cell in _FORMULA_CELL.finditer(xml) if (cell["value"] or b"0") != b"0"
    }

    def mark_cell(cell: re.Match[bytes]) -> bytes:
        is_placeholder = needs_calculation and get_column(cell) not in calculated_columns
        has_result = cell["value"] or b't="str"' in cell["attributes"]
        if has_result and not is_placeholder:
            return cell[0]
        attributes = re.sub(rb'\st="\w+"', b"", cell["attributes"])
        return b'<c%b t="str"><v>%b</v></c>' % (attributes, UNCALCULATED_FORMULA.encode())

    return _FORMULA_CELL.sub(mark_cell, xml).replace(b' t="e"', b' t="str"')
