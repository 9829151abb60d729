import pytest

from bothworlds.tables import read_dataset
from tests.tables.helpers import get_totals, read_experiment, read_notes, read_totals

EVENTS = """event_id,user_id,variant,event,revenue
1,u1,a,page_view,
2,u2,b,page_view,
3,u3,b,page_view,
4,u1,a,page_view,
5,u2,,purchase,30
5,u2,,purchase,30
6,u2,b,purchase,12.5
7,u9,,purchase,99
"""


def test_events_are_joined_on_the_visitor(write_file):
    path = write_file(EVENTS)
    assert read_totals(path) == {"a": (1, 0), "b": (2, 1)}
    assert read_totals(path, reward="revenue") == {"a": (1, 0), "b": (2, 42.5)}
    assert all(part in read_notes(path) for part in ("repeated 'event_id'", "in no arm"))
    assert "goal 'purchase'" in read_dataset(path).description


def test_visitor_in_two_arms_stays_visible(write_file):
    log = read_experiment(write_file(EVENTS + "8,u1,b,page_view,\n"))
    assert log.unit_of_row.tolist() == [0, 1, 2, 0]


def test_goal_selects_one_of_several_conversions(write_file):
    path = write_file(EVENTS + "8,u1,a,sign_up,\n")
    with pytest.raises(ValueError, match=r"any of 'purchase', 'sign_up'.*--goal"):
        read_dataset(path)
    assert read_totals(path, goal="Sign up") == {"a": (1, 1), "b": (2, 0)}
    with pytest.raises(ValueError, match="no event 'refund'"):
        read_dataset(path, goal="refund")


def test_conversion_without_an_experiment_counts_in_each():
    rows = [(1, "x", "a", "exposure"), (1, "y", "b", "exposure"), (1, None, None, "order")]
    rows.append((2, "x", "b", "exposure"))
    table = dict(
        zip(("user", "experiment", "variant", "event"), zip(*rows, strict=True), strict=True)
    )
    totals = {name: get_totals(log) for name, log in read_dataset(table).experiments.items()}
    assert totals == {"x": {"a": (1, 1), "b": (1, 0)}, "y": {"b": (1, 1)}}


def test_conversions_without_exposures_are_rejected():
    with pytest.raises(ValueError, match="only 'order' events"):
        read_dataset({"user": [1, 2], "variant": ["a", "b"], "event": ["order"] * 2})
