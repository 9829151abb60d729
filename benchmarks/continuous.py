"""# Linear and convex bandits

Five dimensions, with uniform noise of standard deviation 0.3. EXP2 and SCRiBLe face a linear loss,
and the others a quadratic on a box. The adaptive tuning's constants were chosen on other problems.
"""

import math

import numpy as np

import bothworlds as bw
from benchmarks.timing import measure_seconds_per_item, print_header, print_row

D, NOISE = 5, 0.3
ROUNDS, RUNS, LONG_ROUNDS = 5_000, 64, 100_000
NOISE_HALF_WIDTH = math.sqrt(3) * NOISE
SLOPE = np.array([0.6, -0.4, 0.2, 0.5, -0.3])
OPTIMUM = np.array([0.5, -0.3, 0.1, 0.6, -0.4])


# Each loop plays one run under the theorem's tuning, and returns its regret.


def simulate_numpy_exp2(environment, rounds, rng):
    actions, span = environment.domain, environment.scale.span
    vectors = np.column_stack([np.ones(len(actions.names)), actions.features])
    means, g = actions.features @ SLOPE, actions.leverage
    eta = math.sqrt(math.log(len(means)) / ((2 * g + D + 1) * rounds))
    estimates, total = np.zeros(len(means)), 0.0
    for _ in range(rounds):
        weights = np.exp(eta * (estimates.min() - estimates))
        p = (1 - eta * g) / weights.sum() * weights + eta * g * actions.design
        played = p.cumsum()[:-1].searchsorted(rng.random())
        loss = (
            2
            * (
                means[played]
                + rng.uniform(-NOISE_HALF_WIDTH, NOISE_HALF_WIDTH)
                - environment.scale.low
            )
            / span
            - 1
        )
        estimates += vectors @ np.linalg.solve(vectors.T * p @ vectors, loss * vectors[played])
        total += means[played]
    return total - rounds * means.min()


def simulate_numpy_scrible(environment, rounds, rng):
    """On the box, where the barrier's Hessian is diagonal."""
    eta = math.sqrt(2 * D * math.log(rounds) / (D**2 * rounds))
    gradient_sum, total = np.zeros(D), 0.0
    for _ in range(rounds):
        theta = eta * gradient_sum
        x = -theta / (1 + np.sqrt(1 + theta**2))
        axis, sign = divmod(int(rng.random() * 2 * D), 2)
        root = (2 * sign - 1) * math.sqrt(2 + 2 * x[axis] ** 2) / (1 - x[axis] ** 2)
        x[axis] += 1 / root
        mean = x @ SLOPE
        gradient_sum[axis] += (
            D
            * (mean + rng.uniform(-NOISE_HALF_WIDTH, NOISE_HALF_WIDTH))
            / environment.scale.span
            * root
        )
        total += mean
    return total + rounds * np.abs(SLOPE).sum()


def draw_quadratic_loss(environment, point, rng):
    """Return the mean, and the noisy loss less the middle of its bounds."""
    mean = (point - OPTIMUM) @ (point - OPTIMUM) / 2
    return mean, (
        mean + rng.uniform(-NOISE_HALF_WIDTH, NOISE_HALF_WIDTH) - environment.scale.low
    ) / environment.scale.span - 0.5


def simulate_numpy_one_point(environment, rounds, rng):
    cost = (3 + math.sqrt(D)) * MAX_SLOPE / environment.scale.span
    h = min(1, math.sqrt(D**1.5 / cost) * rounds**-0.25)
    x, eta, total = np.zeros(D), 2 * h / math.sqrt(D * rounds), 0.0
    for _ in range(rounds):
        u = rng.standard_normal(D)
        u /= math.sqrt(u @ u)
        mean, loss = draw_quadratic_loss(environment, x + h * u, rng)
        x = (x - eta * D / h * loss * u).clip(h - 1, 1 - h)
        total += mean
    return total


def simulate_numpy_hazan_levy(environment, rounds, rng):
    """One warm-started Newton step a round finds the centre closely enough."""
    sigma, eta = (
        1 / environment.scale.span,
        math.sqrt(2 * (D + 2) * math.log(rounds) / (D**2 * rounds)),
    )
    x, linear, total = np.zeros(D), np.zeros(D), 0.0
    for t in range(1, rounds + 1):
        slack = 1 - x * x
        hessian = (2 + 2 * x * x) / slack**2 + eta * sigma * t
        u = rng.standard_normal(D)
        u /= math.sqrt(u @ u)
        root = np.sqrt(hessian)
        mean, loss = draw_quadratic_loss(environment, x + u / root, rng)
        linear += D * loss * root * u - sigma * x
        x = x - (eta * (linear + sigma * t * x) + 2 * x / slack) / hessian
        total += mean
    return total


def make_actions(count):
    features = np.random.default_rng(0).normal(size=(count, D))
    return bw.Linear(bw.Actions(features), losses=SLOPE, noise=NOISE)


MAX_SLOPE = float(np.linalg.norm(1 + np.abs(OPTIMUM)))
BOX = bw.Box(-np.ones(D), 1)
QUADRATIC, CURVATURES = bw.Quadratic(BOX, OPTIMUM, noise=NOISE), {"curvature": 1, "smoothness": 1}
CASES = {
    "EXP2, 20 actions": (bw.Exp2, {}, make_actions(20), simulate_numpy_exp2),
    "EXP2, 1,000 actions": (bw.Exp2, {}, make_actions(1000), simulate_numpy_exp2),
    "SCRiBLe": (bw.SCRiBLe, {}, bw.Linear(BOX, losses=SLOPE, noise=NOISE), simulate_numpy_scrible),
    "One-point": (bw.OnePoint, {"lipschitz": MAX_SLOPE}, QUADRATIC, simulate_numpy_one_point),
    "Hazan-Levy": (bw.HazanLevy, CURVATURES, QUADRATIC, simulate_numpy_hazan_levy),
}


def play_live(policy, environment, rounds):
    optimiser = bw.Optimiser(environment.domain, policy, seed=0)
    for loss in np.random.default_rng(0).random(rounds).tolist():
        optimiser.update(optimiser.choose(), loss=loss)


def print_speed_row(name, policy_class, constants, environment, loop):
    policy = policy_class(tuning="theorem", horizon=ROUNDS, **constants)
    rng, regrets = np.random.default_rng(0), []

    def measure_nanoseconds(play, runs=1):
        seconds = measure_seconds_per_item(
            lambda count: [play() for _ in range(count)], min_seconds=0.05
        )
        return seconds * 1e9 / (ROUNDS * runs)

    def simulate_runs(runs):
        return bw.simulate(policy, environment, ROUNDS, runs, workers=1, progress=False)

    plain = measure_nanoseconds(lambda: regrets.append(loop(environment, ROUNDS, rng)))
    vectorised, single = (
        measure_nanoseconds(lambda: simulate_runs(RUNS), RUNS),
        measure_nanoseconds(lambda: simulate_runs(1)),
    )
    live = measure_nanoseconds(lambda: play_live(policy, environment, ROUNDS))
    times = [f"{ns:,.0f} ({plain / ns:,.1f}x)" for ns in (vectorised, single, live)]
    ours = simulate_runs(RUNS).regret[0, :, -1]
    print_row(name, f"{plain:,.0f}", *times, format_mean(regrets), format_mean(ours))


def format_mean(values, digits=0):
    stderr = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):,.{digits}f} ± {stderr:,.{digits}f}"


def print_drift_row(name, policy_class, _constants, environment, _loop):
    """Print the default's dynamic regret over that of the same policy without discounting."""
    rounds = np.arange(LONG_ROUNDS)[:, None]
    stationary = SLOPE if isinstance(environment, bw.Linear) else OPTIMUM
    drifting = stationary * np.cos(rounds / [5_000, 7_000, 9_000, 11_000, 13_000])
    switching = stationary * np.sign(drifting[rounds[:, 0] // 20_000 * 20_000])
    ratios = []
    for rows in (stationary, drifting, switching):
        if stationary is SLOPE:
            changed = bw.Linear(environment.domain, losses=rows, noise=NOISE)
        else:
            changed = bw.Quadratic(environment.domain, rows, noise=NOISE)
        result = bw.simulate(
            [policy_class(), policy_class(memory=10**12)], changed, LONG_ROUNDS, 16, progress=False
        )
        ratios.append(np.divide(*result.mean("dynamic_regret")[:, -1]))
    print_row(name, *(f"{ratio:.2f}" for ratio in ratios))


def print_page():
    print(__doc__, "## Speed", sep="\n")
    print(
        "\nCPU nanoseconds per round on one thread, with the theorem's tuning, and in brackets the "
        "speed-up over a NumPy loop of the same rule. Live is `choose` and `update`.\n"
    )
    print_header("Policy", "NumPy", f"{RUNS} runs", "1 run", "Live", "NumPy's regret", "Our regret")
    for name, case in CASES.items():
        print_speed_row(name, *case)

    print("\n## Adaptive tuning against the theorems'\n\nThe mean regret of 32 runs.\n")
    print_header("Policy", "Rounds", "Default", "Theorem's tuning", "Ratio")
    for name, (policy_class, constants, environment, _) in CASES.items():
        for rounds in (1_000, LONG_ROUNDS):
            policies = [policy_class(), policy_class(tuning="theorem", horizon=rounds, **constants)]
            own, proven = bw.simulate(policies, environment, rounds, 32, progress=False).mean()[
                :, -1
            ]
            print_row(name, f"{rounds:,}", f"{own:,.0f}", f"{proven:,.0f}", f"{proven / own:.1f}")

    print(
        "\n## Drift detection\n\nThe default's dynamic regret over that of the same policy without "
        f"discounting, in {LONG_ROUNDS:,} rounds. Switches come every 20,000 rounds.\n"
    )
    print_header("Policy", "Stationary", "Drifting", "Switching")
    for name, case in CASES.items():
        print_drift_row(name, *case)


if __name__ == "__main__":
    print_page()
