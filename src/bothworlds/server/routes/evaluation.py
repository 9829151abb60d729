"""The route that evaluates an uploaded file."""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic_core import to_json
from starlette.datastructures import QueryParams

from bothworlds.server import evaluation_worker
from bothworlds.server.routing import receive_body

MAX_UPLOAD_BYTES = 256 * 2**20
MAX_CONCURRENT_UPLOADS = 4
TIMEOUT_SECONDS = 300
UPLOAD_SCHEMA = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}


def add_evaluation_route(app: FastAPI) -> None:
    upload_slots, worker_lock = asyncio.Semaphore(MAX_CONCURRENT_UPLOADS), asyncio.Lock()

    @app.post("/evaluate", openapi_extra=UPLOAD_SCHEMA)
    async def evaluate_upload(request: Request, filename: str = "") -> Response:
        """Evaluate the file in the body, and return the text `report`, JSON `result` and `plot`.

        The other query parameters are the keywords of `bothworlds.evaluate`. Repeat one for a list.
        """
        if upload_slots.locked():
            detail = f"{MAX_CONCURRENT_UPLOADS} uploads are already in progress; retry later"
            raise HTTPException(503, detail, {"Retry-After": "5"})
        async with upload_slots:
            with tempfile.TemporaryDirectory(prefix="bothworlds-upload-") as directory:
                path = Path(directory, sanitize_filename(filename or "upload.csv"))
                with path.open("wb") as file:
                    await receive_body(request.scope, request.receive, MAX_UPLOAD_BYTES, file.write)
                async with worker_lock:
                    output = await run_worker(path, request.query_params)
        return Response(output, media_type="application/json")


def sanitize_filename(filename: str) -> str:
    """Return a plain file name of under 255 bytes, with the same extension."""
    return re.sub(r"^[.-]|[^\w. ()-]", "_", filename[-60:])


async def run_worker(path: Path, query: QueryParams) -> bytes:
    """Evaluate in a subprocess, which shares neither the GIL nor its memory with decisions."""
    command = [sys.executable, "-P", evaluation_worker.__file__, str(path)]
    keywords = to_json({name: query.getlist(name) for name in query if name != "filename"})
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        try:
            output, _ = await asyncio.to_thread(worker.communicate, keywords, TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise ValueError(
                f"the evaluation exceeded {TIMEOUT_SECONDS} s; run `bothworlds evaluate` instead"
            ) from None
        finally:
            worker.kill()
    if worker.returncode == evaluation_worker.INVALID_INPUT_EXIT_CODE:
        raise ValueError(json.loads(output))
    if worker.returncode:
        raise subprocess.CalledProcessError(worker.returncode, command)
    return output
