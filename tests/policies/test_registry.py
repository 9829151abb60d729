import json
import pickle
import re

import pytest

import bothworlds as bw
from bothworlds.policies import deserialize_policy, parse_policy, resolve_policy
from bothworlds.policies.registry import BUILT_IN
from bothworlds.simulation.execution.fingerprint import compute_fingerprint

WITHOUT_PAPER = {"guarded-v1", "tracking-v1", "uniform", "contextual"}
# Computed by the first release, for the policies of the test below.
RELEASED_FINGERPRINTS = {
    "exp3": "26d3f77c024bad53c4d64494a709054cbe9e1d5eb4288115d60cca810f1c182e",
    "hedge": "9f463e4233f9ffed222bf014a924ae74be1eb4cfe4bd6bd0f14767f9d2820bc0",
    "exp3-ix": "bc25ad11a12981413004e8997e705b1b507a2a8a6fd3dd86f0182073e5b5d28e",
    "exp3-p": "030498b59c816410931941d6bfb3f2449127ee246495e01a30986c53dffddc4b",
    "log-barrier": "eab3a3e0b94f3a724b480541e494bd5aa73f3425f1303c732267cb5aa94383b1",
    "tsallis-inf": "e4718b17177deef14ac992841685fca95a39a7e1f8b5a59f9f0d841e3ba1fb64",
    "ucb1": "e5b9af2288e9f11574e322880390ab0a2a65d0217584b16acd6375f0e91e8988",
    "thompson": "13cd411cf03e1c1ff72b2bce8af535d3c731770a5ce2900a3d9638858070ef33",
}


@pytest.mark.parametrize("cls", BUILT_IN)
def test_policy_round_trips_through_string_and_json(cls):
    policy = parse_policy(cls.name, horizon=1000)
    assert type(policy) is cls is getattr(bw, cls.__name__)
    assert parse_policy(str(policy)) == policy
    assert deserialize_policy(json.loads(json.dumps(policy.to_dict()))) == policy


@pytest.mark.parametrize("cls", [cls for cls in BUILT_IN if cls.name not in WITHOUT_PAPER])
def test_policy_cites_its_paper(cls):
    assert re.search(r"\b(19|20)\d\d\b", cls.reference)


@pytest.mark.parametrize(
    ("policy", "released_parameters"),
    [
        (bw.Exp3(100), {"horizon": 100}),
        (bw.Hedge(100), {"horizon": 100}),
        (bw.Exp3IX(100), {"horizon": 100}),
        (bw.Exp3P(100, 0.1), {"horizon": 100, "delta": 0.1}),
        (bw.LogBarrier(100, 5), {"horizon": 100, "best_loss": 5, "full_information": False}),
        (bw.TsallisInf("iw"), {"estimator": "iw"}),
        (bw.UCB1(), {}),
        (bw.Thompson(), {}),
    ],
    ids=str,
)
def test_new_keywords_at_their_defaults_keep_released_identity(policy, released_parameters):
    released = object.__new__(type(policy))  # as unpickled from the first release
    vars(released).update(released_parameters)
    assert released == policy
    assert policy.to_dict() == {"name": policy.name, **released_parameters}
    assert compute_fingerprint(policy) == RELEASED_FINGERPRINTS[policy.name]
    assert len(type(policy).__match_args__) == len(
        released_parameters.keys() - {"full_information"}
    )


def test_new_keywords_are_stored_when_set():
    policy = parse_policy("exp3:eta=0.02,gamma=0.1")
    assert deserialize_policy(policy.to_dict()) == pickle.loads(pickle.dumps(policy)) == policy
    assert compute_fingerprint(policy) != compute_fingerprint(bw.Exp3(eta=0.02))


def test_parsing_ignores_case_and_punctuation():
    assert parse_policy(" LB_INF_V: horizon = 1e4, epsilon=0.1") == bw.LBInfV(10_000, 0.1)
    assert (parse_policy("EXP3++"), parse_policy("klucb")) == (bw.Exp3PlusPlus(), bw.KLUCB())


def test_horizon_is_passed_only_where_required():
    assert parse_policy("exp3", horizon=50).horizon is None
    assert parse_policy("exp3-p", horizon=50).horizon == 50


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("thomson", "did you mean 'thompson'"),
        ("exp3:rate=1", "no parameter 'rate'; it takes horizon, eta, gamma"),
        ("exp3:1000", "name=value"),
        ("exp3:horizon=soon", "horizon must be a whole number"),
        ("exp3-p", "requires horizon"),
        ("tsallis-inf:estimator=x", "'rv' or 'iw'"),
        (bw.Exp3, "an instance"),
    ],
)
def test_invalid_policy_raises_with_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        resolve_policy(given)
