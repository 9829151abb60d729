"""# Policies against reference regrets and their bounds

None of these tables depends on the hardware.
"""

import numpy as np

import bothworlds as bw
from benchmarks.timing import print_header, print_row
from tests.bounds import test_simulated_regret as instances
from tests.policies import test_reference_regrets as reference

OPTIONS = {"checkpoints": 1, "progress": False}


def print_reference_regrets():
    print("""## Reference regrets

Five Bernoulli arms and 10,000 rounds. The mean losses are 0.5 against 0.9 in E1, 0.5 against 0.55
in E2, and 0.9 against 0.95 in E4. E3 is the stochastically constrained adversary with a gap of 0.1.
Each cell has the mean regret of 2,048 runs, then that of 100 runs of an independent implementation
(not the papers' figures), with standard errors.
""")
    print_header("Policy", "E1", "E2", "E3", "E4")
    max_score = 0
    for policy, expected in reference.REFERENCE.items():
        cells = []
        for environment, (mean, error) in zip(reference.ENVIRONMENTS, expected, strict=True):
            result = bw.simulate(policy, environment, reference.T, 2048, **OPTIONS)
            actual, actual_error = result.mean().item(), result.stderr().item()
            max_score = max(max_score, abs(actual - mean) / np.hypot(error, actual_error))
            cells.append(f"{actual:.1f} ({actual_error:.1f}) / {mean} ({error})")
        print_row(f"`{policy}`", *cells)
    print(f"\nThe largest difference is {max_score:.1f} standard errors.")


def print_bound_ratios():
    print(f"""
## Tightness of the adversarial bounds

Each policy's largest mean regret in {len(instances.ENVIRONMENTS)} i.i.d. and adversarial
environments, divided by its adversarial bound. There are 3 arms, 20,000 rounds and 128 runs.
""")
    print_header("Policy", "Worst environment", "Bound", "Regret / bound")
    for policy in instances.ROBUST:
        bound = bw.bounds.adversarial(policy, instances.K)(instances.T)
        regrets = {
            name: bw.simulate(policy, environment, instances.T, 128, **OPTIONS).mean().item()
            for name, environment in instances.ENVIRONMENTS.items()
        }
        worst = max(regrets, key=regrets.get)
        print_row(f"`{policy}`", worst, f"{bound:,.0f}", f"{regrets[worst] / bound:.2f}")


def print_delay_regrets():
    print("""
## Regret under delay

Mean regret on E1 after 30,000 rounds, over 128 runs. Only the last policy has a bound under delay.
""")
    policies = [bw.recommended(), bw.LBInfV(), bw.TsallisInf("iw"), bw.DelayedTsallisInf()]
    print_header("Delay", *(f"`{policy}`" for policy in policies))
    for delay in (0, 100, 1000):
        environment = bw.Delayed(reference.ENVIRONMENTS[0], delay)
        result = bw.simulate(policies, environment, 30_000, 128, **OPTIONS)
        print_row(f"{delay:,}", *(f"{mean:,.0f}" for mean in result.mean()[:, -1]))


if __name__ == "__main__":
    print(__doc__)
    print_reference_regrets()
    print_bound_ratios()
    print_delay_regrets()
