"""Assemble the routes and the middleware into an ASGI application."""

import os
from importlib import metadata

from fastapi import FastAPI
from starlette.types import ASGIApp

from bothworlds.experiments import Store
from bothworlds.policies.registry import BY_NAME
from bothworlds.server import middleware
from bothworlds.server.dashboard import add_dashboard_routes
from bothworlds.server.errors import EXPECTED_ERROR_TYPES, ErrorHandler
from bothworlds.server.routes.decisions import add_decision_routes
from bothworlds.server.routes.evaluation import MAX_UPLOAD_BYTES, add_evaluation_route
from bothworlds.server.routes.management import add_management_routes
from bothworlds.server.routes.monitoring import add_monitoring_routes
from bothworlds.server.routes.ofrep import add_ofrep_routes
from bothworlds.server.routing import JsonRoute
from bothworlds.server.service import Service
from bothworlds.server.thread_pool import TIMEOUT_SECONDS


def create_app(
    store: str | os.PathLike[str] | Store,
    *,
    token: str | None = None,
    decision_token: str | None = None,
    root_path: str = "",
    demo: bool = False,
) -> ASGIApp:
    """Create the ASGI application that `bothworlds serve` runs.

    Args:
        store: A SQLite path (created if necessary), a PostgreSQL connection string, or a `Store`.
        token: The bearer token for all routes. Without it, only loopback requests are accepted.
        decision_token: A second token, for the decision, reward, event and OFREP routes only.
        root_path: The path prefix that a reverse proxy forwards, such as "/bandits".
        demo: Whether `GET /server` reports that the traffic is simulated.

    Returns:
        The application. Its lifespan settles decisions in the background and closes the store.

    Raises:
        ValueError: A token is too short, or `store` is invalid.

    Examples:
        >>> import asyncio, httpx
        >>> client = httpx.AsyncClient(transport=httpx.ASGITransport(create_app(":memory:")))
        >>> asyncio.run(client.get("http://localhost/experiments")).json()
        {'experiments': []}
    """
    middleware.validate_tokens(token, decision_token)
    if not isinstance(store, Store):
        store = Store(store, create=True, timeout=TIMEOUT_SECONDS)
    service = Service(store)
    app = FastAPI(
        title="bothworlds",
        version=metadata.version("bothworlds"),
        lifespan=service.run_lifespan,
        servers=[{"url": "."}],  # relative, so that it is correct under any path prefix
        docs_url=None,  # FastAPI's documentation pages load scripts from another host
        redoc_url=None,
        redirect_slashes=False,
    )
    app.router.route_class = JsonRoute
    add_decision_routes(app, service)
    add_ofrep_routes(app, service)
    decision_routes = [route for route in app.routes if isinstance(route, JsonRoute)]
    add_management_routes(app, service)
    add_evaluation_route(app)
    server_info = {
        "version": app.version,
        "demo": demo,
        "token_required": token is not None,
        "policies": sorted(BY_NAME),
        "max_upload_bytes": MAX_UPLOAD_BYTES,
    }
    add_monitoring_routes(app, service, server_info)
    public_paths = add_dashboard_routes(app) | {"/health"}

    handle_error = ErrorHandler(service.metrics.errors)
    for error_type in EXPECTED_ERROR_TYPES:
        app.add_exception_handler(error_type, handle_error)

    full_app = middleware.FastPath(decision_routes, app)
    decision_app = middleware.FastPath(decision_routes, middleware.reject_management_request)
    app_by_token: dict[bytes, ASGIApp] = {
        secret.encode(): permitted_app
        for secret, permitted_app in ((decision_token, decision_app), (token, full_app))
        if secret is not None
    }
    protected_app = middleware.AccessControl(full_app, app_by_token, public_paths)
    prefix = f"/{root_path.strip('/')}".rstrip("/")
    return middleware.ErrorResponses(middleware.PathPrefix(protected_app, prefix), handle_error)
