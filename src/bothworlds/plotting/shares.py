"""Each arm's fraction of the plays over time."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bothworlds.plotting.axes import Simulation, format_label, make_thousands_formatter

COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")  # grey is for the pooled arms


def plot_shares(result: Simulation, policy: int | str | None = None, ax: Axes | None = None) -> Any:
    """Stack the arms' mean fractions of the plays between checkpoints.

    With more than nine arms, the least played are pooled.

    Args:
        result: The result of `simulate`.
        policy: A policy's label or index. None draws a panel for each policy.
        ax: The axes for one policy. None creates a figure.

    Returns:
        The axes, or an array of them for several policies.

    Raises:
        ValueError: If the result has no arms, or `policy` is unknown or is required by `ax`.

    Examples:
        >>> import bothworlds as bw
        >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 100, runs=8)
        >>> plot_shares(result).get_ylabel()
        'share of plays'
    """
    if not result.arms:
        raise ValueError("result has no arms: it is from a continuous domain")
    count = len(result.policies)
    if policy is None and count > 1:
        if ax is not None:
            raise ValueError(
                f"policy is required with ax; choose from {', '.join(result.policies)}"
            )
        size = (8, 0.8 + 1.7 * count)
        figure, panels = plt.subplots(count, sharex=True, figsize=size, layout="constrained")
        plotted_arms = _find_most_played(result.plays[:, -1].sum(axis=0))
        for index, panel in enumerate(panels):
            _stack_shares(panel, result, index, plotted_arms)
            panel.label_outer()
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
        return panels
    if policy not in (None, *result.policies, *range(count)):
        raise ValueError(f"policy must be one of {', '.join(result.policies)}, not {policy!r}")
    index = result.policies.index(policy) if isinstance(policy, str) else policy or 0
    ax = ax or plt.subplots(figsize=(8, 4.8), layout="constrained")[1]
    _stack_shares(ax, result, index, _find_most_played(result.plays[index, -1]))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _find_most_played(plays: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-plays, kind="stable")[: len(COLOURS)])


def _stack_shares(ax: Axes, result: Simulation, policy: int, plotted_arms: np.ndarray) -> None:
    shares = result.shares[policy]
    layers = list(shares.T[plotted_arms])
    names = [format_label(result.arms[arm]) for arm in plotted_arms]
    if pooled_count := len(result.arms) - len(plotted_arms):
        layers.append(1 - sum(layers))
        names.append(f"{pooled_count:,} more")
    # Each value covers the interval since the previous checkpoint, starting at round 0.
    rounds, steps = np.append(0, result.rounds), np.pad(layers, ((0, 0), (1, 0)), mode="edge")
    ax.stackplot(rounds, steps, labels=names, colors=[*COLOURS, "0.75"], step="pre", linewidth=0)
    ax.set(xlabel="round", ylabel="share of plays", xlim=(0, rounds[-1]), ylim=(0, 1))
    ax.set_title(format_label(result.policies[policy]), loc="left")
    ax.xaxis.set_major_formatter(make_thousands_formatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
