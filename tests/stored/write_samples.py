"""Write samples of the stored formats: python tests/stored/write_samples.py OUTPUT_DIRECTORY

Run it once with each release that changes a format. It uses public names only, so that any
release can run it. The samples of a released version are never rewritten.
"""

import base64
import json
import pickle
import sys
from pathlib import Path

import numpy as np

import bothworlds as bw
from bothworlds.kit import Policy

ARMS = ["a", "b", "c"]
RATES = {"a": 0.2, "b": 0.7, "c": 0.4, "d": 0.5}


def compute_next_values(learner, pending):
    """Learn the pending decisions, and return what determines the learner's next decisions."""
    if isinstance(learner, bw.Experts):
        learner.update(rewards=[1, 0, 0.5])
        return [*learner.probabilities().values(), learner.regret, ARMS.index(learner.choose())]
    for record in pending:
        if isinstance(record, bw.Batch):
            learner.update_many(record, rewards=record.indices % 2)
        else:
            learner.update(record, reward=1)
    if isinstance(learner, bw.Optimiser):
        return [*learner.centre.tolist(), *learner.choose().point.tolist()]
    statistics = [value for row in learner.summary() for value in row[1:]]
    return [*statistics, *learner.choose_many(5).indices.ravel().tolist()]


def train_bandit(bandit, among=None):
    for variate in np.random.default_rng(0).random(30):
        slate = bandit.choose_slate(among)
        bandit.update_many(slate, rewards=[variate < RATES[arm] for arm in slate.arms])


def create_policies():
    for name in bw.__all__:
        if name[0].isupper():
            policy_type = getattr(bw, name)
            if isinstance(policy_type, type) and issubclass(policy_type, Policy):
                has_horizon = "horizon" in policy_type.__dataclass_fields__
                yield policy_type(horizon=100) if has_horizon else policy_type()
    yield from (bw.recommended(), bw.recommended(half_life=20), bw.Exp3(), bw.LBInfV())


def create_learners():
    """Yield each learner with its pending decisions."""
    for policy in dict.fromkeys(create_policies()):
        if policy.full_information:
            experts = bw.Experts(ARMS, policy, seed=0)
            experts.update_many(rewards=[[0, 1, 0.5], [1, 1, 0]])
            yield experts, []
        else:
            bandit = bw.Bandit(ARMS, policy, seed=0)
            pending = [bandit.choose()]
            train_bandit(bandit)
            yield bandit, [*pending, bandit.choose_many(3)]

    bandit = bw.Bandit(ARMS, seed=0, floor=0.05, slate=2, bounds=(0, 2), clip=True)
    bandit.warm_start([10, 10, 10], rewards=[2, 7, 4])
    pending = [bandit.choose_slate(["a", "c"]), bandit.choose_many(2)]
    bandit.add_arm("d")
    bandit.remove_arm("a")
    train_bandit(bandit, ["b", "c", "d"])
    yield bandit, pending

    box, actions = bw.Box([0, 0], [1, 2]), bw.Actions([[0, 1], [1, 0], [1, 1]])
    for domain, policy in [
        (box, bw.SCRiBLe()),
        (bw.Ball([0, 1]), bw.OnePoint()),
        (box, bw.HazanLevy()),
        (bw.Simplex(3), bw.HazanLevy()),
        (actions, bw.Exp2()),
    ]:
        optimiser = bw.Optimiser(domain, policy, seed=0)
        for index in range(30):
            optimiser.update(optimiser.choose(), reward=index % 3 / 2)
        yield optimiser, [optimiser.choose()]


def create_sample(learner, pending):
    return {
        "name": f"{type(learner).__name__}-{learner.policy}",
        "json": [[type(item).__name__, item.to_json()] for item in (learner, *pending)],
        "pickle": base64.b64encode(pickle.dumps([learner, *pending])).decode(),
        "next": compute_next_values(learner, pending),
    }


def create_simulations():
    """Return, by name, the policy and environment of each simulation with a resume directory."""
    bernoulli = bw.Bernoulli(rewards=[0.2, 0.5], arms=["a", "b"])
    switching = bw.Switching(losses=[[0.1, 0.5], [0.5, 0.1]], every=20)
    return {
        "bernoulli": (["guarded-v1", "exp3"], bernoulli),
        "wrapped": ("exp3", bw.Delayed(bw.Corrupted(switching, 5), 3, batch=2)),
        "quadratic": (bw.HazanLevy(), bw.Quadratic(bw.Box(0, 1), [0.3], noise=0.1)),
    }


def run_simulation(policy, environment, directory):
    return bw.simulate(policy, environment, rounds=50, runs=2, seed=0, resume=directory)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(exist_ok=True)
    samples = [json.dumps(create_sample(*pair)) + "\n" for pair in create_learners()]
    (output_directory / "learners.jsonl").write_text("".join(samples))
    for name, simulation in create_simulations().items():
        run_simulation(*simulation, output_directory / f"resume-{name}")
