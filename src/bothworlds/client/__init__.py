"""HTTP clients for `bothworlds serve`. They import httpx, and no numerical or database library."""

from bothworlds.client.asynchronous import AsyncClient
from bothworlds.client.blocking import Client
from bothworlds.client.decisions import RemoteDecision
from bothworlds.client.session import RequestRejected, ServerUnavailable

__all__ = ["AsyncClient", "Client", "RemoteDecision", "RequestRejected", "ServerUnavailable"]
