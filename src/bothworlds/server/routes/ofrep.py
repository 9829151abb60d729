"""OpenFeature's remote evaluation protocol (OFREP). A flag is an experiment; its value, an arm."""

import asyncio
import hashlib
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field, SkipValidation

from bothworlds.experiments import (
    DecisionRequest,
    NotRunning,
    StoredDecision,
    UnknownExperiment,
    build_decision_request,
)
from bothworlds.server.routing import InvalidBody, JsonResponse
from bothworlds.server.service import Service

FLAGS_PATH = "/ofrep/v1/evaluate/flags"
MAX_BULK_DECISIONS = 100
REASONS = {"split": "SPLIT", "rolled_out": "STATIC", "fallback": "DISABLED"}


class FlagRequest(BaseModel):
    context: Annotated[
        SkipValidation[dict[str, Any]],
        Field(description="`targetingKey`, the visitor, and any attributes.", default_factory=dict),
    ]


class TargetingKeyMissing(ValueError):
    """Without a key, every evaluation would be a new decision."""


def build_request(context: Any) -> DecisionRequest:
    """Use the scalar attributes as features. OFREP also allows nested ones, which are ignored."""
    if not isinstance(context, dict):
        raise ValueError(f"context must be an object, not {type(context).__name__}")
    features = {name: value for name, value in context.items() if type(value) not in (dict, list)}
    if context.get("targetingKey") in (None, ""):
        raise TargetingKeyMissing("context.targetingKey is required, and identifies the visitor")
    features.pop("targetingKey", None)
    return build_decision_request(None, context["targetingKey"], None, features or None)


def serialize_flag(name: str, decision: StoredDecision) -> dict[str, Any]:
    arms = decision.arms
    metadata = {"decision_id": decision.id, "probability": decision.probability}
    return {
        "key": name,
        "value": arms[0] if len(arms) == 1 else {"arms": arms},  # OFREP has no array type
        "variant": ",".join(map(str, arms)),
        "reason": REASONS[decision.reason],
        "metadata": metadata if decision.reason == "split" else {},
    }


def serialize_failure(
    path: str, error: Exception, status_code: int, detail: str
) -> tuple[dict[str, str], int]:
    """Return the body and status code that OFREP specifies for an error."""
    if isinstance(error, TargetingKeyMissing):
        error_code = "TARGETING_KEY_MISSING"
    elif isinstance(error, InvalidBody):
        error_code = "PARSE_ERROR"
    else:
        error_code = {404: "FLAG_NOT_FOUND", 422: "INVALID_CONTEXT"}.get(status_code, "GENERAL")
    content = {"errorCode": error_code, "errorDetails": detail}
    if name := path.removeprefix(FLAGS_PATH).removeprefix("/"):
        content["key"] = name
    return content, 400 if status_code in (413, 415, 422) else status_code


def add_ofrep_routes(app: FastAPI, service: Service) -> None:
    async def decide_flag(name: str, request: DecisionRequest) -> dict[str, Any]:
        try:
            (decision,) = await service.commit_items(name, "decisions", [request])
        except NotRunning:
            # With no value, the SDK uses the default in the code. The Python one needs a variant.
            return {"key": name, "variant": "", "reason": "DISABLED"}
        return serialize_flag(name, decision)

    async def decide_flag_or_fail(name: str, request: DecisionRequest) -> dict[str, Any]:
        try:
            return await decide_flag(name, request)
        except ValueError as error:
            status_code = 404 if isinstance(error, UnknownExperiment) else 422
            return serialize_failure(f"{FLAGS_PATH}/{name}", error, status_code, str(error))[0]

    @app.post(FLAGS_PATH + "/{name}")
    async def evaluate_flag(name: str, body: FlagRequest) -> Response:
        """Return the visitor's arm, and make their decision if this is their first evaluation."""
        return JsonResponse(await decide_flag(name, build_request(body.context)))

    @app.post(FLAGS_PATH)
    async def evaluate_flags(request: Request, body: FlagRequest) -> Response:
        """Return the visitor's existing arms, and decide in the list `context.experiments`.

        Bulk evaluation is not exposure, so it makes no decision in any other experiment.
        """
        decision_request, names = build_request(body.context), body.context.get("experiments", [])
        if not (
            isinstance(names, list)
            and len(names) <= MAX_BULK_DECISIONS
            and all(isinstance(name, str) for name in names)
        ):
            raise ValueError(f"context.experiments must list at most {MAX_BULK_DECISIONS} names")
        decided = await asyncio.gather(
            *(decide_flag_or_fail(name, decision_request) for name in names)
        )
        key = body.context["targetingKey"]
        assigned = await service.pool.run_call(service.store.find_assignments, key)
        flags = {name: serialize_flag(name, decision) for name, decision in assigned.items()}
        flags.update(zip(names, decided, strict=True))
        response: Response = JsonResponse({"flags": [flags[name] for name in sorted(flags)]})
        etag = f'"{hashlib.sha256(response.body).hexdigest()[:32]}"'
        if etag in request.headers.get("if-none-match", ""):
            response = Response(status_code=304)
        response.headers["ETag"] = etag
        return response
