"""Routes that parse their JSON body in one pass, at a bounded cost."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from bothworlds.schemas import format_validation_error

EXPERIMENT_PATH = "/experiments/{name}"
MAX_BODY_BYTES = 8 * 2**20
MAX_BODY_VALUES = 50_000
MAX_LISTED_ERRORS = 10_000


class TextConvertor(PathConvertor):
    """A path parameter that may contain slashes and newlines."""

    regex = "(?s:.+)"


register_url_convertor("any_text", TextConvertor())


class InvalidBody(ValueError):
    """The request body is not JSON, or does not match its model."""


class JsonRoute(APIRoute):
    """A route whose endpoint takes `body`, string path parameters and optionally `request`.

    FastAPI documents the body, but `parse_body` parses it: FastAPI's parser needs seconds of the
    event loop for a body with 600,000 unknown fields.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        parameters = inspect.signature(self.endpoint).parameters
        if "body" not in parameters:
            return super().get_route_handler()
        self._model = parameters["body"].annotation
        self._takes_request = "request" in parameters
        return self._handle_request

    async def _handle_request(self, request: Request) -> Response:
        return await self.call_endpoint(request.scope, request.receive, request.path_params)

    async def call_endpoint(self, scope: Scope, receive: Receive, arguments: Any) -> Response:
        chunks: list[bytes] = []
        content_type = await receive_body(scope, receive, MAX_BODY_BYTES, chunks.append)
        body = parse_body(b"".join(chunks), content_type, self._model)
        if self._takes_request:
            arguments = {**arguments, "request": Request(scope)}
        return await self.endpoint(body=body, **arguments)


class JsonResponse(Response):
    """A JSON response that skips the cost of Starlette's general header handling."""

    background = None

    def __init__(self, content: Any, status_code: int = 200) -> None:
        self.body, self.status_code = to_json(content, inf_nan_mode="null"), status_code
        length_header = b"content-length", b"%d" % len(self.body)
        self.raw_headers = [(b"content-type", b"application/json"), length_header]


async def receive_body(
    scope: Scope, receive: Receive, max_bytes: int, write_chunk: Callable[[bytes], object]
) -> bytes:
    """Pass the body to `write_chunk` and return its content type. Raise 413 past `max_bytes`."""
    headers = dict(scope["headers"])
    size, declared_size = 0, int(headers.get(b"content-length", 0))
    while declared_size <= max_bytes:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the client disconnected before the end of the body")
        chunk = message.get("body", b"")
        if (size := size + len(chunk)) > max_bytes:
            break
        write_chunk(chunk)
        if not message.get("more_body"):
            return headers.get(b"content-type", b"")
    raise HTTPException(413, f"the body must have at most {max_bytes // 2**20} MiB")


def parse_body[Model: BaseModel](body: bytes, content_type: bytes, model: type[Model]) -> Model:
    """Validate a JSON body. An empty one is read as {}."""
    if body and not content_type.lower().startswith(b"application/json"):
        raise HTTPException(415, "send the body with 'Content-Type: application/json'")
    # Counting commas bounds the number of values, over ten times as fast as parsing does.
    if len(body) > MAX_BODY_VALUES:
        max_values = getattr(model, "max_values", MAX_BODY_VALUES)
        if body.count(b",") >= max_values:
            raise InvalidBody(f"the body must have at most {max_values:,} comma-separated values")
    try:
        return model.__pydantic_validator__.validate_json(body or b"{}", strict=True)
    except ValidationError as error:
        if error.error_count() > MAX_LISTED_ERRORS:
            raise InvalidBody(f"the body has {error.error_count():,} invalid fields") from None
        raise InvalidBody(format_validation_error(error)) from None
