import asyncio
from unittest.mock import Mock

import pytest

from bothworlds.experiments import DecisionRequest, GroupResult, StoreUnavailable, build_event
from bothworlds.server import group_commit
from bothworlds.server.thread_pool import ThreadPool


def echo_batches(decisions, rewards, events, **_):
    return GroupResult(decisions, rewards, events)


def submit_jobs(commit_group, job_type, batches):
    """Submit the batches concurrently. Return the mock experiment and each batch's result."""
    experiment = Mock(commit_group=Mock(side_effect=commit_group))

    async def submit_all(pool):
        committer = group_commit.GroupCommitter(experiment, pool, Mock())

        async def submit_batch(batch):
            return await committer.submit_job(job_type, batch)

        return await asyncio.gather(*map(submit_batch, batches), return_exceptions=True)

    with ThreadPool() as pool:
        return experiment, asyncio.run(submit_all(pool))


@pytest.mark.parametrize(
    ("batch_size", "has_distinct_masks", "commit_count"),
    [(1, True, 1), (500, False, 1), (10_000, False, 3), (500, True, 3)],
)
def test_concurrent_jobs_share_commits_of_bounded_size(
    batch_size, has_distinct_masks, commit_count
):
    batches = [
        [
            DecisionRequest(job, among=frozenset([job, str(index)] * has_distinct_masks))
            for index in range(batch_size)
        ]
        for job in "abcdef"
    ]
    experiment, results = submit_jobs(echo_batches, "decisions", batches)
    assert results == batches
    assert experiment.commit_group.call_count == commit_count


def test_data_error_is_isolated_to_its_job():
    def reject_third_event(decisions, rewards, events, **_):
        if batches[2] in events:
            raise ValueError("invalid data")
        return echo_batches(decisions, rewards, events)

    batches = [[build_event(key=key)] for key in range(5)]
    _, results = submit_jobs(reject_third_event, "events", batches)
    assert str(results.pop(2)) == "invalid data"
    assert results == batches[:2] + batches[3:]


def test_outage_fails_queued_jobs_at_once_and_records_their_refusal(monkeypatch):
    monkeypatch.setattr(group_commit, "MAX_ITEMS_PER_COMMIT", 1)
    monkeypatch.setattr(group_commit, "MAX_QUEUED_ITEMS", 3)
    events = [build_event(key=key) for key in range(5)]
    experiment, results = submit_jobs(
        StoreUnavailable("down"), "events", [[event] for event in events]
    )
    assert [str(error) == "down" for error in results] == [True] * 4 + [False]
    assert "too many requests" in str(results[-1])
    assert experiment.commit_group.call_count == 1
    refused = [event for call in experiment.record_refusal.call_args_list for event in call.args[0]]
    assert set(refused) == set(events)
