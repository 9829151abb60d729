import pytest
import xlsxwriter

from tests.tables.helpers import read_log_columns, read_notes, read_totals


@pytest.fixture(name="path")
def get_workbook_path(tmp_path):
    return tmp_path / "test.xlsx"


def write_rows(sheet, rows):
    for index, row in enumerate(rows):
        sheet.write_row(index, 0, row)


def test_text_precision_and_row_numbers_are_preserved(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("cover").write("A1", "Our test")
        for name, probability in (("valid", 1 / 3e7), ("invalid", 0)):
            sheet = book.add_worksheet(name)
            sheet.write("B2", "Title")
            sheet.write_row("B4", ["arm", "reward", "probability"])
            sheet.write_row("B5", ["007", True, 0.5])
            sheet.write_row("B7", [12, 0, probability])
    assert read_log_columns(path) == {
        "arm": ["007", "12"],
        "reward": [1, 0],
        "probability": [0.5, pytest.approx(1 / 3e7, rel=1e-14)],
    }
    assert "worksheet 'valid'" in read_notes(path)
    with pytest.raises(ValueError, match="row 7, column 'probability'"):
        read_totals(path, worksheet="invalid")
    with pytest.raises(ValueError, match="no worksheet 'x'; it has 'cover', 'valid', 'invalid'"):
        read_totals(path, worksheet="x")


def test_hidden_worksheet_is_not_the_default(path):
    with xlsxwriter.Workbook(path) as book:
        hidden, visible = book.add_worksheet("draft"), book.add_worksheet("final")
        for sheet, clicks in ((hidden, 1), (visible, 2)):
            write_rows(sheet, [["ad", "impressions", "clicks"], ["a", 10, clicks]])
        visible.activate()
        hidden.hide()
    assert read_totals(path) == {"a": (10, 2)}
    assert read_totals(path, worksheet="draft") == {"a": (10, 1)}


@pytest.mark.parametrize(
    ("results", "message"),
    [((0, 0), "not been calculated"), (("", ""), "not been calculated"), ((2, "#DIV/0!"), "DIV/0")],
)
def test_formula_without_a_result_is_not_zero(results, message, path):
    with xlsxwriter.Workbook(path) as book:
        write_rows(
            sheet := book.add_worksheet(), [["ad", "impressions", "clicks"], ["a", 9], ["b", 9]]
        )
        for row, result in enumerate(results, 1):
            sheet.write_formula(row, 2, "=1+1", None, result)
    with pytest.raises(ValueError, match=f"column 'clicks'.*{message}"):
        read_totals(path)


def test_calculated_and_unused_formulas_are_accepted(path):
    with xlsxwriter.Workbook(path) as book:
        rows = [
            ["ad", "impressions", "clicks", "ctr"],
            ["a", 9, 0, "=C2/B2"],
            ["b", 9, 0, "=C3/B3"],
        ]
        write_rows(sheet := book.add_worksheet(), rows)
        sheet.write_formula("C2", "=1+1", None, 2)
        sheet.write_formula("C3", "=1-1", None, 0)
    assert read_totals(path) == {"a": (9, 2), "b": (9, 0)}
