"""Coverage and width of the off-policy intervals."""

import numpy as np
import polars as pl

import bothworlds as bw
from benchmarks.data import DATA_DIRECTORY
from benchmarks.evaluate_logs import detect_target_miss, repeat_rows, simulate_policy
from benchmarks.timing import print_header, print_row

RUN_COUNT = 100
ROUND_COUNT = 5_000
CONTEXT_ROWS = 10_000


def list_environments():
    time = np.linspace(0, 1, ROUND_COUNT)[:, None]
    rare = np.array([0.03, 0.01, 0.01, 0.005, 0.005])
    yield "Rare clicks", repeat_rows(rare, ROUND_COUNT)
    yield "Rare clicks that rise 5 times", rare * np.where(time < 0.5, 1, 5)
    yield "Rare clicks whose order reverses", rare * (1 - time) + rare[::-1] * time
    yield (
        "A rarely played arm jumps to 30%",
        np.where(time > 0.7, [0.1, 0.01, 0.3], [0.1, 0.01, 0.01]),
    )
    yield "Common clicks, periodic", 0.5 + 0.3 * np.sin(12 * time + np.arange(3))


def print_coverage(rng):
    print_header("Environment", "Confidence sequence", "With `p:` columns", "Approximate")
    for name, means in list_environments():
        target, results = np.full(means.shape[1], 1 / means.shape[1]), []
        for _ in range(RUN_COUNT):
            run = simulate_policy(means, rng)
            plain, full = (bw.evaluate(run.to_frame(flag), "uniform") for flag in (False, True))
            low, high = full.approximate_interval
            covered = [not detect_target_miss(run, target, flag) for flag in (False, True)]
            widths = np.ptp([plain.interval, full.interval, (low, high)], axis=1)
            results.append([*covered, low <= means.mean() <= high, *widths])
        cells = zip(np.mean(results, axis=0)[:3], np.median(results, axis=0)[3:], strict=True)
        print_row(name, *(f"{rate:.1%} ({width:.3f})" for rate, width in cells))


def compute_best_upper_limit(log):
    """Return the upper limit of the best bet in hindsight, which no mixture of bets can beat."""
    weights = 1 / (log["item_id"].n_unique() * log["propensity_score"].to_numpy())
    bets = np.geomspace(1e-4, 1, 400)
    log_wealth = np.log1p(np.outer(bets, weights * (1 - log["click"].to_numpy()))).sum(axis=1)
    return 1 - (np.expm1((log_wealth - np.log(40)) / len(log)) / bets).max()


def print_open_bandit(directory, rng):
    print_header("Log", "Random log", "Confidence sequence", "Approximate", "Coverage", "Best bet")
    for campaign in ("men", "all"):
        log = pl.read_csv(directory / f"bts_{campaign}.csv")["item_id", "click", "propensity_score"]
        truth = pl.read_csv(directory / f"random_{campaign}.csv")["click"].mean()
        result, covered = bw.evaluate(log), []
        for _ in range(RUN_COUNT):
            clicks = rng.random(len(log)) < truth
            low, high = bw.evaluate(log.with_columns(click=clicks)).approximate_interval
            covered.append(low <= truth <= high)
        intervals = (
            f"{a:.4f} to {b:.4f}" for a, b in (result.interval, result.approximate_interval)
        )
        limits = f"{np.mean(covered):.1%}", f"{compute_best_upper_limit(log):.3f}"
        print_row(f"`bts_{campaign}`", f"{truth:.4f}", *intervals, *limits)


def print_personalization(rng):
    print_header(
        "Effect of the second arm", "Best possible gain", "Says it would pay", "Mean estimate"
    )
    for name, get_effect in (
        ("None", lambda x: 0 * x[0]),
        ("+2 points for everyone", lambda x: 0.02 + 0 * x[0]),
        ("±2 points by one feature", lambda x: 0.02 * np.sign(x[0])),
        ("±4 points by one feature", lambda x: 0.04 * np.sign(x[0])),
        ("±4 points by the product of two", lambda x: 0.04 * np.sign(x[0] * x[1])),
        ("Linear in three features", lambda x: 0.025 * x[:3].sum(axis=0)),
    ):
        results = []
        for _ in range(RUN_COUNT):
            features, arm = rng.normal(size=(10, CONTEXT_ROWS)), rng.integers(0, 2, CONTEXT_ROWS)
            effect = get_effect(features)
            clicks = rng.random(CONTEXT_ROWS) < 0.15 + 0.05 * np.tanh(features[3]) + arm * effect
            context = {f"x{index}": values for index, values in enumerate(features)}
            result = bw.evaluate(context | {"arm": arm, "click": clicks}, context=list(context))
            found = result.personalization
            gain = effect.clip(0).mean() - max(effect.mean(), 0)
            results.append([gain, found.is_beneficial, found.difference])
        gain, rate, estimate = np.mean(results, axis=0)
        print_row(name, f"{gain * 100:.1f} points", f"{rate:.1%}", f"{estimate * 100:z.1f} points")


def main():
    rng = np.random.default_rng(0)
    print(f"""# Off-policy evaluation

Coverage of the uniform target's value at the 95% level, with the median final width, in {RUN_COUNT}
logs of {ROUND_COUNT:,} rounds of LB-INF-V without a floor. A confidence sequence covers only if it
does after every row. The approximate interval is checked at the last row.
""")
    print_coverage(rng)
    if (directory := DATA_DIRECTORY / "open_bandit").is_dir():
        print("""
Two Thompson sampling logs of the Open Bandit Dataset (Saito, Aihara, Matsutani and Narita, 2020),
beside the click rate of the matching random log. The approximate interval's coverage is over
redrawn clicks with the log's own weights. These files hold only the played arm's propensity, so
they cannot exclude that rarely shown items always get clicked: the last column is the lowest upper
limit that any bet could give.
""")
        print_open_bandit(directory, rng)
    print(f"""
## Personalisation

`evaluate(context=)` on {RUN_COUNT} even A/B tests of {CONTEXT_ROWS:,} visitors, with 10 normal
features and a conversion rate near 15%.
""")
    print_personalization(rng)


if __name__ == "__main__":
    main()
