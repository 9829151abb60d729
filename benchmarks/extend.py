"""# Custom policies against built-in ones

Nanoseconds per round of `simulate` on one core: 256 runs of 5,000 rounds on 5 Bernoulli arms.
"""

import contextlib
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import bothworlds as bw
from benchmarks.timing import measure_seconds_per_item, print_header, print_row
from bothworlds import kit

PAGE = Path(__file__).parents[1] / "docs" / "how-to" / "extend.md"
ENVIRONMENT, ROUNDS = bw.Bernoulli(losses=np.linspace(0.3, 0.7, 5)), 5_000


class RateState(kit.FtrlState):
    eta: kit.Setting


@kit.kernel
def get_rate(state, arm):
    return state.eta


@kit.kernel
def differentiate_entropy(state, arm, p):
    return kit.log(p), p


@dataclass(frozen=True)
class FixedRateFtrl(kit.Policy):
    regulariser: object
    eta: float

    def rule(self):
        kernels = {"estimator": kit.importance_weighted, "learning_rate": get_rate}
        return kit.ftrl(RateState, regulariser=self.regulariser, **kernels)

    def start(self, state):
        state.eta = self.eta


def time_policy(policy, runs=256):
    def run_simulation(_):
        bw.simulate(policy, ENVIRONMENT, ROUNDS, runs, checkpoints=1, workers=1, progress=False)

    return 1e9 * measure_seconds_per_item(run_simulation, min_seconds=0) / (ROUNDS * runs)


def print_page():
    print(__doc__, "## EXP3 through `kit.ftrl`", sep="\n")
    print("\nThe last column passes the entropy as a custom kernel, for the general solver.\n")
    print_header("Learning rate", "`Exp3`", "`kit.shannon_entropy`", "Custom regulariser")
    for eta in (0.001, 0.01, 0.1, 1, 100):
        variants = [FixedRateFtrl(f, eta) for f in (kit.shannon_entropy, differentiate_entropy)]
        built_in, *times = map(time_policy, [bw.Exp3(eta=eta), *variants])
        print_row(eta, f"{built_in:.1f}", *(f"{ns:.1f} ({ns / built_in:.1f}x)" for ns in times))

    page = {"__name__": __name__}
    with contextlib.redirect_stdout(io.StringIO()):
        for block in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
            exec(block.replace("bw.check_policy", "str"), page)
    print("\n## The examples of the guide to custom policies\n")
    print_header("Example", "Time", "Nearest built-in", "Time")
    for name, built_in, runs in [
        ("MixedInf", bw.DelayedTsallisInf(), 256),
        ("WindowIndex", bw.SlidingWindowUCB(), 256),
        ("Softmax", bw.Exp3(), 1),
    ]:
        times = time_policy(page[name](), runs), time_policy(built_in)
        print_row(f"`{name}`", f"{times[0]:,.1f}", f"`{built_in}`", f"{times[1]:.1f}")


if __name__ == "__main__":
    print_page()
