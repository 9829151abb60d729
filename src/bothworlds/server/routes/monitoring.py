"""Routes that describe the server itself."""

from typing import Any

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from bothworlds.experiments import StoreUnavailable
from bothworlds.server.service import Service


def add_monitoring_routes(app: FastAPI, service: Service, server_info: dict[str, Any]) -> None:
    @app.get("/health")
    async def check_health() -> dict[str, str]:
        """Return 200 if the store accepts a write now, and otherwise 503."""
        try:
            await service.pool.run_call(service.store.check_health)
        except StoreUnavailable:
            # This route needs no token, and the cause can name the database's host and user.
            raise StoreUnavailable("the store is unavailable") from None
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    def get_metrics() -> Response:
        """Return counts and commit durations, for Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/server")
    async def get_server_info() -> dict[str, Any]:
        """Return the server's version, mode, policy names and upload limit."""
        return server_info
