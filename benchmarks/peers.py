"""Adapters for other libraries: `create(arm_count)` returns choose() and update(arm, reward)."""

import contextlib
import functools
import importlib.util
import io
import time
import warnings

import numpy as np
import scipy.special

MODULES = {
    "gittins": "gittins",
    "MABWiser": "mabwiser",
    "river": "river",
    "SMPyBandits": "SMPyBandits",
    "Vowpal Wabbit": "vowpalwabbit",
}
MISSING = [name for name, module in MODULES.items() if not importlib.util.find_spec(module)]


@contextlib.contextmanager
def suppress_output():
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def create_river(make_policy, arm_count):
    from river import bandit, proba

    policy, names = make_policy(bandit, proba), list(range(arm_count))
    policy.pull(names)
    return lambda: policy.pull(names), policy.update


def create_smpybandits(name, arm_count, **options):
    vars(scipy.special).setdefault("btdtri", scipy.special.betaincinv)  # renamed in SciPy 1.14
    with suppress_output():
        from SMPyBandits import Policies

        policy = getattr(Policies, name)(arm_count, **options)
        policy.startGame()
    policy.t = arm_count  # skips the first pass over the arms, in which it computes nothing
    return policy.choice, policy.getReward


def fit_mabwiser(name, arm_count):
    from mabwiser.mab import MAB, LearningPolicy

    model = MAB(list(range(arm_count)), getattr(LearningPolicy, MABWISER_POLICIES[name])())
    model.fit(model.arms, [0] * arm_count)
    return model


def create_mabwiser(name, arm_count):
    model = fit_mabwiser(name, arm_count)
    return model.predict, lambda arm, reward: model.partial_fit([arm], [reward])


def create_mabwiser_batches(name, arm_count):
    """Return choose(count) and update(arms, rewards) on arrays. No other peer has batch calls."""
    model = fit_mabwiser(name, arm_count)
    return lambda count: np.array(model.predict(np.zeros((count, 1)))), model.partial_fit


def create_gittins(arm_count):
    import gittins

    state = gittins.create(bits=max(4, arm_count.bit_length() + 1), horizon=3600.0)
    candidates, record = [(str(arm), {}) for arm in range(arm_count)], None

    def choose_arm():
        nonlocal record
        record = gittins.decide(state, {}, candidates, time.time(), "bench")
        return record.chosen

    return choose_arm, lambda _, reward: gittins.learn(
        state, record.decision_id, reward, time.time()
    )


def create_vowpal_wabbit(arm_count):
    import vowpalwabbit

    model = vowpalwabbit.Workspace(f"--cb_explore {arm_count} --epsilon 0.1 --quiet")
    rng, probabilities = np.random.default_rng(0), None

    def choose_arm():
        nonlocal probabilities
        probabilities = model.predict("|")
        return min(int(np.cumsum(probabilities).searchsorted(rng.random())), arm_count - 1)

    return choose_arm, lambda arm, reward: model.learn(
        f"{arm + 1}:{-reward}:{probabilities[arm]} |"
    )


MABWISER_POLICIES = {
    "ucb1": "UCB1",
    "epsilon-greedy": "EpsilonGreedy",
    "thompson": "ThompsonSampling",
    "uniform": "Random",
}
RIVER_POLICIES = {
    "exp3": lambda bandit, _: bandit.Exp3(0.001),  # a larger gamma overflows during the timing
    "ucb1": lambda bandit, _: bandit.UCB(delta=1),
    "thompson": lambda bandit, proba: bandit.ThompsonSampling(proba.Beta()),
    "gaussian-thompson": lambda bandit, proba: bandit.ThompsonSampling(proba.Gaussian()),
    "epsilon-greedy": lambda bandit, _: bandit.EpsilonGreedy(0.1),
    "uniform": lambda bandit, _: bandit.RandomPolicy(),
}
SMPYBANDITS_POLICIES = {
    "exp3": ("Exp3", {}),
    "exp3-s": ("Exp3S", {"horizon": 10**6, "max_nb_random_events": 1}),
    "exp3-plus-plus": ("Exp3PlusPlus", {}),
    "tsallis-inf": ("TsallisInf", {}),
    "hedge": ("Hedge", {}),
    "ada-hedge": ("Hedge", {}),
    "ucb1": ("UCB", {}),
    "ucb-v": ("UCBV", {}),
    "kl-ucb": ("klUCB", {}),
    "imed": ("IMED", {}),
    "moss": ("MOSS", {}),
    "sliding-window-ucb": ("SWUCB", {}),
    "discounted-ucb": ("DiscountedUCB", {}),
    "discounted-thompson": ("DiscountedThompson", {}),
    "thompson": ("Thompson", {}),
    "epsilon-greedy": ("EpsilonGreedy", {}),
    "uniform": ("Uniform", {}),
}


@functools.cache
def get_peers(name):
    """Return the installed peers' versions of a policy, by label.

    If no peer has it, the labels end in * and name the fastest peers that report propensities.
    """
    peers = {}
    if name in RIVER_POLICIES:
        peers["river"] = functools.partial(create_river, RIVER_POLICIES[name])
    if name in SMPYBANDITS_POLICIES:
        class_name, options = SMPYBANDITS_POLICIES[name]
        peers["SMPyBandits"] = functools.partial(create_smpybandits, class_name, **options)
    if name in MABWISER_POLICIES:
        peers["MABWiser"] = functools.partial(create_mabwiser, name)
    if name == "epsilon-greedy":
        peers |= {"gittins": create_gittins, "Vowpal Wabbit": create_vowpal_wabbit}
    if not peers:
        peers = {"gittins*": create_gittins, "river*": get_peers("exp3").get("river")}
    return {label: create for label, create in peers.items() if label.strip("*") not in MISSING}
