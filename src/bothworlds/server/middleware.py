"""ASGI middleware: the path prefix, access control, and direct dispatch of the decision routes."""

import hmac
import ipaddress
import re
from collections.abc import Awaitable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from bothworlds.server.errors import EXPECTED_ERROR_TYPES, ErrorHandler
from bothworlds.server.routing import JsonRoute

MIN_TOKEN_LENGTH = 16
SET_TOKEN_HINT = "set BOTHWORLDS_TOKEN, for example to the output of `openssl rand -hex 24`"
PROXY_HEADER = re.compile(rb" (?:forwarded |x-forwarded-|x-real-ip |via )")

type Headers = dict[bytes, bytes]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def is_loopback_authority(authority: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + authority.decode()).hostname)
    except ValueError:
        return False


def validate_tokens(token: str | None, decision_token: str | None) -> None:
    for name, value in (("token", token), ("decision_token", decision_token)):
        if value is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", value):
            raise ValueError(
                f"{name} must have at least {MIN_TOKEN_LENGTH} ASCII characters and no spaces; "
                "generate one with `openssl rand -hex 24`"
            )
    if decision_token is not None and token in (None, decision_token):
        raise ValueError(f"decision_token requires a different management token: {SET_TOKEN_HINT}")


@dataclass
class PathPrefix:
    """Remove `root_path` from request paths, unless the reverse proxy has already removed it."""

    app: ASGIApp
    root_path: str

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http" and (prefix := scope.get("root_path", "") + self.root_path):
            if scope["path"].startswith(prefix + "/"):
                scope["path"] = scope["path"].removeprefix(prefix)
            scope["root_path"] = ""
        return self.app(scope, receive, send)


@dataclass
class ErrorResponses:
    """Respond to the errors of the other middleware, which FastAPI's handlers do not cover."""

    app: ASGIApp
    handle_error: ErrorHandler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except EXPECTED_ERROR_TYPES as error:
            response = await self.handle_error(Request(scope), error)
            await response(scope, receive, send)
        except Exception:
            self.handle_error.error_counter.labels(500).inc()
            raise


@dataclass
class AccessControl:
    """Reject cross-origin and unauthenticated requests, and pass the rest to their token's app.

    Without tokens, only direct loopback requests are accepted, and `app` serves them.
    """

    app: ASGIApp
    app_by_token: dict[bytes, ASGIApp]
    public_paths: Collection[str]

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        app = self.app
        if scope["type"] == "http" and scope["path"] not in self.public_paths:
            headers = dict(scope["headers"])
            if self.app_by_token:
                require_same_origin(headers)
                app = self._authenticate(headers)
            else:
                require_direct_loopback(scope, headers)
                require_same_origin(headers)
        return app(scope, receive, send)

    def _authenticate(self, headers: Headers) -> ASGIApp:
        scheme, _, credential = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            credential = headers.get(b"x-api-key", b"")
        for token, app in self.app_by_token.items():
            if hmac.compare_digest(credential.strip(), token):
                return app
        detail = "send the token as 'Authorization: Bearer TOKEN'"
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def require_same_origin(headers: Headers) -> None:
    # A proxy may rewrite Host, so comparing it with Origin is the last resort. Browsers send
    # Sec-Fetch-Site only to HTTPS and loopback URLs. A cross-origin request cannot carry
    # X-Requested-With, because that needs a CORS preflight, which is never approved.
    if site := headers.get(b"sec-fetch-site"):
        is_same_origin = site in (b"same-origin", b"none")
    elif (origin := headers.get(b"origin")) and b"x-requested-with" not in headers:
        is_same_origin = origin.partition(b"://")[2] == headers.get(b"host")
    else:
        is_same_origin = True
    if not is_same_origin:
        raise HTTPException(403, "cross-origin requests are not allowed")


def require_direct_loopback(scope: Scope, headers: Headers) -> None:
    # nginx's default proxy_pass adds no forwarding header, but downgrades the protocol.
    is_default_nginx = scope["http_version"] == "1.0" and headers.get(b"connection") == b"close"
    if is_default_nginx or PROXY_HEADER.search(b" %b " % b" ".join(headers)):
        raise HTTPException(403, f"requests through a proxy need a token: {SET_TOKEN_HINT}")
    # DNS rebinding makes another site same-origin, but cannot change the Host header.
    if not is_loopback_authority(headers.get(b"host", b"")):
        raise HTTPException(403, f"a Host other than localhost needs a token: {SET_TOKEN_HINT}")


async def reject_management_request(scope: Scope, receive: Receive, send: Send) -> None:
    raise HTTPException(403, "the decision token can only decide and track; use BOTHWORLDS_TOKEN")


class FastPath:
    """Dispatch `routes` directly, since FastAPI's routing costs more than a decision does."""

    def __init__(self, routes: Sequence[JsonRoute], fallback: ASGIApp) -> None:
        self._routes = [
            (route.methods or (), route.path_regex.fullmatch, route) for route in routes
        ]
        self._fallback = fallback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = scope.get("method")
        for methods, match_path, route in self._routes:
            if method in methods and (match := match_path(scope["path"])):
                response = await route.call_endpoint(scope, receive, match.groupdict())
                return await response(scope, receive, send)
        return await self._fallback(scope, receive, send)
