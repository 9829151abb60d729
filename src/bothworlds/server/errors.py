"""Convert exceptions to error responses, and count them."""

from dataclasses import dataclass

from fastapi.exceptions import RequestValidationError
from prometheus_client import Counter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from bothworlds.experiments import (
    ExperimentExists,
    NotRunning,
    StoreUnavailable,
    UnknownExperiment,
)
from bothworlds.server.routes.ofrep import FLAGS_PATH, serialize_failure

STATUS_CODES: dict[type[Exception], int] = {
    UnknownExperiment: 404,
    ExperimentExists: 409,
    NotRunning: 409,
    StoreUnavailable: 503,
    RequestValidationError: 422,
    ValueError: 422,
}
EXPECTED_ERROR_TYPES: tuple[type[Exception], ...] = (HTTPException, *STATUS_CODES)


def convert_to_http_error(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    detail = str(error)
    if isinstance(error, RequestValidationError):  # only query parameters raise this
        detail = "{loc[1]}: {msg}".format_map(error.errors()[0])
    status_code = next(STATUS_CODES[base] for base in type(error).mro() if base in STATUS_CODES)
    headers = {"Retry-After": "1"} if status_code == 503 else None
    return HTTPException(status_code, detail, headers)


@dataclass
class ErrorHandler:
    error_counter: Counter

    async def __call__(self, request: Request, error: Exception) -> Response:
        http_error, path = convert_to_http_error(error), request.scope["path"]
        content, status_code = {"detail": http_error.detail}, http_error.status_code
        if path.startswith(FLAGS_PATH):
            content, status_code = serialize_failure(path, error, status_code, http_error.detail)
        self.error_counter.labels(status_code).inc()
        return JSONResponse(content, status_code, http_error.headers)
