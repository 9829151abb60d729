"""Every figure of `bothworlds reproduce`, in order. To add one, list it here."""

from collections.abc import Sequence

from bothworlds.reproduction import adversarial, continuous, stochastic
from bothworlds.reproduction.study import Study

STUDIES = (
    Study(
        "experiments",
        "The slides' experiments: small variance, large variance, and alternating means.",
        stochastic.make_experiment_panels,
    ),
    Study(
        "gap",
        "Claim: LB-INF-V comes within a factor of about 2 of the lower bound; mod 4, UCB-V 5.",
        stochastic.make_gap_panels,
    ),
    Study(
        "variance",
        "Claim: at a fixed gap, LB-INF-V's regret falls with the variance.",
        stochastic.make_variance_panels,
    ),
    Study(
        "corruption",
        "Claim: corruption adds regret of order sqrt(C R), where R is the bound without it.",
        adversarial.make_corruption_panels,
    ),
    Study(
        "small-losses",
        "Claim: LB-INF-V's regret is of order sqrt(K min(L*, T - L*) ln T).",
        adversarial.make_small_loss_panels,
    ),
    Study(
        "variation",
        "Claim: LB-INF-V's regret falls with Q_inf; only mod's and LB-INF's fall with V_1 too.",
        adversarial.make_variation_panels,
    ),
    Study(
        "tails",
        "Claim: EXP3's regret can have a heavy tail, which EXP3.P and EXP3-IX remove.",
        adversarial.make_tail_panels,
    ),
    Study(
        "continuous",
        "Claim: linear and convex bandits have regret of order T^(1/2); one-point descent T^(3/4).",
        continuous.make_rate_panels,
        continuous.MAX_RUNS,
    ),
)


def select_figures(names: Sequence[str] | None) -> list[Study]:
    """Return the studies with these names, or all of them."""
    by_name = {study.name: study for study in STUDIES}
    for name in names or ():
        if name not in by_name:
            raise ValueError(f"there is no figure {name!r}; choose from {', '.join(by_name)}")
    return [by_name[name] for name in dict.fromkeys(names or by_name)]
