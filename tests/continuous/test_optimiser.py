import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.bandit import RefusedDecision
from tests.continuous.cases import ACTIONS, BOX, PAIRS, compute_quadratic_loss, play_rounds


@pytest.mark.parametrize(("domain", "policy"), PAIRS, ids=str)
def test_restored_optimiser_continues_identically(domain, policy):
    original = bw.Optimiser(domain, policy, seed=4, bounds=(-1, 2))
    early = original.choose()
    play_rounds(original, compute_quadratic_loss, 50)
    answered, pending = original.choose(), original.choose()
    original.update(answered, loss=0.1)
    copies = bw.Optimiser.from_json(original.to_json()), pickle.loads(pickle.dumps(original))
    later_points = []
    for optimiser in (original, *copies):
        for decision in (pending, early):
            optimiser.update(bw.PointDecision.from_json(decision.to_json()), loss=0.12)
        with pytest.raises(RefusedDecision, match="already"):
            optimiser.update(answered, loss=0.1)
        later_points.append(play_rounds(optimiser, compute_quadratic_loss, 50))
    np.testing.assert_array_equal(later_points[1:], [later_points[0]] * 2)


def test_rejected_feedback_changes_nothing():
    tested, reference = (bw.Optimiser(BOX, seed=0) for _ in range(2))
    foreign = bw.Optimiser(BOX).choose()
    answered, pending = tested.choose(), tested.choose()
    tested.update(answered, loss=0.5)
    reference.update([reference.choose(), reference.choose()][0], loss=0.5)
    for decision, outcome, message in [
        (answered, {"loss": 0.9}, "already"),
        (foreign, {"loss": 0.9}, "another"),
        (pending, {"loss": 1.5}, "not within the bounds"),
        (pending, {"loss": np.nan}, "not within the bounds"),
        (pending, {"loss": [0.1, 0.2]}, "one number"),
        (pending, {}, "exactly one"),
        (pending.point, {"loss": 0.9}, "expected the PointDecision"),
        (pending._replace(trace=pending.trace[:1]), {"loss": 0.9}, "corrupt"),
    ]:
        with pytest.raises(ValueError, match=message):
            tested.update(decision, **outcome)
    np.testing.assert_array_equal(
        play_rounds(tested, compute_quadratic_loss, 30),
        play_rounds(reference, compute_quadratic_loss, 30),
    )
    tested.update(pending, loss=0.5)


def test_decisions_are_hashable_and_comparable():
    optimiser = bw.Optimiser(BOX)
    first, second = pending = [optimiser.choose(), optimiser.choose()]
    copy = bw.PointDecision.from_json(second.to_json())
    assert first != second
    assert len({first, second, copy, bw.Optimiser(BOX).choose()}) == 3
    pending.remove(copy)
    assert pending == [first]


def test_points_and_outcomes_are_in_user_units():
    optimiser = bw.Optimiser(bw.Box([5, 1e3], [25, 9e3]), seed=0, bounds=(0, 100), clip=True)
    for _ in range(3000):
        decision = optimiser.choose()
        price, timeout = decision.point
        optimiser.update(decision, reward=80 - (price - 11) ** 2 - ((timeout - 7e3) / 500) ** 2)
    np.testing.assert_allclose(optimiser.centre, [11, 7e3], rtol=0.02)
    assert optimiser.clipped > 0


@pytest.mark.parametrize("policy", ["hazan-levy", "hazan-levy:memory=100", "one-point", "scrible"])
def test_batches_sorted_by_outcome_converge(policy):
    optimiser, rng = bw.Optimiser(bw.Box(0, 1), policy, seed=0), np.random.default_rng(0)
    for _ in range(40):
        batch = [optimiser.choose() for _ in range(500)]
        clicks = [float(rng.random() < 0.1 + 0.4 * decision.point[0]) for decision in batch]
        for index in np.argsort(clicks, kind="stable")[::-1]:
            optimiser.update(batch[index], reward=clicks[index])
    assert optimiser.centre[0] > 0.8


def test_run_of_zero_rewards_is_not_detected_as_drift():
    rates, effective_counts = 0.03 + 0.008 * ACTIONS.features[:, 0], []
    for seed in range(8):
        optimiser, rng = bw.Optimiser(ACTIONS, seed=seed), np.random.default_rng(seed)
        for uniform_draw in rng.random(10_000):
            decision = optimiser.choose()
            optimiser.update(
                decision, reward=uniform_draw < rates[ACTIONS.names.index(decision.arm)]
            )
        effective_counts.append(json.loads(optimiser.to_json())["state"]["effective_count"])
    assert np.mean(effective_counts) > 7_500


def test_threads_lose_no_feedback():
    optimiser = bw.Optimiser(BOX, seed=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: play_rounds(optimiser, compute_quadratic_loss, 1500), range(4)))
    assert repr(optimiser).endswith("6,000 decided, 6,000 learned>")
    np.testing.assert_allclose(optimiser.centre, [0.6, 0.1, 0.3], atol=0.05)


def test_only_actions_have_probabilities():
    optimiser = bw.Optimiser(ACTIONS, seed=0)
    play_rounds(optimiser, lambda features: 0.5 + 0.1 * features[0], 2000)
    probabilities = optimiser.probabilities()
    assert (
        max(probabilities, key=probabilities.get) == ACTIONS.names[ACTIONS.features[:, 0].argmin()]
    )
    np.testing.assert_allclose(optimiser.centre, list(probabilities.values()) @ ACTIONS.features)
    with pytest.raises(ValueError, match="see centre"):
        bw.Optimiser(BOX).probabilities()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.update(version=99), "upgrade"),
        (lambda saved: saved.update(format="bothworlds.bandit"), "format"),
        (lambda saved: saved["state"].update(gradient_sum=[0.0]), "wrong length"),
        (lambda saved: saved["domain"]["design"].pop(), "a row for each action"),
        (lambda saved: saved.pop("feedback_bitmap"), "lacks 'feedback_bitmap'"),
    ],
)
def test_corrupt_document_is_rejected(damage, message):
    saved = json.loads(bw.Optimiser(ACTIONS).to_json())
    damage(saved)
    with pytest.raises(ValueError, match=message):
        bw.Optimiser.from_json(json.dumps(saved))
