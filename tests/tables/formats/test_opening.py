"""Every format, and every way of saving a file, gives the clean file's log."""

import gzip
import io
import subprocess
import sys
import zipfile

import pandas as pd
import polars as pl
import pytest

from bothworlds.tables import open_table
from bothworlds.tables.formats import content
from tests.tables.helpers import read_experiment, read_log_columns, read_notes

COLUMNS = {
    "arm": ["Café", "007", "x, y", "Café"],
    "reward": [1, 0, 0, 0],
    "probability": [0.5, 0.125, 0.375, 0.5],
}
CLEAN = 'arm,reward,probability\nCafé,1,0.5\n007,0,0.125\n"x, y",0,0.375\nCafé,0,0.5\n'
GERMAN = "arm;reward;probability\nCafé;1;0,5\n007;0;0,125\nx, y;0;0,375\nCafé;0;0,5\n"
TABS = GERMAN.replace(";", "\t").replace("0,", "0.")
JSON_LINES = pl.DataFrame(COLUMNS).write_ndjson()


def create_archive(**members):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return output.getvalue()


SAVED_FORMS = {
    "clean": CLEAN,
    "tabs": TABS,
    "decimal commas": GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": TABS.encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "one Windows-1252 letter": CLEAN.encode().replace("é".encode(), b"\xe9", 1),
    "NUL": CLEAN.replace("é", "é\0", 1),
    "ANSI colour": CLEAN.replace("Café", "\x1b[31mCafé\x1b[0m", 1),
    "header case": CLEAN.replace("arm,reward,probability", " Item ID ,CLICK,Action-Prob"),
    "title rows": f"Report, May\nExported,today\n\n{CLEAN}",
    "code fence": f"```csv\n{CLEAN}```\n",
    "units row": CLEAN.replace("\n", "\n,-,%\n", 1),
    "repeated header": CLEAN.replace("\n007", "\narm,reward,probability\n007"),
    "totals row": CLEAN.replace("\n", ",date\n", 1) + ",1,,Total\n",
    "empty rows": CLEAN.replace("\n007", "\n\n,,\n  \n007") + "\n\n",
    "spaces": CLEAN.replace("\n", " \n").replace('\n"', '\n "').replace(",0", ", 0"),
    "unpaired quotes": CLEAN.replace("y\n", "y,size\n").replace("5\n", '5,5" tv\n'),
    "multi-line cell": CLEAN.replace("y\n", "y,note\n").replace("125\n", '125,"a,\nb"\n'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "boolean words": CLEAN.replace(",1,", ",TRUE,").replace("0.125", "12.5%"),
    "gzip": gzip.compress(GERMAN.encode("cp1252")),
    "zip": create_archive(log=CLEAN),
    "JSON Lines": JSON_LINES.replace("007", " 007"),
    "JSON Lines in UTF-16": JSON_LINES.encode("utf-16"),
    "JSON": pl.DataFrame(COLUMNS).write_json().encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_form_gives_the_clean_result(form, write_file):
    assert read_log_columns(write_file(SAVED_FORMS[form])) == COLUMNS


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("title rows", "header is row 4"),
        ("totals row", "row 6 with totals"),
        ("units row", "row 2"),
    ],
)
def test_skipped_rows_are_noted(form, note, write_file):
    assert note in read_notes(write_file(SAVED_FORMS[form]))


def test_json_fields_may_change_type(write_file):
    lines = [
        '{"arm": "007", "reward": true, "probability": 1e-5, "context": {"x": 1}}',
        '{"arm": 7, "reward": 0.5, "probability": "0.5", "context": [1]}',
    ]
    expected = {"arm": ["007", "7"], "reward": [1, 0.5], "probability": [1e-5, 0.5]}
    assert read_log_columns(write_file("\n".join(lines))) == expected
    assert read_log_columns(write_file(f"[{','.join(lines)}]")) == expected


@pytest.mark.parametrize("template", ["{}", "[{}]"])
def test_deep_json_bypasses_schema_inference(template, write_file, monkeypatch):
    monkeypatch.delattr(pl, "scan_ndjson")
    record = '{"arm": "a", "reward": 1, "x": %s}'
    path = write_file(template.format(record % ("[" * 1000 + "]" * 1000)))
    assert read_experiment(path).arms == ["a"]
    with pytest.raises(ValueError, match="nested too deeply"):
        read_experiment(write_file(template.format(record % ("[" * 10**6 + "]" * 10**6))))


def test_parquet_and_standard_input(write_file, monkeypatch):
    pl.DataFrame(COLUMNS).write_parquet(parquet := io.BytesIO())
    assert read_log_columns(write_file(parquet.getvalue())) == COLUMNS
    for data in (parquet.getvalue(), SAVED_FORMS["Windows"]):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert read_log_columns("-") == COLUMNS


@pytest.mark.parametrize(
    "frame",
    [
        COLUMNS,
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).to_dicts(),
        pl.LazyFrame(COLUMNS).cast({"arm": pl.Categorical, "reward": pl.Boolean}),
        pl.DataFrame(COLUMNS).cast({"arm": pl.Enum(["unused", "x, y", "007", "Café"])}),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes().astype({"arm": "category"}),
        pd.DataFrame(COLUMNS).astype(object).set_index("arm"),
        pd.DataFrame(COLUMNS).set_index("arm", drop=False),
    ],
)
def test_frames(frame):
    assert read_log_columns(frame) == COLUMNS


@pytest.mark.slow
def test_pandas_does_not_require_pyarrow():
    code = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "from bothworlds.tables import read_dataset\n"
        "assert not {'pandas', 'numba', 'scipy'} & set(sys.modules)\n"
        f"import pandas; dataset = read_dataset(pandas.DataFrame({COLUMNS!a}))\n"
        "print(len(dataset.experiments[''].arms))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"3"


@pytest.mark.parametrize("text", [CLEAN, JSON_LINES])
def test_stated_encoding(text, write_file):
    path = write_file(text.replace("Café", "Кафе").encode("cp1251"))
    assert read_experiment(path, encoding="cp1251").arms[0] == "Кафе"
    with pytest.raises(ValueError, match="unknown encoding"):
        read_experiment(path, encoding="klingon")
    with pytest.raises(ValueError, match=r"line \d: byte 0xca .*--encoding"):
        read_experiment(path, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["é", "€5", "Größe"])
def test_first_non_ascii_character_may_be_late(name, encoding, write_file):
    text = "arm,reward,probability\n" + "a,0,1\n" * 40_000 + f"{name},0,1\n"
    assert read_experiment(write_file(text.encode(encoding))).arms == ["a", name]


@pytest.mark.parametrize("name", ["control", "Café", "Кафе"])
@pytest.mark.parametrize("invalid_byte", [b"\xff", b"\x81"])
def test_invalid_byte_in_an_arm_names_its_row(name, invalid_byte, write_file):
    data = ("arm,reward\n" + f"{name},0\nb,1\n" * 3 + name).encode() + invalid_byte + b",1\n"
    with pytest.raises(ValueError, match=r"(row|line) 8\b"):
        read_experiment(write_file(data))


def test_invalid_byte_in_another_column_leaves_arms_intact(write_file):
    data = "arm,reward,note\nCafé,0,\nb,1,".encode() + b"\xff\n"
    assert read_experiment(write_file(data)).arms == ["Café", "b"]


def test_apostrophes_do_not_affect_the_separator(write_file):
    text = "headline;impressions;clicks\n'quoted';87.566;13\nx, y;9.888.682;36\n~a~;22.785;19\n"
    assert open_table(write_file(text)).separator == ";"


@pytest.mark.parametrize("padding_rows", [0, 150_000])
@pytest.mark.parametrize("second_cell", ['"second', 'second"'])
def test_unclosed_quotes_are_rejected_at_any_size(padding_rows, second_cell, write_file):
    row = "a,0,0.5,x\n"
    rows = [row * padding_rows, 'a,0,0.5,"first\n', row * 1000, f"a,0,0.5,{second_cell}\n", row]
    with pytest.raises(ValueError, match=f"line {padding_rows + 2}: .*check the quotes"):
        read_experiment(write_file("arm,reward,probability,note\n" + "".join(rows)))


def test_late_carriage_return_ends_a_row(write_file):
    text = "arm,reward,probability\n" + "a,0,0.5\n" * 150_000 + "a,0,0.5\rb,1,0.5\n"
    assert len(read_experiment(write_file(text)).played) == 150_002


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "is empty"),
        ("arm,reward,probability\n\n", "header but no rows"),
        (CLEAN + "\nb,0,1,5\n", "row 7: more cells"),
        (CLEAN + "b,0\n", "row 6, column 'probability': the cell is empty"),
        (CLEAN.replace("\n", ",n\n") + ",,,note\n", "row 6, column 'arm': the cell is empty"),
        ("arm,reward\n,0\n,1\n", "the whole column 'arm' is empty"),
        (CLEAN + '"b,0,0.5\nc,0,0.5\n', "check the quotes"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read"),
        (create_archive(a=CLEAN, b=CLEAN), "archive of 'a', 'b'"),
        (CLEAN.replace("é", "e").encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (b"PAR1 and no more", "cannot read"),
        (b"PK\x03\x04 and no more", "cannot read"),
        (b'{"arm": "a"}\n{"arm"', "line 2: not valid JSON"),
        (b'# exported today\n{"arm": "a"}', "line 1: not valid JSON"),
        (b'{"arm": "a"}\r\n[1]', "line 2: list is not a JSON object"),
        (b'[{"arm": "a"},\n{"arm"]', "not valid JSON: .*line 2"),
        (b'{"arm": "a", "reward": NaN, "prob": 1}', "row 1, column 'reward'.*not a finite"),
        (b"SQLite format 3\0", "SQLite database"),
        ("<!DOCTYPE html>\n<p>a, b</p>\n", "web page"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "data",
)
def test_invalid_file_names_the_cause(data, message, write_file):
    with pytest.raises(ValueError, match=message):
        read_experiment(write_file(data))


def test_missing_source(tmp_path):
    for source, message in [
        (tmp_path, "directory"),
        (tmp_path / "a", "no file"),
        ([1], "not list"),
    ]:
        with pytest.raises(ValueError, match=message):
            open_table(source)


def test_decompression_stops_at_the_ratio_limit(write_file, monkeypatch):
    monkeypatch.setattr(content, "MIN_BYTES_FOR_RATIO", 2**20)
    member = gzip.compress(b"a,0\n" * 2**18)
    # Reading to the end would fail on the corrupt last member, with another message.
    with pytest.raises(ValueError, match="holds over"):
        open_table(write_file(member * 100 + member[:-12]))
