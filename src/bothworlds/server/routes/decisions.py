"""Routes for application servers: decisions and their outcomes."""

import asyncio
from typing import Any

from fastapi import FastAPI, Response

from bothworlds.experiments import (
    DecisionRequest,
    StoredDecision,
    build_decision_request,
    build_event,
    build_reward_report,
    validate_mask,
)
from bothworlds.server import bodies
from bothworlds.server.group_commit import MAX_MASKS_PER_COMMIT
from bothworlds.server.routing import EXPERIMENT_PATH, JsonResponse
from bothworlds.server.service import Service


def serialize_decision(decision: StoredDecision) -> dict[str, Any]:
    id, arms, inclusion_probabilities = decision
    content: dict[str, Any] = {"id": id, "arm": arms[0], "probability": decision.probability}
    if decision.reason != "split":
        content["reason"] = decision.reason
    if len(arms) > 1:
        content |= {"arms": arms, "inclusion_probabilities": inclusion_probabilities}
    return content


def build_decision_batch(body: bodies.NewDecisions) -> list[DecisionRequest]:
    if (body.count is None) == (body.decisions is None):
        raise ValueError("exactly one of count and decisions is required")
    items = body.decisions or []
    eligible_sets = [None if item.among is None else frozenset(item.among) for item in items]
    if len(distinct_sets := set(eligible_sets) - {None}) > MAX_MASKS_PER_COMMIT:
        raise ValueError(
            f"a batch must have at most {MAX_MASKS_PER_COMMIT:,} distinct values of among, not "
            f"{len(distinct_sets):,}; split it"
        )
    masks = {among: validate_mask(among) for among in distinct_sets}
    masks[None] = validate_mask(body.among)
    return [build_decision_request(None, None, masks[None])] * (body.count or 0) + [
        build_decision_request(item.id, item.key, masks[among], item.context)
        for item, among in zip(items, eligible_sets, strict=True)
    ]


def add_decision_routes(app: FastAPI, service: Service) -> None:
    """Add the routes. Those for batches validate their items in a thread, off the event loop."""

    @app.post(EXPERIMENT_PATH + "/decisions", response_model=bodies.Decision)
    async def create_decision(name: str, body: bodies.NewDecision) -> Response:
        """Commit a decision and return it. Repeating an id returns the stored decision."""
        request = build_decision_request(body.id, body.key, validate_mask(body.among), body.context)
        (decision,) = await service.commit_items(name, "decisions", [request])
        return JsonResponse(serialize_decision(decision))

    @app.post(EXPERIMENT_PATH + "/events", response_model=bodies.OutcomeStatus)
    async def track_event(name: str, body: bodies.Event) -> Response:
        """Add a value to a decision's outcome. Repeating an event_id changes nothing."""
        (status,) = await service.commit_items(name, "events", [build_event(**vars(body))])
        return JsonResponse({"status": status})

    @app.put(
        EXPERIMENT_PATH + "/decisions/{id:any_text}/reward", response_model=bodies.OutcomeStatus
    )
    async def report_reward(name: str, id: str, body: bodies.Reward) -> Response:
        """Report a decision's outcome. Only its first reward is accepted."""
        report = build_reward_report(id, body.reward, body.arm)
        (status,) = await service.commit_items(name, "rewards", [report])
        return JsonResponse({"status": status})

    @app.post(EXPERIMENT_PATH + "/decisions/batch", response_model=bodies.Decisions)
    async def create_decisions(name: str, body: bodies.NewDecisions) -> Response:
        """Commit all of the decisions or none."""
        requests = await asyncio.to_thread(build_decision_batch, body)
        decisions = await service.commit_items(name, "decisions", requests)
        return JsonResponse({"decisions": list(map(serialize_decision, decisions))})

    @app.post(EXPERIMENT_PATH + "/rewards", response_model=bodies.OutcomeStatuses)
    async def report_rewards(name: str, body: bodies.Rewards) -> Response:
        """Report many outcomes. If one is invalid, none is recorded."""
        reports = await asyncio.to_thread(
            lambda: [build_reward_report(item.id, item.reward, item.arm) for item in body.rewards]
        )
        statuses = await service.commit_items(name, "rewards", reports)
        return JsonResponse({"statuses": statuses})

    @app.post(EXPERIMENT_PATH + "/events/batch", response_model=bodies.OutcomeStatuses)
    async def track_events(name: str, body: bodies.Events) -> Response:
        """Track many events. If one is invalid, none is recorded."""
        events = await asyncio.to_thread(
            lambda: [build_event(**vars(item)) for item in body.events]
        )
        return JsonResponse({"statuses": await service.commit_items(name, "events", events)})
