import json

import pytest

from tests.tables.helpers import read_experiment, read_log_columns, read_notes


def format_event(tags, ranking, probabilities, cost, **fields):
    """Format a DSJSON event whose first ranked action was chosen."""
    event = {
        "_label_cost": cost,
        "_label_probability": probabilities[0],
        "_label_Action": ranking[0],
        "_labelIndex": ranking[0] - 1,
        "a": ranking,
        "c": {"user": {"device": "phone"}, "_multi": [{"_tag": tag} for tag in tags]},
        "p": probabilities,
    }
    return json.dumps(event | fields)


def test_dsjson_actions_are_identified_by_tag_not_position(write_file):
    events = [
        format_event(["red", "blue"], [2, 1], [0.8, 0.2], -1),
        format_event(["blue", "green", "red"], [3, 1, 2], [0.1, 0.6, 0.3], 0),
    ]
    path = write_file("\n".join(events))
    expected = {"arm": ["blue", "red"], "reward": [1, 0], "probability": [0.8, 0.1]}
    assert read_log_columns(path) == expected
    log = read_experiment(path, by="c.user.device")
    distribution = dict(zip(log.arms, map(list, log.distribution), strict=True))
    assert distribution == {"blue": [0.8, 0.6], "red": [0.2, 0.1], "green": [0, 0.3]}
    assert log.segment_names == ["phone"]


def test_dsjson_pdrop_skip_learn_and_unlabelled_events(write_file):
    events = [
        format_event([], [1, 2], [0.5, 0.5], -1, pdrop=0.75),
        format_event([], [1, 2], [0.5, 0.5], -1, _skipLearn=True),
        '{"RewardValue": 1, "EventId": "x"}',
        format_event([], [2, 1], [0.5, 0.5], 0),
    ]
    log = read_experiment(path := write_file("\n".join(events)))
    assert (log.arms, log.outcomes.tolist(), log.weights.tolist()) == (["1", "2"], [1, 0], [4, 1])
    assert all(part in read_notes(path) for part in ("without a label", "row 2 marked", "pdrop"))


def test_single_line_text(write_file):
    path = write_file("1:0.9:0.25 2 'tag| a b\n| unlabelled\n2:0.2:0.75 1 3 |user time=12:30\n")
    log = read_experiment(path)
    assert (log.losses, log.outcomes.tolist(), log.probabilities.tolist()) == (
        True,
        [0.9, 0.2],
        [0.25, 0.75],
    )
    assert [[log.arms[arm] for arm in arms] for arms in log.eligible_sets] == [
        ["1", "2"],
        ["1", "2", "3"],
    ]


def test_multi_line_text_ignores_the_action_field(write_file):
    text = (
        "shared |User a\n|Action red\n0:-1:0.4 |Action blue\n\n"
        "shared |User b\n0:0:0.6 |Action red\n|Action blue\n"
    )
    expected = {"arm": ["blue", "red"], "reward": [1, 0], "probability": [0.4, 0.6]}
    assert read_log_columns(write_file(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1:0:0.5 | a\n\n\n2:0:1.5 | a\n", "row 4, column 'probability'"),
        ("1:0:0.5 | a\n2:0:0.5 a\n", "line 2: not a Vowpal Wabbit example"),
        (format_event(["a"], [2], [1], 0), "row 1: not a valid DSJSON event"),
        (format_event([], [1], [1], 0, pdrop=1), "row 1, column 'pdrop'"),
    ],
)
def test_invalid_example_names_its_line(text, message, write_file):
    with pytest.raises(ValueError, match=message):
        read_experiment(write_file(text))
