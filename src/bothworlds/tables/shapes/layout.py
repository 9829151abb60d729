"""The roles of a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from bothworlds.core.text import format_names, format_option
from bothworlds.tables.formats.source import TableSource
from bothworlds.tables.shapes.datasets import Shape
from bothworlds.tables.shapes.options import OUTCOME_OPTIONS, AmbiguityError, Options
from bothworlds.tables.shapes.profile import ColumnProfile


@dataclass
class Layout:
    """The shape of a table, and the column index of each role."""

    source: TableSource
    profiles: list[ColumnProfile]
    options: Options
    shape: Shape = "visitors"
    columns: dict[str, int] = field(default_factory=dict)
    context: dict[str, int] = field(default_factory=dict)  # by the names that were given
    arm_columns: dict[str, dict[str, int]] = field(default_factory=dict)  # of a wide table
    notes: list[str] = field(default_factory=list)

    def get_name(self, role: str) -> str | None:
        return self.profiles[self.columns[role]].name if role in self.columns else None

    def get_outcome_role(self) -> str | None:
        return next((role for role in OUTCOME_OPTIONS if role in self.columns), None)

    def get_unassigned(self, *types: str) -> list[ColumnProfile]:
        """Return the columns without a role, optionally only those of some types."""
        assigned = {*self.columns.values(), *self.context.values()}
        assigned.update(i for columns in self.arm_columns.values() for i in columns.values())
        return [
            p for p in self.profiles if p.index not in assigned and (not types or p.type in types)
        ]

    def find_column(self, role: str, name: str) -> int:
        """Return the column that an option names."""
        source, columns = self.source, self.source.find_columns(name)
        if not columns:
            advice = f". State a fixed split with {format_option('allocation')}"
            raise ValueError(
                f"{source.name} has no column {name!r} for {format_option(role)}; it has "
                f"{source.format_header()}{advice if role == 'probability' else ''}"
            )
        if len(columns) > 1:
            raise ValueError(f"{source.name} has {len(columns)} columns named {name!r}; rename one")
        return columns[0]

    def assign_context(self) -> None:
        """Assign the columns of `context=`, each of whose entries may be a comma-separated list."""
        for entry in self.options.get("context", ()):
            names = [entry] if self.source.find_columns(entry) else map(str.strip, entry.split(","))
            self.context |= {name: self.find_column("context", name) for name in names}

    def find_named(self, role: str) -> list[ColumnProfile]:
        """Return the unassigned columns that have the role's best-ranked conventional name."""
        if role in self.options:
            return []
        ranks = [(p, rank) for p in self.get_unassigned() if (rank := p.get_rank(role)) is not None]
        best = min((rank for _, rank in ranks), default=None)
        found = [profile for profile, rank in ranks if rank == best]
        unique_keys = {profile.key for profile in found if profile.words[0] == "unique"}
        return [p for p in found if p.words[0] == "unique" or p.key not in unique_keys]

    def find_units(self) -> list[ColumnProfile]:
        """Return the columns of visitor ids, without constants such as an ad account's id."""
        return [
            profile
            for profile in self.find_named("unit")
            if len(profile.value_counts) > min(3, len(profile.cells) // 10)
            if len(profile.value_counts) > 1 or not self.find_named("trials")
        ]

    def assign_role(self, role: str, candidates: Sequence[ColumnProfile]) -> bool:
        """Assign the only candidate, reject several, and return whether the role has a column."""
        if len(candidates) > 1:
            raise AmbiguityError(
                f"{self.source.name}: the {role} column could be any of "
                f"{format_names([profile.name for profile in candidates])}; choose with "
                f"{format_option(role)}",
                ({role: profile.name} for profile in candidates),
            )
        if candidates:
            self.columns[role] = candidates[0].index
        return role in self.columns

    def raise_missing(self, role: str, choices: Sequence[Options], reading: str = "") -> NoReturn:
        """Raise the error for a role without a column. `reading` describes the apparent shape."""
        arm = {"arm": self.get_name("arm")} if "arm" in self.columns else {}
        raise AmbiguityError(
            f"{self.source.name} {reading and f'looks like {reading}, but '}has no recognised "
            f"{role} column; it has {self.source.format_header()}. Name it with "
            f"{format_option(role)}",
            (arm | dict(choice) for choice in choices),
        )
