"""The result of a simulation."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bothworlds.core import text
from bothworlds.simulation import regret_tables

if TYPE_CHECKING:
    import polars as pl

REGRET_KINDS = ("regret", "dynamic_regret", "realised_regret")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Regrets in the user's units, as arrays of shape (policy, run, checkpoint).

    Attributes:
        policies: The policies' labels.
        arms: The arms' names.
        rounds: The checkpoints. The last is the final round.
        seed: The seed of the simulation.
        regrets: `regret`, `dynamic_regret` and, if computed, `realised_regret`, stacked.
        plays: The mean cumulative plays, of shape (policy, checkpoint, arm).
        traces: A row for each round of the runs that `simulate(trace=)` named, or None.

    Examples:
        >>> import bothworlds as bw
        >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
        >>> result.regret.shape
        (1, 8, 100)
    """

    policies: tuple[str, ...]
    arms: tuple[Any, ...]
    rounds: np.ndarray
    seed: int
    regrets: np.ndarray
    plays: np.ndarray
    traces: pl.DataFrame | None = None

    @property
    def regret(self) -> np.ndarray:
        """The pseudo-regret: the means of the played arms against those of the best fixed arm."""
        return self.regrets[0]

    pseudo_regret = regret

    @property
    def dynamic_regret(self) -> np.ndarray:
        """The means of the played arms against those of each round's best arm."""
        return self.regrets[1]

    @property
    def realised_regret(self) -> np.ndarray:
        """The drawn outcomes against those of the best arm in hindsight."""
        return self.of("realised_regret")

    @property
    def shares(self) -> np.ndarray:
        """Each arm's fraction of the plays since the previous checkpoint, shaped like `plays`."""
        increments = np.diff(self.plays, axis=1, prepend=0)
        return increments / increments.sum(axis=2, keepdims=True)

    def of(self, kind: str) -> np.ndarray:
        """Select a kind of regret by name.

        Args:
            kind: "regret", "dynamic_regret" or "realised_regret".

        Returns:
            An array of shape (policy, run, checkpoint).

        Raises:
            ValueError: If `kind` is unknown or was not computed.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.of("dynamic_regret").shape
            (1, 8, 100)
        """
        if kind not in REGRET_KINDS:
            raise ValueError(f"kind must be one of {', '.join(REGRET_KINDS)}, not {kind!r}")
        if REGRET_KINDS.index(kind) >= len(self.regrets):
            raise ValueError("realised_regret requires simulate(..., realised=True)")
        return self.regrets[REGRET_KINDS.index(kind)]

    def mean(self, kind: str = "regret") -> np.ndarray:
        """Average the regret over runs.

        Args:
            kind: "regret", "dynamic_regret" or "realised_regret".

        Returns:
            An array of shape (policy, checkpoint).

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.mean().shape
            (1, 100)
        """
        return self.of(kind).mean(axis=1)

    def stderr(self, kind: str = "regret") -> np.ndarray:
        """Compute the standard error of `mean`, which is NaN for one run.

        Args:
            kind: "regret", "dynamic_regret" or "realised_regret".

        Returns:
            An array of shape (policy, checkpoint).

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.stderr().shape
            (1, 100)
        """
        return regret_tables.compute_stderr(self.of(kind))

    def quantile(self, level: float, kind: str = "regret") -> np.ndarray:
        """Compute a quantile of the regret over runs.

        Args:
            level: The quantile, in [0, 1].
            kind: "regret", "dynamic_regret" or "realised_regret".

        Returns:
            An array of shape (policy, checkpoint).

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.quantile(0.95).shape
            (1, 100)
        """
        return np.quantile(self.of(kind), level, axis=1)

    def to_frame(self, *, per_run: bool = False) -> pl.DataFrame:
        """Convert the regrets to a data frame.

        Args:
            per_run: Whether to give a row for each run, instead of summary statistics over runs.

        Returns:
            A Polars frame with rows for each policy and checkpoint.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.to_frame().columns[:4]
            ['policy', 'round', 'regret', 'regret_stderr']
        """
        import polars as pl

        kinds = REGRET_KINDS[: len(self.regrets)]
        if per_run:
            policy, run, checkpoint = np.indices(self.regret.shape).reshape(3, -1)
            labels, values = {"run": run}, {kind: self.of(kind) for kind in kinds}
        else:
            policy, checkpoint = np.indices(self.regret.shape[::2]).reshape(2, -1)
            labels, values = {}, {}
            for kind in kinds:
                values[kind], values[f"{kind}_stderr"] = self.mean(kind), self.stderr(kind)
                values[f"{kind}_p95"] = self.quantile(0.95, kind)
        return pl.DataFrame(
            {"policy": pl.Series(self.policies)[policy], **labels, "round": self.rounds[checkpoint]}
            | {name: pl.Series(array.ravel(), nan_to_null=True) for name, array in values.items()}
        )

    def to_csv(self, path: str | os.PathLike[str], *, per_run: bool = False) -> None:
        """Write `to_frame` as CSV, with labels escaped for spreadsheets.

        Args:
            path: The output file.
            per_run: Whether to give a row for each run, instead of summary statistics over runs.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.to_csv("regret.csv")
        """
        frame = self.to_frame(per_run=per_run)
        escaped = {name: text.escape_spreadsheet_cell(name) for name in self.policies}
        frame.with_columns(frame["policy"].replace(escaped)).write_csv(os.fspath(path))

    def compare_policies(
        self, baseline: str | int | None = None, *, kind: str = "regret", level: float = 0.95
    ) -> pl.DataFrame:
        """Compare final regrets by paired t-tests over runs.

        Each run gives every policy the same random numbers, so pairing removes the variance that
        they share. The intervals are not adjusted for multiple comparisons: for Bonferroni's
        correction over n rows, pass `level=1 - 0.05 / n`.

        Args:
            baseline: The label or index of the policy to compare the others with. None compares
                all pairs.
            kind: "regret", "dynamic_regret" or "realised_regret".
            level: The confidence level of each interval.

        Returns:
            A Polars frame with the columns `policy`, `baseline`, `difference` (the policy's mean
            regret minus the baseline's), `stderr`, `low`, `high` and `p_value`.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate(["exp3", "ucb1"], bw.Bernoulli(rewards=[0.5, 0.4]), 200, 8)
            >>> result.compare_policies("ucb1").row(0)[:2]
            ('exp3', 'ucb1')
        """
        import polars as pl

        count, labels = len(self.policies), pl.Series(self.policies)
        bases, others = np.triu_indices(count, 1)
        if baseline is not None:
            index = self._find_policy(baseline)
            bases, others = np.full(count - 1, index), np.delete(np.arange(count), index)
        finals = self.of(kind)[:, :, -1]
        mean, stderr, margin, p = regret_tables.estimate_means(
            finals[others] - finals[bases], level
        )
        columns = {
            "difference": mean,
            "stderr": stderr,
            "low": mean - margin,
            "high": mean + margin,
        }
        pairs = {"policy": labels.gather(others), "baseline": labels.gather(bases)}
        return pl.DataFrame(pairs | columns | {"p_value": p}, nan_to_null=True)

    def to_markdown(
        self, baseline: str | int | None = None, *, kind: str = "regret", level: float = 0.95
    ) -> str:
        """Format the final regrets as a Markdown table.

        Each row has a policy's mean final regret ± the half-width of its confidence interval.

        Args:
            baseline: A policy's label or index. It adds the paired differences from that policy.
            kind: "regret", "dynamic_regret" or "realised_regret".
            level: The confidence level of each interval.

        Returns:
            The table.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate(["exp3", "ucb1"], bw.Bernoulli(rewards=[0.5, 0.4]), 200, 8)
            >>> result.to_markdown("ucb1").splitlines()[0]
            '| Policy | Regret | Difference from ucb1 |'
        """
        return regret_tables.format_markdown(*self._tabulate_regrets(baseline, kind, level))

    def to_latex(
        self, baseline: str | int | None = None, *, kind: str = "regret", level: float = 0.95
    ) -> str:
        r"""Format the final regrets as a LaTeX `tabular`, which requires the booktabs package.

        Each row has a policy's mean final regret ± the half-width of its confidence interval.

        Args:
            baseline: A policy's label or index. It adds the paired differences from that policy.
            kind: "regret", "dynamic_regret" or "realised_regret".
            level: The confidence level of each interval.

        Returns:
            The table.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate(["exp3", "ucb1"], bw.Bernoulli(rewards=[0.5, 0.4]), 200, 8)
            >>> print(result.to_latex().splitlines()[0])
            \begin{tabular}{lr}
        """
        return regret_tables.format_latex(*self._tabulate_regrets(baseline, kind, level))

    def _tabulate_regrets(self, baseline: Any, kind: str, level: float) -> tuple[list[str], Any]:
        finals, header = self.of(kind)[:, :, -1], ["Policy", kind.replace("_", " ").capitalize()]
        columns = [self.policies, regret_tables.format_means(finals, level)]
        if baseline is not None:
            index = self._find_policy(baseline)
            differences = regret_tables.format_means(finals - finals[index], level, sign="+")
            differences[index] = ""
            header.append(f"Difference from {self.policies[index]}")
            columns.append(differences)
        return header, list(zip(*columns, strict=True))

    def _find_policy(self, baseline: Any) -> int:
        if baseline in range(len(self.policies)):
            return int(baseline)
        if str(baseline) not in self.policies:
            labels = text.format_names(self.policies)
            raise ValueError(f"baseline must be an index or one of {labels}, not {baseline!r:.60}")
        return self.policies.index(str(baseline))

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Plot regret against rounds.

        Args:
            ax: The axes to draw on. None creates a figure.
            **options: The keywords of `bothworlds.plotting.regret.plot_regret`.

        Returns:
            The Matplotlib axes.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.plot(log_x=True).get_xscale()
            'log'
        """
        from bothworlds.plotting.regret import plot_regret

        return plot_regret(self, ax, **options)

    def plot_shares(self, policy: int | str | None = None, ax: Any = None) -> Any:
        """Plot each arm's fraction of the plays against rounds.

        Args:
            policy: A policy's label or index. None draws a panel for each policy.
            ax: The axes for one policy. None creates a figure.

        Returns:
            The Matplotlib axes, or an array of them for several policies.

        Examples:
            >>> import bothworlds as bw
            >>> result = bw.simulate("exp3", bw.Bernoulli(rewards=[0.5, 0.4]), 200, runs=8)
            >>> result.plot_shares().get_ylabel()
            'share of plays'
        """
        from bothworlds.plotting.shares import plot_shares

        return plot_shares(self, policy, ax)

    def __repr__(self) -> str:
        columns = self.mean(), self.stderr(), self.quantile(0.95)
        rows = [
            [name, *(text.format_number(column[policy, -1]) for column in columns)]
            for policy, name in enumerate(self.policies)
        ]
        title = f"Regret after {self.rounds[-1]:,} rounds, over {self.regret.shape[1]:,} runs"
        return f"{title}\n" + text.format_table(
            ["policy", "mean", "std. error", "95th percentile"], rows
        )
