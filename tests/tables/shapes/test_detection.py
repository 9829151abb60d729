"""Column layouts of common exports, with generated values."""

import pytest

from bothworlds.tables import read_dataset
from tests.tables.helpers import format_csv

VALUES = {
    "arm": ["control", "treatment"],
    "name": ["green", "blue"],
    "flag": [0, 0, 1],
    "other": [1, 0, 0, 0, 0],
    "number": [12, 7, 40, 3, 25, 9, 31],
    "device": ["phone", "tablet", "desktop"],
}
# Header, row template and the expected description.
LAYOUTS = [
    (
        "user_id,timestamp,group,landing_page,converted",
        "7{i},2026-01-02 10:{number},{arm},{name}_page,{flag}",
        "a row per visitor: arm 'group', reward 'converted', unit 'user_id'",
    ),
    (
        ",user id,test group,converted,total ads,most ads day,most ads hour",
        "{i},7{i},{name},{flag},{number},Monday,{other}",
        "a row per visitor: arm 'test group', reward 'converted', unit 'user id'",
    ),
    (
        "auction_id,experiment,date,hour,device_make,responded",
        "x{i},{arm},2026-07-0{other},{flag},{device},{flag}",
        "a row per visitor: arm 'experiment', reward 'responded'",
    ),
    (
        "USER_ID,VARIANT_NAME,is_mobile,pre_revenue,REVENUE",
        "7{i},{name},{flag},{number},{number}.5",
        "a row per visitor: arm 'VARIANT_NAME', reward 'REVENUE', unit 'USER_ID'",
    ),
    (
        "user_id,device,conversion,test",
        "7{i},{device},{flag},{other}",
        "a row per visitor: arm 'test', reward 'conversion', unit 'user_id'",
    ),
    (
        "playerNo,version,cell,minutes",
        "7{i},{device},{arm},{number}",
        "a row per visitor: arm 'cell', reward 'minutes'",
    ),
    (
        "user_id,group,views,clicks",
        "7{i},{arm},{number},{other}",
        "a row per visitor: arm 'group', reward 'clicks', unit 'user_id'",
    ),
    (
        "variant,sessions,converted",
        "{name},{number},{flag}",
        "a row per visitor: arm 'variant', reward 'converted'",
    ),
    (
        "variant,impressions,clicked",
        "{name},9{number},{flag}",
        "a row per visitor: arm 'variant', reward 'clicked'",
    ),
    (
        "experiment,layout,signed_up",
        "{device},{name},{flag}",
        "a row per visitor: arm 'layout', reward 'signed_up', group 'experiment'",
    ),
    (
        "user,action,prob,click",
        "7{i},{name},0.5,{flag}",
        "a row per decision: arm 'action', reward 'click', probability 'prob', unit 'user'",
    ),
    (
        "Campaign Name,Date,Spend [USD],# of Impressions,Reach,# of Purchase",
        "{name},{i}.08.2026,{number},9{number}00,800,{number}",
        "counts: arm 'Campaign Name', trials '# of Impressions', successes '# of Purchase'",
    ),
    (
        "Day,Variation ID,Variation Name,Visitors,Total Conversions,Unique Conversions",
        "{i},{flag},v{flag},9{number},{number},{number}",
        "counts: arm 'Variation Name', trials 'Visitors', successes 'Unique Conversions'",
    ),
]


@pytest.mark.parametrize(("header", "row", "expected"), LAYOUTS, ids=[row[0] for row in LAYOUTS])
def test_detected_columns(header, row, expected, write_file):
    dataset = read_dataset(write_file(format_csv(header, row, **VALUES)), command="compare")
    assert dataset.description == f"Read as {expected}."


def test_option_takes_precedence(write_file):
    path = write_file(format_csv(*LAYOUTS[0][:2], **VALUES))
    description = read_dataset(path, arm="landing_page", successes="user_id", unit="").description
    assert description == "Read as a row per visitor: arm 'landing_page', successes 'user_id'."


@pytest.mark.parametrize(
    "name", ["userid", "order_id", "date", "hour", "day_of_week", "Unnamed: 0"]
)
def test_id_or_time_column_is_never_an_arm_or_an_outcome(name):
    values = [0, 1, 1, 0] * 10
    with pytest.raises(ValueError, match="no recognised reward column"):
        read_dataset({"variant": ["a", "b"] * 20, name: values}, command="compare")
    with pytest.raises(ValueError, match="no recognised arm column"):
        read_dataset({name: values, "converted": values[::-1]}, command="compare")


def test_arm_is_found_in_a_sorted_file():
    table = {"site": ["shop"] * 3000, "colour": ["red"] * 2000 + ["blue"] * 1000}
    assert "arm 'colour'" in read_dataset(table | {"converted": [0] * 3000}).description


def test_frame_error_suggests_a_python_call():
    with pytest.raises(ValueError, match=r"\n  bw.evaluate\(frame, arm='variant', reward='x'\)"):
        read_dataset({"variant": [*"abab"], "x": [0, 1, 1, 0], "y": [1, 1, 1, 0]})


def test_column_per_arm_is_only_for_compare():
    with pytest.raises(ValueError, match=r"a column per arm \(which compare reads\)"):
        read_dataset({"control": [1.5, 2.5], "treatment": [0.5, 3.5]})


def test_revenue_total_is_not_a_count():
    with pytest.raises(ValueError, match=r"'revenue' is not a count.*--variance\), or [^\n]*$"):
        read_dataset(
            {"arm": ["a", "b"], "users": [900, 900], "revenue": [512, 640]}, reward="revenue"
        )


def test_unknown_option_is_a_type_error():
    with pytest.raises(TypeError, match="'colour'"):
        read_dataset({}, colour="x")
