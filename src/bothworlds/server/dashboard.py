"""The dashboard's static files. They hold no experiment data, so they need no token."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

STATIC_DIRECTORY = Path(__file__).with_name("static")
# Plotly's <style> elements: an empty one that it adds its rules to, and one that only maps use.
PLOTLY_STYLES = (
    "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=' "
    "'sha256-+T/hjl2XrgJTzSRmeB5fsPRFBPiVBrjXputZE8EKXwg='"
)
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {PLOTLY_STYLES}; "
        "connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # revalidate with the ETag
}


def add_dashboard_routes(app: FastAPI) -> set[str]:
    """Add a route for each static file and for the chart library, and return their paths."""
    files = StaticFiles(directory=STATIC_DIRECTORY, packages=[("plotly", "package_data")])
    filenames = [path.name for path in STATIC_DIRECTORY.iterdir()] + ["plotly.min.js"]
    filename_by_path = {"/": "index.html"} | {f"/{filename}": filename for filename in filenames}

    async def send_file(request: Request) -> Response:
        response = await files.get_response(filename_by_path[request.scope["path"]], request.scope)
        response.headers.update(HEADERS)
        return response

    for path in filename_by_path:
        app.add_route(path, send_file, include_in_schema=False)
    return set(filename_by_path)
