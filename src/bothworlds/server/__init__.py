"""The HTTP service and its dashboard."""

from bothworlds.server.app import create_app
from bothworlds.server.process import serve_in_background

__all__ = ["create_app", "serve_in_background"]
