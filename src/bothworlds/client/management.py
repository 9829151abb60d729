"""The client's methods that need the management token."""

from collections.abc import Iterable
from typing import Any

from bothworlds.client.decisions import Arm, Id
from bothworlds.client.session import Session, build_experiment_path, encode_path_segment

type Summary = dict[str, Any]


class ManagementMethods:
    """Requests that are not idempotent are not retried."""

    _session: Session

    async def create_experiment(
        self, name: str, arms: int | Iterable[Arm], **settings: Any
    ) -> Summary:
        """Create an experiment. An existing name is an error, never a reset.

        Args:
            name: The experiment's name.
            arms: The arms' names, or their count.
            **settings: The keywords of `Experiment.create`, with `policy` as a string.

        Returns:
            The experiment's summary.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     client.create_experiment("hero", 2, window=60, default_reward=0)["arms"]
            [0, 1]
        """
        body = {"name": name, "arms": arms, **settings}
        return await self._session.send_request("POST", "experiments", body, retry=False)

    async def list_experiments(self, *, archived: bool = False) -> list[dict[str, Any]]:
        """List the experiments.

        Args:
            archived: Whether to include archived experiments.

        Returns:
            The name, status, winner and counts of each.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     client.list_experiments()
            []
        """
        path = f"experiments?archived={bool(archived)}"
        return (await self._session.send_request("GET", path))["experiments"]

    async def get_summary(self, name: str) -> Summary:
        """Fetch an experiment's settings, counts, lifts and verdict.

        Args:
            name: The experiment's name.

        Returns:
            The fields of `Experiment.summary`.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     client.get_summary("hero")["status"]
            'running'
        """
        return await self._session.send_request("GET", build_experiment_path(name))

    async def update_experiment(self, name: str, **changes: Any) -> Summary:
        """Change an experiment's settings or status.

        Args:
            name: The experiment's name.
            **changes: The keywords of `Experiment.update_settings`, and `status`: "running",
                "paused" or "archived".

        Returns:
            The experiment's summary.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     client.update_experiment("hero", floor=0.1, status="paused")["floor"]
            0.1
        """
        return await self._session.send_request("PATCH", build_experiment_path(name), changes)

    async def add_arm(self, name: str, arm: Arm) -> Summary:
        """Add an arm.

        Args:
            name: The experiment's name.
            arm: The new arm's name.

        Returns:
            The experiment's summary.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     client.add_arm("hero", "c")["arms"]
            ['a', 'b', 'c']
        """
        path = build_experiment_path(name, "/arms")
        return await self._session.send_request("POST", path, {"arm": arm}, retry=False)

    async def remove_arm(self, name: str, arm: Arm) -> Summary:
        """Stop serving an arm. Its results stay in the summary.

        Args:
            name: The experiment's name.
            arm: The arm's name.

        Returns:
            The experiment's summary.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     client.remove_arm("hero", "a")["arms"]
            ['b']
        """
        path = build_experiment_path(name, f"/arms/{encode_path_segment(arm)}")
        return await self._session.send_request("DELETE", path, retry=False)

    async def roll_out_arm(self, name: str, arm: Arm | None = None) -> Summary:
        """Serve one arm to everyone, including returning visitors.

        Args:
            name: The experiment's name.
            arm: The arm, or None for the established winner.

        Returns:
            The experiment's summary.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     client.roll_out_arm("hero", "b")["status"]
            'rolled_out'
        """
        path = build_experiment_path(name, "/rollout")
        return await self._session.send_request("POST", path, {"arm": arm})

    async def delete_key(self, name: str, key: Id, *, purge: bool = True) -> int:
        """Erase one visitor's data.

        Args:
            name: The experiment's name.
            key: The visitor.
            purge: Whether to rewrite the store's files too, which blocks writes meanwhile.

        Returns:
            The number of decisions erased.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     _ = client.decide("hero", key="user-42")
            ...     client.delete_key("hero", "user-42")
            1
        """
        path = build_experiment_path(name, "/keys/delete")
        body = {"keys": [key], "purge": purge}
        return (await self._session.send_request("POST", path, body))["deleted"]

    async def delete_experiment(self, name: str, *, purge: bool = True) -> None:
        """Delete an experiment and all its data, which frees its name.

        Args:
            name: The experiment's name.
            purge: Whether to rewrite the store's files too, which blocks writes meanwhile.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     client.delete_experiment("hero")
            ...     client.list_experiments()
            []
        """
        path = build_experiment_path(name, f"?purge={bool(purge)}")
        await self._session.send_request("DELETE", path, retry=False)
