import pandas as pd
import pytest

from tests.tables.helpers import read_experiment, read_notes


def read_table(source, **options):
    return read_experiment(source, command="compare", **options)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,1200\n2,3\n",
        "date,a,b\n2024-01-31,1.5,1200\n2024-02-01,2,3\n",
        "Datum;a;b\n31.01.2024;1,5;1.200\n01.02.2024;2;3\n",
        ",a,b\n7,1.5,1200\n9,2,3\n",
        "year,month,a,b,\n2024,1,1.5,1200,\n2024,2,2,3,\n",
        "Errors\nBy,me\n\na,b,Date\n1.5,1200,45322\n\n2,3,45323\n",
    ],
)
def test_label_columns_are_not_arms(text, write_file):
    table = read_table(write_file(text))
    assert (table.arms, table.values.tolist()) == (["a", "b"], [[1.5, 1200], [2, 3]])


def test_row_counter_is_not_an_arm(write_file):
    path = write_file("k,a,b\n" + "".join(f"{row},0,1\n" for row in range(1, 7)))
    assert read_table(path).arms == ["a", "b"]
    assert "'k'" in read_notes(path, command="compare")
    assert read_table(write_file("k,a,b\n5,0,1\n2,1,1\n"), index="k").arms == ["a", "b"]


def test_arms_may_have_conventional_column_names():
    assert read_table({"control": [0, 1], "treatment": [1, 1]}).arms == ["control", "treatment"]


def test_pandas_index_labels_the_rounds():
    days = pd.DataFrame([[1, 2], [3, 4]], index=pd.date_range("2024-01-01", periods=2))
    assert read_table(days).arms == ["0", "1"]


def test_stated_decimal_mark(write_file):
    path = write_file("a;b\n1.234;2\n5;6\n")
    with pytest.raises(ValueError, match=r"row 2, column 'a': '1\.234' .*--decimal"):
        read_table(path)
    assert [read_table(path, decimal=mark).values[0, 0] for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n0.1,0.2,x\n0.3,0.4,y\n0.5,0.6,z\n", "row 2: more cells"),
        ("a,b\n1,2\n3,NaN\n", "row 3, column 'b'"),
        ("a,b\n1,2\n3,\n", "row 3, column 'b': the cell is empty"),
        ("a,b\n1,2\n3,11\n", "row 3, column 'b': 11 is outside the bounds 0 to 10"),
        ("day,a,b\nMon,1,2\nAverage,1,2\n", "row 3, column 'day': .* totals row"),
        ("a,b\n1,2\n1,3\n2,1\n4,6\n", "row 5, column 'a': .* totals row"),
        ("0.3,0.4\n0.1,0.2\n", "row 1: these look like outcomes"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        ("a,,c\n1,2,3\n4,5,6\n", "column 2 has no name"),
        ("just some words\nand more\n", "no column of numbers"),
    ],
)
def test_invalid_table(text, message, write_file):
    with pytest.raises(ValueError, match=message):
        read_table(write_file(text), bounds=(0, 10))


def test_over_a_thousand_arms(write_file):
    rows = [f"arm {arm}" for arm in range(1100)], ["0,5"] * 1100, [], ["1.200"] * 1100
    table = read_table(write_file("\n".join(map(";".join, rows))))
    assert table.values.tolist() == [[0.5] * 1100, [1200] * 1100]


def test_forecast_errors(real_data):
    table = read_table(real_data / "electricity" / "forecast_errors.csv")
    assert table.values.shape == (398, 65)
    assert table.arms[table.values.mean(axis=0).argmin()] == "nat0.5"
