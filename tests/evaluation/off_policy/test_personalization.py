import json

import numpy as np
import polars as pl
import pytest

import bothworlds as bw

FEATURES = ["device", "age", "noise"]


def make_visitors(seed, get_effect, row_count=6000):
    """Arm b's rate is 30% plus `get_effect(is_phone, age)`; age also raises both arms' rates."""
    rng = np.random.default_rng(seed)
    is_phone, age = rng.random(row_count) < 0.5, rng.uniform(20, 60, row_count)
    is_b = rng.random(row_count) < 0.5
    rate = 0.3 + (age - 40) / 200 + is_b * get_effect(is_phone, age)
    return pl.DataFrame(
        {
            "arm": np.where(is_b, "b", "a"),
            "converted": 1 * (rng.random(row_count) < rate),
            "device": np.where(is_phone, "phone", "desktop"),
            "age": age,
            "noise": pl.Series(rng.lognormal(0, 3, row_count)).scatter(np.arange(500), None),
        }
    )


@pytest.mark.parametrize(
    ("get_effect", "term"),
    [
        (lambda is_phone, age: np.where(is_phone, 0.15, -0.15), "device"),
        (lambda is_phone, age: np.where(age > 40, 0.15, -0.15), "age"),
        (lambda is_phone, age: np.where(is_phone ^ (age > 40), 0.15, -0.15), ") x ("),
    ],
    ids=["category", "number", "interaction"],
)
def test_gain_is_found_and_covered(get_effect, term):
    result = bw.evaluate(make_visitors(0, get_effect), context=FEATURES)
    found = result.personalization
    assert found.is_beneficial
    assert found.interval[0] < 0.075 < found.interval[1]
    assert term in found.terms[0]
    assert found.allocation["b"] == pytest.approx(0.5, abs=0.05)
    assert "Personalising would pay" in str(result)
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("lift", [0, 0.05])
def test_noise_features_give_no_gain(lift):
    frames = (make_visitors(seed, lambda *_: lift, 2000) for seed in range(4))
    assert not any(bw.evaluate(f, context=FEATURES).personalization.is_beneficial for f in frames)


def test_effect_that_varies_without_changing_sign_gives_no_gain():
    frame = make_visitors(0, lambda is_phone, _: np.where(is_phone, 0.4, 0.1))
    found = bw.evaluate(frame, context=FEATURES).personalization
    assert (found.is_beneficial, found.best_arm, found.difference) == (False, "b", 0)


def test_losses_are_minimised():
    frame = make_visitors(0, lambda is_phone, _: np.where(is_phone, 0.15, -0.15))
    found = bw.evaluate(frame, loss="converted", context=FEATURES).personalization
    assert found.is_beneficial
    assert found.interval[0] < -0.075 < found.interval[1]


def test_constant_and_unique_features_are_ignored():
    frame = make_visitors(0, lambda *_: 0, 500).with_columns(
        constant=1, label=pl.format("v{}", pl.row_index())
    )
    assert bw.evaluate(frame, context=["constant", "label"]).personalization.terms == []
