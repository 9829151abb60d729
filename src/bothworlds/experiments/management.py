"""The methods of `Experiment` that change its settings, arms and status, or delete data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from bothworlds.experiments.handle import ExperimentHandle
from bothworlds.experiments.operations import group, lifecycle
from bothworlds.experiments.requests import (
    Id,
    validate_list,
    validate_text,
)
from bothworlds.experiments.storage.transaction import Transaction
from bothworlds.schemas import Arm


class ManagementMethods(ExperimentHandle):
    def update_settings(self, **changes: Any) -> None:
        """Change settings for all processes, and record the change in the history.

        A new `policy` or `goal` starts another policy from the outcomes learned so far.

        Args:
            **changes: Fields of `bothworlds.schemas.SettingsUpdate`, and `status`. None restores
                a default.

        Raises:
            ValueError: If a setting is invalid, or defines what a reward means.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
            >>> hero.update_settings(allocation={"a": 90, "b": 10})
            >>> hero.probabilities()
            {'a': 0.9, 'b': 0.1}
        """
        status = changes.pop("status", None)
        with self.repository.begin_read() as transaction:
            lifecycle.prepare_update(transaction, changes)  # compiles a new policy outside the lock
        self._precompile_kernels()
        with self.repository.begin_write() as transaction:
            if status is not None:
                lifecycle.set_status(transaction, status)
            lifecycle.update_settings(transaction, changes)
            self._policy_name = transaction.configuration.policy

    def add_arm(self, arm: Arm) -> None:
        """Add an arm, as `Bandit.add_arm` does.

        Args:
            arm: A new name, or that of a removed arm, whose estimates then continue.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
            >>> hero.add_arm("c")
        """
        with self._begin_change() as transaction:
            lifecycle.add_arm(transaction, arm)

    def remove_arm(self, arm: Arm) -> None:
        """Stop serving an arm. It stays in the results, and its decisions still accept rewards.

        Args:
            arm: The arm.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
            >>> hero.remove_arm("a")
            >>> hero.decide().arm
            'b'
        """
        with self._begin_change() as transaction:
            lifecycle.remove_arm(transaction, arm)

    def roll_out_arm(self, arm: Arm | None = None) -> Arm:
        """Serve one arm to everyone, returning keys included. `resume` undoes this.

        Later decisions are not stored, and the results remain readable.

        Args:
            arm: The arm. By default, the established winner.

        Returns:
            The arm that is now served.

        Raises:
            ValueError: If `arm` is None and no winner is established.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", ["a", "b"], window=9, default_reward=0)
            >>> hero.roll_out_arm("b"), hero.decide().reason
            ('b', 'rolled_out')
        """
        with self._begin_change() as transaction:
            return lifecycle.roll_out_arm(transaction, arm)

    def pause(self) -> None:
        """Make no new decisions: serve the fallback arm, or else raise `NotRunning`.

        Retries, returning keys, rewards, events and settlement continue.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.update_settings(fallback=0)
            >>> hero.pause()
            >>> hero.decide().reason
            'fallback'
        """
        self.set_status("paused")

    def resume(self) -> None:
        """Make decisions again, after a pause or a roll-out.

        Examples:
            >>> from bothworlds import Experiment
            >>> Experiment.create(":memory:", "hero", 2, window=60, default_reward=0).resume()
        """
        self.set_status("running")

    def archive(self) -> None:
        """Pause permanently, and omit the experiment from lists. A rolled-out arm is still served.

        Examples:
            >>> from bothworlds import Experiment
            >>> Experiment.create(":memory:", "hero", 2, window=60, default_reward=0).archive()
        """
        self.set_status("archived")

    def set_status(self, status: Literal["running", "paused", "archived"]) -> None:
        """Resume, pause or archive.

        Args:
            status: The new status.

        Raises:
            NotRunning: If the experiment is archived.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.set_status("paused")
        """
        with self.repository.begin_write() as transaction:
            lifecycle.set_status(transaction, status)

    def delete_key(self, key: Id, *, purge: bool = True) -> int:
        """Erase one visitor's key, ids, event ids and context. Anonymous outcomes remain.

        Args:
            key: The visitor's key.
            purge: Whether to rewrite the store's files, so that no copy remains in unused space.
                That blocks writes for a time proportional to their size; see `Store.purge`.

        Returns:
            The number of decisions that the visitor had.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> decision = hero.decide(key="user-42")
            >>> hero.delete_key("user-42"), hero.get_assignment("user-42")
            (1, None)
        """
        return self.delete_keys([key], purge=purge)

    def delete_keys(self, keys: Iterable[Id], *, purge: bool = True) -> int:
        """Erase many visitors in about the time that `delete_key` takes for one.

        Args:
            keys: The visitors' keys.
            purge: As in `delete_key`.

        Returns:
            The number of decisions that the visitors had.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.delete_keys(["user-1", "user-2"])
            0
        """
        texts = {validate_text(key, "key") for key in validate_list(keys, "keys")}
        with self.repository.begin_write() as transaction:
            count = lifecycle.delete_keys(transaction, texts)
        if purge:
            self.store.purge()
        return count

    def delete(self, *, purge: bool = True) -> None:
        """Delete the experiment with all its data, and free its name.

        Args:
            purge: As in `delete_key`.

        Examples:
            >>> from bothworlds import Experiment
            >>> hero = Experiment.create(":memory:", "hero", 2, window=60, default_reward=0)
            >>> hero.delete()
            >>> hero.store.list_experiments(archived=True)
            []
        """
        with self.repository.begin_write(is_bulk=True) as transaction:
            transaction.delete_experiment()
        group.get_refusal_log(self.repository).refusals = []
        if purge:
            self.store.purge()

    @contextmanager
    def _begin_change(self) -> Iterator[Transaction]:
        """Yield a write transaction on the current results of an unarchived experiment."""
        self._precompile_kernels()
        self._process_backlog()
        with self.repository.begin_write() as transaction:
            transaction.require_status(*lifecycle.UNARCHIVED)
            yield transaction
